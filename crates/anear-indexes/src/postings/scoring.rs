//! Scoring rows within a search, for the options that need true costs to go on.

use anear_vectors::encode::Encoded;
use anear_vectors::scan::RowScorer;
use anear_vectors::{Hit, Result, Rows, Top, Vector};

use crate::Request;
use crate::graph::visited::Visited;

/// Scores each row at most once for a query.
pub(super) struct Scoring {
    scorer: Box<dyn RowScorer>,
    visited: Visited,
    best: Top,
    costs: Vec<f32>,
}

impl Scoring {
    pub fn new(stored: &Encoded) -> Self {
        Self {
            scorer: stored.scorer(),
            visited: Visited::new(stored.count()),
            best: Top::new(1),
            costs: Vec::new(),
        }
    }

    pub fn begin(&mut self, query: Vector, request: &Request) -> Result<()> {
        self.scorer.prepare(query);
        self.best.reset(request.k);
        self.visited.clear();
        self.visited.extend(request.hidden)
    }

    /// Offers `top` those of `rows` that are new.
    pub fn score(&mut self, rows: &[u32], top: &mut Top) -> Result<()> {
        let known = self.visited.seen().len();
        rows.iter().try_for_each(|&row| self.visited.insert(row).map(drop))?;
        let new = &self.visited.seen()[known..];
        self.costs.resize(new.len(), 0.0);
        self.scorer.gather(new, f32::INFINITY, &mut self.costs);
        for (&row, &cost) in new.iter().zip(&self.costs) {
            if top.admits(row) {
                self.best.offer(row, cost);
            }
            top.offer(row, cost);
        }
        Ok(())
    }

    /// The cost of the k-th best so far, or infinity.
    pub fn kth_cost(&mut self) -> f32 {
        self.best.tighten();
        self.best.cutoff()
    }

    /// The best k so far.
    pub fn best(&mut self) -> &[Hit] {
        self.best.sorted()
    }

    /// How many rows it has scored.
    pub fn count(&self) -> usize {
        self.visited.seen().len()
    }
}
