//! All rows, cut into runs.

use std::ops::Range;

use crate::store::{Bytes, Sections};
use crate::{Result, ensure};

/// Consecutive runs of rows, none of them empty.
#[derive(Clone)]
pub struct Runs(Bytes);

impl Runs {
    /// From the row before which each run ends.
    pub fn new(ends: &[u32]) -> Self {
        Self(Bytes::copy_of(ends))
    }

    /// Reads what [`save_in`](Self::save_in) wrote of `rows` rows.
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
        let ends = self.ends();
        run.checked_sub(1).map_or(0, |before| ends[before] as usize)..ends[run] as usize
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
