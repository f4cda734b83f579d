//! NEON, with its dot products where the CPU has them.

use std::arch::aarch64::*;

use bytemuck::cast;
use fearless_simd::{Neon, kernel};

use super::*;
use crate::level::{Level, Token};

/// Its intrinsic is not stable yet.
#[inline(always)]
#[allow(unsafe_code)]
fn sdot(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: only `Quads` gets here, and only on a CPU that has the instruction. It touches nothing but its registers.
    unsafe {
        std::arch::asm!(".arch_extension dotprod", "sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b, options(nomem, nostack, preserves_flags));
    }
    sums
}

impl Isa for Neon {
    #[inline(always)]
    fn has_dots(self) -> bool {
        matches!(Level::current().0, Token::Neon(_, true))
    }

    #[inline(always)]
    fn add_dots(self, sums: i32x8<Self>, unsigned: u8x32<Self>, signed: i8x32<Self>) -> i32x8<Self> {
        let (sums, a, b) =
            (self.split_i32x8(sums), self.split_i8x32(unsigned.bitcast()), self.split_i8x32(signed));
        self.combine_i32x4(
            sdot(sums.0.into(), a.0.into(), b.0.into()).simd_into(self),
            sdot(sums.1.into(), a.1.into(), b.1.into()).simd_into(self),
        )
    }

    #[inline(always)]
    fn look_up(self, table: &[u8; 16], indices: u8x32<Self>) -> u8x32<Self> {
        kernel!(
            #[inline(always)]
            fn run(_isa: Neon, table: uint8x16_t, indices: [uint8x16_t; 2]) -> [uint8x16_t; 2] {
                [vqtbl1q_u8(table, indices[0]), vqtbl1q_u8(table, indices[1])]
            }
        );
        u8x32::load_array(self, cast(run(self, cast(*table), cast(<[u8; 32]>::from(indices)))))
    }

    /// Four lookups of 64 bytes. Each leaves what is there where an index is past its table.
    #[inline(always)]
    fn look_up_bytes(self, table: &[u8; 256], indices: u8x32<Self>) -> u8x32<Self> {
        kernel!(
            #[inline(always)]
            fn run(_isa: Neon, tables: [uint8x16x4_t; 4], indices: uint8x16_t) -> uint8x16_t {
                let mut found = vqtbl4q_u8(tables[0], indices);
                for part in 1..4 {
                    found = vqtbx4q_u8(
                        found,
                        tables[usize::from(part)],
                        vsubq_u8(indices, vdupq_n_u8(64 * part)),
                    );
                }
                found
            }
        );
        let (tables, (low, high)) = (cast(*table), self.split_u8x32(indices));
        self.combine_u8x16(
            run(self, tables, low.into()).simd_into(self),
            run(self, tables, high.into()).simd_into(self),
        )
    }

    #[inline(always)]
    fn floats_of_halves(self, values: &[f16; 8]) -> f32x8<Self> {
        kernel!(
            #[inline(always)]
            fn run(_isa: Neon, bits: [uint16x4_t; 2]) -> [float32x4_t; 2] {
                [vcvt_f32_f16(vreinterpret_f16_u16(bits[0])), vcvt_f32_f16(vreinterpret_f16_u16(bits[1]))]
            }
        );
        f32x8::load_array(self, cast(run(self, cast(*values))))
    }

    #[inline(always)]
    fn floats_of_bytes(self, values: &[i8; 8]) -> f32x8<Self> {
        kernel!(
            #[inline(always)]
            fn run(_isa: Neon, values: int8x8_t) -> [float32x4_t; 2] {
                let shorts = vmovl_s8(values);
                [vcvtq_f32_s32(vmovl_s16(vget_low_s16(shorts))), vcvtq_f32_s32(vmovl_high_s16(shorts))]
            }
        );
        f32x8::load_array(self, cast(run(self, cast(*values))))
    }

    #[inline(always)]
    fn shorts_of_bytes(self, values: &[i8; 16]) -> i16x16<Self> {
        kernel!(
            #[inline(always)]
            fn run(_isa: Neon, values: int8x16_t) -> [int16x8_t; 2] {
                [vmovl_s8(vget_low_s8(values)), vmovl_high_s8(values)]
            }
        );
        i16x16::load_array(self, cast(run(self, cast(*values))))
    }
}
