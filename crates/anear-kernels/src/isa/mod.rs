//! The few operations that `fearless_simd` lacks: a portable default, and an instruction where one exists.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;

use fearless_simd::{Fallback, f32x8, i8x32, i8x64, i16x16, i16x32, i32x8, i32x16, prelude::*, u8x32, u8x64};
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

    /// Whether one instruction does [`add_dots`](Self::add_dots).
    #[inline(always)]
    fn has_dots(self) -> bool {
        false
    }

    /// Adds each four products to their lane.
    #[inline(always)]
    fn add_dots(self, sums: i32x8<Self>, unsigned: u8x32<Self>, signed: i8x32<Self>) -> i32x8<Self> {
        sums + self.pairwise_widening_add_i16x16(self.byte_products(unsigned, signed))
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

/// Sums products of bytes by fours. Unless one instruction does that, the two halves of a lane each sum two of them, in
/// 16 bits that may wrap.
#[derive(Clone, Copy)]
pub(crate) struct Quads<S> {
    isa: S,
    has_dots: bool,
}

impl<S: Isa> Quads<S> {
    /// Runs `body`, which is compiled once for each way that the instruction set may have.
    #[inline(always)]
    pub fn with<R>(isa: S, mut body: impl FnMut(Self) -> R) -> R {
        if isa.has_dots() { body(Self { isa, has_dots: true }) } else { body(Self { isa, has_dots: false }) }
    }

    /// Callers keep `unsigned` below 128.
    #[inline(always)]
    pub fn add(self, sums: i32x8<S>, unsigned: u8x32<S>, signed: i8x32<S>) -> i32x8<S> {
        match self.has_dots {
            true => self.isa.add_dots(sums, unsigned, signed),
            false => (sums.bitcast::<i16x16<S>>() + self.isa.byte_products(unsigned, signed)).bitcast(),
        }
    }

    #[inline(always)]
    pub fn add_wide(self, sums: i32x16<S>, unsigned: u8x64<S>, signed: i8x64<S>) -> i32x16<S> {
        let isa = self.isa;
        if !self.has_dots {
            return (sums.bitcast::<i16x32<S>>() + isa.wide_byte_products(unsigned, signed)).bitcast();
        }
        let (sums, unsigned, signed) =
            (isa.split_i32x16(sums), isa.split_u8x64(unsigned), isa.split_i8x64(signed));
        isa.combine_i32x8(self.add(sums.0, unsigned.0, signed.0), self.add(sums.1, unsigned.1, signed.1))
    }

    /// Each lane's sum. If a half has wrapped, only the low 16 bits are right.
    #[inline(always)]
    pub fn totals(self, sums: i32x8<S>) -> i32x8<S> {
        if self.has_dots { sums } else { self.isa.pairwise_widening_add_i16x16(sums.bitcast()) }
    }

    /// The low 16 bits of each lane's sum, in its high half.
    #[inline(always)]
    pub fn raised_totals(self, sums: i32x16<S>) -> i32x16<S> {
        if self.has_dots { sums << 16 } else { sums + (sums << 16) }
    }
}
