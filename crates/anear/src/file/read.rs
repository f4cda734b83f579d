//! Opening a file.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::path::Path;

use anear_vectors::store::{ALIGNMENT, Bytes, BytesMut, Sections};
use anear_vectors::store::{DiskFile, Extent};
use anear_vectors::{Job, ensure};

use super::layout::{self, BLOCK_BYTES, Entry, FIRST_SECTION, Root, Table};
use super::{Origin, Origins};
use crate::index::snapshot::History;
use crate::{Error, LoadOptions, Result};

/// A file's sections, its lineage, and itself as the one origin.
pub(crate) fn open(path: &Path, options: &LoadOptions) -> Result<(Sections, u64, Origins)> {
    let failed = Error::io(path);
    // Asked before opening, because opening a pipe would wait for a writer.
    ensure!(path.metadata().map_err(failed)?.is_file(), Invalid, "not a regular file");
    let file = File::open(path).map_err(failed)?;
    // A writer may be appending, so the length is taken after the root.
    let (root, _) = Root::of(&start(&file).map_err(failed)?)?;
    let metadata = file.metadata().map_err(failed)?;
    let mapped = options.mmap.then(|| Bytes::map(&file)).transpose().map_err(failed)?;
    let (file, len) = (
        DiskFile::new(file, path.to_owned()),
        mapped.as_ref().map_or(metadata.len(), |mapped| mapped.len() as u64),
    );
    let get = |range| match &mapped {
        Some(mapped) => mapped.slice(range).ok_or(Error::Memory(usize::MAX)),
        None => read(&file, range),
    };
    let (sections, table) = sections(&root, len, options.verify, get, |range| Extent::new(&file, range))?;
    if !options.mmap {
        file.bypass_cache();
    }
    let (history, mut origins) =
        (History { lineage: root.lineage, ..History::default() }, Origins::default());
    let origin = Origin { root, table, history, modified: metadata.modified().ok(), attempted: Vec::new() };
    origins.add(path.canonicalize().map_err(failed)?, origin);
    Ok((sections, root.lineage, origins))
}

/// The sections of a file's `bytes`, and its lineage.
pub(crate) fn from_bytes(bytes: &[u8]) -> Result<(Sections, u64)> {
    let (root, _) = Root::of(bytes)?;
    let copy = |range: Range<usize>| {
        let mut aligned = BytesMut::zeros(range.len())?;
        aligned.copy_from_slice(&bytes[range]);
        Ok(aligned.freeze())
    };
    let spill = |range: Range<usize>| Extent::written(|write| write(&bytes[range]));
    Ok((sections(&root, bytes.len() as u64, true, copy, spill)?.0, root.lineage))
}

/// The header and the roots, as far as `file` has them.
pub(super) fn start(mut file: &File) -> io::Result<Vec<u8>> {
    let mut start = Vec::with_capacity(FIRST_SECTION);
    file.rewind()?;
    file.take(FIRST_SECTION as u64).read_to_end(&mut start)?;
    Ok(start)
}

/// What `root` leads to in a file of `len` bytes. The table is always verified, and large sections if asked.
fn sections(
    root: &Root,
    len: u64,
    verify: bool,
    get: impl Fn(Range<usize>) -> Result<Bytes>,
    leave: impl Fn(Range<usize>) -> Result<Extent>,
) -> Result<(Sections, Table)> {
    let span = |name: &str, offset: u64, bytes: u64| {
        let end = offset.saturating_add(bytes);
        ensure!(
            end <= len,
            Format,
            "the file is cut short at byte {len}; {name} needs bytes {offset}..{end}"
        );
        Ok(offset as usize..usize::try_from(end).map_err(|_| Error::Memory(usize::MAX))?)
    };
    let range = span("the table", root.table_offset, root.table_bytes)?;
    let table = get(range.clone())?;
    ensure!(
        crc32fast::hash(&table) == root.table_checksum,
        Format,
        "the table, at bytes {range:?}, is damaged"
    );
    let table: Table = serde_json::from_slice(&table).map_err(layout::bad_table)?;
    let ranges = table
        .iter()
        .map(|(name, entry)| Ok((name, span(&format!("section {name}"), entry.offset, entry.bytes)?)));
    let (on_disk, ranges): (Vec<_>, _) = ranges
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .partition(|(name, _)| table[*name].checksums.is_none());
    let groups = ranges.chunk_by(|(a, before), (b, after)| {
        segment(a) == segment(b) && after.start == before.end.next_multiple_of(ALIGNMENT)
    });
    let parts: Vec<_> = groups.map(|group| (group[0].1.start..group[group.len() - 1].1.end, group)).collect();
    let all = parts.iter().map(|(whole, _)| whole).chain(on_disk.iter().map(|(_, range)| range));
    let total = all.fold(0u64, |total, range| total.saturating_add(range.len() as u64));
    ensure!(total <= len, Format, "the sections have {total} bytes, in a file of {len}");
    let mut sections = Sections::default();
    for (name, range) in on_disk {
        sections = sections.with_extent(name, leave(range)?);
    }
    for (whole, group) in parts {
        let part = get(whole.clone())?;
        for (name, range) in group {
            let bytes = part
                .slice(range.start - whole.start..range.end - whole.start)
                .ok_or(Error::Memory(usize::MAX))?;
            check(name, &bytes, &table[*name], verify)?;
            sections = sections.with(name, bytes);
        }
    }
    Ok((sections, table))
}

/// A segment's sections are read together. Its small ones then share huge pages with the rest, which makes searches
/// a twentieth faster, and its memory is freed when it is merged.
fn segment(name: &str) -> Option<&str> {
    name.strip_prefix("segment/")?.split('/').next()
}

fn check(name: &str, bytes: &[u8], entry: &Entry, verify: bool) -> Result<()> {
    let kept = entry.checksums.as_deref().unwrap_or_default();
    ensure!(kept.len() == bytes.len().div_ceil(BLOCK_BYTES), Format, "section {name} lacks checksums");
    if (verify || bytes.len() <= BLOCK_BYTES)
        && let Some(block) =
            layout::checksums(bytes)?.iter().zip(kept).position(|(found, kept)| found != kept)
    {
        let [start, end] =
            [block, block + 1].map(|block| entry.offset + entry.bytes.min((block * BLOCK_BYTES) as u64));
        return Err(Error::Format(format!("section {name} is damaged within bytes {start}..{end}")));
    }
    Ok(())
}

fn read(file: &DiskFile, range: Range<usize>) -> Result<Bytes> {
    let mut bytes = BytesMut::zeros(range.len())?;
    // Most of the time goes into the kernel's clearing of new pages, which threads can share.
    let blocks = bytes.chunks_mut(BLOCK_BYTES).enumerate();
    Job::default().run(
        blocks,
        || (),
        |(), (number, block)| file.read((range.start + number * BLOCK_BYTES) as u64, block),
    )?;
    Ok(bytes.freeze())
}
