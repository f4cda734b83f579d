//! Writing rows, with their ids and metadata where the format has room for those.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::Path;

use anear::{Collection, Error, Id, Record, Result, SparseTable, Term, Value};
use anear_vectors::ensure;
use serde_json::to_string;

use crate::Records;
use crate::arrays::{self, Stored};
use crate::format::{Format, extension};
use crate::records::widened;
use crate::sparse::binary;
use crate::tables::harmless;

pub(crate) type Writer = fn(&Path, &Records) -> Result<()>;
/// Writes values, so many to a row.
type Layout<T> = fn(&mut dyn Write, &[T], usize) -> std::io::Result<()>;

fn writer(path: &Path) -> Result<Writer> {
    let plain = if extension(path) == "gz" { Path::new("") } else { path };
    Format::able(plain, |format| format.write).map_err(|error| error.in_file(path))
}

/// Refuses a `path` of a format that [`write()`] does not know.
pub fn check_destination(path: &Path) -> Result<()> {
    writer(path).map(drop)
}

/// Writes `records` in the format of `path`, unless that would lose any of them.
pub fn write(path: &Path, records: &Records) -> Result<()> {
    let write = writer(path)?;
    ensure!(
        (records.ids.is_none() && !records.meta.has_fields())
            || Format::of(path).is_some_and(|format| format.has_columns),
        Invalid,
        "{}: it cannot hold ids or metadata; write a .jsonl or a .csv, or only the vectors",
        path.display()
    );
    write(path, records)
}

fn unfit(path: &Path) -> Error {
    Error::Invalid("it cannot hold rows of this kind; write a .jsonl, or for dense rows a .npy".into())
        .in_file(path)
}

pub(crate) fn json_lines(path: &Path, Records { rows, ids, meta, .. }: &Records) -> Result<()> {
    let (count, id) = (rows.count()?, |row: usize| ids.as_ref().and_then(|ids| ids.get(row)));
    write_atomically(path, |out| {
        (0..count).try_for_each(|row| write_json_line(out, id(row), (rows, row), &meta.record(row)))
    })
}

pub(crate) fn delimited(path: &Path, records: &Records) -> Result<()> {
    let is_text = match records.rows {
        Collection::Dense { .. } | Collection::Bytes { .. } => false,
        Collection::Text(_) => true,
        _ => return Err(unfit(path)),
    };
    let taken =
        records.meta.fields().find(|&name| ["id", "vector"].contains(&name) || (name == "text" && is_text));
    ensure!(
        taken.is_none(),
        Invalid,
        "{}: the metadata's field {:?} would be taken for another column; write a .jsonl",
        path.display(),
        taken.unwrap_or_default()
    );
    let (delimiter, count) = (if extension(path) == "tsv" { b'\t' } else { b',' }, records.rows.count()?);
    write_atomically(path, |out| table(out, delimiter, records, count))
}

pub(crate) fn npy(path: &Path, Records { rows, .. }: &Records) -> Result<()> {
    let count = rows.count()?;
    match *rows {
        Collection::Dense { ref values, dimension } => {
            write_atomically(path, |out| arrays::npy::write(out, [count, dimension], values.iter().copied()))
        }
        Collection::Bytes { ref values, width, is_signed } => write_atomically(path, |out| match is_signed {
            true => arrays::npy::write(out, [count, width], values.iter().map(|byte| byte.cast_signed())),
            false => arrays::npy::write(out, [count, width], values.iter().copied()),
        }),
        _ => Err(unfit(path)),
    }
}

/// For a format whose values are all `stored` in one way.
pub(crate) fn typed(
    path: &Path,
    records: &Records,
    stored: Stored,
    (floats, bytes): (Layout<f32>, Layout<u8>),
) -> Result<()> {
    records.rows.count()?;
    match (stored, &records.rows) {
        (Stored::F32, Collection::Dense { values, dimension }) => {
            write_atomically(path, |out| floats(out, values, *dimension))
        }
        (Stored::F32, Collection::Bytes { values, width, is_signed }) => {
            typed(path, &Records::of(widened(values, *width, *is_signed)), stored, (floats, bytes))
        }
        (Stored::I8 | Stored::U8, Collection::Bytes { values, width, is_signed })
            if *is_signed == (stored == Stored::I8) =>
        {
            write_atomically(path, |out| bytes(out, values, *width))
        }
        _ => Err(unfit(path)),
    }
}

pub(crate) fn sparse(
    path: &Path,
    records: &Records,
    write: fn(&mut dyn Write, &SparseTable) -> std::io::Result<()>,
) -> Result<()> {
    records.rows.count()?;
    match &records.rows {
        Collection::Sparse(rows) if binary::can_hold(rows) => write_atomically(path, |out| write(out, rows)),
        _ => Err(unfit(path)),
    }
}

/// Has `write` fill a new file, which then takes the place of any at `path`.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
) -> Result<()> {
    let replace = || {
        let mut file = BufWriter::with_capacity(1 << 18, atomic_write_file::AtomicWriteFile::open(path)?);
        write(&mut file).and_then(|()| file.into_inner()?.commit())
    };
    replace().map_err(Error::io(path))
}

/// Writes one of some `rows` as a line that [`read`](crate::read) reads back.
pub fn write_json_line(
    out: &mut dyn Write,
    id: Option<&Id>,
    (rows, at): (&Collection, usize),
    meta: &Record,
) -> std::io::Result<()> {
    let key = match rows {
        Collection::Text(_) => "text",
        Collection::Fields(_) => "fields",
        _ => "vector",
    };
    let id = id.map(to_string).transpose()?.map(|id| format!(r#""id":{id},"#)).unwrap_or_default();
    writeln!(out, r#"{{{id}"{key}":{},"meta":{}}}"#, json(rows, at)?, to_string(meta)?)
}

fn json(rows: &Collection, at: usize) -> serde_json::Result<String> {
    match rows {
        Collection::Dense { values, dimension } => to_string(&values[at * dimension..][..*dimension]),
        Collection::Bytes { values, width, is_signed: true } => {
            to_string(bytemuck::cast_slice::<u8, i8>(&values[at * width..][..*width]))
        }
        Collection::Bytes { values, width, .. } => to_string(&values[at * width..][..*width]),
        Collection::Spooled(_) => {
            Err(serde_json::Error::io(std::io::Error::other("spooled rows can only be indexed")))
        }
        Collection::Text(texts) => to_string(&texts[at]),
        Collection::Sparse(table) => {
            let mut sums = BTreeMap::<_, f32>::new();
            for (term, weight) in table.entries(at) {
                *sums
                    .entry(if let Term::Name(name) = term { name.to_owned() } else { term.to_string() })
                    .or_default() += weight;
            }
            to_string(&sums)
        }
        Collection::Multi { values, dimension, offsets } => to_string(&Vec::from_iter(
            values[offsets[at] * dimension..offsets[at + 1] * dimension].chunks(1.max(*dimension)),
        )),
        Collection::Fields(fields) => {
            let entries =
                fields.iter().map(|(name, rows)| Ok(format!("{}:{}", to_string(name)?, json(rows, at)?)));
            Ok(format!("{{{}}}", entries.collect::<serde_json::Result<Vec<_>>>()?.join(",")))
        }
    }
}

/// A vector takes one cell, so that no field can be mistaken for a part of it.
fn table(
    out: &mut dyn Write,
    delimiter: u8,
    Records { rows, ids, meta, .. }: &Records,
    count: usize,
) -> std::io::Result<()> {
    let mut out = csv::WriterBuilder::new().delimiter(delimiter).from_writer(out);
    let texts = if let Collection::Text(texts) = rows { Some(texts) } else { None };
    let names = ids
        .iter()
        .map(|_| "id")
        .chain([if texts.is_some() { "text" } else { "vector" }])
        .chain(meta.fields());
    out.write_record(names.map(|name| harmless(name).into_owned()))?;
    for row in 0..count {
        let (own, record) = (
            texts.map_or_else(|| json(rows, row), |texts| Ok(harmless(&texts[row]).into()))?,
            meta.record(row),
        );
        let cell = |name| match record.get(name) {
            None | Some(Value::Null) => String::new(),
            Some(Value::Text(text)) => harmless(text).into(),
            Some(list @ Value::List(_)) => list.to_string(),
            Some(other) => other.to_string().trim_matches('"').into(),
        };
        let id = ids.iter().filter_map(|ids| ids.get(row)).map(|id| harmless(&id.to_string()).into_owned());
        out.write_record(id.chain([own]).chain(meta.fields().map(cell)))?;
    }
    out.flush()
}
