//! Routing by what a list's best row may score, and not by its mean alone.
//!
//! By inner product the rows that win lie far out, in lists that are wide. So a centroid gets one more value, its list's
//! spread, and a query gets its own length there.

use anear_kernels::floats;
use anear_kernels::matrix::Matrix;
use anear_vectors::{Chosen, Job, Kind, Metric, Result, Rows};

use crate::Source;

/// A list is ranked as if a row of it scored this many deviations above its centroid.
const DEVIATIONS: f32 = 2.5;
const ROWS_MEASURED: usize = 32;

/// Whether lists of these rows are routed so.
pub(super) fn counts(kind: Kind, metric: Metric) -> bool {
    kind == Kind::Dense && metric == Metric::Ip
}

pub(super) fn of_centroids(
    centroids: &dyn Rows,
    groups: &[Vec<u32>],
    source: &Source,
    job: &Job,
) -> Result<Matrix> {
    let lifted = job.map(
        groups.iter().enumerate(),
        || (),
        |(), (list, group)| {
            let measured: Vec<u32> = group.iter().copied().step_by(group.len() / ROWS_MEASURED + 1).collect();
            let (mut centroid, mut rows) =
                (centroids.row(list).values, Chosen { source: source.rows, rows: &measured }.to_matrix());
            rows.rows_mut().for_each(|row| floats::add_scaled(row, -1.0, &centroid));
            let rows = source.whitening.iter().fold(rows, |rows, whitening| rows.times(&whitening.of_rows));
            let directions = if source.whitening.is_some() { 1 } else { centroid.len() };
            let variance = rows
                .rows()
                .map(|row| floats::dot(row, row) / (measured.len() * directions) as f32)
                .sum::<f32>();
            centroid.push(DEVIATIONS * variance.sqrt());
            Ok(centroid)
        },
    )?;
    Ok(Matrix { values: lifted.concat(), columns: centroids.dimension() + 1 })
}

/// Appends `query` to `out`, with its length.
pub(super) fn push_query(query: &[f32], out: &mut Vec<f32>) {
    out.extend(query);
    out.push(floats::dot(query, query).sqrt());
}
