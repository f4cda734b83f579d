//! Multi-vector rows: any number of dense tokens each, ranked by MaxSim.
//!
//! A row's cost is the sum, over the query's tokens, of the least cost that any of its own has.

mod batch;
mod input;
mod max_sim;
mod rows;

pub(crate) use self::rows::usual_tokens;
pub(crate) use batch::Batch;
pub use input::MultiVectors;
pub(crate) use max_sim::{Decoding, MaxSim, TokenCosts, by_reading};
pub use rows::{Documents, Flattened, Pooled, Tokens, mean};

/// The cost of a row with no tokens, which is never a hit.
pub const NO_TOKENS: f32 = f32::MAX;
