//! Bytes that are the same in memory and on disk, and the named sections that hold them.

mod bytes;
mod ragged;
mod sections;

pub use bytes::{ALIGNMENT, Bytes, BytesMut};
pub use ragged::{Ragged, RaggedView};
pub use sections::Sections;

#[cfg(target_endian = "big")]
compile_error!("anear uses its little-endian files in place, so it needs a little-endian CPU");
