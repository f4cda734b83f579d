//! Searching one segment of vectors.

use std::collections::BTreeMap;

use anear_indexes::{Found, Scope};
use anear_kernels::matrix::Matrix;
use anear_vectors::disk::Reads;
use anear_vectors::{Chosen, Hit, Row, Rows, Vector};
use smallvec::smallvec;

use super::Each;
use super::field::{FieldSearch, Queries};
use crate::calibration::Plan;
use crate::filter::selection::Selection;
use crate::plan::Tuned;
use crate::{Kind, Metric, Result};

impl FieldSearch<'_> {
    /// The best `k` of a segment for each of the `served` queries, which may have `cutoffs`.
    pub(super) fn nearest_vectors(
        &self,
        number: usize,
        selection: &Selection,
        served: &[u32],
        (k, cutoffs): (usize, &[f32]),
    ) -> Result<Each<Vec<Hit>>> {
        let (live, scope) = (
            &self.search.snapshot.segments[number],
            Scope { among: selection.among(), cutoffs, ..Scope::default() },
        );
        let (tuned, k) = (self.field.of(live).tuned(), k.min(live.count()));
        let (tuned, queries) = match (tuned, &self.queries) {
            (Some(tuned), Queries::One(query)) => return self.one_dense(tuned, query, k, scope),
            (Some(tuned), Queries::Vectors(queries)) if queries.kind() == Kind::Dense => {
                let queries = Chosen { source: &**queries, rows: served };
                return self.by_plan(tuned, Plan::default(), queries, k, scope);
            }
            (Some(tuned), Queries::Vectors(queries)) => (tuned, &**queries),
            (Some(tuned), Queries::Sparse(numbered)) => (tuned, &*numbered[number]),
            _ => return Ok(Each::new()),
        };
        let numbered = if let Queries::Sparse(numbered) = &self.queries { &numbered[..] } else { &[] };
        let mut all: Each<_> = smallvec![Vec::new(); served.len()];
        let (mut planned, mut query) = (BTreeMap::<Plan, Vec<usize>>::new(), Row::default());
        for (at, &asked) in served.iter().enumerate() {
            let mut plan = |queries: &dyn Rows| {
                if let Some(tokens) = queries.tokens(asked as usize) {
                    return (!tokens.run.is_empty())
                        .then(|| tuned.calibration.plan_for_tokens(tokens.run.len()));
                }
                queries.fetch(asked as usize, &mut query);
                // The last dimension stands for all unknown terms.
                query
                    .terms
                    .first()
                    .filter(|&&term| term as usize + 1 < queries.dimension())
                    .map(|_| tuned.calibration.plan_for(query.view()))
            };
            match plan(queries) {
                Some(plan) => planned.entry(plan).or_default().push(at),
                None if numbered.iter().all(|queries| plan(&**queries).is_none()) => {}
                None if self.field.space.metric() == Metric::L2 => {
                    planned.entry(Plan::default()).or_default().push(at)
                }
                // These rows all score 0. They are no hits, but they rank above negative scores.
                None => {
                    all[at] =
                        vec![Hit::new(0, 0.0); selection.among().map_or(k, |among| k.min(among.count()))]
                }
            }
        }
        for (plan, places) in planned {
            let rows: Vec<u32> = places.iter().map(|&at| served[at]).collect();
            let found = self.by_plan(
                tuned,
                plan,
                Chosen { source: queries, rows: &rows },
                k,
                Scope { cutoffs: &[], ..scope },
            )?;
            places.into_iter().zip(found).for_each(|(at, hits)| all[at] = hits);
        }
        Ok(all)
    }

    fn one_dense(&self, tuned: &Tuned, query: &[f32], k: usize, scope: Scope) -> Result<Each<Vec<Hit>>> {
        Ok(match tuned.settings(Plan::default(), k, self.search.options)? {
            Some(settings) => smallvec![self.taken(
                tuned,
                tuned.cascade.search(Vector::dense(query), &settings, scope, self.search.job)?,
                k
            )],
            None => self.exact(tuned, &Matrix { values: query.to_vec(), columns: query.len() }, k, scope)?,
        })
    }

    fn by_plan(
        &self,
        tuned: &Tuned,
        plan: Plan,
        queries: Chosen,
        k: usize,
        scope: Scope,
    ) -> Result<Each<Vec<Hit>>> {
        let (cascade, job) = (&tuned.cascade, self.search.job);
        Ok(match tuned.settings(plan, k, self.search.options)? {
            None => self.exact(tuned, &queries, k, scope)?,
            Some(settings) if queries.count() == 1 => {
                smallvec![self.taken(tuned, cascade.search(queries.row(0).view(), &settings, scope, job)?, k)]
            }
            Some(settings) => cascade
                .search_batch(&queries, &settings, scope, job)?
                .into_iter()
                .map(|found| self.taken(tuned, found, k))
                .collect(),
        })
    }

    fn exact(&self, tuned: &Tuned, queries: &dyn Rows, k: usize, scope: Scope) -> Result<Each<Vec<Hit>>> {
        self.note(scope.among.map_or(tuned.cascade.count(), |among| among.count()), Reads::default(), &[]);
        tuned.cascade.exact(queries, k, scope, self.search.job).map(Each::from_vec)
    }

    fn taken(&self, tuned: &Tuned, mut found: Found, k: usize) -> Vec<Hit> {
        if self.search.options.trace.is_some() {
            let is_main = self.field.main().is_some_and(|main| std::ptr::eq(main, tuned));
            self.note(found.scored, found.reads, if is_main { &found.passed } else { &[] });
        }
        found.hits.truncate(k);
        found.hits
    }

    /// Tells any trace of so many `scored` codes, of some `reads`, and of what the main segment's stages `passed` on.
    fn note(&self, scored: usize, reads: Reads, passed: &[Vec<Hit>]) {
        if let Some(mut trace) = self.search.options.trace.and_then(|trace| trace.lock().ok()) {
            let ids = &self.search.snapshot.segments[0].segment.ids;
            trace.scored += scored;
            trace.reads += reads;
            trace.passed.extend(
                passed.iter().map(|hits| hits.iter().map(|hit| ids.get(hit.row()).to_id()).collect()),
            );
        }
    }
}
