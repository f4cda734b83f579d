//! Scorers of codes as scorers of rows.

use std::ops::Range;

use anear_kernels::floats;

use crate::encode::scaled::split;
use crate::encode::{Codes, DenseCodes, Offsets, Scorer};
use crate::scan::RowScorer;
use crate::{Knobs, Top, Vector};

pub(in crate::encode) struct ByCode {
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
pub(in crate::encode) struct Sum(pub Box<dyn RowScorer>, pub Box<dyn RowScorer>);

impl RowScorer for Sum {
    fn prepare(&mut self, query: Vector) {
        self.0.prepare(query);
        self.1.prepare(query);
    }

    fn cost(&mut self, row: usize) -> f32 {
        self.0.cost(row) + self.1.cost(row)
    }
}

/// The distance from `i8 > residual/i8`, which is the usual last stage, with no decoded copy in between.
pub(in crate::encode) struct BytePair {
    codes: [Codes; 2],
    centre: Vec<f32>,
    shifted: Vec<f32>,
}

impl BytePair {
    pub fn new(stages: [&DenseCodes; 2]) -> Option<Self> {
        let mut centre = stages[0].encoder().byte_centre()?.to_vec();
        floats::add_scaled(&mut centre, 1.0, stages[1].encoder().byte_centre()?);
        Some(Self { codes: stages.map(|stage| stage.codes().clone()), shifted: centre.clone(), centre })
    }
}

impl RowScorer for BytePair {
    fn prepare(&mut self, query: Vector) {
        floats::subtract(query.values, 1.0, &self.centre, &mut self.shifted);
    }

    fn cost(&mut self, row: usize) -> f32 {
        let [a, b] = self.codes.each_ref().map(|codes| split::<i8>(codes.get(row)));
        floats::squared_distance_from_sum(&self.shifted, (a.1, a.0), (b.1, b.0))
    }
}
