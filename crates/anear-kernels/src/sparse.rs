//! Products of a sparse row with a query that is spread out in a table.
//!
//! A row's entries come in groups of 8, in rising order of their terms. Padding repeats the last term, with
//! the value zero.

use fearless_simd::{f32x8, i32x8, prelude::*, u8x16, u8x32, u16x16, u32x8};
use half::{bf16, f16};

use crate::floats::Element;
use crate::isa::Isa;

/// How many entries a group has.
pub const GROUP: usize = 8;
/// [`unpack`] may read this many bytes past a row's gaps.
pub const OVERREAD: usize = 16;

/// How values are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Value {
    F32,
    F16,
    Bf16,
    I16,
    I8,
    /// From 0 to 15, the low half of each byte first.
    U4,
}

impl Value {
    /// The size of a group's values.
    pub fn group_bytes(self) -> usize {
        [32, 16, 16, 16, 8, 4][self as usize]
    }
}

/// Runs `$body` with `$groups` as an iterator over the groups of `$bytes`, widened.
macro_rules! with_groups {
    ($isa:ident, $value:expr, $bytes:expr, $groups:ident => $body:expr) => {
        with_groups!(@arms $isa, $value, $bytes, $groups, $body, F32 f32 32, F16 f16 16, Bf16 bf16 16, I16 i16 16, I8 i8 8, U4 Nibble 4)
    };
    (@arms $isa:ident, $value:expr, $bytes:expr, $groups:ident, $body:expr, $($name:ident $type:ident $size:literal),+) => {
        match $value {
            $(Value::$name => {
                let $groups = $bytes.as_chunks::<$size>().0.iter().map(#[inline(always)] |bytes| <$type as Widen>::group($isa, bytes));
                $body
            })+
        }
    };
}

trait Widen {
    fn group<S: Isa>(isa: S, bytes: &[u8]) -> f32x8<S>;
}

impl<E: Element> Widen for E {
    #[inline(always)]
    fn group<S: Isa>(isa: S, bytes: &[u8]) -> f32x8<S> {
        E::load(isa, &bytemuck::pod_read_unaligned(bytes))
    }
}

struct Nibble;

impl Widen for Nibble {
    #[inline(always)]
    fn group<S: Isa>(isa: S, bytes: &[u8]) -> f32x8<S> {
        let shifts = i32x8::load_array(isa, [0, 4, 8, 12, 16, 20, 24, 28]);
        isa.cvt_f32_i32x8((i32x8::splat(isa, bytemuck::pod_read_unaligned(bytes)) >> shifts) & 15)
    }
}

/// The sum of `(value + shift) * table[term]`. The table's length is a power of two, and terms wrap around it.
#[inline]
pub fn dot<T: Copy + Into<u32>>(
    table: &[f32],
    terms: &[[T; GROUP]],
    (value, shift): (Value, f32),
    values: &[u8],
) -> f32 {
    dispatch!(isa => with_groups!(isa, value, values, groups => {
        let mut sum = f32x8::splat(isa, 0.0);
        for (values, terms) in groups.zip(terms) {
            sum = (values + shift).mul_add(look_up(isa, table, terms), sum);
        }
        sum.reduce_sum()
    }))
}

/// Appends `value + shift` for each of `values`.
pub fn widen((value, shift): (Value, f32), values: &[u8], out: &mut Vec<f32>) {
    dispatch!(isa => with_groups!(isa, value, values, groups => for values in groups {
        out.extend_from_slice((values + shift).as_slice());
    }))
}

#[inline(always)]
fn look_up<S: Isa, T: Copy + Into<u32>>(isa: S, table: &[f32], terms: &[T; GROUP]) -> f32x8<S> {
    let mask = table.len() - 1;
    let table = &table[..=mask];
    f32x8::from_fn(
        isa,
        #[inline(always)]
        |at| table[terms[at].into() as usize & mask],
    )
}

/// A cache line of 16 entries: the terms, then the bits of the values as `f16`.
pub type Block = [[u16; 16]; 2];

/// What [`dot`] gives for entries in blocks.
#[inline]
pub fn blocked_dot(table: &[f32], blocks: &[Block]) -> f32 {
    dispatch!(isa => {
        let mut sum = f32x8::splat(isa, 0.0);
        for [terms, values] in blocks {
            for (terms, values) in terms.as_chunks().0.iter().zip(values.as_chunks::<GROUP>().0) {
                sum = f16::load(isa, bytemuck::cast_ref(values)).mul_add(look_up(isa, table, terms), sum);
            }
        }
        sum.reduce_sum()
    })
}

/// JumpDot: the product with a short query, whose terms each meet the one block that could hold them.
#[inline]
pub fn jump_dot(terms: &[u32], weights: &[f32], blocks: &[Block]) -> f32 {
    dispatch!(isa => {
        let (mut sum, mut blocks) = (f32x8::splat(isa, 0.0), blocks);
        for (&term, &weight) in terms.iter().zip(weights) {
            while let [[held, _], rest @ ..] = blocks && u32::from(held[15]) < term {
                blocks = rest;
            }
            let Some([held, values]) = blocks.first() else { break };
            let found = u16x16::load_array_ref(isa, held).simd_eq(term as u16).select(u16x16::load_array_ref(isa, values), u16x16::splat(isa, 0));
            let (low, high) = found.split();
            sum = f16::load(isa, &bytemuck::cast(<[u16; GROUP]>::from(low | high))).mul_add(weight, sum);
        }
        sum.reduce_sum()
    })
}

/// Appends a byte for each group with the bits of its widest gap, and then the gaps at those widths.
pub fn pack(terms: &[[u32; GROUP]], out: &mut Vec<u8>) {
    let (widths, mut before) = (out.len(), 0);
    out.resize(widths + terms.len(), 0);
    for (at, terms) in terms.iter().enumerate() {
        let gaps = terms.map(|term| term - std::mem::replace(&mut before, term));
        let width = u32::BITS - gaps.iter().fold(0, |all, gap| all | gap).leading_zeros();
        out[widths + at] = width as u8;
        let (mut bits, mut held) = (0u64, 0);
        for gap in gaps {
            (bits, held) = (bits | u64::from(gap) << held, held + width);
            while held >= 8 {
                out.push(bits as u8);
                (bits, held) = (bits >> 8, held - 8);
            }
        }
    }
}

/// For each width up to 16, the bytes that hold each gap, and how far it is shifted within them.
static SPREADS: [([u8; 32], [u32; GROUP]); 17] = {
    let (mut spreads, mut at) = ([([0; 32], [0; GROUP]); 17], 0);
    while at < 17 * 32 {
        let (width, gap, byte) = (at / 32, at % 32 / 4, at % 4);
        spreads[width].0[at % 32] = ((gap * width / 8 + byte) % 16) as u8;
        spreads[width].1[gap] = (gap * width % 8) as u32;
        at += 1;
    }
    spreads
};

/// Reads as many groups as `terms` has room for, from what [`pack`] wrote. Any bytes give some terms.
#[inline]
pub fn unpack(bytes: &[u8], terms: &mut [[u32; GROUP]]) {
    let (widths, mut gaps) = bytes.split_at(terms.len().min(bytes.len()));
    dispatch!(isa => {
        let mut before = u32x8::splat(isa, 0);
        for (terms, &width) in terms.iter_mut().zip(widths) {
            let Some(first) = gaps.first_chunk::<OVERREAD>() else { return };
            let mut sums = match SPREADS.get(usize::from(width)) {
                Some((places, shifts)) => {
                    let bytes = u8x32::block_splat(u8x16::load_array_ref(isa, first));
                    let words: u32x8<_> = bytes.swizzle_dyn_within_blocks(u8x32::load_array_ref(isa, places)).bitcast();
                    (words >> u32x8::load_array_ref(isa, shifts)) & ((1 << width) - 1)
                }
                None => u32x8::load_array(isa, wide_gaps(gaps, width.min(32).into())),
            };
            let zeros = u32x8::splat(isa, 0);
            sums += zeros.slide_within_blocks::<3>(sums);
            sums += zeros.slide_within_blocks::<2>(sums);
            sums += zeros.slide::<4>(last_of_each_half(isa, sums));
            (sums + before).store_array(terms);
            let lasts = last_of_each_half(isa, sums).split().1;
            before += lasts.combine(lasts);
            gaps = gaps.get(usize::from(width)..).unwrap_or_default();
        }
    })
}

#[inline(always)]
fn last_of_each_half<S: Isa>(isa: S, values: u32x8<S>) -> u32x8<S> {
    values
        .bitcast::<u8x32<S>>()
        .swizzle_dyn_within_blocks(u32x8::splat(isa, 0x0f0e_0d0c).bitcast::<u8x32<S>>())
        .bitcast()
}

#[cold]
fn wide_gaps(bytes: &[u8], width: usize) -> [u32; GROUP] {
    std::array::from_fn(|at| {
        let word = bytes
            .get(at * width / 8..)
            .and_then(<[u8]>::first_chunk)
            .map_or(0, |word| u64::from_le_bytes(*word));
        (word >> (at * width % 8) & ((1 << width) - 1)) as u32
    })
}
