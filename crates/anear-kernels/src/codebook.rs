//! Product quantisation: the costs of all `N` centroids at once, and sums of lookups in such tables.

use fearless_simd::{f32x8, prelude::*};

/// `out = base_scale * base + scale * ⟨vector, centroid⟩`. Returns the least of them. `N` is 16 or 256.
///
/// `coordinates` holds every centroid's first value, then every second, so no sum crosses a register.
#[inline]
pub fn costs<const N: usize>(
    (vector, scale): (&[f32], f32),
    coordinates: &[[f32; N]],
    (base, base_scale): (&[f32; N], f32),
    out: &mut [f32; N],
) -> f32 {
    const WAYS: usize = 8;
    dispatch!(isa => {
        let (mut least, span) = (f32x8::splat(isa, f32::INFINITY), N.min(8 * WAYS));
        for start in (0..N).step_by(span) {
            let mut sums = [least; WAYS];
            for (sum, base) in sums.iter_mut().zip(base[start..][..span].as_chunks().0) {
                *sum = f32x8::load_array_ref(isa, base) * base_scale;
            }
            for (&value, coordinates) in vector.iter().zip(coordinates) {
                for (sum, part) in sums.iter_mut().zip(coordinates[start..][..span].as_chunks().0) {
                    *sum = f32x8::load_array_ref(isa, part).mul_add(scale * value, *sum);
                }
            }
            for (sum, out) in sums.into_iter().zip(out[start..][..span].as_chunks_mut().0) {
                sum.store_array(out);
                least = least.min(sum);
            }
        }
        least.reduce_min()
    })
}

/// The first centroid whose cost is `cost`, or else 0.
#[inline]
pub fn find<const N: usize>(costs: &[f32; N], cost: f32) -> u8 {
    dispatch!(isa => {
        // Going through all of them spares a branch that cannot be predicted.
        let (mut first, mut numbers) = (f32x8::splat(isa, N as f32), f32x8::from_fn(isa, |at| at as f32));
        for part in costs.as_chunks().0 {
            first = first.min(f32x8::load_array_ref(isa, part).simd_eq(cost).select(numbers, first));
            numbers += 8.0;
        }
        (first.reduce_min() as usize % N) as u8
    })
}

/// The sum of each table's entry for its byte of `code`, or for its half of a byte if `N` is 16.
/// Scalar loads do this faster than gathers.
#[inline]
pub fn sum<const N: usize>(tables: &[[f32; N]], code: &[u8]) -> f32 {
    let mut sums = [0.0; 4];
    let words = code.as_chunks::<4>().0.iter().map(|word| u32::from_le_bytes(*word) as usize);
    for (tables, word) in tables.chunks_exact(32 / N.ilog2() as usize).zip(words) {
        for (at, table) in tables.iter().enumerate() {
            sums[at % 4] += table[(word >> (at * N.ilog2() as usize)) % N];
        }
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}
