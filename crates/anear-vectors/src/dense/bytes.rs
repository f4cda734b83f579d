//! Users' vectors that come quantised.

use anear_kernels::prefetch;

use crate::dense::input::unit_factor;
use crate::{Job, Metric, Result, Rows, Vectors, ensure};

/// Dense vectors of `u8` or `i8` values that lie one after another. Under [`Metric::Hamming`] they are packed bits.
#[derive(Clone, Copy, Debug)]
pub struct ByteVectors<'a> {
    bytes: &'a [u8],
    width: usize,
    is_signed: bool,
    are_bits: bool,
}

impl<'a> ByteVectors<'a> {
    /// Views `bytes` as rows of so many.
    pub fn new(bytes: &'a [u8], width: usize) -> Result<Self> {
        let count = bytes.len();
        ensure!(count.is_multiple_of(width), Invalid, "{count} values do not make rows of dimension {width}");
        let vectors = Self { bytes, width, is_signed: false, are_bits: false };
        Vectors::check_shape(vectors.count(), width).map(|()| vectors)
    }

    /// Likewise for values with a sign.
    pub fn signed(values: &'a [i8], width: usize) -> Result<Self> {
        Ok(Self { is_signed: true, ..Self::new(bytemuck::cast_slice(values), width)? })
    }

    /// The same bytes, as rows of 0 and 1. Each byte's highest bit comes first.
    #[must_use]
    pub fn as_bits(self) -> Self {
        Self { are_bits: true, ..self }
    }

    /// How many rows there are.
    pub fn count(&self) -> usize {
        self.bytes.len().checked_div(self.width).unwrap_or(0)
    }

    /// How many values or bits each row has.
    pub fn dimension(&self) -> usize {
        self.width * if self.are_bits { 8 } else { 1 }
    }

    /// All bytes, row after row.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// How many of them a row has.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Whether they stand for `i8`.
    pub fn is_signed(&self) -> bool {
        self.is_signed
    }

    /// One row alone.
    #[must_use]
    pub fn row(&self, row: usize) -> Self {
        Self { bytes: &self.bytes[row * self.width..][..self.width], ..*self }
    }

    /// The rows for use under `metric`, and what each is multiplied by as it is read.
    pub fn checked(self, metric: Metric, job: &Job) -> Result<(impl Rows + use<'a>, Vec<f64>)> {
        let count = if metric == Metric::Cosine { self.count() } else { 0 };
        let factor = |values: &mut Vec<f32>, row| {
            self.read(row, values);
            unit_factor(values, f32::from(values.iter().any(|&value| value != 0.0)), metric)
        };
        let tasks = Job::ranges(count, Job::rows_per_task(self.dimension()));
        let factors = job.map(
            tasks,
            || vec![0.0; self.dimension()],
            |values, task| Ok(task.map(|row| factor(values, row)).collect::<Vec<_>>()),
        )?;
        let factors = factors.concat();
        Ok((Widened(self, factors.iter().map(|&factor| factor as f32).collect()), factors))
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        let bytes = self.row(row).bytes;
        if self.are_bits {
            for (bits, byte) in out.as_chunks_mut::<8>().0.iter_mut().zip(bytes) {
                *bits = BITS[usize::from(*byte)];
            }
        } else if self.is_signed {
            out.iter_mut().zip(bytes).for_each(|(out, byte)| *out = byte.cast_signed().into());
        } else {
            out.iter_mut().zip(bytes).for_each(|(out, &byte)| *out = byte.into());
        }
    }
}

/// The bits of each byte, the highest first.
static BITS: [[f32; 8]; 256] = {
    let (mut all, mut at) = ([[0.0; 8]; 256], 0);
    while at < 256 * 8 {
        all[at / 8][at % 8] = ((at / 8) >> (7 - at % 8) & 1) as f32;
        at += 1;
    }
    all
};

struct Widened<'a>(ByteVectors<'a>, Vec<f32>);

impl Rows for Widened<'_> {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        self.0.read(row, out);
        self.1.get(row).into_iter().for_each(|factor| out.iter_mut().for_each(|value| *value *= factor));
    }

    fn prefetch(&self, row: usize) {
        prefetch(self.0.row(row).bytes);
    }
}
