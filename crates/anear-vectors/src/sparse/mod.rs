//! Sparse vectors: as users give them, and as rows whose terms are numbered by falling frequency.

mod hashed;
mod input;
mod matrix;
pub(crate) mod means;
pub(crate) mod scan;
mod table;
mod vocabulary;

pub use hashed::Hashed;
pub use input::SparseVectors;
pub use matrix::SparseMatrix;
pub use table::SparseTable;
pub use vocabulary::{Term, Vocabulary};
