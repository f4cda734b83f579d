//! Scorers of codes as scorers of rows.

use std::ops::Range;

use super::{Codes, Offsets, Scorer};
use crate::scan::RowScorer;
use crate::{Knobs, Top, Vector};

pub(super) struct ByCode {
    scorer: Box<dyn Scorer>,
    codes: Codes,
    spare: Vec<u32>,
}

impl ByCode {
    pub fn new(scorer: Box<dyn Scorer>, codes: Codes) -> Self {
        Self { scorer, codes, spare: Vec::new() }
    }

    pub fn scan_with(&mut self, rows: Range<usize>, offsets: Offsets, top: &mut Top) {
        self.scorer.scan(&self.codes, rows, offsets, top);
    }
}

impl RowScorer for ByCode {
    fn hasten(&mut self, knobs: Knobs) {
        self.scorer.hasten(knobs);
    }

    fn prepare(&mut self, query: Vector) {
        self.scorer.prepare(query.values);
    }

    fn cost(&mut self, row: usize) -> f32 {
        self.scorer.cost(self.codes.whole(row, &mut self.spare))
    }

    fn gather(&mut self, rows: &[u32], cutoff: f32, costs: &mut [f32]) {
        if self.codes.blocks().is_some() {
            costs.iter_mut().zip(rows).for_each(|(cost, &row)| *cost = self.cost(row as usize));
        } else {
            self.scorer.gather(&self.codes, rows, cutoff, costs);
        }
    }

    fn scan(&mut self, rows: Range<usize>, top: &mut Top) {
        self.scan_with(rows, Offsets::default(), top);
    }

    fn will_scan(&mut self, _: usize, row: usize) {
        self.codes.prefetch_run(row);
    }
}

/// A residual stage under a metric whose costs add.
pub(super) struct Sum(pub Box<dyn RowScorer>, pub Box<dyn RowScorer>);

impl RowScorer for Sum {
    fn prepare(&mut self, query: Vector) {
        self.0.prepare(query);
        self.1.prepare(query);
    }

    fn cost(&mut self, row: usize) -> f32 {
        self.0.cost(row) + self.1.cost(row)
    }
}
