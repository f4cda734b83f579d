//! Big ANN's `.csr`, and the `.bin` of Seismic and kANNolo.

use std::io::Read;

use anear_vectors::{Error, Result, ensure};
use bytemuck::Pod;

use super::SparseTable;
use crate::Source;

/// Three `i64` (rows, columns, entries), `i64` offsets, `i32` terms and `f32` values.
pub(crate) fn read_csr(mut source: Source) -> Result<SparseTable> {
    let header = take::<u64>(&mut source, 3, "the header")?;
    let offsets = take::<u64>(&mut source, header[0].saturating_add(1), "the rows' offsets")?;
    let (terms, values) =
        (take::<u32>(&mut source, header[2], "the terms")?, take(&mut source, header[2], "the values")?);
    let outside = terms.iter().find(|&&term| u64::from(term) >= header[1] || term > i32::MAX as u32);
    ensure!(
        outside.is_none(),
        Invalid,
        "it has the term {}, but {} columns",
        outside.map_or(0, |term| term.cast_signed()),
        header[1]
    );
    finish(
        &source,
        SparseTable::numbered(offsets.into_iter().map(|offset| offset as usize).collect(), terms, values),
    )
}

/// A `u32` count of rows; then for each a `u32` length, that many `u32` terms and as many `f32` values.
pub(crate) fn read_bin(mut source: Source) -> Result<SparseTable> {
    let (mut offsets, mut terms, mut values) = (vec![0], Vec::new(), Vec::new());
    for _ in 0..take::<u32>(&mut source, 1, "the header")?[0] {
        let entries = take::<u32>(&mut source, 1, "a row's length")?[0].into();
        terms.extend(take::<u32>(&mut source, entries, "a row's terms")?);
        values.extend(take::<f32>(&mut source, entries, "a row's values")?);
        offsets.push(terms.len());
    }
    finish(&source, SparseTable::numbered(offsets, terms, values))
}

/// Reads `count` values, if the file has them. The source's length is what is left of it.
fn take<T: Pod>(source: &mut Source, count: u64, what: &str) -> Result<Vec<T>> {
    let (bytes, left) = (count.saturating_mul(size_of::<T>() as u64), source.len);
    ensure!(
        bytes <= left,
        Invalid,
        "it is cut short, or of another format: {bytes} bytes are needed for {what}, but {left} follow"
    );
    let mut values =
        bytemuck::allocation::try_zeroed_vec(count as usize).map_err(|()| Error::Memory(bytes as usize))?;
    source.reader.read_exact(bytemuck::cast_slice_mut(&mut values)).map_err(Error::io(source.path))?;
    source.len -= bytes;
    Ok(values)
}

fn finish(source: &Source, table: SparseTable) -> Result<SparseTable> {
    ensure!(source.len == 0, Invalid, "{} bytes follow the last row; is it of another format?", source.len);
    Ok(table)
}
