//! Taking one query through the structure or a scan, and then through the later stages.

use anear_vectors::scan::{self, Wanted};
use anear_vectors::{Hit, Job, Metric, Result, Rows, Vector};

use super::scope::Allowed;
use super::scratch::Scratch;
use super::screen::Screen;
use super::{Cascade, Found, Settings};
use crate::{CALIBRATED_K, Request, Work};

/// A structure may always do this much: below it, a scan saves nothing worth having.
const LEAST_BUDGET: Work = 1 << 19;
/// However little a screened scan costs, a structure may do this many times its usual work for each so many neighbours.
const PATIENT_WORK: Work = 16;
const DEEPEST_CALIBRATED: usize = 100;
/// Candidates that the first stage could not tell apart are sought again, this many times as many.
const CROWD_WIDENING: usize = 16;
const WARY_WIDENING: usize = 4;
/// A structure's work grows about by this power of the dilution.
const DILUTED_WORK: f32 = 0.85;
/// Deleted rows alone never dilute an index this much.
const FILTERED: f32 = 1.5;
/// A search is repeated if the allowed rows near its query were this many times rarer than it expected.
const MOST_SURPRISE: f32 = 1.6;

/// Costs leap if they rise this many times as much in one doubling of the rank as in the two before. Fewer hits cannot tell.
const GAP: f32 = 2.0;
const LEAST_GAP_RANK: usize = 16;
/// Each search for a remote query goes as deep as one for this many times the neighbours of the last.
const REMOTE_DEEPENING: usize = 6;
/// Where each candidate costs a read, it takes only this many times as many.
const REMOTE_READING: usize = 2;

/// A query on its way.
pub(super) struct Quest<'a> {
    pub cascade: &'a Cascade,
    pub query: Vector<'a>,
    pub settings: Settings<'a>,
    pub allowed: &'a Allowed,
    /// The places that it does not see.
    pub hidden: &'a [u32],
    pub cutoff: f32,
    /// The first stage's best, if a scan for a whole batch has found them.
    pub scanned: Option<Vec<Hit>>,
    /// Without a job to scan with, a query that needs a full scan is left unanswered.
    pub job: Option<&'a Job<'a>>,
}

impl Cascade {
    /// The screen, if that is the way to scan, and what that costs.
    pub(super) fn screen_for(&self, settings: &Settings, allowed: &Allowed) -> Option<(&Screen, Work)> {
        let suits = self.dial().is_none() || settings.reach.is_some();
        let screen = self.screen.as_ref().filter(|_| suits && settings.expected.is_some())?;
        Some((screen, screen.work(allowed)))
    }
}

impl Quest<'_> {
    pub fn answer(mut self, scratch: &mut Scratch, found: &mut Found) -> Result<()> {
        let (cascade, usual) = (self.cascade, self.cascade.candidates(&self.settings));
        let (k, mut reach, mut candidates) = (self.settings.k.min(usual), self.settings.reach, usual);
        let (mut depth, mut shallower) = (k, Vec::new());
        loop {
            let mut found_all = false;
            if let Some(far) = reach {
                let width = if candidates == usual { k } else { depth.max(candidates / 8) };
                match self.walk(scratch, Request::new(width, far), candidates, found)? {
                    Some(all) => found_all = all,
                    None => {
                        let deepened = if depth > k && self.is_coarse() { candidates } else { 0 };
                        (reach, candidates) = (None, deepened.max(cascade.scanned_candidates(&self.settings)))
                    }
                }
            }
            if reach.is_none() && !self.scan(scratch, candidates, found)? {
                return Ok(());
            }
            let can_widen = found.hits.len() >= candidates && candidates < cascade.count();
            let late = if can_widen && self.settings.is_wary && self.is_coarse() {
                late_rows(&mut found.hits, k)
            } else {
                Vec::new()
            };
            let known = usize::from(reach.is_some() && cascade.structure.second_stage().is_some());
            let is_in_crowd = !scratch.rescorer.rescore(self.query, (k, known), &self.settings, found)?;
            let missed_unrelated = self.missed_unrelated(&found.hits, found_all);
            if missed_unrelated && reach.take().is_some() {
                continue;
            }
            let late_winners = found.hits.iter().filter(|hit| late.binary_search(&hit.row()).is_ok());
            let widening = if missed_unrelated && self.first_stage_is_cut() {
                usize::MAX
            } else if !late.is_empty() && late_winners.count() >= k.div_ceil(CALIBRATED_K) {
                WARY_WIDENING
            } else if is_in_crowd {
                CROWD_WIDENING
            } else if (reach.is_some() || self.is_coarse())
                && self.is_remote(&found.hits)
                && !self.agree(&shallower, &found.hits)
            {
                // Two searches that differ show that the structure is lost here, and a screen never is.
                if !shallower.is_empty() && cascade.screen_for(&self.settings, self.allowed).is_some() {
                    (reach, candidates) = (None, usual);
                    continue;
                }
                shallower.clone_from(&found.hits);
                depth = depth.saturating_mul(REMOTE_DEEPENING);
                if cascade.last_stage().on_disk().is_some() { REMOTE_READING } else { REMOTE_DEEPENING }
            } else {
                1
            };
            if widening == 1 || !can_widen {
                found.is_answered = true;
                found.passed.iter_mut().try_for_each(|hits| cascade.order.to_rows(hits))?;
                return cascade.order.to_rows(&mut found.hits);
            }
            candidates = candidates.saturating_mul(widening).min(cascade.count());
        }
    }

    /// See [`Settings::familiar`]. A filter makes every query's hits remote, and has its own remedies.
    fn is_remote(&self, hits: &[Hit]) -> bool {
        let is_beyond = |(familiar, best): (_, &Hit)| {
            self.cascade.strangeness(self.query, best.cost().min(self.cutoff)).exceeds(familiar)
        };
        let is_unfiltered = self.allowed.dilution() <= FILTERED;
        self.settings
            .familiar
            .zip(hits.first())
            .is_some_and(|known| (is_unfiltered && is_beyond(known)) || self.cross_a_gap(hits))
    }

    /// Whether the costs of `hits` leap at a rank deeper than was measured. Those past the leap lie in other clusters, to which
    /// the query is remote.
    fn cross_a_gap(&self, hits: &[Hit]) -> bool {
        let (useful, cost) = (hits.partition_point(|hit| hit.cost() <= self.cutoff), |rank: usize| {
            hits[rank - 1].cost().min(self.cutoff)
        });
        let is_deep = |&rank: &usize| {
            rank >= LEAST_GAP_RANK && rank as f32 * self.allowed.dilution() > DEEPEST_CALIBRATED as f32
        };
        let mut ranks = std::iter::successors(Some(hits.len().min(useful + 1)), |rank| Some(rank / 2))
            .take_while(is_deep);
        ranks.any(|rank| cost(rank) - cost(rank / 2) > GAP * (cost(rank / 2) - cost(rank / 8)))
    }

    /// Whether a `shallower` search missed no more of the `hits` than a search may.
    fn agree(&self, shallower: &[Hit], hits: &[Hit]) -> bool {
        let may_miss =
            2.0 * self.settings.expected.map_or(0.0, |expected| expected.missed) * hits.len() as f32;
        // A row that ties with its last is no better than that.
        let last = shallower.last().map_or(f32::INFINITY, |last| last.cost());
        let missed = hits.iter().filter(|hit| hit.cost() < last && shallower.binary_search(hit).is_err());
        !shallower.is_empty() && missed.count() as f32 <= may_miss
    }

    /// Has the structure find the candidates, unless a scan is the better way. Says whether they are all that matter.
    fn walk(
        &self,
        Scratch { searcher, top, .. }: &mut Scratch,
        request: Request,
        candidates: usize,
        found: &mut Found,
    ) -> Result<Option<bool>> {
        let Self { cascade, ref settings, allowed, hidden, cutoff, .. } = *self;
        let plain_scan = || allowed.scan_work(cascade.structure.stored(), true).0;
        let scan_work = cascade.screen_for(settings, allowed).map_or_else(plain_scan, |(_, work)| work);
        let is_forced = cascade.is_forced_by(settings.knobs);
        // The estimate of a diluted search is rough, and giving up near its end would waste it.
        let usual = settings.expected.map_or(0, |expected| expected.work)
            * request.k.div_ceil(DEEPEST_CALIBRATED) as Work;
        let patient = if allowed.dilution() > FILTERED {
            0
        } else {
            usual.saturating_mul(PATIENT_WORK).min(plain_scan()).min(scan_work.saturating_mul(4))
        };
        let budget = if is_forced {
            Work::MAX
        } else {
            (scan_work * if allowed.among.is_some() { 2 } else { 1 }).max(patient).max(LEAST_BUDGET)
        };
        let mut request = Request {
            knobs: settings.knobs,
            hidden,
            cutoff,
            budget,
            dilution: allowed.dilution(),
            ..request
        };
        let needed = if cutoff < f32::INFINITY { 1 } else { settings.k.min(candidates) };
        loop {
            let dilution = request.dilution;
            let expected = || {
                settings.expected.map_or(0.0, |expected| expected.work as f32) * dilution.powf(DILUTED_WORK)
            };
            if dilution > FILTERED && !is_forced && expected() > scan_work as f32 {
                return Ok(None);
            }
            top.reset(candidates);
            allowed.among.iter().for_each(|among| top.restrict(among));
            let outcome = searcher.search(self.query, &request, top)?;
            (found.work, found.scored) = (found.work + outcome.work, found.scored + outcome.scored);
            found.reads += outcome.reads;
            let found_all = outcome.found_all && self.ranks_by_overlap();
            let (kept, refused) = (top.unsorted().len(), allowed.among.as_ref().map_or(0, |_| top.refused()));
            let (is_short, met) = (kept < needed && !found_all, (kept + refused) as f32 / kept.max(1) as f32);
            let can_deepen =
                outcome.answered && refused > 0 && !found_all && dilution < cascade.count() as f32;
            if can_deepen && (is_short || met > MOST_SURPRISE * dilution) {
                request.dilution = met.max(2.0 * dilution);
                continue;
            }
            found.hits.clear();
            found.hits.extend_from_slice(top.unsorted());
            return Ok((outcome.answered && !is_short).then_some(found_all));
        }
    }

    /// Finds the candidates by a scan, or returns false if that is left to the batch.
    fn scan(
        &mut self,
        Scratch { screener, top, .. }: &mut Scratch,
        candidates: usize,
        found: &mut Found,
    ) -> Result<bool> {
        let Self { cascade, query, settings, allowed, hidden, .. } = *self;
        let stored = cascade.structure.stored();
        if let Some(((screen, work), expected)) =
            cascade.screen_for(&settings, allowed).zip(settings.expected)
        {
            top.reset(candidates);
            top.limit(self.cutoff);
            screener.get_or_insert_with(|| screen.screener(stored)).scan(
                screen,
                query,
                allowed,
                expected.missed,
                top,
            )?;
            (found.hits, found.work) = (top.unsorted().to_vec(), found.work + work);
            found.scored += allowed.count();
            return Ok(true);
        }
        let Some(job) = self.job else { return Ok(false) };
        let wanted = Wanted { haste: Some(settings.knobs), ..Wanted::best(candidates + hidden.len()) };
        let scan = || {
            allowed.scan(stored, wanted, |rows, wanted| Ok(vec![scan::nearest_to(rows, query, wanted, job)?]))
        };
        found.hits = self.scanned.take().map_or_else(|| scan().map(|mut found| found.remove(0)), Ok)?;
        found.hits.retain(|hit| !hidden.contains(&hit.row()));
        found.hits.truncate(candidates);
        found.work += allowed.scan_work(stored, true).0;
        found.scored += allowed.count();
        Ok(true)
    }

    /// Whether more candidates can make up for errors of the first stage.
    fn is_coarse(&self) -> bool {
        let stored = || self.cascade.structure.stored();
        self.cascade.rescores() && !stored().encoding().recipe.is_fine() && !stored().is_sparse()
    }

    /// Whether a later stage has entries that the first lacks.
    fn first_stage_is_cut(&self) -> bool {
        self.cascade.structure.stored().encoding().mass.is_some() && self.cascade.stages.len() > 1
    }

    fn ranks_by_overlap(&self) -> bool {
        let stored = self.cascade.structure.stored();
        stored.is_sparse() && stored.metric() != Metric::L2
    }

    /// A sparse row with no term in common costs 0, so hits that cost no less show that better ones were missed.
    fn missed_unrelated(&self, hits: &[Hit], found_all: bool) -> bool {
        hits.last().is_some_and(|last| last.cost() > 0.0 || (last.cost() == 0.0 && !found_all))
            && self.ranks_by_overlap()
    }
}

/// The rows of the worse half of the `hits` beyond the best `k`, in rising order.
fn late_rows(hits: &mut [Hit], k: usize) -> Vec<u32> {
    hits.sort_unstable();
    let mut rows: Vec<u32> = hits.iter().skip((k + hits.len()) / 2).map(|hit| hit.row()).collect();
    rows.sort_unstable();
    rows
}
