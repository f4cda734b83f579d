//! Searching one field: each segment in turn, and the best of them all.

use std::borrow::Cow;

use anear_vectors::multi::NO_TOKENS;
use anear_vectors::text::Words;
use anear_vectors::{Hit, Job, Rows, ensure};
use smallvec::smallvec;

use super::{Each, Ranked, Search};
use crate::filter::selection::Selection;
use crate::schema::definition::FieldView;
use crate::schema::space::Space;
use crate::{Error, Hits, Input, Kind, Metric, MultiVectors, Query, Result, Vectors};

/// Queries that passed the checks.
pub(super) enum Queries<'a> {
    /// A dense one. Single calls are short enough for each allocation to show.
    One(Cow<'a, [f32]>),
    /// Dense or multi-vector.
    Vectors(Box<dyn Rows + 'a>),
    /// In the terms of each segment.
    Sparse(Vec<Box<dyn Rows>>),
    Text(Words),
    /// They are of no kind, or the field has no rows.
    Nothing,
}

impl<'a> Queries<'a> {
    fn new(field: FieldView, input: Input<'a>, job: &Job) -> Result<Self> {
        field.space.check(input, "query")?;
        let metric = field.space.metric();
        Ok(match input {
            Input::Text(texts) => Queries::of_texts(field, texts, job)?,
            Input::Sparse(vectors) if field.main().is_none() => {
                vectors.indexed(metric, "query", job).map(|_| Self::Nothing)?
            }
            Input::Sparse(vectors) => {
                let numbered =
                    |terms| Ok(Box::new(vectors.as_queries(terms, metric, "query", job)?) as Box<dyn Rows>);
                Self::Sparse(field.vocabularies().map(numbered).collect::<Result<_>>()?)
            }
            _ if input.dimension() == 0 => Self::Nothing,
            _ => Self::Vectors(field.space.numbered(input, None, "query", job)?),
        })
    }

    fn of_texts(field: FieldView, texts: &[&str], job: &Job) -> Result<Self> {
        field.space.check(Input::Text(texts), "query")?;
        if let Space::Text(_, analyser) = &field.space {
            analyser.words(texts, job).map(Self::Text)
        } else {
            Ok(Self::Nothing)
        }
    }

    fn one(field: FieldView, query: Query<'a>, job: &Job) -> Result<Self> {
        match (query, &field.space) {
            (Query::Dense(values), Space::Dense(..) | Space::Unknown(_)) => {
                field.space.dense_query(values).map(Self::One)
            }
            (Query::Dense(values), _) => Self::new(field, Vectors::new(values, values.len())?.into(), job),
            (Query::Bytes(vectors), _) => Self::new(field, only(vectors.into())?, job),
            (Query::Sparse(vectors), _) => Self::new(field, only(vectors.into())?, job),
            (Query::Text(text), _) => Self::of_texts(field, &[text], job),
            (Query::Multi(tokens), _) => Self::new(field, MultiVectors::one(tokens).into(), job),
        }
    }
}

fn only(query: Input) -> Result<Input> {
    ensure!(query.count() == 1, Invalid, "one query was expected, not {}", query.count());
    Ok(query)
}

/// A call's queries for one field.
pub(super) struct FieldSearch<'a> {
    pub search: &'a Search<'a>,
    pub field: FieldView<'a>,
    pub queries: Queries<'a>,
    pub count: usize,
}

impl<'a> FieldSearch<'a> {
    pub fn one(search: &'a Search, field: FieldView<'a>, query: Query<'a>) -> Result<Self> {
        Ok(Self {
            search,
            field,
            queries: Queries::one(field, query, search.job).map_err(field.blame())?,
            count: 1,
        })
    }

    pub fn many(search: &'a Search, field: FieldView<'a>, input: Input<'a>) -> Result<Self> {
        Ok(Self {
            search,
            field,
            queries: Queries::new(field, input, search.job).map_err(field.blame())?,
            count: input.count(),
        })
    }

    /// Each query's best `k` that reach the least score.
    pub fn hits(&self, k: usize) -> Result<Each<Hits>> {
        let (search, k) = (self.search, k.min(self.search.snapshot.len()).max(1));
        match search.options.min_score {
            Some(least) => self.within(least, k),
            None => Ok(self.best(k)?.iter().map(|ranked| search.describe(ranked)).collect()),
        }
    }

    /// Each query's best `k`, with their scores.
    pub fn best(&self, k: usize) -> Result<Each<Vec<Ranked>>> {
        let served: Each<u32> = (0..self.count as u32).collect();
        let mut all = self.nearest(&served, k.min(self.search.snapshot.len()).max(1), &[])?;
        all.iter_mut().for_each(|ranked| self.finish(ranked));
        Ok(all)
    }

    /// Drops the rows that are no hits, and gives the others their scores.
    pub(super) fn finish(&self, ranked: &mut Vec<Ranked>) {
        let space = &self.field.space;
        let keeps_zeros =
            !matches!(space.kind(), Some(Kind::Sparse | Kind::Text)) || space.metric() == Metric::L2;
        ranked.retain(|ranked| ranked.1.cost() != NO_TOKENS && (keeps_zeros || ranked.1.cost() != 0.0));
        ranked.iter_mut().for_each(|ranked| *ranked = ranked.scoring(space.score(ranked.1.cost())));
    }

    /// The best `k` for each of the `served` queries. If there are `limits`, each has no use for hits that cost more than its own.
    pub(super) fn nearest(&self, served: &[u32], k: usize, limits: &[f32]) -> Result<Each<Vec<Ranked>>> {
        if !(self.field.is_searched() || self.search.options.exact) {
            let cause = "the structure none keeps rows only to rerank by; a search of them must be exact";
            return Err(self.field.blame()(Error::Invalid(cause.into())));
        }
        if let Queries::Text(words) = &self.queries {
            return self.nearest_texts(words, served, k).map(Each::from_vec);
        }
        let mut all: Each<_> = smallvec![Vec::new(); served.len()];
        for (number, selection) in self
            .search
            .selections
            .iter()
            .enumerate()
            .filter(|(_, selection)| !matches!(selection, Selection::Nothing))
        {
            let limited = |(at, ranked): (usize, &Vec<Ranked>)| {
                limits.get(at).map_or(f32::INFINITY, |&limit| limit).min(cutoff(ranked, k))
            };
            let cutoffs: Each<f32> =
                all.iter().enumerate().filter(|_| number > 0 || !limits.is_empty()).map(limited).collect();
            let found = self.nearest_vectors(number, selection, served, (k, &cutoffs))?;
            all.iter_mut().zip(found).for_each(|(ranked, hits)| join(ranked, number, hits, k));
        }
        Ok(all)
    }
}

/// What a later segment's hit must cost at most to be among the best `k`.
pub(super) fn cutoff(ranked: &[Ranked], k: usize) -> f32 {
    ranked.get(k - 1).map_or(f32::INFINITY, |last| last.1.cost())
}

/// Leaves in `ranked` the best `k` of those and of the sorted `hits` in the segment with this `number`.
pub(super) fn join(ranked: &mut Vec<Ranked>, number: usize, hits: Vec<Hit>, k: usize) {
    let (known, cutoff) = (ranked.len(), cutoff(ranked, k));
    ranked.reserve(hits.len());
    ranked.extend(
        hits.into_iter().filter(|hit| known < k || hit.cost() < cutoff).map(|hit| Ranked(number as u32, hit)),
    );
    if known > 0 && ranked.len() > known {
        ranked.sort_by(|a, b| a.1.cost().total_cmp(&b.1.cost()));
        ranked.truncate(k);
    }
}
