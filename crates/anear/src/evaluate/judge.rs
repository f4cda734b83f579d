//! Telling which hits are right, and how relevant they are.

use std::collections::HashSet;

use anear_vectors::ensure;

use super::{Asked, EvalOptions, Judgements};
use crate::{ALL, Allow, Id, Index, Result, SearchOptions};

/// A query's nearest rows, and the last one's score if others tie with it.
type Answer = (HashSet<Id>, Option<f32>);

pub(super) struct Judge<'a> {
    /// The most precise index.
    index: &'a Index,
    asked: Asked<'a>,
    answers: Vec<Answer>,
    qrels: Option<&'a [Judgements]>,
    /// If the answers are the index's own, the share of them that its precision lets be true.
    pub recall_of_truth: f64,
}

impl<'a> Judge<'a> {
    /// For at least one of `indexes`.
    pub fn new(indexes: &[&'a Index], asked: Asked<'a>, options: &'a EvalOptions) -> Result<Self> {
        let precision = |index: &&'a Index| {
            (
                *index,
                index
                    .info()
                    .named(asked.field)
                    .and_then(|field| Some((field.stored_error, field.best_recall?)))
                    .unwrap_or((0.0, 1.0)),
            )
        };
        let (index, (_, recall)) = indexes
            .iter()
            .map(precision)
            .min_by(|a, b| a.1.0.total_cmp(&b.1.0))
            .unwrap_or((indexes[0], (0.0, 1.0)));
        let answers = match options.truth {
            Some(truth) => {
                given(truth, asked, index, options.search.filter.is_some() || options.search.allow.is_some())?
            }
            None => {
                let all =
                    index.search_batch(asked.all, asked.k.saturating_add(1), &options.search.exactly())?;
                let tie =
                    |scores: &[f32]| scores.get(asked.k).copied().filter(|&next| next == scores[asked.k - 1]);
                all.into_iter()
                    .map(|hits| (hits.ids.into_iter().take(asked.k).collect(), tie(&hits.scores)))
                    .collect()
            }
        };
        let mut needed: Vec<&Id> = answers.iter().flat_map(|answer| &answer.0).collect();
        needed.retain(|&id| indexes.iter().any(|index| !index.contains(id.clone())));
        ensure!(
            needed.is_empty(),
            Invalid,
            "the truth has an id that is not in the index: {}",
            needed.iter().map(|id| id.key().to_string()).min().unwrap_or_default()
        );
        Ok(Self {
            index,
            asked,
            answers,
            qrels: options.qrels,
            recall_of_truth: if options.truth.is_some() { 1.0 } else { recall },
        })
    }

    /// How many of a query's nearest rows, or of those that tie with them, are among `ids`.
    pub fn right(&self, query: usize, ids: Vec<Id>) -> Result<usize> {
        let ((nearest, tie), ids) = (&self.answers[query], ids.into_iter().collect::<HashSet<_>>());
        let Some((least, query)) = tie.zip(self.asked.queries.row(query)) else {
            return Ok(nearest.intersection(&ids).count());
        };
        let (all, allow) = (Asked { k: ALL, ..self.asked }, Allow::ids(Vec::from_iter(ids)));
        Ok(all
            .search(self.index, query, &SearchOptions::new().exact(true).allow(&allow).min_score(least))?
            .ids
            .len()
            .min(nearest.len()))
    }

    /// The recall of so many `right` hits for all queries.
    pub fn share(&self, right: usize) -> f64 {
        let all: usize = self.answers.iter().map(|answer| answer.0.len()).sum();
        if all == 0 { 1.0 } else { right as f64 / all as f64 }
    }

    /// The mean reciprocal rank and nDCG of what each query `found`, as `trec_eval` takes them.
    pub fn relevance(&self, found: &[Vec<Id>]) -> Option<(f64, f64)> {
        let discounted = |gains: &[f64]| {
            (2..)
                .zip(gains.iter().take(self.asked.k))
                .map(|(place, gain)| gain / f64::from(place).log2())
                .sum::<f64>()
        };
        let (mut count, mut mrr, mut ndcg) = (0.0, 0.0, 0.0);
        for (judged, ids) in self
            .qrels?
            .iter()
            .zip(found)
            .filter(|(judged, _)| judged.values().any(|&relevance| relevance >= 1.0))
        {
            let gains: Vec<f64> =
                ids.iter().map(|id| judged.get(id).map_or(0.0, |gain| gain.max(0.0))).collect();
            let mut ideal: Vec<f64> = judged.values().map(|gain| gain.max(0.0)).collect();
            ideal.sort_by(|a, b| b.total_cmp(a));
            mrr += gains.iter().position(|&gain| gain >= 1.0).map_or(0.0, |at| 1.0 / (at + 1) as f64);
            (count, ndcg) = (count + 1.0, ndcg + discounted(&gains) / discounted(&ideal));
        }
        Some((mrr / count, ndcg / count))
    }
}

/// Lists may be short only where fewer rows than `k` can be hits.
fn given(truth: &[Vec<Id>], asked: Asked, index: &Index, is_filtered: bool) -> Result<Vec<Answer>> {
    let (count, wanted) = (asked.queries.count(), asked.k.min(index.len()));
    ensure!(
        truth.len() == count,
        Invalid,
        "the truth has {} rows, but there are {count} queries",
        truth.len()
    );
    let deepest = truth.iter().map(Vec::len).max().unwrap_or(0);
    ensure!(
        deepest >= wanted || is_filtered,
        Invalid,
        "the truth has {deepest} ids for a query, but k is {wanted}"
    );
    Ok(truth.iter().map(|ids| (ids.iter().take(wanted).cloned().collect(), None)).collect())
}
