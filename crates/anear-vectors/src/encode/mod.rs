//! Encoders: the ways to store a vector.
//!
//! To add one, write a file beside this one with a [`Recipe`], an [`Encoder`] and a [`Scorer`], and add
//! its word to the table here; from another crate, call [`register`]. Every structure and every stage of a cascade can then use it.

mod binary;
mod codes;
mod encoding;
mod exact;
mod float32;
mod grid;
mod mapped;
mod multi;
mod normed;
mod pq;
mod scaled;
mod seam;
mod sparse;
mod stage;
mod whole;

use std::sync::Arc;

pub use self::codes::{Codes, Head};
pub use self::encoding::Encoding;
pub use self::exact::{exact_word, keeps_exactly};
pub use self::grid::BOUND;
pub use self::multi::TokenCodes;
use self::scaled::ScaledRecipe;
pub use self::seam::{Encoder, Offsets, Recipe, Scorer, TokenScorer, Training};
pub use self::sparse::SparseFormat;
pub use self::stage::{Basis, Carried, DenseCodes, Encoded, Labelled, Shape, Stage};
use crate::Result;
use crate::text::Bm25;
use crate::words::{Lexicon, Reader};

static ENCODERS: Lexicon<Arc<dyn Recipe>> = Lexicon::new(
    "an encoder",
    &[
        ("f32", |_| Ok(Arc::new(float32::Float32Recipe))),
        ("f16", |_| Ok(ScaledRecipe::<half::f16>::per_row("f16"))),
        ("bf16", |_| Ok(ScaledRecipe::<half::bf16>::per_row("bf16"))),
        ("fixed", scaled::fixed),
        ("i8", |_| Ok(ScaledRecipe::<i8>::per_row("i8"))),
        ("i4", |_| Ok(Arc::new(grid::GridRecipe::I4))),
        ("rabitq", |word| Ok(Arc::new(grid::GridRecipe::rabitq(word)?))),
        ("pq", pq::read),
        ("bytes", |_| Ok(Arc::new(whole::WholeRecipe))),
        ("binary", |_| Ok(Arc::new(binary::BinaryRecipe))),
        ("blocked", sparse::SparseRecipe::blocked),
        ("packed", sparse::SparseRecipe::packed),
        ("bm25", Bm25::read),
    ],
);

/// Makes `name` a word of every spec that this process reads, those in files included.
pub fn register(name: &'static str, read: Reader<Arc<dyn Recipe>>) -> Result<()> {
    ENCODERS.add(name, read)
}
