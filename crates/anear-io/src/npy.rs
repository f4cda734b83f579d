//! NumPy's `.npy`: any real type, byte order and memory order.

use std::io::{Read, Seek};
use std::path::Path;

use anear_vectors::{Error, Result, Vectors, ensure};
use bytemuck::Pod;
use half::f16;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use crate::{Number, Source, Table, zeros};

const CHUNK_VALUES: usize = 1 << 16;

pub(crate) fn read<T: Number>(source: Source) -> Result<Table<T>> {
    read_any(source.reader, source.len, source.path, Vectors::check_shape)
}

/// If the file has rows of single bytes, whether those have a sign.
pub(crate) fn byte_sign(source: &mut Source) -> Result<Option<bool>> {
    let header = NpyHeader::from_reader((&mut source.reader).take(source.len))
        .ok()
        .filter(|header| header.shape().len() < 3);
    source.reader.rewind().map_err(Error::io(source.path))?;
    let Some(DType::Plain(kind)) = header.map(|header| header.dtype()) else { return Ok(None) };
    Ok((kind.size_field() == 1).then(|| kind.type_char() == TypeChar::Int))
}

/// Reads an array of `len` bytes, whose rows and columns pass `check`.
pub(crate) fn read_any<T: Number>(
    reader: impl Read,
    len: u64,
    path: &Path,
    check: fn(usize, usize) -> Result<()>,
) -> Result<Table<T>> {
    let Array { table, padded, .. } = read_array(reader, len, path, check)?;
    ensure!(padded.is_none(), Invalid, "it has three axes, but rows × dimension is needed");
    Ok(table)
}

/// An array whose first two axes are taken as one, if it has three.
pub(crate) struct Array<T> {
    pub table: Table<T>,
    /// Those two.
    pub padded: Option<(usize, usize)>,
    pub is_u16: bool,
}

pub(crate) fn read_array<T: Number>(
    reader: impl Read,
    len: u64,
    path: &Path,
    check: fn(usize, usize) -> Result<()>,
) -> Result<Array<T>> {
    let mut reader = reader.take(len);
    let header = NpyHeader::from_reader(&mut reader)
        .map_err(|cause| Error::Invalid(format!("not a .npy file: {cause}")))?;
    ensure!(!header.uses_pickled_array(), Invalid, "it holds pickled Python objects, which are never loaded");
    let not_real = || {
        Error::Invalid(format!(
            "it holds {}, but real numbers of up to 64 bits are needed",
            header.dtype().descr()
        ))
    };
    let DType::Plain(kind) = header.dtype() else { return Err(not_real()) };
    let (rows, columns) = match *header.shape() {
        [0] => (0, 0),
        [columns] => (1, columns),
        [rows, columns] => (rows, columns),
        [rows, tokens, columns] if tokens > 0 => (rows.saturating_mul(tokens), columns),
        ref shape => {
            return Err(Error::Invalid(format!(
                "it has shape {shape:?}, but rows × dimension or rows × tokens × dimension is needed"
            )));
        }
    };
    let left = reader.limit();
    let promised = u128::from(rows).saturating_mul(u128::from(columns) * u128::from(kind.size_field()));
    ensure!(
        promised <= left.into(),
        Invalid,
        "it is cut short: shape ({rows}, {columns}) needs {promised} bytes, but {left} follow"
    );
    ensure!(
        promised == left.into(),
        Invalid,
        "{} bytes follow the array; were several saved to one file?",
        u128::from(left) - promised
    );

    let size = |count: u64| usize::try_from(count).unwrap_or(usize::MAX);
    let (swapped, by_columns) = (kind.endianness() == Endianness::Big, header.order() == Order::Fortran);
    check(size(rows), size(columns))?;
    let padded =
        if let [rows, tokens, _] = *header.shape() { Some((size(rows), size(tokens))) } else { None };
    let array = Body {
        reader: &mut reader,
        path,
        rows: size(rows),
        columns: size(columns),
        tokens: padded.map_or(1, |(_, tokens)| tokens),
        swapped,
        by_columns,
    };
    let table = match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, 2) => array.read(|value: f16| T::from_f64(value.into())),
        (TypeChar::Float, 4) => array.read(|value: f32| T::from_f64(value.into())),
        (TypeChar::Float, 8) => array.read(|value: f64| T::from_f64(value)),
        (TypeChar::Int, 1) => array.read(integer::<i8, T>),
        (TypeChar::Int, 2) => array.read(integer::<i16, T>),
        (TypeChar::Int, 4) => array.read(integer::<i32, T>),
        (TypeChar::Int, 8) => array.read(integer::<i64, T>),
        (TypeChar::Uint | TypeChar::Bool, 1) => array.read(integer::<u8, T>),
        (TypeChar::Uint, 2) => array.read(integer::<u16, T>),
        (TypeChar::Uint, 4) => array.read(integer::<u32, T>),
        (TypeChar::Uint, 8) => array.read(integer::<u64, T>),
        _ => Err(not_real()),
    }?;
    Ok(Array { table, padded, is_u16: (kind.type_char(), kind.size_field()) == (TypeChar::Uint, 2) })
}

fn integer<S: Into<i128>, T: Number>(value: S) -> T {
    T::from_integer(value.into())
}

struct Body<'a> {
    reader: &'a mut dyn Read,
    path: &'a Path,
    rows: usize,
    columns: usize,
    /// The length of the second of three axes, or 1.
    tokens: usize,
    swapped: bool,
    by_columns: bool,
}

impl Body<'_> {
    /// Converts a chunk at a time, so that the file is never held twice.
    fn read<S: Pod, T: Number>(self, convert: impl Fn(S) -> T) -> Result<Table<T>> {
        let mut table = zeros(self.rows, self.columns)?;
        let (len, mut buffer) = (table.values.len(), vec![S::zeroed(); CHUNK_VALUES]);
        for start in (0..len).step_by(CHUNK_VALUES) {
            let chunk = &mut buffer[..CHUNK_VALUES.min(len - start)];
            self.reader.read_exact(bytemuck::cast_slice_mut(chunk)).map_err(Error::io(self.path))?;
            if self.swapped {
                chunk.iter_mut().for_each(|value| bytemuck::bytes_of_mut(value).reverse());
            }
            let values = chunk.iter().map(|&value| convert(value));
            if self.by_columns {
                (start..).zip(values).for_each(|(at, value)| {
                    let (row, outer) = (at % self.rows, self.rows / self.tokens);
                    table.values[(row % outer * self.tokens + row / outer) * self.columns + at / self.rows] =
                        value
                });
            } else {
                table.values[start..].iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
            }
        }
        Ok(table)
    }
}
