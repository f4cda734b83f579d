//! One query's way from its tokens to the rows that are worth scoring.

use std::sync::Arc;

use anear_kernels::{prefetch, vectorized};
use anear_vectors::scan::RowScorer;
use anear_vectors::{Hit, Job, Result, Rows, Top, Vector};

use super::table::{Centroids, Table};
use super::votes::{Probe, Votes};
use super::{DEPTH, Late, SHORTLIST};
use crate::route::{NPROBE, routing};
use crate::{CALIBRATED_K, Outcome, Request, Scope, Searcher, Work};

/// A longer query is left to a scan, since its table would be large.
const MOST_TOKENS: usize = 1024;
/// The shortlist has this many rows for each of the depth, and between these many postings are read for each of its own.
const PER_DEPTH: usize = 12;
const LEAST_POSTINGS: usize = 4;
const MOST_POSTINGS: usize = 16;
/// Scoring goes on past the depth, to this many times the place of the last row that is among the best.
const PERSISTENCE: f32 = 1.6;
const POSTING_WORK: Work = 60;
const TOKEN_WORK: Work = 24;
const ROW_WORK: Work = 400;
const ROWS_AHEAD: usize = 8;

pub(super) struct LateSearcher {
    late: Arc<Late>,
    scorer: Box<dyn RowScorer>,
    table: Table,
    votes: Votes,
    probes: Vec<Probe>,
    shortlist: Vec<u32>,
    /// Its rows at the costs of their centroids.
    estimates: Vec<Hit>,
}

impl Searcher for LateSearcher {
    fn search(&mut self, query: Vector, request: &Request, top: &mut Top) -> Result<Outcome> {
        let late = self.late.clone();
        let growth = (request.k as f32 / CALIBRATED_K as f32)
            .max(1.0)
            .powf(if request.knobs.get(DEPTH).is_some() { 0.0 } else { 0.75 });
        let depth = ((request.reach * growth) as usize).max(top.keep());
        let allowed = top.among().map_or(late.runs.count(), |among| among.count());
        if !(1..=MOST_TOKENS).contains(&query.parts()) || depth > allowed / 2 {
            return Ok(Outcome::DECLINED);
        }
        let centroids = late.centroids()?;
        self.table.prepare(centroids, query)?;
        if late.router.is_none() {
            self.table.fill_all(centroids);
        }
        let mut work = self.make_shortlist(centroids, query, (request, depth), top)?;
        self.shortlist.retain(|row| !request.hidden.contains(row));
        work += self.estimate(centroids);
        self.scorer.prepare(query);
        let scored = self.score(depth, request, top);
        work += scored as Work * late.stored.bytes_read() as Work;
        Ok(Outcome::new(work, true).scoring(self.estimates.len() + scored))
    }
}

impl LateSearcher {
    pub fn new(late: Arc<Late>) -> Self {
        let (scorer, votes) = (late.stored.scorer(), Votes::new(late.runs.count()));
        Self {
            late,
            scorer,
            votes,
            table: Table::default(),
            probes: Vec::new(),
            shortlist: Vec::new(),
            estimates: Vec::new(),
        }
    }

    /// Lists the admitted rows that have the most votes, or all if that is no dearer.
    fn make_shortlist(
        &mut self,
        centroids: &Centroids,
        query: Vector,
        (request, depth): (&Request, usize),
        top: &Top,
    ) -> Result<Work> {
        let (rows, lists, given) = (self.late.runs.count(), self.late.labelled.centroids(), |knob| {
            request.knobs.get(knob).map(|count| count as usize)
        });
        let per_probe = (query.parts() * self.late.runs.rows() / lists).max(1);
        let least_probes = given(NPROBE).unwrap_or(depth.isqrt() / 3 + 1).min(lists);
        let wanted = given(SHORTLIST)
            .unwrap_or((PER_DEPTH * depth).max(least_probes * per_probe / MOST_POSTINGS))
            .clamp(depth, rows);
        let diluted = (wanted as f32 * request.dilution) as usize;
        let probes =
            given(NPROBE).unwrap_or(least_probes.max(LEAST_POSTINGS * diluted / per_probe)).min(lists);
        let allowed = top.among().map_or(rows, |among| among.count());
        let mut work = 0;
        if allowed.saturating_sub(wanted) as Work * self.row_work()
            > (probes * per_probe) as Work * POSTING_WORK
        {
            // The last probe adds nothing.
            work = self.probe(centroids, query, lists.min(probes + 1))?;
            work += self.votes.count(&self.late.lists, &mut self.probes, diluted, &mut self.shortlist)
                as Work
                * POSTING_WORK;
            work /= self.table.groups() as Work;
            let found = self.shortlist.len();
            self.shortlist.retain(|&row| top.admits(row));
            // Otherwise the allowed rows lie elsewhere, and few votes tell them apart.
            if 2.0 * request.dilution * self.shortlist.len() as f32 >= found as f32 {
                return Ok(work);
            }
        }
        self.shortlist = top.among().map_or_else(|| (0..rows as u32).collect(), |among| among.list());
        Ok(work)
    }

    /// Finds about so many `probes` for each token.
    fn probe(&mut self, centroids: &Centroids, query: Vector, probes: usize) -> Result<Work> {
        self.probes.clear();
        let mut found =
            |token: usize, label, cost| self.probes.push(Probe { token: token as u16, cost, label });
        let Some(router) = &self.late.router else {
            self.table.nearest(probes, found);
            return Ok(0);
        };
        let mut work = 0;
        for (token, values) in query.tokens().enumerate() {
            let near = router.search(
                Vector::dense(values),
                &routing(router, probes),
                Scope::default(),
                &Job::default().alone(),
            )?;
            let labels: Vec<u32> = near.hits.iter().map(|hit| hit.row()).collect();
            self.table.fill(centroids, labels.iter());
            labels.into_iter().for_each(|label| found(token, label, self.table.entry(label, token)));
            work += near.work;
        }
        Ok(work)
    }

    /// Scores the shortlist as if every token were its centroid.
    fn estimate(&mut self, centroids: &Centroids) -> Work {
        let Late { runs, labelled, router, stored, .. } = &*self.late;
        let (all, runs, shortlist) = (labelled.labels(0..runs.rows()), runs.view(), &self.shortlist[..]);
        let filled = match router {
            Some(_) => {
                self.table.fill(centroids, shortlist.iter().flat_map(|&row| &all[runs.get(row as usize)]))
            }
            None => labelled.centroids(),
        };
        self.estimates.clear();
        vectorized(
            #[inline(always)]
            || {
                for (at, &row) in shortlist.iter().enumerate() {
                    if let Some(&[soon, .., later]) = shortlist.get(at + ROWS_AHEAD..=at + 2 * ROWS_AHEAD) {
                        runs.prefetch(later as usize);
                        prefetch(&all[runs.get(soon as usize)]);
                    }
                    let labels = &all[runs.get(row as usize)];
                    if !labels.is_empty() {
                        self.estimates.push(Hit::new(row, self.table.sum(labels) as f32));
                    }
                }
            },
        );
        (3 * filled * stored.dimension()) as Work + shortlist.len() as Work * self.row_work()
    }

    /// Offers `top` the rows with the best estimates, and returns how many.
    fn score(&mut self, depth: usize, request: &Request, top: &mut Top) -> usize {
        let (stored, estimates) = (&self.late.stored, &mut self.estimates[..]);

        let (mut done, mut end) = (0, depth.min(estimates.len()));
        while done < end {
            if end < estimates.len() {
                estimates[done..].select_nth_unstable(end - done);
            }
            estimates[done..end].sort_unstable();
            stored.locate(&mut estimates[done..end].iter().map(|hit| hit.row()));
            for at in done..end {
                estimates.get(at + 1).inspect(|next| stored.prefetch_own(next.row() as usize));
                let row = estimates[at].row();
                estimates[at] = Hit::new(row, self.scorer.cost(row as usize));
                top.offer(row, estimates[at].cost());
            }
            let last = top.sorted().get(request.k - 1).map_or(f32::INFINITY, |last| last.cost());
            let latest = estimates[..end]
                .iter()
                .rposition(|hit| hit.cost() < last.min(request.cutoff))
                .filter(|_| request.knobs.get(DEPTH).is_none());
            (done, end) =
                (end, latest.map_or(0, |latest| (PERSISTENCE * latest as f32) as usize).min(estimates.len()));
        }
        done
    }

    fn row_work(&self) -> Work {
        ROW_WORK + TOKEN_WORK * (self.late.runs.rows() / self.late.runs.count()) as Work
    }
}
