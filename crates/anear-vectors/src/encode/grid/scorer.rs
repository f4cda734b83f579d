//! Scoring grid codes. In haste, the signs are scored first, and the other planes only if the signs'
//! error leaves the row a chance.

use std::ops::Range;
use std::sync::Arc;

use anear_kernels::nibbles::{Tables, Terms};
use anear_kernels::packed::{self, GROUP_BYTES};
use anear_kernels::{floats, integers};

use super::Grid;
use crate::encode::scaled::TRAILER_BYTES;
use crate::encode::{Codes, Offsets, Scorer};
use crate::{Knob, Knobs, Top, Values};

pub(super) const QUERY_BITS: Knob = Knob { name: "query_bits", values: Values::OneOf(&[1.0, 2.0, 4.0, 8.0]) };
/// By how many deviations the signs' estimate must miss the cutoff for a row to be dropped.
pub(super) const BOUND: Knob = Knob { name: "bound", values: Values::From(0.0) };
const DEFAULT_BOUND: f32 = 2.3;
/// The deviation of a sign's error, in steps: `√(1 − 2/π) / 2`.
const SIGN_ERROR: f32 = 0.3014;
/// Codes of this many bits are finer than a query in bytes, which then gets a second byte.
const FINE_BITS: usize = 6;

/// A query as `step * values`.
#[derive(Default)]
struct Rounded {
    values: Vec<i8>,
    step: f32,
    sum: f32,
}

impl Rounded {
    fn set(&mut self, values: &[f32]) {
        self.values.resize(values.len(), 0);
        self.step = (floats::largest_magnitude(values) / 127.0).max(f32::MIN_POSITIVE);
        integers::round(values, self.step.recip(), &mut self.values);
        self.sum = integers::sum_and_squares(&self.values).0 as f32;
    }

    /// Holds `values` in odd numbers of so many `bits`, and writes their bit planes for popcounts.
    fn narrow(&mut self, values: &[f32], bits: usize, planes: &mut Vec<u64>) {
        let (top, squares) = (((1 << bits) - 1) as f32, floats::dot(values, values));
        let spacing =
            super::GAUSSIAN_SPACINGS[bits.saturating_sub(2)] * (squares / values.len() as f32).sqrt();
        let number =
            |value: &f32| (value / spacing.max(f32::MIN_POSITIVE) + (top + 1.0) / 2.0).min(top) as i8;
        self.values.clear();
        self.values.extend(values.iter().map(|value| 2 * number(value) - top as i8));
        self.step = squares / floats::dot(values, &self.values).max(f32::MIN_POSITIVE);
        self.sum = integers::sum_and_squares(&self.values).0 as f32;
        planes.clear();
        for group in self.values.chunks(8 * GROUP_BYTES) {
            let mut words = [[0u64; 2]; 4];
            for (plane, words) in words[..bits].iter_mut().enumerate() {
                let numbers = group.iter().map(|value| (value + top as i8).cast_unsigned() >> (plane + 1));
                packed::pack(numbers, 1, bytemuck::cast_slice_mut(words));
            }
            planes.extend((0..2).flat_map(|half| words[..bits].iter().map(move |words| words[half])));
        }
    }
}

pub(super) struct GridScorer {
    grid: Arc<Grid>,
    /// The query's width for the signs and the bound, if shortcuts are allowed.
    haste: Option<(usize, f32)>,
    /// The query, rotated and weighted, and the same in bytes.
    values: Vec<f32>,
    bytes: [Rounded; 2],
    narrow: Rounded,
    bit_planes: Vec<u64>,
    tables: Tables,
    /// The tables before rounding. They are empty until a scan needs them.
    float_tables: Vec<[f32; 16]>,
    /// The bound on the error of a product with the signs.
    doubt: f32,
    pull: f32,
    at_centre: f32,
    spare: Vec<u32>,
    hopeful: Vec<u32>,
}

impl GridScorer {
    pub fn new(grid: Arc<Grid>) -> Self {
        Self {
            values: vec![0.0; grid.padded],
            grid,
            haste: None,
            bytes: Default::default(),
            narrow: Rounded::default(),
            bit_planes: Vec::new(),
            tables: Tables::default(),
            float_tables: Vec::new(),
            doubt: 0.0,
            pull: 0.0,
            at_centre: 0.0,
            spare: Vec::new(),
            hopeful: Vec::new(),
        }
    }

    fn is_narrow(&self) -> bool {
        self.haste.is_some_and(|(bits, _)| bits < 8)
    }

    /// The cost by the signs alone, less its possible error if more planes follow.
    #[inline]
    fn first_cost(&self, code: &[u8]) -> f32 {
        let (signs, [step, bias]) = (&code[self.grid.planes[0].bytes.clone()], self.grid.first_factors(code));
        let (query, dot) = match self.haste {
            Some((bits @ ..8, _)) => (&self.narrow, packed::dot_by_counts(&self.bit_planes, bits, signs)),
            _ => (&self.bytes[0], packed::dot(&self.bytes[0].values, signs, 1)),
        };
        self.at_centre
            + (self.pull * bias - step * ((dot as f32 - 0.5 * query.sum) * query.step + self.doubt))
    }

    /// For each half of a byte of signs, the negated products of its 16 patterns with the query.
    fn make_tables(&mut self) {
        let query = if self.is_narrow() { &self.narrow } else { &self.bytes[0] };
        self.float_tables.resize(query.values.len() / 4, [0.0; 16]);
        packed::sign_tables(&query.values, -0.5 * query.step, &mut self.float_tables);
        self.tables.round(&self.float_tables);
    }
}

impl Scorer for GridScorer {
    fn hasten(&mut self, knobs: Knobs) {
        let bits = knobs.get(QUERY_BITS).map_or(8, |bits| bits as usize);
        let bound = knobs.get(BOUND).map_or(DEFAULT_BOUND, |bound| bound as f32);
        self.haste = self.grid.rotation.as_ref().map(|_| (bits, bound));
    }

    fn prepare(&mut self, query: &[f32]) {
        let Grid { centre, rotation, bits, .. } = &*self.grid;
        (self.pull, self.at_centre) = (centre.pull(query), centre.cost(query));
        self.values[query.len()..].fill(0.0);
        centre.shift_query(query, self.pull, &mut self.values);
        self.values.iter_mut().for_each(|value| *value *= centre.weight());
        rotation.iter().for_each(|rotation| rotation.apply(&mut self.values));
        self.bytes[0].set(&self.values);
        self.float_tables.clear();
        if let Some((query_bits, bound)) = self.haste {
            let mut error = SIGN_ERROR;
            if query_bits < 8 {
                self.narrow.narrow(&self.values, query_bits, &mut self.bit_planes);
                error = error.hypot(0.7 / (1 << query_bits) as f32);
            }
            self.doubt =
                if *bits > 1 { bound * error * floats::dot(&self.values, &self.values).sqrt() } else { 0.0 };
        }
        if *bits >= FINE_BITS {
            floats::add_scaled(&mut self.values, -self.bytes[0].step, &self.bytes[0].values);
            self.bytes[1].set(&self.values);
        }
    }

    #[inline]
    fn cost(&self, code: &[u8]) -> f32 {
        let grid = &*self.grid;
        if grid.bits == 1 {
            return self.first_cost(code);
        }
        let [_, bias, step] = grid.factors(code);
        let product = |query: &Rounded| {
            let planes = grid.planes.iter();
            let dots = planes.map(|plane| {
                i64::from(packed::dot(&query.values, &code[plane.bytes.clone()], plane.bits)) << plane.shift
            });
            (dots.sum::<i64>() as f32 - grid.middle() * query.sum) * query.step
        };
        let fine = if grid.bits >= FINE_BITS { product(&self.bytes[1]) } else { 0.0 };
        self.at_centre + (self.pull * bias - step * (product(&self.bytes[0]) + fine))
    }

    fn gather(&mut self, codes: &Codes, rows: &[u32], cutoff: f32, costs: &mut [f32]) {
        let (count, all) = (costs.len(), self.grid.code_bytes);
        if self.haste.is_none() || (self.grid.bits > 1 && cutoff == f32::INFINITY) {
            return codes.gather(rows, count, 0..all, |at, code| costs[at] = self.cost(code));
        }
        let head = self.grid.planes[0].bytes.end + TRAILER_BYTES;
        codes.gather(rows, count, 0..head, |at, code| costs[at] = self.first_cost(code));
        if head < all {
            self.spare.clear();
            self.spare.extend((0..count as u32).filter(|&at| costs[at as usize] <= cutoff));
            self.hopeful.clear();
            self.hopeful.extend(self.spare.iter().map(|&at| rows[at as usize]));
            let refine = |at: usize, code: &[u8]| costs[self.spare[at] as usize] = self.cost(code);
            codes.gather(&self.hopeful, self.hopeful.len(), head..all, refine);
        }
    }

    fn scan(&mut self, codes: &Codes, rows: Range<usize>, offsets: Offsets, top: &mut Top) {
        let Some(blocks) = codes.blocks().filter(|_| self.haste.is_some()) else {
            return codes
                .for_each(rows, |row, code| top.offer(row as u32, offsets.add_to(row, self.cost(code))));
        };
        if self.float_tables.is_empty() {
            self.make_tables();
        }
        let (base, pull) = (offsets.base + self.at_centre, Some(self.pull));
        let terms = Terms { base, offsets: offsets.per_row, pull, shift: -self.doubt };
        if self.grid.bits == 1 {
            return self
                .tables
                .scan(blocks, rows, &terms, top.cutoff(), |row, cost| top.offered(row as u32, cost));
        }
        // A row waits while its other planes load. It costs no less than its bound, so that whether it is among
        // the best does not depend on the cutoff that it met.
        let (mut spare, mut waiting) = (std::mem::take(&mut self.spare), None);
        let mut refine = |(row, bound): (usize, f32), top: &mut Top| {
            top.offered(row as u32, offsets.add_to(row, self.cost(codes.whole(row, &mut spare))).max(bound))
        };
        self.tables.scan(blocks, rows, &terms, top.cutoff(), |row, bound| {
            anear_kernels::prefetch(codes.get(row));
            waiting.replace((row, bound)).map_or(top.cutoff(), |earlier| refine(earlier, top))
        });
        waiting.map(|last| refine(last, top));
        self.spare = spare;
    }
}
