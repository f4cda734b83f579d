//! Where each byte of a file stands: header, two roots, and then each save's sections and table.

use std::collections::BTreeMap;

use anear_vectors::store::{ALIGNMENT, Bytes};
use anear_vectors::store::{Extent, PAGE_BYTES};
use anear_vectors::{Job, ensure};
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::Contents;
use crate::{Error, Result};

pub(super) const MAGIC: [u8; 8] = *b"\x89anear\r\n";
const VERSION: u32 = 1;
const HEADER_BYTES: usize = MAGIC.len() + size_of::<u32>();
/// The roots lie in different pages, so that one torn write cannot reach both.
pub(super) const ROOTS: [usize; 2] = [64, 4096];
pub(super) const FIRST_SECTION: usize = 8192;
/// Sections are checksummed in blocks of this size.
pub(super) const BLOCK_BYTES: usize = 1 << 22;

/// Where the table is. Of two whole roots, the one of the later generation counts.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Root {
    generation: u64,
    pub table_offset: u64,
    pub table_bytes: u64,
    pub lineage: u64,
    pub table_checksum: u32,
    checksum: u32,
}

impl Root {
    /// The root that counts in a file with this `start`, and where the two copies lie, the other one first.
    pub fn of(start: &[u8]) -> Result<(Self, [usize; 2])> {
        ensure!(
            start.starts_with(&MAGIC),
            Format,
            "not an anear index: bytes 0..{} are not its mark",
            MAGIC.len()
        );
        let version = start.get(MAGIC.len()..HEADER_BYTES).map(bytemuck::pod_read_unaligned::<u32>);
        let version =
            version.ok_or_else(|| Error::Format(format!("the file is cut short at byte {}", start.len())))?;
        ensure!(
            version == VERSION,
            Format,
            "the file has format {version}, and this version of anear reads format {VERSION}"
        );
        let [first, second] = ROOTS;
        let copies = [[second, first], [first, second]].into_iter().filter_map(|places| {
            Some((
                bytemuck::pod_read_unaligned::<Self>(start.get(places[1]..places[1] + size_of::<Self>())?),
                places,
            ))
        });
        let latest = copies
            .filter(|(root, _)| root.checksum == root.own_checksum())
            .max_by_key(|(root, _)| root.generation);
        latest.ok_or_else(|| {
            Error::Format(format!("both roots, at bytes {first} and {second}, are damaged or cut off"))
        })
    }

    /// Where its save ends.
    pub fn end(&self) -> u64 {
        self.table_offset.saturating_add(self.table_bytes)
    }

    fn own_checksum(&self) -> u32 {
        crc32fast::hash(&bytemuck::bytes_of(self)[..size_of::<Self>() - size_of::<u32>()])
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub offset: u64,
    pub bytes: u64,
    /// A section that stays on disk has none here, since another section has those of its pages.
    pub checksums: Option<Vec<u32>>,
}

/// Bytes of a save.
pub(super) enum Part {
    Memory(Bytes),
    Disk(Extent),
}

impl Part {
    /// Shows `visit` its bytes in pieces, each after its distance from the start.
    pub fn for_each_piece(&self, mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        match self {
            Self::Memory(bytes) => visit(0, bytes),
            Self::Disk(extent) => extent.for_each_run(visit),
        }
    }
}

pub(super) type Table = BTreeMap<String, Entry>;

/// One save, ready to be written.
pub(super) struct Image {
    /// Each with its offset, in order. The bytes between them are zeros.
    pub parts: Vec<(u64, Part)>,
    pub root: Root,
    pub table: Table,
}

impl Image {
    /// A whole file.
    pub fn whole(contents: &Contents) -> Result<Self> {
        let mut image = Self::after(contents, (&Root::zeroed(), &Table::new()), FIRST_SECTION as u64)?;
        let mut start = vec![0; FIRST_SECTION];
        start[..HEADER_BYTES].copy_from_slice(&[&MAGIC[..], &VERSION.to_le_bytes()].concat());
        ROOTS.iter().for_each(|&at| {
            start[at..][..size_of::<Root>()].copy_from_slice(bytemuck::bytes_of(&image.root))
        });
        image.parts.insert(0, (0, Part::Memory(Bytes::copy_of(&start))));
        Ok(image)
    }

    /// What to put at the `end` of a file that has an older root and table, before its roots are written.
    pub fn after(contents: &Contents, (old_root, old_table): (&Root, &Table), mut end: u64) -> Result<Self> {
        let (mut parts, mut table) = (Vec::new(), Table::new());
        let mut append = |part: Part| {
            let (len, alignment, checksums) = match &part {
                Part::Memory(bytes) => (bytes.len(), ALIGNMENT, Some(checksums(bytes)?)),
                Part::Disk(extent) => (extent.size(), PAGE_BYTES, None),
            };
            let offset = end.next_multiple_of(alignment as u64);
            parts.extend(Some((offset, part)).filter(|_| len > 0));
            end = offset + len as u64;
            Ok::<_, Error>(Entry { offset, bytes: len as u64, checksums })
        };
        let on_disk = contents.lasting.extents().map(|(name, extent)| (name, Part::Disk(extent.clone())));
        let lasting = contents.lasting.iter().map(|(name, bytes)| (name, Part::Memory(bytes.clone())));
        for (name, part) in on_disk.chain(lasting) {
            table.insert(name.into(), old_table.get(name).cloned().map_or_else(|| append(part), Ok)?);
        }
        for (name, bytes) in contents.changing.iter() {
            table.insert(name.into(), append(Part::Memory(bytes.clone()))?);
        }
        let json = Bytes::copy_of(&serde_json::to_vec(&table).map_err(bad_table)?);
        let mut root = Root {
            generation: old_root.generation.saturating_add(1),
            table_offset: append(Part::Memory(json.clone()))?.offset,
            table_bytes: json.len() as u64,
            lineage: contents.history.lineage,
            table_checksum: crc32fast::hash(&json),
            checksum: 0,
        };
        root.checksum = root.own_checksum();
        Ok(Self { parts, root, table })
    }

    /// The share of the file that would serve no purpose after it.
    pub fn dead_share(&self) -> f64 {
        let used: u64 = self.table.values().map(|entry| entry.bytes.next_multiple_of(ALIGNMENT as u64)).sum();
        1.0 - (FIRST_SECTION as u64 + used + self.root.table_bytes) as f64 / self.root.end() as f64
    }
}

pub(super) fn checksums(bytes: &[u8]) -> Result<Vec<u32>> {
    Job::default().map(bytes.chunks(BLOCK_BYTES), || (), |(), block| Ok(crc32fast::hash(block)))
}

pub(super) fn bad_table(cause: impl std::fmt::Display) -> Error {
    Error::Format(format!("the table of sections cannot be used: {cause}"))
}
