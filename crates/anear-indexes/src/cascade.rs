//! A structure finds candidates, and each further stage rescores fewer of them more precisely.

use std::sync::{Arc, Mutex};

use anear_vectors::encode::{Codes, Encoded};
use anear_vectors::scan::{self, RowScorer};
use anear_vectors::store::Sections;
use anear_vectors::{Chosen, Hit, Job, Metric, Result, Rows, Top};

use crate::{Dial, Request, Searcher, Spec, Structure, Work};

/// What scanning a row costs beyond its bytes, and what fetching one from anywhere does.
const SCAN_OVERHEAD: Work = 128;
const FETCH_OVERHEAD: Work = 512;
/// A structure may always do this much: below it, a scan saves nothing worth having.
const LEAST_BUDGET: Work = 1 << 19;
/// Candidates that the first stage could not tell apart are sought again, this many times as many.
const WIDENING: usize = 16;
const QUERIES_PER_TASK: usize = 16;
const ROWS_PREFETCHED: usize = 5;

/// How hard to search.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How many hits to return.
    pub k: usize,
    /// The structure's reach, or `None` to scan the first stage.
    pub reach: Option<f32>,
    /// How many hits of the first stage are rescored.
    pub candidates: usize,
}

/// One query's answer.
#[derive(Clone, Debug, Default)]
pub struct Found {
    /// Best first, at the last stage's costs.
    pub hits: Vec<Hit>,
    /// What finding them cost.
    pub work: Work,
}

/// A built [`Spec`].
pub struct Cascade {
    structure: Arc<dyn Structure>,
    rescoring: Vec<Encoded>,
    idle: Mutex<Vec<Scratch>>,
}

struct Scratch {
    searcher: Box<dyn Searcher>,
    scorers: Vec<(Box<dyn RowScorer>, bool)>,
    top: Top,
}

impl Cascade {
    /// Encodes `rows` for every stage, and builds the structure.
    pub fn build(spec: &Spec, rows: &dyn Rows, metric: Metric, job: &Job) -> Result<Self> {
        let first = Encoded::build(&spec.first, rows, metric, None, job)?;
        let mut cascade = Self::over(spec.structure.build(rows, first, job)?);
        for encoding in &spec.rescoring {
            cascade.rescoring.push(Encoded::build(
                encoding,
                rows,
                metric,
                Some(cascade.most_precise()),
                job,
            )?);
        }
        Ok(cascade)
    }

    /// Reads what [`save`](Self::save) wrote, given the rows' count, dimension and metric.
    pub fn load(spec: &Spec, sections: &Sections, shape: (usize, usize, Metric)) -> Result<Self> {
        let stage = sections.folder("stage/0");
        let codes = |bytes| spec.structure.codes(&stage, shape.0, bytes);
        let first = Encoded::load(&spec.first, &stage, shape, None, codes)?;
        let mut cascade = Self::over(spec.structure.load(&sections.folder("structure"), first)?);
        for (at, encoding) in (1..).zip(&spec.rescoring) {
            let stage = sections.folder(&format!("stage/{at}"));
            let codes = |bytes| Ok(Codes::packed(stage.bytes("rows", shape.0, bytes)?, bytes));
            cascade.rescoring.push(Encoded::load(
                encoding,
                &stage,
                shape,
                Some(cascade.most_precise()),
                codes,
            )?);
        }
        Ok(cascade)
    }

    fn over(structure: Arc<dyn Structure>) -> Self {
        Self { structure, rescoring: Vec::new(), idle: Mutex::default() }
    }

    /// All that it holds. Large sections are shared, not copied.
    pub fn save(&self) -> Sections {
        let sections = Sections::default().with_folder("structure", self.structure.save());
        (0..)
            .zip(self.stages())
            .fold(sections, |all, (at, stage)| all.with_folder(&format!("stage/{at}"), stage.save()))
    }

    /// Its spec, with every option resolved.
    pub fn spec(&self) -> Spec {
        Spec {
            structure: self.structure.recipe(),
            first: self.structure.stored().encoding().clone(),
            rescoring: self.rescoring.iter().map(|stage| stage.encoding().clone()).collect(),
        }
    }

    /// The structure's dial.
    pub fn dial(&self) -> Option<Dial> {
        self.structure.dial()
    }

    /// Every stage, first to last.
    pub fn stages(&self) -> impl Iterator<Item = &Encoded> {
        std::iter::once(self.structure.stored()).chain(&self.rescoring)
    }

    /// The last stage, whose costs searches report.
    pub fn most_precise(&self) -> &Encoded {
        self.rescoring.last().unwrap_or(self.structure.stored())
    }

    /// What scanning the first stage costs one query.
    pub fn scan_work(&self) -> Work {
        let first = self.structure.stored();
        first.count() as Work * (first.bytes_read() as Work + SCAN_OVERHEAD)
    }

    /// Searches one query.
    pub fn search(&self, query: &[f32], settings: &Settings, job: &Job) -> Result<Found> {
        let mut lease = self.lease();
        let scratch = lease.scratch();
        let found = self.walk(scratch, query, settings, &[])?;
        if found.hits.is_empty() {
            self.scan(scratch, query, (*settings, &[]), found, job)
        } else {
            Ok(found)
        }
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
        let hidden_from = |query: usize| hidden.get(query).map_or(&[][..], Vec::as_slice);
        let mut all = vec![Found::default(); queries.count()];
        let start = || (self.lease(), queries.buffer());
        if settings.reach.is_some() {
            job.run(all.chunks_mut(QUERIES_PER_TASK).enumerate(), start, |(lease, query), (task, part)| {
                (task * QUERIES_PER_TASK..).zip(part).try_for_each(|(at, found)| {
                    queries.read(at, query);
                    *found = self.walk(lease.scratch(), query, settings, hidden_from(at))?;
                    Ok(())
                })
            })?;
        }
        let (open, mut answers): (Vec<u32>, Vec<_>) =
            (0..).zip(&mut all).filter(|(_, found)| found.hits.is_empty()).unzip();
        let (candidates, most_hidden) =
            (self.candidates(settings), hidden.iter().map(Vec::len).max().unwrap_or(0));
        let chosen = Chosen { source: queries, rows: &open };
        let mut scanned = scan::nearest(self.structure.stored(), &chosen, candidates + most_hidden, job)?;
        let tasks = open
            .chunks(QUERIES_PER_TASK)
            .zip(scanned.chunks_mut(QUERIES_PER_TASK))
            .zip(answers.chunks_mut(QUERIES_PER_TASK));
        let alone = job.alone();
        job.run(tasks, start, |(lease, query), ((open, scanned), answers)| {
            for ((&at, hits), found) in open.iter().zip(scanned).zip(answers) {
                queries.read(at as usize, query);
                let scanned = Found { hits: std::mem::take(hits), work: found.work };
                **found = self.scan(
                    lease.scratch(),
                    query,
                    (*settings, hidden_from(at as usize)),
                    scanned,
                    &alone,
                )?;
            }
            Ok(())
        })?;
        Ok(all)
    }

    fn candidates(&self, settings: &Settings) -> usize {
        let wanted = if self.rescoring.is_empty() { settings.k } else { settings.candidates.max(settings.k) };
        wanted.min(self.structure.stored().count())
    }

    /// Searches through the structure. No hits mean that the query needs a scan.
    fn walk(
        &self,
        scratch: &mut Scratch,
        query: &[f32],
        settings: &Settings,
        hidden: &[u32],
    ) -> Result<Found> {
        let (mut candidates, mut found) = (self.candidates(settings), Found::default());
        let Some(reach) = settings.reach else { return Ok(found) };
        let request = Request {
            k: settings.k.min(candidates),
            reach,
            budget: self.scan_work().max(LEAST_BUDGET),
            hidden,
        };
        loop {
            scratch.top.reset(candidates);
            let outcome = scratch.searcher.search(query, &request, &mut scratch.top)?;
            let hits = scratch.top.sorted();
            found.work += outcome.work;
            found.hits.clear();
            if !outcome.answered || hits.len() < request.k {
                return Ok(found);
            }
            let were_all = hits.len() < candidates;
            found.hits.extend_from_slice(hits);
            if self.rescore(scratch, query, settings.k, &mut found) || were_all {
                return Ok(found);
            }
            candidates = candidates.saturating_mul(WIDENING);
        }
    }

    /// Scans the first stage, unless `found` has that scan's hits already, and rescores.
    fn scan(
        &self,
        scratch: &mut Scratch,
        query: &[f32],
        (mut settings, hidden): (Settings, &[u32]),
        mut found: Found,
        job: &Job,
    ) -> Result<Found> {
        loop {
            let candidates = self.candidates(&settings);
            if found.hits.is_empty() {
                found.hits =
                    scan::nearest_to(self.structure.stored(), query, candidates + hidden.len(), job)?;
            }
            found.hits.retain(|hit| !hidden.contains(&hit.row()));
            found.hits.truncate(candidates);
            found.work += self.scan_work();
            if self.rescore(scratch, query, settings.k, &mut found)
                || candidates == self.structure.stored().count()
            {
                return Ok(found);
            }
            found.hits.clear();
            settings.candidates = candidates.saturating_mul(WIDENING);
        }
    }

    /// Leaves the best `k` by the last stage. Returns false if more candidates are needed, because these
    /// lie in a crowd of near-duplicates that the first stage's rounding put in no real order.
    fn rescore(&self, scratch: &mut Scratch, query: &[f32], k: usize, found: &mut Found) -> bool {
        let (hits, mut were_enough) = (&mut found.hits, true);
        for (at, (stage, (scorer, adds))) in self.rescoring.iter().zip(&mut scratch.scorers).enumerate() {
            hits.iter().take(ROWS_PREFETCHED).for_each(|hit| stage.prefetch(hit.row() as usize));
            scorer.prepare(query);
            let (margin_before, mut largest_change) = (margin(hits, k), 0f32);
            for slot in 0..hits.len() {
                if let Some(later) = hits.get(slot + ROWS_PREFETCHED) {
                    stage.prefetch(later.row() as usize);
                }
                let (row, before) = (hits[slot].row(), hits[slot].cost());
                let cost = scorer.cost(row as usize) + if *adds { before } else { 0.0 };
                (hits[slot], largest_change) =
                    (Hit::new(row, cost), largest_change.max((cost - before).abs()));
            }
            found.work += hits.len() as Work * (stage.bytes_read() as Work + FETCH_OVERHEAD);
            hits.sort_unstable();
            // A coarse first stage is always this unsure, and calibration has allowed for that.
            if at == 0 && self.structure.stored().encoder().scores_as_decoded() {
                were_enough = !(2.0 * largest_change > margin_before && margin(hits, k) > 0.0);
            }
            // Each stage narrows the candidates by the same factor.
            let (stages_left, ratio) = ((self.rescoring.len() - at) as f32, hits.len() as f32 / k as f32);
            let narrowed = || (k as f32 * ratio.powf(1.0 - stages_left.recip())).ceil() as usize;
            hits.truncate(if stages_left > 1.0 { narrowed() } else { k });
        }
        were_enough
    }

    fn lease(&self) -> Lease<'_> {
        // Never waiting for the lock means that a `fork` while another thread holds it does no harm.
        Lease { cascade: self, scratch: self.idle.try_lock().ok().and_then(|mut idle| idle.pop()) }
    }
}

/// How far the last of the sorted `hits` lies behind one that is well within the best `k`.
fn margin(hits: &[Hit], k: usize) -> f32 {
    hits.last().zip(hits.get(k / 3)).map_or(0.0, |(last, within)| last.cost() - within.cost())
}

/// Scratch that returns to its cascade when dropped.
struct Lease<'a> {
    cascade: &'a Cascade,
    scratch: Option<Scratch>,
}

impl Lease<'_> {
    fn scratch(&mut self) -> &mut Scratch {
        self.scratch.get_or_insert_with(|| Scratch {
            searcher: self.cascade.structure.clone().searcher(),
            scorers: self.cascade.rescoring.iter().map(Encoded::rescorer).collect(),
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
