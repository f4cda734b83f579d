//! AVX-512, with its permutes of bytes.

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
        let (codes, tables) = (u8x64::load_array(self, cast(*lines)), u8x64::load_array(self, cast(*tables)));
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
