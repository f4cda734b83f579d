//! Rounding floats to small integers, and their products.

use bytemuck::Pod;
use fearless_simd::{f32x8, i16x16, i32x8, prelude::*};

use crate::isa::Isa;

/// Adding this leaves a float's nearest integer in its low bits, for magnitudes below 2²².
const ROUNDER: f32 = 12_582_912.0;

#[inline(always)]
pub(crate) fn nearest<S: Isa>(values: f32x8<S>) -> i32x8<S> {
    (values + ROUNDER).bitcast::<i32x8<S>>() - ROUNDER.to_bits().cast_signed()
}

/// An integer type that floats are rounded to.
pub trait Integer: Pod {
    #[doc(hidden)]
    fn store<S: Isa>(isa: S, low: i16x16<S>, high: i16x16<S>, out: &mut [Self; 32]);
}

impl Integer for i8 {
    #[inline(always)]
    fn store<S: Isa>(isa: S, low: i16x16<S>, high: i16x16<S>, out: &mut [Self; 32]) {
        isa.saturating_narrow_i16x16(low, high).store_array(out);
    }
}

impl Integer for i16 {
    #[inline(always)]
    fn store<S: Isa>(_: S, low: i16x16<S>, high: i16x16<S>, out: &mut [Self; 32]) {
        low.store_slice(&mut out[..16]);
        high.store_slice(&mut out[16..]);
    }
}

/// `out = round(scale * values)`, where the caller's scale keeps the results in range.
pub fn round<I: Integer>(values: &[f32], scale: f32, out: &mut [I]) {
    dispatch!(isa => {
        let (out, out_tail) = out[..values.len()].as_chunks_mut::<32>();
        let (values, tail) = values.as_chunks::<32>();
        for (values, out) in values.iter().zip(out) {
            round_chunk(isa, values, scale, out);
        }
        if !tail.is_empty() {
            let (mut padded, mut rounded) = ([0.0; 32], [I::zeroed(); 32]);
            padded[..tail.len()].copy_from_slice(tail);
            round_chunk(isa, &padded, scale, &mut rounded);
            out_tail.copy_from_slice(&rounded[..tail.len()]);
        }
    })
}

#[inline(always)]
fn round_chunk<S: Isa, I: Integer>(isa: S, values: &[f32; 32], scale: f32, out: &mut [I; 32]) {
    let mut parts = [i32x8::splat(isa, 0); 4];
    for (part, values) in parts.iter_mut().zip(values.as_chunks::<8>().0) {
        *part = nearest(f32x8::load_array_ref(isa, values) * scale);
    }
    let [a, b, c, d] = parts;
    I::store(isa, isa.saturating_narrow_i32x8(a, b), isa.saturating_narrow_i32x8(c, d), out);
}

/// The inner product of equally long `a` and `b`, which wraps around unless it fits in 32 bits.
#[inline(always)]
pub fn dot(a: &[i16], b: &[i8]) -> i32 {
    dispatch!(isa => lanes(isa, a, b).reduce_sum())
}

/// The same with eight `others`, whose lanes are summed together.
#[inline(always)]
pub fn eight_dots(a: &[i16], others: &[&[i8]; 8]) -> [i32; 8] {
    dispatch!(isa => {
        let mut sums = [i32x8::splat(isa, 0); 8];
        match a.split_last_chunk::<16>() {
            None => sums.iter_mut().zip(others).for_each(|(sum, b)| *sum = lanes(isa, a, b)),
            Some((before, last)) => {
                let (chunks, last) = (before.len().div_ceil(16), without_first(isa, last, before.len().wrapping_neg() % 16));
                let mut rows = [&[][..]; 8];
                for i in 0..8 {
                    let row = &others[i][..a.len()];
                    sums[i] = isa.pairwise_dot_product_i16x16(last, isa.shorts_of_bytes(&row[before.len()..].as_chunks().0[0]));
                    rows[i] = &row.as_chunks::<16>().0[..chunks];
                }
                for (at, chunk) in a.as_chunks::<16>().0[..chunks].iter().enumerate() {
                    for i in 0..8 {
                        sums[i] += products(isa, chunk, &rows[i][at]);
                    }
                }
            }
        }
        for left in [4, 2, 1] {
            for i in 0..left {
                sums[i] = sums[2 * i].unzip_low(sums[2 * i + 1]) + sums[2 * i].unzip_high(sums[2 * i + 1]);
            }
        }
        sums[0].into()
    })
}

/// Parts of an inner product.
#[inline(always)]
fn lanes<S: Isa>(isa: S, a: &[i16], b: &[i8]) -> i32x8<S> {
    let (b, mut sums) = (&b[..a.len()], i32x8::splat(isa, 0));
    let (Some(a_last), Some(b_last)) = (a.last_chunk(), b.last_chunk()) else {
        sums[0] = a.iter().zip(b).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum();
        return sums;
    };
    if !a.len().is_multiple_of(16) {
        sums = isa.pairwise_dot_product_i16x16(
            without_first(isa, a_last, 16 - a.len() % 16),
            isa.shorts_of_bytes(b_last),
        );
    }
    let ((a, a_rest), (b, b_rest)) =
        (a.as_chunks::<16>().0.as_chunks::<4>(), b.as_chunks::<16>().0.as_chunks::<4>());
    for (a, b) in a.iter().zip(b) {
        sums += (products(isa, &a[0], &b[0]) + products(isa, &a[1], &b[1]))
            + (products(isa, &a[2], &b[2]) + products(isa, &a[3], &b[3]));
    }
    for (a, b) in a_rest.iter().zip(b_rest) {
        sums += products(isa, a, b);
    }
    sums
}

/// The last chunk of a vector overlaps the one before it by this `count`, so that no value is left for a scalar loop.
#[inline(always)]
fn without_first<S: Isa>(isa: S, values: &[i16; 16], count: usize) -> i16x16<S> {
    let is_kept = i16x16::from_fn(isa, |at| at as i16).simd_ge(count as i16);
    is_kept.select(i16x16::load_array_ref(isa, values), i16x16::splat(isa, 0))
}

#[inline(always)]
fn products<S: Isa>(isa: S, a: &[i16; 16], b: &[i8; 16]) -> i32x8<S> {
    isa.pairwise_dot_product_i16x16(i16x16::load_array_ref(isa, a), isa.shorts_of_bytes(b))
}

/// The sum of at most 131,072 `values`, and the sum of their squares.
pub fn sum_and_squares(values: &[i8]) -> (i32, i32) {
    dispatch!(isa => {
        let (chunks, tail) = values.as_chunks::<16>();
        let (mut sums, mut squares) = (i32x8::splat(isa, 0), i32x8::splat(isa, 0));
        for chunk in chunks {
            let chunk = isa.shorts_of_bytes(chunk);
            sums += isa.pairwise_widening_add_i16x16(chunk);
            squares += isa.pairwise_dot_product_i16x16(chunk, chunk);
        }
        let totals = (sums.reduce_sum(), squares.reduce_sum());
        tail.iter().map(|&v| i32::from(v)).fold(totals, |(sum, squares), v| (sum + v, squares + v * v))
    })
}
