//! What an encoder implements.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use anear_kernels::tokens::Lanes;

use super::{Codes, Head, SparseFormat};
use crate::store::Sections;
use crate::text::Bm25;
use crate::{Error, Job, Kind, Knob, Knobs, Metric, Result, Rows, Top, Whitening};

/// An encoder's word with its options: what to train. It prints as that word.
pub trait Recipe: fmt::Display + Send + Sync {
    /// This recipe with the options filled in that depend on the `dimension`, if it has such.
    fn resolved(&self, _dimension: usize) -> Option<Arc<dyn Recipe>> {
        None
    }

    /// Refuses options that cannot work on dense rows of this `dimension`.
    fn check(&self, _dimension: usize) -> Result<()> {
        Ok(())
    }

    /// The runs of dimensions that it encodes each on its own, if it does.
    fn runs(&self, _dimension: usize) -> Vec<Range<usize>> {
        Vec::new()
    }

    /// Whether its scorers are quick to prepare, and their costs those of the decoded vectors to about 14 bits.
    /// Batches can then be scanned by products, and a residual stage can add to the costs.
    fn is_fine(&self) -> bool {
        false
    }

    /// Whether it can store rows of this `kind`.
    fn serves(&self, kind: Kind) -> bool {
        matches!(kind, Kind::Dense | Kind::Multi) || (kind == Kind::Sparse && self.sparse().is_some())
    }

    /// Learns what the encoder needs from dense `rows`, of which there may be none.
    fn train(&self, _rows: &dyn Rows, _training: Training, _job: &Job) -> Result<Arc<dyn Encoder>> {
        Err(Error::Invalid(format!("{self} cannot store dense rows")))
    }

    /// Reads what [`Encoder::save`] wrote.
    fn load(&self, _sections: &Sections, _dimension: usize, _metric: Metric) -> Result<Arc<dyn Encoder>> {
        Err(Error::Format(format!("{self} cannot store dense rows")))
    }

    /// How it stores sparse rows, if it can.
    fn sparse(&self) -> Option<SparseFormat> {
        None
    }

    /// How it stores text, if it can.
    fn bm25(&self) -> Option<Bm25> {
        None
    }
}

/// What an encoder is trained for.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Training<'a> {
    /// How its codes are scored.
    pub metric: Metric,
    /// What is known of queries that are unlike the rows.
    pub whitening: Option<&'a Whitening>,
}

impl From<Metric> for Training<'_> {
    fn from(metric: Metric) -> Self {
        Self { metric, whitening: None }
    }
}

/// Turns rows into codes of one size. It owns no vectors.
///
/// Codes start at multiples of 4 bytes. Any bytes at all must decode and score without a panic.
pub trait Encoder: Send + Sync {
    /// The size of a code: a multiple of 4.
    fn code_bytes(&self) -> usize;

    /// Whether codes decode to the very values that were encoded.
    fn is_lossless(&self) -> bool {
        false
    }

    /// The start of a code, if its scorer can [`scan`](Scorer::scan) that in [blocks](Codes::blocks).
    fn head(&self) -> Option<Head> {
        None
    }

    /// Whether a [hastened](Scorer::hasten) scorer's costs are so rough that its hits must be scored again.
    fn is_rough_in_haste(&self) -> bool {
        false
    }

    /// The settings that [`Scorer::hasten`] reads.
    fn knobs(&self) -> &[Knob] {
        &[]
    }

    /// If codes are laid out as those of `i8` are, the point that they are taken from.
    #[doc(hidden)]
    fn byte_centre(&self) -> Option<&[f32]> {
        None
    }

    /// Writes the code of `row` over zeros. It may use `row` as scratch.
    fn encode(&self, row: &mut [f32], code: &mut [u8]);

    /// Adds the vector that `code` stands for to `sums`.
    fn add_decoded(&self, code: &[u8], sums: &mut [f32]);

    /// State for one query at a time.
    fn scorer(self: Arc<Self>) -> Box<dyn Scorer>;

    /// The same for all tokens of a query at once, if it has a faster way than decoding a document's tokens.
    fn token_scorer(self: Arc<Self>) -> Option<Box<dyn TokenScorer>> {
        None
    }

    /// What training learnt.
    fn save(&self) -> Sections;
}

/// Scores codes for one query.
pub trait Scorer: Send {
    /// Allows shortcuts that make the costs of later queries a little rougher. A first stage takes them.
    fn hasten(&mut self, _knobs: Knobs) {}

    /// Turns to a new query.
    fn prepare(&mut self, query: &[f32]);

    /// The cost of the vector that `code` stands for.
    fn cost(&self, code: &[u8]) -> f32;

    /// What [`cost`](Self::cost) gives for each of eight `codes`.
    #[inline(always)]
    fn eight_costs(&self, codes: &[&[u8]; 8]) -> [f32; 8] {
        let mut costs = [0.0; 8];
        for (cost, code) in costs.iter_mut().zip(codes) {
            *cost = self.cost(code);
        }
        costs
    }

    /// See [`RowScorer::gather`](crate::scan::RowScorer::gather). The codes are whole.
    fn gather(&mut self, codes: &Codes, rows: &[u32], _cutoff: f32, costs: &mut [f32]) {
        codes.gather(
            rows,
            costs.len(),
            0..codes.get(0).len(),
            #[inline(always)]
            |at, code| costs[at] = self.cost(code),
        );
    }

    /// Offers a run of rows to `top`, for one dynamic call.
    fn scan(&mut self, codes: &Codes, rows: Range<usize>, offsets: Offsets, top: &mut Top) {
        let rest = codes.for_each_eight(
            rows,
            #[inline(always)]
            |first, codes| {
                let mut costs = self.eight_costs(codes);
                if offsets.base != 0.0 || !offsets.per_row.is_empty() {
                    (first..).zip(&mut costs).for_each(|(row, cost)| *cost = offsets.add_to(row, *cost));
                }
                let (cutoff, mut within) = (top.cutoff(), 0u32);
                for (at, cost) in costs.iter().enumerate() {
                    within |= u32::from(*cost <= cutoff) << at;
                }
                while within != 0 {
                    let at = within.trailing_zeros() as usize % 8;
                    top.offer((first + at) as u32, costs[at]);
                    within &= within - 1;
                }
            },
        );
        codes.for_each(rest, |row, code| top.offer(row as u32, offsets.add_to(row, self.cost(code))));
    }
}

/// Scores the codes of tokens for all tokens of one query.
pub trait TokenScorer: Send {
    /// Turns to a new query, whose tokens lie back to back.
    fn prepare(&mut self, query: &[f32]);

    /// Fills `costs` for a run of `tokens`, as [`anear_kernels::tokens`] lays them out.
    fn costs(&mut self, codes: &Codes, tokens: Range<usize>, costs: &mut [Lanes]);
}

/// What a cluster adds to the costs of its rows' codes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offsets<'a> {
    /// For all of them.
    pub base: f32,
    /// For each row of the index, if there are any.
    pub per_row: &'a [f32],
}

impl Offsets<'_> {
    /// The whole cost of `row`.
    #[inline]
    pub fn add_to(&self, row: usize, cost: f32) -> f32 {
        self.base + self.per_row.get(row).map_or(cost, |offset| offset + cost)
    }
}
