//! What a sparse encoder's word comes to.

use anear_kernels::sparse::Value;
use half::{bf16, f16};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Terms {
    Plain,
    Blocked,
    Packed,
}

/// What the range of the stored values is fitted to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fit {
    Nothing,
    Row,
    Term,
    All,
}

/// How sparse rows are stored.
#[derive(Clone, Copy)]
pub struct SparseFormat {
    pub(super) terms: Terms,
    pub(super) value: Value,
    pub(super) fit: Fit,
}

impl SparseFormat {
    pub(super) const BLOCKED: Self = Self { terms: Terms::Blocked, value: Value::F16, fit: Fit::Row };
    pub(super) const PACKED: [(&str, Self); 5] = [
        ("f16", Self::packed(Value::F16, Fit::Row)),
        ("fixed", Self::packed(Value::I8, Fit::All)),
        ("4", Self::packed(Value::U4, Fit::Term)),
        ("8", Self::packed(Value::I8, Fit::Term)),
        ("16", Self::packed(Value::I16, Fit::Term)),
    ];

    /// Plain terms, and values in one range for all rows or in each row's own.
    pub(in crate::encode) fn scalar(value: Value, one_range: bool) -> Self {
        let fit = if value == Value::F32 {
            Fit::Nothing
        } else if one_range {
            Fit::All
        } else {
            Fit::Row
        };
        Self { terms: Terms::Plain, value, fit }
    }

    const fn packed(value: Value, fit: Fit) -> Self {
        Self { terms: Terms::Packed, value, fit }
    }

    /// What the largest magnitude is scaled to, and what is added to a stored value to give a scaled one.
    /// With no negative values, an integer's whole range serves the positive ones.
    pub(super) fn range(self, is_signed: bool) -> (f32, f32) {
        match (self.value, is_signed) {
            (Value::F32 | Value::F16 | Value::Bf16, _) => (32_768.0, 0.0),
            (Value::I16, true) => (32_767.0, 0.0),
            (Value::I16, false) => (65_535.0, 32_768.0),
            (Value::I8, true) => (127.0, 0.0),
            (Value::I8, false) => (255.0, 128.0),
            (Value::U4, true) => (7.0, -8.0),
            (Value::U4, false) => (15.0, 0.0),
        }
    }

    /// Appends `stored`, whole groups of values that are within the type's range.
    pub(super) fn write(self, stored: &[f32], out: &mut Vec<u8>) {
        let all = stored.iter();
        match self.value {
            Value::F32 => out.extend_from_slice(bytemuck::cast_slice(stored)),
            Value::F16 => out.extend(all.flat_map(|&value| f16::from_f32(value).to_le_bytes())),
            Value::Bf16 => out.extend(all.flat_map(|&value| bf16::from_f32(value).to_le_bytes())),
            Value::I16 => out.extend(all.flat_map(|value| (value.round() as i16).to_le_bytes())),
            Value::I8 => out.extend(all.map(|value| (value.round() as i8).cast_unsigned())),
            Value::U4 => {
                out.extend(stored.chunks(2).map(|pair| pair[0].round() as u8 | (pair[1].round() as u8) << 4))
            }
        }
    }
}
