//! The types that files store numbers in, and those that they are read as.

use anear_kernels::vectorized;
use half::{bf16, f16};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stored {
    F16,
    Bf16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
}

impl Stored {
    /// The float of so many `bytes`.
    pub fn float(bytes: u64) -> Option<Self> {
        [Self::F16, Self::F32, Self::F64].into_iter().find(|stored| stored.size() as u64 == bytes)
    }

    /// The integer of so many `bytes`.
    pub fn integer(bytes: u64, is_signed: bool) -> Option<Self> {
        let all = if is_signed {
            [Self::I8, Self::I16, Self::I32, Self::I64]
        } else {
            [Self::U8, Self::U16, Self::U32, Self::U64]
        };
        all.into_iter().find(|stored| stored.size() as u64 == bytes)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::F16 | Self::Bf16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// Fills `out` with the first values of `bytes`.
    pub fn convert<T: Number>(self, bytes: &[u8], is_big_endian: bool, out: &mut [T]) {
        macro_rules! each {
            ($type:ty, $convert:expr) => {{
                let pairs = out.iter_mut().zip(bytes.as_chunks().0);
                if is_big_endian {
                    pairs.for_each(|(out, &bytes)| *out = $convert(<$type>::from_be_bytes(bytes).into()));
                } else {
                    pairs.for_each(|(out, &bytes)| *out = $convert(<$type>::from_le_bytes(bytes).into()));
                }
            }};
        }
        vectorized(
            #[inline(always)]
            || match self {
                Self::F16 => each!(f16, |value: f16| T::from_single(half_to_single(value))),
                Self::Bf16 => each!(bf16, T::from_single),
                Self::F32 => each!(f32, T::from_single),
                Self::F64 => each!(f64, T::from_double),
                Self::I8 => each!(i8, T::from_small),
                Self::I16 => each!(i16, T::from_small),
                Self::I32 => each!(i32, T::from_small),
                Self::U8 => each!(u8, T::from_small),
                Self::U16 => each!(u16, T::from_small),
                Self::U32 => each!(u32, T::from_double),
                Self::I64 => each!(i64, T::from_large),
                Self::U64 => each!(u64, T::from_large),
            },
        );
    }
}

/// Unlike `half`'s own, this has no branch, so that a loop of it is vectorised.
#[inline(always)]
fn half_to_single(value: f16) -> f32 {
    let bits = u32::from(value.to_bits());
    let magnitude = f32::from_bits((bits & 0x7fff) << 13) * f32::from_bits((127 + 112) << 23);
    f32::from_bits(
        magnitude.to_bits() | (bits & 0x8000) << 16 | if value.is_finite() { 0 } else { 0xff << 23 },
    )
}

/// What values are read as, whatever their type in the file.
pub(crate) trait Number: bytemuck::Pod + Send {
    fn from_double(value: f64) -> Self;

    #[inline(always)]
    fn from_single(value: f32) -> Self {
        Self::from_double(value.into())
    }

    #[inline(always)]
    fn from_small(value: i32) -> Self {
        Self::from_double(value.into())
    }

    fn from_large(value: i128) -> Self {
        Self::from_double(value as f64)
    }
}

impl Number for f32 {
    #[inline(always)]
    fn from_double(value: f64) -> Self {
        value as f32
    }
}

impl Number for f64 {
    fn from_double(value: f64) -> Self {
        value
    }
}

/// The bits of a byte, with or without a sign.
impl Number for u8 {
    fn from_double(value: f64) -> Self {
        Self::from_small(value as i32)
    }

    #[inline(always)]
    fn from_small(value: i32) -> Self {
        value as u8
    }
}

/// For a term or a row. What is neither becomes the largest, which no shape allows.
impl Number for u32 {
    fn from_double(value: f64) -> Self {
        if f64::from(value as u32) == value { value as u32 } else { u32::MAX }
    }

    #[inline(always)]
    fn from_small(value: i32) -> Self {
        value.max(-1).cast_unsigned()
    }
}

/// For ids. What is not a whole number is then past their limit.
impl Number for i128 {
    fn from_double(value: f64) -> Self {
        if value.fract() == 0.0 { value as i128 } else { i128::MAX }
    }

    fn from_large(value: i128) -> Self {
        value
    }
}
