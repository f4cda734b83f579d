//! Searching an index.

use anear_indexes::{CANDIDATES, Settings};
use anear_kernels::matrix::Matrix;
use anear_vectors::{Hit, Job, Knobs, ensure, prepare_query};

use crate::index::Segment;
use crate::{Error, Index, Result, SearchOptions, Vectors};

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
    /// The `k` nearest rows to `query`, or all rows if there are fewer.
    pub fn search(&self, query: &[f32], k: usize, options: &SearchOptions) -> Result<Hits> {
        let job = self.check(query.len(), k, options)?;
        let mut prepared = vec![0.0; query.len()];
        prepare_query(query, self.metric, &mut prepared)?;
        let Some(segment) = &self.segment else { return Ok(Hits::default()) };
        Ok(self.hits(&match segment.settings(k, options)? {
            Some(settings) => segment.cascade.search(&prepared, &settings, &job)?.hits,
            None => {
                segment.cascade.exact(&Matrix { values: prepared, columns: query.len() }, k, &job)?.concat()
            }
        }))
    }

    /// What [`search`](Self::search) gives for each of `queries`, found in parallel.
    pub fn search_batch(&self, queries: Vectors, k: usize, options: &SearchOptions) -> Result<Vec<Hits>> {
        if queries.count() == 1 {
            return Ok(vec![self.search(queries.row(0), k, options)?]);
        }
        let given = if queries.dimension() == 0 { self.dimension } else { queries.dimension() };
        let job = self.check(given, k, options)?;
        let checked = queries.checked(self.metric, "query", &job)?;
        let Some(segment) = &self.segment else { return Ok(vec![Hits::default(); queries.count()]) };
        Ok(match segment.settings(k, options)? {
            Some(settings) => segment
                .cascade
                .search_batch(&checked, &settings, &[], &job)?
                .into_iter()
                .map(|found| self.hits(&found.hits))
                .collect(),
            None => {
                segment.cascade.exact(&checked, k, &job)?.into_iter().map(|hits| self.hits(&hits)).collect()
            }
        })
    }

    fn check<'a>(&self, given: usize, k: usize, options: &SearchOptions<'a>) -> Result<Job<'a>> {
        let wanted = self.dimension;
        ensure!(k > 0, Invalid, "k must be at least 1");
        ensure!(
            given == wanted || wanted == 0,
            Invalid,
            "a query has dimension {given}, but the index has {wanted}"
        );
        options.job()
    }

    fn hits(&self, hits: &[Hit]) -> Hits {
        Hits {
            ids: hits.iter().map(|hit| hit.row().into()).collect(),
            scores: hits.iter().map(|hit| self.metric.score(hit.cost())).collect(),
        }
    }
}

impl Segment {
    /// What `options` come to, or `None` for an exact search.
    fn settings<'a>(&self, k: usize, options: &'a SearchOptions) -> Result<Option<Settings<'a>>> {
        let point = match options.recall {
            _ if options.exact => None,
            Some(recall) => self.calibration.at_recall(recall),
            None => self.calibration.at_effort(options.effort.unwrap_or(1.0), self.cascade.exact_work()),
        };
        if options.settings.is_empty() {
            return Ok(point.map(|point| point.settings(k)));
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
        let usual = point
            .map_or(Settings { k, reach: None, candidates: usize::MAX, knobs }, |point| point.settings(k));
        let candidates = knobs.get(CANDIDATES).map_or(usual.candidates, |candidates| candidates as usize);
        ensure!(candidates >= k, Invalid, "candidates must be a whole number from k up");
        // A setting of the structure's own means that the structure is used, even where calibration would scan.
        let is_used = self.cascade.structure_knobs().any(|knob| knobs.get(knob).is_some());
        let given = dial.and_then(|dial| knobs.get(dial.knob)).map(|reach| reach as f32);
        let reach = given.or(usual.reach).or(dial.filter(|_| is_used).map(|dial| dial.ample));
        Ok(Some(Settings { k, reach, candidates, knobs }))
    }
}
