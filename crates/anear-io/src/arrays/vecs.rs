//! `.fvecs`, `.ivecs` and `.bvecs`: each row is its dimension as an `i32`, then its values.

use std::io::{Read, Write};
use std::ops::Range;

use anear::{MAX_DIMENSION, Result};
use anear_vectors::ensure;

use super::{Array, Body, Stored};
use crate::source::Source;

const PREFIX_BYTES: usize = size_of::<i32>();

pub(crate) fn open<'a>(source: &'a Source, stored: Stored) -> Result<Array<'a>> {
    if source.len == 0 {
        return Ok(Array::new(stored, vec![0], Body::At(source, 0)));
    }
    ensure!(source.len >= PREFIX_BYTES as u64, Invalid, "it is cut short within row 0");
    let mut prefix = [0; PREFIX_BYTES];
    source.file()?.read_exact(&mut prefix).map_err(source.failed())?;
    let columns = i32::from_le_bytes(prefix);
    ensure!(
        (1..=MAX_DIMENSION as i32).contains(&columns),
        Invalid,
        "row 0 has dimension {columns}; it must be from 1 to {MAX_DIMENSION}"
    );
    let row_bytes = PREFIX_BYTES + columns as usize * stored.size();
    let count = (source.len / row_bytes as u64) as usize;
    let fetch = move |rows: Range<usize>, take: &mut dyn FnMut(&[u8])| {
        let (mut reader, mut bytes) = (source.bytes((rows.start * row_bytes) as u64)?, vec![0; row_bytes]);
        for row in rows.clone() {
            reader.read_exact(&mut bytes).map_err(source.failed())?;
            let stated: i32 = bytemuck::pod_read_unaligned(&bytes[..PREFIX_BYTES]);
            ensure!(stated == columns, Invalid, "row {row} has dimension {stated}, but row 0 has {columns}");
            take(&bytes[PREFIX_BYTES..]);
        }
        let is_whole = rows.end < count || source.len.is_multiple_of(row_bytes as u64);
        ensure!(is_whole, Invalid, "row {count} is cut short, or has a dimension other than {columns}");
        Ok(())
    };
    ensure!(count > 0, Invalid, "row 0 is cut short");
    Ok(Array::new(stored, vec![count as u64, columns as u64], Body::Rows(1, Box::new(fetch))))
}

pub(crate) fn write<T: bytemuck::Pod>(
    out: &mut dyn Write,
    values: &[T],
    columns: usize,
) -> std::io::Result<()> {
    values.chunks(columns.max(1)).try_for_each(|row| {
        out.write_all(&(columns as i32).to_le_bytes()).and_then(|()| out.write_all(bytemuck::cast_slice(row)))
    })
}
