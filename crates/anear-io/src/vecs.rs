//! `.fvecs`, `.ivecs` and `.bvecs`: each row is its dimension as an `i32`, then its values.

use std::io::{Read, Seek};

use anear_vectors::{Error, MAX_DIMENSION, Result, Vectors, ensure};
use bytemuck::Pod;

use crate::{Number, Source, Table, zeros};

const PREFIX_BYTES: u64 = size_of::<i32>() as u64;

pub(crate) fn read<S: Pod + Into<f64>, T: Number>(
    Source { mut reader, len, path }: Source,
) -> Result<Table<T>> {
    if len == 0 {
        return zeros(0, 0);
    }
    let (failed, mut stated) = (Error::io(path), 0i32);
    ensure!(len >= PREFIX_BYTES, Invalid, "it is cut short within row 0");
    reader.read_exact(bytemuck::bytes_of_mut(&mut stated)).and_then(|()| reader.rewind()).map_err(failed)?;
    let columns = usize::try_from(stated).unwrap_or(0);
    ensure!(
        (1..=MAX_DIMENSION).contains(&columns),
        Invalid,
        "row 0 has dimension {stated}; it must be from 1 to {MAX_DIMENSION}"
    );

    let row_bytes = PREFIX_BYTES + (columns * size_of::<S>()) as u64;
    let rows = usize::try_from(len / row_bytes).unwrap_or(usize::MAX);
    Vectors::check_shape(rows, columns)?;
    let (mut table, mut buffer) = (zeros(rows, columns)?, vec![S::zeroed(); columns]);
    for (row, values) in table.values.chunks_mut(columns).enumerate() {
        reader.read_exact(bytemuck::bytes_of_mut(&mut stated)).map_err(failed)?;
        ensure!(
            stated == columns as i32,
            Invalid,
            "row {row} has dimension {stated}, but row 0 has {columns}"
        );
        reader.read_exact(bytemuck::cast_slice_mut(&mut buffer)).map_err(failed)?;
        values.iter_mut().zip(&buffer).for_each(|(value, &stored)| *value = T::from_f64(stored.into()));
    }
    ensure!(
        len.is_multiple_of(row_bytes),
        Invalid,
        "row {rows} is cut short, or has a dimension other than {columns}"
    );
    Ok(table)
}
