//! Searching only some of the rows.

use std::ops::Range;

use crate::scan::{RowScorer, Scored};
use crate::{Chosen, Knobs, Metric, Top, Vector};

const ROWS_PER_GATHER: usize = 512;

/// The rows that a search may return.
pub trait Among: Send + Sync {
    /// About how many there are.
    fn count(&self) -> usize;

    /// Whether `row` is one of them.
    fn has(&self, row: u32) -> bool;

    /// Each of them once, in any order.
    fn list(&self) -> Vec<u32>;
}

/// Some of the rows that can be scored, numbered from 0.
pub struct Subset<'a> {
    all: &'a dyn Scored,
    chosen: Chosen<'a>,
}

impl<'a> Subset<'a> {
    /// Those `rows` of `all`.
    pub fn new(all: &'a dyn Scored, rows: &'a [u32]) -> Self {
        Self { all, chosen: Chosen { source: all, rows } }
    }
}

crate::rows_of!(Subset<'_>, |this| this.chosen);

impl Scored for Subset<'_> {
    fn metric(&self) -> Metric {
        self.all.metric()
    }

    fn scores_as_read(&self) -> bool {
        self.all.scores_as_read()
    }

    fn scorer(&self) -> Box<dyn RowScorer + '_> {
        Box::new(SubsetScorer { scorer: self.all.scorer(), rows: self.chosen.rows })
    }
}

struct SubsetScorer<'a> {
    scorer: Box<dyn RowScorer + 'a>,
    rows: &'a [u32],
}

impl RowScorer for SubsetScorer<'_> {
    fn hasten(&mut self, knobs: Knobs) {
        self.scorer.hasten(knobs);
    }

    fn prepare(&mut self, query: Vector) {
        self.scorer.prepare(query);
    }

    fn cost(&mut self, row: usize) -> f32 {
        self.scorer.cost(self.rows[row] as usize)
    }

    fn scan(&mut self, rows: Range<usize>, top: &mut Top) {
        let mut costs = [0.0; ROWS_PER_GATHER];
        for (start, part) in
            rows.clone().step_by(ROWS_PER_GATHER).zip(self.rows[rows].chunks(ROWS_PER_GATHER))
        {
            // With no cutoff, a row's cost does not depend on the rows that came before it.
            self.scorer.gather(part, f32::INFINITY, &mut costs[..part.len()]);
            (start as u32..).zip(&costs[..part.len()]).for_each(|(row, &cost)| top.offer(row, cost));
        }
    }
}
