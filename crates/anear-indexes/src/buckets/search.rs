//! One query's vote among the rows of its nearest buckets.

use std::sync::Arc;

use anear_kernels::prefetch;
use anear_vectors::scan::RowScorer;
use anear_vectors::{Hit, Knob, Result, Rows, Top, Values, Vector};

use super::planes::Margins;
use super::{Buckets, Scheme};
use crate::structure::FETCH_OVERHEAD;
use crate::tally::Tally;
use crate::{Outcome, Request, Searcher, Work};

/// How many entries of buckets are read, and how many rows are scored.
pub(super) const POSTINGS: Knob = Knob { name: "postings", values: Values::Count };
pub(super) const DEPTH: Knob = Knob { name: "depth", values: Values::Count };
/// By default, scoring rows takes this many times the work of reading entries, but for few tables, whose votes tell little.
const SCORING_SHARE: Work = 2;
const POSTING_WORK: Work = 24;
const BUCKET_WORK: Work = 1024;
/// The first bucket's vote is this much over the tables, and the last one's is 1.
const VOTES: usize = 512;
const BUCKETS_AHEAD: usize = 3;

pub(super) struct BucketSearcher<S> {
    buckets: Arc<Buckets<S>>,
    scheme: S,
    scorer: Box<dyn RowScorer>,
    tally: Tally,
    placed: Vec<f32>,
    rounded: Vec<i16>,
    visited: Vec<usize>,
    rows: Vec<u32>,
    costs: Vec<f32>,
    with_twins: Vec<Hit>,
}

impl<S: Scheme> BucketSearcher<S> {
    pub fn new(buckets: Arc<Buckets<S>>) -> Self {
        let (scorer, tally) = (buckets.stored.scorer(), Tally::new(buckets.stored.count()));
        let (scheme, placed, rounded, visited, rows, costs, with_twins) = Default::default();
        Self { buckets, scheme, scorer, tally, placed, rounded, visited, rows, costs, with_twins }
    }

    /// Finds the `depth` rows that the nearest buckets favour most. Returns the work.
    fn vote(&mut self, query: &[f32], postings: usize, depth: usize, hidden: &[u32]) -> Work {
        let Self { buckets, scheme, tally, visited, rows, .. } = self;
        let (lists, mut read) = (buckets.lists.view(), 0);
        buckets.frame.place(query, &mut self.placed);
        let mut margins = Margins::new(&buckets.planes, &self.placed, &mut self.rounded);
        visited.clear();
        scheme.probe(buckets.size, &mut margins, |bucket| {
            visited.push(bucket);
            read += lists.get(bucket).len().max(1);
            read < postings
        });
        let most = (VOTES / buckets.size.0).clamp(4, 64) as f32;
        for (at, &bucket) in visited.iter().enumerate() {
            visited.get(at + BUCKETS_AHEAD).inspect(|&&later| prefetch(lists.get(later)));
            let lead = 1.0 - (at as f32 / visited.len() as f32).sqrt();
            let rows = lists.get(bucket);
            tally.add(rows, [(rows.len(), 1 + (most * lead) as u8)].into_iter());
        }
        rows.clear();
        tally.take_best(
            visited.iter().map(|&bucket| lists.get(bucket)),
            depth.saturating_add(hidden.len()),
            |row, _| rows.extend(Some(row).filter(|row| !hidden.contains(row))),
        );
        read as Work * POSTING_WORK
            + visited.len() as Work * BUCKET_WORK
            + margins.taken as Work * (query.len() as Work + FETCH_OVERHEAD)
    }
}

impl<S: Scheme> Searcher for BucketSearcher<S> {
    fn search(&mut self, query: Vector, request: &Request, top: &mut Top) -> Result<Outcome> {
        let row_work = self.buckets.stored.bytes_read() as Work + FETCH_OVERHEAD;
        let per_row =
            ((row_work / (SCORING_SHARE * POSTING_WORK)) as usize).clamp(1, 2 * self.buckets.size.0);
        let least = ((top.keep() + request.k) as f32 * request.dilution) as usize;
        let postings =
            (request.reach_for_depth(POSTINGS) as usize).max(least.saturating_mul(per_row / 2 + 1));
        let depth = request
            .knobs
            .get(DEPTH)
            .map_or((postings / per_row).max(least), |depth| (depth as usize).max(top.keep()));
        if (postings as Work)
            .saturating_mul(POSTING_WORK)
            .saturating_add((depth as Work).saturating_mul(row_work))
            > request.budget
        {
            return Ok(Outcome::DECLINED);
        }
        let work = self.vote(query.values, postings, depth, request.hidden);

        let Self { buckets, scorer, rows, costs, with_twins, .. } = self;
        scorer.hasten(request.knobs);
        scorer.prepare(query);
        costs.resize(rows.len(), 0.0);
        scorer.gather(rows, f32::INFINITY, costs);
        with_twins.clear();
        for (&row, &cost) in rows.iter().zip(&*costs) {
            top.offer(row, cost);
            with_twins.extend(buckets.twins.has(row).then(|| Hit::new(row, cost)));
        }
        let scored = rows.len()
            + buckets.twins.offer(
                with_twins,
                query.squared_length().sqrt(),
                (&buckets.stored, &mut **scorer),
                request.hidden,
                top,
            );
        Ok(Outcome::new(work + scored as Work * row_work, true).scoring(scored))
    }
}
