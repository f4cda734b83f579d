//! What brought each row, or each of its tokens, to length 1 under cosine, so that `get` can undo it.

use anear_vectors::Runs;
use anear_vectors::store::{Bytes, Sections};

use crate::Result;

/// None if all are 1; `f32` if that holds them; and otherwise `f64`.
#[derive(Clone)]
pub(crate) struct Factors {
    narrow: Bytes,
    wide: Bytes,
    /// Which of them each row has, if they are those of tokens.
    runs: Option<Runs>,
}

impl Factors {
    pub fn new(factors: &[f64], runs: Option<&Runs>) -> Self {
        let factors = if factors.iter().all(|&factor| factor == 1.0) { &[] } else { factors };
        let narrow: Vec<f32> = factors.iter().map(|&factor| factor as f32).collect();
        let (narrow, wide) = if narrow.iter().all(|factor| factor.is_normal()) {
            (&narrow[..], &[][..])
        } else {
            (&[][..], factors)
        };
        Self {
            narrow: Bytes::copy_of(narrow),
            wide: Bytes::copy_of(wide),
            runs: runs.filter(|_| !factors.is_empty()).cloned(),
        }
    }

    pub fn load(sections: &Sections, rows: usize) -> Result<Self> {
        let runs = Some(sections.folder("tokens"))
            .filter(|tokens| !tokens.is_empty())
            .map(|tokens| Runs::load_counted(&tokens, rows))
            .transpose()?;
        Ok(Self { narrow: sections.records("f32", 4)?, wide: sections.records("f64", 8)?, runs })
    }

    pub fn save(&self) -> Sections {
        Sections::default().with("f32", self.narrow.clone()).with("f64", self.wide.clone()).with_folder(
            "tokens",
            self.runs.iter().fold(Sections::default(), |none, runs| runs.save_in(none)),
        )
    }

    /// That of a `row`, or of one `token` of it.
    pub fn get(&self, row: u32, token: usize) -> f64 {
        let at = self.runs.as_ref().map_or(row as usize, |runs| runs.get(row as usize).start + token);
        let narrow = bytemuck::cast_slice::<u8, f32>(&self.narrow).get(at).map(|&factor| factor.into());
        narrow.or_else(|| bytemuck::cast_slice(&self.wide).get(at).copied()).unwrap_or(1.0)
    }
}
