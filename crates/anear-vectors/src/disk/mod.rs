//! What does not fit in memory: stages that stay on disk, and the temporary files of a build.

mod arranged;
mod cache;
mod pages;
mod spool;
mod stage;

pub use self::arranged::Arranged;
pub use self::pages::{Pages, Reads, Record};
pub use self::spool::{Spool, Value};
pub use self::stage::OnDisk;
