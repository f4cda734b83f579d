//! What brought each row to length 1 under cosine, so that `get` can undo it.

use anear_vectors::store::{Bytes, Sections};

use crate::Result;

/// None if all are 1; `f32` if that holds them; and otherwise `f64`.
#[derive(Clone)]
pub(crate) struct Factors {
    narrow: Bytes,
    wide: Bytes,
}

impl Factors {
    pub fn new(factors: &[f64]) -> Self {
        let factors = if factors.iter().all(|&factor| factor == 1.0) { &[] } else { factors };
        let narrow: Vec<f32> = factors.iter().map(|&factor| factor as f32).collect();
        let (narrow, wide) = if narrow.iter().all(|factor| factor.is_normal()) {
            (&narrow[..], &[][..])
        } else {
            (&[][..], factors)
        };
        Self { narrow: Bytes::copy_of(narrow), wide: Bytes::copy_of(wide) }
    }

    pub fn load(sections: &Sections) -> Result<Self> {
        Ok(Self { narrow: sections.records("f32", 4)?, wide: sections.records("f64", 8)? })
    }

    pub fn save(&self) -> Sections {
        Sections::default().with("f32", self.narrow.clone()).with("f64", self.wide.clone())
    }

    pub fn get(&self, row: u32) -> f64 {
        let narrow =
            bytemuck::cast_slice::<u8, f32>(&self.narrow).get(row as usize).map(|&factor| factor.into());
        narrow.or_else(|| bytemuck::cast_slice(&self.wide).get(row as usize).copied()).unwrap_or(1.0)
    }
}
