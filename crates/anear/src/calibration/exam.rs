//! Measuring one way to search on the probes.
//!
//! A probe whose neighbours were all found will mostly have them found by a dearer search too. So only a few of those are
//! searched again, to speak for the rest, which spares most of the work where searches are dearest.

use anear_indexes::Cascade;
use anear_vectors::{Hit, Job, Rows};

use super::curve::{Point, Recall};
use super::marks::Marks;
use super::{K, Probes};
use crate::Result;

/// One of this many probes is always searched.
const CONTROL: usize = 6;
/// Fewer cannot speak for others.
const LEAST_CONTROLS: usize = 8;
/// Of the normal distribution, 95% lies below this.
const SURE: f64 = 1.645;

pub(super) struct Exam<'a> {
    pub cascade: &'a Cascade,
    pub rows: &'a dyn Rows,
    pub probes: &'a Probes,
    job: &'a Job<'a>,
    fidelity: f64,
    stored_near: Vec<Vec<Hit>>,
    /// For each probe, a search that found all that it could.
    solved: Vec<Option<(Point, Marks)>>,
}

impl<'a> Exam<'a> {
    pub fn new(
        cascade: &'a Cascade,
        rows: &'a dyn Rows,
        probes: &'a Probes,
        fidelity: f64,
        job: &'a Job,
    ) -> Result<Self> {
        Ok(Self {
            cascade,
            rows,
            probes,
            job,
            fidelity,
            stored_near: probes.near_as_stored(cascade, job)?,
            solved: vec![None; probes.count()],
        })
    }

    pub fn measure(&mut self, reach: Option<f32>, surplus: f32) -> Result<Point> {
        let (point, count) = (Point { reach, surplus, ..Point::default() }, self.probes.count());
        let is_no_dearer = |earlier: &Point| {
            earlier.surplus <= surplus
                && (reach.is_none() || (earlier.reach.is_some() && earlier.reach <= reach))
        };
        let mut known: Vec<_> = self
            .solved
            .iter()
            .map(|solved| Some(solved.filter(|solved| is_no_dearer(&solved.0))?.1))
            .collect();
        let controls = known.iter().step_by(CONTROL).flatten().count();
        if controls < LEAST_CONTROLS {
            known.fill(None);
        }
        let spoken_for = known.iter().flatten().count() as f64 / controls.max(1) as f64;
        let asked: Vec<u32> =
            (0..count).filter(|&at| at % CONTROL == 0 || known[at].is_none()).map(|at| at as u32).collect();
        let found = self.probes.search(self.cascade, &asked, &point.settings(self.probes.k), self.job)?;
        let marks = self.probes.marks(self.rows, &asked, &found, &self.stored_near, self.job)?;

        let (mut work, mut unseen) = (0.0, Marks::default());
        for ((&at, found), marks) in asked.iter().zip(&found).zip(marks) {
            let before = known[at as usize].replace(marks);
            work += found.work as f64 * before.map_or(1.0, |_| spoken_for);
            if let Some(before) = before {
                let changes = marks.as_flattened().iter().zip(before.as_flattened());
                unseen
                    .as_flattened_mut()
                    .iter_mut()
                    .zip(changes)
                    .for_each(|(unseen, (now, before))| *unseen += (spoken_for - 1.0) * (now - before));
            } else if marks.iter().all(|[recall, ceiling]| recall >= ceiling) {
                self.solved[at as usize] = Some((point, marks));
            }
        }
        let count = count.max(1) as f64;
        let [recall, first] = [0, 1].map(|which| {
            let each = || known.iter().flatten().map(|marks| marks[which]);
            let [mean, ceiling] = [0, 1].map(|part| {
                ((each().map(|mark| mark[part]).sum::<f64>() + unseen[which][part]) / count).clamp(0.0, 1.0)
            });
            // The added doubt keeps a few lucky queries from looking certain.
            let doubt = 0.25 * K as f64 / self.probes.k as f64;
            let spread = (each().map(|mark| (mark[0] - mean).powi(2)).sum::<f64>() + doubt).sqrt() / count;
            Recall {
                mean: self.fidelity * mean,
                assured: self.fidelity * (mean - SURE * spread),
                ceiling: self.fidelity * ceiling,
            }
        });
        Ok(Point { work: work / count, recall, first, ..point })
    }
}
