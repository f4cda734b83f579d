//! Measuring an index on the user's own queries.

use std::collections::HashSet;
use std::time::Instant;

use anear_vectors::ensure;
use serde::Serialize;

use crate::{Allow, Id, Index, Input, Near, Result, SearchOptions};

/// How one effort fared, on one thread and with one call per query.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Measurement {
    /// See [`SearchOptions::effort`].
    pub effort: f64,
    /// The share of the true `k` nearest rows that were found.
    pub recall: f64,
    /// The speed.
    pub queries_per_second: f64,
}

impl Index {
    /// Measures recall and speed at each of `efforts`.
    ///
    /// `truth` gives the ids of each query's nearest rows, best first. By default it is the result of an
    /// exact search, and a row that ties with the `k`-th then counts too.
    pub fn evaluate<'a>(
        &self,
        queries: impl Into<Input<'a>>,
        k: usize,
        efforts: &[f64],
        truth: Option<&[Vec<Id>]>,
    ) -> Result<Vec<Measurement>> {
        let all = queries.into();
        let (field, queries) =
            if let Input::Fields(&[(name, queries)]) = all { (Some(name), queries) } else { (None, all) };
        ensure!(!matches!(queries, Input::Fields(_)), Invalid, "an evaluation is of one field at a time");
        let (count, wanted) = (queries.count(), k.min(self.len()));
        ensure!(count > 0 && !self.is_empty(), Invalid, "an evaluation needs at least one query and one row");
        // This checks the queries, and finds nothing.
        self.search_batch(all, 1, &SearchOptions::new().allow(&Allow::ids(Vec::new())))?;
        let right: Vec<(HashSet<Id>, f32)> = match truth {
            Some(truth) => {
                self.check_truth(truth, count, wanted)?;
                truth.iter().map(|ids| (ids[..wanted].iter().cloned().collect(), f32::INFINITY)).collect()
            }
            None => {
                let exact = self.search_batch(all, k, &SearchOptions::new().exact(true))?;
                exact
                    .into_iter()
                    .map(|hits| (hits.ids.into_iter().collect(), hits.scores.last().copied().unwrap_or(0.0)))
                    .collect()
            }
        };
        let measure = |&effort: &f64| {
            let (options, start) = (SearchOptions::new().effort(effort).threads(1), Instant::now());
            let found = (0..count)
                .filter_map(|query| queries.row(query))
                .map(|query| Ok(self.search_tree(Near::new(field, query), k, &options)?.swap_remove(0)))
                .collect::<Result<Vec<_>>>()?;
            let queries_per_second = count as f64 / start.elapsed().as_secs_f64();
            let matches = found.iter().zip(&right).map(|(hits, (ids, last_score))| {
                hits.ids
                    .iter()
                    .zip(&hits.scores)
                    .filter(|(id, score)| ids.contains(id) || *score >= last_score)
                    .count()
            });
            Ok(Measurement {
                effort,
                recall: matches.sum::<usize>() as f64
                    / right.iter().map(|(ids, _)| ids.len()).sum::<usize>().max(1) as f64,
                queries_per_second,
            })
        };
        efforts.iter().map(measure).collect()
    }

    fn check_truth(&self, truth: &[Vec<Id>], queries: usize, wanted: usize) -> Result<()> {
        ensure!(
            truth.len() == queries,
            Invalid,
            "the truth has {} rows, but there are {queries} queries",
            truth.len()
        );
        for (query, ids) in truth.iter().enumerate() {
            ensure!(
                ids.len() >= wanted,
                Invalid,
                "the truth of query {query} has {} ids, but k is {wanted}",
                ids.len()
            );
            let known = ids[..wanted].iter().all(|id| self.contains(id.clone()));
            ensure!(known, Invalid, "the truth of query {query} has an id that is not in the index");
        }
        Ok(())
    }
}
