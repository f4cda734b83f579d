//! Users' files: one module for each format.

mod delimited;
mod evaluation;
mod ids;
mod json_lines;
mod multi;
mod npy;
mod sparse;
mod vecs;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anear::{Collection, Error, FieldType, Id, Meta, Result};
use anear_vectors::ensure;

pub use self::evaluation::{check_truth_path, read_qrels, read_truth, write_truth};
pub use self::ids::{parse_ids, read_ids};

/// What a file of rows holds.
#[derive(Clone, Debug)]
pub struct Records {
    /// Its vectors or texts.
    pub rows: Collection,
    /// Their ids, if it has such.
    pub ids: Option<Vec<Id>>,
    /// Their metadata, which may have no fields.
    pub meta: Meta,
}

/// Rows of one length, one after another.
struct Table<T> {
    values: Vec<T>,
    columns: usize,
}

impl Table<u8> {
    fn bytes(self, is_signed: bool) -> Collection {
        Collection::Bytes { values: self.values, width: self.columns, is_signed }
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

    fn from_integer(value: i128) -> Self {
        Self::from_f64(value as f64)
    }
}

impl Number for f32 {
    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

/// The bits of a byte, with or without a sign.
impl Number for u8 {
    fn from_f64(value: f64) -> Self {
        value as i16 as u8
    }
    fn from_integer(value: i128) -> Self {
        value as u8
    }
}

impl Number for f64 {
    fn from_f64(value: f64) -> Self {
        value
    }
}

/// For ids. What is not a whole number is then past their limit.
impl Number for i128 {
    fn from_f64(value: f64) -> Self {
        if value.fract() == 0.0 { value as i128 } else { i128::MAX }
    }

    fn from_integer(value: i128) -> Self {
        value
    }
}

/// Reads rows of any kind, by the file's extension. A `documents.npy` with a `doclens.npy` beside it holds tokens.
pub fn read(path: &Path) -> Result<Records> {
    read_with(path, multi::lengths_beside(path).as_deref())
}

/// Reads multi-vector rows from a `.npy` of `tokens` and one of the rows' `lengths`.
pub fn read_tokens(tokens: &Path, lengths: &Path) -> Result<Records> {
    read_with(tokens, Some(lengths))
}

fn read_with(path: &Path, lengths: Option<&Path>) -> Result<Records> {
    let offsets = lengths
        .map(|path| Source::open(path).and_then(multi::offsets).map_err(|error| error.in_file(path)))
        .transpose()?;
    let read = |mut source: Source| {
        let rows = match source.extension().as_str() {
            "npy" => match npy::byte_sign(&mut source)?.filter(|_| offsets.is_none()) {
                Some(is_signed) => npy::read(source)?.bytes(is_signed),
                None => multi::read(source, offsets)?,
            },
            _ if offsets.is_some() => {
                return Err(Error::Invalid("tokens with lengths must be a .npy".into()));
            }
            "jsonl" => return json_lines::read(&source.text()?),
            "bvecs" => vecs::read::<u8, u8>(source)?.bytes(false),
            "npz" => Collection::Sparse(sparse::npz::read(source)?),
            "csr" => Collection::Sparse(sparse::binary::read_csr(source)?),
            "bin" => Collection::Sparse(sparse::binary::read_bin(source)?),
            "txt" => Collection::Text(source.text()?.lines().map(String::from).collect()),
            _ => dense(source, ", .npz, .csr, .bin, .jsonl, .txt")
                .map(|Table { values, columns }| Collection::Dense { values, dimension: columns })?,
        };
        Ok(Records { rows, ids: None, meta: Meta::default() })
    };
    Source::open(path).and_then(read).map_err(|error| error.in_file(path))
}

/// Reads metadata, a row for each vector, for an index whose fields so far have these `types`.
pub fn read_meta(path: &Path, types: &BTreeMap<String, Option<FieldType>>) -> Result<Meta> {
    let read = |source: Source| match source.extension().as_str() {
        "csv" => delimited::read(&source.text()?, b',', types),
        "tsv" => delimited::read(&source.text()?, b'\t', types),
        "jsonl" => json_lines::read_meta(&source.text()?),
        _ => Err(Error::Invalid(
            "unknown kind of file for metadata; expected one of: .csv, .tsv, .jsonl".into(),
        )),
    };
    Source::open(path).and_then(read).map_err(|error| error.in_file(path))
}

/// Has `write` fill a new file, which then takes the place of any at `path`.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn std::io::Write) -> std::io::Result<()>,
) -> Result<()> {
    let replace = || {
        let mut file = std::io::BufWriter::new(atomic_write_file::AtomicWriteFile::open(path)?);
        write(&mut file).and_then(|()| file.into_inner()?.commit())
    };
    replace().map_err(Error::io(path))
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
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
        extension(self.path)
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
