//! All rows, cut into runs.

use std::ops::Range;

use crate::store::{Bytes, Sections};
use crate::{MAX_ROWS, Result, ensure};

/// Consecutive runs of rows.
#[derive(Clone)]
pub struct Runs(Bytes);

impl Runs {
    /// From the row before which each run ends.
    pub fn new(ends: &[u32]) -> Self {
        Self(Bytes::copy_of(ends))
    }

    /// From the runs' `lengths`, which may come to at most [`MAX_ROWS`] `things`.
    pub fn of_lengths(lengths: impl Iterator<Item = usize>, things: &str) -> Result<Self> {
        let mut total = 0;
        let ends: Vec<u32> = lengths
            .map(|length| {
                total += length;
                total as u32
            })
            .collect();
        ensure!(total <= MAX_ROWS, Invalid, "{total} {things} are above the limit of {MAX_ROWS}");
        Ok(Self::new(&ends))
    }

    /// Reads what [`save_in`](Self::save_in) wrote of `count` runs, which may be empty.
    pub fn load_counted(sections: &Sections, count: usize) -> Result<Self> {
        let runs = Self(sections.bytes("ends", count, size_of::<u32>())?);
        ensure!(runs.ends().is_sorted(), Format, "the rows' tokens are out of order");
        Ok(runs)
    }

    /// How many rows all runs have.
    pub fn rows(&self) -> usize {
        self.ends().last().map_or(0, |&end| end as usize)
    }

    /// The runs, borrowed for many reads.
    #[inline]
    pub fn view(&self) -> RunsView<'_> {
        RunsView(self.ends())
    }

    /// Reads what [`save_in`](Self::save_in) wrote of `rows` rows in runs that are not empty.
    pub fn load(sections: &Sections, rows: usize) -> Result<Self> {
        let runs = Self(sections.records("ends", size_of::<u32>())?);
        let covers = runs.ends().last().is_some_and(|&end| end as usize == rows);
        ensure!(
            covers && runs.iter().all(|run| !run.is_empty()),
            Format,
            "the clusters do not cover the rows"
        );
        Ok(runs)
    }

    /// Adds its section to `sections`.
    pub fn save_in(&self, sections: Sections) -> Sections {
        sections.with("ends", self.0.clone())
    }

    /// How many runs there are.
    pub fn count(&self) -> usize {
        self.ends().len()
    }

    /// The rows of one run.
    #[inline]
    pub fn get(&self, run: usize) -> Range<usize> {
        self.view().get(run)
    }

    /// Every run.
    pub fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.count()).map(|run| self.get(run))
    }

    /// The run that holds `row`.
    #[inline]
    pub fn find(&self, row: usize) -> usize {
        self.ends().partition_point(|&end| end as usize <= row)
    }

    #[inline]
    fn ends(&self) -> &[u32] {
        bytemuck::cast_slice(&self.0)
    }
}

/// Borrowed [`Runs`].
#[derive(Clone, Copy)]
pub struct RunsView<'a>(&'a [u32]);

impl RunsView<'_> {
    /// The rows of one run.
    #[inline(always)]
    pub fn get(self, run: usize) -> Range<usize> {
        run.checked_sub(1).map_or(0, |before| self.0[before] as usize)..self.0[run] as usize
    }

    /// Hints that `run` will soon be asked for.
    #[inline(always)]
    pub fn prefetch(self, run: usize) {
        anear_kernels::prefetch_ends(bytemuck::cast_slice(&self.0[run.saturating_sub(1)..=run]));
    }
}
