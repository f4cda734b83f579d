//! Replacing a file so that a crash leaves the old one or the new.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::disk::Disk;

/// The one name of the regular file that a save to `path` writes, which need not exist yet. Saving through a link
/// replaces what it points to.
pub(super) fn target(path: &Path) -> io::Result<PathBuf> {
    let not_regular = || io::Error::new(ErrorKind::InvalidInput, "not a regular file");
    match path.canonicalize() {
        Ok(target) => Some(target).filter(|target| target.is_file()).ok_or_else(not_regular),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let named = std::path::absolute(
                path.read_link().map_or(path.to_owned(), |target| path.with_file_name("").join(target)),
            )?;
            let is_folder = named
                .as_os_str()
                .as_encoded_bytes()
                .last()
                .is_some_and(|&last| std::path::is_separator(last.into()));
            let (folder, name) =
                named.parent().zip(named.file_name()).filter(|_| !is_folder).ok_or_else(not_regular)?;
            Ok(folder.canonicalize()?.join(name))
        }
        Err(error) => Err(error),
    }
}

/// A temporary file beside the one that it will replace. It is removed if dropped unfinished.
pub(super) struct Replacement {
    temporary: NamedTempFile,
    target: PathBuf,
}

impl Replacement {
    /// It takes the permissions of the [`target`], if that exists.
    pub fn begin(target: &Path) -> io::Result<Self> {
        let create = |path: &Path| File::options().write(true).create_new(true).open(path);
        let temporary = tempfile::Builder::new()
            .prefix(".anear-")
            .suffix(".tmp")
            .make_in(target.with_file_name(""), create)?;
        if let Ok(old) = target.metadata() {
            temporary.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self { temporary, target: target.to_owned() })
    }

    pub fn file(&self) -> &File {
        self.temporary.as_file()
    }

    /// Renames the file, which must have been synced, into place. Readers of the old file keep it.
    pub fn finish(self, disk: &dyn Disk) -> io::Result<()> {
        self.temporary.persist(&self.target)?;
        if cfg!(unix) { disk.sync(&File::open(self.target.with_file_name(""))?) } else { Ok(()) }
    }
}
