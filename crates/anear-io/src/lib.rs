//! Users' files: one module for each format.

mod npy;
mod sparse;
mod vecs;

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anear_vectors::{Error, Result, Vectors, ensure};

pub use self::sparse::SparseTable;

/// The rows of a file.
#[derive(Clone, Debug)]
pub enum Collection {
    /// From `.npy`, `.fvecs`, `.ivecs` or `.bvecs`.
    Dense(Table<f32>),
    /// From `.npz`, `.csr`, `.bin` or `.jsonl`.
    Sparse(SparseTable),
    /// From `.txt`, a line for each, or from `.jsonl`.
    Text(Vec<String>),
}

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

/// Reads rows of any kind, by the file's extension.
pub fn read(path: &Path) -> Result<Collection> {
    let rows = Source::open(path).and_then(|source| match source.extension().as_str() {
        "npz" => sparse::npz::read(source).map(Collection::Sparse),
        "csr" => sparse::binary::read_csr(source).map(Collection::Sparse),
        "bin" => sparse::binary::read_bin(source).map(Collection::Sparse),
        "jsonl" => sparse::json_lines::read(&source.text()?),
        "txt" => Ok(Collection::Text(source.text()?.lines().map(String::from).collect())),
        _ => dense(source, ", .npz, .csr, .bin, .jsonl, .txt").map(Collection::Dense),
    });
    rows.map_err(|error| error.in_file(path))
}

/// Reads lists of row ids, such as true neighbours, from a file of dense rows.
pub fn read_ids(path: &Path) -> Result<Vec<Vec<u64>>> {
    let Table { values, columns } = Source::open(path)
        .and_then(|source| dense::<f64>(source, ""))
        .map_err(|error| error.in_file(path))?;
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

impl<'a> Source<'a> {
    fn open(path: &'a Path) -> Result<Self> {
        let metadata = path.metadata().map_err(Error::io(path))?;
        ensure!(metadata.is_file(), Invalid, "not a regular file");
        let reader = BufReader::with_capacity(1 << 20, File::open(path).map_err(Error::io(path))?);
        Ok(Self { reader, len: metadata.len(), path })
    }

    fn extension(&self) -> String {
        self.path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
    }

    /// UTF-8, or what a byte order mark says, with one kind of line end.
    fn text(mut self) -> Result<String> {
        let mut bytes = Vec::new();
        self.reader.read_to_end(&mut bytes).map_err(Error::io(self.path))?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let line_of = |at: usize| text[..at].matches('\n').count() + 1;
        if let Some(at) = text.find('\u{fffd}').filter(|_| is_malformed).or_else(|| text.find('\0')) {
            return Err(Error::Invalid(format!(
                "line {} is not UTF-8 text, or has a zero byte; save the file as UTF-8",
                line_of(at)
            )));
        }
        Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
    }
}

/// `others` are the further extensions that the caller would have taken.
fn dense<T: Number>(source: Source, others: &str) -> Result<Table<T>> {
    match source.extension().as_str() {
        "npy" => npy::read(source),
        "fvecs" => vecs::read::<f32, T>(source),
        "ivecs" => vecs::read::<i32, T>(source),
        "bvecs" => vecs::read::<u8, T>(source),
        _ => Err(Error::Invalid(format!(
            "unknown kind of file; expected one of: .npy, .fvecs, .ivecs, .bvecs{others}"
        ))),
    }
}
