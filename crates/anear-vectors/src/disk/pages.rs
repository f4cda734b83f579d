//! A record for each row, in checksummed pages.
//!
//! Records lie in the order of their rows, in *blocks*: a page of as many as fit, or the pages of one that is longer. A
//! record is two `u32`, the bytes of its code and the number of its edges; the edges; and the code, padded to 4 bytes.

use std::cell::Cell;
use std::ops::{AddAssign, Range};
use std::sync::Arc;

use bytemuck::Zeroable;

use super::cache::Cache;
use crate::store::{Bytes, Sections};
use crate::store::{Extent, PAGE_BYTES, Page, RUN_PAGES};
use crate::{Job, Result, ensure};

const ROWS_PER_TASK: usize = 1 << 14;

thread_local! {
    static BUFFER: Cell<Vec<Page>> = const { Cell::new(Vec::new()) };
}

/// What a page holds of one row.
#[derive(Clone, Copy, Default)]
pub struct Record<'a> {
    /// Its code, if the pages are those of a stage.
    pub code: &'a [u8],
    /// Where its edges lead, if they are those of a graph.
    pub edges: &'a [u32],
}

/// What a search asked of the disk, whether or not a cache had it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reads {
    /// How many pages.
    pub pages: usize,
    /// How often it waited for some.
    pub rounds: usize,
}

impl AddAssign for Reads {
    fn add_assign(&mut self, more: Self) {
        *self = Self { pages: self.pages + more.pages, rounds: self.rounds + more.rounds };
    }
}

/// Records on disk. Clones share them, and the cache.
#[derive(Clone)]
pub struct Pages {
    extent: Extent,
    /// For each page, the first row of its block, as `u32`.
    firsts: Bytes,
    count: usize,
    cache: Arc<Cache>,
}

impl Pages {
    /// Writes the `record` of each of `count` rows to a temporary file.
    pub fn write<'a>(count: usize, record: impl Fn(usize) -> Record<'a>, job: &Job) -> Result<Self> {
        let (mut firsts, mut checksums, mut block, mut first_row) = (Vec::new(), Vec::new(), Vec::new(), 0);
        let extent = Extent::written(|write| {
            for row in 0..=count {
                job.report_now_and_then(row, count)?;
                let Record { code, edges } = if row < count { record(row) } else { Record::default() };
                let size = 8 + size_of_val(edges) + code.len().next_multiple_of(4);
                if !block.is_empty() && (block.len() + size > PAGE_BYTES || row == count) {
                    block.resize(block.len().next_multiple_of(PAGE_BYTES), 0);
                    checksums.extend(block.chunks(PAGE_BYTES).map(crc32fast::hash));
                    firsts.resize(checksums.len(), first_row);
                    write(&block)?;
                    block.clear();
                    first_row = row as u32;
                }
                ensure!(
                    u32::try_from(size).is_ok(),
                    Invalid,
                    "a row of {size} bytes is too long to stay on disk"
                );
                let end = block.len() + size;
                block.extend_from_slice(bytemuck::cast_slice(&[code.len() as u32, edges.len() as u32]));
                block.extend_from_slice(bytemuck::cast_slice(edges));
                block.extend_from_slice(code);
                block.resize(end, 0);
            }
            Ok(())
        })?;
        Ok(Self::new(extent.with_checksums(Bytes::copy_of(&checksums)), Bytes::copy_of(&firsts), count))
    }

    /// Reads what [`save`](Self::save) wrote of `count` rows.
    pub fn load(sections: &Sections, count: usize) -> Result<Self> {
        let extent = sections.extent("pages")?;
        let [firsts, checksums] = ["firsts", "checksums"]
            .map(|name| sections.bytes(name, extent.size() / PAGE_BYTES, size_of::<u32>()));
        ensure!(
            count <= extent.size() / 8,
            Format,
            "{} bytes of pages cannot hold {count} rows",
            extent.size()
        );
        Ok(Self::new(extent.with_checksums(checksums?), firsts?, count))
    }

    fn new(extent: Extent, firsts: Bytes, count: usize) -> Self {
        Self { cache: Cache::for_pages(extent.size() / PAGE_BYTES).into(), extent, firsts, count }
    }

    /// All that it holds.
    pub fn save(&self) -> Sections {
        Sections::default()
            .with("firsts", self.firsts.clone())
            .with("checksums", self.extent.checksums().clone())
            .with_extent("pages", self.extent.clone())
    }

    /// How many bytes it has on disk.
    pub fn size(&self) -> usize {
        self.extent.size()
    }

    /// The most bytes that its cache takes.
    pub fn cache_size(&self) -> usize {
        self.cache.size()
    }

    /// Reads the blocks of some `rows` at once, and shows `visit` every record in them, by rising row.
    pub fn read(&self, rows: &[u32], visit: impl FnMut(u32, Record) -> Result<()>) -> Result<Reads> {
        let mut rows = rows.to_vec();
        rows.sort_unstable();
        let mut blocks: Vec<Block> = Vec::new();
        for row in rows {
            if blocks.last().is_none_or(|block| row >= block.rows.end) {
                blocks.push(self.block_of(row)?);
            }
        }
        // A scan would only drive the hot pages out.
        self.read_blocks(&blocks, Some(&*self.cache).filter(|_| blocks.len() <= RUN_PAGES), visit)
    }

    /// Shows `visit` every record, in order.
    pub fn for_each(&self, job: &Job, mut visit: impl FnMut(u32, Record) -> Result<()>) -> Result<()> {
        let mut next = 0;
        while next < self.count {
            job.report(next as f32 / self.count as f32)?;
            let (end, mut blocks) = (self.count.min(next + ROWS_PER_TASK), Vec::new());
            while next < end {
                blocks.push(self.block_of(next as u32)?);
                next = blocks[blocks.len() - 1].rows.end as usize;
            }
            self.read_blocks(&blocks, None, &mut visit)?;
        }
        Ok(())
    }

    fn block_of(&self, row: u32) -> Result<Block> {
        let firsts: &[u32] = bytemuck::cast_slice(&self.firsts);
        let end = firsts.partition_point(|&first| first <= row);
        let rows =
            firsts[..end].last().copied().unwrap_or(0)..firsts.get(end).copied().unwrap_or(self.count as u32);
        let pages = end - firsts[..end].iter().rev().take_while(|&&first| first == rows.start).count()..end;
        ensure!(
            !pages.is_empty() && rows.contains(&row) && rows.end as usize <= self.count,
            Format,
            "no page holds row {row}"
        );
        Ok(Block { pages, rows })
    }

    fn read_blocks(
        &self,
        mut blocks: &[Block],
        cache: Option<&Cache>,
        mut visit: impl FnMut(u32, Record) -> Result<()>,
    ) -> Result<Reads> {
        let (mut buffer, mut reads) = (BUFFER.take(), Reads::default());
        while !blocks.is_empty() {
            let mut pages = 0;
            let fitting = blocks.iter().take_while(|block| {
                let fits = pages < RUN_PAGES;
                pages += if fits { block.pages.len() } else { 0 };
                fits
            });
            let wave;
            (wave, blocks) = blocks.split_at(fitting.count());
            buffer.resize(buffer.len().max(pages), Page::zeroed());
            let are_cached = self.fill(wave, cache, &mut buffer)?;
            let mut rest = &buffer[..];
            for (block, is_cached) in wave.iter().zip(are_cached) {
                let own = rest.split_off(..block.pages.len()).unwrap_or_default();
                let damaged = || self.extent.damaged(block.pages.clone());
                if let (Some(cache), [page], false) = (cache, own, is_cached) {
                    cache.offer(block.pages.start, page);
                }
                let mut words = bytemuck::cast_slice(own);
                block
                    .rows
                    .clone()
                    .try_for_each(|row| visit(row, next_record(&mut words).ok_or_else(damaged)?))?;
            }
            reads += Reads { pages, rounds: 1 };
        }
        BUFFER.set(buffer);
        Ok(reads)
    }

    /// Puts `blocks` back to back in `buffer`, and says which of them the cache had. Neighbours on disk take one read.
    fn fill(&self, blocks: &[Block], cache: Option<&Cache>, mut buffer: &mut [Page]) -> Result<Vec<bool>> {
        let (mut are_cached, mut runs, mut at) = (Vec::new(), Vec::<(usize, Range<usize>)>::new(), 0);
        for Block { pages, .. } in blocks {
            let is_cached =
                pages.len() == 1 && cache.is_some_and(|cache| cache.get(pages.start, &mut buffer[at]));
            match runs.last_mut() {
                _ if is_cached => {}
                Some((_, run)) if run.end == pages.start => run.end = pages.end,
                _ => runs.push((at, pages.clone())),
            }
            are_cached.push(is_cached);
            at += pages.len();
        }
        let mut reads = Vec::with_capacity(runs.len());
        for (at, run) in runs.into_iter().rev() {
            reads.push((run.start, &mut buffer.split_off_mut(at..).unwrap_or_default()[..run.len()]));
        }
        reads.reverse();
        self.extent.read(&mut reads).map(|()| are_cached)
    }
}

struct Block {
    pages: Range<usize>,
    rows: Range<u32>,
}

fn next_record<'a>(words: &mut &'a [u32]) -> Option<Record<'a>> {
    let [bytes, edges] = [*words.split_off_first()?, *words.split_off_first()?].map(|count| count as usize);
    let edges = words.split_off(..edges)?;
    Some(Record { edges, code: &bytemuck::cast_slice(words.split_off(..bytes.div_ceil(4))?)[..bytes] })
}
