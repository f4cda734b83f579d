//! Dense linear algebra on the calling thread, through `faer`.

use faer::{Accum, Mat, MatMut, MatRef, Par, Side};

/// A matrix of floats, stored row by row.
#[derive(Clone, Debug)]
pub struct Matrix {
    /// `rows × columns` values.
    pub values: Vec<f32>,
    /// How many values a row has. At least one.
    pub columns: usize,
}

impl Matrix {
    /// A matrix of zeros.
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { values: vec![0.0; rows * columns], columns }
    }

    /// A matrix whose values are `value(row, column)`, called in storage order.
    pub fn from_fn(rows: usize, columns: usize, mut value: impl FnMut(usize, usize) -> f32) -> Self {
        Self { values: (0..rows * columns).map(|at| value(at / columns, at % columns)).collect(), columns }
    }

    /// The rows.
    pub fn rows(&self) -> std::slice::ChunksExact<'_, f32> {
        self.values.chunks_exact(self.columns)
    }

    /// The rows, for writing.
    pub fn rows_mut(&mut self) -> std::slice::ChunksExactMut<'_, f32> {
        self.values.chunks_exact_mut(self.columns)
    }

    /// `self × other`
    pub fn times(&self, other: &Self) -> Self {
        product(self.view(), other.view())
    }

    /// `selfᵀ × other`
    pub fn transposed_times(&self, other: &Self) -> Self {
        product(self.view().transpose(), other.view())
    }

    /// Orthonormal columns that span those of this matrix, which is no wider than it is high.
    pub fn orthonormal(&self) -> Self {
        let basis = self.view().qr().compute_thin_Q();
        Self::from_fn(basis.nrows(), basis.ncols(), |row, column| basis[(row, column)])
    }

    /// The eigenvalues of this symmetric matrix, largest first, and their eigenvectors as columns.
    /// `None` if the iteration does not converge.
    pub fn eigen(&self) -> Option<(Vec<f32>, Self)> {
        let (size, view) = (self.columns, self.view());
        let precise = Mat::from_fn(size, size, |row, column| f64::from(view[(row, column)]));
        let eigen = precise.self_adjoint_eigen(Side::Lower).ok()?;
        let values = (0..size).rev().map(|at| eigen.S()[at] as f32).collect();
        Some((values, Self::from_fn(size, size, |row, column| eigen.U()[(row, size - 1 - column)] as f32)))
    }

    fn view(&self) -> MatRef<'_, f32> {
        MatRef::from_row_major_slice(&self.values, self.rows().len(), self.columns)
    }
}

fn product(left: MatRef<f32>, right: MatRef<f32>) -> Matrix {
    let mut out = Matrix::zeros(left.nrows(), right.ncols());
    let target = MatMut::from_row_major_slice_mut(&mut out.values, left.nrows(), right.ncols());
    faer::linalg::matmul::matmul(target, Accum::Replace, left, right, 1.0, Par::Seq);
    out
}
