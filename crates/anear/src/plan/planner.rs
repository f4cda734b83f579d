//! `auto`: choosing a spec from the data, by counted work and measured recall.

use anear_indexes::{Cascade, Earlier, Merged, Spec};
use anear_vectors::encode::Encoded;
use anear_vectors::{Chosen, Job, Rows};

use super::{Descent, Fidelity, Trained, Tuned, drift};
use crate::calibration::{Calibration, Probes};
use crate::{Kind, Metric, Result};

/// Up to this many rows, any saving from rounding them is too small to matter.
const TINY_ROWS: usize = 256;
const TINY_DOCUMENTS: usize = 64;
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
        let is_multi = self.rows.kind() == Kind::Multi;
        if count <= if is_multi { TINY_DOCUMENTS } else { TINY_ROWS } {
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
        if is_multi {
            let structure = if count > TINY_ROWS { "late" } else { "flat" };
            return self.build(
                &format!("{structure}/{stages}").parse()?,
                format!("the rows are multi-vector{precision}"),
            );
        }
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
        let (cascade, kept) = self.cascade(spec)?;
        let (mut calibration, mut recall) = (Calibration::exact(), 1.0);
        if !spec.is_searched() {
            calibration = Calibration::unsearched(&cascade, rows, &job)?;
        } else if !(cascade.dial().is_none()
            && cascade.stages().all(|stage| stage.is_lossless())
            && self.fidelity.error == 0.0)
        {
            let (given, probes) = (self.fidelity.recall, self.probes()?);
            let measured = probes.iter().try_fold(1.0, |least, each| {
                each.ceiling(&cascade, &job).map(|ceiling| ceiling.min(least))
            })?;
            // Codes that were kept have lost nothing more, whatever their decoded rows suggest.
            recall = kept.map_or(given * measured, |kept| kept.recall.min(measured));
            probes
                .iter_mut()
                .for_each(|probes| probes.fidelity = if measured > 0.0 { recall / measured } else { given });
            calibration = Calibration::measure(&cascade, rows, probes, &job)?;
        }
        let errors = kept.map_or_else(
            || drift::errors(&cascade, rows, self.first_original(), &job),
            |kept| Ok(kept.errors.clone()),
        )?;
        calibration.stored_error = calibration.stored_error.hypot(self.fidelity.error);
        let cascade =
            if cascade.dial().is_some() { cascade.with_screen(SCREEN_SHARE, self.job)? } else { cascade };
        Ok(Tuned { cascade, calibration, reason, trained: Trained { errors, recall } })
    }

    /// The cascade, and what was measured of the encoders that it has kept, if it has.
    fn cascade(&self, spec: &Spec) -> Result<(Cascade, Option<&'a Trained>)> {
        let (rows, job) = (self.rows, self.job);
        let build = |earlier| Cascade::build(spec, rows, self.metric, earlier, job);
        let (old, carried) = match self.descent {
            Descent::Merged(old, carried) => (old, carried),
            Descent::Rebuilt(old) => {
                return Ok((build(old.map(|old| Earlier::SameRows(&old.cascade)))?, None));
            }
            Descent::New | Descent::Later => return Ok((build(None)?, None)),
        };
        let cascade = build(Some(Earlier::Merged(Merged { cascade: &old.cascade, rows: carried })))?;
        if !cascade.shares_encoders_with(&old.cascade) {
            // Sparse rows decode to what gives the same codes again.
            return Ok((cascade, Some(&old.trained).filter(|_| rows.is_sparse())));
        }
        if !drift::has_drifted(&cascade, rows, carried.len(), &old.trained.errors, job)? {
            return Ok((cascade, Some(&old.trained)));
        }
        drop(cascade);
        Ok((build(None)?, None))
    }

    /// The first row that was not decoded, if there is one. Decoded rows are easier to encode than real ones.
    fn first_original(&self) -> usize {
        match self.descent {
            Descent::Merged(_, carried) if carried.len() < self.rows.count() => carried.len(),
            _ => 0,
        }
    }

    fn probes(&mut self) -> Result<&mut [Probes]> {
        let job = self.job.step("finding exact answers");
        let thrift = if matches!(self.descent, Descent::Later) { LATER_THRIFT } else { 1 };
        let find = || Probes::sets(self.rows, self.metric, self.sample_queries, thrift, &job);
        let probes = self.probes.take().map_or_else(find, Ok)?;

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
