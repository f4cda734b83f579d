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

    /// Fills the block with `costs`, and returns the least key.
    #[inline(always)]
    pub(crate) fn fill<S: Isa>(&mut self, isa: S, costs: [f32x8<S>; 4]) -> i32 {
        let mut least = i32x8::splat(isa, Self::TAKEN);
        let mut slots = i32x8::load_array(isa, [0, 1, 2, 3, 4, 5, 6, 7]);
        for (stored, costs) in self.0.iter_mut().zip(costs) {
            let bits: i32x8<S> = costs.bitcast();
            let keys = ((bits ^ ((bits >> 31) & i32::MAX)) & -(SLOTS as i32)) | slots;
            keys.store_array(stored);
            least = least.min(keys);
            slots += 8;
        }
        least.reduce_min()
    }
}
