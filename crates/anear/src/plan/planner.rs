//! Building a spec for some rows, and measuring it.

use std::cell::OnceCell;
use std::sync::Arc;

use anear_indexes::{Cascade, Earlier, Health, Hints, Merged, Spec};
use anear_vectors::encode::keeps_exactly;
use anear_vectors::{Chosen, Job, Rows, Whitening};

use super::{Descent, Fidelity, Trained, Tuned, drift, health};
use crate::calibration::{Calibration, Probes, Thoroughness};
use crate::{Kind, Metric, Result};

/// A structure gets a screen for its filtered scans if that adds at most this part to its size.
const SCREEN_PART: usize = 20;
/// An index is built for the sample queries that calibration leaves over, if they are this many.
const LEAST_TO_BUILD_FOR: usize = 200;
/// Rows that are this many times as strange to the queries as those are to each other are unlike them.
const UNLIKE: f32 = 1.5;
const LENGTH_SAMPLE: usize = 256;
/// Lengths count if the longest tenth of the rows is this much longer than the shortest.
const UNEVEN: f32 = 1.2;

/// Builds and calibrates a cascade over at least one row.
pub(crate) struct Planner<'a> {
    pub(super) rows: &'a dyn Rows,
    pub(super) metric: Metric,
    pub(super) sample_queries: Option<&'a dyn Rows>,
    pub(super) job: &'a Job<'a>,
    pub(super) descent: Descent<'a>,
    fidelity: Fidelity,
    pub(super) thoroughness: Thoroughness,
    /// The bytes that the cascade should stay within.
    pub(super) room: usize,
    /// What it may take besides if it needs no calibration.
    pub(super) spare_room: usize,
    probes: OnceCell<Vec<Probes>>,
    whitening: OnceCell<Option<Whitening>>,
}

impl<'a> Planner<'a> {
    pub fn new(
        rows: &'a dyn Rows,
        metric: Metric,
        sample_queries: Option<&'a dyn Rows>,
        job: &'a Job,
    ) -> Self {
        let (descent, fidelity, thoroughness) = (Descent::New, Fidelity::WHOLE, Thoroughness::Full);
        Self {
            rows,
            metric,
            sample_queries,
            job,
            descent,
            fidelity,
            thoroughness,
            room: usize::MAX,
            spare_room: 0,
            probes: OnceCell::new(),
            whitening: OnceCell::new(),
        }
    }

    /// The same, for rows that come from other segments.
    pub fn after(self, descent: Descent<'a>, fidelity: Fidelity) -> Self {
        let thoroughness =
            if matches!(descent, Descent::Later) { Thoroughness::Later } else { Thoroughness::Full };
        Self { descent, fidelity, thoroughness, ..self }
    }

    /// The same, choosing what fits in so many bytes, or else the smallest that there is.
    pub fn within(self, room: usize, spare_room: usize) -> Self {
        Self { room, spare_room, ..self }
    }

    /// Builds `spec`, or chooses one if none is given.
    pub fn tuned(self, spec: Option<&Spec>) -> Result<Tuned> {
        let Some(spec) = spec else { return self.choose() };
        let (cascade, kept) = self.cascade(spec)?;
        self.finished(cascade, kept, "the spec was given".into())
    }

    /// The `old` one, whose rows these are, measured anew.
    pub fn retuned(self, old: &Tuned) -> Result<Tuned> {
        let calibration = Calibration {
            stored_error: old.calibration.stored_error,
            ..self.calibration(&old.cascade, Some(&old.trained))?.0
        };
        Ok(Tuned {
            cascade: old.cascade.clone(),
            calibration,
            reason: old.reason.clone(),
            trained: old.trained.clone(),
            health: old.health.clone(),
        })
    }

    /// Measures a new `cascade`, which may have `kept` its encoders.
    pub(super) fn finished(&self, cascade: Cascade, kept: Option<&Trained>, reason: String) -> Result<Tuned> {
        let ((mut calibration, recall), job) =
            (self.calibration(&cascade, kept)?, self.job.step("calibrating"));
        let errors = kept.map_or_else(
            || drift::errors(&cascade, self.rows, self.first_original(), &job),
            |kept| Ok(kept.errors.clone()),
        )?;
        calibration.stored_error = calibration.stored_error.hypot(self.fidelity.error);
        let for_screen = cascade.save().size() / SCREEN_PART;
        let cascade = if cascade.dial().is_some() {
            cascade.with_screen(for_screen, self.room, self.job)?
        } else {
            cascade
        };
        let tuned = Tuned {
            cascade: Arc::new(cascade),
            calibration,
            reason,
            trained: Trained {
                errors,
                recall,
                rows: kept.map_or(0, |kept| kept.rows).max(self.rows.count()),
            },
            health: Health::new(),
        };
        Ok(Tuned { health: health::of(&tuned, self.rows, &job)?, ..tuned })
    }

    /// Also returns the share of the true neighbours that an exact search finds.
    pub(super) fn calibration(
        &self,
        cascade: &Cascade,
        kept: Option<&Trained>,
    ) -> Result<(Calibration, f64)> {
        let job = self.job.step("calibrating");
        if !cascade.spec().is_searched() {
            return Ok((Calibration::unsearched(cascade, self.rows, &job)?, 1.0));
        }
        if cascade.dial().is_none() && self.fidelity.error == 0.0 && self.is_kept_whole(cascade)? {
            return Ok((Calibration::exact(), 1.0));
        }
        let (given, probes) = (self.fidelity.recall, self.probes()?);
        let measured = probes
            .iter()
            .try_fold(1.0, |least, each| each.ceiling(cascade, &job).map(|ceiling| ceiling.min(least)))?;
        // Codes that were kept have lost nothing more, whatever their decoded rows suggest.
        let recall = kept.map_or(given * measured, |kept| kept.recall_among(cascade.count()).min(measured));
        let fidelity = if measured > 0.0 { recall / measured } else { given };
        let percentile =
            if self.expects_unlike_queries() { Some(90) } else { Some(97).filter(|_| !cascade.adapts()) };
        let familiar = probes[0].familiar(cascade, percentile.filter(|_| self.sample_queries.is_none()));
        Ok((Calibration::measure(cascade, self.rows, probes, fidelity, familiar, &job)?, recall))
    }

    /// Whether every stage holds the very rows. An encoder of quantised rows cannot know that, so they are checked.
    fn is_kept_whole(&self, cascade: &Cascade) -> Result<bool> {
        if cascade.is_lossless() {
            return Ok(cascade.stages_in_memory().all(|stage| stage.is_lossless()));
        }
        match &Vec::from_iter(cascade.spec().encodings().map(ToString::to_string))[..] {
            [only] => keeps_exactly(only, self.rows, &self.job.muted()),
            _ => Ok(false),
        }
    }

    /// The cascade, and what was measured of the encoders that it has kept, if it has.
    pub(super) fn cascade(&self, spec: &Spec) -> Result<(Cascade, Option<&'a Trained>)> {
        let (rows, job, whitening) = (self.rows, self.job, self.whitening()?);
        let build = |earlier| Cascade::build(spec, rows, self.metric, Hints { earlier, whitening }, job);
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

    /// Rows that are ranked by their lengths too are seldom searched with their like.
    pub(super) fn expects_unlike_queries(&self) -> bool {
        if self.metric != Metric::Ip || self.rows.kind() != Kind::Dense {
            return false;
        }
        let drawn = self.rows.sample(LENGTH_SAMPLE, &mut self.job.random("lengths"));
        let mut lengths: Vec<f32> =
            drawn.iter().map(|&row| self.rows.row(row as usize).view().squared_length().sqrt()).collect();
        lengths.sort_by(f32::total_cmp);
        lengths[lengths.len() * 9 / 10] > UNEVEN * lengths[lengths.len() / 10]
    }

    /// The first row that was not decoded, if there is one. Decoded rows are easier to encode than real ones.
    fn first_original(&self) -> usize {
        match self.descent {
            Descent::Merged(_, carried) if carried.len() < self.rows.count() => carried.len(),
            _ => 0,
        }
    }

    pub(super) fn probes(&self) -> Result<&[Probes]> {
        let job = self.job.step("finding exact answers");
        once(&self.probes, || {
            Probes::sets(self.rows, self.metric, self.sample_queries, self.thoroughness, &job)
        })
        .map(Vec::as_slice)
    }

    /// What there is to build for. Where queries are near rows, as under `l2`, errors count alike in every direction.
    pub(super) fn whitening(&self) -> Result<Option<&Whitening>> {
        let learn = || {
            let samples = self
                .sample_queries
                .filter(|samples| samples.kind() == Kind::Dense && self.metric != Metric::L2);
            let Some(source) = samples.filter(|samples| samples.count() > LEAST_TO_BUILD_FOR) else {
                return Ok(None);
            };
            // Queries that it was built for would flatter it.
            let (drawn, job) = (&self.probes()?[0].drawn, self.job.step("planning"));
            let spare: Vec<u32> = (0..source.count() as u32).filter(|query| !drawn.contains(query)).collect();
            if spare.len() < LEAST_TO_BUILD_FOR {
                return Ok(None);
            }
            let rows =
                Chosen { source: self.rows, rows: &self.rows.sample(drawn.len(), &mut job.random("unlike")) }
                    .to_matrix();
            let are_unlike = |whitening: &Whitening| {
                whitening.strangeness(&rows)
                    > UNLIKE * whitening.strangeness(&Chosen { source, rows: drawn }.to_matrix())
            };
            Ok(Whitening::of(&Chosen { source, rows: &spare }, &job)?
                .filter(|whitening| self.metric == Metric::Ip || are_unlike(whitening)))
        };
        once(&self.whitening, learn).map(Option::as_ref)
    }
}

fn once<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get().map_or_else(|| make().map(|made| cell.get_or_init(|| made)), Ok)
}
