//! Sections in one checksummed file. `docs/file-format.md` gives the layout.

mod disk;
mod layout;
mod lock;
pub(crate) mod manifest;
mod read;
mod replace;
mod save;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use anear_vectors::store::Sections;

pub(crate) use self::disk::Real;
use self::layout::{Root, Table};
pub(crate) use self::read::{from_bytes, open};
pub(crate) use self::save::{check_destination, save, to_bytes};
use crate::index::snapshot::History;

/// What to save.
pub(crate) struct Contents {
    /// Sections that have the same bytes for as long as they have the same names.
    pub lasting: Sections,
    /// Sections that every save writes.
    pub changing: Sections,
    pub history: History,
}

/// The files that an index was loaded from or saved to.
#[derive(Clone, Default)]
pub(crate) struct Origins {
    pub seen: BTreeMap<PathBuf, Origin>,
    /// The last of them.
    pub own: Option<PathBuf>,
}

/// A file as an index last saw it.
#[derive(Clone)]
pub(crate) struct Origin {
    root: Root,
    table: Table,
    history: History,
    /// If this is another, something has touched the file, and its sections are not built on.
    modified: Option<SystemTime>,
    /// The roots of saves that failed, but may have reached the file.
    attempted: Vec<Root>,
}

impl Origins {
    fn add(&mut self, path: PathBuf, origin: Origin) {
        self.own = Some(path.clone());
        self.seen.insert(path, origin);
    }
}
