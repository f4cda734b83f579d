//! Encoders of sparse rows: a way to store the terms, and a way to store the values.
//!
//! The scalar words keep each term in 2 bytes, or in 4 if there are more than 65,536. A row is its terms and then
//! its values. `packed` keeps the values first, and then the terms as gaps. `blocked` alternates 16 of each.

mod codes;
mod format;
mod scorer;

use std::fmt;
use std::sync::Arc;

pub(super) use self::codes::SparseCodes;
pub use self::format::SparseFormat;
use super::Recipe;
use crate::Result;
use crate::words::Word;

/// A word that serves only sparse rows.
pub(super) struct SparseRecipe {
    word: String,
    format: SparseFormat,
}

impl SparseRecipe {
    pub fn blocked(_: &mut Word) -> Result<Arc<dyn Recipe>> {
        Ok(Arc::new(Self { word: "blocked".into(), format: SparseFormat::BLOCKED }))
    }

    pub fn packed(word: &mut Word) -> Result<Arc<dyn Recipe>> {
        let values = word.one_of("values", &SparseFormat::PACKED.map(|(name, _)| name))?.unwrap_or("f16");
        let format = SparseFormat::PACKED
            .iter()
            .find(|(name, _)| *name == values)
            .unwrap_or(&SparseFormat::PACKED[0])
            .1;
        Ok(Arc::new(Self { word: format!("packed(values={values})"), format }))
    }
}

impl fmt::Display for SparseRecipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.word)
    }
}

impl Recipe for SparseRecipe {
    fn serves(&self, kind: crate::Kind) -> bool {
        kind == crate::Kind::Sparse
    }

    fn sparse(&self) -> Option<SparseFormat> {
        Some(self.format)
    }
}
