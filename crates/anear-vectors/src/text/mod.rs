//! Text, ranked by BM25.

mod analyser;
mod lists;
mod max_score;
mod recipe;

pub use analyser::{Analyser, Words};
pub use lists::Bm25Lists;
pub use recipe::Bm25;
