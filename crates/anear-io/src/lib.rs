//! Users' files of vectors, ids and metadata: one module for each format.
//!
//! ```
//! use anear::BuildOptions;
//! use anear_io::ReadOptions;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("fruit.csv");
//! std::fs::write(&path, "id;e0;e1;colour\nfig;0,6;0,8;purple\nlime;1;0;green\n").unwrap();
//! let records = anear_io::read(&[&path], &ReadOptions::default())?;
//!
//! let options = BuildOptions::new().ids(records.ids.as_deref()).meta(&records.meta);
//! let index = records.rows.with_input(|rows| anear::build(rows, &options))?;
//! assert!(index.contains("fig"));
//! # Ok::<(), anear::Error>(())
//! ```

mod archives;
mod arrays;
mod evaluation;
mod format;
mod ids;
mod json_lines;
mod records;
mod source;
mod sparse;
mod tables;
mod write;

use std::collections::BTreeMap;
use std::path::Path;

use anear::{Error, FieldType, IdKind, Meta, Result, Watcher};
use anear_vectors::ensure;

pub use self::evaluation::{check_truth_path, read_qrels, read_truth, write_truth};
use self::format::Format;
pub use self::format::is_data_file;
pub use self::ids::{parse_ids, read_ids};
pub use self::records::{NamedMetric, Records};
use self::source::{Earlier, Source};
pub use self::write::{check_destination, write, write_atomically, write_json_line};

/// How to read a file. The defaults suit one that holds one plausible column or array of vectors.
#[derive(Clone, Copy, Default)]
pub struct ReadOptions<'a> {
    /// The column or array of the vectors or texts; or the start of the names of numbered columns, such as `dim_`;
    /// or several columns, with commas between them.
    pub column: Option<&'a str>,
    /// The column or array of the ids, or `""` for none. By default it is one called `id`.
    pub id_column: Option<&'a str>,
    /// The columns to keep as metadata. By default these are all others.
    pub meta_columns: Option<&'a [String]>,
    /// Whether a table of text has a header. By default its first row tells.
    pub header: Option<bool>,
    /// A `.npy` of how many tokens each multi-vector row has. A `documents.npy` takes a `doclens.npy` beside it by itself.
    pub doclens: Option<&'a Path>,
    /// What the vectors are for.
    pub role: Role,
    /// The ids of the index that they are for, if it has such.
    pub id_kind: Option<IdKind>,
    /// The types of that index's metadata, which text is then read as.
    pub field_types: Option<&'a BTreeMap<String, Option<FieldType>>>,
    /// The bytes that a build works in. Dense rows of over half of that are [spooled](Collection::Spooled): those of an array as they
    /// are read, and others after each file.
    pub working_memory: Option<usize>,
    /// At most this many threads. The default is one per core.
    pub threads: Option<usize>,
    /// Hears of progress, and may stop the reading.
    pub watcher: Option<Watcher<'a>>,
}

/// What vectors are for, which chooses among the arrays of a benchmark's file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    /// `train`
    #[default]
    Rows,
    /// `test`
    Queries,
    /// `learn`
    SampleQueries,
}

/// Reads the rows of one file after another, each by its extension.
pub fn read(paths: &[impl AsRef<Path>], options: &ReadOptions) -> Result<Records> {
    ensure!(options.threads != Some(0), Invalid, "threads must be at least 1");
    ensure!(options.doclens.is_none() || paths.len() == 1, Invalid, "doclens is for one file of tokens");
    let (mut all, mut earlier) = (None::<Records>, Earlier::default());
    for path in paths.iter().map(AsRef::as_ref) {
        let next = read_one(path, options, &earlier)?;
        earlier.unnamed_rows +=
            if next.ids.is_none() { next.rows.count().map_err(|error| error.in_file(path))? } else { 0 };
        all = Some(match all {
            Some(all) => {
                all.followed_by(next, options.working_memory).map_err(|error| error.in_file(path))?
            }
            None => next,
        });
    }
    all.ok_or_else(|| Error::Invalid("no file was given".into()))
}

fn read_one(path: &Path, options: &ReadOptions, earlier: &Earlier) -> Result<Records> {
    let lengths = options.doclens.map(Path::to_owned).or_else(|| arrays::multi::lengths_beside(path));
    let offsets = lengths.map(|path| Source::read(&path, options, arrays::multi::offsets)).transpose()?;
    Source::read(path, options, |source| {
        let source = &Source { earlier: Some(earlier), ..*source };
        let format = Format::able(path, Some)?;
        let is_chosen = options.column.is_some() || options.id_column.is_some_and(|name| !name.is_empty());
        ensure!(!is_chosen || format.has_columns, Invalid, "it has no columns to choose from");
        match (offsets, format.tokens) {
            (None, _) => (format.rows)(source),
            (Some(offsets), Some(tokens)) => tokens(source, offsets),
            _ => Err(Error::Invalid("tokens with lengths must be a .npy".into())),
        }
    })
}

/// Reads the metadata of so many `rows` from a table or from JSON Lines.
pub fn read_meta(path: &Path, rows: usize, options: &ReadOptions) -> Result<Meta> {
    Source::read(path, options, |source| Format::able(path, |format| format.meta)?(source, rows))
}
