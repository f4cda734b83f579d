//! Product quantisation: the costs of 256 centroids at once, and sums of lookups in such tables.

use fearless_simd::{f32x8, prelude::*};

/// How many centroids a byte can name.
pub const CENTROIDS: usize = 256;

/// One float for each centroid.
pub type PerCentroid = [f32; CENTROIDS];

/// `out = base_scale * base + scale * ⟨vector, centroid⟩`. Returns the least of them.
///
/// `coordinates` holds every centroid's first value, then every second, so no sum crosses a register.
pub fn costs(
    (vector, scale): (&[f32], f32),
    coordinates: &[PerCentroid],
    (base, base_scale): (&PerCentroid, f32),
    out: &mut PerCentroid,
) -> f32 {
    const WAYS: usize = 8;
    dispatch!(isa => {
        let mut least = f32x8::splat(isa, f32::INFINITY);
        for start in (0..CENTROIDS).step_by(8 * WAYS) {
            let mut sums = [least; WAYS];
            for (sum, base) in sums.iter_mut().zip(base[start..][..8 * WAYS].as_chunks().0) {
                *sum = f32x8::load_array_ref(isa, base) * base_scale;
            }
            for (&value, coordinates) in vector.iter().zip(coordinates) {
                for (sum, part) in sums.iter_mut().zip(coordinates[start..][..8 * WAYS].as_chunks().0) {
                    *sum = f32x8::load_array_ref(isa, part).mul_add(scale * value, *sum);
                }
            }
            for (sum, out) in sums.into_iter().zip(out[start..][..8 * WAYS].as_chunks_mut().0) {
                sum.store_array(out);
                least = least.min(sum);
            }
        }
        least.reduce_min()
    })
}

/// The first centroid whose cost is `cost`, or else 0.
pub fn find(costs: &PerCentroid, cost: f32) -> u8 {
    dispatch!(isa => {
        for (at, part) in costs.as_chunks().0.iter().enumerate() {
            let equal = f32x8::load_array_ref(isa, part).simd_eq(cost).to_bitmask();
            if equal != 0 {
                return (at * 8) as u8 + equal.trailing_zeros() as u8;
            }
        }
        0
    })
}

/// The sum of each table's entry for its byte of `code`. Scalar loads do this faster than gathers.
#[inline]
pub fn sum(tables: &[PerCentroid], code: &[u8]) -> f32 {
    let ((tables, tables_tail), (code, tail)) =
        (tables.as_chunks::<4>(), code[..tables.len()].as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (tables, code) in tables.iter().zip(code) {
        for i in 0..4 {
            sums[i] += tables[i][usize::from(code[i])];
        }
    }
    let whole = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    tables_tail.iter().zip(tail).fold(whole, |sum, (table, &byte)| sum + table[usize::from(byte)])
}
