//! What a part of an index saves: bytes under names.

use std::collections::BTreeMap;

use bytemuck::Pod;

use super::Extent;
use super::{ALIGNMENT, Bytes};
use crate::{Error, Result, ensure};

/// Named, aligned runs of bytes. Names nest like paths: `stage/0/codes`.
#[derive(Clone, Default)]
pub struct Sections {
    entries: BTreeMap<String, Bytes>,
    /// Those that stay on disk.
    extents: BTreeMap<String, Extent>,
    /// Where these sections lie in the file, for messages.
    folder: String,
}

impl Sections {
    /// Adds a section.
    pub fn with(mut self, name: &str, bytes: Bytes) -> Self {
        self.entries.insert(name.to_owned(), bytes);
        self
    }

    /// Adds a section that holds a copy of `values`.
    pub fn with_values<T: Pod>(self, name: &str, values: &[T]) -> Self {
        self.with(name, Bytes::copy_of(values))
    }

    /// Adds a section that stays on disk.
    pub fn with_extent(mut self, name: &str, extent: Extent) -> Self {
        self.extents.insert(name.to_owned(), extent);
        self
    }

    /// Adds all of `inner` under `folder`.
    pub fn with_folder(mut self, folder: &str, inner: Self) -> Self {
        let path = |name| format!("{folder}/{name}");
        self.entries.extend(inner.entries.into_iter().map(|(name, bytes)| (path(name), bytes)));
        self.extents.extend(inner.extents.into_iter().map(|(name, extent)| (path(name), extent)));
        self
    }

    /// The sections under `folder`.
    pub fn folder(&self, folder: &str) -> Self {
        let prefix = format!("{folder}/");
        Self {
            entries: under(&prefix, &self.entries),
            extents: under(&prefix, &self.extents),
            folder: format!("{}{prefix}", self.folder),
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// How many bytes they hold in memory.
    pub fn size(&self) -> usize {
        self.entries.values().map(|bytes| bytes.len()).sum()
    }

    /// How many bytes they leave on disk.
    pub fn disk_size(&self) -> usize {
        self.extents.values().map(Extent::size).sum()
    }

    /// Every section on disk, by name.
    pub fn extents(&self) -> impl Iterator<Item = (&str, &Extent)> {
        self.extents.iter().map(|(name, extent)| (name.as_str(), extent))
    }

    /// A section on disk.
    pub fn extent(&self, name: &str) -> Result<Extent> {
        self.extents.get(name).cloned().ok_or_else(|| self.missing(name))
    }

    /// Every section in memory, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Bytes)> {
        self.entries.iter().map(|(name, bytes)| (name.as_str(), bytes))
    }

    /// A section of any number of records of `size` bytes.
    pub fn records(&self, name: &str, size: usize) -> Result<Bytes> {
        let folder = &self.folder;
        let bytes = self.entries.get(name).ok_or_else(|| self.missing(name))?;
        ensure!(bytes.len().is_multiple_of(size), Format, "section {folder}{name} ends within a record");
        ensure!(
            bytes.as_ptr().addr().is_multiple_of(ALIGNMENT),
            Format,
            "section {folder}{name} is not aligned"
        );
        Ok(bytes.clone())
    }

    /// A section of exactly `count` records of `size` bytes.
    pub fn bytes(&self, name: &str, count: usize, size: usize) -> Result<Bytes> {
        let bytes = self.records(name, 1)?;
        let (folder, len) = (&self.folder, bytes.len());
        ensure!(
            Some(len) == count.checked_mul(size),
            Format,
            "section {folder}{name} has {len} bytes, not {count} × {size}"
        );
        Ok(bytes)
    }

    /// A copy of a section of exactly `count` values.
    pub fn values<T: Pod>(&self, name: &str, count: usize) -> Result<Vec<T>> {
        Ok(bytemuck::cast_slice(&self.bytes(name, count, size_of::<T>())?).to_vec())
    }

    fn missing(&self, name: &str) -> Error {
        Error::Format(format!("section {}{name} is missing", self.folder))
    }
}

fn under<T: Clone>(prefix: &str, all: &BTreeMap<String, T>) -> BTreeMap<String, T> {
    let later = all.range(prefix.to_owned()..);
    later
        .map_while(|(name, section)| Some((name.strip_prefix(prefix)?.to_owned(), section.clone())))
        .collect()
}
