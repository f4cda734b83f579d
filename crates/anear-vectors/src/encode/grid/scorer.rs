//! Scoring grid codes. In haste, the signs are scored first, and the other planes only if the signs'
//! error leaves the row a chance.

use std::ops::Range;
use std::sync::Arc;

use anear_kernels::fast_scan::{Tables, Terms};
use anear_kernels::packed::{self, GROUP_BYTES};
use anear_kernels::{floats, integers};

use super::Grid;
use crate::encode::scaled::{TRAILER_BYTES, Value};
use crate::encode::{Codes, Offsets, Scorer};
use crate::{Knob, Knobs, Top, Values};

pub(super) const QUERY_BITS: Knob = Knob { name: "query_bits", values: Values::OneOf(&[1.0, 2.0, 4.0, 8.0]) };
/// By how many deviations the signs' estimate must miss the cutoff for a row to be dropped.
/// Given to a code of one bit, it makes every cost such a lower bound.
pub const BOUND: Knob = Knob { name: "bound", values: Values::From(0.0) };
const DEFAULT_BOUND: f32 = 2.0;
/// The deviation of a sign's error, in steps: `√(1 − 2/π) / 2`.
const SIGN_ERROR: f32 = 0.3014;
/// A walk loads codes of up to this size whole, since their signs alone would come no sooner.
const SHORT_CODE_BYTES: usize = 128;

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
    /// The query, rotated and weighted, and the same in bytes and in 16 bits.
    values: Vec<f32>,
    bytes: Rounded,
    /// What those bytes leave out, for a precise product with a code of one plane.
    rest: Rounded,
    shorts: Vec<i16>,
    short_step: f32,
    short_sum: i32,
    /// Where the planes of 4, 2 and 1 bits lie in what follows a code's head.
    later_planes: [Range<usize>; 3],
    narrow: Rounded,
    bit_planes: Vec<u64>,
    tables: Tables<16>,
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
        let head = grid.planes[0].bytes.end + TRAILER_BYTES;
        let later = |bits| {
            grid.planes[1..]
                .iter()
                .find(|plane| plane.bits == bits)
                .map_or(0..0, |plane| plane.bytes.start - head..plane.bytes.end - head)
        };
        Self {
            values: vec![0.0; grid.padded],
            shorts: vec![0; grid.padded],
            short_step: 0.0,
            short_sum: 0,
            later_planes: [4, 2, 1].map(later),
            grid,
            haste: None,
            bytes: Default::default(),
            rest: Rounded::default(),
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

    /// The cost by the first plane alone, less its possible error if more planes follow.
    #[inline(always)]
    fn first_cost(&self, head: &[u8]) -> f32 {
        let ((plane, factors), bits) = (head.split_at(head.len() - TRAILER_BYTES), self.grid.planes[0].bits);
        let (query, dot) = match self.haste {
            Some((query_bits @ ..8, _)) => {
                (&self.narrow, packed::dot_by_counts(&self.bit_planes, query_bits, plane))
            }
            _ => (&self.bytes, packed::dot(&self.bytes.values, plane, bits)),
        };
        let factors: [f32; 2] = bytemuck::pod_read_unaligned(factors);
        let cost = self.estimate(query, bits)(dot, factors);
        if self.haste.is_some() {
            return cost;
        }
        let rest = packed::dot(&self.rest.values, plane, bits) as f32
            - ((1 << bits) - 1) as f32 / 2.0 * self.rest.sum;
        cost - factors[0] * rest * self.rest.step
    }

    /// Gives that cost from the product of `query` with a plane of so many `bits`, its step and the row's bias.
    #[inline(always)]
    fn estimate(&self, query: &Rounded, bits: usize) -> impl Fn(i32, [f32; 2]) -> f32 + use<> {
        let (at_centre, pull, scale) = (self.at_centre, self.pull, query.step);
        let shift = self.doubt - ((1 << bits) - 1) as f32 / 2.0 * query.sum * scale;
        move |dot, [step, bias]| at_centre + (pull * bias - step * (dot as f32 * scale + shift))
    }

    /// The cost by all planes, of which there are several.
    #[inline(always)]
    fn whole_cost(&self, head: &[u8], rest: &[u8]) -> f32 {
        let (signs, factors) = head.split_at(head.len() - TRAILER_BYTES);
        let ([_, bias], step): ([f32; 2], f32) =
            (bytemuck::pod_read_unaligned(factors), bytemuck::pod_read_unaligned(&rest[rest.len() - 4..]));
        let [four, two, one] = &self.later_planes;
        let dot = packed::dot_planes(
            &self.shorts,
            [signs, &rest[four.clone()], &rest[two.clone()], &rest[one.clone()]],
        );
        // Taken from the middle of the grid, the product fits its 32 bits.
        let dot =
            dot.wrapping_sub(self.short_sum << (self.grid.bits - 1)) as f32 + 0.5 * self.short_sum as f32;
        self.at_centre + (self.pull * bias - step * (dot * self.short_step))
    }

    /// For each half of a byte of signs, the negated products of its 16 patterns with the query.
    fn make_tables(&mut self) {
        let query = if self.is_narrow() { &self.narrow } else { &self.bytes };
        self.float_tables.resize(query.values.len() / 4, [0.0; 16]);
        packed::sign_tables(&query.values, -0.5 * query.step, &mut self.float_tables);
        self.tables.round(&self.float_tables);
    }
}

impl Scorer for GridScorer {
    fn hasten(&mut self, knobs: Knobs) {
        let bits = knobs.get(QUERY_BITS).map_or(8, |bits| bits as usize);
        let bound = knobs
            .get(BOUND)
            .map_or(if self.grid.bits > 1 { DEFAULT_BOUND } else { 0.0 }, |bound| bound as f32);
        self.haste = Some((bits, bound));
    }

    fn prepare(&mut self, query: &[f32]) {
        let Grid { centre, rotation, .. } = &*self.grid;
        (self.pull, self.at_centre) = (centre.pull(query), centre.cost(query));
        self.values[query.len()..].fill(0.0);
        centre.shift_query(query, self.pull, &mut self.values);
        self.values.iter_mut().for_each(|value| *value *= centre.weight());
        rotation.iter().for_each(|rotation| rotation.apply(&mut self.values));
        self.bytes.set(&self.values);
        self.float_tables.clear();
        if let Some((query_bits, bound)) = self.haste {
            let mut error = SIGN_ERROR;
            if query_bits < 8 {
                self.narrow.narrow(&self.values, query_bits, &mut self.bit_planes);
                error = error.hypot(0.7 / (1 << query_bits) as f32);
            }
            self.doubt = if bound > 0.0 && rotation.is_some() {
                bound * error * floats::dot(&self.values, &self.values).sqrt()
            } else {
                0.0
            };
        }
        if self.grid.planes.len() > 1 {
            self.short_step = i8::hold_query(&self.values, &mut self.shorts);
            self.short_sum = self.shorts.iter().fold(0, |sum: i32, &value| sum.wrapping_add(value.into()));
        } else if self.haste.is_none() {
            floats::add_scaled(&mut self.values, -self.bytes.step, &self.bytes.values);
            self.rest.set(&self.values);
        }
    }

    #[inline(always)]
    fn cost(&self, code: &[u8]) -> f32 {
        let (head, rest) = code.split_at(self.grid.planes[0].bytes.end + TRAILER_BYTES);
        if rest.is_empty() { self.first_cost(head) } else { self.whole_cost(head, rest) }
    }

    fn gather(&mut self, codes: &Codes, rows: &[u32], cutoff: f32, costs: &mut [f32]) {
        let (count, all) = (costs.len(), self.grid.code_bytes);
        if self.haste.is_none()
            || self.grid.rotation.is_none()
            || (self.grid.bits > 1 && (cutoff == f32::INFINITY || all <= SHORT_CODE_BYTES))
        {
            return codes.gather(
                rows,
                count,
                0..all,
                #[inline(always)]
                |at, code| costs[at] = self.cost(code),
            );
        }
        let head = self.grid.planes[0].bytes.end + TRAILER_BYTES;
        if self.is_narrow() {
            codes.gather(rows, count, 0..head, |at, code| costs[at] = self.first_cost(&code[..head]));
        } else {
            let (query, signs) = (&self.bytes, head - TRAILER_BYTES);
            let estimate = self.estimate(query, 1);
            codes.gather(
                rows,
                count,
                0..head,
                #[inline(always)]
                |at, code| {
                    let (signs, factors) = code[..head].split_at(signs);
                    costs[at] =
                        estimate(packed::dot(&query.values, signs, 1), bytemuck::pod_read_unaligned(factors));
                },
            );
        }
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
        top.tighten();
        let (mut spare, mut waiting) = (std::mem::take(&mut self.spare), None);
        let mut refine = |(row, bound): (usize, f32), top: &mut Top| {
            top.offered(
                row as u32,
                offsets.add_to(row, self.whole_cost(codes.head(row, &mut spare), codes.get(row))).max(bound),
            )
        };
        self.tables.scan(blocks, rows, &terms, top.cutoff(), |row, bound| {
            anear_kernels::prefetch(codes.get(row));
            waiting.replace((row, bound)).map_or(top.cutoff(), |earlier| refine(earlier, top))
        });
        waiting.map(|last| refine(last, top));
        self.spare = spare;
    }
}
