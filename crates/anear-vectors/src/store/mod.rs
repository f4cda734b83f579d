//! Bytes that are the same in memory and on disk, and the named sections that hold them.

mod bytes;
mod extent;
mod ragged;
#[cfg(target_os = "linux")]
mod ring;
mod runs;
mod sections;
pub(crate) mod temporary;

pub use bytes::{ALIGNMENT, Bytes, BytesMut};
pub use extent::{DiskFile, Extent, PAGE_BYTES};
pub(crate) use extent::{Page, RUN_PAGES};
pub use ragged::{Ragged, RaggedView};
pub use runs::{Runs, RunsView};
pub use sections::Sections;

#[cfg(target_endian = "big")]
compile_error!("anear uses its little-endian files in place, so it needs a little-endian CPU");
