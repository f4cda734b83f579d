//! Scoring a stage's rows again, by a field or by the caller's function.

use anear_indexes::{Patience, unpruned};
use anear_vectors::multi::NO_TOKENS;
use anear_vectors::{Hit, Row, Vector, ensure};

use super::field::{FieldSearch, Queries};
use super::stages::{Leaf, Stages};
use super::tree::By;
use super::{Each, Ranked, Scoring};
use crate::{ALL, Result};

pub(super) struct Reranking<'a> {
    pub stages: Stages<'a>,
    pub by: By<Box<dyn Leaf + 'a>, Scoring<'a>>,
    pub prune: Option<f64>,
    pub patience: Option<f64>,
}

impl Reranking<'_> {
    /// Each query's `candidates` in their new order: all, or at least the best so many to `keep`. The whole search is for `k`.
    pub fn all(
        &self,
        candidates: Each<Vec<Ranked>>,
        keep: Option<usize>,
        k: usize,
    ) -> Result<Each<Vec<Ranked>>> {
        let job = match &self.by {
            By::Field(leaf) => leaf.expect(&candidates).map(|()| *self.stages.job)?,
            By::Caller(_) => self.stages.job.alone(),
        };
        let one = |(): &mut (), (query, candidates): (usize, &Vec<Ranked>)| {
            self.one(query, candidates, keep, keep.unwrap_or(k))
        };
        job.map(candidates.iter().enumerate(), || (), one).map(Each::from_vec)
    }

    fn one(&self, query: usize, candidates: &[Ranked], keep: Option<usize>, k: usize) -> Result<Vec<Ranked>> {
        let count = self
            .prune
            .map_or(candidates.len(), |share| unpruned(candidates, |ranked| ranked.1.cost(), k, share));
        let (mut patience, mut scored) = (self.patience.map(|most| Patience::new(most, k)), Vec::new());
        let (mut start, mut precise) = (0, Vec::new());
        while start < count {
            // A part ends where patience could end at the soonest, so no row is scored in vain.
            let end =
                patience.as_ref().map_or(count, |patience| count.min(start.saturating_add(patience.left())));
            let part = match &self.by {
                By::Field(search) => search.scores(
                    query,
                    &candidates[start..end],
                    keep.filter(|_| patience.is_none()).unwrap_or(ALL),
                )?,
                By::Caller(scoring) => {
                    precise.extend(self.callers_scores(*scoring, query, &candidates[start..end])?);
                    (0..).zip(&precise[start..]).map(|(at, &score)| Hit::new(at, -score as f32)).collect()
                }
            };
            let known = scored.len();
            scored.extend(part.into_iter().map(|hit| Hit::new(start as u32 + hit.row(), hit.cost())));
            scored[known..].sort_unstable_by_key(|hit| hit.row());
            let goes_on = patience
                .as_mut()
                .is_none_or(|patience| scored[known..].iter().all(|&hit| patience.bears(hit)));
            start = if goes_on { end } else { count };
        }
        // A function's scores may differ only beyond 32 bits, as times do.
        if precise.is_empty() {
            scored.sort_unstable();
        } else {
            scored.sort_by(|a, b| precise[b.row() as usize].total_cmp(&precise[a.row() as usize]));
        }
        Ok(scored.into_iter().map(|hit| candidates[hit.row() as usize].scoring(-hit.cost())).collect())
    }

    fn callers_scores(&self, scoring: Scoring, query: usize, candidates: &[Ranked]) -> Result<Vec<f64>> {
        let scores = scoring(query, &(self.stages.describe)(candidates))?;
        let (given, count) = (scores.len(), candidates.len());
        ensure!(given == count, Invalid, "the function that reranks gave {given} scores for {count} ids");
        ensure!(
            scores.iter().all(|&score| (score as f32).is_finite()),
            Invalid,
            "the function that reranks gave NaN, or a score beyond 3e38"
        );
        // Adding zero makes -0 tie with 0.
        Ok(scores.into_iter().map(|score| score + 0.0).collect())
    }
}

impl Leaf for FieldSearch<'_> {
    fn best(&self, k: usize) -> Result<Each<Vec<Ranked>>> {
        self.best(k)
    }

    fn scores(&self, query: usize, candidates: &[Ranked], k: usize) -> Result<Vec<Hit>> {
        let mut sorted: Vec<(Ranked, u32)> = candidates.iter().copied().zip(0..).collect();
        sorted.sort_unstable_by_key(|(ranked, _)| ranked.key());
        let (mut scored, mut held) = (Vec::with_capacity(sorted.len()), Row::default());
        for part in sorted.chunk_by(|a, b| a.0.0 == b.0.0) {
            let (number, rows) = (part[0].0.0 as usize, part.iter().map(|(ranked, _)| ranked.1.row()));
            let vector = match &self.queries {
                Queries::One(values) => Some(Vector::dense(values)),
                Queries::Vectors(queries) => {
                    Some(queries).inspect(|queries| queries.fetch(query, &mut held)).map(|_| held.view())
                }
                Queries::Sparse(each) => Some(&each[number])
                    .inspect(|queries| queries.fetch(query, &mut held))
                    .map(|_| held.view()),
                Queries::Text(_) | Queries::Nothing => None,
            };
            let hits = match (
                self.field.of(&self.search.snapshot.segments[number]).tuned().zip(vector),
                &self.queries,
            ) {
                (Some((tuned, vector)), _) => {
                    tuned.cascade.rerank(vector, rows, k.min(part.len()), self.search.options.exact)?
                }
                (_, Queries::Text(words)) => self.text_costs(words, query, number, rows)?,
                _ => Vec::new(),
            };
            for hit in hits.into_iter().filter(|hit| hit.cost() != NO_TOKENS) {
                let place = part.binary_search_by_key(&hit.row(), |(ranked, _)| ranked.1.row());
                scored.extend(place.map(|at| Hit::new(part[at].1, -self.field.space.score(hit.cost()))));
            }
        }
        Ok(scored)
    }
}
