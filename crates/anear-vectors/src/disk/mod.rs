//! What does not fit in memory: stages that stay on disk, and the temporary files of a build.

mod arranged;
mod cache;
mod extent;
mod pages;
#[cfg(target_os = "linux")]
mod ring;
mod spool;
mod stage;
mod temporary;

pub use self::arranged::Arranged;
pub use self::extent::{DiskFile, Extent, PAGE_BYTES};
pub use self::pages::{Pages, Reads, Record};
pub use self::spool::{Spool, Value};
pub use self::stage::OnDisk;
pub(crate) use self::temporary::spilled;
