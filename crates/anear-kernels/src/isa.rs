//! The few operations that `fearless_simd` lacks: a portable default, and an instruction where one exists.

use fearless_simd::{Fallback, f32x8, i8x32, i8x64, i16x16, i16x32, prelude::*, u8x32, u8x64};
use half::f16;

/// An instruction set, with the extra operations that the kernels need.
pub trait Isa: Simd {
    /// Sums of adjacent products. Callers keep `unsigned` below 128, so that no sum overflows.
    #[inline(always)]
    fn byte_products(self, unsigned: u8x32<Self>, signed: i8x32<Self>) -> i16x16<Self> {
        self.pairwise_dot_product_i8x32(unsigned.bitcast(), signed)
    }

    /// Likewise for twice as many.
    #[inline(always)]
    fn wide_byte_products(self, unsigned: u8x64<Self>, signed: i8x64<Self>) -> i16x32<Self> {
        let ((a, b), (c, d)) = (self.split_u8x64(unsigned), self.split_i8x64(signed));
        self.combine_i16x16(self.byte_products(a, c), self.byte_products(b, d))
    }

    /// For each byte of two `lines`, the sum of its line's two `tables` at its low and its high half.
    #[inline(always)]
    fn look_up_halves(self, lines: &[[u8; 32]; 2], tables: &[[[u8; 16]; 2]; 2]) -> u8x64<Self> {
        let look_up = crate::fast_scan::look_up;
        self.combine_u8x32(look_up(self, &lines[0], &tables[0]), look_up(self, &lines[1], &tables[1]))
    }

    /// Looks each index, which is below 16, up in `table`.
    #[inline(always)]
    fn look_up(self, table: &[u8; 16], indices: u8x32<Self>) -> u8x32<Self> {
        u8x32::from_fn(self, |i| table[usize::from(indices[i] & 15)])
    }

    /// Looks each byte up in `table`.
    #[inline(always)]
    fn look_up_bytes(self, table: &[u8; 256], indices: u8x32<Self>) -> u8x32<Self> {
        u8x32::from_fn(self, |i| table[usize::from(indices[i])])
    }

    #[inline(always)]
    fn floats_of_halves(self, values: &[f16; 8]) -> f32x8<Self> {
        f32x8::from_fn(self, |i| values[i].to_f32_const())
    }

    #[inline(always)]
    fn floats_of_bytes(self, values: &[i8; 8]) -> f32x8<Self> {
        f32x8::from_fn(self, |i| f32::from(values[i]))
    }

    #[inline(always)]
    fn shorts_of_bytes(self, values: &[i8; 16]) -> i16x16<Self> {
        i16x16::from_fn(self, |i| i16::from(values[i]))
    }
}

impl Isa for Fallback {}

#[cfg(target_arch = "x86_64")]
mod avx2 {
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
                    found[at] = choose(self, found[2 * at].into(), found[2 * at + 1].into(), bit.into())
                        .simd_into(self);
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
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use bytemuck::cast;
    use fearless_simd::{Avx512, kernel, u16x32};

    use super::*;

    impl Isa for Avx512 {
        #[inline(always)]
        fn wide_byte_products(self, unsigned: u8x64<Self>, signed: i8x64<Self>) -> i16x32<Self> {
            kernel!(
                #[inline(always)]
                fn run(_isa: Avx512, unsigned: __m512i, signed: __m512i) -> __m512i {
                    _mm512_maddubs_epi16(unsigned, signed)
                }
            );
            run(self, unsigned.into(), signed.into()).simd_into(self)
        }

        /// All four tables fill one register.
        #[inline(always)]
        fn look_up_halves(self, lines: &[[u8; 32]; 2], tables: &[[[u8; 16]; 2]; 2]) -> u8x64<Self> {
            let (codes, tables) =
                (u8x64::load_array(self, cast(*lines)), u8x64::load_array(self, cast(*tables)));
            let shifted: u8x64<Self> = (codes.bitcast::<u16x32<Self>>() >> 4).bitcast();
            let starts = u8x64::load_array(self, cast([[0u8; 32], [32; 32]]));
            self.swizzle_dyn_u8x64(tables, codes & 15 | starts)
                + self.swizzle_dyn_u8x64(tables, shifted & 15 | (starts | 16))
        }

        #[inline(always)]
        fn look_up_bytes(self, table: &[u8; 256], indices: u8x32<Self>) -> u8x32<Self> {
            kernel!(
                #[inline(always)]
                fn run(_isa: Avx512, table: [__m512i; 4], indices: __m256i) -> __m256i {
                    let wide = _mm512_zextsi256_si512(indices);
                    let low = _mm512_castsi512_si256(_mm512_permutex2var_epi8(table[0], wide, table[1]));
                    let high = _mm512_castsi512_si256(_mm512_permutex2var_epi8(table[2], wide, table[3]));
                    _mm256_blendv_epi8(low, high, indices)
                }
            );
            let parts = table.as_chunks().0;
            run(
                self,
                [
                    u8x64::load_array_ref(self, &parts[0]).into(),
                    u8x64::load_array_ref(self, &parts[1]).into(),
                    u8x64::load_array_ref(self, &parts[2]).into(),
                    u8x64::load_array_ref(self, &parts[3]).into(),
                ],
                indices.into(),
            )
            .simd_into(self)
        }
    }
}
