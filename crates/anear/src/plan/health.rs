//! Whether a new structure is well built.

use anear_indexes::{Health, Scope};
use anear_vectors::{Job, Rows};

use super::Tuned;
use crate::calibration::K;
use crate::{Error, Kind, Result, SearchOptions};

const SAMPLE: usize = 200;
const ROWS_PER_SAMPLE: usize = 50;

/// The structure's own figures, and the share of `rows` that a default search for themselves finds. A row that is
/// rightly outranked, as by copies or by longer rows under `ip`, counts as found.
pub(super) fn of(tuned: &Tuned, rows: &dyn Rows, job: &Job) -> Result<Health> {
    let (cascade, options, alone) = (&tuned.cascade, SearchOptions::new(), job.alone());
    let mut health = cascade.health()?;
    if cascade.dial().is_none() {
        return Ok(health);
    }
    let drawn = rows.sample(SAMPLE.min(rows.count().div_ceil(ROWS_PER_SAMPLE)), &mut job.random("health"));
    let found = job.map(
        drawn.iter(),
        || (),
        |(), &row| {
            let query = rows.row(row as usize);
            let settings = tuned.settings(tuned.calibration.plan_for(query.view()), K, &options)?;
            let Some(settings) = settings.filter(|_| rows.kind() == Kind::Dense || query.view().parts() > 0)
            else {
                return Ok(true);
            };
            let hits = cascade.search(query.view(), &settings, Scope::default(), &alone)?.hits;
            let cost =
                |row| Ok::<_, Error>(cascade.rerank(query.view(), [row].into_iter(), 1, true)?[0].cost());
            match hits.get(K - 1) {
                _ if hits.iter().any(|hit| hit.row() == row) => Ok(true),
                Some(last) => Ok(cost(last.row())? <= cost(row)?),
                None => Ok(false),
            }
        },
    )?;
    health.insert(
        "finds_itself".into(),
        found.iter().filter(|&&found| found).count() as f64 / found.len() as f64,
    );
    Ok(health)
}
