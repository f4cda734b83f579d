//! The centroids of sparse rows.

use super::SparseMatrix;
use crate::{Job, Result, Row, Rows};

/// A centroid keeps at most this many times the entries of its cluster's longest row.
const ENTRIES_PER_ROW: usize = 2;

/// The mean of each group of rows, cut to its heaviest entries, and at length 1 if `spherical`.
pub(crate) fn means(
    rows: &dyn Rows,
    groups: &[Vec<u32>],
    spherical: bool,
    job: &Job,
) -> Result<SparseMatrix> {
    let start = || (rows.buffer(), Row::default(), Vec::new());
    SparseMatrix::from_fn((groups.len(), rows.dimension()), job, start, |(sums, row, terms), at, mean| {
        let mut longest = 0;
        for &member in &groups[at] {
            rows.fetch(member as usize, row);
            terms.extend(row.terms.iter().filter(|&&term| sums[term as usize] == 0.0));
            row.view().add_to((groups[at].len() as f32).recip(), sums);
            longest = longest.max(row.terms.len());
        }
        terms.sort_unstable();
        terms.drain(..).for_each(|term: u32| mean.push(term, std::mem::take(&mut sums[term as usize])));
        mean.keep_heaviest(|_| ENTRIES_PER_ROW * longest);
        let length = if spherical { mean.view().squared_length().sqrt().max(f32::MIN_POSITIVE) } else { 1.0 };
        mean.values.iter_mut().for_each(|value| *value /= length);
        Ok(())
    })
}
