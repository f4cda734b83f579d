//! Where a walk over sparse rows starts.
//!
//! Most rows share no term with a query, so a graph alone gives a walk nothing to go by, and the rows that
//! answer different terms lie far apart. So each node is listed under its heaviest terms.

use std::sync::Arc;

use anear_vectors::sparse::SparseMatrix;
use anear_vectors::store::Sections;
use anear_vectors::{Job, Result, Rows, Vector};

use super::accumulate::Accumulator;
use super::lists::Lists;
use crate::Work;
use crate::graph::beam::Stop;

const TERMS_PER_NODE: usize = 12;
/// A walk with no slack starts at this many nodes for each that its beam holds.
const LEADS_PER_HIT: f32 = 8.0;
const POSTINGS_PER_LEAD: usize = 24;

#[derive(Clone)]
pub(crate) struct Leads(Arc<Lists>);

impl Leads {
    /// For the `nodes` among `rows`.
    pub fn build(rows: &dyn Rows, nodes: &[u32], job: &Job) -> Result<Self> {
        let mut is_node = vec![false; rows.count()];
        nodes.iter().for_each(|&node| is_node[node as usize] = true);
        let heaviest = SparseMatrix::from_fn(
            (rows.count(), rows.dimension()),
            job,
            || (),
            |(), at, row| {
                rows.fetch(at, row);
                row.keep_heaviest(|_| if is_node[at] { TERMS_PER_NODE } else { 0 });
                Ok(())
            },
        )?;
        Ok(Self(Arc::new(Lists::build(&heaviest, job)?)))
    }

    pub fn load(sections: &Sections, dimension: usize) -> Result<Self> {
        Ok(Self(Arc::new(Lists::load(sections, dimension)?)))
    }

    pub fn save(&self) -> Sections {
        self.0.save()
    }

    /// State for one query at a time, over so many `rows`.
    pub fn finder(&self, rows: usize) -> LeadFinder {
        LeadFinder { lists: self.0.clone(), accumulator: Accumulator::new(rows), nodes: Vec::new() }
    }
}

pub(crate) struct LeadFinder {
    lists: Arc<Lists>,
    accumulator: Accumulator,
    nodes: Vec<u32>,
}

impl LeadFinder {
    /// The nodes that promise most for `query`, and what finding them cost.
    pub fn find(&mut self, query: Vector, stop: Stop) -> (&[u32], Work) {
        let Self { lists, accumulator, nodes } = self;
        let wanted = (stop.width as f32 * LEADS_PER_HIT * (1.0 + 4.0 * stop.slack).max(0.25)) as usize;
        nodes.clear();
        let budget = wanted.saturating_mul(POSTINGS_PER_LEAD);
        let outcome = accumulator.gather(lists, query, budget, wanted, |node, _| nodes.push(node));
        // Lists of equal weights give any number of ties.
        nodes.truncate(wanted.saturating_mul(2));
        (nodes, outcome.work)
    }
}
