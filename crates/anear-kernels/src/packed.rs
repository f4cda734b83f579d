//! Products with unsigned values of 1, 2 or 4 bits.
//!
//! A group of 16 bytes holds `8 / bits` runs of 16 values: the first run in every byte's lowest bits.

use fearless_simd::{f32x8, i8x32, i16x16, i32x8, prelude::*, u8x16, u8x32, u32x8};

use crate::isa::{Isa, Quads};

/// The size of a group.
pub const GROUP_BYTES: usize = 16;

/// Writes the lowest `bits` of each of `values`, which fill whole groups, over the zeros of `groups`.
#[inline]
pub fn pack(mut values: impl Iterator<Item = u8>, bits: usize, groups: &mut [u8]) {
    for group in groups.as_chunks_mut::<GROUP_BYTES>().0 {
        for shift in (0..8).step_by(bits) {
            group
                .iter_mut()
                .zip(&mut values)
                .for_each(|(byte, value)| *byte |= (value & ((1 << bits) - 1)) << shift);
        }
    }
}

/// Adds `scale` times each value of `groups` to `sums`.
pub fn add_unpacked(groups: &[u8], bits: usize, scale: f32, sums: &mut [f32]) {
    dispatch!(_isa => {
        let runs = sums.as_chunks_mut::<GROUP_BYTES>().0.chunks_mut(8 / bits);
        for (group, runs) in groups.as_chunks::<GROUP_BYTES>().0.iter().zip(runs) {
            for (at, run) in runs.iter_mut().enumerate() {
                for (sum, &byte) in run.iter_mut().zip(group) {
                    *sum += scale * ((i32::from(byte) >> (at * bits)) & ((1 << bits) - 1)) as f32;
                }
            }
        }
    })
}

/// For each half of each byte of signs, `scale` times the product of `query` with its 16 patterns of ±1.
pub fn sign_tables(query: &[i8], scale: f32, tables: &mut [[f32; 16]]) {
    dispatch!(isa => {
        let mut signs = [f32x8::splat(isa, 0.0); 3];
        for (bit, signs) in signs.iter_mut().enumerate() {
            *signs = f32x8::from_fn(isa, |pattern| if pattern >> bit & 1 == 1 { scale } else { -scale });
        }
        let groups = query.as_chunks::<{ 8 * GROUP_BYTES }>().0;
        for (group, tables) in groups.iter().zip(tables.as_chunks_mut::<{ 2 * GROUP_BYTES }>().0) {
            for (at, table) in tables.iter_mut().enumerate() {
                let value = |bit: usize| f32::from(group[(at % 2 * 4 + bit) * GROUP_BYTES + at / 2]);
                let three = signs[0].mul_add(value(0), signs[1].mul_add(value(1), signs[2] * value(2)));
                (three - scale * value(3)).store_slice(&mut table[..8]);
                (three + scale * value(3)).store_slice(&mut table[8..]);
            }
        }
    })
}

/// The inner product of `query` with whole groups of values of `bits`, which is 1, 2 or 4.
#[inline(always)]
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
    Quads::with(
        isa,
        #[inline(always)]
        |by| {
            let mut sums = i32x8::splat(isa, 0);
            for (group, query) in groups
                .as_chunks::<GROUP_BYTES>()
                .0
                .iter()
                .zip(query.as_chunks::<32>().0.as_chunks::<STEPS>().0)
            {
                let mut runs =
                    u8x32::block_splat(u8x16::load_array_ref(isa, group)).bitcast::<u32x8<S>>() >> halves;
                let mut own = i32x8::splat(isa, 0);
                for query in query {
                    own = by.add(
                        own,
                        runs.bitcast::<u8x32<S>>() & ((1u8 << bits) - 1),
                        i8x32::load_array_ref(isa, query),
                    );
                    runs >>= 2 * bits;
                }
                sums += by.totals(own);
            }
            sums.reduce_sum()
        },
    )
}

/// The product of `query` with numbers whose bits lie in planes of 1, 4, 2 and 1 bits, the highest first. Any
/// but the first may be empty. The values are a multiple of 128, and the product wraps around in 32 bits.
#[inline(always)]
pub fn dot_planes(query: &[i16], planes: [&[u8]; 4]) -> i32 {
    dispatch!(isa => {
        let mut sums = i32x8::splat(isa, 0);
        for (at, query) in query.as_chunks::<16>().0.as_chunks::<8>().0.iter().enumerate() {
            let mut numbers = [u32x8::splat(isa, 0); 4];
            append::<_, 1>(isa, planes[0], at, &mut numbers);
            append::<_, 4>(isa, planes[1], at, &mut numbers);
            append::<_, 2>(isa, planes[2], at, &mut numbers);
            append::<_, 1>(isa, planes[3], at, &mut numbers);
            for (numbers, query) in numbers.into_iter().zip(query.as_chunks::<2>().0) {
                let (low, high) = isa.widen_u8x32(numbers.bitcast());
                sums += isa.pairwise_dot_product_i16x16(low.bitcast(), i16x16::load_array_ref(isa, &query[0]))
                    + isa.pairwise_dot_product_i16x16(high.bitcast(), i16x16::load_array_ref(isa, &query[1]));
            }
        }
        sums.reduce_sum()
    })
}

/// Shifts a plane's `at`-th 128 values, if it has them, into the low bits of the bytes of `numbers`.
#[inline(always)]
fn append<S: Isa, const BITS: usize>(isa: S, plane: &[u8], at: usize, numbers: &mut [u32x8<S>; 4]) {
    let Some(groups) = plane.as_chunks::<GROUP_BYTES>().0.as_chunks::<BITS>().0.get(at) else { return };
    let bits = BITS as u32;
    for (step, numbers) in numbers.iter_mut().enumerate() {
        let (group, first) = (step * BITS / 4, (step * 2 * BITS % 8) as u32);
        let shifts = u32x8::load_array(
            isa,
            [first, first, first, first, first + bits, first + bits, first + bits, first + bits],
        );
        let runs =
            u8x32::block_splat(u8x16::load_array_ref(isa, &groups[group])).bitcast::<u32x8<S>>() >> shifts;
        *numbers = (*numbers << bits) | (runs & (0x0101_0101 * ((1 << bits) - 1)));
    }
}

/// What [`dot`] gives for values of one bit, by popcounts. The query's values are `2n + 1 − 2^bits`, where
/// `bits` is 1, 2 or 4. `planes` holds, for each 64 of them, a word for every bit of `n`.
#[inline]
pub fn dot_by_counts(planes: &[u64], bits: usize, groups: &[u8]) -> i32 {
    dispatch!(_isa => match bits {
        1 => count_shared::<1>(planes, groups),
        2 => count_shared::<2>(planes, groups),
        _ => count_shared::<4>(planes, groups),
    })
}

#[inline(always)]
fn count_shared<const BITS: usize>(planes: &[u64], groups: &[u8]) -> i32 {
    let (mut shared, mut set) = (0, 0);
    for (planes, word) in planes.as_chunks::<BITS>().0.iter().zip(groups.as_chunks::<8>().0) {
        let word = u64::from_le_bytes(*word);
        set += word.count_ones() as i32;
        for (at, plane) in planes.iter().enumerate() {
            shared += ((plane & word).count_ones() as i32) << at;
        }
    }
    2 * shared - ((1 << BITS) - 1) * set
}

/// Puts the magnitude of each of `values` at the nearest of `½, 1½, … top + ½` times `spacing`. Returns the
/// product of those numbers with the magnitudes, and with themselves. The values are a multiple of 8.
pub fn fit(values: &[f32], spacing: f32, top: f32) -> (f32, f32) {
    dispatch!(isa => {
        let ([mut along, mut squares], scale) = ([f32x8::splat(isa, 0.0); 2], spacing.recip());
        for values in values.as_chunks().0 {
            let magnitudes = f32x8::load_array_ref(isa, values).abs();
            let numbers = (magnitudes * scale).floor().min(top) + 0.5;
            (along, squares) = (numbers.mul_add(magnitudes, along), numbers.mul_add(numbers, squares));
        }
        (along.reduce_sum(), squares.reduce_sum())
    })
}

/// Writes a bit for each of `flags`, the lowest first, which is set unless the flag is 0. `bits` has room for them.
pub fn pack_flags(flags: &[u8], bits: &mut [u32]) {
    let (whole, rest) = flags.as_chunks::<32>();
    if !rest.is_empty() {
        bits[whole.len()] = rest.iter().rev().fold(0, |bits, &flag| bits << 1 | u32::from(flag != 0));
    }
    dispatch!(isa => for (bits, flags) in bits.iter_mut().zip(whole) {
        *bits = !u8x32::load_array_ref(isa, flags).simd_eq(0).to_bitmask() as u32;
    });
}

/// How many bits of `words` are set.
pub fn count_ones(words: &[usize]) -> usize {
    dispatch!(_isa => words.iter().fold(0, |ones, word| ones + word.count_ones() as usize))
}
