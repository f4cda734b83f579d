//! The directions in which a sample varies most.

use anear_kernels::floats;
use anear_kernels::matrix::Matrix;
use rand::RngExt;

use crate::{Error, Job, Random, Result, Rows};

/// More dimensions than this are first reduced to a subspace of this size, which bounds the cubic step.
pub(crate) const MAX_COMPONENTS: usize = 1024;
/// Few rows tell only of few directions: one for so many of them, but at least so many.
const ROWS_PER_DIRECTION: usize = 4;
const LEAST_DIRECTIONS: usize = 256;
const SAMPLE_PAIRS: usize = 12_288;
const SAMPLE_VALUES: usize = 1 << 24;
/// How many columns of a product one task computes.
const TASK_COLUMNS: usize = 128;

/// The principal components of a sample around the origin.
pub struct Pca {
    /// Each axis's share of the energy along them all, largest first.
    shares: Vec<f32>,
    /// One axis per column.
    axes: Matrix,
}

impl Pca {
    /// The components of the directions between pairs of `rows`. `pair` draws one, if it can.
    pub fn of_differences(
        rows: &dyn Rows,
        mut pair: impl FnMut() -> Option<(u32, u32)>,
        least_axes: usize,
        job: &Job,
    ) -> Result<Self> {
        let count = SAMPLE_PAIRS.min(SAMPLE_VALUES / rows.dimension()).min(2 * rows.count());
        let (mut sample, mut other) = (Matrix::zeros(count, rows.dimension()), rows.buffer());
        for (difference, (from, to)) in sample.rows_mut().filter_map(|row| Some((row, pair()?))) {
            rows.read(from as usize, &mut other);
            rows.read(to as usize, difference);
            floats::add_scaled(&mut other, -1.0, difference);
            floats::scale(
                &other,
                floats::dot(&other, &other).max(f32::MIN_POSITIVE).sqrt().recip(),
                difference,
            );
        }
        Self::leading(
            &sample,
            (rows.count() / ROWS_PER_DIRECTION).max(least_axes).clamp(LEAST_DIRECTIONS, MAX_COMPONENTS),
            job,
        )
    }

    /// Each axis's share of the energy, largest first.
    pub fn shares(&self) -> &[f32] {
        &self.shares
    }

    /// One axis per column, in the order of their shares.
    pub fn axes(&self) -> &Matrix {
        &self.axes
    }

    /// How many axes it takes to hold `share` of the energy.
    pub fn axes_holding(&self, share: f32) -> usize {
        let mut sum = 0.0;
        let short_of_it = |next: &&f32| {
            sum += **next;
            sum - **next < share
        };
        self.shares.iter().take_while(short_of_it).count()
    }

    /// A map onto the leading `width` axes, rotated at random so that every output has a like share.
    pub fn rotated(&self, width: usize, job: &Job) -> Matrix {
        let Matrix { values, columns } = &self.axes;
        let leading = Matrix::from_fn(self.axes.count(), width, |input, axis| {
            if axis < *columns { values[input * columns + axis] } else { 0.0 }
        });
        leading.times(&random_matrix(width, width, &mut job.random("rotation")).orthonormal())
    }

    /// The components of the rows of `sample`: all of them, or the leading 1,024.
    pub fn of(sample: &Matrix, job: &Job) -> Result<Self> {
        Self::leading(sample, MAX_COMPONENTS, job)
    }

    fn leading(sample: &Matrix, most: usize, job: &Job) -> Result<Self> {
        // Finding a subspace pays only if that is much smaller.
        if sample.columns <= MAX_COMPONENTS.min(2 * most) {
            let moments = by_columns(sample, job, |part| sample.transposed_times(part))?;
            let (energies, axes) =
                moments.eigen().ok_or_else(|| Error::Invalid("PCA did not converge".into()))?;
            let total = energies.iter().sum::<f32>().max(f32::MIN_POSITIVE);
            return Ok(Self {
                shares: energies.into_iter().map(|energy| energy.max(0.0) / total).collect(),
                axes,
            });
        }
        let probes = random_matrix(sample.columns, most, &mut job.random("pca"));
        let basis =
            by_columns(&probes, job, |part| sample.transposed_times(&sample.times(part)))?.orthonormal();
        let within = Self::of(&by_columns(&basis, job, |part| sample.times(part))?, job)?;
        Ok(Self { shares: within.shares, axes: by_columns(&within.axes, job, |part| basis.times(part))? })
    }
}

fn random_matrix(rows: usize, columns: usize, random: &mut Random) -> Matrix {
    Matrix::from_fn(rows, columns, |_, _| random.random_range(-1.0..1.0))
}

/// Applies a linear `map` to slices of the columns of `matrix`, in parallel, and joins the results.
fn by_columns(matrix: &Matrix, job: &Job, map: impl Fn(&Matrix) -> Matrix + Sync) -> Result<Matrix> {
    let parts = job.map(
        Job::ranges(matrix.columns, TASK_COLUMNS),
        || (),
        |(), columns| {
            let values = matrix.rows().flat_map(|row| &row[columns.clone()]).copied().collect();
            Ok(map(&Matrix { values, columns: columns.len() }))
        },
    )?;
    let mut joined = Matrix::zeros(parts[0].rows().len(), matrix.columns);
    for (part, columns) in parts.iter().zip(Job::ranges(matrix.columns, TASK_COLUMNS)) {
        joined.rows_mut().zip(part.rows()).for_each(|(row, part)| row[columns.clone()].copy_from_slice(part));
    }
    Ok(joined)
}
