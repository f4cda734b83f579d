//! Telling when rows came quantised, so that a small code holds them exactly.

use super::{binary, whole};
use crate::{Job, Kind, Result, Rows};

/// Beside the first of each row, which sets its step, fewer values may pass by chance.
const LEAST_VALUES: usize = 7;

/// `binary` or `bytes`, if that encoder keeps all `rows` exactly.
pub fn exact_word(rows: &dyn Rows, job: &Job) -> Result<Option<&'static str>> {
    if rows.count() * rows.dimension().saturating_sub(1) < LEAST_VALUES {
        return Ok(None);
    }
    for word in ["binary", "bytes"] {
        if keeps_exactly(word, rows, job)? {
            return Ok(Some(word));
        }
    }
    Ok(None)
}

/// Whether the encoder of this `word` is one of those two, and keeps all `rows` exactly.
pub fn keeps_exactly(word: &str, rows: &dyn Rows, job: &Job) -> Result<bool> {
    let passes: fn(&[f32]) -> bool = match (word, rows.kind()) {
        ("binary", Kind::Dense) => binary::are_bits,
        ("bytes", Kind::Dense) => |values| whole::step_of(values).1,
        _ => return Ok(false),
    };
    let check = |values: &mut Vec<f32>, mut task: std::ops::Range<usize>| {
        Ok(task.all(|row| {
            rows.read(row, values);
            passes(values)
        }))
    };
    // Nearly all collections of floats fail at their first row.
    let tasks = Job::ranges(rows.count(), Job::rows_per_task(rows.dimension()));
    Ok(check(&mut rows.buffer(), 0..rows.count().min(1))?
        && !job.map(tasks, || rows.buffer(), check)?.contains(&false))
}
