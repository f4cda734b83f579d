//! Big ANN's `.fbin`, `.ibin`, `.u8bin` and `.i8bin`: the rows and the dimension as `u32`, then the values.

use std::io::{Read, Write};

use anear::Result;
use anear_vectors::ensure;

use super::{Array, Body, Stored};
use crate::source::Source;

const HEADER_BYTES: u64 = 8;

/// In a file that `is_truth`, a distance for each value may follow.
pub(crate) fn open<'a>(source: &'a Source, stored: Stored, is_truth: bool) -> Result<Array<'a>> {
    ensure!(source.len >= HEADER_BYTES, Invalid, "it is cut short within its header");
    let (mut shape, left) = ([0u32; 2], source.len - HEADER_BYTES);
    source.file()?.read_exact(bytemuck::bytes_of_mut(&mut shape)).map_err(source.failed())?;
    let array =
        Array::new(stored, shape.map(u64::from).into(), Body::At(source, HEADER_BYTES)).within(left)?;
    let surplus = left - array.bytes();
    ensure!(
        surplus == 0 || (is_truth && surplus == array.bytes()),
        Invalid,
        "{surplus} bytes follow the last row; is it of another format?"
    );
    Ok(array)
}

pub(crate) fn write<T: bytemuck::Pod>(
    out: &mut dyn Write,
    values: &[T],
    columns: usize,
) -> std::io::Result<()> {
    out.write_all(bytemuck::bytes_of(&[values.len() / columns.max(1), columns].map(|length| length as u32)))?;
    out.write_all(bytemuck::cast_slice(values))
}
