//! Searching an index.

use anear_indexes::Settings;
use anear_vectors::{Hit, Job, ensure, prepare_query, scan};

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
            None => scan::nearest_to(segment.cascade.most_precise(), &prepared, k, &job)?,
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
            None => scan::nearest(segment.cascade.most_precise(), &checked, k, &job)?
                .into_iter()
                .map(|hits| self.hits(&hits))
                .collect(),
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
    fn settings(&self, k: usize, options: &SearchOptions) -> Result<Option<Settings>> {
        let point = match options.recall {
            _ if options.exact => None,
            Some(recall) => self.calibration.at_recall(recall),
            None => self.calibration.at_effort(options.effort.unwrap_or(1.0), self.cascade.scan_work()),
        };
        if options.settings.is_empty() {
            return Ok(point.map(|point| point.settings(k)));
        }
        let mut settings =
            point.map_or(Settings { k, reach: None, candidates: usize::MAX }, |point| point.settings(k));
        let reach = self.cascade.dial().map(|dial| dial.name);
        let candidates = Some("candidates").filter(|_| self.cascade.stages().count() > 1);
        for &(ref name, value) in &options.settings {
            if reach == Some(name) {
                ensure!((value as f32).is_finite(), Invalid, "{name} must be a finite number");
                settings.reach = Some(value as f32);
            } else if candidates == Some(name) {
                ensure!(
                    value >= k as f64 && value.fract() == 0.0,
                    Invalid,
                    "{name} must be a whole number from k up"
                );
                settings.candidates = value as usize;
            } else {
                let (spec, known) =
                    (self.cascade.spec(), reach.into_iter().chain(candidates).collect::<Vec<_>>());
                let known = if known.is_empty() { "none".into() } else { known.join(", ") };
                return Err(Error::Invalid(format!(
                    "unknown search option {name:?}; the settings of {spec} are: {known}"
                )));
            }
        }
        Ok(Some(settings))
    }
}
