//! The fast Walsh–Hadamard transform.

use fearless_simd::{f32x8, prelude::*};

/// Transforms `values` in place, and keeps their length. They number a power of two, at least 8.
pub fn transform(values: &mut [f32]) {
    dispatch!(isa => {
        let scale = (values.len() as f32).sqrt().recip();
        let chunks = values.as_chunks_mut::<8>().0;
        for chunk in chunks.iter_mut() {
            // Three rounds of sums and differences of neighbours, each of which also moves a bit of the index.
            let mut lanes = f32x8::load_array_ref(isa, chunk) * scale;
            for _ in 0..3 {
                let (even, odd) = lanes.deinterleave(lanes);
                lanes = odd.mul_add(f32x8::load_array(isa, [1.0, 1.0, 1.0, 1.0, -1.0, -1.0, -1.0, -1.0]), even);
            }
            lanes.store_array(chunk);
        }
        let mut stride = 1;
        while stride < chunks.len() {
            for pair in chunks.chunks_exact_mut(2 * stride) {
                let (low, high) = pair.split_at_mut(stride);
                mix(low.as_flattened_mut(), high.as_flattened_mut(), 1.0);
            }
            stride *= 2;
        }
    })
}

/// Replaces the two halves of `values` with their sum and their difference, and keeps their length.
pub fn butterfly(values: &mut [f32]) {
    let (low, high) = values.split_at_mut(values.len() / 2);
    dispatch!(_isa => mix(low, high, std::f32::consts::FRAC_1_SQRT_2))
}

#[inline(always)]
fn mix(low: &mut [f32], high: &mut [f32], scale: f32) {
    for (low, high) in low.iter_mut().zip(high) {
        (*low, *high) = ((*low + *high) * scale, (*low - *high) * scale);
    }
}
