//! Climbing from the cheapest search to one that misses almost nothing, whatever the structure.

use anear_indexes::{Cascade, Dial};
use anear_vectors::{Job, Rows};

use super::curve::{Curve, DEFAULT_RECALL, Point};
use super::exam::Exam;
use super::{K, Probes};
use crate::{Kind, Result};

/// A spec that cannot give the default recall aims for this share of its best.
const SHARE_OF_BEST: f64 = 0.97;
/// How often to halve the gap between the rungs around the default recall.
const DEFAULT_HALVINGS: usize = 3;
/// The probes cannot tell smaller shares of missed neighbours apart.
const LEAST_MISSED: f64 = 0.003;
/// The ladder ends at this many times the work of its first good rung, which is sure to miss at most so much.
const MOST_EFFORT: f64 = 12.0;
const GOOD_MISSED: f64 = 0.04;
/// Each rung should add between these factors of work.
const LEAST_RISE: f64 = 1.15;
const MOST_RISE: f64 = 1.8;
/// Deep searches and multi-vector ones are dear to measure.
const DEAR_RISE: f64 = 1.4;
const MOST_TRIES: usize = 60;
const WIDENING: f32 = 1.6;
/// More candidates are rescored if that pays at least this well beside reaching farther.
const WORTHWHILE: f64 = 0.8;
/// A batch scans sparse rows many times faster than one query does, so a structure must win by this factor.
const SPARSE_SCAN_ADVANTAGE: f64 = 8.0;
const MOST_SCAN_SURPLUS: f32 = 8192.0;

/// Measures points of rising work, and picks the one for a default search.
pub(super) fn climb(
    cascade: &Cascade,
    rows: &dyn Rows,
    probes: &Probes,
    fidelity: f64,
    job: &Job,
) -> Result<Curve> {
    let mut ladder = Exam::new(cascade, rows, probes, fidelity, job)?;
    let dial = cascade.dial().filter(|_| !probes.crowded);
    let mut points = dial.map_or(Ok(Vec::new()), |dial| ladder.walks(dial))?;
    if !points.last().is_some_and(is_good) {
        let scans = ladder.scans(points.last().map_or(K as f32, |last| last.surplus.max(K as f32)))?;
        points.retain(|point| point.work < scans[0].work);
        points.extend(scans);
    }
    let last = points.len() - 1;
    let best = points[last].recall;
    let target = if best.assured > DEFAULT_RECALL + LEAST_MISSED {
        DEFAULT_RECALL
    } else {
        // It may still give that on average, if not for sure.
        let on_average = if best.mean > DEFAULT_RECALL + LEAST_MISSED {
            DEFAULT_RECALL - (best.mean - best.assured)
        } else {
            0.0
        };
        DEFAULT_RECALL.min(SHARE_OF_BEST * best.mean).max(on_average)
    };
    let suffices = |point: &Point| {
        point.recall.assured >= target
            && (point.reach.is_none() || point.reach >= dial.map(|dial| dial.least_default))
    };
    let mut above = points.iter().position(suffices).unwrap_or(last);
    for _ in 0..if probes.k > K || probes.is_trial { 1 } else { DEFAULT_HALVINGS } {
        if above > 0 && points[above - 1].recall.assured < target && points[above].reach.is_some() {
            let between = points[above - 1].towards(&points[above], 0.5);
            let between = ladder.measure(between.reach, between.surplus.ceil())?;
            if between.work <= points[above - 1].work || between.work >= points[above].work {
                break;
            }
            points.insert(above, between);
            above += usize::from(!suffices(&between));
        }
    }
    Ok(Curve { default: points[above], points })
}

/// The share of neighbours that more work could still find.
fn missed(point: &Point) -> f64 {
    (point.recall.ceiling - point.recall.mean).max(0.0)
}

fn is_good(point: &Point) -> bool {
    point.recall.ceiling - point.recall.assured <= GOOD_MISSED
}

/// By what factor the misses fall for each unit of work, from one point to another.
fn payoff(from: &Point, to: &Point) -> f64 {
    ((missed(from) + LEAST_MISSED) / (missed(to) + LEAST_MISSED)).ln() / (to.work - from.work).max(1.0)
}

impl Exam<'_> {
    fn walks(&mut self, dial: Dial) -> Result<Vec<Point>> {
        let mut last = self.measure(Some(dial.least), 1.0)?;
        let (mut points, mut reach, mut step, mut halvings) = (vec![last], dial.least, dial.step, 0u32);
        let mut idle_until = f64::INFINITY;
        let least_rise = if self.is_dear() { DEAR_RISE } else { LEAST_RISE };
        let scan_work =
            self.cascade.scan_work() as f64 / if self.rows.is_sparse() { SPARSE_SCAN_ADVANTAGE } else { 1.0 };
        for _ in 0..MOST_TRIES {
            let first_good = points.iter().find(|point| is_good(point));
            let high_enough = missed(&last) <= LEAST_MISSED
                || (self.probes.is_trial && last.recall.assured >= DEFAULT_RECALL)
                || first_good.is_some_and(|good| last.work > MOST_EFFORT * good.work);
            let dearer_than_scan = points.len() > 1 && last.work > scan_work;
            if (high_enough || dearer_than_scan) && reach >= dial.least_default {
                break;
            }
            // One rung lies exactly at the least reach that a default search may have.
            let next =
                if reach < dial.least_default { dial.least_default.min(reach + step) } else { reach + step };
            let point = self.measure(Some(next), last.surplus)?;
            if point.work > MOST_RISE * last.work && halvings < 6 {
                (step, halvings) = (step / 2.0, halvings + 1);
                continue;
            }
            step *= if point.work < least_rise * last.work { 1.5 } else { 1.0 };
            (last, reach, halvings) = (
                self.widened(point, payoff(&last, &point), &mut idle_until)?,
                next,
                halvings.saturating_sub(2),
            );
            points.retain(|point| point.work < last.work);
            points.push(last);
        }
        Ok(points)
    }

    /// Rescores more candidates for as long as that pays like the last step of reach did. Where that finds nothing at
    /// all, it is not tried again until fewer neighbours are missed than `idle_until`.
    fn widened(&mut self, mut point: Point, payoff_of_reach: f64, idle_until: &mut f64) -> Result<Point> {
        let most_work = MOST_RISE * point.work;
        while self.can_widen(&point) && missed(&point) < *idle_until && point.work < most_work {
            let wider = self.measure(point.reach, (WIDENING * point.surplus + 1.0).ceil())?;
            *idle_until = if wider.recall.mean == point.recall.mean && self.is_dear() {
                missed(&point) / 5.0
            } else {
                f64::INFINITY
            };
            if wider.recall.mean <= point.recall.mean || payoff(&point, &wider) < WORTHWHILE * payoff_of_reach
            {
                break;
            }
            point = wider;
        }
        Ok(point)
    }

    /// Scans that rescore ever more. A scan is the last resort, so it goes on past steps that gain little.
    fn scans(&mut self, surplus: f32) -> Result<Vec<Point>> {
        let mut points = vec![self.measure(None, surplus)?];
        while let Some(last) = points.last()
            && self.can_widen(last)
            && missed(last) > LEAST_MISSED
            && last.surplus * ((self.probes.k / K) as f32) < MOST_SCAN_SURPLUS
        {
            points.push(self.measure(None, 2.0 * last.surplus)?);
        }
        Ok(points)
    }

    fn is_dear(&self) -> bool {
        self.rows.kind() == Kind::Multi || self.probes.k > K || self.probes.is_trial
    }

    fn can_widen(&self, point: &Point) -> bool {
        self.cascade.rescores()
            && missed(point) > 0.0
            && point.settings(self.probes.k).candidates < self.rows.count()
    }
}
