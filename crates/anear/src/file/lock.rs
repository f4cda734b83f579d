//! One writer at a time. Readers take no lock.

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

/// Another writer is waited for this long.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(5);

/// The file at a path, locked until this is dropped.
pub(super) struct Lock {
    pub file: File,
    /// Whether it is open for writing, and no other name would see it change.
    pub can_append: bool,
}

impl Lock {
    /// `None` if there is no such file. It fails with [`ErrorKind::WouldBlock`] if another writer keeps it.
    pub fn take(path: &Path) -> io::Result<Option<Self>> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            let (file, is_writable) = match File::options().read(true).write(true).open(path) {
                Ok(file) => (file, true),
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                Err(_) => (File::open(path)?, false),
            };
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => std::thread::sleep(PAUSE),
                Err(TryLockError::Error(error)) => return Err(error),
                Ok(()) => {
                    let (held, named) = (identity(&file.metadata()?), path.metadata().ok());
                    let lock = Self { file, can_append: is_writable && held.2 == 1 };
                    // The writer before may have renamed another file into its place.
                    if named.is_some_and(|named| identity(&named) == held) {
                        return Ok(Some(lock));
                    }
                }
            }
        }
        Err(ErrorKind::WouldBlock.into())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing would not do, since a child that was forked meanwhile shares the lock.
        _ = self.file.unlock();
    }
}

/// A file's device, its number there, and how many names it has.
#[cfg(unix)]
fn identity(file: &Metadata) -> (u64, u64, u64) {
    use std::os::unix::fs::MetadataExt;
    (file.dev(), file.ino(), file.nlink())
}

#[cfg(not(unix))]
fn identity(file: &Metadata) -> (Option<std::time::SystemTime>, u64, u64) {
    (file.modified().ok(), file.len(), 1)
}
