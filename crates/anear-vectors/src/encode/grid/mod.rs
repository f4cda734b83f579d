//! `i4` and `rabitq`: values taken from the rows' centre and put on an even grid around zero.
//!
//! `rabitq` rotates at random first. Both set the step so that inner products are unbiased.
//!
//! A code is planes of bits in whole groups of [`packed`]. It starts as a code of its own: the highest plane,
//! then that plane's step and the row's bias as `f32`. For `rabitq` that plane is the signs. If there are
//! more bits, their planes follow, and then the step of the whole.

mod scorer;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use anear_kernels::floats;
use anear_kernels::packed::{self, GROUP_BYTES};
use anear_kernels::sparse::Value;

pub use self::scorer::BOUND;
use self::scorer::{GridScorer, QUERY_BITS};
use super::scaled::TRAILER_BYTES;
use super::{Encoder, Head, Recipe, Scorer, SparseFormat, Training};
use crate::learn::centre::Centre;
use crate::learn::rotation::Rotation;
use crate::store::Sections;
use crate::words::Word;
use crate::{Job, Knob, Metric, Result, Rows};

/// For 2 to 8 bits, the spacing that loses least of Gaussian values, as a share of their deviation.
const GAUSSIAN_SPACINGS: [f32; 7] = [0.9957, 0.586, 0.3352, 0.1881, 0.1041, 0.0569, 0.0308];
/// Each row tries this many spacings around that one, since the luck of rounding differs.
const SPACINGS_TRIED: usize = 24;

#[derive(Clone, Copy)]
pub(super) struct GridRecipe {
    bits: usize,
    rotates: bool,
}

impl GridRecipe {
    pub const I4: Self = Self { bits: 4, rotates: false };

    pub fn rabitq(word: &mut Word) -> Result<Self> {
        Ok(Self { bits: word.number("bits", 1..=8, 1)?.unwrap_or(1), rotates: true })
    }

    fn first_bits(self) -> usize {
        if self.rotates { 1 } else { self.bits }
    }

    fn padded(self, dimension: usize) -> usize {
        dimension.next_multiple_of(GROUP_BYTES * 8 / self.first_bits())
    }

    fn encoder(self, centre: Centre, rotation: Option<Rotation>) -> Arc<dyn Encoder> {
        let (padded, rest) = (self.padded(centre.point().len()), self.bits - self.first_bits());
        let (mut planes, mut start, mut shift) = (Vec::new(), 0, self.bits);
        for bits in [self.first_bits(), rest & 4, rest & 2, rest & 1].into_iter().filter(|&bits| bits > 0) {
            let bytes = start..start + padded * bits / 8;
            (start, shift) = (bytes.end + if start == 0 { TRAILER_BYTES } else { 0 }, shift - bits);
            planes.push(Plane { bits, shift, bytes });
        }
        let code_bytes = start + if rest > 0 { size_of::<f32>() } else { 0 };
        Arc::new(Grid { bits: self.bits, padded, planes, code_bytes, centre, rotation })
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
    fn sparse(&self) -> Option<SparseFormat> {
        (!self.rotates).then(|| SparseFormat::scalar(Value::U4, false))
    }

    fn train(
        &self,
        rows: &dyn Rows,
        Training { metric, .. }: Training,
        job: &Job,
    ) -> Result<Arc<dyn Encoder>> {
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

/// So many `bits` of every grid number, from bit `shift` up.
struct Plane {
    bits: usize,
    shift: usize,
    bytes: Range<usize>,
}

struct Grid {
    bits: usize,
    padded: usize,
    planes: Vec<Plane>,
    code_bytes: usize,
    centre: Centre,
    rotation: Option<Rotation>,
}

impl Grid {
    /// The grid number that stands for zero. It lies between two.
    fn middle(&self) -> f32 {
        ((1 << self.bits) - 1) as f32 / 2.0
    }

    /// The spacing at which the grid numbers point most nearly along `values`, and their product with them.
    fn spacing(&self, values: &[f32]) -> (f32, f32) {
        let deviation = (floats::dot(values, values) / values.len() as f32).sqrt();
        let usual = GAUSSIAN_SPACINGS[self.bits.saturating_sub(2)] * deviation;
        let unclipped = floats::largest_magnitude(values) / (self.middle() + 0.5);
        let (from, to) = (0.85 * usual.min(unclipped), 1.05 * unclipped);
        let tried = if self.bits == 1 { 1 } else { SPACINGS_TRIED };
        let fits = (0..tried).map(|at| {
            let spacing = (from + (to - from) * at as f32 / tried as f32).max(f32::MIN_POSITIVE);
            let (along, squares) = packed::fit(values, spacing, self.middle() - 0.5);
            (f64::from(along) / f64::from(squares).sqrt(), spacing, along)
        });
        fits.max_by(|a, b| a.0.total_cmp(&b.0)).map_or((1.0, 0.0), |(_, spacing, along)| (spacing, along))
    }
}

impl Encoder for Grid {
    fn code_bytes(&self) -> usize {
        self.code_bytes
    }

    fn head(&self) -> Option<Head> {
        self.rotation.as_ref().map(|_| Head {
            bytes: self.padded / 8,
            floats: 2,
            work: self.padded / 8 + TRAILER_BYTES,
        })
    }

    fn knobs(&self) -> &[Knob] {
        &[QUERY_BITS, BOUND][..if self.rotation.is_some() { self.planes.len().min(2) } else { 0 }]
    }

    fn encode(&self, row: &mut [f32], code: &mut [u8]) {
        floats::add_scaled(row, -1.0, self.centre.point());
        let mut values = vec![0.0; self.padded];
        values[..row.len()].copy_from_slice(row);
        self.rotation.iter().for_each(|rotation| rotation.apply(&mut values));

        let ((spacing, along), half) = (self.spacing(&values), 1u8 << (self.bits - 1));
        let number = |value: &f32| {
            let magnitude = ((value.abs() * spacing.recip()) as u8).min(half - 1);
            if *value > 0.0 { half + magnitude } else { half - 1 - magnitude }
        };
        let numbers: Vec<u8> = values.iter().map(number).collect();
        for Plane { bits, shift, bytes } in &self.planes {
            packed::pack(numbers.iter().map(|number| number >> shift), *bits, &mut code[bytes.clone()]);
        }
        // These steps make a code's product with its own row exact.
        let step = |along: f32| floats::dot(&values, &values) / along.max(f32::MIN_POSITIVE);
        let mut first_step = step(along);
        if self.planes.len() > 1 {
            code[self.code_bytes - 4..].copy_from_slice(&first_step.to_le_bytes());
            first_step = step(packed::fit(&values, 1.0, 0.0).0);
        }
        let factors = [first_step, self.centre.bias(row)];
        code[self.planes[0].bytes.end..][..TRAILER_BYTES].copy_from_slice(bytemuck::cast_slice(&factors));
    }

    fn add_decoded(&self, code: &[u8], sums: &mut [f32]) {
        let mut values = vec![-self.middle(); self.padded];
        for Plane { bits, shift, bytes } in &self.planes {
            packed::add_unpacked(&code[bytes.clone()], *bits, (1 << shift) as f32, &mut values);
        }
        self.rotation.iter().for_each(|rotation| rotation.undo(&mut values));
        let step = if self.planes.len() > 1 { code.len() - 4 } else { self.planes[0].bytes.end };
        floats::add_affine(
            sums,
            bytemuck::pod_read_unaligned(&code[step..][..4]),
            &values,
            self.centre.point(),
        );
    }

    fn scorer(self: Arc<Self>) -> Box<dyn Scorer> {
        Box::new(GridScorer::new(self))
    }

    fn save(&self) -> Sections {
        self.centre
            .save()
            .with_folder("rotation", self.rotation.as_ref().map(Rotation::save).unwrap_or_default())
    }
}
