//! The directions in which a sample varies most.

use anear_kernels::floats;
use anear_kernels::matrix::Matrix;
use rand::RngExt;

use crate::{Error, Job, Random, Result};

/// More dimensions than this are first reduced to a subspace of this size, which bounds the cubic step.
const MAX_COMPONENTS: usize = 1024;
/// How many columns of a product one task computes.
const TASK_COLUMNS: usize = 128;

/// The principal components of a sample around the origin.
pub struct Pca {
    /// The relative energy along each axis, largest first.
    pub energies: Vec<f32>,
    /// One axis per column.
    pub axes: Matrix,
}

impl Pca {
    /// Finds the components of the rows of `sample`: all of them, or the leading 1,024.
    pub fn of(sample: &Matrix, job: &Job) -> Result<Self> {
        if sample.columns <= MAX_COMPONENTS {
            let moments = by_columns(sample, job, |part| sample.transposed_times(part))?;
            let (energies, axes) = moments.eigen().ok_or_else(|| Error::Invalid("PCA did not converge".into()))?;
            return Ok(Self { energies: energies.into_iter().map(|energy| energy.max(0.0)).collect(), axes });
        }
        let probes = random_matrix(sample.columns, MAX_COMPONENTS, &mut job.random("pca"));
        let basis = by_columns(&probes, job, |part| sample.transposed_times(&sample.times(part)))?.orthonormal();
        let within = Self::of(&by_columns(&basis, job, |part| sample.times(part))?, job)?;
        Ok(Self { energies: within.energies, axes: by_columns(&within.axes, job, |part| basis.times(part))? })
    }
}

/// A random orthogonal matrix.
pub fn random_rotation(size: usize, random: &mut Random) -> Matrix {
    random_matrix(size, size, random).orthonormal()
}

/// Scales each row that is not zero to length 1.
pub fn normalise_rows(matrix: &mut Matrix) {
    for row in matrix.rows_mut() {
        let length = floats::dot(row, row).sqrt().max(f32::MIN_POSITIVE.sqrt());
        row.iter_mut().for_each(|value| *value /= length);
    }
}

fn random_matrix(rows: usize, columns: usize, random: &mut Random) -> Matrix {
    Matrix::from_fn(rows, columns, |_, _| random.random_range(-1.0..1.0))
}

/// Applies a linear `map` to slices of the columns of `matrix`, in parallel, and joins the results.
fn by_columns(matrix: &Matrix, job: &Job, map: impl Fn(&Matrix) -> Matrix + Sync) -> Result<Matrix> {
    let parts = job.map(Job::ranges(matrix.columns, TASK_COLUMNS), || (), |(), columns| {
        let values = matrix.rows().flat_map(|row| &row[columns.clone()]).copied().collect();
        Ok(map(&Matrix { values, columns: columns.len() }))
    })?;
    let mut joined = Matrix::zeros(parts[0].rows().len(), matrix.columns);
    for (part, columns) in parts.iter().zip(Job::ranges(matrix.columns, TASK_COLUMNS)) {
        joined.rows_mut().zip(part.rows()).for_each(|(row, part)| row[columns.clone()].copy_from_slice(part));
    }
    Ok(joined)
}
