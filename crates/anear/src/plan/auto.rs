//! `auto`: choosing a spec from the data, by counted work and measured recall.

use anear_indexes::{Cascade, Hints, Spec};
use anear_vectors::encode::{Encoded, Encoding, exact_word};
use anear_vectors::{Chosen, ensure};

use super::candidates::{Approach, Needs};
use super::{Descent, Planner, Tuned};
use crate::calibration::{Probes, Thoroughness};
use crate::{Error, Kind, Result};

/// Up to this many rows, any saving from rounding them is too small to matter.
const TINY_ROWS: usize = 256;
const TINY_DOCUMENTS: usize = 64;
/// Likewise for dense rows of so many bytes in all, each counted with what scanning it costs besides. Then nothing needs measuring.
const TINY_BYTES: usize = 1 << 19;
const SCANNED_ROW_BYTES: usize = 128;
/// Up to this many rows and values, a scan is about as fast as a graph.
const SMALL_ROWS: usize = 1024;
const SMALL_VALUES: usize = 1 << 19;
/// A batch scans several times faster than single queries do, so a structure must win by this factor.
const STRUCTURE_ADVANTAGE: u64 = 3;
/// The recall that 8 bits must reach to steer a search, and that 16 must reach to stand for the rows.
const STEERING_RECALL: f64 = 0.9;
const STORED_RECALL: f64 = 0.995;
const HALF_RECALL: f64 = 0.99;
/// A merge that needs another spec fills only this share of the memory, so that the next rows need not cause another.
const MERGED_SHARE: f64 = 0.85;
/// No change takes what the codes allow below this.
const USEFUL_RECALL: f64 = 0.94;
/// No graph is tried with less memory for each value.
const LEAST_GRAPH_BITS: usize = 3;
/// Below this intrinsic dimension a graph is the fastest, with no trial.
const EASY_DIMENSION: f32 = 30.0;
/// Above this one, no graph serves queries that are unlike the rows.
const HARD_DIMENSION: f32 = 60.0;
/// A trial takes one of this many rows, but at least and at most so many.
const TRIAL_PART: usize = 32;
const LEAST_TRIAL_ROWS: usize = 2048;
const MOST_TRIAL_ROWS: usize = 65_536;
/// The work of lists grows faster than that of a graph, by about this power of the rows, unless lengths count.
const LISTS_GROWTH: f64 = 0.15;

impl Planner<'_> {
    pub(super) fn choose(&self) -> Result<Tuned> {
        let (count, kind) = (self.rows.count(), self.rows.kind());
        let are_few = count <= if kind == Kind::Multi { TINY_DOCUMENTS } else { TINY_ROWS };
        let is_bounded = self.room < usize::MAX / 2;
        let exact =
            if are_few && !is_bounded { None } else { exact_word(self.rows, &self.job.step("planning"))? };
        let is_tiny = are_few || (kind == Kind::Dense && self.scanned_bytes(exact)? <= TINY_BYTES);
        let is_delicate = is_tiny || (exact.is_none() && !self.rounding_suffices()?);
        let (approach, reason) = match kind {
            _ if is_tiny => (Approach::Scan, "there are few rows".into()),
            Kind::Dense => self.dense_approach()?,
            Kind::Multi if count <= TINY_ROWS => (Approach::Scan, "there are few rows".into()),
            _ => (Approach::Lists, format!("the rows are {}", kind.name())),
        };
        let bits = if kind == Kind::Sparse { 16 } else { 8 };
        let precision = if is_delicate && !is_tiny {
            format!("; near rows differ too finely for {bits} bits")
        } else {
            exact.map(|word| format!("; {word} keeps them exactly")).unwrap_or_default()
        };
        let needs = Needs {
            rows: self.rows,
            approach,
            is_delicate,
            exact,
            is_skewed: self.is_skewed()?,
            is_provisional: matches!(self.descent, Descent::Later),
            room: self.room,
        };
        let reason = reason + &precision;
        let tuned = self.best_that_fits(&needs, reason.clone())?;
        if is_tiny && is_bounded && !tuned.calibration.is_exact() {
            // The very rows need no calibration, so they may fit after all, or be the smallest.
            let whole = self.finished(self.cascade(&needs.fastest()?.parse()?)?.0, None, reason)?;
            let most = tuned.cascade.footprint().max(self.room) + self.spare_room;
            return Ok(if whole.calibration.is_exact() && whole.cascade.footprint() <= most {
                whole
            } else {
                tuned
            });
        }
        let saves_little =
            tuned.calibration.default_work() * STRUCTURE_ADVANTAGE >= tuned.cascade.scan_work();
        if approach != Approach::Graph || !saves_little || is_bounded {
            return Ok(tuned);
        }
        drop(tuned);
        self.best_that_fits(
            &Needs { approach: Approach::Scan, ..needs },
            format!("a graph that is sure of the recall saved too little work{precision}"),
        )
    }

    /// What a scan of the very rows costs, if they are dense and kept by their `exact` encoder or as floats.
    fn scanned_bytes(&self, exact: Option<&str>) -> Result<usize> {
        let code = exact.unwrap_or("f32").parse::<Encoding>()?.code_bytes(self.rows.dimension())?;
        Ok(self.rows.count() * (code + SCANNED_ROW_BYTES))
    }

    /// Builds the first candidate that fits, or else the last.
    fn best_that_fits(&self, needs: &Needs, reason: String) -> Result<Tuned> {
        let old = if let Descent::Merged(old, _) = self.descent { Some(old) } else { None };
        let room = if old.is_some() { (MERGED_SHARE * self.room as f64) as usize } else { self.room };
        let mut all = Needs { room, ..*needs }.specs(&|stage| self.recall_of(&[stage]))?;
        let fastest = needs.fastest()?;
        // Other codes would add their own error, so under a bound the old ones stay for as long as they fit.
        if let Some(old) = old.filter(|old| all[0] != fastest && !old.cascade.spec().uses_disk()) {
            let bytes =
                old.cascade.footprint() as f64 * self.rows.count() as f64 / old.cascade.count() as f64;
            let is_coarse = old.cascade.stages_in_memory().all(|stage| !stage.encoding().recipe.is_fine());
            if MERGED_SHARE * bytes <= self.room as f64 && (is_coarse || bytes > room as f64) {
                all.insert(0, old.cascade.spec().to_string());
            }
        }
        for (at, spec) in all.iter().enumerate() {
            let (cascade, kept) = self.cascade(&spec.parse()?)?;
            if cascade.footprint() <= self.room || at + 1 == all.len() {
                if *spec == fastest {
                    return self.finished(cascade, kept, reason);
                }
                let is_kept = kept.is_some();
                let reason = if cascade.spec().uses_disk() {
                    "the rows stay on disk, since the memory holds no codes that allow the recall".into()
                } else {
                    reason + "; the memory allows nothing faster or finer"
                };
                let tuned = self.finished(cascade, kept, reason)?;
                let (before, after) = (old.map_or(0.0, |old| old.trained.recall), tuned.trained.recall);
                ensure!(
                    is_kept || after >= USEFUL_RECALL.min(before - 0.02),
                    Invalid,
                    "the memory is too small for {} rows: codes that fit would allow a recall of {after:.2}, not {before:.2}; rebuild with more memory",
                    self.rows.count()
                );
                return Ok(tuned);
            }
        }
        Err(Error::Invalid("no spec suits the rows".into()))
    }

    fn dense_approach(&self) -> Result<(Approach, String)> {
        let count = self.rows.count();
        if count <= SMALL_ROWS && count * self.rows.dimension() <= SMALL_VALUES {
            return Ok((Approach::Scan, "there are few rows".into()));
        }
        let probes = &self.probes()?[0];
        if probes.crowded {
            return Ok((
                Approach::Scan,
                "nearly every row has many copies, so calibrating a graph needs sample_queries".into(),
            ));
        }
        if self.room / count < self.rows.dimension() * LEAST_GRAPH_BITS / 8 {
            return Ok((Approach::Lists, "there is no room for a graph".into()));
        }
        let (dimension, is_uneven) = (probes.intrinsic_dimension(self.rows), self.expects_unlike_queries());
        let found = format!(
            "the intrinsic dimension is {dimension:.0}{}",
            if is_uneven { " and the rows' lengths differ" } else { "" }
        );
        if (dimension < EASY_DIMENSION && !is_uneven) || count < 4 * LEAST_TRIAL_ROWS {
            return Ok((Approach::Graph, format!("{found}, and a graph needs far less work than a scan")));
        }
        if dimension > HARD_DIMENSION && is_uneven && self.whitening()?.is_some() {
            return Ok((Approach::Lists, format!("{found}, and graphs lose such queries")));
        }
        let drawn = self.rows.sample(
            (count / TRIAL_PART).clamp(LEAST_TRIAL_ROWS, MOST_TRIAL_ROWS),
            &mut self.job.random("trial"),
        );
        let (rows, job) = (Chosen { source: self.rows, rows: &drawn }, self.job.step("planning").muted());
        let mut trial = Planner::new(&rows, self.metric, self.sample_queries, &job);
        trial.thoroughness = Thoroughness::Trial;
        let work = |approach| {
            let needs = Needs {
                rows: &rows,
                approach,
                is_delicate: false,
                exact: None,
                is_skewed: self.is_skewed()?,
                is_provisional: false,
                room: usize::MAX,
            };
            let spec: Spec = needs.fastest()?.parse()?;
            let cascade = Cascade::build(
                &spec,
                &rows,
                self.metric,
                Hints { whitening: self.whitening()?, earlier: None },
                &job,
            )?;
            Ok::<_, Error>(trial.calibration(&cascade, None)?.0.default_work() as f64)
        };
        let ratio = work(Approach::Lists)?
            * (count as f64 / drawn.len() as f64).powf(if is_uneven { 0.0 } else { LISTS_GROWTH })
            / work(Approach::Graph)?;
        let tried = format!(
            "{found}; by a trial on {} rows, lists need {ratio:.2} times the work of a graph",
            drawn.len()
        );
        Ok((if ratio < 1.0 { Approach::Lists } else { Approach::Graph }, tried))
    }

    fn is_skewed(&self) -> Result<bool> {
        Ok(self.whitening()?.is_some() || self.expects_unlike_queries())
    }

    /// Whether the usual encoders put each probe's nearest rows in about the right order.
    fn rounding_suffices(&self) -> Result<bool> {
        if self.rows.is_sparse() {
            return Ok(self.recall_of(&["f16"])? >= HALF_RECALL);
        }
        let (stages, probes) = (["i8", "residual/i8"], &self.probes()?[0]);
        let mut missed = 1.0 - self.recall_of(&stages)?;
        if let Some(crowds) = &probes.in_crowds {
            let share = crowds.count() as f64 / (crowds.count() + probes.count()) as f64;
            missed += share * (1.0 - self.recall_on(crowds, &probes.near_rows(), &stages)? - missed);
        }
        Ok(self.recall_of(&["i8"])? >= STEERING_RECALL && 1.0 - missed >= STORED_RECALL)
    }

    /// The recall that the last of these `stages` allows.
    fn recall_of(&self, stages: &[&str]) -> Result<f64> {
        self.probes()?.last().map_or(Ok(1.0), |probes| self.recall_on(probes, &[], stages))
    }

    /// Encoders are trained on the `others` too, or they would centre on a crowd.
    fn recall_on(&self, probes: &Probes, others: &[u32], stages: &[&str]) -> Result<f64> {
        let (rows, job) = (
            Chosen { source: self.rows, rows: &[&probes.near_rows(), others].concat() },
            self.job.step("planning").muted(),
        );
        let next = |earlier: Option<Encoded>, stage: &&str| {
            Encoded::build(&stage.parse()?, &rows, self.metric, earlier.as_ref(), &job).map(Some)
        };
        Ok(stages.iter().try_fold(None, next)?.map_or(1.0, |last| probes.recall_among_near(&last)))
    }
}
