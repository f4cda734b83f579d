//! Taking queries through the structure or a scan, and then through the later stages.

use anear_vectors::scan::{self, Wanted};
use anear_vectors::{Chosen, Hit, Job, Knob, Knobs, Metric, Result, Row, Rows, Values, Vector};

use super::scope::Allowed;
use super::scratch::{Lease, Scratch};
use super::{Cascade, Scope};
use crate::{CALIBRATED_K, Request, Work};

/// How many hits of the first stage are rescored.
pub const CANDIDATES: Knob = Knob { name: "candidates", values: Values::Count };
/// A structure may always do this much: below it, a scan saves nothing worth having.
const LEAST_BUDGET: Work = 1 << 19;
/// Candidates that the first stage could not tell apart are sought again, this many times as many.
const WIDENING: usize = 16;
const WARY_WIDENING: usize = 4;
const QUERIES_PER_TASK: usize = 16;
/// A structure's work grows about by this power of the dilution.
const DILUTED_WORK: f32 = 0.85;
/// Deleted rows alone never dilute an index this much.
const FILTERED: f32 = 1.5;
/// A search is repeated if the allowed rows near its query were this many times rarer than it expected.
const MOST_SURPRISE: f32 = 1.6;

/// How hard to search.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings<'a> {
    /// How many hits to return.
    pub k: usize,
    /// The structure's reach, or `None` to scan the first stage.
    pub reach: Option<f32>,
    /// How many hits of the first stage are rescored.
    pub candidates: usize,
    /// The settings that the user gave.
    pub knobs: Knobs<'a>,
    /// What these settings come to on all rows. Without it, no scan takes a shortcut.
    pub expected: Option<Expected>,
    /// Whether the neighbours may be unlike those that were measured, as when a filter leaves only far rows. A coarse
    /// first stage then gets more candidates for as long as its last ones turn out best.
    pub is_wary: bool,
}

/// What a search was measured to do.
#[derive(Clone, Copy, Debug)]
pub struct Expected {
    /// What it costs.
    pub work: Work,
    /// The share of the neighbours that it misses.
    pub missed: f32,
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

/// A query on its way.
struct Quest<'a> {
    query: Vector<'a>,
    allowed: &'a Allowed,
    /// The places that it does not see.
    hidden: &'a [u32],
    cutoff: f32,
    /// The first stage's best, if a scan for a whole batch has found them.
    scanned: Option<Vec<Hit>>,
    /// Without a job to scan with, a query that needs a full scan is left unanswered.
    job: Option<&'a Job<'a>>,
}

impl Cascade {
    /// Searches one query, from which no rows are hidden.
    pub fn search(&self, query: Vector, settings: &Settings, scope: Scope, job: &Job) -> Result<Found> {
        let (allowed, mut found) = (&self.allowed(scope)?, Found::default());
        let quest =
            Quest { query, allowed, hidden: &[], cutoff: scope.cutoff(0), scanned: None, job: Some(job) };
        self.answer(Lease::new(self).scratch(), quest, *settings, &mut found)?;
        Ok(found)
    }

    /// Searches many queries, with the same results as one at a time.
    pub fn search_batch(
        &self,
        queries: &dyn Rows,
        settings: &Settings,
        scope: Scope,
        job: &Job,
    ) -> Result<Vec<Found>> {
        let placed = |rows: &Vec<u32>| {
            self.order.places().map(|places| rows.iter().map(|&row| places.of(row)).collect())
        };
        let (hidden, allowed) =
            (scope.hidden.iter().map(placed).collect::<Result<Vec<Vec<u32>>>>()?, &self.allowed(scope)?);
        let (mut all, alone) = (vec![Found::default(); queries.count()], job.alone());
        let start = || (Lease::new(self), Row::default());
        let answer =
            |(lease, query): &mut (Lease, Row), at: usize, scanned: Option<Vec<Hit>>, found: &mut Found| {
                alone.report(0.0)?;
                queries.fetch(at, query);
                let (hidden, job) =
                    (hidden.get(at).map_or(&[][..], Vec::as_slice), scanned.as_ref().map(|_| &alone));
                let settings = Settings { reach: settings.reach.filter(|_| scanned.is_none()), ..*settings };
                let quest =
                    Quest { query: query.view(), allowed, hidden, cutoff: scope.cutoff(at), scanned, job };
                self.answer(lease.scratch(), quest, settings, found)
            };
        if settings.reach.is_some() || self.screen_work(settings, allowed).is_some() {
            job.run(all.chunks_mut(QUERIES_PER_TASK).enumerate(), start, |state, (task, part)| {
                (task * QUERIES_PER_TASK..)
                    .zip(part)
                    .try_for_each(|(at, found)| answer(state, at, None, found))
            })?;
        }
        // One scan serves all that are still open.
        let (open, answers): (Vec<u32>, Vec<_>) =
            (0..).zip(&mut all).filter(|(_, found)| !found.is_answered).unzip();
        if open.is_empty() {
            return Ok(all);
        }
        let keep = self.candidates(settings) + hidden.iter().map(Vec::len).max().unwrap_or(0);
        let (chosen, wanted) = (
            Chosen { source: queries, rows: &open },
            Wanted { haste: Some(settings.knobs), ..Wanted::best(keep) },
        );
        let scanned = allowed.scan(self.structure.stored(), wanted, |rows, wanted| {
            scan::nearest(rows, &chosen, wanted, job)
        })?;
        let mut open: Vec<_> = open.into_iter().zip(scanned).zip(answers).collect();
        job.run(open.chunks_mut(QUERIES_PER_TASK), start, |state, open| {
            open.iter_mut().try_for_each(|((at, hits), found)| {
                answer(state, *at as usize, Some(std::mem::take(hits)), found)
            })
        })?;
        Ok(all)
    }

    /// For each of `queries`, the best `k` of all rows in `scope` by the last stage.
    pub fn exact(&self, queries: &dyn Rows, k: usize, scope: Scope, job: &Job) -> Result<Vec<Vec<Hit>>> {
        let scan = |rows: &dyn scan::Scored, wanted: Wanted| scan::nearest(rows, queries, wanted, job);
        let mut found = self.allowed(scope)?.scan(self.last_stage(), Wanted::best(k), scan)?;
        found.iter_mut().try_for_each(|hits| self.order.to_rows(hits))?;
        Ok(found)
    }

    fn allowed(&self, scope: Scope) -> Result<Allowed> {
        Allowed::new(scope.among, &self.order, self.count())
    }

    fn candidates(&self, settings: &Settings) -> usize {
        let wanted = if self.rescores() { settings.candidates.max(settings.k) } else { settings.k };
        wanted.min(self.count())
    }

    /// What a scan through the screen costs, if that is the way to scan. A whole structure that gave up has met a hard
    /// query, which the screen would spare little, and a batch scans faster by products.
    fn screen_work(&self, settings: &Settings, allowed: &Allowed) -> Option<Work> {
        let suits = self.dial().is_none() || (allowed.dilution() > FILTERED && settings.reach.is_some());
        self.screen.as_ref().filter(|_| suits && settings.expected.is_some())?.work(allowed)
    }

    fn answer(
        &self,
        scratch: &mut Scratch,
        mut quest: Quest,
        settings: Settings,
        found: &mut Found,
    ) -> Result<()> {
        let (mut reach, mut candidates) = (settings.reach, self.candidates(&settings));
        let (k, mut width) = (settings.k.min(candidates), settings.k.min(candidates));
        loop {
            let mut found_all = false;
            if let Some(far) = reach {
                let request = Request {
                    knobs: settings.knobs,
                    hidden: quest.hidden,
                    cutoff: quest.cutoff,
                    ..Request::new(width, far)
                };
                match self.walk(scratch, &quest, request, (&settings, candidates), found)? {
                    Some(all) => found_all = all,
                    None => (reach, candidates) = (None, self.candidates(&settings)),
                }
            }
            if reach.is_none() && !self.scan(scratch, &mut quest, (&settings, candidates), found)? {
                return Ok(());
            }
            let were_all = found.hits.len() < candidates || candidates == self.count();
            let is_coarse = || {
                self.rescores()
                    && !self.structure.stored().encoding().recipe.is_fine()
                    && !self.structure.stored().is_sparse()
            };
            let late = if settings.is_wary && !were_all && is_coarse() {
                late_rows(&mut found.hits, k)
            } else {
                Vec::new()
            };
            let were_enough = scratch.rescorer.rescore(quest.query, k, settings.knobs, found) || were_all;
            if reach.is_some() && self.missed_unrelated(&found.hits, found_all) {
                reach = None;
            } else if reach.is_none()
                && !were_all
                && self.is_cut()
                && self.missed_unrelated(&found.hits, false)
            {
                candidates = self.count();
            } else if !late.is_empty()
                && found.hits.iter().filter(|hit| late.binary_search(&hit.row()).is_ok()).count()
                    >= k.div_ceil(CALIBRATED_K)
            {
                candidates = candidates.saturating_mul(WARY_WIDENING).min(self.count());
                width = k.max(candidates / 8);
            } else if were_enough {
                found.is_answered = true;
                return self.order.to_rows(&mut found.hits);
            } else {
                candidates = candidates.saturating_mul(WIDENING).min(self.count());
                width = k.max(candidates / 8);
            }
        }
    }

    /// Has the structure find the candidates, unless a scan is the better way. Says whether they are all that matter.
    fn walk(
        &self,
        Scratch { searcher, top, .. }: &mut Scratch,
        &Quest { query, allowed, .. }: &Quest,
        mut request: Request,
        (settings, candidates): (&Settings, usize),
        found: &mut Found,
    ) -> Result<Option<bool>> {
        let scan_work = self
            .screen_work(settings, allowed)
            .unwrap_or_else(|| allowed.scan_work(self.structure.stored(), true).0);
        // The estimate of a diluted search is rough, and giving up near its end would waste it.
        let budget = (scan_work * if allowed.dilution() > FILTERED { 2 } else { 1 }).max(LEAST_BUDGET);
        let needed = if request.cutoff < f32::INFINITY { 1 } else { settings.k.min(candidates) };
        let (mut dilution, is_forced) = (allowed.dilution(), self.is_forced_by(request.knobs));
        loop {
            let expected = || {
                settings.expected.map_or(0.0, |expected| expected.work as f32) * dilution.powf(DILUTED_WORK)
            };
            if dilution > FILTERED && !is_forced && expected() > scan_work as f32 {
                return Ok(None);
            }
            (request.dilution, request.budget) = (dilution, if is_forced { Work::MAX } else { budget });
            top.reset(candidates);
            allowed.among.iter().for_each(|among| top.restrict(among));
            let outcome = searcher.search(query, &request, top)?;
            found.work += outcome.work;
            let found_all = outcome.found_all && self.ranks_by_overlap();
            let (kept, refused) = (top.unsorted().len(), allowed.among.as_ref().map_or(0, |_| top.refused()));
            let (is_short, met) = (kept < needed && !found_all, (kept + refused) as f32 / kept.max(1) as f32);
            if outcome.answered
                && refused > 0
                && !found_all
                && (is_short || met > MOST_SURPRISE * dilution)
                && dilution < self.count() as f32
            {
                dilution = met.max(2.0 * dilution);
                continue;
            }
            found.hits.clear();
            found.hits.extend_from_slice(top.unsorted());
            return Ok((outcome.answered && !is_short).then_some(found_all));
        }
    }

    /// Finds the candidates by a scan, or returns false if that is left to the batch.
    fn scan(
        &self,
        scratch: &mut Scratch,
        quest: &mut Quest,
        (settings, candidates): (&Settings, usize),
        found: &mut Found,
    ) -> Result<bool> {
        let (stored, query, allowed, hidden) =
            (self.structure.stored(), quest.query, quest.allowed, quest.hidden);
        if let (Some(work), Some(screen), Some(expected)) =
            (self.screen_work(settings, allowed), &self.screen, settings.expected)
        {
            scratch.top.reset(candidates);
            scratch.top.limit(quest.cutoff);
            scratch.screener.get_or_insert_with(|| screen.screener(stored)).scan(
                screen,
                query,
                allowed,
                expected.missed,
                &mut scratch.top,
            )?;
            (found.hits, found.work) = (scratch.top.unsorted().to_vec(), found.work + work);
            return Ok(true);
        }
        let Some(job) = quest.job else { return Ok(false) };
        let wanted = Wanted { haste: Some(settings.knobs), ..Wanted::best(candidates + hidden.len()) };
        let scan = || {
            allowed.scan(stored, wanted, |rows, wanted| Ok(vec![scan::nearest_to(rows, query, wanted, job)?]))
        };
        found.hits = quest.scanned.take().map_or_else(|| scan().map(|mut found| found.remove(0)), Ok)?;
        found.hits.retain(|hit| !hidden.contains(&hit.row()));
        found.hits.truncate(candidates);
        found.work += allowed.scan_work(stored, true).0;
        Ok(true)
    }

    fn ranks_by_overlap(&self) -> bool {
        let stored = self.structure.stored();
        stored.is_sparse() && stored.metric() != Metric::L2
    }

    /// Whether a later stage has entries that the first lacks.
    fn is_cut(&self) -> bool {
        self.structure.stored().encoding().mass.is_some() && !self.rescoring.is_empty()
    }

    /// A sparse row with no term in common costs 0, so hits that cost no less show that better ones were missed.
    fn missed_unrelated(&self, hits: &[Hit], found_all: bool) -> bool {
        self.ranks_by_overlap()
            && hits.last().is_some_and(|last| last.cost() > 0.0 || (last.cost() == 0.0 && !found_all))
    }
}

/// The rows of the worse half of the `hits` beyond the best `k`, in rising order.
fn late_rows(hits: &mut [Hit], k: usize) -> Vec<u32> {
    hits.sort_unstable();
    let mut rows: Vec<u32> = hits.iter().skip((k + hits.len()) / 2).map(|hit| hit.row()).collect();
    rows.sort_unstable();
    rows
}
