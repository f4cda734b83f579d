//! One query's scan of the nearest lists.

use std::sync::Arc;

use anear_vectors::scan::RowScorer;
use anear_vectors::{Hit, Job, Result, Rows, Runs, Top, Vector};

use super::{Ivf, spread};
use crate::route::{NPROBE, routing};
use crate::{Outcome, Request, Scope, Searcher, Work};

/// What turning to another list costs.
const LIST_OVERHEAD: Work = 2048;

/// A reach between two that were measured is rounded up, unless it is this near the lower.
const NEARLY_WHOLE: f32 = 0.05;

pub(super) struct IvfSearcher {
    ivf: Arc<Ivf>,
    scorer: Box<dyn RowScorer>,
    copy_scorer: Option<Box<dyn RowScorer>>,
    /// For hits that may not count.
    pending: Top,
    lifted: Vec<f32>,
    probed: Vec<u32>,
}

impl IvfSearcher {
    pub fn new(ivf: Arc<Ivf>) -> Self {
        let (scorer, copy_scorer) =
            (ivf.stored.scorer(), ivf.spilled.as_ref().map(|spilled| spilled.stored.scorer()));
        Self { scorer, copy_scorer, ivf, pending: Top::new(1), lifted: Vec::new(), probed: Vec::new() }
    }

    /// Offers `top` the rows that only have a copy in the `nearest` lists. Returns how many copies there are.
    fn offer_spilled(&mut self, query: Vector, nearest: &[Hit], request: &Request, top: &mut Top) -> usize {
        let Ivf { stored, lists, spilled, .. } = &*self.ivf;
        let Some((spilled, scorer)) = spilled.as_ref().zip(self.copy_scorer.as_mut()) else { return 0 };
        top.tighten();
        self.pending.reset(top.keep() + request.hidden.len());
        self.pending.limit(top.cutoff());
        top.among().into_iter().for_each(|among| self.pending.restrict(&spilled.among(among)));
        let copies = scan(&mut **scorer, query, (&spilled.lists, nearest), request, &mut self.pending);
        self.probed.clear();
        self.probed.extend(nearest.iter().map(|hit| hit.row()));
        self.probed.sort_unstable();
        for hit in self.pending.unsorted() {
            let home = spilled.home(hit.row());
            let is_new = self.probed.binary_search(&(lists.find(home as usize) as u32)).is_err();
            if is_new && (home as usize) < stored.count() && !request.hidden.contains(&home) {
                // A copy's remainder is another, so only a cost that will be taken again may stand.
                top.offer(
                    home,
                    if stored.is_in_blocks() { hit.cost() } else { self.scorer.cost(home as usize) },
                );
            }
        }
        copies
    }
}

/// Scans the `nearest` of some `lists`, and returns how many rows they have.
fn scan(
    scorer: &mut dyn RowScorer,
    query: Vector,
    (lists, nearest): (&Runs, &[Hit]),
    request: &Request,
    top: &mut Top,
) -> usize {
    let (mut runs, mut rows) =
        (nearest.iter().map(|hit| (hit.row() as usize, lists.get(hit.row() as usize))).peekable(), 0);
    runs.peek().inspect(|(list, first)| scorer.will_scan(*list, first.start));
    scorer.hasten(request.knobs);
    scorer.prepare(query);
    while let Some((_, run)) = runs.next() {
        runs.peek().inspect(|(list, next)| scorer.will_scan(*list, next.start));
        rows += run.len();
        scorer.scan(run, top);
    }
    rows
}

impl Searcher for IvfSearcher {
    fn search(&mut self, query: Vector, request: &Request, top: &mut Top) -> Result<Outcome> {
        let (Ivf { stored, lists, router, .. }, hidden) = (&*self.ivf, request.hidden);
        let (mut probes, mut work) =
            (((request.reach_for_depth(NPROBE) - NEARLY_WHOLE).ceil() as usize).clamp(1, lists.count()), 0);
        let routed = if spread::counts(stored.kind(), stored.metric()) {
            self.lifted.clear();
            spread::push_query(query.values, &mut self.lifted);
            Vector::dense(&self.lifted)
        } else {
            query
        };
        let mut scored = 0;
        let (nearest, rows) = loop {
            let found =
                router.search(routed, &routing(router, probes), Scope::default(), &Job::default().alone())?;
            let rows: usize = found.hits.iter().map(|hit| lists.get(hit.row() as usize).len()).sum();
            (work, scored) = (work + found.work, scored + found.scored);
            if rows >= request.k + hidden.len() || probes == lists.count() {
                break (found.hits, rows);
            }
            probes = lists.count().min(2 * probes);
        };

        self.pending.reset(top.keep() + hidden.len());
        scan(
            &mut *self.scorer,
            query,
            (lists, &nearest),
            request,
            if hidden.is_empty() { &mut *top } else { &mut self.pending },
        );
        for hit in self.pending.unsorted().iter().filter(|hit| !hidden.contains(&hit.row())) {
            top.offer(hit.row(), hit.cost());
        }
        let row_work = stored.scan_work(true);
        let copies = self.offer_spilled(query, &nearest, request, top);
        let (rows, runs) = (rows + copies, nearest.len() * if copies > 0 { 2 } else { 1 });
        work += (rows * row_work) as Work + runs as Work * LIST_OVERHEAD;
        Ok(Outcome::new(work, true).scoring(scored + rows))
    }
}
