//! Users' rows and queries, of any kind, on their way in.

use anear_kernels::floats;
use anear_vectors::sparse::SparseTable;

use crate::{Kind, Result, SparseVectors, Vectors};

/// Rows to index, or a batch of queries.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Input<'a> {
    /// Vectors with a value in every dimension.
    Dense(Vectors<'a>),
    /// Vectors of terms with weights.
    Sparse(SparseVectors<'a>),
    /// Strings, which are ranked by BM25.
    Text(&'a [&'a str]),
}

/// One query.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Query<'a> {
    /// A value for every dimension.
    Dense(&'a [f32]),
    /// Sparse vectors of one row.
    Sparse(SparseVectors<'a>),
    /// A string.
    Text(&'a str),
}

macro_rules! conversions {
    ($($from:ty => $to:ident::$variant:ident $(where $size:ident)?),+ $(,)?) => {
        $(impl<'a $(, const $size: usize)?> From<$from> for $to<'a> {
            fn from(given: $from) -> Self {
                Self::$variant(given)
            }
        })+
    };
}

conversions! {
    Vectors<'a> => Input::Dense,
    SparseVectors<'a> => Input::Sparse,
    &'a [&'a str] => Input::Text,
    &'a Vec<&'a str> => Input::Text,
    &'a [&'a str; N] => Input::Text where N,
    &'a [f32] => Query::Dense,
    &'a Vec<f32> => Query::Dense,
    &'a [f32; N] => Query::Dense where N,
    SparseVectors<'a> => Query::Sparse,
    &'a str => Query::Text,
}

impl<'a> Input<'a> {
    /// How many rows there are.
    pub fn count(&self) -> usize {
        match self {
            Self::Dense(vectors) => vectors.count(),
            Self::Sparse(vectors) => vectors.count(),
            Self::Text(texts) => texts.len(),
        }
    }

    /// One row, as a query.
    pub fn row(&self, row: usize) -> Query<'a> {
        match self {
            Self::Dense(vectors) => Query::Dense(vectors.row(row)),
            Self::Sparse(vectors) => Query::Sparse(vectors.row(row)),
            Self::Text(texts) => Query::Text(texts[row]),
        }
    }

    /// Its kind, unless it has no rows and no shape to tell by.
    pub fn kind(&self) -> Option<Kind> {
        match self {
            Self::Dense(vectors) => Some(Kind::Dense).filter(|_| vectors.dimension() > 0),
            Self::Sparse(_) => Some(Kind::Sparse),
            Self::Text(_) => Some(Kind::Text),
        }
    }

    pub(crate) fn largest_magnitude(&self) -> f32 {
        match self {
            Self::Dense(vectors) => (0..vectors.count())
                .map(|row| floats::largest_magnitude(vectors.row(row)))
                .fold(0.0, f32::max),
            Self::Sparse(vectors) => vectors.largest_magnitude(),
            Self::Text(_) => 1.0,
        }
    }
}

impl Query<'_> {
    /// Calls `work` with the query as a batch.
    pub(crate) fn with_input<T>(&self, work: impl FnOnce(Input) -> Result<T>) -> Result<T> {
        work(match self {
            Self::Dense(values) => Input::Dense(Vectors::new(values, values.len())?),
            Self::Sparse(vectors) => Input::Sparse(*vectors),
            Self::Text(text) => Input::Text(std::slice::from_ref(text)),
        })
    }
}

/// Rows that own their values: those of a file, or those that an index gives back.
#[derive(Clone, Debug, PartialEq)]
pub enum Collection {
    /// Vectors with a value in every dimension.
    Dense {
        /// One row after another.
        values: Vec<f32>,
        /// How many values a row has.
        dimension: usize,
    },
    /// Vectors of terms with weights.
    Sparse(SparseTable),
    /// Strings.
    Text(Vec<String>),
}

impl Collection {
    /// The rows, to index or to search with. `texts` is room for borrowed strings.
    pub fn input<'a: 'b, 'b>(&'a self, texts: &'b mut Vec<&'a str>) -> Result<Input<'b>> {
        Ok(match self {
            Self::Dense { values, dimension } => Vectors::new(values, *dimension)?.into(),
            Self::Sparse(table) => table.vectors()?.into(),
            Self::Text(all) => {
                *texts = all.iter().map(String::as_str).collect();
                Input::Text(texts)
            }
        })
    }
}
