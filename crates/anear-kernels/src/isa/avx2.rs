//! AVX2.

use std::arch::x86_64::*;

use bytemuck::cast;
use fearless_simd::{Avx2, kernel};

use super::*;

impl Isa for Avx2 {
    #[inline(always)]
    fn byte_products(self, unsigned: u8x32<Self>, signed: i8x32<Self>) -> i16x16<Self> {
        kernel!(
            #[inline(always)]
            fn run(_isa: Avx2, unsigned: __m256i, signed: __m256i) -> __m256i {
                _mm256_maddubs_epi16(unsigned, signed)
            }
        );
        run(self, unsigned.into(), signed.into()).simd_into(self)
    }

    #[inline(always)]
    fn look_up(self, table: &[u8; 16], indices: u8x32<Self>) -> u8x32<Self> {
        kernel!(
            #[inline(always)]
            fn run(_isa: Avx2, table: __m128i, indices: __m256i) -> __m256i {
                _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(table), indices)
            }
        );
        run(self, cast(*table), indices.into()).simd_into(self)
    }

    /// Sixteen shuffles. Each gives zero where an index has its top bit, and bits 4 to 6 choose among the rest.
    #[inline(always)]
    fn look_up_bytes(self, table: &[u8; 256], indices: u8x32<Self>) -> u8x32<Self> {
        kernel!(
            #[inline(always)]
            fn choose(_isa: Avx2, clear: __m256i, set: __m256i, top_bits: __m256i) -> __m256i {
                _mm256_blendv_epi8(clear, set, top_bits)
            }
        );
        let (parts, flipped) = (table.as_chunks::<16>().0, indices ^ 128);
        let mut found = [indices; 8];
        for (at, found) in found.iter_mut().enumerate() {
            *found = self.look_up(&parts[at], indices) | self.look_up(&parts[at + 8], flipped);
        }
        for (shift, left) in [(3, 4), (2, 2), (1, 1)] {
            let bit: u8x32<Self> = (indices.bitcast::<i16x16<Self>>() << shift).bitcast();
            for at in 0..left {
                found[at] =
                    choose(self, found[2 * at].into(), found[2 * at + 1].into(), bit.into()).simd_into(self);
            }
        }
        found[0]
    }

    #[inline(always)]
    fn floats_of_halves(self, values: &[f16; 8]) -> f32x8<Self> {
        kernel!(
            #[inline(always)]
            fn run(_isa: Avx2, values: __m128i) -> __m256 {
                _mm256_cvtph_ps(values)
            }
        );
        run(self, cast(*values)).simd_into(self)
    }

    #[inline(always)]
    fn floats_of_bytes(self, values: &[i8; 8]) -> f32x8<Self> {
        kernel!(
            #[inline(always)]
            fn run(_isa: Avx2, values: i64) -> __m256 {
                _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(values)))
            }
        );
        run(self, cast(*values)).simd_into(self)
    }

    #[inline(always)]
    fn shorts_of_bytes(self, values: &[i8; 16]) -> i16x16<Self> {
        kernel!(
            #[inline(always)]
            fn run(_isa: Avx2, values: __m128i) -> __m256i {
                _mm256_cvtepi8_epi16(values)
            }
        );
        run(self, cast(*values)).simd_into(self)
    }
}
