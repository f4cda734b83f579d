//! Where each byte of a file stands: header, two roots, sections, table.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;

use anear_vectors::store::{ALIGNMENT, Bytes, Sections};
use anear_vectors::{Job, ensure};
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

pub(super) const MAGIC: [u8; 8] = *b"\x89anear\r\n";
const VERSION: u32 = 1;
pub(super) const HEADER_BYTES: usize = MAGIC.len() + size_of::<u32>();
/// The roots lie in different pages, so that one torn write cannot reach both.
const ROOTS: [usize; 2] = [64, 4096];
const FIRST_SECTION: usize = 8192;
/// Sections are checksummed in blocks of this size.
pub(super) const BLOCK_BYTES: usize = 1 << 22;

/// Where the table is. Of two whole roots, the one of the later generation counts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Root {
    generation: u64,
    table_offset: u64,
    table_bytes: u64,
    table_checksum: u32,
    checksum: u32,
}

impl Root {
    fn own_checksum(&self) -> u32 {
        crc32fast::hash(&bytemuck::bytes_of(self)[..size_of::<Self>() - size_of::<u32>()])
    }
}

#[derive(Serialize, Deserialize)]
struct Entry {
    offset: u64,
    bytes: u64,
    checksums: Vec<u32>,
}

/// A file that is ready to be written: its parts, each with its offset, in order.
pub(super) struct Image(Vec<(usize, Bytes)>);

impl Image {
    pub fn of(sections: &Sections) -> Result<Self> {
        let (mut parts, mut table, mut offset) = (Vec::new(), BTreeMap::new(), FIRST_SECTION);
        for (name, bytes) in sections.iter() {
            table.insert(
                name,
                Entry { offset: offset as u64, bytes: bytes.len() as u64, checksums: checksums(bytes)? },
            );
            parts.push((offset, bytes.clone()));
            offset = (offset + bytes.len()).next_multiple_of(ALIGNMENT);
        }
        let table = serde_json::to_vec(&table).map_err(bad_table)?;
        let (table_offset, table_bytes, table_checksum) =
            (offset as u64, table.len() as u64, crc32fast::hash(&table));
        let mut root = Root { generation: 1, table_offset, table_bytes, table_checksum, checksum: 0 };
        root.checksum = root.own_checksum();

        let mut image = vec![(0, Bytes::copy_of(&MAGIC)), (MAGIC.len(), Bytes::copy_of(&[VERSION]))];
        image.extend(ROOTS.map(|at| (at, Bytes::copy_of(&[root]))));
        image.extend(parts);
        image.push((offset, Bytes::copy_of(&table)));
        Ok(Self(image))
    }

    pub fn len(&self) -> usize {
        self.0.last().map_or(0, |(offset, bytes)| offset + bytes.len())
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let mut written = 0;
        for (offset, bytes) in &self.0 {
            out.write_all(&vec![0; offset - written])?;
            out.write_all(bytes)?;
            written = offset + bytes.len();
        }
        Ok(())
    }
}

/// Refuses a file that `start`s as no index of this version does.
pub(super) fn check_header(start: &[u8]) -> Result<()> {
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
    Ok(())
}

/// The sections of a whole `file`. The table is always verified, and the sections if asked.
pub(super) fn sections(file: &Bytes, verify: bool) -> Result<Sections> {
    let roots = ROOTS
        .iter()
        .filter_map(|&at| file.get(at..at + size_of::<Root>()))
        .map(bytemuck::pod_read_unaligned::<Root>);
    let root = roots.filter(|root| root.checksum == root.own_checksum()).max_by_key(|root| root.generation);
    let root = root.ok_or_else(|| {
        Error::Format(format!("both roots, at bytes {} and {}, are damaged or cut off", ROOTS[0], ROOTS[1]))
    })?;
    let (table, range) = part(file, "the table", root.table_offset, root.table_bytes)?;
    ensure!(
        crc32fast::hash(&table) == root.table_checksum,
        Format,
        "the table, at bytes {range:?}, is damaged"
    );

    let mut sections = Sections::default();
    for (name, entry) in serde_json::from_slice::<BTreeMap<String, Entry>>(&table).map_err(bad_table)? {
        let (bytes, range) = part(file, &format!("section {name}"), entry.offset, entry.bytes)?;
        ensure!(
            entry.checksums.len() == bytes.len().div_ceil(BLOCK_BYTES),
            Format,
            "section {name} lacks checksums"
        );
        if (verify || bytes.len() <= BLOCK_BYTES)
            && let Some(block) =
                checksums(&bytes)?.iter().zip(&entry.checksums).position(|(found, kept)| found != kept)
        {
            let start = range.start + block * BLOCK_BYTES;
            return Err(Error::Format(format!(
                "section {name} is damaged within bytes {start}..{}",
                range.end.min(start + BLOCK_BYTES)
            )));
        }
        sections = sections.with(&name, bytes);
    }
    Ok(sections)
}

fn part(file: &Bytes, name: &str, offset: u64, bytes: u64) -> Result<(Bytes, Range<usize>)> {
    let position = |at: u64| usize::try_from(at).unwrap_or(usize::MAX);
    let range = position(offset)..position(offset.saturating_add(bytes));
    let cut = || {
        Error::Format(format!("the file is cut short at byte {}; {name} needs bytes {range:?}", file.len()))
    };
    Ok((file.slice(range.clone()).ok_or_else(cut)?, range))
}

fn checksums(bytes: &[u8]) -> Result<Vec<u32>> {
    Job::default().map(bytes.chunks(BLOCK_BYTES), || (), |(), block| Ok(crc32fast::hash(block)))
}

fn bad_table(cause: serde_json::Error) -> Error {
    Error::Format(format!("the table of sections cannot be used: {cause}"))
}
