//! Recall against work, and reading it for a search.

use anear_indexes::{Settings, Work};
use serde::{Deserialize, Serialize};

use super::K;

pub(super) const DEFAULT_RECALL: f64 = 0.95;
/// A search for a recall is sure to fall no more than this short of it.
const ALLOWANCE: f64 = 0.004;

/// A share of neighbours, as measured on the probes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Recall {
    pub mean: f64,
    /// The lower end of its confidence interval.
    pub assured: f64,
    /// What it would be if the search missed nothing that the last stage ranks best.
    pub ceiling: f64,
}

/// One measured way to search.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Point {
    /// The structure's reach, or `None` for a scan of the first stage.
    pub reach: Option<f32>,
    /// How many more candidates are rescored for each [`K`] neighbours.
    pub surplus: f32,
    pub work: f64,
    pub recall: Recall,
    /// That of the nearest row alone.
    pub first: Recall,
}

impl Point {
    pub fn settings(&self, k: usize) -> Settings<'static> {
        let surplus = self.surplus * (k as f32 / K as f32).max(1.0);
        Settings {
            k,
            reach: self.reach,
            candidates: k.max(K).saturating_add(surplus.ceil() as usize),
            ..Settings::default()
        }
    }

    /// The settings that lie `share` of the way to `next`, or beyond it. Nothing lies between a walk and a scan.
    pub(super) fn towards(&self, next: &Self, share: f64) -> Self {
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

/// Gives a `part` of a point's recall for `k` neighbours, which may be fewer than were measured.
fn for_fewer(k: usize, part: impl Fn(&Recall) -> f64) -> impl Fn(&Point) -> f64 {
    let share = if k < K { log_share(1.0, K as f64, k as f64) } else { 1.0 };
    move |point| share * part(&point.recall) + (1.0 - share) * part(&point.first)
}

fn misses(recall: f64) -> f64 {
    (1.0 - recall).max(1e-6)
}

/// How far `value` lies from `from` to `to`, on a logarithmic scale.
pub(super) fn log_share(from: f64, to: f64, value: f64) -> f64 {
    Some((value / from).ln() / (to / from).ln()).filter(|share| share.is_finite()).unwrap_or(1.0)
}

/// For queries of one length and one number of neighbours.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Curve {
    /// By rising work.
    pub(super) points: Vec<Point>,
    /// The search at effort 1.
    pub default: Point,
}

impl Curve {
    /// The cheapest search that gives `recall` of `k`, if one was measured.
    pub(super) fn at_recall(&self, recall: f64, k: usize) -> Option<Point> {
        let promised = for_fewer(k, |recall| recall.mean.min(recall.assured + ALLOWANCE));
        let above =
            self.points.iter().position(|point| promised(point) >= recall).filter(|_| recall < 1.0)?;
        let (from, to) = (&self.points[above.saturating_sub(1)], &self.points[above]);
        let point = from.towards(to, log_share(misses(promised(from)), misses(promised(to)), misses(recall)));
        // The default may be more cautious than the curve, and asking for more must not undo that.
        Some(if recall > DEFAULT_RECALL && k >= K && point.work < self.default.work {
            self.default
        } else {
            point
        })
    }

    /// The recall of `k` that an exact search gives.
    pub(super) fn ceiling(&self, k: usize) -> f64 {
        for_fewer(k, |recall| recall.ceiling)(self.points.last().unwrap_or(&self.default))
    }

    fn effort_of(&self, point: &Point) -> f64 {
        if point.work == self.default.work { 1.0 } else { point.work / self.default.work }
    }

    /// The search that does `effort` times the default's work, or `None` if an exact one is no dearer.
    pub(super) fn at_effort(&self, effort: f64, exact_work: Work) -> Option<Point> {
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
    pub(super) fn lengthened(&self, point: Point, doublings: u8, exact_work: Work) -> Option<Point> {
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
        self.points.iter().map(|point| (self.effort_of(point), point.recall.mean))
    }
}
