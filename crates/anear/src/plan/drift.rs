//! Telling when new rows no longer fit the encoders that were trained on the old ones.

use anear_indexes::Cascade;
use anear_vectors::{Job, Rows};

use crate::Result;

const SAMPLE: usize = 256;
/// Encoders are trained again once the new rows raise a stage's mean squared error over all rows by this factor.
const MOST_GROWTH: f64 = 1.3;

/// Each stage's mean squared error on the rows from `first` on.
pub(super) fn errors(cascade: &Cascade, rows: &dyn Rows, first: usize, job: &Job) -> Result<Vec<f64>> {
    let count = rows.count() - first;
    let drawn = rand::seq::index::sample(&mut job.random("drift"), count, count.min(SAMPLE));
    let sample: Vec<u32> = drawn.into_iter().map(|at| (first + at) as u32).collect();
    let of_stage = |stage| {
        Ok((cascade.squared_errors(stage, rows, &sample, job)? / sample.len().max(1) as f64).min(f64::MAX))
    };
    (0..cascade.spec().encodings().count()).map(of_stage).collect()
}

/// Whether the rows after the `carried` ones fit the encoders of `cascade` far worse than those that they were `trained` on.
pub(super) fn has_drifted(
    cascade: &Cascade,
    rows: &dyn Rows,
    carried: usize,
    trained: &[f64],
    job: &Job,
) -> Result<bool> {
    let share = 1.0 - carried as f64 / rows.count() as f64;
    let errors = errors(cascade, rows, carried, job)?;
    Ok(errors.iter().zip(trained).any(|(new, old)| share * new + (1.0 - share) * old > MOST_GROWTH * old))
}
