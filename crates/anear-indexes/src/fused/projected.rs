//! Every row through the projection, held while the edges are coded.

use anear_kernels::floats;
use anear_kernels::matrix::Matrix;
use anear_vectors::learn::centre::Centre;
use anear_vectors::store::BytesMut;
use anear_vectors::{Job, Result, Rows};
use half::f16;
use half::slice::HalfFloatSliceExt;

use super::projection::Projection;

#[derive(Clone, Copy, Default)]
pub(super) struct Summary {
    /// What one unit of the projected values stands for.
    pub step: f32,
    pub bias: f32,
    pub length: f32,
}

pub(super) struct Projected {
    values: BytesMut,
    summaries: Vec<Summary>,
    pub width: usize,
}

impl Projected {
    pub fn of(rows: &dyn Rows, centre: &Centre, projection: &Projection, job: &Job) -> Result<Self> {
        let (matrix, width, size) =
            (projection.matrix(), projection.width(), Job::rows_per_task(rows.dimension()).max(64));
        let (mut values, mut summaries) =
            (BytesMut::zeros(rows.count() * width * 2)?, vec![Summary::default(); rows.count()]);
        let tasks = values.chunks_mut(size * width * 2).zip(summaries.chunks_mut(size)).enumerate();
        job.run(
            tasks,
            || rows.buffer(),
            |row, (task, (out, summaries))| {
                let mut shifted = Matrix::zeros(summaries.len(), rows.dimension());
                for ((at, shifted), summary) in (task * size..).zip(shifted.rows_mut()).zip(&mut *summaries) {
                    rows.read(at, row);
                    centre.shift(row, shifted);
                    (summary.bias, summary.length) = (centre.bias(shifted), floats::dot(row, row).sqrt());
                }
                let mut projected = shifted.times(&matrix);
                for (values, summary) in projected.rows_mut().zip(summaries) {
                    summary.step = floats::largest_magnitude(values).max(f32::MIN_POSITIVE);
                    let scale = summary.step.recip();
                    values.iter_mut().for_each(|value| *value *= scale);
                }
                bytemuck::cast_slice_mut::<u8, f16>(out).convert_from_f32_slice(&projected.values);
                Ok(())
            },
        )?;
        Ok(Self { values, summaries, width })
    }

    /// The length that all but a hundredth of the rows stay within.
    pub fn near_longest(&self) -> f32 {
        let mut lengths: Vec<f32> = self.summaries.iter().map(|summary| summary.length).collect();
        lengths.sort_unstable_by(f32::total_cmp);
        lengths.get(lengths.len() * 99 / 100).copied().unwrap_or(0.0)
    }

    /// Adds `scale` times a row to `sums`.
    pub fn add_to(&self, row: u32, scale: f32, sums: &mut [f32]) {
        let (values, summary) = self.get(row);
        floats::add_scaled(sums, scale * summary.step, values);
    }

    #[inline]
    pub fn get(&self, row: u32) -> (&[f16], Summary) {
        let values = &self.values[row as usize * self.width * 2..][..self.width * 2];
        (bytemuck::cast_slice(values), self.summaries[row as usize])
    }
}
