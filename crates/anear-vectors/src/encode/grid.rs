//! `i4` and `rabitq`: values taken from the rows' centre and put on an even grid around zero.
//!
//! `rabitq` rotates at random first, and sets the step so that inner products are unbiased. A code is the
//! grid numbers in whole groups of [`packed`], then the row's step and its bias as `f32`.

use std::fmt;
use std::sync::Arc;

use anear_kernels::packed::{self, GROUP_BYTES};
use anear_kernels::{floats, integers};

use super::scaled::{TRAILER_BYTES, Value, split};
use super::{Encoder, Recipe, Scorer};
use crate::centre::Centre;
use crate::rotation::Rotation;
use crate::store::Sections;
use crate::words::Word;
use crate::{Job, Metric, Result, Rows};

#[derive(Clone, Copy)]
pub(super) struct GridRecipe {
    bits: usize,
    rotates: bool,
}

impl GridRecipe {
    pub const I4: Self = Self { bits: 4, rotates: false };

    pub fn rabitq(word: &mut Word) -> Result<Self> {
        Ok(Self { bits: word.one_of("bits", &[1, 2, 4, 8])?.unwrap_or(1), rotates: true })
    }

    fn padded(self, dimension: usize) -> usize {
        dimension.next_multiple_of(GROUP_BYTES * 8 / self.bits)
    }

    fn encoder(self, centre: Centre, rotation: Option<Rotation>) -> Arc<dyn Encoder> {
        Arc::new(Grid { bits: self.bits, padded: self.padded(centre.point().len()), centre, rotation })
    }
}

impl fmt::Display for GridRecipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.rotates {
            write!(formatter, "rabitq(bits={})", self.bits)
        } else {
            write!(formatter, "i{}", self.bits)
        }
    }
}

impl Recipe for GridRecipe {
    fn train(&self, rows: &dyn Rows, metric: Metric, job: &Job) -> Result<Arc<dyn Encoder>> {
        let rotation =
            self.rotates.then(|| Rotation::new(self.padded(rows.dimension()), &mut job.random("rabitq")));
        Ok(self.encoder(Centre::of(rows, metric, job), rotation))
    }

    fn load(&self, sections: &Sections, dimension: usize, metric: Metric) -> Result<Arc<dyn Encoder>> {
        let rotation =
            self.rotates.then(|| Rotation::load(&sections.folder("rotation"), self.padded(dimension)));
        Ok(self.encoder(Centre::load(sections, dimension, metric)?, rotation.transpose()?))
    }
}

struct Grid {
    bits: usize,
    padded: usize,
    centre: Centre,
    rotation: Option<Rotation>,
}

impl Grid {
    /// The grid number that stands for zero. It lies between two.
    fn middle(&self) -> f32 {
        ((1 << self.bits) - 1) as f32 / 2.0
    }

    /// A byte is read as signed, so that it can meet a query of 16 bits.
    fn stored_offset(&self) -> u8 {
        if self.bits == 8 { 128 } else { 0 }
    }

    fn spacing(&self, values: &[f32]) -> f32 {
        let by_range = floats::largest_magnitude(values) / (self.middle() + 0.5);
        // Rotated values are Gaussian, for which these shares of the deviation lose least.
        let share = [2.0, 0.9957, 0.3352, 0.0308][self.bits.ilog2() as usize];
        let by_spread = share * (floats::dot(values, values) / values.len() as f32).sqrt();
        (if self.rotation.is_some() { by_spread.min(by_range) } else { by_range }).max(f32::MIN_POSITIVE)
    }
}

impl Encoder for Grid {
    fn code_bytes(&self) -> usize {
        self.padded * self.bits / 8 + TRAILER_BYTES
    }

    fn scores_as_decoded(&self) -> bool {
        false
    }

    fn encode(&self, row: &mut [f32], code: &mut [u8]) {
        floats::add_scaled(row, -1.0, self.centre.point());
        let mut values = vec![0.0; self.padded];
        values[..row.len()].copy_from_slice(row);
        self.rotation.iter().for_each(|rotation| rotation.apply(&mut values));

        let (spacing, middle, offset) = (self.spacing(&values), self.middle(), self.stored_offset());
        let (groups, trailer) = code.split_at_mut(code.len() - TRAILER_BYTES);
        let mut along = 0.0;
        for (run, values) in values.chunks(GROUP_BYTES).enumerate() {
            let (start, shift) = packed::position(run * GROUP_BYTES, self.bits);
            for (byte, value) in groups[start..].iter_mut().zip(values) {
                let number = (value / spacing + middle + 0.5).min(2.0 * middle) as u8;
                *byte |= (number ^ offset) << shift;
                along += (f32::from(number) - middle) * value;
            }
        }
        // This step makes the code's product with its own row exact.
        let step = floats::dot(&values, &values) / along.max(f32::MIN_POSITIVE);
        trailer.copy_from_slice(bytemuck::cast_slice(&[step, self.centre.bias(row)]));
    }

    fn add_decoded(&self, code: &[u8], sums: &mut [f32]) {
        let ((groups, step, _), mut values) = (split::<u8>(code), vec![0.0; self.padded]);
        let (middle, offset, mask) = (self.middle(), self.stored_offset(), u8::MAX >> (8 - self.bits));
        for (run, values) in values.chunks_mut(GROUP_BYTES).enumerate() {
            let (start, shift) = packed::position(run * GROUP_BYTES, self.bits);
            for (byte, value) in groups[start..].iter().zip(values) {
                *value = f32::from((byte >> shift & mask) ^ offset) - middle;
            }
        }
        self.rotation.iter().for_each(|rotation| rotation.undo(&mut values));
        floats::add_affine(sums, step, &values, self.centre.point());
    }

    fn scorer(self: Arc<Self>) -> Box<dyn Scorer> {
        let (values, bytes, shorts) = (vec![0.0; self.padded], vec![0; self.padded], vec![0; self.padded]);
        Box::new(GridScorer {
            grid: self,
            values,
            bytes,
            shorts,
            at_zero: 0.0,
            pull: 0.0,
            weight: 0.0,
            at_centre: 0.0,
        })
    }

    fn save(&self) -> Sections {
        self.centre
            .save()
            .with_folder("rotation", self.rotation.as_ref().map(Rotation::save).unwrap_or_default())
    }
}

struct GridScorer {
    grid: Arc<Grid>,
    values: Vec<f32>,
    /// The query, for codes of fewer than 8 bits and for codes of 8.
    bytes: Vec<i8>,
    shorts: Vec<i16>,
    /// The product with a code that stands for zero.
    at_zero: f32,
    pull: f32,
    weight: f32,
    at_centre: f32,
}

impl Scorer for GridScorer {
    fn prepare(&mut self, query: &[f32]) {
        let Grid { centre, rotation, bits, .. } = &*self.grid;
        (self.pull, self.at_centre) = (centre.pull(query), centre.cost(query));
        self.values[query.len()..].fill(0.0);
        centre.shift_query(query, self.pull, &mut self.values);
        rotation.iter().for_each(|rotation| rotation.apply(&mut self.values));
        let (step, sum) = if *bits == 8 {
            (
                i8::hold_query(&self.values, &mut self.shorts),
                self.shorts.iter().map(|&value| i64::from(value)).sum::<i64>() as f32,
            )
        } else {
            let step = (floats::largest_magnitude(&self.values) / 127.0).max(f32::MIN_POSITIVE);
            integers::round(&self.values, step.recip(), &mut self.bytes);
            (step, integers::sum_and_squares(&self.bytes).0 as f32)
        };
        self.at_zero = sum * (self.grid.middle() - f32::from(self.grid.stored_offset()));
        self.weight = centre.weight() * step;
    }

    #[inline]
    fn cost(&self, code: &[u8]) -> f32 {
        let (groups, step, bias) = split::<u8>(code);
        let dot = match self.grid.bits {
            8 => integers::dot(&self.shorts, bytemuck::cast_slice(groups)),
            bits => packed::dot(&self.bytes, groups, bits),
        };
        self.at_centre + (self.pull * bias - self.weight * (dot as f32 - self.at_zero) * step)
    }
}
