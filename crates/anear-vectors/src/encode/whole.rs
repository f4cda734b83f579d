//! `bytes`: a row as whole numbers of 8 bits times a step of its own. Rows that came as `int8` or `uint8` are so kept
//! exactly, at any length. Others are rounded.
//!
//! A code is the numbers as `i8`, padded to 4 bytes, then as `f32` the step and, for `l2`, the squared distance from a
//! centre of whole numbers. A negative step says
//! that the numbers were lowered by 128.

use std::fmt;
use std::sync::Arc;

use anear_kernels::{floats, integers};

use super::scaled::{Shorts, TRAILER_BYTES, split, split_eight};
use super::{Encoder, Recipe, Scorer, Training};
use crate::learn::centre::Centre;
use crate::store::Sections;
use crate::{Job, Metric, Result, Rows};

const LOWERED: f32 = 128.0;

pub(super) struct WholeRecipe;

impl fmt::Display for WholeRecipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("bytes")
    }
}

impl Recipe for WholeRecipe {
    fn is_fine(&self) -> bool {
        true
    }

    fn train(
        &self,
        rows: &dyn Rows,
        Training { metric, .. }: Training,
        job: &Job,
    ) -> Result<Arc<dyn Encoder>> {
        let centre = Centre::of(rows, metric, job).point().iter().map(|value| value.round()).collect();
        Ok(Arc::new(Whole { centre, metric }))
    }

    fn load(&self, sections: &Sections, dimension: usize, metric: Metric) -> Result<Arc<dyn Encoder>> {
        Ok(Arc::new(Whole { centre: sections.values("centre", dimension)?, metric }))
    }
}

/// The step at which a row's numbers fit a byte, negated if they have no sign; and whether they are whole at that.
pub(super) fn step_of(row: &[f32]) -> (f32, bool) {
    let (largest, is_signed) =
        (floats::largest_magnitude(row), row.iter().fold(false, |any, &value| any | (value < 0.0)));
    let (most, sign) = if is_signed { (127.0, 1.0) } else { (255.0, -1.0) };
    let is_whole = |step: &f32| {
        let is_near = |(value, number): (f32, f32)| {
            number <= most && (value - number * step).abs() <= 4.0 * f32::EPSILON * value.abs()
        };
        // Adding a large number rounds to a whole one.
        step.is_normal()
            && row.iter().map(|&value| (value, (value / step + 12_582_912.0) - 12_582_912.0)).all(is_near)
    };
    let steps = (1..=most as usize + usize::from(is_signed)).rev().map(|number| largest / number as f32);
    let whole =
        (largest <= most + f32::from(is_signed)).then_some(1.0).into_iter().chain(steps).find(is_whole);
    (sign * whole.unwrap_or(largest / most).max(f32::MIN_POSITIVE), whole.is_some())
}

struct Whole {
    centre: Vec<f32>,
    metric: Metric,
}

fn lowering(step: f32) -> f32 {
    if step < 0.0 { LOWERED } else { 0.0 }
}

impl Encoder for Whole {
    fn code_bytes(&self) -> usize {
        self.centre.len().next_multiple_of(4) + TRAILER_BYTES
    }

    fn encode(&self, row: &mut [f32], code: &mut [u8]) {
        let ((numbers, trailer), step) = (code.split_at_mut(code.len() - TRAILER_BYTES), step_of(row).0);
        let numbers: &mut [i8] = bytemuck::cast_slice_mut(&mut numbers[..row.len()]);
        row.iter_mut().for_each(|value| *value = *value / step.abs() - lowering(step));
        integers::round(row, 1.0, numbers);
        row.iter_mut()
            .zip(numbers)
            .for_each(|(value, number)| *value = (f32::from(*number) + lowering(step)) * step.abs());
        trailer.copy_from_slice(bytemuck::cast_slice(&[step, floats::squared_distance(row, &self.centre)]));
    }

    fn add_decoded(&self, code: &[u8], sums: &mut [f32]) {
        let (numbers, step, _) = split::<i8>(code);
        let (lowering, step) = (lowering(step), step.abs());
        sums.iter_mut().zip(numbers).for_each(|(sum, &number)| *sum += (f32::from(number) + lowering) * step);
    }

    fn scorer(self: Arc<Self>) -> Box<dyn Scorer> {
        Box::new(WholeScorer {
            shifted: self.centre.clone(),
            whole: self,
            query: Shorts::default(),
            base: 0.0,
        })
    }

    fn save(&self) -> Sections {
        Sections::default().with_values("centre", &self.centre)
    }
}

struct WholeScorer {
    whole: Arc<Whole>,
    shifted: Vec<f32>,
    query: Shorts,
    /// What a distance has besides the row's terms. It is that of the query as rounded, so that a small one errs little.
    base: f64,
}

impl Scorer for WholeScorer {
    fn prepare(&mut self, query: &[f32]) {
        let Whole { centre, metric } = &*self.whole;
        floats::subtract(query, (*metric == Metric::L2).into(), centre, &mut self.shifted);
        self.query.set(&self.shifted);
        let held = self.query.values.iter().map(|&value| f64::from(value) * f64::from(self.query.step));
        self.base = held.zip(centre).map(|(value, &centre)| value * (value + 2.0 * f64::from(centre))).sum();
    }

    #[inline(always)]
    fn cost(&self, code: &[u8]) -> f32 {
        let (numbers, step, from_centre) = split::<i8>(code);
        self.cost_of(integers::dot(&self.query.values, numbers), step, from_centre)
    }

    #[inline(always)]
    fn eight_costs(&self, codes: &[&[u8]; 8]) -> [f32; 8] {
        let ((numbers, steps, from_centre), mut costs) = (split_eight(codes), [0.0; 8]);
        let dots = integers::eight_dots(&self.query.values, &numbers);
        for at in 0..8 {
            costs[at] = self.cost_of(dots[at], steps[at], from_centre[at]);
        }
        costs
    }
}

impl WholeScorer {
    #[inline(always)]
    fn cost_of(&self, dot: i32, step: f32, from_centre: f32) -> f32 {
        let dot = f64::from(dot) + f64::from(lowering(step)) * f64::from(self.query.sum);
        let product = dot * f64::from(step.abs()) * f64::from(self.query.step);
        (if self.whole.metric == Metric::L2 {
            self.base + f64::from(from_centre) - 2.0 * product
        } else {
            -product
        }) as f32
    }
}
