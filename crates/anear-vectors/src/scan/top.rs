//! Keeping the best of a stream of hits.

use std::sync::Arc;

use anear_kernels::keys::{cost_of, key_of};
use anear_kernels::vectorized;

use crate::Among;

/// A top of at least so many is thinned to within this part more, in at most so many trials.
const LEAST_THINNED: usize = 16;
const SPARE_PART: usize = 4;
const MOST_TRIALS: usize = 12;

/// A row and its cost. Hits sort by cost and then by row, so ties never depend on the order of work.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hit(i64);

impl Hit {
    /// A hit on `row`.
    #[inline]
    pub fn new(row: u32, cost: f32) -> Self {
        // Adding zero turns -0 into 0, so that the two tie.
        Self(i64::from(key_of(cost + 0.0)) << 32 | i64::from(row))
    }

    /// The row's number.
    #[inline]
    pub fn row(self) -> u32 {
        self.0 as u32
    }

    /// The row's cost.
    #[inline]
    pub fn cost(self) -> f32 {
        cost_of((self.0 >> 32) as i32)
    }
}

impl std::fmt::Debug for Hit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "row {} at {}", self.row(), self.cost())
    }
}

/// The best `keep` hits offered so far.
///
/// It gathers up to twice as many and then drops about the worse half, which takes constant time per hit.
#[derive(Clone)]
pub struct Top {
    hits: Vec<Hit>,
    keep: usize,
    cutoff: f32,
    among: Option<Arc<dyn Among>>,
    /// The costs of the good hits that were not admitted, if they are to be counted.
    refused: Option<Vec<f32>>,
}

impl Top {
    /// Keeps `keep` hits, at least one.
    pub fn new(keep: usize) -> Self {
        Self { hits: Vec::new(), keep: keep.max(1), cutoff: f32::INFINITY, among: None, refused: None }
    }

    /// Starts again, and keeps the memory.
    pub fn reset(&mut self, keep: usize) {
        self.hits.clear();
        (self.keep, self.cutoff, self.among, self.refused) = (keep.max(1), f32::INFINITY, None, None);
    }

    /// The same, taking only rows that are `among` those.
    pub fn only(self, among: Option<&Arc<dyn Among>>) -> Self {
        Self { among: among.cloned(), ..self }
    }

    /// Takes only rows that are `among` those until it is reset, and counts the [`refused`](Self::refused).
    pub fn restrict(&mut self, among: &Arc<dyn Among>) {
        (self.among, self.refused) = (Some(among.clone()), Some(Vec::new()));
    }

    /// Takes no hit that costs more than `cutoff` until it is reset.
    pub fn limit(&mut self, cutoff: f32) {
        self.cutoff = self.cutoff.min(cutoff);
    }

    /// The rows that it takes, if not all.
    pub fn among(&self) -> Option<&Arc<dyn Among>> {
        self.among.as_ref()
    }

    /// Whether it would take a good hit on `row`.
    #[inline]
    pub fn admits(&self, row: u32) -> bool {
        self.among.as_ref().is_none_or(|among| among.has(row))
    }

    /// How many of the rows that it did not admit were good enough to be kept.
    pub fn refused(&mut self) -> usize {
        self.tighten();
        self.refused.iter().flatten().filter(|&&cost| cost <= self.cutoff).count()
    }

    /// How many hits it keeps.
    pub fn keep(&self) -> usize {
        self.keep
    }

    /// No hit that costs more than this can be among the best.
    #[inline]
    pub fn cutoff(&self) -> f32 {
        self.cutoff
    }

    /// Considers one hit.
    #[inline]
    pub fn offer(&mut self, row: u32, cost: f32) {
        if cost <= self.cutoff {
            if !self.admits(row) {
                return self.refused.iter_mut().for_each(|refused| refused.push(cost));
            }
            self.hits.push(Hit::new(row, cost));
            if self.hits.len() / 2 >= self.keep {
                self.thin();
            }
        }
    }

    /// Considers one hit, and returns the cutoff after it.
    #[inline]
    pub fn offered(&mut self, row: u32, cost: f32) -> f32 {
        self.offer(row, cost);
        self.cutoff
    }

    /// Drops most of those that are not among the best. Counting against a few trial cutoffs is far cheaper than finding the exact one.
    #[inline(never)]
    fn thin(&mut self) {
        if self.keep < LEAST_THINNED {
            return self.tighten();
        }
        let (hits, enough) = (&mut self.hits[..], self.keep..=self.keep + self.keep / SPARE_PART);
        let found = vectorized(
            #[inline(always)]
            || {
                let (mut between, mut trials) = ((i64::MIN, i64::MAX), MOST_TRIALS);
                // The latest hits are spread over all ranks.
                for &Hit(trial) in hits.iter().rev() {
                    if trials == 0 {
                        break;
                    }
                    if between.0 < trial && trial < between.1 {
                        let count = hits.iter().map(|hit| usize::from(hit.0 <= trial)).sum();
                        if enough.contains(&count) {
                            return Some(Hit(trial));
                        }
                        between = if count < self.keep { (trial, between.1) } else { (between.0, trial) };
                        trials -= 1;
                    }
                }
                None
            },
        );
        let Some(last) = found else { return self.tighten() };
        let mut kept = 0;
        for at in 0..hits.len() {
            hits[kept] = hits[at];
            kept += usize::from(hits[at] <= last);
        }
        self.hits.truncate(kept);
        self.cutoff = last.cost();
    }

    /// Drops all but the best, which makes the cutoff exact.
    pub fn tighten(&mut self) {
        if self.hits.len() > self.keep || (self.hits.len() == self.keep && self.cutoff == f32::INFINITY) {
            self.cutoff = self.hits.select_nth_unstable(self.keep - 1).1.cost();
            self.hits.truncate(self.keep);
        }
    }

    /// The best `keep` of several tops, best first.
    pub fn merged<'a>(tops: impl Iterator<Item = &'a mut Self>, keep: usize) -> Vec<Hit> {
        let mut hits: Vec<Hit> = tops.flat_map(|top| top.sorted()).copied().collect();
        hits.sort();
        hits.truncate(keep);
        hits
    }

    /// The best hits, in no order.
    pub fn unsorted(&mut self) -> &[Hit] {
        if self.hits.len() > self.keep {
            self.tighten();
        }
        &self.hits
    }

    /// The best hits, best first.
    pub fn sorted(&mut self) -> &[Hit] {
        self.unsorted();
        self.hits.sort_unstable();
        &self.hits
    }
}
