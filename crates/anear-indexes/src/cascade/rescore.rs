//! Scoring candidates again, by one later stage after another.

use std::collections::BinaryHeap;

use anear_vectors::encode::Encoded;
use anear_vectors::scan::RowScorer;
use anear_vectors::{Hit, Knob, Knobs, Rows, Values, Vector};

use super::Found;
use crate::structure::FETCH_OVERHEAD;
use crate::{Structure, Work};

/// Drops the candidates that are worse than the `k`-th by more than this share of its score.
pub(super) const PRUNE: Knob = Knob { name: "prune", values: Values::From(0.0) };
/// A stage stops after this many candidates in a row have missed the best `k`.
pub(super) const PATIENCE: Knob = Knob { name: "patience", values: Values::Count };
const ROWS_PREFETCHED: usize = 5;

struct Stage {
    stored: Encoded,
    scorer: Box<dyn RowScorer>,
    /// Whether the scorer's costs add to those of the stage before.
    adds: bool,
}

/// One thread's state for all later stages.
pub(super) struct Rescorer {
    stages: Vec<Stage>,
    /// Whether the first stage is so fine that large changes show a crowd of near-duplicates. A coarse one is
    /// always unsure, and calibration has allowed for that.
    watches_for_crowds: bool,
    best: BinaryHeap<Hit>,
}

impl Rescorer {
    pub fn new(structure: &dyn Structure, later: &[Encoded]) -> Self {
        let first = structure.stored();
        // With no later stage, a first one that is scanned in blocks scores its own hits again, precisely.
        let own =
            Some(first).filter(|first| structure.estimates() || (later.is_empty() && first.is_in_blocks()));
        let stage = |stored: &Encoded| {
            let (scorer, adds) = stored.rescorer();
            Stage { stored: stored.clone(), scorer, adds }
        };
        let watches_for_crowds = !later.is_empty() && first.encoding().recipe.is_fine() && !first.is_sparse();
        Self {
            stages: own.into_iter().chain(later).map(stage).collect(),
            watches_for_crowds,
            best: BinaryHeap::new(),
        }
    }

    /// Leaves the best `k` by the last stage, in order. Returns false if more candidates are needed, because these
    /// lie in a crowd of near-duplicates that the first stage's rounding put in no real order.
    pub fn rescore(&mut self, query: Vector, k: usize, knobs: Knobs, found: &mut Found) -> bool {
        let (hits, mut were_enough, stages) = (&mut found.hits, true, self.stages.len());
        let (prune, patience) = (knobs.get(PRUNE), knobs.get(PATIENCE).map(|patience| patience as usize));
        let is_ordered = self.watches_for_crowds || prune.is_some() || patience.is_some();
        if is_ordered {
            hits.sort_unstable();
        }
        for (at, stage) in self.stages.iter_mut().enumerate() {
            if let Some((share, last)) = prune.zip(hits.get(k - 1)) {
                let limit = last.cost() + last.cost().abs() * share as f32;
                hits.truncate(hits.partition_point(|hit| hit.cost() <= limit).max(k));
            }
            let margin_before = margin(hits, k);
            let largest_change =
                stage.rescore(query, hits, patience.map(|patience| (patience, k, &mut self.best)));
            found.work += hits.len() as Work * (stage.stored.bytes_read() as Work + FETCH_OVERHEAD);
            if is_ordered {
                hits.sort_unstable();
            }
            if at == 0 && self.watches_for_crowds && prune.is_none() && patience.is_none() {
                were_enough = !(2.0 * largest_change > margin_before && margin(hits, k) > 0.0);
            }
            // Each stage narrows the candidates by the same factor.
            let (stages_left, ratio) = ((stages - at) as f32, hits.len() as f32 / k as f32);
            let narrowed = || (k as f32 * ratio.powf(1.0 - stages_left.recip())).ceil() as usize;
            let kept = if stages_left > 1.0 { narrowed().max(k) } else { k };
            if !is_ordered && kept < hits.len() {
                hits.select_nth_unstable(kept);
            }
            hits.truncate(kept);
        }
        hits.sort_unstable();
        were_enough
    }
}

impl Stage {
    /// Replaces the costs of `hits`, drops those that patience did not reach, and returns the largest change.
    fn rescore(
        &mut self,
        query: Vector,
        hits: &mut Vec<Hit>,
        mut patience: Option<(usize, usize, &mut BinaryHeap<Hit>)>,
    ) -> f32 {
        self.stored.locate(&mut hits.iter().map(|hit| hit.row()));
        hits.iter().take(ROWS_PREFETCHED).for_each(|hit| self.stored.prefetch_own(hit.row() as usize));
        self.scorer.prepare(query);
        patience.iter_mut().for_each(|(_, _, best)| best.clear());
        let (mut largest_change, mut misses) = (0f32, 0);
        for slot in 0..hits.len() {
            if let Some(later) = hits.get(slot + ROWS_PREFETCHED) {
                self.stored.prefetch_own(later.row() as usize);
            }
            let (row, before) = (hits[slot].row(), hits[slot].cost());
            let cost = self.scorer.cost(row as usize) + if self.adds { before } else { 0.0 };
            (hits[slot], largest_change) = (Hit::new(row, cost), largest_change.max((cost - before).abs()));
            if let Some((patience, k, best)) = &mut patience {
                best.push(hits[slot]);
                misses = if best.len() > *k && best.pop() == Some(hits[slot]) { misses + 1 } else { 0 };
                if misses == *patience {
                    hits.truncate(slot + 1);
                    break;
                }
            }
        }
        largest_change
    }
}

/// How far the last of the sorted `hits` lies behind one that is well within the best `k`.
fn margin(hits: &[Hit], k: usize) -> f32 {
    hits.last().zip(hits.get(k / 3)).map_or(0.0, |(last, within)| last.cost() - within.cost())
}
