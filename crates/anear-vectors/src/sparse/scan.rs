//! Exhaustive search of sparse rows for many queries at once.
//!
//! The queries are inverted, so each row meets only those that share a term with it. The best few by those
//! sums then go to the same scorer as a single query's rows.

use anear_kernels::vectorized;
use bytemuck::{Pod, Zeroable};

use crate::scan::{Scored, Wanted};
use crate::store::Ragged;
use crate::{Hit, Job, Metric, Result, Row, Rows, Top, Vector};

/// The sums for this many queries stay in the first-level cache.
const PASS_QUERIES: usize = 2048;
const PASS_HITS: usize = 1 << 21;
const ROWS_PER_TASK: usize = 2048;
/// The two ways to sum differ by rounding, so a few more than are wanted are scored again.
const SPARE_HITS: usize = 6;
/// A squared distance below this share of the query's squared length is mostly rounding if it is taken from a
/// product, so it is taken from the differences.
pub(crate) const CANCELLING: f32 = 0.01;
/// What a sum's rounding may hide, as a share of that length.
const ROUNDING: f32 = 2e-6;
const LANES: usize = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    query: u32,
    weight: f32,
}

/// For each term, the queries that have it, with their values.
struct Inverted<'a> {
    /// Each query, and what its length adds to a cost.
    queries: Vec<(Vector<'a>, f32)>,
    entries: Ragged<Entry>,
}

impl<'a> Inverted<'a> {
    fn of(queries: &'a [Row], dimension: usize, metric: Metric) -> Self {
        let (scale, own) = if metric == Metric::L2 { (-2.0, 1.0) } else { (-1.0, 0.0) };
        let entries = (0..).zip(queries).flat_map(|(query, row)| {
            row.view()
                .entries()
                .map(move |(term, value)| (term as usize, Entry { query, weight: scale * value }))
        });
        Self {
            queries: queries
                .iter()
                .map(|query| (query.view(), own * query.view().squared_length()))
                .collect(),
            entries: Ragged::grouped(dimension, entries),
        }
    }
}

/// One thread's share of a pass.
struct Worker {
    tops: Vec<Top>,
    cutoffs: Vec<f32>,
    sums: Box<[f32; PASS_QUERIES]>,
    row: Row,
}

impl Worker {
    fn visit(&mut self, at: u32, inverted: &Inverted, metric: Metric) {
        let row = self.row.view();
        let (sums, entries) = (&mut *self.sums, inverted.entries.view());
        sums[..self.cutoffs.len()].fill(if metric == Metric::L2 { row.squared_length() } else { 0.0 });
        for (term, value) in row.entries() {
            for &Entry { query, weight } in entries.get(term as usize) {
                sums[query as usize % PASS_QUERIES] += weight * value;
            }
        }
        let groups = sums
            .as_chunks::<LANES>()
            .0
            .iter()
            .zip(self.cutoffs.as_chunks_mut::<LANES>().0)
            .zip(self.tops.chunks_mut(LANES).zip(inverted.queries.chunks(LANES)));
        vectorized(
            #[inline(always)]
            || {
                for ((sums, cutoffs), (tops, queries)) in groups {
                    // Rows come in rising order, so one that only ties with the cutoff has lost.
                    if sums.iter().zip(&*cutoffs).fold(false, |any, (sum, cutoff)| any | (sum < cutoff)) {
                        for ((&sum, cutoff), (top, &(query, own))) in
                            sums.iter().zip(cutoffs).zip(tops.iter_mut().zip(queries))
                        {
                            if sum < *cutoff {
                                let cost = if own > 0.0 && sum + own < CANCELLING * own {
                                    metric.between(query, row)
                                } else {
                                    sum + own
                                };
                                *cutoff = top.offered(at, cost) - (1.0 - ROUNDING) * own;
                            }
                        }
                    }
                }
            },
        );
    }
}

/// The best `keep` of all `rows` for each query, best first.
pub(crate) fn nearest(
    rows: &dyn Scored,
    queries: &dyn Rows,
    Wanted { keep, among, .. }: Wanted,
    job: &Job,
) -> Result<Vec<Vec<Hit>>> {
    let (metric, kept, mut found) = (rows.metric(), keep + SPARE_HITS, Vec::with_capacity(queries.count()));
    for pass in Job::ranges(queries.count(), (PASS_HITS / kept).clamp(1, PASS_QUERIES)) {
        let queries: Vec<Row> = pass.map(|query| queries.row(query)).collect();
        let inverted = Inverted::of(&queries, rows.dimension(), metric);
        let start = || {
            let mut cutoffs = vec![f32::INFINITY; queries.len()];
            cutoffs.resize(queries.len().next_multiple_of(LANES), f32::NEG_INFINITY);
            Worker {
                tops: vec![Top::new(kept).only(among); queries.len()],
                cutoffs,
                sums: Box::new([0.0; PASS_QUERIES]),
                row: Row::default(),
            }
        };
        let mut workers = job.run(Job::ranges(rows.count(), ROWS_PER_TASK), start, |worker, task| {
            for row in task {
                rows.fetch(row, &mut worker.row);
                worker.visit(row as u32, &inverted, metric);
            }
            Ok(())
        })?;
        let mut best =
            |query: usize| Top::merged(workers.iter_mut().map(|worker| &mut worker.tops[query]), kept);
        let candidates: Vec<_> = (0..queries.len()).map(&mut best).collect();
        found.extend(job.map(
            queries.iter().zip(candidates),
            || rows.scorer(),
            |scorer, (query, mut hits)| {
                scorer.prepare(query.view());
                hits.iter_mut().for_each(|hit| *hit = Hit::new(hit.row(), scorer.cost(hit.row() as usize)));
                hits.sort_unstable();
                hits.truncate(keep);
                Ok(hits)
            },
        )?);
    }
    Ok(found)
}
