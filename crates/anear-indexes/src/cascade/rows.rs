//! A stage's rows, under the numbers that users know.

use anear_vectors::disk::Arranged;
use anear_vectors::multi::Tokens;
use anear_vectors::{Job, Kind, Result, Row, Rows};

use super::Cascade;
use super::held::Held;

impl Cascade {
    /// The rows as the last stage holds them, whose costs searches report. If only some are `needed`, no others may be read.
    pub fn most_precise(&self, needed: Option<&[u32]>, job: &Job) -> Result<Box<dyn Rows + '_>> {
        self.rows_of(self.stages.len() - 1, needed, job)
    }

    /// The summed squared errors of the `stage` with that number, on a `sample` of the original `rows`.
    pub fn squared_errors(&self, stage: usize, rows: &dyn Rows, sample: &[u32], job: &Job) -> Result<f64> {
        let stored = self.rows_of(stage, Some(sample), job)?;
        let error =
            |&row: &u32| rows.row(row as usize).view().squared_distance(stored.row(row as usize).view());
        Ok(sample.iter().map(error).map(f64::from).sum())
    }

    /// The rows as the `stage` with that number holds them.
    fn rows_of(&self, stage: usize, needed: Option<&[u32]>, job: &Job) -> Result<Box<dyn Rows + '_>> {
        let (places, count) = (self.order.places()?, self.count());
        if let (Held::Disk(stage), Some(needed)) = (&self.stages[stage], needed) {
            let mut fetched: Vec<u32> = needed.iter().map(|&row| places.of(row)).collect();
            fetched.sort_unstable();
            fetched.dedup();
            let held = stage.fetch(&fetched)?.0;
            let place = move |row| fetched.partition_point(|&place| place < places.of(row)) as u32;
            return Ok(Box::new(Renumbered { held, count, place }));
        }
        let held = self.stages[stage].whole(job)?;
        if self.stages[stage].on_disk().is_some() && Arranged::suits(&held, job) {
            return Ok(Box::new(Arranged::new(
                &held,
                &Vec::from_iter((0..count as u32).map(|row| places.of(row))),
                job,
            )?));
        }
        Ok(Box::new(Renumbered { held, count, place: |row| places.of(row) }))
    }
}

struct Renumbered<R, F> {
    held: R,
    count: usize,
    place: F,
}

impl<R, F: Fn(u32) -> u32> Renumbered<R, F> {
    fn at(&self, row: usize) -> usize {
        (self.place)(row as u32) as usize
    }
}

impl<R: Rows, F: Fn(u32) -> u32 + Sync> Rows for Renumbered<R, F> {
    fn count(&self) -> usize {
        self.count
    }

    fn dimension(&self) -> usize {
        self.held.dimension()
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        self.held.read(self.at(row), out);
    }

    fn kind(&self) -> Kind {
        self.held.kind()
    }

    fn tokens(&self, row: usize) -> Option<Tokens<'_>> {
        self.held.tokens(self.at(row))
    }

    fn fetch(&self, row: usize, out: &mut Row) {
        self.held.fetch(self.at(row), out);
    }

    fn prefetch(&self, row: usize) {
        self.held.prefetch(self.at(row));
    }
}
