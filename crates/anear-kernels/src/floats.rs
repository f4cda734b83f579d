//! Float arithmetic on one vector at a time. Paired slices must be equally long.

use bytemuck::Pod;
use fearless_simd::{f32x8, i16x8, i32x8, prelude::*};
use half::{bf16, f16};

use crate::isa::Isa;

/// A stored value that widens to `f32`.
pub trait Element: Pod {
    #[doc(hidden)]
    fn load<S: Isa>(isa: S, values: &[Self; 8]) -> f32x8<S>;
    #[doc(hidden)]
    fn widen(self) -> f32;
}

macro_rules! element {
    ($type:ty, $load:path) => {
        impl Element for $type {
            #[inline(always)]
            fn load<S: Isa>(isa: S, values: &[Self; 8]) -> f32x8<S> {
                $load(isa, values)
            }

            #[inline(always)]
            fn widen(self) -> f32 {
                self.into()
            }
        }
    };
}

element!(f32, f32x8::load_array_ref);
element!(f16, Isa::floats_of_halves);
element!(i8, Isa::floats_of_bytes);
element!(i16, floats_of_shorts);
element!(bf16, floats_of_high_halves);

#[inline(always)]
fn floats_of_shorts<S: Isa>(isa: S, values: &[i16; 8]) -> f32x8<S> {
    let (low, high) = isa.widen_i16x8(i16x8::load_array_ref(isa, values));
    isa.cvt_f32_i32x8(isa.combine_i32x4(low, high))
}

#[inline(always)]
fn floats_of_high_halves<S: Isa>(isa: S, values: &[bf16; 8]) -> f32x8<S> {
    let (low, high) = isa.widen_i16x8(i16x8::load_array(isa, bytemuck::cast(*values)));
    (isa.combine_i32x4(low, high) << 16).bitcast()
}

/// The inner product of `a` and `b`.
#[inline(always)]
pub fn dot<E: Element>(a: &[f32], b: &[E]) -> f32 {
    dispatch!(isa => sum_of_products::<_, _, false>(isa, a, b))
}

/// The squared Euclidean distance, taken from differences so that a shared offset costs no precision.
#[inline(always)]
pub fn squared_distance<E: Element>(a: &[f32], b: &[E]) -> f32 {
    dispatch!(isa => sum_of_products::<_, _, true>(isa, a, b))
}

#[inline(always)]
fn sum_of_products<S: Isa, E: Element, const DIFFERENCES: bool>(isa: S, a: &[f32], b: &[E]) -> f32 {
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<8>(), b[..a.len()].as_chunks::<8>());
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [f32x8::splat(isa, 0.0); 4];
    for (a, b) in a.iter().zip(b) {
        for i in 0..4 {
            sums[i] = add_product::<S, E, DIFFERENCES>(isa, sums[i], &a[i], &b[i]);
        }
    }
    let mut sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (a, b) in a_rest.iter().zip(b_rest) {
        sum = add_product::<S, E, DIFFERENCES>(isa, sum, a, b);
    }
    let mut sum = sum.reduce_sum();
    for (a, b) in a_tail.iter().zip(b_tail) {
        sum += if DIFFERENCES { (a - b.widen()).powi(2) } else { a * b.widen() };
    }
    sum
}

#[inline(always)]
fn add_product<S: Isa, E: Element, const DIFFERENCES: bool>(
    isa: S,
    sum: f32x8<S>,
    a: &[f32; 8],
    b: &[E; 8],
) -> f32x8<S> {
    let (a, b) = (f32::load(isa, a), E::load(isa, b));
    if DIFFERENCES { (a - b).mul_add(a - b, sum) } else { a.mul_add(b, sum) }
}

/// The squared distance of `point` from the sum of two vectors, each of which is a step times some bytes.
pub fn squared_distance_from_sum(point: &[f32], (a_step, a): (f32, &[i8]), (b_step, b): (f32, &[i8])) -> f32 {
    dispatch!(isa => {
        let ((values, tail), a, b) = (point.as_chunks::<8>(), a[..point.len()].as_chunks::<8>(), b[..point.len()].as_chunks::<8>());
        let mut sums = [f32x8::splat(isa, 0.0); 2];
        for ((values, a), b) in values.iter().zip(a.0).zip(b.0) {
            let rest = i8::load(isa, b).mul_add(-b_step, i8::load(isa, a).mul_add(-a_step, f32::load(isa, values)));
            // Two sums take turns, so that neither waits for its last addition.
            sums = [sums[1], rest.mul_add(rest, sums[0])];
        }
        let rests = tail.iter().zip(a.1).zip(b.1).map(|((value, &a), &b)| value - a_step * a.widen() - b_step * b.widen());
        rests.fold((sums[0] + sums[1]).reduce_sum(), |sum, rest| sum + rest * rest)
    })
}

/// `sums += scale * values`
pub fn add_scaled<E: Element>(sums: &mut [f32], scale: f32, values: &[E]) {
    dispatch!(isa => {
        let (values, tail) = values[..sums.len()].as_chunks::<8>();
        let (sums, sums_tail) = sums.as_chunks_mut::<8>();
        for (sum, value) in sums.iter_mut().zip(values) {
            E::load(isa, value).mul_add(scale, f32::load(isa, sum)).store_array(sum);
        }
        for (sum, value) in sums_tail.iter_mut().zip(tail) {
            *sum += scale * value.widen();
        }
    })
}

/// `sums += scale * values + offsets`
pub fn add_affine<E: Element>(sums: &mut [f32], scale: f32, values: &[E], offsets: &[f32]) {
    dispatch!(isa => {
        let (values, tail) = values[..sums.len()].as_chunks::<8>();
        let (offsets, offsets_tail) = offsets[..sums.len()].as_chunks::<8>();
        let (sums, sums_tail) = sums.as_chunks_mut::<8>();
        for ((sum, value), offset) in sums.iter_mut().zip(values).zip(offsets) {
            E::load(isa, value).mul_add(scale, f32::load(isa, sum) + f32::load(isa, offset)).store_array(sum);
        }
        for ((sum, value), offset) in sums_tail.iter_mut().zip(tail).zip(offsets_tail) {
            *sum = scale * value.widen() + (*sum + offset);
        }
    })
}

/// `out = scale * values`
pub fn scale(values: &[f32], scale: f32, out: &mut [f32]) {
    dispatch!(_isa => for (out, value) in out.iter_mut().zip(values) {
        *out = scale * value;
    })
}

/// `out = a - scale * b`
pub fn subtract(a: &[f32], scale: f32, b: &[f32], out: &mut [f32]) {
    dispatch!(_isa => for ((out, a), b) in out.iter_mut().zip(a).zip(b) {
        *out = a - scale * b;
    })
}

/// The largest absolute value; NaN if any value is.
pub fn largest_magnitude(values: &[f32]) -> f32 {
    // Without their sign, floats order as their bits do, and NaN comes last.
    dispatch!(isa => {
        let (chunks, tail) = values.as_chunks::<8>();
        let mut largest = i32x8::splat(isa, 0);
        for chunk in chunks {
            largest = largest.max(f32::load(isa, chunk).bitcast::<i32x8<_>>() & i32::MAX);
        }
        let largest = tail.iter().fold(largest.reduce_max().cast_unsigned(), |m, v| m.max(v.abs().to_bits()));
        f32::from_bits(largest)
    })
}
