//! Rough 7-bit copies of rows, whose products are cheap enough to take by the billion.

use anear_kernels::matrix::Matrix;
use anear_kernels::products::{MAX_SQUARED_LENGTH, MAX_VALUE, PADDING, Rounded};
use anear_kernels::{floats, integers, prefetch};

use crate::learn::centre::Centre;
use crate::store::BytesMut;
use crate::{Job, Result, Rows};

/// What is known of a sketched row besides its values.
#[derive(Clone, Copy, Debug, Default)]
struct Summary {
    sum: i32,
    step: f32,
    squared_length: f32,
}

/// Rows rounded for [`anear_kernels::products`], each at a scale of its own.
pub struct Sketch {
    values: BytesMut,
    summaries: Vec<Summary>,
    dimension: usize,
    stride: usize,
}

impl Sketch {
    /// Room for `count` rows, all zero.
    pub fn zeros(count: usize, dimension: usize) -> Result<Self> {
        Self::zeros_for(count, dimension, &Job::default())
    }

    fn zeros_for(count: usize, dimension: usize, job: &Job) -> Result<Self> {
        let stride = dimension.next_multiple_of(PADDING);
        let values = job.scratch(count * stride)?;
        Ok(Self { values, summaries: vec![Summary::default(); count], dimension, stride })
    }

    /// Sketches `rows` as seen from `centre`.
    pub fn of(rows: &dyn Rows, centre: &Centre, job: &Job) -> Result<Self> {
        Self::from_blocks(rows, rows.dimension(), job, |mut block| {
            block.rows_mut().for_each(|row| floats::add_scaled(row, -1.0, centre.point()));
            block
        })
    }

    /// A sketch of these rows times `map`.
    pub fn mapped(&self, map: &Matrix, job: &Job) -> Result<Self> {
        Self::from_blocks(self, map.columns, job, |block| block.times(map))
    }

    fn from_blocks(
        rows: &dyn Rows,
        dimension: usize,
        job: &Job,
        map: impl Fn(Matrix) -> Matrix + Sync,
    ) -> Result<Self> {
        let mut sketch = Self::zeros_for(rows.count(), dimension, job)?;
        let (size, stride) = (Job::rows_per_task(rows.dimension()), sketch.stride);
        let tasks = sketch.values.chunks_mut(size * stride).zip(sketch.summaries.chunks_mut(size));
        job.run(
            tasks.zip(Job::ranges(rows.count(), size)),
            || (),
            |(), ((codes, summaries), task)| {
                for ((values, code), summary) in
                    map(rows.block(task)).rows().zip(codes.chunks_mut(stride)).zip(summaries)
                {
                    *summary = round(values, bytemuck::cast_slice_mut(code));
                }
                Ok(())
            },
        )?;
        Ok(sketch)
    }

    /// Replaces one row.
    pub fn set(&mut self, row: usize, values: &[f32]) {
        let code = &mut self.values[row * self.stride..][..self.stride];
        self.summaries[row] = round(values, bytemuck::cast_slice_mut(code));
    }

    /// One row.
    #[inline]
    pub fn get(&self, row: usize) -> Rounded<'_> {
        let Summary { sum, step, .. } = self.summaries[row];
        Rounded { values: bytemuck::cast_slice(&self.values[row * self.stride..][..self.stride]), sum, step }
    }

    /// The squared length of a row as rounded.
    #[inline]
    pub fn squared_length(&self, row: usize) -> f32 {
        self.summaries[row].squared_length
    }

    /// Adds `scale` times a row to `sums`.
    pub fn add_to(&self, row: usize, scale: f32, sums: &mut [f32]) {
        let rounded = self.get(row);
        floats::add_scaled(sums, scale * rounded.step, rounded.values);
    }
}

impl Rows for Sketch {
    fn count(&self) -> usize {
        self.summaries.len()
    }

    fn dimension(&self) -> usize {
        self.dimension
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        out.fill(0.0);
        self.add_to(row, 1.0, out);
    }

    #[inline]
    fn prefetch(&self, row: usize) {
        prefetch(&self.summaries[row..=row]);
        prefetch(&self.values[row * self.stride..][..self.stride]);
    }
}

/// Rounds `values` as finely as the bounds on a value and on the length allow.
fn round(values: &[f32], code: &mut [i8]) -> Summary {
    // Rounding adds about a twelfth per dimension to the squared length.
    let room = 0.985 * MAX_SQUARED_LENGTH as f32 - values.len() as f32 / 12.0;
    let by_length = (floats::dot(values, values) / room).sqrt();
    let mut step =
        by_length.max(floats::largest_magnitude(values) / f32::from(MAX_VALUE)).max(f32::MIN_POSITIVE);
    loop {
        integers::round(values, step.recip(), code);
        let (sum, squares) = integers::sum_and_squares(code);
        if squares <= MAX_SQUARED_LENGTH {
            return Summary { sum, step, squared_length: squares as f32 * step * step };
        }
        step *= 1.02;
        if !floats::largest_magnitude(values).is_finite() {
            // Only a damaged file that was not verified decodes to such values.
            code.fill(0);
            return Summary::default();
        }
    }
}
