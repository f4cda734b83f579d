//! Sparse rows in memory.

use crate::{Job, Kind, Result, Row, Rows, Vector};

const ROWS_PER_PART: usize = 1024;

#[derive(Clone, Debug, Default)]
struct Part {
    ends: Vec<usize>,
    entries: Row,
}

/// Sparse rows that are ready to score. They lie in parts, so that threads fill them with no copy after.
#[derive(Clone, Debug)]
pub struct SparseMatrix {
    parts: Vec<Part>,
    count: usize,
    dimension: usize,
}

impl SparseMatrix {
    /// `count` rows, each of which `write` puts in an empty [`Row`], with one `state` for each thread.
    pub fn from_fn<S: Send>(
        (count, dimension): (usize, usize),
        job: &Job,
        state: impl Fn() -> S + Sync,
        write: impl Fn(&mut S, usize, &mut Row) -> Result<()> + Sync,
    ) -> Result<Self> {
        let start = || (state(), Row::default(), Part::default());
        let parts = job.map(Job::ranges(count, ROWS_PER_PART), start, |(state, row, part), rows| {
            part.ends.clear();
            part.entries.clear();
            for at in rows {
                row.clear();
                write(state, at, row)?;
                part.entries.terms.extend_from_slice(&row.terms);
                part.entries.values.extend_from_slice(&row.values);
                part.ends.push(part.entries.terms.len());
            }
            Ok(part.clone())
        })?;
        Ok(Self { parts, count, dimension })
    }

    /// One row.
    #[inline]
    pub fn get(&self, row: usize) -> Vector<'_> {
        let (Part { ends, entries }, at) = (&self.parts[row / ROWS_PER_PART], row % ROWS_PER_PART);
        let span = at.checked_sub(1).map_or(0, |before| ends[before])..ends[at];
        Vector { values: &entries.values[span.clone()], terms: &entries.terms[span], token_size: 0 }
    }
}

impl Rows for SparseMatrix {
    fn count(&self) -> usize {
        self.count
    }

    fn dimension(&self) -> usize {
        self.dimension
    }

    fn kind(&self) -> Kind {
        Kind::Sparse
    }

    fn fetch(&self, row: usize, out: &mut Row) {
        out.set(self.get(row));
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        self.spread(row, out);
    }

    fn prefetch(&self, row: usize) {
        anear_kernels::prefetch(self.get(row).terms);
        anear_kernels::prefetch(self.get(row).values);
    }
}
