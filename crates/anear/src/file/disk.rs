//! Every write and sync of a save goes through here, so that tests can record them and make them fail.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};

pub(crate) trait Disk {
    /// Writes all of `bytes`. If it fails, it may have written some.
    fn write(&self, file: &File, offset: u64, bytes: &[u8]) -> io::Result<()>;

    /// Makes durable what was written to a file, or named in a folder.
    fn sync(&self, file: &File) -> io::Result<()>;
}

pub(crate) struct Real;

impl Disk for Real {
    fn write(&self, mut file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(bytes)
    }

    fn sync(&self, file: &File) -> io::Result<()> {
        file.sync_all()
    }
}
