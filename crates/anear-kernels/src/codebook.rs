//! Product quantisation: the costs of all `N` centroids at once, and sums of lookups in such tables.

use fearless_simd::{f32x8, prelude::*, u16x16};

use crate::integers::nearest;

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

/// Tables of 256 entries in a byte each, which stay in the first-level cache where floats would not.
#[derive(Debug, Default)]
pub struct Floors {
    tables: Vec<[u8; 256]>,
    step: f32,
    least: f32,
}

impl Floors {
    /// Takes a multiple of four `tables`, with the least entry of each.
    pub fn round(&mut self, tables: &[[f32; 256]], leasts: &[f32]) {
        self.tables.resize(tables.len(), [0; 256]);
        dispatch!(isa => {
            let mut widest = f32x8::splat(isa, 0.0);
            for (table, &least) in tables.iter().zip(leasts) {
                let mut most = [f32x8::splat(isa, least); 4];
                for parts in table.as_chunks::<8>().0.as_chunks::<4>().0 {
                    for i in 0..4 {
                        most[i] = most[i].max(f32x8::load_array_ref(isa, &parts[i]));
                    }
                }
                widest = widest.max(most[0].max(most[1]).max(most[2].max(most[3])) - least);
            }
            self.step = (widest.reduce_max() / 255.0).max(f32::MIN_POSITIVE);
            // Rounding to nearest adds at most half a step to each entry, and float sums far less.
            self.least = leasts.iter().sum::<f32>() - 0.51 * self.step * tables.len() as f32;
            let scale = self.step.recip();
            for ((table, &least), out) in tables.iter().zip(leasts).zip(&mut self.tables) {
                for (parts, out) in table.as_chunks::<8>().0.as_chunks::<4>().0.iter().zip(out.as_chunks_mut().0) {
                    let mut halves = [u16x16::splat(isa, 0); 2];
                    for i in 0..2 {
                        let low = nearest((f32x8::load_array_ref(isa, &parts[2 * i]) - least) * scale);
                        let high = nearest((f32x8::load_array_ref(isa, &parts[2 * i + 1]) - least) * scale);
                        halves[i] = isa.saturating_narrow_i32x8(low, high).bitcast();
                    }
                    isa.saturating_narrow_u16x16(halves[0], halves[1]).store_array(out);
                }
            }
        })
    }

    /// A bound a little below what [`sum`] gives.
    #[inline]
    pub fn below_sum(&self, code: &[u8]) -> f32 {
        let ((tables, last_tables), (words, last)) = (self.tables.as_chunks::<8>(), code.as_chunks::<8>());
        let four = |tables: &[[u8; 256]], word: &[u8]| {
            let entry = |at: usize| u32::from(tables[at][usize::from(word[at])]);
            (entry(0) + entry(1)) + (entry(2) + entry(3))
        };
        let mut sum = if last.len() >= 4 && last_tables.len() >= 4 { four(last_tables, last) } else { 0 };
        for (tables, word) in tables.iter().zip(words) {
            let (low, high) = (u32::from_le_bytes([word[0], word[1], word[2], word[3]]), &word[4..]);
            sum += four(tables, &low.to_le_bytes()) + four(&tables[4..], high);
        }
        self.least + self.step * sum as f32
    }
}
