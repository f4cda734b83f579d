//! Telling when rows came quantised, so that a small code holds them exactly.

use super::{binary, whole};
use crate::{Job, Kind, Result, Rows};

/// Beside the first of each row, which sets its step, fewer values may pass by chance.
const LEAST_VALUES: usize = 7;

/// `binary` or `bytes`, if that encoder keeps all `rows` exactly.
pub fn exact_word(rows: &dyn Rows, job: &Job) -> Result<Option<&'static str>> {
    if rows.kind() != Kind::Dense || rows.count() * (rows.dimension() - 1) < LEAST_VALUES {
        return Ok(None);
    }
    let all = |passes: fn(&[f32]) -> bool| {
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
    };
    if all(binary::are_bits)? {
        return Ok(Some("binary"));
    }
    all(|values| whole::step_of(values).1).map(|are_whole| are_whole.then_some("bytes"))
}
