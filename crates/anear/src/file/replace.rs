//! Replacing a file so that a crash leaves the old one or the new.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A temporary file beside the one that it will replace. It is removed if dropped unfinished.
pub(super) struct Replacement {
    temporary: NamedTempFile,
    folder: PathBuf,
    target: PathBuf,
}

impl Replacement {
    pub fn begin(path: &Path) -> io::Result<Self> {
        // Saving through a link replaces what it points to, and keeps that file's permissions.
        let (target, old) = match path.canonicalize() {
            Ok(target) => (target, Some(path.metadata()?)),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let named =
                    path.read_link().map_or(path.to_owned(), |target| path.with_file_name("").join(target));
                (std::path::absolute(named)?, None)
            }
            Err(error) => return Err(error),
        };
        let folder = target.parent().filter(|_| old.as_ref().is_none_or(|old| old.is_file()));
        let folder =
            folder.ok_or_else(|| io::Error::new(ErrorKind::InvalidInput, "not a regular file"))?.to_owned();
        let create = |path: &Path| File::options().write(true).create_new(true).open(path);
        let temporary = tempfile::Builder::new().prefix(".anear-").suffix(".tmp").make_in(&folder, create)?;
        if let Some(old) = old {
            temporary.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self { temporary, folder, target })
    }

    /// Writes the file, syncs it, and renames it into place. Readers of the old file keep it.
    pub fn finish(self, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<()> {
        let mut writer = BufWriter::new(self.temporary.as_file());
        write(&mut writer)?;
        writer.into_inner()?.sync_all()?;
        self.temporary.persist(&self.target)?;
        if cfg!(unix) { File::open(&self.folder)?.sync_all() } else { Ok(()) }
    }
}
