//! Text as inverted lists of counts, in the order of the rows.
//!
//! A row scores `Σ idf · tf · (k1 + 1) / (tf + k1 · (1 − b + b · length / mean length))` over the query's terms,
//! with `idf = ln(1 + (rows − df + ½) / (df + ½))`. Counts and lengths are what is stored.

use std::ops::Range;

use super::Bm25;
use super::max_score::MaxScore;
use crate::encode::{Encoding, Shape, Stage};
use crate::scan::{RowScorer, Scored};
use crate::sparse::SparseMatrix;
use crate::store::{Bytes, BytesMut, Sections};
use crate::{Job, Metric, Result, Row, Rows, ensure};

/// All lists lie back to back, and each run of this many postings has a bound.
pub(super) const BLOCK: usize = 64;

/// The stage of a text index.
#[derive(Clone)]
pub struct Bm25Lists {
    encoding: Encoding,
    pub(super) bm25: Bm25,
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
    lengths: &'a [f32],
    pub bounds: &'a [f32],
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
    pub(crate) fn build(encoding: &Encoding, bm25: Bm25, counts: &dyn Rows, job: &Job) -> Result<Self> {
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
            encoding: encoding.clone(),
            bm25,
            starts: Bytes::copy_of(&starts[..=counts.dimension()]),
            rows: rows.freeze(),
            counts: held.freeze(),
            mean_length: (lengths.iter().map(|&length| f64::from(length)).sum::<f64>() / count as f64) as f32,
            lengths: Bytes::copy_of(&lengths),
            bounds: Bytes::copy_of::<f32>(&[]),
        };
        let view = lists.view();
        let bound = |block: Range<usize>| {
            block.map(|posting| view.share(posting, view.rows[posting])).fold(0.0, f32::max)
        };
        lists.bounds = Bytes::copy_of(&Job::ranges(postings, BLOCK).map(bound).collect::<Vec<_>>());
        Ok(lists)
    }

    pub(crate) fn load(encoding: &Encoding, bm25: Bm25, sections: &Sections, shape: Shape) -> Result<Self> {
        ensure!(shape.metric == Metric::Ip, Format, "text is not ranked by {}", shape.metric);
        let rows = sections.records("rows", 4)?;
        Ok(Self {
            encoding: encoding.clone(),
            bm25,
            starts: sections.bytes("starts", shape.dimension + 1, 8)?,
            counts: sections.bytes("counts", rows.len() / 4, 2)?,
            lengths: sections.bytes("lengths", shape.count, 4)?,
            mean_length: sections.values("mean_length", 1)?[0],
            bounds: sections.bytes("bounds", (rows.len() / 4).div_ceil(BLOCK), 4)?,
            rows,
        })
    }

    /// The rows of counts that it was built from.
    pub fn counts(&self, job: &Job) -> Result<SparseMatrix> {
        let (view, mut rows) = (self.view(), vec![Row::default(); self.count()]);
        for term in 0..self.dimension() as u32 {
            job.report_now_and_then(term as usize, self.dimension())?;
            for posting in view.list(term) {
                rows.get_mut(view.rows[posting] as usize)
                    .into_iter()
                    .for_each(|row| row.push(term, view.counts[posting].into()));
            }
        }
        SparseMatrix::from_fn(
            (self.count(), self.dimension()),
            job,
            || (),
            |(), at, row| {
                row.set(rows[at].view());
                Ok(())
            },
        )
    }

    /// What a term with so many postings adds to a row's score at most.
    pub(super) fn weight(&self, postings: usize) -> f64 {
        let (rows, postings) = (self.count() as f64, postings as f64);
        ((rows - postings + 0.5) / (postings + 0.5)).ln_1p() * f64::from(self.bm25.k1 + 1.0)
    }

    pub(super) fn view(&self) -> View<'_> {
        let Bm25 { k1, b, .. } = self.bm25;
        View {
            starts: bytemuck::cast_slice(&self.starts),
            rows: bytemuck::cast_slice(&self.rows),
            counts: bytemuck::cast_slice(&self.counts),
            lengths: bytemuck::cast_slice(&self.lengths),
            bounds: bytemuck::cast_slice(&self.bounds),
            damping: [k1 * (1.0 - b), k1 * b / self.mean_length],
        }
    }
}

impl Rows for Bm25Lists {
    fn count(&self) -> usize {
        self.lengths.len() / 4
    }

    fn dimension(&self) -> usize {
        self.starts.len() / 8 - 1
    }

    fn is_sparse(&self) -> bool {
        true
    }

    /// The row's weights. It searches every list.
    fn fetch(&self, row: usize, out: &mut Row) {
        let view = self.view();
        out.clear();
        for (term, list) in (0..self.dimension() as u32).map(|term| (term, view.list(term))) {
            if let Ok(at) = view.rows[list.clone()].binary_search(&(row as u32)) {
                out.push(term, self.weight(list.len()) as f32 * view.share(list.start + at, row as u32));
            }
        }
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        self.spread(row, out);
    }
}

impl Scored for Bm25Lists {
    fn metric(&self) -> Metric {
        Metric::Ip
    }

    fn is_inverted(&self) -> bool {
        true
    }

    fn scorer(&self) -> Box<dyn RowScorer + '_> {
        self.owned_scorer()
    }
}

impl Stage for Bm25Lists {
    fn encoding(&self) -> &Encoding {
        &self.encoding
    }

    fn save(&self) -> Sections {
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

    fn is_lossless(&self) -> bool {
        true
    }

    fn bytes_read(&self) -> usize {
        (self.rows.len() + self.counts.len()) / self.count().max(1)
    }

    fn owned_scorer(&self) -> Box<dyn RowScorer> {
        Box::new(MaxScore::new(self.clone()))
    }
}
