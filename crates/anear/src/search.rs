//! Searching an index.

use std::collections::BTreeMap;

use anear_indexes::{CANDIDATES, Settings};
use anear_vectors::{Chosen, Hit, Job, Knobs, Row, Vector, ensure};

use crate::calibration::Plan;
use crate::index::Segment;
use crate::{Error, Index, Input, Kind, Metric, Query, Result, SearchOptions};

/// One query's nearest rows, best first.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Hits {
    /// The rows' ids.
    pub ids: Vec<u64>,
    /// Their scores. Larger is always better: see [`Metric`](crate::Metric).
    pub scores: Vec<f32>,
}

impl Index {
    /// The `k` nearest rows to `query`, or all rows if there are fewer. Under `ip` and `cosine`, sparse rows and
    /// texts that score 0, as those with no term in common do, are left out.
    pub fn search<'a>(&self, query: impl Into<Query<'a>>, k: usize, options: &SearchOptions) -> Result<Hits> {
        self.search_one(query.into(), k, options)
    }

    /// What [`search`](Self::search) gives for each of `queries`, found in parallel.
    pub fn search_batch<'a>(
        &self,
        queries: impl Into<Input<'a>>,
        k: usize,
        options: &SearchOptions,
    ) -> Result<Vec<Hits>> {
        self.search_many(queries.into(), k, options)
    }

    fn search_one(&self, query: Query, k: usize, options: &SearchOptions) -> Result<Hits> {
        let job = job(k, options)?;
        let query = self.space.query(query, self.metric, &job)?;
        let Some(segment) = &self.segment else { return Ok(Hits::default()) };
        Ok(self.hits(&match segment.settings(segment.calibration.plan_for(query.terms.len()), k, options)? {
            _ if self.is_void(query.view()) => Vec::new(),
            Some(settings) => segment.cascade.search(query.view(), &settings, &job)?.hits,
            None => segment.cascade.exact(query.view(), k, &job)?,
        }))
    }

    fn search_many(&self, queries: Input, k: usize, options: &SearchOptions) -> Result<Vec<Hits>> {
        if queries.count() == 1 {
            return Ok(vec![self.search_one(queries.row(0), k, options)?]);
        }
        let job = job(k, options)?;
        let queries = self.space.queries(queries, self.metric, "query", &job)?;
        let (mut all, mut query) = (vec![Hits::default(); queries.count()], Row::default());
        let Some(segment @ Segment { cascade, calibration, .. }) = &self.segment else { return Ok(all) };
        let mut plan_of = |at| {
            if queries.is_sparse() {
                queries.fetch(at, &mut query);
            }
            (!self.is_void(query.view())).then(|| calibration.plan_for(query.terms.len()))
        };
        let mut planned = BTreeMap::<Plan, Vec<u32>>::new();
        // Even with nothing to search, the settings are checked.
        planned.insert(calibration.plan_for(0), Vec::new());
        for at in 0..queries.count() {
            plan_of(at).into_iter().for_each(|plan| planned.entry(plan).or_default().push(at as u32));
        }
        for (plan, served) in planned {
            let chosen = Chosen { source: &*queries, rows: &served };
            let found = match segment.settings(plan, k, options)? {
                Some(settings) => cascade
                    .search_batch(&chosen, &settings, &[], &job)?
                    .into_iter()
                    .map(|found| found.hits)
                    .collect(),
                None => cascade.exact_batch(&chosen, k, &job)?,
            };
            served.iter().zip(found).for_each(|(&at, hits)| all[at as usize] = self.hits(&hits));
        }
        Ok(all)
    }

    /// Whether a sparse query has no term that any row has.
    fn is_void(&self, query: Vector) -> bool {
        self.kind() != Some(Kind::Dense)
            && query.terms.first().is_none_or(|&term| term as usize == self.dimension())
    }

    fn hits(&self, hits: &[Hit]) -> Hits {
        let keeps_zeros = self.kind() == Some(Kind::Dense) || self.metric == Metric::L2;
        let (mut ids, mut scores) = (Vec::with_capacity(hits.len()), Vec::with_capacity(hits.len()));
        for hit in hits.iter().filter(|hit| keeps_zeros || hit.cost() != 0.0) {
            ids.push(hit.row().into());
            scores.push(self.metric.score(hit.cost()));
        }
        Hits { ids, scores }
    }
}

fn job<'a>(k: usize, options: &SearchOptions<'a>) -> Result<Job<'a>> {
    ensure!(k > 0, Invalid, "k must be at least 1");
    options.job()
}

impl Segment {
    /// What `options` come to under a `plan`, or `None` for an exact search.
    fn settings<'a>(&self, plan: Plan, k: usize, options: &'a SearchOptions) -> Result<Option<Settings<'a>>> {
        let (curve, more) = (&self.calibration.curves[plan.curve], 2f64.powi(plan.doublings.into()));
        let at_effort = |effort: f64| curve.at_effort(more * effort, self.cascade.exact_work());
        let point = match options.recall {
            _ if options.exact => None,
            Some(recall) if plan.doublings > 0 => {
                curve.at_recall(recall).and_then(|point| at_effort(curve.effort_of(&point)))
            }
            Some(recall) => curve.at_recall(recall),
            None => at_effort(options.effort.unwrap_or(1.0)),
        };
        let least_candidates = if plan.doublings > 0 {
            (more * curve.default.settings(k).candidates as f64) as usize
        } else {
            0
        };
        let usual = point
            .map(|point| point.settings(k))
            .map(|usual| Settings { candidates: usual.candidates.max(least_candidates), ..usual });
        if options.settings.is_empty() {
            return Ok(usual);
        }
        for (name, value) in &options.settings {
            let unknown = || {
                let known: Vec<_> = self.cascade.knobs().map(|knob| knob.name).collect();
                let (spec, known) =
                    (self.cascade.spec(), if known.is_empty() { "none".into() } else { known.join(", ") });
                Error::Invalid(format!("unknown search option {name:?}; the settings of {spec} are: {known}"))
            };
            self.cascade.knobs().find(|knob| knob.name == name).ok_or_else(unknown)?.check(*value)?;
        }
        let (knobs, dial) = (Knobs(&options.settings), self.cascade.dial());
        let usual = usual.unwrap_or(Settings { k, reach: None, candidates: usize::MAX, knobs });
        let candidates = knobs.get(CANDIDATES).map_or(usual.candidates, |candidates| candidates as usize);
        ensure!(candidates >= k, Invalid, "candidates must be a whole number from k up");
        // A setting of the structure's own means that the structure is used, even where calibration would scan.
        let is_used = self.cascade.structure_knobs().any(|knob| knobs.get(knob).is_some());
        let given = dial.and_then(|dial| knobs.get(dial.knob)).map(|reach| reach as f32);
        let reach = given.or(usual.reach).or(dial.filter(|_| is_used).map(|dial| dial.ample));
        Ok(Some(Settings { k, reach, candidates, knobs }))
    }
}
