//! Measuring recall against work at the end of a build, and reading that curve for each search.

mod ladder;
mod probes;

use anear_indexes::{Cascade, Settings, Work};
use anear_vectors::{Job, Rows, ensure};
use serde::{Deserialize, Serialize};

pub(crate) use self::probes::{MOST_PROBES, Probes};
use crate::Result;

/// Recall is measured for this many neighbours.
pub(crate) const K: usize = anear_indexes::CALIBRATED_K;
const DEFAULT_RECALL: f64 = 0.95;
const ERROR_SAMPLE: usize = 256;

/// One measured way to search.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Point {
    /// The structure's reach, or `None` for a scan of the first stage.
    reach: Option<f32>,
    /// How many more than [`K`] candidates are rescored.
    surplus: f32,
    pub work: f64,
    pub recall: f64,
    /// The lower end of the recall's confidence interval.
    assured: f64,
    /// The recall if the search missed nothing that the last stage ranks best.
    ceiling: f64,
}

impl Point {
    pub fn settings(&self, k: usize) -> Settings<'static> {
        let surplus = self.surplus * (k as f32 / K as f32).max(1.0);
        Settings {
            k,
            reach: self.reach,
            candidates: k.saturating_add(surplus.ceil() as usize),
            ..Settings::default()
        }
    }

    /// The settings that lie `share` of the way to `next`, or beyond it. Nothing lies between a walk and a scan.
    fn towards(&self, next: &Self, share: f64) -> Self {
        if self.reach.is_some() != next.reach.is_some() {
            return *next;
        }
        let linear = |from: f64, to: f64| from + share * (to - from);
        Self {
            reach: self.reach.zip(next.reach).map(|(from, to)| linear(from.into(), to.into()) as f32),
            surplus: linear(self.surplus.into(), next.surplus.into()) as f32,
            work: linear(self.work, next.work),
            ..*next
        }
    }
}

fn misses(recall: f64) -> f64 {
    (1.0 - recall).max(1e-6)
}

/// How far `value` lies from `from` to `to`, on a logarithmic scale.
fn log_share(from: f64, to: f64, value: f64) -> f64 {
    Some((value / from).ln() / (to / from).ln()).filter(|share| share.is_finite()).unwrap_or(1.0)
}

/// What a build measured of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Calibration {
    /// One, or for sparse and multi-vector rows one for each of several lengths of query, shortest first.
    pub curves: Vec<Curve>,
    /// How many queries they were measured on.
    pub queries: usize,
    /// The most precise copy's root mean square error, as a share of the rows' length.
    pub stored_error: f64,
}

impl Calibration {
    /// For a scan of the original values, which needs no measuring.
    pub fn exact() -> Self {
        let default = Point { recall: 1.0, assured: 1.0, ceiling: 1.0, ..Point::default() };
        Self {
            curves: vec![Curve { entries: 0, points: vec![default], default }],
            queries: 0,
            stored_error: 0.0,
        }
    }

    /// For rows that are never searched but exactly.
    pub fn unsearched(cascade: &Cascade, rows: &dyn Rows, job: &Job) -> Result<Self> {
        Ok(Self { stored_error: relative_error(rows, &cascade.most_precise()?, job), ..Self::exact() })
    }

    pub fn measure(cascade: &Cascade, rows: &dyn Rows, probes: &[Probes], job: &Job) -> Result<Self> {
        let curve = |(at, each): (usize, &Probes)| {
            let (points, default) = ladder::climb(cascade, rows, each, &job.part(at..at + 1, probes.len()))?;
            Ok(Curve { entries: each.entries, points, default })
        };
        Ok(Self {
            curves: probes.iter().enumerate().map(curve).collect::<Result<_>>()?,
            queries: probes.iter().map(Probes::count).sum(),
            stored_error: relative_error(rows, &cascade.most_precise()?, job),
        })
    }

    /// Refuses what a damaged file may hold.
    pub fn checked(self) -> Result<Self> {
        ensure!(!self.curves.is_empty(), Format, "the manifest has no calibration");
        Ok(self)
    }

    /// How to search for a query with so many sparse `entries`, or tokens.
    pub fn plan_for(&self, entries: usize) -> Plan {
        let (longer, last) =
            (self.curves.partition_point(|curve| curve.entries < entries), self.curves.len() - 1);
        if longer > last {
            let longest = self.curves[last].entries;
            return Plan {
                curve: last,
                doublings: if longest == 0 {
                    0
                } else {
                    (entries as f32 / longest as f32).log2().round() as u8
                },
            };
        }
        // Longer queries are harder for postings, and shorter ones for graphs.
        let shorter = longer.saturating_sub(usize::from(self.curves[longer].entries > entries));
        let is_dearer = self.curves[shorter].default.work > self.curves[longer].default.work;
        Plan { curve: if is_dearer { shorter } else { longer }, doublings: 0 }
    }

    /// The curve with the lowest default recall, which speaks for all.
    pub fn weakest(&self) -> &Curve {
        self.curves.iter().fold(&self.curves[0], |weakest, curve| {
            if curve.default.recall < weakest.default.recall { curve } else { weakest }
        })
    }

    /// The most that a default search costs.
    pub fn default_work(&self) -> Work {
        self.curves.iter().map(|curve| curve.default.work as Work).max().unwrap_or(0)
    }
}

/// Which curve serves a query, and how often its length doubles the longest that was measured.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Plan {
    pub curve: usize,
    pub doublings: u8,
}

/// Recall against work, for queries of one length.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Curve {
    /// How many entries or tokens its queries had, or 0 if it serves all.
    pub entries: usize,
    /// By rising work.
    points: Vec<Point>,
    /// The search at effort 1.
    pub default: Point,
}

impl Curve {
    /// The cheapest search that is assured of `recall`, if one was measured.
    pub fn at_recall(&self, recall: f64) -> Option<Point> {
        let above = self.points.iter().position(|point| point.assured >= recall)?;
        let (from, to) = (&self.points[above.saturating_sub(1)], &self.points[above]);
        let point = from.towards(to, log_share(misses(from.assured), misses(to.assured), misses(recall)));
        // The default may be more cautious than the curve, and asking for more must not undo that.
        Some(if recall >= DEFAULT_RECALL && point.work < self.default.work { self.default } else { point })
    }

    /// The effort of a `point`.
    pub fn effort_of(&self, point: &Point) -> f64 {
        if point.work == self.default.work { 1.0 } else { point.work / self.default.work }
    }

    /// The search that does `effort` times the default's work, or `None` if an exact one is no dearer.
    pub fn at_effort(&self, effort: f64, exact_work: Work) -> Option<Point> {
        let work = effort * self.default.work;
        if effort == 1.0 || (effort > 1.0 && work >= exact_work as f64) {
            return Some(self.default).filter(|_| effort == 1.0);
        }
        let above = self
            .points
            .iter()
            .position(|point| point.work >= work)
            .unwrap_or(self.points.len().saturating_sub(1));
        let (from, to) = (self.points.get(above.saturating_sub(1))?, self.points.get(above)?);
        let beyond = Some((work - from.work) / (to.work - from.work))
            .filter(|share| *share > 1.0 && share.is_finite());
        Some(from.towards(to, beyond.unwrap_or_else(|| log_share(from.work, to.work, work))))
    }

    /// What `point` comes to for a query whose length has doubled that of the curve's so often.
    pub fn lengthened(&self, point: Point, doublings: u8, exact_work: Work) -> Option<Point> {
        if doublings == 0 {
            return Some(point);
        }
        let more = 2f32.powi(doublings.into());
        let longer = self.at_effort(f64::from(more) * self.effort_of(&point), exact_work)?;
        Some(Point {
            surplus: longer.surplus.max(more * (K as f32 + self.default.surplus) - K as f32),
            ..longer
        })
    }

    /// Each measured point's effort and recall.
    pub fn efforts(&self) -> impl Iterator<Item = (f64, f64)> {
        self.points.iter().map(|point| (self.effort_of(point), point.recall))
    }
}

fn relative_error(rows: &dyn Rows, stored: &dyn Rows, job: &Job) -> f64 {
    let (mut error, mut total) = (0.0, f64::MIN_POSITIVE);
    for row in rows.sample(ERROR_SAMPLE, &mut job.random("error")) {
        let (original, decoded) = (rows.row(row as usize), stored.row(row as usize));
        error += f64::from(original.view().squared_distance(decoded.view()));
        total += f64::from(original.view().squared_length());
    }
    (error / total).sqrt()
}
