//! A byte matrix times a 7-bit vector: a quarter of the memory that floats would read.

use fearless_simd::{i8x32, i32x8, prelude::*, u8x32};

use crate::isa::Quads;

/// Outputs come in groups of this many.
pub const GROUP: usize = 32;
/// The bound on an input's magnitude.
pub const MAX_INPUT: i8 = 63;
/// The bound on a weight's magnitude, under which the products of [`INPUT_STEP`] inputs sum within 16 bits.
pub const MAX_WEIGHT: i8 = 31;
/// Inputs are padded to a multiple of this many.
pub const INPUT_STEP: usize = 16;

/// Where the weight from `input` to `output` stands in a matrix of so many padded `inputs`.
pub fn position(inputs: usize, input: usize, output: usize) -> usize {
    output / GROUP * GROUP * inputs + input / 4 * 4 * GROUP + output % GROUP * 4 + input % 4
}

/// `out = weights × (input + 64)`, with `weights` laid out by [`position`].
pub fn project_raised(weights: &[i8], input: &[i8], out: &mut [f32]) {
    dispatch!(isa => Quads::with(isa, #[inline(always)] |by| {
        let quads: &[[u8; 4]] = bytemuck::cast_slice(input);
        let lines = weights.as_chunks::<32>().0.as_chunks::<4>().0;
        for (out, lines) in out.as_chunks_mut::<GROUP>().0.iter_mut().zip(lines.chunks_exact(quads.len())) {
            let mut sums = [i32x8::splat(isa, 0); 4];
            for (lines, quads) in lines.as_chunks::<4>().0.iter().zip(quads.as_chunks::<4>().0) {
                let mut shorts = [i32x8::splat(isa, 0); 4];
                for (line, quad) in lines.iter().zip(quads) {
                    let raised = i32x8::splat(isa, i32::from_ne_bytes(*quad)).bitcast::<u8x32<_>>() + 64;
                    for i in 0..4 {
                        shorts[i] = by.add(shorts[i], raised, i8x32::load_array_ref(isa, &line[i]));
                    }
                }
                for i in 0..4 {
                    sums[i] += by.totals(shorts[i]);
                }
            }
            for (out, sums) in out.as_chunks_mut::<8>().0.iter_mut().zip(sums) {
                isa.cvt_f32_i32x8(sums).store_array(out);
            }
        }
    }))
}
