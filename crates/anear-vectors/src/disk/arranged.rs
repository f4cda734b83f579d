//! Putting more rows than fit in memory in another order.

use anear_kernels::prefetch;

use crate::store::BytesMut;
use crate::{Job, Result, Rows};

/// The copy is written in this many streams, unless that would make them shorter than so many bytes.
const MOST_BUCKETS: usize = 64;
const LEAST_BUCKET_BYTES: usize = 1 << 22;

/// A copy of dense rows in a temporary file, where those with near numbers lie near each other.
///
/// The source is read from first to last, and each row goes to the end of the bucket of its new number. So neither making the
/// copy nor reading it in order jumps about on the disk.
pub struct Arranged {
    values: BytesMut,
    slots: Vec<u32>,
    dimension: usize,
}

impl Arranged {
    /// The rows of `source` that `order` names, which may name one twice.
    pub fn new(source: &dyn Rows, order: &[u32], job: &Job) -> Result<Self> {
        let (dimension, job) = (source.dimension(), job.step("arranging"));
        let bucket = order.len().div_ceil(MOST_BUCKETS).max(LEAST_BUCKET_BYTES / 4 / dimension);
        let mut numbers: Vec<u32> = (0..order.len() as u32).collect();
        numbers.sort_by_key(|&number| order[number as usize]);
        let mut ends: Vec<usize> = (0..order.len()).step_by(bucket).collect();
        let (mut values, mut slots) =
            (crate::store::temporary::spilled(4 * dimension * order.len())?, vec![0; order.len()]);
        for (done, number) in numbers.into_iter().map(|number| number as usize).enumerate() {
            job.report_now_and_then(done, order.len())?;
            let slot = &mut ends[number / bucket];
            source.read(
                order[number] as usize,
                &mut bytemuck::cast_slice_mut(&mut values)[*slot * dimension..][..dimension],
            );
            (slots[number], *slot) = (*slot as u32, *slot + 1);
        }
        Ok(Self { values, slots, dimension })
    }

    /// Whether `rows` are better arranged than read out of order.
    pub fn suits(rows: &dyn Rows, job: &Job) -> bool {
        rows.kind() == crate::Kind::Dense && job.spills(4 * rows.dimension() * rows.count())
    }

    fn get(&self, row: usize) -> &[f32] {
        &bytemuck::cast_slice(&self.values)[self.slots[row] as usize * self.dimension..][..self.dimension]
    }
}

impl Rows for Arranged {
    fn count(&self) -> usize {
        self.slots.len()
    }

    fn dimension(&self) -> usize {
        self.dimension
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        out.copy_from_slice(self.get(row));
    }

    fn prefetch(&self, row: usize) {
        prefetch(self.get(row));
    }
}
