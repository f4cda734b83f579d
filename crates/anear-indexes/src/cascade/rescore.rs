//! Scoring candidates again, by one later stage after another.

use std::collections::BinaryHeap;

use anear_vectors::disk::{OnDisk, Reads};
use anear_vectors::encode::Encoded;
use anear_vectors::scan::RowScorer;
use anear_vectors::{Hit, Kind, Knob, Result, Rows, Values, Vector};

use super::Found;
use super::Settings;
use super::held::Held;
use crate::structure::{FETCH_OVERHEAD, READ_WORK};
use crate::{Structure, Work};

/// Drops the candidates that are worse than the `k`-th by more than this share of its score.
pub const PRUNE: Knob = Knob { name: "prune", values: Values::From(0.0) };
/// A stage stops after this many candidates in a row have missed the best `k`.
pub const PATIENCE: Knob = Knob { name: "patience", values: Values::Count };
const ROWS_PREFETCHED: usize = 5;
/// At most this many rows from the disk are held at once.
const MOST_FETCHED: usize = 256;
/// A fine stage errs by less than this share of the spread of the candidates' MaxSim.
const FINE_ERROR: f32 = 0.015;

/// How many of some candidates, sorted by their `cost`, [`PRUNE`] leaves.
pub fn unpruned<T>(candidates: &[T], cost: impl Fn(&T) -> f32, k: usize, share: f64) -> usize {
    let limit = candidates.get(k - 1).map(|last| cost(last) + cost(last).abs() * share as f32);
    limit.map_or(candidates.len(), |limit| {
        candidates.partition_point(|candidate| cost(candidate) <= limit).max(k)
    })
}

/// The state of [`PATIENCE`].
pub struct Patience {
    most: usize,
    misses: usize,
    k: usize,
    best: BinaryHeap<Hit>,
}

impl Patience {
    /// For a search of `k` that bears the `most` misses in a row.
    pub fn new(most: f64, k: usize) -> Self {
        Self { most: most as usize, misses: 0, k, best: BinaryHeap::new() }
    }

    /// How many more candidates are scored at the least.
    pub fn left(&self) -> usize {
        (self.most - self.misses).saturating_add(self.k - self.best.len())
    }

    /// Notes the next candidate, and says whether to go on.
    pub fn bears(&mut self, hit: Hit) -> bool {
        self.best.push(hit);
        self.misses =
            if self.best.len() > self.k && self.best.pop() == Some(hit) { self.misses + 1 } else { 0 };
        self.misses < self.most
    }
}

enum Stage {
    Memory(InMemory),
    Disk(OnDisk),
}

struct InMemory {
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
}

impl Rescorer {
    pub fn new(structure: &dyn Structure, later: &[Held]) -> Self {
        let first = structure.stored();
        // With no later stage, a first one that is rough in haste scores its own hits again, precisely.
        let own = Some(Held::Memory(first.clone()))
            .filter(|_| structure.estimates() || (later.is_empty() && first.is_rough_in_haste()));
        let watches_for_crowds = !later.is_empty() && first.encoding().recipe.is_fine() && !first.is_sparse();
        Self {
            stages: own.iter().chain(later).map(|stage| Stage::new(stage, true)).collect(),
            watches_for_crowds,
        }
    }

    /// For candidates that have no costs yet.
    pub fn of_unscored(stages: &[Held]) -> Self {
        let stages = stages.iter().enumerate().map(|(at, stage)| Stage::new(stage, at > 0));
        Self { stages: stages.collect(), watches_for_crowds: false }
    }

    /// Leaves the best `k` by the last stage, in order. Returns false if more candidates are needed, because these
    /// lie in a crowd of near-duplicates that the first stage's rounding put in no real order. So many of the stages are `known` already.
    pub fn rescore(
        &mut self,
        query: Vector,
        (k, known): (usize, usize),
        &Settings { knobs, is_traced, is_rough, .. }: &Settings,
        found: &mut Found,
    ) -> Result<bool> {
        found.passed.clear();
        let (hits, mut were_enough, stages) = (&mut found.hits, true, self.stages.len());
        let (prune, patience) = (knobs.get(PRUNE), knobs.get(PATIENCE));
        let is_ordered = self.watches_for_crowds || prune.is_some() || patience.is_some();
        if is_ordered {
            hits.sort_unstable();
        }
        for (at, stage) in self.stages.iter_mut().enumerate().filter(|_| !is_rough) {
            hits.truncate(prune.map_or(hits.len(), |share| unpruned(hits, |hit| hit.cost(), k, share)));
            if is_traced {
                found.passed.push(hits.clone());
            }
            let margin_before = margin(hits, k);
            let patient = patience.map(|most| Patience::new(most, k));
            let largest_change = match stage {
                _ if at < known => 0.0,
                Stage::Memory(stage) => {
                    let largest_change = stage.rescore(query, hits, patient);
                    found.work += hits.len() as Work * (stage.stored.bytes_read() as Work + FETCH_OVERHEAD);
                    largest_change
                }
                Stage::Disk(stage) => {
                    let (largest_change, reads) = rescore_on_disk(stage, query, hits, patient)?;
                    found.reads += reads;
                    found.work += reads.pages as Work * READ_WORK + hits.len() as Work * FETCH_OVERHEAD;
                    largest_change
                }
            };
            found.scored += if at < known { 0 } else { hits.len() };
            if is_ordered {
                hits.sort_unstable();
            }
            if at == 0 && self.watches_for_crowds && prune.is_none() && patience.is_none() {
                were_enough = !(2.0 * largest_change > margin_before && margin(hits, k) > 0.0);
            }
            // Each stage narrows the candidates by the same factor.
            let (stages_left, ratio) = ((stages - at) as f32, hits.len() as f32 / k as f32);
            let narrowed = || (k as f32 * ratio.powf(1.0 - stages_left.recip())).ceil() as usize;
            let kept = if stages_left > 1.0 { narrowed().min(stage.in_doubt(hits, k)).max(k) } else { k };
            if !is_ordered && kept < hits.len() {
                hits.select_nth_unstable(kept);
            }
            hits.truncate(kept);
        }
        hits.sort_unstable();
        Ok(were_enough)
    }
}

impl Stage {
    /// Its candidates may have been `scored` by the stage before.
    fn new(held: &Held, scored: bool) -> Self {
        match held {
            Held::Memory(stored) => {
                let (scorer, adds) = if scored { stored.rescorer() } else { (stored.scorer(), false) };
                Self::Memory(InMemory { stored: stored.clone(), scorer, adds })
            }
            Held::Disk(stored) => Self::Disk(stored.clone()),
        }
    }

    /// How many of `hits`, which it has scored, a later stage may yet put among the best `k`.
    fn in_doubt(&self, hits: &mut [Hit], k: usize) -> usize {
        let is_fine = |stored: &Encoded| stored.kind() == Kind::Multi && stored.encoding().recipe.is_fine();
        if !matches!(self, Self::Memory(stage) if is_fine(&stage.stored)) || hits.len() <= k {
            return hits.len();
        }
        hits.sort_unstable();
        let limit = hits[k - 1].cost() + FINE_ERROR * (hits[(k + hits.len()) / 2].cost() - hits[0].cost());
        hits.partition_point(|hit| hit.cost() <= limit) + 1
    }
}

impl InMemory {
    /// Replaces the costs of `hits`, drops those that patience did not reach, and returns the largest change.
    fn rescore(&mut self, query: Vector, hits: &mut Vec<Hit>, mut patience: Option<Patience>) -> f32 {
        self.stored.locate(&mut hits.iter().map(|hit| hit.row()));
        hits.iter().take(ROWS_PREFETCHED).for_each(|hit| self.stored.prefetch_own(hit.row() as usize));
        self.scorer.prepare(query);

        let mut largest_change = 0f32;
        for slot in 0..hits.len() {
            if let Some(later) = hits.get(slot + ROWS_PREFETCHED) {
                self.stored.prefetch_own(later.row() as usize);
            }
            let (row, before) = (hits[slot].row(), hits[slot].cost());
            let cost = self.scorer.cost(row as usize) + if self.adds { before } else { 0.0 };
            (hits[slot], largest_change) = (Hit::new(row, cost), largest_change.max((cost - before).abs()));
            if patience.as_mut().is_some_and(|patience| !patience.bears(hits[slot])) {
                hits.truncate(slot + 1);
                break;
            }
        }
        largest_change
    }
}

/// Like [`InMemory::rescore`], reading as many rows at once as are sure to be scored.
fn rescore_on_disk(
    stage: &OnDisk,
    query: Vector,
    hits: &mut Vec<Hit>,
    mut patience: Option<Patience>,
) -> Result<(f32, Reads)> {
    let (mut done, mut largest_change, mut reads) = (0, 0f32, Reads::default());
    if patience.is_none() {
        // Rows that share a page are then read together.
        hits.sort_unstable_by_key(|hit| hit.row());
    }
    while done < hits.len() {
        let count =
            patience.as_ref().map_or(usize::MAX, Patience::left).min(MOST_FETCHED).min(hits.len() - done);
        let part = &mut hits[done..done + count];
        let mut rows: Vec<u32> = part.iter().map(|hit| hit.row()).collect();
        rows.sort_unstable();
        rows.dedup();
        let (decoded, read) = stage.fetch(&rows)?;
        let costs = stage.costs(query, &decoded);
        for hit in &mut *part {
            let cost = costs[rows.partition_point(|&row| row < hit.row())];
            (*hit, largest_change) =
                (Hit::new(hit.row(), cost), largest_change.max((cost - hit.cost()).abs()));
        }
        reads += read;
        done += count;
        if patience.as_mut().is_some_and(|patience| !part.iter().all(|&hit| patience.bears(hit))) {
            hits.truncate(done);
        }
    }
    Ok((largest_change, reads))
}

/// How far the last of the sorted `hits` lies behind one that is well within the best `k`.
fn margin(hits: &[Hit], k: usize) -> f32 {
    hits.last().zip(hits.get(k / 3)).map_or(0.0, |(last, within)| last.cost() - within.cost())
}
