//! Products with unsigned values of 1, 2 or 4 bits.
//!
//! A group of 16 bytes holds `8 / bits` runs of 16 values: the first run in every byte's lowest bits.

use fearless_simd::{i8x32, i16x16, i32x8, prelude::*, u8x16, u8x32, u32x8};

use crate::isa::Isa;

/// The size of a group.
pub const GROUP_BYTES: usize = 16;

/// The byte that holds the value at `index`, and how far the value is shifted within it.
#[inline]
pub fn position(index: usize, bits: usize) -> (usize, usize) {
    let (run, runs) = (index / GROUP_BYTES, 8 / bits);
    (run / runs * GROUP_BYTES + index % GROUP_BYTES, run % runs * bits)
}

/// The inner product of `query` with whole groups of values of `bits`, which is 1, 2 or 4.
#[inline]
pub fn dot(query: &[i8], groups: &[u8], bits: usize) -> i32 {
    dispatch!(isa => match bits {
        1 => dot_in_steps::<_, 4>(isa, query, groups),
        2 => dot_in_steps::<_, 2>(isa, query, groups),
        _ => dot_in_steps::<_, 1>(isa, query, groups),
    })
}

/// A step takes two runs, one in each half of the register.
#[inline(always)]
fn dot_in_steps<S: Isa, const STEPS: usize>(isa: S, query: &[i8], groups: &[u8]) -> i32 {
    let bits = 4 / STEPS as u32;
    let halves = u32x8::load_array(isa, [0, 0, 0, 0, bits, bits, bits, bits]);
    let mut sums = i32x8::splat(isa, 0);
    for (group, query) in
        groups.as_chunks::<GROUP_BYTES>().0.iter().zip(query.as_chunks::<32>().0.as_chunks::<STEPS>().0)
    {
        let mut runs = u8x32::block_splat(u8x16::load_array_ref(isa, group)).bitcast::<u32x8<S>>() >> halves;
        let mut shorts = i16x16::splat(isa, 0);
        for query in query {
            shorts += isa.byte_products(
                runs.bitcast::<u8x32<S>>() & ((1u8 << bits) - 1),
                i8x32::load_array_ref(isa, query),
            );
            runs >>= 2 * bits;
        }
        sums += isa.pairwise_widening_add_i16x16(shorts);
    }
    sums.reduce_sum()
}
