//! `auto`: choosing a spec from the data, by counted work and measured recall.

use anear_indexes::{Cascade, Spec};
use anear_vectors::encode::Encoded;
use anear_vectors::{Chosen, Job, Rows};

use crate::calibration::{Calibration, Probes};
use crate::index::Segment;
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

/// Builds `spec` over at least one row, or chooses a spec if none is given.
pub(crate) fn segment(
    rows: &dyn Rows,
    metric: Metric,
    spec: Option<&Spec>,
    sample_queries: Option<&dyn Rows>,
    job: &Job,
) -> Result<Segment> {
    let mut planner = Planner { rows, metric, sample_queries, job, probes: None };
    match spec {
        Some(spec) => planner.build(spec, "the spec was given".into()),
        None => planner.choose(),
    }
}

struct Planner<'a> {
    rows: &'a dyn Rows,
    metric: Metric,
    sample_queries: Option<&'a dyn Rows>,
    job: &'a Job<'a>,
    probes: Option<Probes>,
}

impl Planner<'_> {
    fn choose(&mut self) -> Result<Segment> {
        let count = self.rows.count();
        if count <= TINY_ROWS {
            return self.build(&"flat/f32".parse()?, "there are few rows".into());
        }
        let (stages, precision) = if self.bytes_suffice()? {
            ("i8 > residual/i8", "")
        } else {
            ("f32", "; near rows differ too finely for 8 bits")
        };
        let mut reason = "there are few rows";
        if count > SMALL_ROWS && self.probes()?.crowded {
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

    fn build(&mut self, spec: &Spec, reason: String) -> Result<Segment> {
        let (rows, job) = (self.rows, self.job.step("calibrating"));
        let cascade = Cascade::build(spec, rows, self.metric, self.job)?;
        let is_exact =
            cascade.dial().is_none() && cascade.stages().all(|stage| stage.encoder().is_lossless());
        let calibration = if is_exact {
            Calibration::exact()
        } else {
            Calibration::measure(&cascade, rows, self.probes()?, &job)?
        };
        Ok(Segment { cascade, calibration, reason })
    }

    fn probes(&mut self) -> Result<&Probes> {
        let job = self.job.step("finding exact answers");
        let probes = self
            .probes
            .take()
            .map_or_else(|| Probes::new(self.rows, self.metric, self.sample_queries, &job), Ok)?;
        Ok(self.probes.insert(probes))
    }

    /// Whether `i8` and its residual put each probe's nearest rows in about the right order.
    fn bytes_suffice(&mut self) -> Result<bool> {
        let (rows, metric, job) = (self.rows, self.metric, self.job);
        let probes = self.probes()?;
        let near = probes.near_rows();
        let near_rows = Chosen { source: rows, rows: &near };
        let first = Encoded::build(&"i8".parse()?, &near_rows, metric, None, job)?;
        let second = Encoded::build(&"residual/i8".parse()?, &near_rows, metric, Some(&first), job)?;
        Ok(probes.recall_among_near(&first) >= STEERING_RECALL
            && probes.recall_among_near(&second) >= STORED_RECALL)
    }
}
