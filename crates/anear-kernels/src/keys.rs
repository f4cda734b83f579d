//! Costs as integers that sort the same way, so that one `min` finds both a cost and its owner.

use fearless_simd::{f32x8, i32x8, prelude::*};

use crate::isa::Isa;

/// How many keys a [`KeyBlock`] holds.
pub const SLOTS: usize = 32;

/// An integer that sorts as `cost` does.
#[inline(always)]
pub fn key_of(cost: f32) -> i32 {
    flip(cost.to_bits().cast_signed())
}

/// The inverse of [`key_of`].
#[inline(always)]
pub fn cost_of(key: i32) -> f32 {
    f32::from_bits(flip(key).cast_unsigned())
}

#[inline(always)]
fn flip(bits: i32) -> i32 {
    bits ^ ((bits >> 31) & i32::MAX)
}

/// The keys of 32 costs, each with its slot number in place of its five lowest bits.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub struct KeyBlock([[i32; 8]; 4]);

impl KeyBlock {
    /// The key of a slot that was taken. It is above every other.
    pub const TAKEN: i32 = i32::MAX;

    /// The slot that `key` belongs to.
    #[inline(always)]
    pub fn slot(key: i32) -> usize {
        key.cast_unsigned() as usize % SLOTS
    }

    /// Takes the slot that holds `key`, and returns the least key left.
    #[inline(always)]
    pub fn take(&mut self, key: i32) -> i32 {
        dispatch!(isa => {
            let taken = i32x8::splat(isa, Self::TAKEN);
            let mut least = taken;
            for stored in &mut self.0 {
                let keys = i32x8::load_array_ref(isa, stored);
                let keys = keys.simd_eq(key).select(taken, keys);
                keys.store_array(stored);
                least = least.min(keys);
            }
            least.reduce_min()
        })
    }

    /// Every slot's key.
    #[inline(always)]
    pub fn keys(&self) -> &[i32; SLOTS] {
        bytemuck::cast_ref(&self.0)
    }

    /// Takes every slot whose bit in `kept` is not set.
    #[inline(always)]
    pub fn retain(&mut self, kept: u32) {
        dispatch!(isa => {
            let mut bits = i32x8::load_array(isa, [1, 2, 4, 8, 16, 32, 64, 128]);
            for stored in &mut self.0 {
                let dropped = (bits & kept.cast_signed()).simd_eq(0);
                dropped.select(i32x8::splat(isa, Self::TAKEN), i32x8::load_array_ref(isa, stored)).store_array(stored);
                bits <<= 8;
            }
        })
    }

    /// Fills the block with `costs`, and compares them with `limit`.
    #[inline(always)]
    pub(crate) fn fill<S: Isa>(&mut self, isa: S, costs: [f32x8<S>; 4], limit: i32) -> Filled {
        let (mut least, mut below) = (i32x8::splat(isa, Self::TAKEN), 0);
        let mut slots = i32x8::load_array(isa, [0, 1, 2, 3, 4, 5, 6, 7]);
        for (at, (stored, costs)) in self.0.iter_mut().zip(costs).enumerate() {
            let bits: i32x8<S> = costs.bitcast();
            let keys = ((bits ^ ((bits >> 31) & i32::MAX)) & -(SLOTS as i32)) | slots;
            keys.store_array(stored);
            least = least.min(keys);
            below |= (keys.simd_lt(limit).to_bitmask() as u32) << (at * 8);
            slots += 8;
        }
        Filled { least: least.reduce_min(), below }
    }
}

/// What a newly filled block holds.
#[derive(Clone, Copy, Debug)]
pub struct Filled {
    /// The least key.
    pub least: i32,
    /// A bit for each slot whose key is below the limit.
    pub below: u32,
}
