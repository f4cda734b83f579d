//! Searching a cascade for one query or for a batch.

use anear_vectors::disk::Reads;
use anear_vectors::scan::{self, Wanted};
use anear_vectors::{Chosen, Hit, Job, Kind, Knob, Knobs, Result, Row, Rows, Values, Vector, ensure};

use super::quest::Quest;
use super::rescore::Rescorer;
use super::scope::Allowed;
use super::scratch::Lease;
use super::{Cascade, Scope, Strangeness};
use crate::Work;
use crate::structure::READ_WORK;

/// How many hits of the first stage are rescored.
pub const CANDIDATES: Knob = Knob { name: "candidates", values: Values::Count };
const QUERIES_PER_TASK: usize = 16;
/// A page that a walk reads is worth this many candidates of a scan.
const CANDIDATES_PER_READ: Work = 2;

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
    /// A dense query that is stranger in any way is unlike those that were measured. It is searched ever
    /// more deeply until that changes nothing.
    pub familiar: Option<Strangeness>,
    /// Whether the first stage's costs suffice, so that nothing is rescored.
    pub is_rough: bool,
    /// Whether to note [what each stage passed on](Found::passed).
    pub is_traced: bool,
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
    /// How many codes of rows that scored, however roughly.
    pub scored: usize,
    /// What it read from the disk.
    pub reads: Reads,
    /// If the search was traced, the candidates that each stage but the last passed on.
    pub passed: Vec<Vec<Hit>>,
    pub(super) is_answered: bool,
}

impl Cascade {
    /// Searches one query, from which no rows are hidden.
    pub fn search(&self, query: Vector, settings: &Settings, scope: Scope, job: &Job) -> Result<Found> {
        let (allowed, cutoff, mut found) = (&self.searchable(scope)?, scope.cutoff(0), Found::default());
        let quest = Quest {
            cascade: self,
            query,
            settings: *settings,
            allowed,
            hidden: &[],
            cutoff,
            scanned: None,
            job: Some(job),
        };
        quest.answer(Lease::new(self).scratch(), &mut found).map(|()| found)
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
            (scope.hidden.iter().map(placed).collect::<Result<Vec<Vec<u32>>>>()?, &self.searchable(scope)?);
        let (mut all, alone) = (vec![Found::default(); queries.count()], job.alone());
        let (start, candidates) = (|| (Lease::new(self), Row::default()), self.scanned_candidates(settings));
        let answer = |(lease, query): &mut (Lease, Row),
                      at: usize,
                      scanned: Option<Vec<Hit>>,
                      found: &mut Found| {
            alone.report(0.0)?;
            queries.fetch(at, query);
            let (hidden, job) =
                (hidden.get(at).map_or(&[][..], Vec::as_slice), scanned.as_ref().map(|_| &alone));
            let settings =
                if scanned.is_some() { Settings { reach: None, candidates, ..*settings } } else { *settings };
            let (query, cutoff) = (query.view(), scope.cutoff(at));
            Quest { cascade: self, query, settings, allowed, hidden, cutoff, scanned, job }
                .answer(lease.scratch(), found)
        };
        if settings.reach.is_some() || self.screen_for(settings, allowed).is_some() {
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
        let keep = candidates + hidden.iter().map(Vec::len).max().unwrap_or(0);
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

    /// At least the best `k` of some `rows` that were found elsewhere, by the last stage. Unless the search is `exact`, earlier
    /// stages narrow them first if they were asked to, or if that saves much and loses next to nothing.
    pub fn rerank(
        &self,
        query: Vector,
        rows: impl Iterator<Item = u32>,
        k: usize,
        exact: bool,
    ) -> Result<Vec<Hit>> {
        let (places, first, mut lease) = (self.order.places()?, self.structure.stored(), Lease::new(self));
        let mut found =
            Found { hits: rows.map(|row| Hit::new(places.of(row), 0.0)).collect(), ..Found::default() };
        let is_fine = first.kind() == Kind::Multi
            && self.stages.iter().all(|stage| stage.outline().encoding().recipe.is_fine());
        let narrows =
            !exact && found.hits.len() > 2 * k && (is_fine || !self.structure.recipe().is_searched());
        let skipped = if narrows { 0 } else { self.stages.len() - 1 };
        let rescorer = lease.scratch().rerankers[usize::from(narrows)]
            .get_or_insert_with(|| Rescorer::of_unscored(&self.stages[skipped..]));
        let k = if narrows { k } else { found.hits.len().max(1) };
        rescorer.rescore(query, (k, 0), &Settings::default(), &mut found)?;
        self.order.to_rows(&mut found.hits).map(|()| found.hits)
    }

    pub(super) fn allowed(&self, scope: Scope) -> Result<Allowed> {
        Allowed::new(scope.among, &self.order, self.count())
    }

    fn searchable(&self, scope: Scope) -> Result<Allowed> {
        ensure!(
            self.stages[0].in_memory().is_some(),
            Invalid,
            "{} can only be searched exactly",
            self.spec()
        );
        self.allowed(scope)
    }

    /// For a scan in place of the structure. One that scores by the second stage as it goes needs few candidates, but its reads tell how many.
    pub(super) fn scanned_candidates(&self, settings: &Settings) -> usize {
        let walk =
            settings.expected.filter(|_| settings.reach.is_some() && self.structure.second_stage().is_some());
        let read = walk.map_or(0, |walk| {
            (walk.work / READ_WORK * CANDIDATES_PER_READ) as usize + 2 * settings.k.min(self.count())
        });
        self.candidates(settings).max(read.min(self.count()))
    }

    pub(super) fn candidates(&self, settings: &Settings) -> usize {
        let wanted = if self.rescores() { settings.candidates.max(settings.k) } else { settings.k };
        wanted.min(self.count())
    }
}
