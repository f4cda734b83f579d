//! The table of formats: which one a file's name stands for, and what can be done with it.

use std::path::Path;

use anear::{Collection, Error, Id, Meta, Result};

use crate::archives::{self, hdf5, npz, safetensors};
use crate::arrays::Stored::{F32, I8, I32, U8};
use crate::arrays::{counted, npy, vecs};
use crate::source::Source;
use crate::sparse::binary;
use crate::tables::{Want, delimited, parquet, words};
use crate::{Records, evaluation, ids, json_lines, write};

type Reader<T> = fn(&Source) -> Result<T>;
type ReaderWith<A, T> = fn(&Source, A) -> Result<T>;

#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub rows: Reader<Records>,
    /// Likewise for tokens, given where each row's start.
    pub tokens: Option<ReaderWith<Vec<usize>, Records>>,
    /// That of so many rows.
    pub meta: Option<ReaderWith<usize, Meta>>,
    pub ids: Option<Reader<Vec<Id>>>,
    pub truth: Option<Reader<Vec<Vec<Id>>>>,
    pub write: Option<write::Writer>,
    /// Whether it has columns or arrays to choose among.
    pub has_columns: bool,
    /// Whether `.gz` may follow its extension.
    is_text: bool,
}

impl Format {
    const fn array(rows: Reader<Records>) -> Self {
        Self {
            rows,
            tokens: None,
            meta: None,
            ids: None,
            truth: None,
            write: None,
            has_columns: false,
            is_text: false,
        }
    }

    const fn table(rows: Reader<Records>) -> Self {
        Self { has_columns: true, ..Self::array(rows) }
    }

    const fn text(rows: Reader<Records>) -> Self {
        Self { is_text: true, ..Self::table(rows) }
    }
}

const NPY: Format = Format {
    tokens: Some(|source, offsets| npy::open(source)?.rows(Some(offsets), &source.job).map(Records::of)),
    ids: Some(ids::of_npy),
    truth: Some(|source| evaluation::of_array(npy::open(source)?, source)),
    write: Some(write::npy),
    ..Format::array(|source| npy::open(source)?.rows(None, &source.job).map(Records::of))
};
const NPZ: Format = Format {
    truth: Some(|source| evaluation::of_archive(&npz::open(source)?, source)),
    ..Format::table(npz::read)
};
const HDF5: Format = Format {
    truth: Some(|source| hdf5::with_file(source, |archive| evaluation::of_archive(archive, source))),
    ..Format::table(hdf5::read)
};
const PARQUET: Format = Format {
    meta: Some(|source, rows| Ok(parquet::read(source, Want::Meta(rows))?.meta)),
    ids: Some(|source| Ok(parquet::read(source, Want::Ids)?.ids.unwrap_or_default())),
    ..Format::table(|source| parquet::read(source, Want::Rows))
};
const DELIMITED: Format = Format {
    meta: Some(|source, rows| Ok(delimited::read(source, Want::Meta(rows))?.meta)),
    ids: Some(|source| Ok(delimited::read(source, Want::Ids)?.ids.unwrap_or_default())),
    write: Some(write::delimited),
    ..Format::text(|source| delimited::read(source, Want::Rows))
};
const JSON_LINES: Format = Format {
    meta: Some(|source, _| json_lines::read_meta(source)),
    ids: Some(json_lines::read_ids),
    truth: Some(evaluation::of_lines),
    write: Some(write::json_lines),
    ..Format::text(json_lines::read)
};
const CSR: Format = Format {
    write: Some(|path, records| write::sparse(path, records, binary::write_csr)),
    ..Format::array(|source| binary::read_csr(source).map(Collection::Sparse).map(Records::of))
};
/// word2vec, Seismic and big-ann's truth all use this extension.
const BIN: Format = Format {
    truth: Some(|source| evaluation::of_array(counted::open(source, I32, true)?, source)),
    write: Some(|path, records| write::sparse(path, records, binary::write_bin)),
    ..Format::array(|source| match words::has_counts(source)? {
        true => words::read_binary(source),
        false => binary::read_bin(source).map(Collection::Sparse).map(Records::of),
    })
};

/// A `$layout` of arrays whose extension says how the values are `$stored`.
macro_rules! typed {
    ($layout:ident, $stored:ident $(, $option:expr)?) => {
        Format {
            write: Some(|path, records| write::typed(path, records, $stored, ($layout::write, $layout::write))),
            ..Format::array(|source| $layout::open(source, $stored $(, $option)?)?.rows(None, &source.job).map(Records::of))
        }
    };
}

const FORMATS: &[(&str, Format)] = &[
    ("npy", NPY),
    ("npz", NPZ),
    ("safetensors", Format::table(|source| archives::read(&safetensors::open(source)?, source))),
    ("hdf5", HDF5),
    ("h5", HDF5),
    ("parquet", PARQUET),
    ("csv", DELIMITED),
    ("tsv", DELIMITED),
    ("jsonl", JSON_LINES),
    ("ndjson", JSON_LINES),
    ("fvecs", typed!(vecs, F32)),
    (
        "ivecs",
        Format {
            truth: Some(|source| evaluation::of_array(vecs::open(source, I32)?, source)),
            write: None,
            ..typed!(vecs, I32)
        },
    ),
    ("bvecs", typed!(vecs, U8)),
    ("fbin", typed!(counted, F32, false)),
    ("ibin", Format { truth: BIN.truth, write: None, ..typed!(counted, I32, false) }),
    ("u8bin", typed!(counted, U8, false)),
    ("i8bin", typed!(counted, I8, false)),
    ("csr", CSR),
    ("bin", BIN),
    ("vec", Format::text(words::read)),
    ("txt", Format::text(words::read_or_texts)),
];

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        let (own, is_packed) = own_extension(path);
        FORMATS
            .iter()
            .find(|(name, format)| *name == own && (format.is_text || !is_packed))
            .map(|(_, format)| *format)
    }

    /// An `ability` of the format of `path`, or an error that lists the formats that have it.
    pub fn able<T>(path: &Path, ability: impl Fn(Self) -> Option<T>) -> Result<T> {
        Self::of(path).and_then(&ability).ok_or_else(|| {
            let able = FORMATS.iter().filter(|(_, format)| ability(*format).is_some());
            let names: Vec<_> = able.map(|(name, _)| format!(".{name}")).collect();
            Error::Invalid(format!("unknown kind of file; expected one of: {}", names.join(", ")))
        })
    }
}

/// Whether `path` has the extension of a format that [`read`](crate::read) takes, other than `.txt`.
pub fn is_data_file(path: &Path) -> bool {
    Format::of(path).is_some() && own_extension(path).0 != "txt"
}

/// With whether `.gz` follows it.
fn own_extension(path: &Path) -> (String, bool) {
    let last = extension(path);
    if last == "gz" { (extension(&path.with_extension("")), true) } else { (last, false) }
}

pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
