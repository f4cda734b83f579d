//! `bytes`: a row as whole numbers of 8 bits times a step of its own. Rows that came as `int8` or `uint8` are so kept
//! exactly, at any length. Others are rounded.
//!
//! A code is the numbers as `i8`, padded to 4 bytes, then the step and the squared length as `f32`. A negative step says
//! that the numbers were lowered by 128.

use std::fmt;
use std::sync::Arc;

use anear_kernels::{floats, integers};

use super::scaled::{Shorts, TRAILER_BYTES, split};
use super::{Encoder, Recipe, Scorer};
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

    fn train(&self, rows: &dyn Rows, metric: Metric, _: &Job) -> Result<Arc<dyn Encoder>> {
        self.load(&Sections::default(), rows.dimension(), metric)
    }

    fn load(&self, _: &Sections, dimension: usize, metric: Metric) -> Result<Arc<dyn Encoder>> {
        Ok(Arc::new(Whole { dimension, metric }))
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
    dimension: usize,
    metric: Metric,
}

fn lowering(step: f32) -> f32 {
    if step < 0.0 { LOWERED } else { 0.0 }
}

impl Encoder for Whole {
    fn code_bytes(&self) -> usize {
        self.dimension.next_multiple_of(4) + TRAILER_BYTES
    }

    fn encode(&self, row: &mut [f32], code: &mut [u8]) {
        let ((numbers, trailer), step) = (code.split_at_mut(code.len() - TRAILER_BYTES), step_of(row).0);
        let numbers: &mut [i8] = bytemuck::cast_slice_mut(&mut numbers[..row.len()]);
        row.iter_mut().for_each(|value| *value = *value / step.abs() - lowering(step));
        integers::round(row, 1.0, numbers);
        row.iter_mut()
            .zip(numbers)
            .for_each(|(value, number)| *value = (f32::from(*number) + lowering(step)) * step.abs());
        trailer.copy_from_slice(bytemuck::cast_slice(&[step, floats::dot(row, row)]));
    }

    fn add_decoded(&self, code: &[u8], sums: &mut [f32]) {
        let (numbers, step, _) = split::<i8>(code);
        let (lowering, step) = (lowering(step), step.abs());
        sums.iter_mut().zip(numbers).for_each(|(sum, &number)| *sum += (f32::from(number) + lowering) * step);
    }

    fn scorer(self: Arc<Self>) -> Box<dyn Scorer> {
        Box::new(WholeScorer {
            is_distance: self.metric == Metric::L2,
            query: Shorts::default(),
            squared_length: 0.0,
        })
    }

    fn save(&self) -> Sections {
        Sections::default()
    }
}

struct WholeScorer {
    is_distance: bool,
    query: Shorts,
    /// That of the query as it was rounded, so that a small distance errs little.
    squared_length: f64,
}

impl Scorer for WholeScorer {
    fn prepare(&mut self, query: &[f32]) {
        self.query.set(query);
        let squares: i64 = self.query.values.iter().map(|&value| i64::from(i32::from(value).pow(2))).sum();
        self.squared_length = squares as f64 * f64::from(self.query.step).powi(2);
    }

    #[inline(always)]
    fn cost(&self, code: &[u8]) -> f32 {
        let (numbers, step, squared_length) = split::<i8>(code);
        let dot = f64::from(integers::dot(&self.query.values, numbers))
            + f64::from(lowering(step)) * f64::from(self.query.sum);
        let product = dot * f64::from(step.abs()) * f64::from(self.query.step);
        (if self.is_distance {
            self.squared_length + f64::from(squared_length) - 2.0 * product
        } else {
            -product
        }) as f32
    }
}
