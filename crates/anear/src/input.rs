//! Users' rows and queries, of any kind, on their way in.

use anear_kernels::floats;
use anear_vectors::disk::{Spool, Value};
use anear_vectors::sparse::SparseTable;

use crate::{ByteVectors, Error, Kind, Metric, MultiVectors, Result, SparseVectors, Vectors};

/// Rows to index, or a batch of queries.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Input<'a> {
    /// Vectors with a value in every dimension.
    Dense(Vectors<'a>),
    /// The same as bytes, which are kept exactly; or under `hamming`, packed bits.
    Bytes(ByteVectors<'a>),
    /// Vectors of terms with weights.
    Sparse(SparseVectors<'a>),
    /// Strings, which are ranked by BM25.
    Text(&'a [&'a str]),
    /// Rows of tokens, which are ranked by MaxSim.
    Multi(MultiVectors<'a>),
    /// Rows of those kinds for each of several named fields.
    Fields(&'a [(&'a str, Input<'a>)]),
}

/// One query.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Query<'a> {
    /// A value for every dimension.
    Dense(&'a [f32]),
    /// Bytes of one row.
    Bytes(ByteVectors<'a>),
    /// Sparse vectors of one row.
    Sparse(SparseVectors<'a>),
    /// A string.
    Text(&'a str),
    /// Its tokens.
    Multi(Vectors<'a>),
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
    ByteVectors<'a> => Input::Bytes,
    ByteVectors<'a> => Query::Bytes,
    SparseVectors<'a> => Input::Sparse,
    MultiVectors<'a> => Input::Multi,
    &'a [(&'a str, Input<'a>)] => Input::Fields,
    &'a [(&'a str, Input<'a>); N] => Input::Fields where N,
    &'a [&'a str] => Input::Text,
    &'a Vec<&'a str> => Input::Text,
    &'a [&'a str; N] => Input::Text where N,
    &'a [f32] => Query::Dense,
    &'a Vec<f32> => Query::Dense,
    &'a [f32; N] => Query::Dense where N,
    SparseVectors<'a> => Query::Sparse,
    &'a str => Query::Text,
    Vectors<'a> => Query::Multi,
}

impl<'a> Input<'a> {
    /// How many rows there are.
    pub fn count(&self) -> usize {
        match self {
            Self::Dense(vectors) => vectors.count(),
            Self::Bytes(vectors) => vectors.count(),
            Self::Sparse(vectors) => vectors.count(),
            Self::Text(texts) => texts.len(),
            Self::Multi(rows) => rows.count(),
            Self::Fields(fields) => fields.first().map_or(0, |(_, rows)| rows.count()),
        }
    }

    /// One row, as a query. Rows of fields make none.
    pub fn row(&self, row: usize) -> Option<Query<'a>> {
        Some(match self {
            Self::Dense(vectors) => Query::Dense(vectors.row(row)),
            Self::Bytes(vectors) => Query::Bytes(vectors.row(row)),
            Self::Sparse(vectors) => Query::Sparse(vectors.row(row)),
            Self::Text(texts) => Query::Text(texts[row]),
            Self::Multi(rows) => Query::Multi(rows.row(row)),
            Self::Fields(_) => return None,
        })
    }

    /// Its kind, unless it has fields, or no rows and no shape to tell by.
    pub fn kind(&self) -> Option<Kind> {
        match self {
            Self::Dense(_) | Self::Bytes(_) => Some(Kind::Dense).filter(|_| self.dimension() > 0),
            Self::Sparse(_) => Some(Kind::Sparse),
            Self::Text(_) => Some(Kind::Text),
            Self::Multi(rows) => Some(Kind::Multi).filter(|_| rows.count() > 0 || self.dimension() > 0),
            Self::Fields(_) => None,
        }
    }

    /// How many values a dense row or a token has. Other rows, and those that do not tell, give 0.
    pub(crate) fn dimension(&self) -> usize {
        if let Self::Bytes(vectors) = self {
            return vectors.dimension();
        }
        self.dense().map_or(0, |vectors| vectors.dimension())
    }

    /// The rows as a `metric` reads them.
    pub(crate) fn under(self, metric: Option<Metric>) -> Result<Self> {
        match self {
            _ if metric != Some(Metric::Hamming) || self.kind().is_none() => Ok(self),
            Self::Bytes(vectors) => Ok(Self::Bytes(vectors.as_bits())),
            _ => Err(not_bits()),
        }
    }

    pub(crate) fn largest_magnitude(&self) -> f32 {
        match self {
            Self::Sparse(vectors) => vectors.largest_magnitude(),
            _ => self.dense().map_or(1.0, |vectors| floats::largest_magnitude(vectors.values())),
        }
    }

    fn dense(&self) -> Option<Vectors<'a>> {
        match self {
            Self::Dense(vectors) => Some(*vectors),
            Self::Multi(rows) => Some(rows.tokens()),
            _ => None,
        }
    }
}

pub(crate) fn not_bits() -> Error {
    Error::Invalid("hamming takes dense rows of packed bits, as uint8 or int8; pack floats as numpy.packbits(rows > 0, axis=-1) does, or use the encoder binary under another metric".into())
}

pub(crate) fn nested_fields() -> Error {
    Error::Invalid("a field cannot have fields of its own".into())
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
    /// The same as bytes, or packed bits.
    Bytes {
        /// One row after another.
        values: Vec<u8>,
        /// How many bytes a row has.
        width: usize,
        /// Whether they stand for `i8`.
        is_signed: bool,
    },
    /// Either of those in a temporary file, to be indexed.
    Spooled(Spool),
    /// Vectors of terms with weights.
    Sparse(SparseTable),
    /// Strings.
    Text(Vec<String>),
    /// Rows of tokens. See [`MultiVectors`].
    Multi {
        /// One token after another.
        values: Vec<f32>,
        /// How many values a token has.
        dimension: usize,
        /// The first token of each row, and then the number of all.
        offsets: Vec<usize>,
    },
    /// Rows of those kinds for each of several named fields.
    Fields(Vec<(String, Collection)>),
}

impl Collection {
    /// Calls `work` with the rows, to index or to search with.
    pub fn with_input<T>(&self, work: impl FnOnce(Input) -> Result<T>) -> Result<T> {
        let Self::Fields(fields) = self else { return work(self.input(&self.texts())?) };
        let texts: Vec<_> = fields.iter().map(|(_, rows)| rows.texts()).collect();
        let inputs =
            fields.iter().zip(&texts).map(|((name, rows), texts)| Ok((name.as_str(), rows.input(texts)?)));
        work(Input::Fields(&inputs.collect::<Result<Vec<_>>>()?))
    }

    /// A copy of some `rows`, if they are dense.
    pub fn of_dense(rows: Input) -> Option<Self> {
        match rows {
            Input::Dense(rows) => {
                Some(Self::Dense { values: rows.values().to_vec(), dimension: rows.dimension() })
            }
            Input::Bytes(rows) => Some(Self::Bytes {
                values: rows.bytes().to_vec(),
                width: rows.width(),
                is_signed: rows.is_signed(),
            }),
            _ => None,
        }
    }

    /// How many rows there are.
    pub fn count(&self) -> Result<usize> {
        self.with_input(|input| Ok(input.count()))
    }

    fn texts(&self) -> Vec<&str> {
        if let Self::Text(texts) = self { texts.iter().map(String::as_str).collect() } else { Vec::new() }
    }

    fn input<'a>(&'a self, texts: &'a [&'a str]) -> Result<Input<'a>> {
        Ok(match self {
            Self::Dense { values, dimension } => Vectors::new(values, *dimension)?.into(),
            Self::Bytes { values, width, is_signed: false } => ByteVectors::new(values, *width)?.into(),
            Self::Bytes { values, width, .. } => {
                ByteVectors::signed(bytemuck::cast_slice(values), *width)?.into()
            }
            Self::Spooled(spool) => match spool.rows() {
                (Value::F32, dimension, bytes) => {
                    Vectors::new(bytemuck::cast_slice(bytes), dimension)?.into()
                }
                (Value::U8, width, bytes) => ByteVectors::new(bytes, width)?.into(),
                (Value::I8, width, bytes) => ByteVectors::signed(bytemuck::cast_slice(bytes), width)?.into(),
            },
            Self::Sparse(table) => table.vectors()?.into(),
            Self::Text(_) => Input::Text(texts),
            Self::Multi { values, dimension, offsets } => {
                MultiVectors::new(Vectors::new(values, *dimension)?, offsets)?.into()
            }
            Self::Fields(_) => return Err(nested_fields()),
        })
    }
}
