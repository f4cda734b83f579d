//! Aligned bytes, allocated or mapped from a file.

use std::fs::File;
use std::ops::{Deref, DerefMut, Range};

use bytemuck::{Pod, Zeroable};
use memmap2::{Mmap, MmapMut};

use crate::{Error, Result};

/// Every buffer, and every section of a file, starts at a multiple of this: a cache line.
pub const ALIGNMENT: usize = 64;
/// Buffers of this size and more ask for huge pages, which spare random reads most TLB misses.
const HUGE_PAGE: usize = 2 << 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u8; ALIGNMENT]);

enum Memory {
    Heap(Vec<Line>, usize),
    Pages(MmapMut),
}

/// Aligned bytes that are still being written.
pub struct BytesMut(Memory);

impl BytesMut {
    /// `len` zeros.
    pub fn zeros(len: usize) -> Result<Self> {
        if len < HUGE_PAGE {
            return Ok(Self(Memory::Heap(vec![Line::zeroed(); len.div_ceil(ALIGNMENT)], len)));
        }
        let pages = MmapMut::map_anon(len).map_err(|_| Error::Memory(len))?;
        // Only advice: a kernel without huge pages declines it.
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::HugePage);
        Ok(Self(Memory::Pages(pages)))
    }

    /// Maps all of a `file` that no other program can open.
    #[allow(unsafe_code)]
    pub(crate) fn map(file: &File) -> std::io::Result<Self> {
        // SAFETY: the file has no name, and its one owner only ever appends to it.
        unsafe { MmapMut::map_mut(file) }.map(|pages| Self(Memory::Pages(pages)))
    }

    /// Ends the writing.
    pub fn freeze(self) -> Bytes {
        Bytes(bytes::Bytes::from_owner(self))
    }
}

impl Deref for BytesMut {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Memory::Heap(lines, len) => &bytemuck::cast_slice(lines)[..*len],
            Memory::Pages(pages) => pages,
        }
    }
}

impl DerefMut for BytesMut {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.0 {
            Memory::Heap(lines, len) => &mut bytemuck::cast_slice_mut(lines)[..*len],
            Memory::Pages(pages) => pages,
        }
    }
}

impl AsRef<[u8]> for BytesMut {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// Shared bytes that never change. Clones and slices copy nothing.
#[derive(Clone)]
pub struct Bytes(bytes::Bytes);

impl Bytes {
    /// An aligned copy of `values`.
    pub fn copy_of<T: Pod>(values: &[T]) -> Self {
        let source: &[u8] = bytemuck::cast_slice(values);
        let lines = vec![Line::zeroed(); source.len().div_ceil(ALIGNMENT)];
        let mut bytes = BytesMut(Memory::Heap(lines, source.len()));
        bytes.copy_from_slice(source);
        bytes.freeze()
    }

    /// The same as `bytes`, which others may hold too.
    pub(crate) fn shared(bytes: std::sync::Arc<BytesMut>) -> Self {
        struct Shared(std::sync::Arc<BytesMut>);
        impl AsRef<[u8]> for Shared {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        Self(bytes::Bytes::from_owner(Shared(bytes)))
    }

    /// Maps all of `file`. No other program may change or shorten it while the bytes live.
    #[allow(unsafe_code)]
    pub fn map(file: &File) -> std::io::Result<Self> {
        // SAFETY: anear never overwrites bytes that a reader uses: a save appends, or renames a new file into place.
        // The bytes are only ever read as plain numbers, and every index taken from them is checked.
        let mapped = unsafe { Mmap::map(file)? };
        Ok(Self(bytes::Bytes::from_owner(mapped)))
    }

    /// A part of these bytes, if it lies within them.
    pub fn slice(&self, range: Range<usize>) -> Option<Self> {
        self.get(range.clone()).map(|_| Self(self.0.slice(range)))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}
