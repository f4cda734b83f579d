//! NumPy's `.npy`: any real type, byte order and memory order.

use std::io::{Read, Write};

use anear::{Error, Result};
use anear_vectors::ensure;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriterBuilder};

use super::{Array, Body, Stored};
use crate::source::Source;

/// NumPy itself reads no longer header unless it is told to.
const MOST_HEADER_BYTES: usize = 10_000;

pub(crate) fn open<'a>(source: &'a Source) -> Result<Array<'a>> {
    let mut reader = source.bytes(0)?.take(source.len);
    let header = header(&mut reader)?;
    let left = reader.limit();
    let is_by_rows = header.order() == Order::C;
    array(
        &header,
        left,
        if is_by_rows { Body::At(source, source.len - left) } else { Body::Stream(source, Box::new(reader)) },
    )
}

pub(crate) fn header(reader: &mut impl Read) -> Result<NpyHeader> {
    let not_npy = |cause| Error::Invalid(format!("not a .npy file: {cause}"));
    let mut start = [0; 12];
    reader.read_exact(&mut start).map_err(not_npy)?;
    let [.., major, _, a, b, c, d] = start;
    let length = u32::from_le_bytes(if major == 1 { [a, b, 0, 0] } else { [a, b, c, d] }) as usize;
    ensure!(
        !start.starts_with(b"\x93NUMPY") || length <= MOST_HEADER_BYTES,
        Invalid,
        "its header claims {length} bytes"
    );
    let mut rest = Vec::from(start);
    reader
        .take((length.min(MOST_HEADER_BYTES) as u64).saturating_sub(if major == 1 { 2 } else { 0 }))
        .read_to_end(&mut rest)
        .map_err(not_npy)?;
    // The parser takes a time that is exponential in how deep brackets are nested.
    let brackets = rest.iter().skip(10).filter(|byte| b"([{".contains(byte)).count();
    ensure!(
        brackets <= 6 || !rest.starts_with(b"\x93NUMPY"),
        Invalid,
        "it holds records, but real numbers are needed"
    );
    let header = crate::source::guarded("NumPy", || NpyHeader::from_reader(&rest[..]).map_err(not_npy))?;
    ensure!(!header.uses_pickled_array(), Invalid, "it holds pickled Python objects, which are never loaded");
    Ok(header)
}

/// What `header` holds, if that is real numbers.
pub(crate) fn stored(header: &NpyHeader) -> Option<Stored> {
    let DType::Plain(kind) = header.dtype() else { return None };
    match kind.type_char() {
        TypeChar::Float => Stored::float(kind.size_field()),
        TypeChar::Int | TypeChar::Uint | TypeChar::Bool => {
            Stored::integer(kind.size_field(), kind.type_char() == TypeChar::Int)
        }
        _ => None,
    }
}

/// The array that follows `header` in a `body` of so many `bytes`.
pub(crate) fn array<'a>(header: &NpyHeader, bytes: u64, body: Body<'a>) -> Result<Array<'a>> {
    let not_real = || {
        Error::Invalid(format!(
            "it holds {}, but real numbers of up to 64 bits are needed",
            header.dtype().descr()
        ))
    };
    let array = Array {
        stored: stored(header).ok_or_else(not_real)?,
        is_big_endian: matches!(header.dtype(), DType::Plain(kind) if kind.endianness() == Endianness::Big),
        shape: header.shape().into(),
        by_columns: header.order() == Order::Fortran,
        body,
    }
    .within(bytes)?;
    ensure!(
        array.bytes() == bytes,
        Invalid,
        "{} bytes follow the array; were several saved to one file?",
        bytes - array.bytes()
    );
    Ok(array)
}

pub(crate) fn write<T: npyz::AutoSerialize>(
    out: &mut dyn Write,
    shape: [usize; 2],
    values: impl IntoIterator<Item = T>,
) -> std::io::Result<()> {
    let mut array = npyz::WriteOptions::new()
        .default_dtype()
        .shape(&shape.map(|length| length as u64))
        .writer(out)
        .begin_nd()?;
    array.extend(values).and_then(|()| array.finish())
}
