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
const PREFETCHED_ROWS: usize = 256;

pub(super) struct Accumulator {
    tally: Tally,
    /// For each term of the query, how many of its runs and rows are read.
    read: Vec<(usize, usize)>,
}

/// How many postings give each step of product.
struct Census {
    largest: f32,
    /// What hardly any row's sum exceeds.
    range: f32,
    counts: [usize; STEPS],
}

impl Census {
    fn of(lists: &Lists, query: Vector, budget: usize) -> Self {
        query.entries().for_each(|(term, value)| prefetch(lists.get(term, value).0));
        let firsts = query
            .entries()
            .filter_map(|(term, value)| Some(lists.get(term, value).0.first()?.weight * value.abs()));
        let (largest, total) =
            firsts.fold((0f32, 0.0), |(largest, total), first| (largest.max(first), total + first));
        let mut census = Self {
            largest,
            range: total.min(2.0 * largest + 0.25 * total).min(12.0 * largest),
            counts: [0; STEPS],
        };
        for (term, value) in query.entries() {
            let mut seen = 0;
            for run in lists.get(term, value).0 {
                census.counts[census.step(run, value)] += run.rows as usize;
                seen += run.rows as usize;
                if seen >= budget {
                    break;
                }
            }
        }
        census
    }

    #[inline]
    fn step(&self, run: &Run, value: f32) -> usize {
        ((self.largest.to_bits().saturating_sub((run.weight * value.abs()).to_bits()) >> STEP_SHIFT) as usize)
            .min(STEPS - 1)
    }

    /// The first step down to which there are so many `postings`, and its least product. If there are fewer, all.
    fn reaching(&self, postings: usize) -> (usize, f32) {
        let mut seen = 0;
        let step = self.counts[..STEPS - 1].iter().position(|count| {
            seen += count;
            seen >= postings
        });
        let least = |step: usize| {
            f32::from_bits(self.largest.to_bits().saturating_sub((step as u32 + 1) << STEP_SHIFT))
        };
        step.map_or((STEPS, 0.0), |step| (step, least(step)))
    }
}

impl Accumulator {
    pub fn new(rows: usize) -> Self {
        Self { tally: Tally::new(rows), read: Vec::new() }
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
        let census = Census::of(lists, query, budget);
        let (last_step, lightest) = census.reaching(budget);
        let (mut postings, mut is_whole) = (0, true);
        self.read.clear();
        for (term, value) in query.entries() {
            let (runs, rows) = lists.get(term, value);
            let read = runs.iter().take_while(|run| run.rows > 0 && census.step(run, value) <= last_step);
            let (read_runs, read_rows) =
                read.fold((0, 0), |(runs, rows), run| (runs + 1, rows + run.rows as usize));
            let read_rows = read_rows.min(rows.len());
            prefetch(&rows[..read_rows.min(PREFETCHED_ROWS)]);
            self.read.push((read_runs, read_rows));
            (postings, is_whole) = (
                postings + read_rows,
                is_whole && read_runs == runs.len() && lists.get(term, -value).0.is_empty(),
            );
        }

        let unit = 255.0 / census.range;

        for ((term, value), &(read_runs, read_rows)) in query.entries().zip(&self.read) {
            let (runs, rows) = lists.get(term, value);
            let mut rows = &rows[..read_rows];
            self.tally.touch(rows);
            for run in &runs[..read_runs] {
                let amount = (((run.weight * value.abs() - IMPUTED * lightest) * unit + 0.5) as u8).max(1);
                self.tally
                    .add(rows.split_off(..rows.len().min(run.rows as usize)).unwrap_or_default(), amount);
            }
        }
        let were_all = self.tally.take_best(wanted, found);
        let work = postings as Work * POSTING_WORK + query.terms.len() as Work * TERM_WORK;
        Outcome { found_all: is_whole && were_all, ..Outcome::new(work, true) }
    }
}
