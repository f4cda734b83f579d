//! FastScan: sums of lookups in tables of 16 or 256 entries, for 32 rows at once.
//!
//! A block holds the first byte of each of its rows' codes, then the second, and so on. Two floats for each
//! row may follow: all the steps, then all the biases.

use std::ops::Range;

use fearless_simd::{f32x8, prelude::*, u8x16, u8x32, u16x16, u16x32};

use crate::integers::nearest;
use crate::isa::Isa;
use crate::prefetch;

/// How many rows a block holds.
pub const BLOCK_ROWS: usize = 32;

/// A byte's lookups add within a byte, and this many such sums within 16 bits.
const LINES_PER_SUM: usize = 256;
const LOOKAHEAD_BYTES: usize = 1536;

/// Where a row's byte lies in a line. Even bytes hold the first 16 rows, so that splitting 16-bit lanes puts
/// the sums in order.
#[inline(always)]
pub fn byte_of(slot: usize) -> usize {
    slot % 16 * 2 + slot / 16
}

/// What a row's cost has besides its lookups.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms<'a> {
    /// Shared by all rows.
    pub base: f32,
    /// One for each row, in whole blocks; or none.
    pub offsets: &'a [f32],
    /// If blocks end in steps and biases, the cost gains `pull * bias`, and the step multiplies the lookups.
    pub pull: Option<f32>,
    /// Added to the lookups.
    pub shift: f32,
}

/// A query's tables of `N` entries: one for each byte of a code if `N` is 256, and if it is 16 one for the low
/// half of each byte and one for the high.
#[derive(Debug, Default)]
pub struct Tables<const N: usize> {
    entries: Vec<u8>,
    step: f32,
    least: f32,
    leasts: Vec<f32>,
}

impl<const N: usize> Tables<N> {
    const PER_LINE: usize = if N == 16 { 2 } else { 1 };

    /// Takes `tables` for an even number of bytes, each entry to within 1/254 of the widest table's range.
    pub fn round(&mut self, tables: &[[f32; N]]) {
        self.entries.resize(tables.len() * N, 0);
        self.leasts.resize(tables.len(), 0.0);
        dispatch!(isa => {
            let mut widest = f32x8::splat(isa, 0.0);
            for (table, least) in tables.iter().zip(&mut self.leasts) {
                let (mut low, mut high) = ([f32x8::splat(isa, table[0]); 2], [f32x8::splat(isa, table[0]); 2]);
                for parts in table.as_chunks::<8>().0.as_chunks::<2>().0 {
                    for i in 0..2 {
                        let part = f32x8::load_array_ref(isa, &parts[i]);
                        (low[i], high[i]) = (low[i].min(part), high[i].max(part));
                    }
                }
                *least = low[0].min(low[1]).reduce_min();
                widest = widest.max(high[0].max(high[1]) - *least);
            }
            self.step = (widest.reduce_max() / (255 / Self::PER_LINE) as f32).max(f32::MIN_POSITIVE);
            self.least = self.leasts.iter().sum();
            let (scale, runs) = (self.step.recip(), tables.as_flattened().as_chunks::<16>().0.as_chunks::<2>().0);
            for (at, (out, runs)) in self.entries.as_chunks_mut().0.iter_mut().zip(runs).enumerate() {
                let first = rounded(isa, &runs[0], self.leasts[32 * at / N], scale);
                let second = rounded(isa, &runs[1], self.leasts[(32 * at + 16) / N], scale);
                isa.saturating_narrow_u16x16(first, second).store_array(out);
            }
        })
    }

    /// Calls `offer` with each of `rows` whose cost is within `cutoff`. It returns the new cutoff.
    #[inline]
    pub fn scan(
        &self,
        blocks: &[u8],
        rows: Range<usize>,
        terms: &Terms,
        mut cutoff: f32,
        mut offer: impl FnMut(usize, f32) -> f32,
    ) {
        let lines = self.entries.len() / (N * Self::PER_LINE);
        let size = (lines + if terms.pull.is_some() { 2 * size_of::<f32>() } else { 0 }) * BLOCK_ROWS;
        let numbers = rows.start / BLOCK_ROWS..rows.end.div_ceil(BLOCK_ROWS);
        let blocks = &blocks[..numbers.end * size];
        dispatch!(wide isa => for number in numbers {
            let (first, rest) = (number * BLOCK_ROWS, &blocks[number * size..]);
            let sums = self.sums(isa, rest);
            let factors = &rest[lines * BLOCK_ROWS..size];
            prefetch(rest.get(LOOKAHEAD_BYTES + lines * BLOCK_ROWS..LOOKAHEAD_BYTES + size).unwrap_or_default());
            let (mut costs, mut within) = ([0.0; BLOCK_ROWS], 0u64);
            for (at, sums) in sums.into_iter().enumerate() {
                let mut cost = sums.mul_add(self.step, self.least + terms.shift);
                if let Some(pull) = terms.pull {
                    let factors: &[[f32; 8]] = bytemuck::cast_slice(factors);
                    cost = cost.mul_add(f32x8::load_array_ref(isa, &factors[at]), f32x8::load_array_ref(isa, &factors[4 + at]) * pull);
                }
                if let Some(offsets) = terms.offsets.get(first + at * 8..first + at * 8 + 8) {
                    cost += f32x8::from_slice(isa, offsets);
                }
                cost += terms.base;
                cost.store_slice(&mut costs[at * 8..][..8]);
                within |= cost.simd_le(cutoff).to_bitmask() << (at * 8);
            }
            within &= (u64::MAX << rows.start.saturating_sub(first)) & !(u64::MAX << (rows.end - first).min(BLOCK_ROWS));
            while within != 0 {
                let slot = within.trailing_zeros() as usize % BLOCK_ROWS;
                if costs[slot] <= cutoff {
                    cutoff = offer(first + slot, costs[slot]);
                }
                within &= within - 1;
            }
        })
    }

    /// The sums of the block at the start of `blocks`.
    #[inline(always)]
    fn sums<S: Isa>(&self, isa: S, blocks: &[u8]) -> [f32x8<S>; 4] {
        let mut totals = [f32x8::splat(isa, 0.0); 4];
        for (part, entries) in self.entries.chunks(LINES_PER_SUM * N * Self::PER_LINE).enumerate() {
            let rest = &blocks[part * LINES_PER_SUM * BLOCK_ROWS..];
            let lines = rest.as_chunks::<BLOCK_ROWS>().0.as_chunks::<2>().0;
            let (mut both, mut odd) = (u16x32::splat(isa, 0), u16x32::splat(isa, 0));
            for (lines, entries) in lines.iter().zip(entries.chunks_exact(2 * N * Self::PER_LINE)) {
                crate::prefetch::past(lines, LOOKAHEAD_BYTES);
                let found = if N == 16 {
                    isa.look_up_halves(lines, &entries.as_chunks().0.as_chunks().0.as_chunks().0[0])
                } else {
                    let tables = entries.as_chunks().0;
                    isa.combine_u8x32(
                        isa.look_up_bytes(&tables[0], u8x32::load_array_ref(isa, &lines[0])),
                        isa.look_up_bytes(&tables[1], u8x32::load_array_ref(isa, &lines[1])),
                    )
                };
                let sums: u16x32<S> = found.bitcast();
                both += sums;
                odd += sums >> 8;
            }
            let (both, odd) = (isa.split_u16x32(both), isa.split_u16x32(odd));
            let (both, odd) = (both.0 + both.1, odd.0 + odd.1);
            for (total, sums) in totals.iter_mut().zip(in_order(isa, both, odd)) {
                *total += sums;
            }
        }
        totals
    }
}

#[inline(always)]
fn rounded<S: Isa>(isa: S, entries: &[f32; 16], least: f32, scale: f32) -> u16x16<S> {
    let (low, high) = (f32x8::from_slice(isa, &entries[..8]), f32x8::from_slice(isa, &entries[8..]));
    isa.saturating_narrow_i32x8(nearest((low - least) * scale), nearest((high - least) * scale)).bitcast()
}

/// Each byte's two lookups, added.
#[inline(always)]
pub(crate) fn look_up<S: Isa>(isa: S, line: &[u8; BLOCK_ROWS], [low, high]: &[[u8; 16]; 2]) -> u8x32<S> {
    let codes = u8x32::load_array_ref(isa, line);
    let shifted: u8x32<S> = (codes.bitcast::<u16x16<S>>() >> 4).bitcast();
    isa.look_up(low, codes & 15) + isa.look_up(high, shifted & 15)
}

/// Each row's sum, from wrapping sums of whole 16-bit lanes and sums of their `odd` bytes.
#[inline(always)]
pub(crate) fn in_order<S: Isa>(isa: S, both: u16x16<S>, odd: u16x16<S>) -> [f32x8<S>; 4] {
    let ((a, b), (c, d)) = (isa.widen_u16x16(both - (odd << 8)), isa.widen_u16x16(odd));
    let mut out = [f32x8::splat(isa, 0.0); 4];
    for (out, part) in out.iter_mut().zip([a, b, c, d]) {
        *out = isa.cvt_f32_i32x8(part.bitcast());
    }
    out
}

/// Writes the first bytes of 32 `codes` as the `lines` of a block.
#[inline]
pub fn interleave(codes: &[&[u8]; BLOCK_ROWS], lines: &mut [[u8; BLOCK_ROWS]]) {
    let (whole, rest) = lines.as_chunks_mut::<16>();
    for (at, line) in (16 * whole.len()..).zip(rest) {
        codes.iter().enumerate().for_each(|(slot, code)| line[byte_of(slot)] = code[at]);
    }
    dispatch!(isa => for (at, lines) in whole.iter_mut().enumerate() {
        for half in 0..2 {
            let mut square = [u8x16::splat(isa, 0); 16];
            for (place, bytes) in square.iter_mut().enumerate() {
                *bytes = u8x16::from_slice(isa, &codes[place % 2 * 16 + 8 * half + place / 2][16 * at..][..16]);
            }
            // Four perfect shuffles transpose it.
            for _ in 0..4 {
                let before = square;
                for pair in 0..8 {
                    (square[2 * pair], square[2 * pair + 1]) = (before[pair].zip_low(before[pair + 8]), before[pair].zip_high(before[pair + 8]));
                }
            }
            for (line, bytes) in lines.iter_mut().zip(square) {
                bytes.store_slice(&mut line[16 * half..][..16]);
            }
        }
    })
}
