//! Parts of files that are read when they are needed.

use std::fs::File;
use std::io::{BufWriter, ErrorKind, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use positioned_io::ReadAt;

use super::temporary;
use crate::store::Bytes;
use crate::{Error, Result, ensure};

/// What one read takes. An extent is whole pages, and starts at a multiple of this.
pub const PAGE_BYTES: usize = 4096;
/// So many pages are read or written together.
pub(crate) const RUN_PAGES: usize = 256;

/// Reads that bypass the system's cache need memory that is aligned as the disk's blocks are.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(4096))]
pub(crate) struct Page(pub [u8; PAGE_BYTES]);

/// An open file, and the path that errors name.
pub struct DiskFile {
    file: File,
    path: PathBuf,
}

impl DiskFile {
    /// A `file` that was opened at `path`.
    pub fn new(file: File, path: PathBuf) -> Arc<Self> {
        Arc::new(Self { file, path })
    }

    /// Has later reads go past the system's cache, where the system and the file system allow that.
    pub fn bypass_cache(&self) {
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fcntl_setfl(&self.file, rustix::fs::OFlags::DIRECT);
    }

    /// Fills `bytes` from an `offset` on.
    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(offset, bytes).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => {
                Error::Format(format!("the file is cut short before byte {}", offset + bytes.len() as u64))
                    .in_file(&self.path)
            }
            _ => Error::io(&self.path)(error),
        })
    }
}

/// Some pages of a file, which never change. Each is checked as it is read. Clones share the file.
#[derive(Clone)]
pub struct Extent {
    file: Arc<DiskFile>,
    offset: u64,
    pages: usize,
    /// A CRC-32 for each page. They stay in memory, so a page of another place or index never passes. Until they are given, none does.
    checksums: Bytes,
}

impl Extent {
    /// Those `bytes` of a `file`.
    pub fn new(file: &Arc<DiskFile>, bytes: Range<usize>) -> Result<Self> {
        ensure!(
            (bytes.start | bytes.end).is_multiple_of(PAGE_BYTES),
            Format,
            "bytes {bytes:?} are not whole pages"
        );
        Ok(Self {
            file: file.clone(),
            offset: bytes.start as u64,
            pages: bytes.len() / PAGE_BYTES,
            checksums: Bytes::copy_of::<u32>(&[]),
        })
    }

    /// A temporary file of what `fill` passes to the function that it is given.
    pub fn written(fill: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>) -> Result<Self> {
        let ((file, name), mut len) = (temporary::create()?, 0);
        let mut out = BufWriter::with_capacity(RUN_PAGES * PAGE_BYTES, &file);
        fill(&mut |bytes| {
            len += bytes.len();
            out.write_all(bytes).map_err(Error::io(&name))
        })?;
        out.into_inner().map_err(|error| Error::io(&name)(error.into_error()))?;
        Self::new(&DiskFile::new(file, name), 0..len)
    }

    /// The same, with the `checksums` of its pages.
    pub(crate) fn with_checksums(self, checksums: Bytes) -> Self {
        Self { checksums, ..self }
    }

    pub(crate) fn checksums(&self) -> &Bytes {
        &self.checksums
    }

    /// How many bytes it has.
    pub fn size(&self) -> usize {
        self.pages * PAGE_BYTES
    }

    /// Shows `visit` all its bytes, a run at a time, each after its distance from the start.
    pub fn for_each_run(&self, mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        let mut buffer = vec![Page::zeroed(); RUN_PAGES.min(self.pages)];
        for run in crate::Job::ranges(self.pages, RUN_PAGES) {
            self.read(&mut [(run.start, &mut buffer[..run.len()])])?;
            visit((run.start * PAGE_BYTES) as u64, bytemuck::cast_slice(&buffer[..run.len()]))?;
        }
        Ok(())
    }

    /// Fills each buffer from the page with that number on, all at once if the system can.
    pub(crate) fn read(&self, reads: &mut [(usize, &mut [Page])]) -> Result<()> {
        let placed =
            reads.iter_mut().map(|(first, pages)| (self.offset_of(*first), bytemuck::cast_slice_mut(pages)));
        let left: Vec<(u64, &mut [u8])> = placed.collect();
        // A read that fails there is made again here, which tells the cause.
        #[cfg(target_os = "linux")]
        let left = super::ring::read_together(&self.file.file, left);
        left.into_iter().try_for_each(|(offset, bytes)| self.file.read(offset, bytes))?;
        let checksums: &[u32] = bytemuck::cast_slice(&self.checksums);
        let mut pages = reads.iter().flat_map(|(first, pages)| (*first..).zip(&**pages));
        let damaged = pages.find(|(number, page)| checksums.get(*number) != Some(&crc32fast::hash(&page.0)));
        damaged.map_or(Ok(()), |(number, _)| Err(self.damaged(number..number + 1)))
    }

    /// The error for some `pages` that do not hold what they should.
    pub(crate) fn damaged(&self, pages: Range<usize>) -> Error {
        let [start, end] = [pages.start, pages.end].map(|page| self.offset_of(page));
        Error::Format(format!("the page at bytes {start}..{end} is damaged")).in_file(&self.file.path)
    }

    fn offset_of(&self, page: usize) -> u64 {
        self.offset + (page * PAGE_BYTES) as u64
    }
}
