//! Storage that knows nothing of scoring.

use std::ops::Range;

use anear_kernels::fast_scan::{BLOCK_ROWS, byte_of, interleave};
use anear_kernels::{prefetch, prefetch_ends, vectorized};

use crate::store::{Bytes, BytesMut, Sections};
use crate::{Job, Result, ensure};

/// How far ahead to prefetch. The hardware's own prefetcher restarts at every small page.
const LOOKAHEAD_BYTES: usize = 2048;
const CACHED_BYTES: usize = 1 << 21;
const CACHE_LINE: usize = 64;

/// The start of a code, which scans read for 32 rows at once: so many bytes, then so many floats.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    /// A multiple of 4.
    pub bytes: usize,
    /// These stay whole.
    pub floats: usize,
    /// What scanning it costs, as the bytes that could be read in that time.
    pub work: usize,
}

impl Head {
    /// The size of a head.
    pub fn size(self) -> usize {
        self.bytes + self.floats * size_of::<f32>()
    }
}

/// One code per row, at the start of records of a fixed size. The heads may lie apart, in blocks.
#[derive(Clone)]
pub struct Codes {
    records: Bytes,
    stride: usize,
    /// How much of a code its record holds.
    len: usize,
    blocks: Option<(Head, Bytes)>,
}

impl Codes {
    /// Codes of `len` bytes in records of `stride`, beside what a structure keeps there.
    pub fn new(records: Bytes, stride: usize, len: usize) -> Self {
        Self { records, stride, len, blocks: None }
    }

    pub(super) fn load(sections: &Sections, count: usize, len: usize, head: Option<Head>) -> Result<Self> {
        let [stride, in_blocks] = sections.values::<[u32; 2]>("layout", 1)?[0].map(|value| value as usize);
        let head = head.filter(|_| in_blocks != 0);
        let len = len - head.map_or(0, Head::size);
        ensure!(stride >= len && stride % 4 == 0, Format, "records of {stride} bytes cannot hold the codes");
        let blocks = |head: Head| sections.bytes("blocks", count.next_multiple_of(BLOCK_ROWS), head.size());
        let blocks = head.zip(head.map(blocks).transpose()?);
        Ok(Self { records: sections.bytes("rows", count, stride)?, stride, len, blocks })
    }

    pub(super) fn save(&self) -> Sections {
        let layout = [self.stride as u32, self.blocks.is_some().into()];
        let sections = Sections::default().with("rows", self.records.clone()).with_values("layout", &layout);
        self.blocks.iter().fold(sections, |sections, (_, blocks)| sections.with("blocks", blocks.clone()))
    }

    /// The same `count` codes, with each `head` moved to a block.
    pub(super) fn in_blocks(&self, head: Head, count: usize, job: &Job) -> Result<Self> {
        let (len, blocks) = (self.len - head.size(), self.blocks_of(head, count, |row| row, job)?);
        Ok(Self {
            records: self.records_of(head.size(), len, count, job)?.freeze(),
            stride: len,
            len,
            blocks: Some((head, blocks)),
        })
    }

    /// The codes of some `rows`, which are no more than a `head`, in blocks.
    pub fn chosen_in_blocks(&self, head: Head, rows: &[u32]) -> Result<Self> {
        let blocks = self.blocks_of(head, rows.len(), |at| rows[at] as usize, &Job::default())?;
        Ok(Self { records: Bytes::copy_of::<u8>(&[]), stride: 0, len: 0, blocks: Some((head, blocks)) })
    }

    /// The heads of `count` rows. The last one fills up its block.
    fn blocks_of(
        &self,
        head: Head,
        count: usize,
        row_at: impl Fn(usize) -> usize,
        job: &Job,
    ) -> Result<Bytes> {
        let (records, size) = (&self.records[..], head.size() * BLOCK_ROWS);
        let head_at = |at: usize| &records[row_at(at.min(count - 1)) * self.stride..][..head.size()];
        let mut blocks = BytesMut::zeros(count.div_ceil(BLOCK_ROWS) * size)?;
        for (first, block) in (0..).step_by(BLOCK_ROWS).zip(blocks.chunks_mut(size)) {
            job.report_now_and_then(first, count)?;
            let heads: [&[u8]; BLOCK_ROWS] = std::array::from_fn(|slot| {
                prefetch_ends(head_at(first + BLOCK_ROWS + slot));
                head_at(first + slot)
            });
            let (lines, floats) = block.split_at_mut(head.bytes * BLOCK_ROWS);
            interleave(&heads, lines.as_chunks_mut().0);
            for (at, floats) in (head.bytes..).step_by(4).zip(floats.chunks_mut(4 * BLOCK_ROWS)) {
                floats
                    .chunks_mut(4)
                    .zip(heads)
                    .for_each(|(float, code)| float.copy_from_slice(&code[at..at + 4]));
            }
        }
        Ok(blocks.freeze())
    }

    /// The same `count` codes, spaced so that none crosses a cache line if that wastes little.
    pub(super) fn aligned(self, count: usize, job: &Job) -> Result<Self> {
        let stride = self.len.next_power_of_two();
        if stride == self.len || stride > CACHE_LINE || 3 * stride > 4 * self.len {
            return Ok(self);
        }
        Ok(Self::new(self.records_of(0, stride, count, job)?.freeze(), stride, self.len))
    }

    /// Records of `stride` bytes that start with the codes, less the first `skipped` bytes of each.
    pub fn records_of(&self, skipped: usize, stride: usize, count: usize, job: &Job) -> Result<BytesMut> {
        let (mut records, size) = (BytesMut::zeros(count * stride)?, Job::rows_per_task(stride));
        let tasks = records.chunks_mut((size * stride).max(1)).enumerate();
        job.run(
            tasks,
            || (),
            |(), (task, records)| {
                for (row, record) in (task * size..).zip(records.chunks_mut(stride)) {
                    record[..self.len - skipped].copy_from_slice(&self.get(row)[skipped..]);
                }
                Ok(())
            },
        )?;
        Ok(records)
    }

    /// All records.
    pub fn records(&self) -> &Bytes {
        &self.records
    }

    /// The size of a record.
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// The heads, if they lie in blocks.
    pub fn blocks(&self) -> Option<&[u8]> {
        self.blocks.as_ref().map(|(_, blocks)| &blocks[..])
    }

    /// What a row's record holds of its code: all of it, unless the heads lie in blocks.
    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.records[row * self.stride..][..self.len]
    }

    /// A row's whole code, put together in `spare` if it lies in two places.
    #[inline]
    pub fn whole<'a>(&'a self, row: usize, spare: &'a mut Vec<u32>) -> &'a [u8] {
        if self.blocks.is_none() {
            return self.get(row);
        }
        self.head(row, spare);
        spare.extend_from_slice(bytemuck::cast_slice(self.get(row)));
        bytemuck::cast_slice(spare)
    }

    /// Copies a row's head out of its block, if there are blocks.
    #[inline]
    pub fn head<'a>(&self, row: usize, spare: &'a mut Vec<u32>) -> &'a [u8] {
        spare.clear();
        if let Some((head, blocks)) = &self.blocks {
            let slot = row % BLOCK_ROWS;
            let lines =
                blocks[(row - slot) * head.size()..][..head.size() * BLOCK_ROWS].as_chunks::<BLOCK_ROWS>().0;
            let (bytes, floats) = lines.as_chunks::<4>().0.split_at(head.bytes / 4);
            spare.extend(
                bytes.iter().map(|lines| u32::from_le_bytes([0, 1, 2, 3].map(|at| lines[at][byte_of(slot)]))),
            );
            spare.extend(
                floats.iter().map(|lines| u32::from_le_bytes(lines.as_flattened().as_chunks().0[slot])),
            );
        }
        bytemuck::cast_slice(spare)
    }

    /// Hints that a scan will soon start at `row`.
    pub(crate) fn prefetch_run(&self, row: usize) {
        let rest = match &self.blocks {
            Some((head, blocks)) => blocks.get((row - row % BLOCK_ROWS) * head.size()..),
            None => self.records.get(row * self.stride..),
        };
        prefetch(rest.map_or(&[][..], |rest| &rest[..rest.len().min(LOOKAHEAD_BYTES / 2)]));
    }

    /// Gives the codes from row `first` on by their distance from it, while later ones load.
    #[inline(always)]
    pub(crate) fn streamed<'a>(&'a self, first: usize) -> impl Fn(usize) -> &'a [u8] {
        let (records, stride, len) = (&self.records[first * self.stride..], self.stride, self.len);
        #[inline(always)]
        move |at| {
            prefetch(
                records
                    .get(at * stride + LOOKAHEAD_BYTES / 2..)
                    .and_then(|later| later.get(..len))
                    .unwrap_or_default(),
            );
            &records[at * stride..][..len]
        }
    }

    /// Visits a run of whole codes. See [`vectorized`] for how to get the most from it.
    #[inline(always)]
    pub fn for_each(&self, rows: Range<usize>, mut visit: impl FnMut(usize, &[u8])) {
        let (records, stride, len, mut spare) = (&self.records[..], self.stride, self.len, Vec::new());
        let ahead = LOOKAHEAD_BYTES.div_ceil(len.max(1)) * stride;
        vectorized(
            #[inline(always)]
            || {
                for row in rows {
                    let code = row * stride..row * stride + len;
                    prefetch(records.get(code.start + ahead..code.end + ahead).unwrap_or_default());
                    visit(
                        row,
                        if self.blocks.is_some() { self.whole(row, &mut spare) } else { &records[code] },
                    );
                }
            },
        );
    }

    /// Likewise eight at a time, each with the number of the first. Returns the rows that are left.
    #[inline(always)]
    pub(crate) fn for_each_eight(
        &self,
        rows: Range<usize>,
        mut visit: impl FnMut(usize, &[&[u8]; 8]),
    ) -> Range<usize> {
        let (records, stride, len) = (&self.records[..], self.stride, self.len);
        let end = if self.blocks.is_some() { rows.start } else { rows.end - rows.len() % 8 };
        let ahead = LOOKAHEAD_BYTES.div_ceil(len.max(1)).max(8) * stride;
        // Hints only cost time where the rows are few enough to stay in the cache.
        let is_far = records.len() > CACHED_BYTES;
        vectorized(
            #[inline(always)]
            || {
                for first in (rows.start..end).step_by(8) {
                    let (eight, mut codes) = (&records[first * stride..], [&[][..]; 8]);
                    for (at, code) in codes.iter_mut().enumerate() {
                        *code = &eight[at * stride..][..len];
                    }
                    if is_far && stride > 2 * len {
                        (0..8).for_each(|at| {
                            prefetch(
                                eight.get(ahead + at * stride..ahead + at * stride + len).unwrap_or_default(),
                            )
                        });
                    } else if is_far {
                        prefetch(eight.get(ahead..ahead + 8 * stride).unwrap_or_default());
                    }
                    visit(first, &codes);
                }
            },
        );
        end..rows.end
    }

    /// Visits the records of the first `count` of `rows`, while the `part` that it reads of later ones loads.
    #[inline(always)]
    pub fn gather(
        &self,
        rows: &[u32],
        count: usize,
        part: Range<usize>,
        mut visit: impl FnMut(usize, &[u8]),
    ) {
        let (records, stride, len) = (&self.records[..], self.stride, self.len);
        let load = |row: u32| prefetch(&records[row as usize * stride + part.start..][..part.len()]);
        let ahead = LOOKAHEAD_BYTES >> part.len().next_power_of_two().ilog2().clamp(6, 10);
        rows.iter().take(ahead).for_each(|&row| load(row));
        vectorized(
            #[inline(always)]
            || {
                for (at, &row) in rows[..count].iter().enumerate() {
                    if let Some(&later) = rows.get(at + ahead) {
                        load(later);
                    }
                    visit(at, &records[row as usize * stride..][..len]);
                }
            },
        );
    }
}
