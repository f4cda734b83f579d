//! Files that have no name, and so are gone however their process ends.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::store::BytesMut;
use crate::{Error, Result};

/// Where large temporary files belong, since `/tmp` is often held in memory.
const LARGE_FILES: &str = "/var/tmp";

/// A new one, and what errors call it.
pub(crate) fn create() -> Result<(File, PathBuf)> {
    let within = |folder: &Path| {
        let name = PathBuf::from(format!(
            "a temporary file in {} (set TMPDIR for another folder)",
            folder.display()
        ));
        let file = tempfile::tempfile_in(folder).map_err(Error::io(&name))?;
        Ok((file, name))
    };
    let is_chosen = std::env::var_os("TMPDIR").is_some() || !cfg!(target_os = "linux");
    let usual = (!is_chosen).then(|| within(LARGE_FILES.as_ref()).ok()).flatten();
    usual.map_or_else(|| within(&std::env::temp_dir()), Ok)
}

/// Lengthens a new `file` to `len` zeros. The disk gives them their room now, since a write through a mapping cannot report that it is full.
fn reserve(mut file: &File, len: usize) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, len as u64).is_ok() {
        return Ok(());
    }
    io::copy(&mut io::Read::take(io::repeat(0), len as u64), &mut file).map(drop)
}

/// `len` zeros in a temporary file, of which the system keeps in memory only what it has room for.
pub(crate) fn spilled(len: usize) -> Result<BytesMut> {
    mapped(len).map(|(_, bytes)| bytes)
}

/// The same, after the file and what errors call it.
pub(crate) fn mapped(len: usize) -> Result<((File, PathBuf), BytesMut)> {
    let (file, name) = create()?;
    let bytes = reserve(&file, len).and_then(|()| BytesMut::map(&file)).map_err(Error::io(&name))?;
    Ok(((file, name), bytes))
}
