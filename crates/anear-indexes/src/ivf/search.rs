//! One query's scan of the nearest lists.

use std::sync::Arc;

use anear_vectors::scan::RowScorer;
use anear_vectors::{Job, Result, Rows, Top, Vector};

use super::{Ivf, NPROBE, spread};
use crate::{Cascade, Outcome, Request, Scope, Searcher, Settings, Work};

/// What turning to another list costs.
const LIST_OVERHEAD: Work = 2048;

/// Settings that find nearly all of the `lists` nearest centroids.
pub(crate) fn routing(router: &Cascade, lists: usize) -> Settings<'static> {
    let reach = router.dial().map(|dial| dial.ample);
    Settings { k: lists, reach, candidates: lists + lists / 4 + 12, ..Settings::default() }
}

pub(super) struct IvfSearcher {
    ivf: Arc<Ivf>,
    scorer: Box<dyn RowScorer>,
    with_hidden: Top,
    lifted: Vec<f32>,
}

impl IvfSearcher {
    pub fn new(ivf: Arc<Ivf>) -> Self {
        Self { scorer: ivf.stored.scorer(), ivf, with_hidden: Top::new(1), lifted: Vec::new() }
    }
}

impl Searcher for IvfSearcher {
    fn search(&mut self, query: Vector, request: &Request, top: &mut Top) -> Result<Outcome> {
        let (Ivf { stored, lists, router }, hidden) = (&*self.ivf, request.hidden);
        let (mut probes, mut work) =
            ((request.reach_for_depth(NPROBE).round() as usize).clamp(1, lists.count()), 0);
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

        let mut runs = nearest.iter().map(|hit| lists.get(hit.row() as usize)).peekable();
        runs.peek().inspect(|first| self.scorer.will_scan(first.start));
        self.scorer.hasten(request.knobs);
        self.scorer.prepare(query);
        self.with_hidden.reset(top.keep() + hidden.len());
        let gathered = if hidden.is_empty() { &mut *top } else { &mut self.with_hidden };
        while let Some(run) = runs.next() {
            runs.peek().inspect(|next| self.scorer.will_scan(next.start));
            self.scorer.scan(run, gathered);
        }
        for hit in self.with_hidden.unsorted().iter().filter(|hit| !hidden.contains(&hit.row())) {
            top.offer(hit.row(), hit.cost());
        }
        work += (rows * stored.scan_work(true)) as Work + nearest.len() as Work * LIST_OVERHEAD;
        Ok(Outcome::new(work, true).scoring(scored + rows))
    }
}
