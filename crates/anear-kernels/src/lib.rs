//! The arithmetic under anear.
//!
//! Each kernel has one generic body, compiled for every [`Level`] and chosen at run time. Integer
//! kernels give the same result at every level; float kernels differ only by fused rounding.

#[macro_use]
mod level;
mod isa;
mod prefetch;

pub mod codebook;
pub mod fast_scan;
pub mod floats;
pub mod hadamard;
pub mod hamming;
pub mod integers;
pub mod keys;
pub mod matrix;
pub mod packed;
pub mod products;
pub mod projection;
pub mod signs;
pub mod sparse;
pub mod tokens;
pub mod totals;

#[cfg(test)]
mod tests;

pub use level::{Level, vectorized};
pub use prefetch::{prefetch, prefetch_ends};
