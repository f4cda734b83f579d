//! What an index's rows are, and how they are compared.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use anear_indexes::Spec;
use anear_vectors::sparse::Vocabulary;
use anear_vectors::text::{Analyser, Bm25};
use anear_vectors::{Job, Rows, ensure, prepare_query};

use crate::snapshot::Snapshot;
use crate::{Collection, Error, Input, Kind, Metric, Result, Vectors};

const TEXT_SPEC: &str = "postings/bm25";

#[derive(Clone)]
pub(crate) enum Space {
    /// No row has told it yet. The metric may have been given.
    Unknown(Option<Metric>),
    Dense(usize, Metric),
    Sparse(Metric),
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
        Ok(match (kind, spec.as_ref().and_then(Spec::bm25)) {
            (Kind::Dense, _) => Vectors::check_shape(1, dimension)
                .map(|()| Self::Dense(dimension, metric.unwrap_or(Metric::Cosine)))?,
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
        Self::new(self.kind(), self.dense_dimension(), self.given_metric(), spec)
    }

    pub fn kind(&self) -> Option<Kind> {
        match self {
            Self::Unknown(_) => None,
            Self::Dense(..) => Some(Kind::Dense),
            Self::Sparse(_) => Some(Kind::Sparse),
            Self::Text(..) => Some(Kind::Text),
        }
    }

    /// The metric, unless it is left to the first rows.
    pub fn given_metric(&self) -> Option<Metric> {
        match *self {
            Self::Unknown(metric) => metric,
            Self::Dense(_, metric) | Self::Sparse(metric) => Some(metric),
            Self::Text(..) => Some(Metric::Ip),
        }
    }

    pub fn metric(&self) -> Metric {
        self.given_metric().unwrap_or_default()
    }

    /// How many values a row has, or 0 if it is not dense.
    pub fn dense_dimension(&self) -> usize {
        if let Self::Dense(dimension, _) = self { *dimension } else { 0 }
    }

    pub fn no_rows(&self) -> Collection {
        match self {
            Self::Sparse(_) => Collection::Sparse(Default::default()),
            Self::Text(..) => Collection::Text(Vec::new()),
            _ => Collection::Dense { values: Vec::new(), dimension: self.dense_dimension() },
        }
    }

    /// Refuses `input` of another kind or dimension. An error calls one of its rows `noun`.
    pub fn check(&self, input: Input, noun: &str) -> Result<()> {
        match (input.kind().zip(self.kind()), input) {
            (Some((given, held)), _) if given != held => {
                Err(Error::Invalid(format!("a {noun} is {}, but the index is {}", given.name(), held.name())))
            }
            (Some(_), Input::Dense(vectors)) => self.check_dimension(vectors.dimension(), noun),
            _ => Ok(()),
        }
    }

    /// Checks one dense query, and makes it ready to score.
    pub fn dense_query<'a>(&self, values: &'a [f32]) -> Result<Cow<'a, [f32]>> {
        self.check_dimension(values.len(), "query").and_then(|()| prepare_query(values, self.metric()))
    }

    /// Dense `queries` as they are, or sparse ones in the terms of a `vocabulary`.
    pub fn numbered<'a>(
        &self,
        queries: Input<'a>,
        vocabulary: Option<&Vocabulary>,
        noun: &str,
        job: &Job,
    ) -> Result<Box<dyn Rows + 'a>> {
        Ok(match (queries, vocabulary) {
            (Input::Dense(vectors), None) => Box::new(vectors.checked(self.metric(), noun, job)?),
            (Input::Sparse(vectors), Some(terms)) => {
                Box::new(vectors.as_queries(terms, self.metric(), noun, job)?)
            }
            _ => return Err(Error::Invalid(format!("a {noun} is not of the rows' kind"))),
        })
    }

    fn check_dimension(&self, given: usize, noun: &str) -> Result<()> {
        if let Self::Dense(wanted, _) = self {
            ensure!(given == *wanted, Invalid, "a {noun} has dimension {given}, but the index has {wanted}");
        }
        Ok(())
    }
}

impl Snapshot {
    /// Refuses `input` that does not fit the index, or lets it settle what the rows are.
    pub(crate) fn admit(&mut self, input: Input, noun: &str) -> Result<()> {
        if let Space::Unknown(metric) = self.space {
            let dimension = if let Input::Dense(vectors) = input { vectors.dimension() } else { 0 };
            self.space = Space::new(input.kind(), dimension, metric, &mut self.spec)?;
        }
        self.space.check(input, noun)?;
        let Input::Sparse(vectors) = input else { return Ok(()) };
        let samples = self.samples.as_ref().and_then(|(_, field)| field.vocabulary());
        self.vocabularies().chain(samples).try_for_each(|vocabulary| vectors.check_terms(vocabulary, noun))
    }

    /// How many values a dense row has, or how many distinct terms are stored.
    pub(crate) fn dimension(&self) -> usize {
        let mut vocabularies = self.vocabularies();
        let Some(main) = vocabularies.next() else { return self.space.dense_dimension() };
        let later = vocabularies.flat_map(Vocabulary::terms).filter(|&term| main.number(term).is_none());
        main.dimension() - 1 + later.collect::<HashSet<_>>().len()
    }

    pub(crate) fn vocabularies(&self) -> impl Iterator<Item = &Vocabulary> {
        self.segments.iter().filter_map(|live| live.segment.field.vocabulary())
    }
}
