//! Taking queries through the structure or a scan, and then through the later stages.

use anear_vectors::{Chosen, Hit, Job, Knob, Knobs, Metric, Result, Row, Rows, Top, Values, Vector, scan};

use super::Cascade;
use super::order::Places;
use super::rescore::Rescorer;
use crate::{Request, Searcher, Work};

/// How many hits of the first stage are rescored.
pub const CANDIDATES: Knob = Knob { name: "candidates", values: Values::Count };
/// A structure may always do this much: below it, a scan saves nothing worth having.
const LEAST_BUDGET: Work = 1 << 19;
/// Candidates that the first stage could not tell apart are sought again, this many times as many.
const WIDENING: usize = 16;
const QUERIES_PER_TASK: usize = 16;

/// How hard to search.
#[derive(Clone, Copy, Debug)]
pub struct Settings<'a> {
    /// How many hits to return.
    pub k: usize,
    /// The structure's reach, or `None` to scan the first stage.
    pub reach: Option<f32>,
    /// How many hits of the first stage are rescored.
    pub candidates: usize,
    /// The settings that the user gave.
    pub knobs: Knobs<'a>,
}

/// One query's answer.
#[derive(Clone, Debug, Default)]
pub struct Found {
    /// Best first, at the last stage's costs.
    pub hits: Vec<Hit>,
    /// What finding them cost.
    pub work: Work,
    is_answered: bool,
}

pub(super) struct Scratch {
    searcher: Box<dyn Searcher>,
    rescorer: Rescorer,
    top: Top,
}

/// A query on its way.
struct Quest<'a> {
    query: Vector<'a>,
    /// The places that it does not see.
    hidden: &'a [u32],
    /// The first stage's best, if a scan for a whole batch has found them.
    scanned: Option<Vec<Hit>>,
    /// Without a job to scan with, a query that needs a scan is left unanswered.
    job: Option<&'a Job<'a>>,
}

impl Cascade {
    /// Searches one query.
    pub fn search(&self, query: Vector, settings: &Settings, job: &Job) -> Result<Found> {
        let mut found = Found::default();
        self.answer(
            self.lease().scratch(),
            Quest { query, hidden: &[], scanned: None, job: Some(job) },
            *settings,
            &mut found,
        )?;
        Ok(found)
    }

    /// Searches many queries, with the same results as one at a time. Query `i` does not see the rows in
    /// `hidden[i]`, if there is such a list.
    pub fn search_batch(
        &self,
        queries: &dyn Rows,
        settings: &Settings,
        hidden: &[Vec<u32>],
        job: &Job,
    ) -> Result<Vec<Found>> {
        let places = if hidden.is_empty() { Places::default() } else { self.order.places()? };
        let hidden: Vec<Vec<u32>> =
            hidden.iter().map(|rows| rows.iter().map(|&row| places.of(row)).collect()).collect();
        let hidden_from = |query: usize| hidden.get(query).map_or(&[][..], Vec::as_slice);
        let mut all = vec![Found::default(); queries.count()];
        let (start, alone) = (|| (self.lease(), Row::default()), job.alone());
        if settings.reach.is_some() {
            job.run(all.chunks_mut(QUERIES_PER_TASK).enumerate(), start, |(lease, query), (task, part)| {
                (task * QUERIES_PER_TASK..).zip(part).try_for_each(|(at, found)| {
                    alone.report(0.0)?;
                    queries.fetch(at, query);
                    let quest =
                        Quest { query: query.view(), hidden: hidden_from(at), scanned: None, job: None };
                    self.answer(lease.scratch(), quest, *settings, found)
                })
            })?;
        }

        // One scan serves all that the structure left unanswered.
        let (open, answers): (Vec<u32>, Vec<_>) =
            (0..).zip(&mut all).filter(|(_, found)| !found.is_answered).unzip();
        let keep = self.candidates(settings) + hidden.iter().map(Vec::len).max().unwrap_or(0);
        let chosen = Chosen { source: queries, rows: &open };
        let scanned = scan::nearest(self.structure.stored(), &chosen, keep, Some(settings.knobs), job)?;
        let mut open: Vec<_> = open.into_iter().zip(scanned).zip(answers).collect();
        job.run(open.chunks_mut(QUERIES_PER_TASK), start, |(lease, query), open| {
            open.iter_mut().try_for_each(|((at, hits), found)| {
                alone.report(0.0)?;
                queries.fetch(*at as usize, query);
                let (hidden, scanned) = (hidden_from(*at as usize), Some(std::mem::take(hits)));
                let quest = Quest { query: query.view(), hidden, scanned, job: Some(&alone) };
                self.answer(lease.scratch(), quest, Settings { reach: None, ..*settings }, found)
            })
        })?;
        Ok(all)
    }

    /// The best `k` of all rows by the last stage.
    pub fn exact(&self, query: Vector, k: usize, job: &Job) -> Result<Vec<Hit>> {
        let mut hits = scan::nearest_to(self.last_stage(), query, k, None, job)?;
        self.order.to_rows(&mut hits).map(|()| hits)
    }

    /// Likewise for each of `queries`.
    pub fn exact_batch(&self, queries: &dyn Rows, k: usize, job: &Job) -> Result<Vec<Vec<Hit>>> {
        let mut found = scan::nearest(self.last_stage(), queries, k, None, job)?;
        found.iter_mut().try_for_each(|hits| self.order.to_rows(hits))?;
        Ok(found)
    }

    fn candidates(&self, settings: &Settings) -> usize {
        let wanted = if self.rescores() { settings.candidates.max(settings.k) } else { settings.k };
        wanted.min(self.count())
    }

    fn answer(
        &self,
        scratch: &mut Scratch,
        mut quest: Quest,
        settings: Settings,
        found: &mut Found,
    ) -> Result<()> {
        let (mut reach, mut candidates) = (settings.reach, self.candidates(&settings));
        let stored = self.structure.stored();
        let ranks_by_overlap = stored.is_sparse() && stored.metric() != Metric::L2;
        let mut width = settings.k.min(candidates);
        let (k, knobs, hidden) = (settings.k.min(candidates), settings.knobs, quest.hidden);
        loop {
            let mut found_all = false;
            found.hits.clear();
            if let Some(far) = reach {
                // A user who sets the structure's own settings wants to see what it does with them.
                let is_forced =
                    !knobs.0.is_empty() && self.structure_knobs().any(|knob| knobs.get(knob).is_some());
                let budget = if is_forced { Work::MAX } else { self.scan_work().max(LEAST_BUDGET) };
                scratch.top.reset(candidates);
                let outcome = scratch.searcher.search(
                    quest.query,
                    &Request { k: width, reach: far, knobs, budget, hidden },
                    &mut scratch.top,
                )?;
                found.work += outcome.work;
                found_all = outcome.found_all && ranks_by_overlap;
                if !outcome.answered || (scratch.top.unsorted().len() < k && !found_all) {
                    (reach, candidates) = (None, self.candidates(&settings));
                    continue;
                }
                found.hits.extend_from_slice(scratch.top.unsorted());
            } else {
                let Some(job) = quest.job else { return Ok(()) };
                let scan =
                    || scan::nearest_to(stored, quest.query, candidates + hidden.len(), Some(knobs), job);
                found.hits = quest.scanned.take().map_or_else(scan, Ok)?;
                found.hits.retain(|hit| !hidden.contains(&hit.row()));
                found.hits.truncate(candidates);
                found.work += self.scan_work();
            }
            let were_all = found.hits.len() < candidates || candidates == self.count();
            let were_enough = scratch.rescorer.rescore(quest.query, k, knobs, found) || were_all;
            // A row with no term in common costs 0, so hits that cost no less show that better ones were missed.
            let is_beaten = |last: &Hit| last.cost() > 0.0 || (last.cost() == 0.0 && !found_all);
            if ranks_by_overlap && reach.is_some() && found.hits.last().is_some_and(is_beaten) {
                reach = None;
                continue;
            }
            if were_enough {
                found.is_answered = true;
                return self.order.to_rows(&mut found.hits);
            }
            candidates = candidates.saturating_mul(WIDENING).min(self.count());
            width = k.max(candidates / 8);
        }
    }

    fn lease(&self) -> Lease<'_> {
        // Never waiting for the lock means that a `fork` while another thread holds it does no harm.
        Lease { cascade: self, scratch: self.idle.try_lock().ok().and_then(|mut idle| idle.pop()) }
    }
}

/// Scratch that returns to its cascade when dropped.
struct Lease<'a> {
    cascade: &'a Cascade,
    scratch: Option<Scratch>,
}

impl Lease<'_> {
    fn scratch(&mut self) -> &mut Scratch {
        let Cascade { structure, rescoring, .. } = self.cascade;
        self.scratch.get_or_insert_with(|| Scratch {
            searcher: structure.clone().searcher(),
            rescorer: Rescorer::new(&**structure, rescoring),
            top: Top::new(1),
        })
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Ok(mut idle) = self.cascade.idle.try_lock() {
            idle.extend(self.scratch.take());
        }
    }
}
