//! Summing a query's heaviest postings, in a byte for each row.

use anear_kernels::prefetch;
use anear_vectors::Vector;

use super::lists::{Lists, Run};
use crate::tally::Tally;
use crate::{Outcome, Work};

/// Products are counted by how far they lie below the largest, in steps of about a fiftieth.
const STEPS: usize = 256;
const STEP_SHIFT: u32 = 18;
/// A row that is not read for a term is likely to have some of it, so each posting adds only what exceeds this
/// share of the lightest product that is read.
const IMPUTED: f32 = 0.3;
/// However small the budget, this many postings are read for each candidate.
const LEAST_PER_CANDIDATE: usize = 4;
const POSTING_WORK: Work = 20;
const TERM_WORK: Work = 1024;
const PREFETCHED_RUNS: usize = 16;
const PREFETCHED_ROWS: usize = 256;

pub(super) struct Accumulator {
    tally: Tally,
}

/// What a term of the query has to read, and the magnitude of its value.
struct List<'a> {
    runs: &'a [Run],
    rows: &'a [u32],
    weight: f32,
}

/// How many postings give each step of product, down to the last step that a budget reaches.
struct Census {
    largest: f32,
    /// What hardly any row's sum exceeds.
    range: f32,
    last_step: usize,
}

impl Census {
    fn of(lists: &[List], budget: usize) -> Self {
        let firsts = lists.iter().filter_map(|list| Some(list.runs.first()?.weight * list.weight));
        let (largest, total) =
            firsts.fold((0f32, 0.0), |(largest, total), first| (largest.max(first), total + first));
        let range = total.min(2.0 * largest + 0.25 * total).min(12.0 * largest);
        let (mut census, mut counts, mut within) =
            (Self { largest, range, last_step: STEPS - 1 }, [0; STEPS], 0);
        for list in lists {
            for run in list.runs {
                let step = census.step(run, list.weight);
                if step > census.last_step {
                    break;
                }
                counts[step] += run.rows as usize;
                within += run.rows as usize;
            }
            while within - counts[census.last_step] >= budget.max(1) {
                within -= counts[census.last_step];
                census.last_step -= 1;
            }
        }
        census
    }

    #[inline]
    fn step(&self, run: &Run, weight: f32) -> usize {
        ((self.largest.to_bits().saturating_sub((run.weight * weight).to_bits()) >> STEP_SHIFT) as usize)
            .min(STEPS - 1)
    }

    /// The least product that is read, or 0 if all are.
    fn lightest(&self) -> f32 {
        let below = (self.last_step as u32 + 1) << STEP_SHIFT;
        if self.last_step < STEPS - 1 {
            f32::from_bits(self.largest.to_bits().saturating_sub(below))
        } else {
            0.0
        }
    }
}

impl Accumulator {
    pub fn new(rows: usize) -> Self {
        Self { tally: Tally::new(rows) }
    }

    /// Reads about `budget` postings, and calls `found` with the `wanted` rows of the largest sums and their ties.
    pub fn gather(
        &mut self,
        lists: &Lists,
        query: Vector,
        budget: usize,
        wanted: usize,
        found: impl FnMut(u32, u8),
    ) -> Outcome {
        let budget = budget.max(wanted.saturating_mul(LEAST_PER_CANDIDATE));
        let list = |(term, value): (u32, f32)| {
            let (runs, rows) = lists.get(term, value);
            prefetch(&runs[..runs.len().min(PREFETCHED_RUNS)]);
            List { runs, rows, weight: value.abs() }
        };
        let mut read: Vec<List> = query.entries().map(list).collect();
        let (census, mut postings, mut is_whole) = (Census::of(&read, budget), 0, true);
        for list in &mut read {
            let within = list
                .runs
                .iter()
                .take_while(|run| run.rows > 0 && census.step(run, list.weight) <= census.last_step);
            let (runs, rows) = within.fold((0, 0), |(runs, rows), run| (runs + 1, rows + run.rows as usize));
            is_whole &= runs == list.runs.len();
            (list.runs, list.rows) = (&list.runs[..runs], &list.rows[..rows.min(list.rows.len())]);
            prefetch(&list.rows[..list.rows.len().min(1)]);
            postings += list.rows.len();
        }
        read.retain(|list| !list.rows.is_empty());

        let (unit, imputed) = (255.0 / census.range, IMPUTED * census.lightest());
        for (at, &List { runs, rows, weight }) in read.iter().enumerate() {
            read.get(at + 1).inspect(|next| prefetch(&next.rows[..next.rows.len().min(PREFETCHED_ROWS)]));
            let amount = |run: &Run| (((run.weight * weight - imputed) * unit + 0.5) as u8).max(1);
            self.tally.add(rows, runs.iter().map(|run| (run.rows as usize, amount(run))));
        }
        let were_all = self.tally.take_best(read.iter().map(|list| list.rows), wanted, found);
        is_whole = is_whole && query.entries().all(|(term, value)| lists.get(term, -value).0.is_empty());
        let work = postings as Work * POSTING_WORK + query.terms.len() as Work * TERM_WORK;
        Outcome { found_all: is_whole && were_all, ..Outcome::new(work, true) }
    }
}
