//! What a field's rows are, and how they are compared.

use std::borrow::Cow;
use std::sync::Arc;

use anear_indexes::Spec;
use anear_vectors::sparse::Vocabulary;
use anear_vectors::text::{Analyser, Bm25};
use anear_vectors::{Job, Rows, ensure, prepare_query};

use crate::input::{nested_fields, not_bits};
use crate::{Collection, Error, Input, Kind, Metric, Result, Vectors};

const TEXT_SPEC: &str = "postings/bm25";

#[derive(Clone)]
pub(crate) enum Space {
    /// No row has told it yet. The metric may have been given.
    Unknown(Option<Metric>),
    Dense(usize, Metric),
    Sparse(Metric),
    Multi(usize, Metric),
    Text(Bm25, Arc<Analyser>),
}

impl Space {
    /// Refuses a `metric` or a `spec` that does not suit the `kind`. Text settles its spec, if that is open.
    pub fn new(
        kind: Option<Kind>,
        dimension: usize,
        metric: Option<Metric>,
        spec: &mut Option<Spec>,
    ) -> Result<Self> {
        let Some(kind) = kind else { return Ok(Self::Unknown(metric)) };
        if kind == Kind::Text && spec.is_none() {
            *spec = Some(TEXT_SPEC.parse()?);
        }
        spec.as_ref().map_or(Ok(()), |spec| spec.check(kind))?;
        spec.iter().filter(|_| dimension > 0).try_for_each(|spec| spec.check_dimension(dimension))?;
        Ok(match (kind, spec.as_ref().and_then(Spec::bm25)) {
            (Kind::Dense, _) if metric == Some(Metric::Hamming) && !dimension.is_multiple_of(8) => {
                return Err(not_bits());
            }
            (Kind::Dense, _) => Vectors::check_shape(1, dimension)
                .map(|()| Self::Dense(dimension, metric.unwrap_or(Metric::Cosine)))?,
            (Kind::Multi, _) => {
                ensure!(dimension > 0, Invalid, "no row has a token to tell the dimension by");
                Vectors::check_shape(1, dimension)
                    .map(|()| Self::Multi(dimension, metric.unwrap_or(Metric::Ip)))?
            }
            (_, None) => Self::Sparse(metric.unwrap_or(Metric::Ip)),
            (_, Some(bm25)) => {
                let metric = metric.unwrap_or(Metric::Ip);
                ensure!(
                    metric == Metric::Ip,
                    Invalid,
                    "text is ranked by BM25, so it takes no metric such as {metric}"
                );
                Self::Text(bm25, bm25.analyser().into())
            }
        })
    }

    /// The same rows under another `spec`.
    pub fn under(&self, spec: &mut Option<Spec>) -> Result<Self> {
        Self::new(self.kind(), self.dimension(), self.given_metric(), spec)
    }

    pub fn kind(&self) -> Option<Kind> {
        match self {
            Self::Unknown(_) => None,
            Self::Dense(..) => Some(Kind::Dense),
            Self::Sparse(_) => Some(Kind::Sparse),
            Self::Multi(..) => Some(Kind::Multi),
            Self::Text(..) => Some(Kind::Text),
        }
    }

    /// The metric, unless it is left to the first rows.
    pub fn given_metric(&self) -> Option<Metric> {
        match *self {
            Self::Unknown(metric) => metric,
            Self::Dense(_, metric) | Self::Multi(_, metric) | Self::Sparse(metric) => Some(metric),
            Self::Text(..) => Some(Metric::Ip),
        }
    }

    /// The metric that users see.
    pub fn shown_metric(&self) -> Metric {
        self.given_metric().unwrap_or_default()
    }

    /// The metric that rows are stored and searched under.
    #[inline]
    pub fn metric(&self) -> Metric {
        self.shown_metric().inner()
    }

    /// Stored `rows` in the form that they were given in.
    pub fn as_given(&self, rows: Collection) -> Collection {
        let (Collection::Dense { values, dimension }, Metric::Hamming) = (&rows, self.shown_metric()) else {
            return rows;
        };
        let byte = |bits: &[f32]| bits.iter().fold(0, |byte, &bit| byte << 1 | u8::from(bit > 0.5));
        Collection::Bytes {
            values: values.chunks(8).map(byte).collect(),
            width: dimension / 8,
            is_signed: false,
        }
    }

    /// The score that users see for `cost`. A sum of cosines may exceed 1.
    #[inline]
    pub fn score(&self, cost: f32) -> f32 {
        if let Self::Multi(_, Metric::Cosine) = self { Metric::Ip } else { self.metric() }.score(cost)
    }

    /// How many values a dense row or a token has, and otherwise 0.
    pub fn dimension(&self) -> usize {
        if let Self::Dense(dimension, _) | Self::Multi(dimension, _) = self { *dimension } else { 0 }
    }

    pub fn no_rows(&self) -> Collection {
        match self {
            Self::Sparse(_) => Collection::Sparse(Default::default()),
            Self::Text(..) => Collection::Text(Vec::new()),
            Self::Multi(dimension, _) => {
                Collection::Multi { values: Vec::new(), dimension: *dimension, offsets: vec![0] }
            }
            _ => Collection::Dense { values: Vec::new(), dimension: self.dimension() },
        }
    }

    /// Refuses `input` of another kind or dimension. An error calls one of its rows `noun`.
    pub fn check(&self, input: Input, noun: &str) -> Result<()> {
        let input = input.under(self.given_metric())?;
        match (input.kind().zip(self.kind()), input) {
            (Some((given, held)), _) if given != held => {
                Err(Error::Invalid(format!("a {noun} is {}, but the index is {}", given.name(), held.name())))
            }
            (_, Input::Fields(_)) => Err(nested_fields()),
            (Some(_), _) if input.dimension() > 0 => self.check_dimension(input.dimension(), noun),
            _ => Ok(()),
        }
    }

    /// `input` as the metric reads it, with the dimension filled in if none of its rows has a token to tell it.
    pub fn shaped<'a>(&self, input: Input<'a>) -> Result<Input<'a>> {
        match input {
            Input::Multi(rows) if input.dimension() == 0 => {
                Ok(Input::Multi(rows.or_of_dimension(self.dimension())?))
            }
            _ => input.under(self.given_metric()),
        }
    }

    /// Checks one dense query, and makes it ready to score.
    pub fn dense_query<'a>(&self, values: &'a [f32]) -> Result<Cow<'a, [f32]>> {
        if self.given_metric() == Some(Metric::Hamming) {
            return Err(not_bits());
        }
        self.check_dimension(values.len(), "query").and_then(|()| prepare_query(values, self.metric()))
    }

    /// Dense or multi-vector `queries` as they are, or sparse ones in the terms of a `vocabulary`.
    pub fn numbered<'a>(
        &self,
        queries: Input<'a>,
        vocabulary: Option<&Vocabulary>,
        noun: &str,
        job: &Job,
    ) -> Result<Box<dyn Rows + 'a>> {
        Ok(match (queries.under(self.given_metric())?, vocabulary) {
            (Input::Bytes(vectors), None) => Box::new(vectors.checked(self.metric(), job)?.0),
            (Input::Dense(vectors), None) => Box::new(vectors.checked(self.metric(), noun, job)?),
            (Input::Multi(rows), None) => Box::new(rows.checked(self.metric(), noun, job)?.0),
            (Input::Sparse(vectors), Some(terms)) => {
                Box::new(vectors.as_queries(terms, self.metric(), noun, job)?)
            }
            _ => return Err(Error::Invalid(format!("a {noun} is not of the rows' kind"))),
        })
    }

    fn check_dimension(&self, given: usize, noun: &str) -> Result<()> {
        if let Self::Dense(wanted, _) | Self::Multi(wanted, _) = self {
            ensure!(given == *wanted, Invalid, "a {noun} has dimension {given}, but the index has {wanted}");
        }
        Ok(())
    }
}
