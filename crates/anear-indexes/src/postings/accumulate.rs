//! Summing a query's heaviest postings, in a byte for each row.

use anear_kernels::prefetch;
use anear_vectors::Vector;

use super::lists::{Lists, Run};
use crate::{Outcome, Work};

/// Products are counted by how far they lie below the largest, in steps of about a fiftieth.
const STEPS: usize = 256;
const STEP_SHIFT: u32 = 18;
/// A row that is not read for a term is likely to have some of it, so each posting adds only what exceeds this
/// share of the lightest product that is read.
const IMPUTED: f32 = 0.3;
/// Rows are noted once they reach what this many postings for each candidate add alone.
const STRONG_PER_CANDIDATE: usize = 4;
const POSTING_WORK: Work = 24;
const TERM_WORK: Work = 1024;
const PREFETCHED_ROWS: usize = 256;

pub(super) struct Accumulator {
    /// All zero between searches.
    sums: Vec<u8>,
    strong: Vec<u32>,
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
        let mut census = Self { largest, range: total.min(2.0 * largest + 0.25 * total), counts: [0; STEPS] };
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
        Self { sums: vec![0; rows], strong: Vec::new(), read: Vec::new() }
    }

    /// Reads about `budget` postings, and calls `found` with the `wanted` rows of the largest sums and their ties.
    pub fn gather(
        &mut self,
        lists: &Lists,
        query: Vector,
        budget: usize,
        wanted: usize,
        mut found: impl FnMut(u32, u8),
    ) -> Outcome {
        let strong_postings = wanted.saturating_mul(STRONG_PER_CANDIDATE);
        let census = Census::of(lists, query, budget.max(strong_postings));
        let (last_step, lightest) = census.reaching(budget.max(strong_postings));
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
        let in_bytes = |product: f32| (((product - IMPUTED * lightest) * unit + 0.5) as u8).max(1);
        let strong_sum = in_bytes(census.reaching(strong_postings).1);
        self.strong.resize(self.strong.len().max(postings + 1), 0);
        let mut noted = 0;
        for ((term, value), &(read_runs, read_rows)) in query.entries().zip(&self.read) {
            let (runs, rows) = lists.get(term, value);
            let mut rows = &rows[..read_rows];
            for run in &runs[..read_runs] {
                let run_rows = rows.split_off(..rows.len().min(run.rows as usize)).unwrap_or_default();
                noted += add(
                    &mut self.sums,
                    run_rows,
                    in_bytes(run.weight * value.abs()),
                    strong_sum,
                    &mut self.strong[noted..],
                );
            }
        }

        let read = || {
            query.entries().zip(&self.read).map(|((term, value), read)| &lists.get(term, value).1[..read.1])
        };
        let sum_of = |row: u32| self.sums.get(row as usize).copied().unwrap_or(0);
        if noted < wanted && strong_sum > 1 {
            // The strongest postings fell on the same few rows.
            self.strong.clear();
            read().for_each(|rows| self.strong.extend_from_slice(rows));
            self.strong.sort_unstable();
            self.strong.dedup();
            noted = self.strong.len();
        }
        let mut counts = [0; 256];
        self.strong[..noted].iter().for_each(|&row| counts[usize::from(sum_of(row))] += 1);
        let mut seen = 0;
        let least = (1..=u8::MAX)
            .rfind(|&sum| {
                seen += counts[usize::from(sum)];
                seen >= wanted
            })
            .unwrap_or(1);
        self.strong[..noted]
            .iter()
            .filter(|&&row| sum_of(row) >= least)
            .for_each(|&row| found(row, sum_of(row)));

        for &row in read().flatten() {
            self.sums.get_mut(row as usize).into_iter().for_each(|sum| *sum = 0);
        }
        let work = postings as Work * POSTING_WORK + query.terms.len() as Work * TERM_WORK;
        Outcome { work, answered: true, found_all: is_whole && noted <= wanted }
    }
}

/// Adds `amount` to the sums of `rows`. Writes those that so reach `strong_sum` to `strong`, and returns how many.
#[inline]
fn add(sums: &mut [u8], rows: &[u32], amount: u8, strong_sum: u8, strong: &mut [u32]) -> usize {
    let (mut noted, from) = (0, strong_sum.saturating_sub(amount));
    for &row in rows {
        let Some(sum) = sums.get_mut(row as usize) else { continue };
        strong[noted] = row;
        noted += usize::from(sum.wrapping_sub(from) < strong_sum - from);
        *sum = sum.saturating_add(amount);
    }
    noted
}
