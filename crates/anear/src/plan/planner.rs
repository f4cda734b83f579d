//! `auto`: choosing a spec from the data, by counted work and measured recall.

use anear_indexes::{Cascade, Earlier, Merged, Spec};
use anear_vectors::encode::Encoded;
use anear_vectors::{Chosen, Job, Rows};

use super::{Descent, Fidelity, Tuned, drift};
use crate::calibration::{Calibration, Probes};
use crate::{Metric, Result};

/// Up to this many rows, any saving from rounding them is too small to matter.
const TINY_ROWS: usize = 256;
/// Up to this many rows, a scan is about as fast as a graph.
const SMALL_ROWS: usize = 1024;
/// A batch scans several times faster than single queries do, so a graph must win by this factor.
const GRAPH_ADVANTAGE: u64 = 3;
/// The recall that 8 bits must reach to steer a search, and that 16 must reach to stand for the rows.
const STEERING_RECALL: f64 = 0.9;
const STORED_RECALL: f64 = 0.995;
const HALF_RECALL: f64 = 0.99;
/// A structure gets a screen for its filtered scans if that adds at most this share to its size.
const SCREEN_SHARE: f64 = 0.05;
/// A later segment holds few of a query's neighbours, so it is calibrated on this many times fewer queries.
const LATER_THRIFT: usize = 3;

/// Builds and calibrates a cascade over at least one row.
pub(crate) struct Planner<'a> {
    rows: &'a dyn Rows,
    metric: Metric,
    sample_queries: Option<&'a dyn Rows>,
    job: &'a Job<'a>,
    descent: Descent<'a>,
    fidelity: Fidelity,
    probes: Option<Vec<Probes>>,
}

impl<'a> Planner<'a> {
    pub fn new(
        rows: &'a dyn Rows,
        metric: Metric,
        sample_queries: Option<&'a dyn Rows>,
        job: &'a Job,
    ) -> Self {
        Self {
            rows,
            metric,
            sample_queries,
            job,
            descent: Descent::New,
            fidelity: Fidelity::WHOLE,
            probes: None,
        }
    }

    /// The same, for rows that come from other segments.
    pub fn after(self, descent: Descent<'a>, fidelity: Fidelity) -> Self {
        Self { descent, fidelity, ..self }
    }

    /// Builds `spec`, or chooses one if none is given.
    pub fn tuned(mut self, spec: Option<&Spec>) -> Result<Tuned> {
        match spec {
            Some(spec) => self.build(spec, "the spec was given".into()),
            None => self.choose(),
        }
    }

    fn choose(&mut self) -> Result<Tuned> {
        let count = self.rows.count();
        if count <= TINY_ROWS {
            return self.build(&"flat/f32".parse()?, "there are few rows".into());
        }
        if self.rows.is_sparse() {
            return self.choose_sparse();
        }
        let (stages, precision) = if self.bytes_suffice()? {
            ("i8 > residual/i8", "")
        } else {
            ("f32", "; near rows differ too finely for 8 bits")
        };
        let mut reason = "there are few rows";
        if count > SMALL_ROWS && self.probes()?[0].crowded {
            reason = "nearly every row has many copies, so calibrating a graph needs sample_queries";
        } else if count > SMALL_ROWS {
            let reason_for_graph = format!("a graph needs far less work than a scan{precision}");
            let graph = self.build(&format!("fused/{stages}").parse()?, reason_for_graph)?;
            if graph.calibration.default_work() * GRAPH_ADVANTAGE < graph.cascade.scan_work() {
                return Ok(graph);
            }
            reason = "a graph that is sure of the recall saved too little work";
        }
        self.build(&format!("flat/{stages}").parse()?, format!("{reason}{precision}"))
    }

    fn choose_sparse(&mut self) -> Result<Tuned> {
        let (rows, metric, job) = (self.rows, self.metric, self.job);
        let recall = self.probes()?.last().map_or(Ok(1.0), |probes| {
            let near = Encoded::build(
                &"f16".parse()?,
                &Chosen { source: rows, rows: &probes.near_rows() },
                metric,
                None,
                job,
            )?;
            Ok(probes.recall_among_near(&near))
        })?;
        let (stage, precision) = if recall >= HALF_RECALL {
            ("f16", "")
        } else {
            ("f32", "; near rows differ too finely for 16 bits")
        };
        self.build(&format!("postings/{stage}").parse()?, format!("the rows are sparse{precision}"))
    }

    fn build(&mut self, spec: &Spec, reason: String) -> Result<Tuned> {
        let (rows, job) = (self.rows, self.job.step("calibrating"));
        let (cascade, trained_errors) = self.cascade(spec)?;
        let is_exact = cascade.dial().is_none() && cascade.stages().all(|stage| stage.is_lossless());
        let mut calibration = if is_exact && self.fidelity.error == 0.0 {
            Calibration::exact()
        } else {
            Calibration::measure(&cascade, rows, self.probes()?, &job)?
        };
        calibration.stored_error = calibration.stored_error.hypot(self.fidelity.error);
        let cascade =
            if cascade.dial().is_some() { cascade.with_screen(SCREEN_SHARE, self.job)? } else { cascade };
        Ok(Tuned { cascade, calibration, reason, trained_errors })
    }

    /// The cascade, and the errors that its encoders had when they were trained.
    fn cascade(&self, spec: &Spec) -> Result<(Cascade, Vec<f64>)> {
        let (rows, job) = (self.rows, self.job);
        let build = |earlier| Cascade::build(spec, rows, self.metric, earlier, job);
        let (cascade, carried) = match self.descent {
            Descent::Merged(old, carried) => {
                let cascade = build(Some(Earlier::Merged(Merged { cascade: &old.cascade, rows: carried })))?;
                if rows.is_sparse() || !cascade.shares_encoders_with(&old.cascade) {
                    (cascade, carried.len())
                } else if drift::has_drifted(&cascade, rows, carried.len(), &old.trained_errors, job)? {
                    drop(cascade);
                    (build(None)?, carried.len())
                } else {
                    return Ok((cascade, old.trained_errors.clone()));
                }
            }
            Descent::Rebuilt(old) => (build(old.map(|old| Earlier::SameRows(&old.cascade)))?, 0),
            Descent::New | Descent::Later => (build(None)?, 0),
        };
        // Rows that were decoded are easier to encode than real ones.
        let errors = drift::errors(&cascade, rows, if carried < rows.count() { carried } else { 0 }, job)?;
        Ok((cascade, errors))
    }

    fn probes(&mut self) -> Result<&[Probes]> {
        let job = self.job.step("finding exact answers");
        let thrift = if matches!(self.descent, Descent::Later) { LATER_THRIFT } else { 1 };
        let find = || Probes::sets(self.rows, self.metric, self.sample_queries, thrift, &job);
        let mut probes = self.probes.take().map_or_else(find, Ok)?;
        probes.iter_mut().for_each(|probes| probes.fidelity = self.fidelity.recall);
        Ok(self.probes.insert(probes))
    }

    /// Whether `i8` and its residual put each probe's nearest rows in about the right order.
    fn bytes_suffice(&mut self) -> Result<bool> {
        let (rows, metric, job) = (self.rows, self.metric, self.job);
        let probes = &self.probes()?[0];
        let near = probes.near_rows();
        let near_rows = Chosen { source: rows, rows: &near };
        let first = Encoded::build(&"i8".parse()?, &near_rows, metric, None, job)?;
        let second = Encoded::build(&"residual/i8".parse()?, &near_rows, metric, Some(&first), job)?;
        Ok(probes.recall_among_near(&first) >= STEERING_RECALL
            && probes.recall_among_near(&second) >= STORED_RECALL)
    }
}
