//! Text as inverted lists of counts, in the order of the rows.
//!
//! A row scores `Σ idf · tf · (k1 + 1) / (tf + k1 · (1 − b + b · length / mean length))` over the query's terms,
//! with `idf = ln(1 + (rows − df + ½) / (df + ½))`. Counts and lengths are what is stored.

use std::ops::Range;

use super::Bm25;
use crate::store::{Bytes, BytesMut, Sections};
use crate::{Job, Result, Row, Rows};

/// All lists lie back to back, and each run of this many postings has a bound.
pub(super) const BLOCK: usize = 64;

/// For each word, the rows that have it, with their counts.
#[derive(Clone)]
pub struct Bm25Lists {
    bm25: Bm25,
    /// Where each term's list starts, and where the last ends, as `u64`.
    starts: Bytes,
    /// For each posting, its row as `u32` and its count as `u16`.
    rows: Bytes,
    counts: Bytes,
    /// Each row's number of words, as `f32`.
    lengths: Bytes,
    mean_length: f32,
    /// For each block, the largest `tf / (tf + k1 · …)`, as `f32`.
    bounds: Bytes,
}

/// The lists, borrowed for a search.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    starts: &'a [u64],
    pub rows: &'a [u32],
    counts: &'a [u16],
    pub lengths: &'a [f32],
    pub bounds: &'a [f32],
    /// By how much shares can exceed the bounds, which are for the mean length of these rows alone.
    pub growth: f32,
    /// A row's count is damped by the first of these plus its length times the second.
    damping: [f32; 2],
}

impl View<'_> {
    /// The postings of `term`. Damaged starts give none.
    pub fn list(&self, term: u32) -> Range<usize> {
        let span = self.starts[term as usize] as usize..self.starts[term as usize + 1] as usize;
        if self.rows.get(span.clone()).is_some() { span } else { 0..0 }
    }

    /// The share of its term's weight that a posting gives its `row`.
    #[inline]
    pub fn share(&self, posting: usize, row: u32) -> f32 {
        let (count, length) =
            (f32::from(self.counts[posting]), self.lengths.get(row as usize).copied().unwrap_or(0.0));
        count / (count + (self.damping[0] + self.damping[1] * length))
    }
}

impl Bm25Lists {
    /// Inverts rows of `counts`.
    pub fn build(bm25: Bm25, counts: &dyn Rows, job: &Job) -> Result<Self> {
        let (job, count, mut row) = (job.step("inverting"), counts.count(), Row::default());
        let (mut starts, mut lengths) = (vec![0u64; counts.dimension() + 2], Vec::with_capacity(count));
        for at in 0..count {
            job.report_now_and_then(at, 2 * count)?;
            counts.fetch(at, &mut row);
            row.terms.iter().for_each(|&term| starts[term as usize + 2] += 1);
            lengths.push(row.values.iter().sum::<f32>());
        }
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let postings = starts[starts.len() - 1] as usize;
        let (mut rows, mut held) = (BytesMut::zeros(4 * postings)?, BytesMut::zeros(2 * postings)?);
        let (row_slots, count_slots): (&mut [u32], &mut [u16]) =
            (bytemuck::cast_slice_mut(&mut rows), bytemuck::cast_slice_mut(&mut held));
        for at in 0..count {
            job.report_now_and_then(count + at, 2 * count)?;
            counts.fetch(at, &mut row);
            for (term, value) in row.view().entries() {
                let next = &mut starts[term as usize + 1];
                (row_slots[*next as usize], count_slots[*next as usize]) = (at as u32, value as u16);
                *next += 1;
            }
        }
        let mut lists = Self {
            bm25,
            starts: Bytes::copy_of(&starts[..=counts.dimension()]),
            rows: rows.freeze(),
            counts: held.freeze(),
            mean_length: (lengths.iter().map(|&length| f64::from(length)).sum::<f64>() / count as f64) as f32,
            lengths: Bytes::copy_of(&lengths),
            bounds: Bytes::copy_of::<f32>(&[]),
        };
        let view = lists.view(lists.mean_length);
        let bound = |block: Range<usize>| {
            block.map(|posting| view.share(posting, view.rows[posting])).fold(0.0, f32::max)
        };
        lists.bounds = Bytes::copy_of(&Job::ranges(postings, BLOCK).map(bound).collect::<Vec<_>>());
        Ok(lists)
    }

    /// Reads what [`save`](Self::save) wrote of `count` rows with terms below `dimension`.
    pub fn load(bm25: Bm25, sections: &Sections, count: usize, dimension: usize) -> Result<Self> {
        let rows = sections.records("rows", 4)?;
        Ok(Self {
            bm25,
            starts: sections.bytes("starts", dimension + 1, 8)?,
            counts: sections.bytes("counts", rows.len() / 4, 2)?,
            lengths: sections.bytes("lengths", count, 4)?,
            mean_length: sections.values("mean_length", 1)?[0],
            bounds: sections.bytes("bounds", (rows.len() / 4).div_ceil(BLOCK), 4)?,
            rows,
        })
    }

    /// All that it holds.
    pub fn save(&self) -> Sections {
        let all = [
            ("starts", &self.starts),
            ("rows", &self.rows),
            ("counts", &self.counts),
            ("lengths", &self.lengths),
            ("bounds", &self.bounds),
        ];
        let sections = Sections::default().with_values("mean_length", &[self.mean_length]);
        all.into_iter().fold(sections, |sections, (name, bytes)| sections.with(name, bytes.clone()))
    }

    /// Each row's number of words.
    pub fn lengths(&self) -> &[f32] {
        bytemuck::cast_slice(&self.lengths)
    }

    /// The rows that have `term`, in rising order.
    pub fn rows_with(&self, term: u32) -> &[u32] {
        let view = self.view(self.mean_length);
        &view.rows[view.list(term)]
    }

    /// The lists as part of a collection whose rows have this `mean_length`.
    pub(super) fn view(&self, mean_length: f32) -> View<'_> {
        let Bm25 { k1, b, .. } = self.bm25;
        View {
            starts: bytemuck::cast_slice(&self.starts),
            rows: bytemuck::cast_slice(&self.rows),
            counts: bytemuck::cast_slice(&self.counts),
            lengths: self.lengths(),
            bounds: bytemuck::cast_slice(&self.bounds),
            growth: (mean_length / self.mean_length).max(1.0),
            damping: [k1 * (1.0 - b), k1 * b / mean_length],
        }
    }
}
