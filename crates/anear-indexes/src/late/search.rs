//! One query's way from its tokens to the rows that are worth scoring.

use std::sync::Arc;

use anear_kernels::{prefetch, vectorized};
use anear_vectors::{Job, Result, Rows, Top, Vector};

use super::table::{Centroids, Table};
use super::votes::{Probe, Votes};
use super::{Late, SHORTLIST};
use crate::ivf::{NPROBE, routing};
use crate::{Outcome, Request, Scope, Searcher, Work};

/// A longer query is left to a scan, since its table would be large.
const MOST_TOKENS: usize = 1024;
/// The shortlist has this many rows for each candidate, and one for so many postings.
const PER_CANDIDATE: usize = 4;
const POSTINGS_PER_ROW: usize = 16;
const POSTING_WORK: Work = 50;
const TOKEN_WORK: Work = 16;
const ROW_WORK: Work = 200;
const ROWS_AHEAD: usize = 8;

pub(super) struct LateSearcher {
    late: Arc<Late>,
    table: Table,
    votes: Votes,
    probes: Vec<Probe>,
    shortlist: Vec<u32>,
}

impl LateSearcher {
    pub fn new(late: Arc<Late>) -> Self {
        Self {
            votes: Votes::new(late.runs.count()),
            late,
            table: Table::default(),
            probes: Vec::new(),
            shortlist: Vec::new(),
        }
    }

    /// Finds about so many `probes` for each token.
    fn probe(&mut self, centroids: &Centroids, query: Vector, probes: usize) -> Result<Work> {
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
}

impl Searcher for LateSearcher {
    fn search(&mut self, query: Vector, request: &Request, top: &mut Top) -> Result<Outcome> {
        let late = self.late.clone();
        let Late { stored, runs, labelled, lists, router, centroids } = &*late;
        if !(1..=MOST_TOKENS).contains(&query.parts()) || top.keep() > stored.count() / 2 {
            return Ok(Outcome::DECLINED);
        }
        if centroids.get().is_none() {
            _ = centroids.set(Centroids::new(labelled, stored.metric())?);
        }
        let Some(centroids) = centroids.get() else { return Ok(Outcome::DECLINED) };
        self.table.prepare(centroids, query)?;
        let mut filled = if router.is_none() { labelled.centroids() } else { 0 };
        if router.is_none() {
            self.table.fill_all(centroids);
        }

        // The last probe adds nothing.
        let probes =
            (request.reach_for_depth(NPROBE).round() as usize).saturating_add(1).min(labelled.centroids());
        let postings = probes * query.parts() * runs.rows() / labelled.centroids();
        let usual = (PER_CANDIDATE * top.keep()).max(postings / POSTINGS_PER_ROW);
        let wanted = request.knobs.get(SHORTLIST).map_or(usual, |rows| rows as usize).max(top.keep());
        let diluted = (wanted as f32 * request.dilution) as usize;
        let (allowed, row_work) = (
            top.among().map_or(runs.count(), |among| among.count()),
            ROW_WORK + TOKEN_WORK * (runs.rows() / runs.count()) as Work,
        );
        let mut work = 0;
        if allowed as Work * row_work
            <= (diluted as Work).saturating_mul(row_work).saturating_add(postings as Work * POSTING_WORK)
        {
            self.shortlist =
                top.among().map_or_else(|| (0..runs.count() as u32).collect(), |among| among.list());
        } else {
            self.probes.clear();
            work = self.probe(centroids, query, probes)?;
            work += self.votes.count(lists, &mut self.probes, diluted, &mut self.shortlist) as Work
                * POSTING_WORK;
            work /= self.table.groups() as Work;
        }

        let (labels, shortlist) = (|row: u32| labelled.labels(runs.get(row as usize)), &self.shortlist[..]);
        if router.is_some() {
            filled += self.table.fill(centroids, shortlist.iter().flat_map(|&row| labels(row)));
        }
        vectorized(
            #[inline(always)]
            || {
                for (at, &row) in shortlist.iter().enumerate() {
                    shortlist.get(at + 2 * ROWS_AHEAD).inspect(|&&later| runs.prefetch(later as usize));
                    shortlist.get(at + ROWS_AHEAD).inspect(|&&later| prefetch(labels(later)));
                    let cost = self.table.cost(labels(row));
                    if cost <= top.cutoff() && !labels(row).is_empty() && !request.hidden.contains(&row) {
                        top.offer(row, cost);
                    }
                }
            },
        );
        work += (2 * filled * stored.dimension()) as Work + shortlist.len() as Work * row_work;
        Ok(Outcome::new(work, true))
    }
}
