//! Climbing from the cheapest search to one that misses almost nothing, whatever the structure.

use anear_indexes::{Cascade, Dial};
use anear_vectors::{Job, Rows};

use super::{DEFAULT_RECALL, K, Point, Probes};
use crate::Result;

/// A spec that cannot give the default recall aims for this share of its best.
const SHARE_OF_BEST: f64 = 0.97;
/// How often to halve the gap between the rungs around the default recall.
const DEFAULT_HALVINGS: usize = 3;
/// The probes cannot tell higher recalls apart.
const TOP_RECALL: f64 = 0.997;
/// The ladder ends at this many times the work of its first good rung, once recall is this high.
const MOST_EFFORT: f64 = 12.0;
const GOOD_RECALL: f64 = 0.96;
/// Each rung should add between these factors of work.
const LEAST_RISE: f64 = 1.15;
const MOST_RISE: f64 = 1.8;
const MOST_TRIES: usize = 60;
/// More candidates are worth rescoring if they find this share of what is still missed.
const WORTHWHILE: f64 = 0.08;
const MOST_BLIND_SURPLUS: f32 = 4096.0;

/// Measures points of rising work, and returns them with the one for a default search.
pub(super) fn climb(
    cascade: &Cascade,
    rows: &dyn Rows,
    probes: &Probes,
    job: &Job,
) -> Result<(Vec<Point>, Point)> {
    let ladder = Ladder { cascade, rows, probes, job };
    let dial = cascade.dial().filter(|_| !probes.crowded);
    let mut points = dial.map_or(Ok(Vec::new()), |dial| ladder.walks(dial))?;
    if points.last().is_none_or(|last| last.assured < GOOD_RECALL) {
        let surplus = points.last().map_or(K as f32, |last| last.surplus.max(K as f32));
        let scan = ladder.with_enough_candidates(ladder.measure(None, surplus)?)?;
        points.retain(|point| point.work < scan.work);
        points.push(scan);
    }
    let last = points.len() - 1;
    let target = DEFAULT_RECALL.min(SHARE_OF_BEST * points[last].recall);
    let suffices = |point: &Point| {
        point.assured >= target
            && (point.reach.is_none() || point.reach >= dial.map(|dial| dial.least_default))
    };
    let mut above = points.iter().position(suffices).unwrap_or(last);
    for _ in 0..DEFAULT_HALVINGS {
        if above > 0 && points[above - 1].assured < target && points[above].reach.is_some() {
            let between = points[above - 1].towards(&points[above], 0.5);
            let between = ladder.measure(between.reach, between.surplus.ceil())?;
            points.insert(above, between);
            above += usize::from(!suffices(&between));
        }
    }
    let default = points[above];
    Ok((points, default))
}

struct Ladder<'a> {
    cascade: &'a Cascade,
    rows: &'a dyn Rows,
    probes: &'a Probes,
    job: &'a Job<'a>,
}

impl Ladder<'_> {
    fn walks(&self, dial: Dial) -> Result<Vec<Point>> {
        let mut last = self.measure(Some(dial.least), 1.0)?;
        let (mut points, mut reach, mut step, mut halvings) = (vec![last], dial.least, dial.step, 0u32);
        for _ in 0..MOST_TRIES {
            let first_good = points.iter().find(|point| point.assured >= GOOD_RECALL);
            let high_enough = last.recall >= TOP_RECALL
                || first_good.is_some_and(|good| last.work > MOST_EFFORT * good.work);
            let dearer_than_scan = points.len() > 1 && last.work > self.cascade.scan_work() as f64;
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
            step *= if point.work < LEAST_RISE * last.work { 1.5 } else { 1.0 };
            (last, reach, halvings) = (self.with_enough_candidates(point)?, next, halvings.saturating_sub(2));
            points.push(last);
        }
        Ok(points)
    }

    fn with_enough_candidates(&self, mut point: Point) -> Result<Point> {
        let mut surplus = point.surplus;
        while self.cascade.stages().count() > 1
            && point.recall < 1.0
            && (surplus as usize) < self.rows.count()
        {
            surplus = 2.0 * surplus + 1.0;
            let wider = self.measure(point.reach, surplus)?;
            // A scan is the last resort, so it does not give up at the first step that gains little.
            let may_yet_gain =
                point.reach.is_none() && point.assured < GOOD_RECALL && surplus < MOST_BLIND_SURPLUS;
            if wider.recall - point.recall >= WORTHWHILE * (1.0 - point.recall) {
                point = wider;
            } else if !may_yet_gain {
                break;
            }
        }
        Ok(point)
    }

    fn measure(&self, reach: Option<f32>, surplus: f32) -> Result<Point> {
        let point = Point { reach, surplus, work: 0.0, recall: 0.0, assured: 0.0 };
        let found = self.probes.search(self.cascade, &point.settings(K), self.job)?;
        let recalls = self.probes.recalls(self.rows, &found, self.job)?;
        let count = recalls.len().max(1) as f64;
        let recall = recalls.iter().sum::<f64>() / count;
        // The added quarter keeps a few lucky queries from looking certain.
        let spread = (recalls.iter().map(|each| (each - recall).powi(2)).sum::<f64>() + 0.25).sqrt() / count;
        let work = found.iter().map(|found| found.work as f64).sum::<f64>() / count;
        Ok(Point { work, recall, assured: recall - 1.645 * spread, ..point })
    }
}
