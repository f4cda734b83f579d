//! Which format a file's name stands for.

use std::path::Path;

use anear::Error;

use crate::arrays::Stored;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Npy,
    Vecs(Stored),
    Counted(Stored),
    Npz,
    Safetensors,
    Hdf5,
    Csr,
    Bin,
    JsonLines,
    Parquet,
    Delimited,
    Words,
    Text,
}

const FORMATS: &[(&str, Format)] = &[
    ("npy", Format::Npy),
    ("npz", Format::Npz),
    ("safetensors", Format::Safetensors),
    ("hdf5", Format::Hdf5),
    ("h5", Format::Hdf5),
    ("parquet", Format::Parquet),
    ("csv", Format::Delimited),
    ("tsv", Format::Delimited),
    ("jsonl", Format::JsonLines),
    ("ndjson", Format::JsonLines),
    ("fvecs", Format::Vecs(Stored::F32)),
    ("ivecs", Format::Vecs(Stored::I32)),
    ("bvecs", Format::Vecs(Stored::U8)),
    ("fbin", Format::Counted(Stored::F32)),
    ("ibin", Format::Counted(Stored::I32)),
    ("u8bin", Format::Counted(Stored::U8)),
    ("i8bin", Format::Counted(Stored::I8)),
    ("csr", Format::Csr),
    ("bin", Format::Bin),
    ("vec", Format::Words),
    ("txt", Format::Text),
];

impl Format {
    /// Formats of text may have `.gz` after their own extension.
    pub fn of(path: &Path) -> Option<Self> {
        let is_packed = extension(path) == "gz";
        let own = if is_packed { extension(&path.with_extension("")) } else { extension(path) };
        let format = FORMATS.iter().find(|(name, _)| *name == own)?.1;
        (!is_packed || matches!(format, Self::JsonLines | Self::Delimited | Self::Words | Self::Text))
            .then_some(format)
    }

    pub fn has_columns(self) -> bool {
        !matches!(self, Self::Npy | Self::Vecs(_) | Self::Counted(_) | Self::Csr | Self::Bin)
    }

    /// The error for a file of none of the formats that are `taken`.
    pub fn unknown(taken: impl Fn(Self) -> bool) -> Error {
        let names: Vec<_> =
            FORMATS.iter().filter(|(_, format)| taken(*format)).map(|(name, _)| format!(".{name}")).collect();
        Error::Invalid(format!("unknown kind of file; expected one of: {}", names.join(", ")))
    }
}

/// Whether `path` has the extension of a format that [`read`](crate::read) takes, other than `.txt`.
pub fn is_data_file(path: &Path) -> bool {
    Format::of(path).is_some_and(|format| format != Format::Text)
}

pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
