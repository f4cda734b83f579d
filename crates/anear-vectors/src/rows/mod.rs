//! Anything that can be read as rows of floats.

mod owned;
mod vector;

pub use self::owned::OwnedRows;
pub use self::vector::{Row, Vector};

use std::ops::Range;

use anear_kernels::matrix::Matrix;

use serde::{Deserialize, Serialize};

use crate::Random;
use crate::multi::Tokens;

/// What users' rows are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A value for every dimension.
    Dense,
    /// Terms with weights.
    Sparse,
    /// Strings. As [`Rows`] they are sparse counts of words.
    Text,
    /// Any number of dense tokens, which are ranked by MaxSim.
    #[serde(rename = "multi-vector")]
    Multi,
}

impl Kind {
    /// The word for it.
    pub fn name(self) -> &'static str {
        ["dense", "sparse", "text", "multi-vector"][self as usize]
    }
}

/// Rows that are ready to score: finite, and of length 1 or 0 under cosine.
pub trait Rows: Sync {
    /// How many rows there are.
    fn count(&self) -> usize;

    /// How many values each has, or each of its tokens.
    fn dimension(&self) -> usize;

    /// Writes one row to `out`, which has room for exactly that. A multi-vector row gives the mean of its tokens.
    fn read(&self, row: usize, out: &mut [f32]);

    /// What they are.
    fn kind(&self) -> Kind {
        Kind::Dense
    }

    /// Whether the rows are sparse. [`read`](Self::read) then costs the whole dimension, and
    /// [`fetch`](Self::fetch) only the entries.
    fn is_sparse(&self) -> bool {
        self.kind() == Kind::Sparse
    }

    /// Where a multi-vector row's tokens are.
    fn tokens(&self, _row: usize) -> Option<Tokens<'_>> {
        None
    }

    /// Writes one row to `out`, in the form of its kind.
    fn fetch(&self, row: usize, out: &mut Row) {
        if let Some(tokens) = self.tokens(row) {
            return tokens.fetch(out);
        }
        out.values.resize(self.dimension(), 0.0);
        self.read(row, &mut out.values);
    }

    /// A copy of one row.
    fn row(&self, row: usize) -> Row {
        let mut out = Row::default();
        self.fetch(row, &mut out);
        out
    }

    /// [`read`](Self::read) by way of [`fetch`](Self::fetch), for sparse rows.
    fn spread(&self, row: usize, out: &mut [f32]) {
        out.fill(0.0);
        self.row(row).view().add_to(1.0, out);
    }

    /// Hints that `row` will soon be read.
    fn prefetch(&self, _row: usize) {}

    /// Room for one row.
    fn buffer(&self) -> Vec<f32> {
        vec![0.0; self.dimension()]
    }

    /// A copy of a run of rows.
    fn block(&self, rows: Range<usize>) -> Matrix {
        let mut block = Matrix::zeros(rows.len(), self.dimension());
        rows.zip(block.rows_mut()).for_each(|(row, out)| self.read(row, out));
        block
    }

    /// At most `count` distinct row numbers, drawn evenly, in rising order.
    fn sample(&self, count: usize, random: &mut Random) -> Vec<u32> {
        let drawn = rand::seq::index::sample(random, self.count(), count.min(self.count()));
        let mut rows: Vec<u32> = drawn.into_iter().map(|row| row as u32).collect();
        rows.sort_unstable();
        rows
    }
}

/// Implements [`Rows`] for a type that holds others.
#[macro_export]
#[doc(hidden)]
macro_rules! rows_of {
    ($type:ty, |$this:ident| $rows:expr) => {
        impl $crate::Rows for $type {
            fn count(&self) -> usize {
                let $this = self;
                $rows.count()
            }

            fn dimension(&self) -> usize {
                let $this = self;
                $rows.dimension()
            }

            fn kind(&self) -> $crate::Kind {
                let $this = self;
                $rows.kind()
            }

            fn tokens(&self, row: usize) -> Option<$crate::multi::Tokens<'_>> {
                let $this = self;
                $rows.tokens(row)
            }

            fn read(&self, row: usize, out: &mut [f32]) {
                let $this = self;
                $rows.read(row, out);
            }

            fn fetch(&self, row: usize, out: &mut $crate::Row) {
                let $this = self;
                $rows.fetch(row, out);
            }

            fn prefetch(&self, row: usize) {
                let $this = self;
                $rows.prefetch(row);
            }
        }
    };
}

impl Rows for Matrix {
    fn count(&self) -> usize {
        self.rows().len()
    }

    fn dimension(&self) -> usize {
        self.columns
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        out.copy_from_slice(&self.values[row * self.columns..][..self.columns]);
    }
}

/// Some of the rows of `source`, numbered from 0.
pub struct Chosen<'a> {
    /// All rows.
    pub source: &'a dyn Rows,
    /// Their numbers in `source`.
    pub rows: &'a [u32],
}

impl Chosen<'_> {
    /// A copy of the rows.
    pub fn to_matrix(&self) -> Matrix {
        self.block(0..self.count())
    }
}

impl Rows for Chosen<'_> {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn dimension(&self) -> usize {
        self.source.dimension()
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        self.source.read(self.rows[row] as usize, out);
    }

    fn kind(&self) -> Kind {
        self.source.kind()
    }

    fn tokens(&self, row: usize) -> Option<Tokens<'_>> {
        self.source.tokens(self.rows[row] as usize)
    }

    fn fetch(&self, row: usize, out: &mut Row) {
        self.source.fetch(self.rows[row] as usize, out);
    }

    fn prefetch(&self, row: usize) {
        self.source.prefetch(self.rows[row] as usize);
    }
}

/// Dense or multi-vector rows from several sources of one dimension.
pub struct Joined<'a> {
    /// At least one.
    pub sources: Vec<&'a dyn Rows>,
    /// For each row, its source and its number there.
    pub rows: &'a [(u32, u32)],
}

impl Rows for Joined<'_> {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn dimension(&self) -> usize {
        self.sources[0].dimension()
    }

    fn kind(&self) -> Kind {
        self.sources[0].kind()
    }

    fn tokens(&self, row: usize) -> Option<Tokens<'_>> {
        let (source, row) = self.rows[row];
        self.sources[source as usize].tokens(row as usize)
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        let (source, row) = self.rows[row];
        self.sources[source as usize].read(row as usize, out);
    }

    fn prefetch(&self, row: usize) {
        let (source, row) = self.rows[row];
        self.sources[source as usize].prefetch(row as usize);
    }
}

/// Decoded dense or sparse rows, scaled back to the length 1 that they had under cosine.
pub struct Unit<'a>(pub &'a dyn Rows);

impl Unit<'_> {
    /// What decodes shorter than this was a zero vector.
    const LEAST_LENGTH: f32 = 0.1;

    fn scale(values: &mut [f32]) {
        let length = anear_kernels::floats::dot(values, values).sqrt();
        if (length - 1.0).abs() > 4.0 * f32::EPSILON {
            let factor = if length > Self::LEAST_LENGTH { length.recip() } else { 0.0 };
            values.iter_mut().for_each(|value| *value *= factor);
        }
    }
}

impl Rows for Unit<'_> {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    fn kind(&self) -> Kind {
        self.0.kind()
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        self.0.read(row, out);
        Self::scale(out);
    }

    fn fetch(&self, row: usize, out: &mut Row) {
        self.0.fetch(row, out);
        Self::scale(&mut out.values);
    }

    fn prefetch(&self, row: usize) {
        self.0.prefetch(row);
    }
}
