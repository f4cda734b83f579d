//! One query's walk.

use std::sync::Arc;

use anear_vectors::encode::DenseCodes;
use anear_vectors::scan::RowScorer;
use anear_vectors::{Hit, Metric, Result, Rows, Top, Vector};

use super::disk::Rounds;
use super::{Kept, Walked};
use crate::graph::beam::Stop;
use crate::graph::walk::Walk;
use crate::postings::leads::LeadFinder;
use crate::structure::READ_WORK;
use crate::{Outcome, Request, Searcher, Work};

/// What scoring a node costs beyond its bytes, and what following its edges does.
const NODE_OVERHEAD: Work = 128;
const HOP_OVERHEAD: Work = 1024;

pub(super) struct WalkedSearcher {
    walked: Arc<Walked>,
    scorer: Box<dyn RowScorer>,
    walk: Walk,
    leads: Option<LeadFinder>,
    with_twins: Vec<Hit>,
    rounds: Rounds,
}

impl WalkedSearcher {
    pub fn new(walked: Arc<Walked>) -> Self {
        let (scorer, walk) = (walked.stored.scorer(), Walk::new(walked.stored.count()));
        let leads = walked.leads.as_ref().map(|leads| leads.finder(walked.stored.count()));
        let rounds = Rounds::new(walked.disk().map_or(0, |_| walked.stored.count()));
        Self { walked, leads, scorer, walk, with_twins: Vec::new(), rounds }
    }
}

impl Searcher for WalkedSearcher {
    fn search(&mut self, query: Vector, request: &Request, top: &mut Top) -> Result<Outcome> {
        let Self { walked, scorer, walk, leads, with_twins, rounds } = self;
        let (stored, stop) = (&walked.stored, Stop::of(request, top.keep()));
        let read = stored
            .get::<DenseCodes>()
            .and_then(|dense| dense.encoder().head())
            .map_or(stored.bytes_read(), |head| head.size());
        let node_work = (read + stop.width.min(stored.count()) / 8) as Work + NODE_OVERHEAD;
        let most = (request.budget / node_work) as usize;
        if stop.keep.min(stored.count()) > most / 4 {
            return Ok(Outcome::DECLINED);
        }
        let length = query.squared_length().sqrt();
        scorer.hasten(request.knobs);
        scorer.prepare(query);
        walk.begin(
            stop,
            if stored.metric() == Metric::L2 { 0.0 } else { -length * walked.longest },
            request.hidden,
            top.among(),
        )?;
        let mut gather = |nodes: &[u32], cutoff, costs: &mut [f32]| scorer.gather(nodes, cutoff, costs);
        let (leads, lead_work) = leads.as_mut().map_or((&[][..], 0), |leads| leads.find(query, stop));
        walk.enter(leads, &mut gather)?;
        // Under `l2` a row can be near with no term in common.
        if leads.len() < stop.width || stored.metric() == Metric::L2 {
            walk.descend(&walked.levels, &mut gather)?;
            walk.enter(bytemuck::cast_slice(&walked.entries), &mut gather)?;
        }
        let answered = match &walked.links {
            Kept::Memory(links) => walk.run(&links.view(), &mut gather, most)?,
            Kept::Disk(links) => rounds.run(links, (walk, &mut gather), (query, request), top)?,
        };
        // Where the pages hold a stage, the first one's costs only say what else to read.
        let shared = walked.disk().filter(|links| links.stage().is_some());
        let mut to_read = shared.map(|_| Top::new(top.keep()).only(top.among()));
        let rough = to_read.as_mut().unwrap_or(top);
        let found = if shared.is_some() { walk.best() } else { walk.kept() };
        found.iter().for_each(|hit| rough.offer(hit.row(), hit.cost()));

        with_twins.clear();
        with_twins.extend(
            walk.expanded().iter().chain(walk.best()).filter(|hit| answered && walked.twins.has(hit.row())),
        );
        let twins = walked.twins.offer(with_twins, length, (stored, &mut **scorer), request.hidden, rough);
        if let Some((links, mut to_read)) = shared.zip(to_read).filter(|_| answered) {
            rounds.rescore(links, to_read.unsorted().iter().map(|hit| hit.row()), query, top)?;
        }
        let (scored, reads) = (walk.seen().len() + twins, rounds.reads);
        let work = scored as Work * node_work
            + walk.expanded().len() as Work * HOP_OVERHEAD
            + reads.pages as Work * READ_WORK;
        Ok(Outcome {
            reads,
            ..Outcome::new(lead_work + work, answered).scoring(scored + shared.map_or(0, |_| rounds.count()))
        })
    }
}
