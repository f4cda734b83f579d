//! FastScan over sign codes: the products of one query with 32 vectors of ±1, by table lookups.
//!
//! A block holds 32 bytes for every 8 dimensions, one byte per vector.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x8, i32x8, prelude::*, u16x16};
use half::f16;

use crate::fast_scan::{byte_of, in_order, look_up};
use crate::floats::Element;
use crate::integers::nearest;
use crate::isa::Isa;
use crate::keys::{Filled, KeyBlock, SLOTS};

/// The most dimensions whose lookups sum within 16 bits.
pub const MAX_WIDTH: usize = 4096;

/// Table entries take 6 bits, so that four of them add within a byte.
const HALF_RANGE: f32 = 31.0;

/// What [`write_signs`] measured of a vector `r` with signs `s`.
#[derive(Clone, Copy, Debug)]
pub struct SignProducts {
    /// ⟨r, r⟩
    pub squared_length: f32,
    /// ⟨r, s⟩
    pub with_vector: f32,
    /// ⟨probe, s⟩
    pub with_probe: f32,
}

/// Writes the signs of `r = step * vector - origin` into one slot of `block`.
pub fn write_signs<E: Element>(
    (vector, step): (&[E], f32),
    origin: &[f32],
    probe: &[f32],
    block: &mut [u8],
    slot: usize,
) -> SignProducts {
    dispatch!(isa => {
        let byte = byte_of(slot % SLOTS);
        let [mut squares, mut with_vector, mut with_probe] = [f32x8::splat(isa, 0.0); 3];
        let parts = vector.as_chunks::<8>().0.iter().zip(origin.as_chunks::<8>().0).zip(probe.as_chunks::<8>().0);
        for (((vector, origin), probe), line) in parts.zip(block.as_chunks_mut::<SLOTS>().0) {
            let (rest, probe) = (E::load(isa, vector).mul_sub(step, f32::load(isa, origin)), f32::load(isa, probe));
            let positive = rest.simd_gt(0.0);
            squares = rest.mul_add(rest, squares);
            with_vector += rest.abs();
            with_probe += positive.select(probe, -probe);
            line[byte] = positive.to_bitmask() as u8;
        }
        SignProducts {
            squared_length: squares.reduce_sum(),
            with_vector: with_vector.reduce_sum(),
            with_probe: with_probe.reduce_sum(),
        }
    })
}

/// A float of 8 bits for each slot, from 2⁻³¹ to nearly 2, with eight steps to a doubling.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Weights([[u8; 4]; 8]);

impl Weights {
    const SHIFT: u32 = 20;
    /// The bits of the least.
    const LEAST: u32 = (127 - 31) << 23;

    /// Gives `slot` the weight nearest to `weight`, and returns that.
    pub fn set(&mut self, slot: usize, weight: f32) -> f32 {
        let steps =
            (weight.abs().to_bits().saturating_sub(Self::LEAST) + (1 << (Self::SHIFT - 1))) >> Self::SHIFT;
        self.0[slot % 8][slot / 8] = steps.min(255) as u8;
        f32::from_bits(Self::LEAST + (steps.min(255) << Self::SHIFT))
    }

    /// The weights of the eight slots from `8 * part` on.
    #[inline(always)]
    fn load<S: Isa>(&self, isa: S, part: usize) -> f32x8<S> {
        let steps = (i32x8::load_array(isa, bytemuck::cast(self.0)) >> (8 * part as u32)) & 255;
        ((steps << Self::SHIFT) + Self::LEAST.cast_signed()).bitcast()
    }
}

/// The cost of slot `i` is `base + offset_step * offsets[i] - weight_step * weights[i] * ⟨query, signs[i]⟩`.
#[derive(Clone, Copy, Debug)]
pub struct Factors<'a> {
    /// Shared by all slots.
    pub base: f32,
    /// What one unit of `offsets` stands for.
    pub offset_step: f32,
    /// What one unit of `weights` stands for.
    pub weight_step: f32,
    /// One per slot.
    pub offsets: &'a [f16; SLOTS],
    /// One per slot.
    pub weights: &'a Weights,
}

/// A query's products with every pattern of four signs.
#[derive(Debug, Default)]
pub struct SignTable {
    pairs: Vec<[[u8; 16]; 2]>,
    step: f32,
}

impl SignTable {
    /// Prepares for `query`, whose length is a multiple of 16 and at most [`MAX_WIDTH`].
    pub fn prepare(&mut self, query: &[f32]) {
        self.pairs.resize(query.len() / 8, [[0; 16]; 2]);
        dispatch!(isa => {
            let mut largest = f32x8::splat(isa, 0.0);
            for values in query.as_chunks::<8>().0 {
                let magnitudes = f32::load(isa, values).abs();
                let pairs = magnitudes + magnitudes.slide_within_blocks::<2>(magnitudes);
                largest = largest.max(pairs + pairs.slide_within_blocks::<1>(pairs));
            }
            self.step = (largest.reduce_max() / HALF_RANGE).max(f32::MIN_POSITIVE);
            let scale = self.step.recip();
            for (pair, values) in self.pairs.iter_mut().zip(query.as_chunks::<8>().0) {
                let (low, high) = (entries(isa, &values[..4], scale), entries(isa, &values[4..], scale));
                isa.saturating_narrow_u16x16(low, high).store_slice(pair.as_flattened_mut());
            }
        })
    }

    /// Fills `keys` with the costs of the slots of `block`, and compares them with `limit`.
    #[inline(always)]
    pub fn estimate(&self, block: &[u8], factors: &Factors, limit: i32, keys: &mut KeyBlock) -> Filled {
        dispatch!(isa => {
            let (mut both, mut odd) = (u16x16::splat(isa, 0), u16x16::splat(isa, 0));
            let lines = block.as_chunks::<SLOTS>().0.as_chunks::<2>().0;
            for (lines, pairs) in lines.iter().zip(self.pairs.as_chunks::<2>().0) {
                let sums = look_up(isa, &lines[0], &pairs[0]) + look_up(isa, &lines[1], &pairs[1]);
                let sums: u16x16<_> = sums.bitcast();
                both += sums;
                odd += sums >> 8;
            }
            let sums = in_order(isa, both, odd);
            let offsets = factors.offsets.as_chunks().0;
            let middle = 2.0 * HALF_RANGE * self.pairs.len() as f32;
            let weight_step = factors.weight_step * self.step;
            let mut costs = sums;
            for i in 0..4 {
                let known = f16::load(isa, &offsets[i]).mul_add(factors.offset_step, factors.base);
                costs[i] = ((sums[i] - middle) * factors.weights.load(isa, i)).mul_add(-weight_step, known);
            }
            keys.fill(isa, costs, limit)
        })
    }
}

#[inline(always)]
fn entries<S: Isa>(isa: S, quad: &[f32], scale: f32) -> u16x16<S> {
    const SIGNS: [[f32; 8]; 3] = [
        [-1.0, 1.0, -1.0, 1.0, -1.0, 1.0, -1.0, 1.0],
        [-1.0, -1.0, 1.0, 1.0, -1.0, -1.0, 1.0, 1.0],
        [-1.0, -1.0, -1.0, -1.0, 1.0, 1.0, 1.0, 1.0],
    ];
    let mut three = f32x8::splat(isa, 0.0);
    for (signs, &value) in SIGNS.iter().zip(quad) {
        three = f32::load(isa, signs).mul_add(value, three);
    }
    let low = nearest((three - quad[3]).mul_add(scale, HALF_RANGE));
    let high = nearest((three + quad[3]).mul_add(scale, HALF_RANGE));
    isa.saturating_narrow_i32x8(low, high).bitcast()
}
