//! The space in which a distance between rows is the difference that queries see in their scores.
//!
//! With `C` the second moment of the queries, rows go through `C^½` and queries through its inverse. Products stay as
//! they are, and whatever keeps distances small there keeps the scores' errors small.

use anear_kernels::floats;
use anear_kernels::matrix::Matrix;

use crate::learn::pca::{MAX_COMPONENTS, Pca};
use crate::{Job, Result, Rows};

/// At least this share of `C` is spread evenly, so that no query is far off.
const LEAST_EVEN_SHARE: f32 = 0.02;

/// What sample queries tell of dense ones to come.
pub struct Whitening {
    /// The samples, at length 1.
    pub queries: Matrix,
    /// What rows are multiplied by.
    pub of_rows: Matrix,
    /// What queries are.
    pub of_queries: Matrix,
}

impl Whitening {
    /// `None` if there are too many dimensions.
    pub fn of(queries: &dyn Rows, job: &Job) -> Result<Option<Self>> {
        let (count, dimension) = (queries.count(), queries.dimension());
        if dimension > MAX_COMPONENTS {
            return Ok(None);
        }
        let mut queries = queries.block(0..count);
        for query in queries.rows_mut() {
            let length = floats::dot(query, query).sqrt().max(1e-30);
            query.iter_mut().for_each(|value| *value /= length);
        }
        let (pca, even) = (
            Pca::of(&queries, job)?,
            LEAST_EVEN_SHARE.max(dimension as f32 / (dimension + 2 * count) as f32),
        );
        let root = |axis: usize| ((1.0 - even) * pca.shares()[axis] + even / dimension as f32).sqrt();
        let scaled = |power| {
            Matrix::from_fn(dimension, dimension, |input, axis| {
                pca.axes().values[input * dimension + axis] * root(axis).powi(power)
            })
        };
        Ok(Some(Self { of_rows: scaled(1), of_queries: scaled(-1), queries }))
    }

    /// How far some `vectors` point away from where the queries do. Other such queries give about the dimension.
    pub fn strangeness(&self, vectors: &Matrix) -> f32 {
        let whitened = vectors.times(&self.of_queries);
        let ratio = |(after, before)| floats::dot(after, after) / floats::dot(before, before).max(1e-30);
        whitened.rows().zip(vectors.rows()).map(ratio).sum::<f32>() / vectors.count() as f32
    }
}
