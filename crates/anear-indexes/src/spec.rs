//! The string that names a composition.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use anear_vectors::encode::Encoding;
use anear_vectors::words::{self, Table, Word};
use anear_vectors::{Error, Result};

use crate::StructureRecipe;
use crate::flat::FlatRecipe;
use crate::fused::FusedRecipe;

const MAX_STAGES: usize = 16;

const STRUCTURES: &Table<Arc<dyn StructureRecipe>> =
    &[("flat", |_| Ok(Arc::new(FlatRecipe))), ("fused", |word| Ok(Arc::new(FusedRecipe::read(word)?)))];

/// A structure over a first stage, then any stages that rescore: `fused/i8 > residual/i8`.
#[derive(Clone)]
pub struct Spec {
    pub(crate) structure: Arc<dyn StructureRecipe>,
    pub(crate) first: Encoding,
    pub(crate) rescoring: Vec<Encoding>,
}

impl FromStr for Spec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let stages = words::parse(text)?;
        if let Some(extra) = stages.get(MAX_STAGES) {
            return Err(extra[0].error(format_args!("a spec may have at most {MAX_STAGES} stages")));
        }
        let (head, first) = (&stages[0][0], &stages[0][1..]);
        let structure = head.clone().resolve("a structure", STRUCTURES)?;
        let lacks_encoder = || head.error(format_args!("an encoder must follow, as in {}/f16", head.name));
        let encoding = |words: &[Word]| {
            let (encoder, transforms) = words.split_last().ok_or_else(lacks_encoder)?;
            Encoding::from_words(transforms, encoder)
        };
        let spec = Self {
            structure,
            first: encoding(first)?,
            rescoring: stages[1..].iter().map(|words| encoding(words)).collect::<Result<_>>()?,
        };
        if spec.first.residual {
            return Err(first[0].error("residual needs an earlier stage, as in flat/i8 > residual/i8"));
        }
        Ok(spec)
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.structure, self.first)?;
        self.rescoring.iter().try_for_each(|stage| write!(formatter, " > {stage}"))
    }
}

impl fmt::Debug for Spec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
