//! Users' files: one module for each format.

mod npy;
mod vecs;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anear_vectors::{Error, Result, Vectors, ensure};

/// Rows of one length, read from a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Table<T> {
    /// The rows, one after another.
    pub values: Vec<T>,
    /// How many values a row has.
    pub columns: usize,
}

impl Table<f32> {
    /// The rows as vectors.
    pub fn vectors(&self) -> Result<Vectors<'_>> {
        Vectors::new(&self.values, self.columns)
    }
}

fn zeros<T: Number>(rows: usize, columns: usize) -> Result<Table<T>> {
    Vectors::check_shape(rows, columns)?;
    let len = rows.saturating_mul(columns);
    let values = bytemuck::allocation::try_zeroed_vec(len)
        .map_err(|()| Error::Memory(len.saturating_mul(size_of::<T>())))?;
    Ok(Table { values, columns })
}

/// What values are read as, whatever their type in the file.
trait Number: bytemuck::Pod {
    fn from_f64(value: f64) -> Self;
}

impl Number for f32 {
    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

impl Number for f64 {
    fn from_f64(value: f64) -> Self {
        value
    }
}

/// Reads vectors from a `.npy`, `.fvecs`, `.ivecs` or `.bvecs` file.
pub fn read_vectors(path: &Path) -> Result<Table<f32>> {
    read(path)
}

/// Reads lists of row ids, such as true neighbours, from a file that [`read_vectors`] would take.
pub fn read_ids(path: &Path) -> Result<Vec<Vec<u64>>> {
    let Table { values, columns } = read::<f64>(path)?;
    let ids = |(row, values): (usize, &[f64])| {
        // Negative ids pad a list that is short.
        let values = values.iter().take_while(|value| **value >= 0.0 || value.is_nan());
        ensure!(
            values.clone().all(|value| value.fract() == 0.0),
            Invalid,
            "row {row} holds a number that is not an id"
        );
        Ok(values.map(|&value| value as u64).collect())
    };
    values
        .chunks(columns.max(1))
        .enumerate()
        .map(ids)
        .collect::<Result<_>>()
        .map_err(|error| error.in_file(path))
}

/// An open file, its length and its path.
struct Source<'a> {
    reader: BufReader<File>,
    len: u64,
    path: &'a Path,
}

fn read<T: Number>(path: &Path) -> Result<Table<T>> {
    let open = || {
        let metadata = path.metadata().map_err(Error::io(path))?;
        ensure!(metadata.is_file(), Invalid, "not a regular file");
        let reader = BufReader::with_capacity(1 << 20, File::open(path).map_err(Error::io(path))?);
        Ok(Source { reader, len: metadata.len(), path })
    };
    let table =
        open().and_then(|source| match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("npy") => npy::read(source),
            Some("fvecs") => vecs::read::<f32, T>(source),
            Some("ivecs") => vecs::read::<i32, T>(source),
            Some("bvecs") => vecs::read::<u8, T>(source),
            _ => Err(Error::Invalid("unknown kind of file; expected .npy, .fvecs, .ivecs or .bvecs".into())),
        });
    table.map_err(|error| error.in_file(path))
}
