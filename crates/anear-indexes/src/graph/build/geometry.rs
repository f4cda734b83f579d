//! The Euclidean space in which a graph is built, whatever its metric.

use anear_kernels::floats;
use anear_kernels::products::{Rounded, four_dots};
use anear_vectors::centre::Centre;
use anear_vectors::sketch::Sketch;
use anear_vectors::{Job, Metric, Result, Rows};

use crate::graph::prune::Distances;

/// Sketches of `rows` whose distances rank neighbours as `metric` does.
pub(super) fn sketch(rows: &dyn Rows, metric: Metric, job: &Job) -> Result<Sketch> {
    let lifted = if metric == Metric::L2 { None } else { Lifted::of(rows, job)? };
    let rows = lifted.as_ref().map_or(rows, |lifted| lifted);
    Sketch::of(rows, &Centre::of(rows, Metric::L2, job), job)
}

/// Rows with one more value that makes them equally long, so that large products mean small distances.
struct Lifted<'a> {
    rows: &'a dyn Rows,
    longest: f32,
}

impl<'a> Lifted<'a> {
    /// `None` if the rows are about equally long as they are.
    fn of(rows: &'a dyn Rows, job: &Job) -> Result<Option<Self>> {
        let tasks = Job::ranges(rows.count(), Job::rows_per_task(rows.dimension()));
        let ranges = job.run(
            tasks,
            || (rows.buffer(), f32::INFINITY, 0f32),
            |(values, shortest, longest), task| {
                for row in task {
                    rows.read(row, values);
                    let squared = floats::dot(values, values);
                    (*shortest, *longest) = (shortest.min(squared), longest.max(squared));
                }
                Ok(())
            },
        )?;
        let shortest = ranges.iter().fold(f32::INFINITY, |least, range| least.min(range.1));
        let longest = ranges.iter().fold(0f32, |most, range| most.max(range.2));
        Ok((shortest < 0.99 * longest).then_some(Self { rows, longest }))
    }
}

impl Rows for Lifted<'_> {
    fn count(&self) -> usize {
        self.rows.count()
    }

    fn dimension(&self) -> usize {
        self.rows.dimension() + 1
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        let (values, lift) = out.split_at_mut(self.rows.dimension());
        self.rows.read(row, values);
        lift[0] = (self.longest - floats::dot(values, values)).max(0.0).sqrt();
    }
}

impl Distances for Sketch {
    /// With its squared length.
    type Row<'a> = (Rounded<'a>, f32);

    #[inline]
    fn row(&self, row: u32) -> Self::Row<'_> {
        (self.get(row as usize), self.squared_length(row as usize))
    }

    #[inline]
    fn four(&(row, own): &Self::Row<'_>, others: &[Self::Row<'_>; 4]) -> [f32; 4] {
        let dots = four_dots(row, &others.map(|other| other.0));
        std::array::from_fn(|at| (own + others[at].1 - 2.0 * dots[at]).abs())
    }

    #[inline]
    fn will_compare(&self, row: u32) {
        self.prefetch(row as usize);
    }
}
