//! Saving: by appending to the file that an index came from, or else by replacing the file.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use anear_vectors::ensure;

use super::disk::Disk;
use super::layout::{Image, MAGIC, Root};
use super::lock::Lock;
use super::replace::{self, Replacement};
use super::{Contents, Origin, Origins, read};
use crate::{Error, Result};

/// A save that would leave more of the file dead writes it anew.
const MOST_DEAD: f64 = 0.2;

/// Saves to `path`, or with none to the last of `origins`, which it keeps up to date.
pub(crate) fn save(
    path: Option<&Path>,
    contents: &Contents,
    origins: &mut Origins,
    disk: &dyn Disk,
) -> Result<()> {
    let named = path.or(origins.own.as_deref()).map(Path::to_owned);
    let named =
        named.ok_or_else(|| Error::Invalid("this index has no file yet, so save needs a path".into()))?;
    let failed = Error::io(&named);
    let target = replace::target(&named).map_err(failed)?;
    let lock = Lock::take(&target).map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock => conflict(&named, "another writer is saving to it"),
        _ => failed(error),
    })?;
    let mut ours = origins.seen.get_mut(&target);
    if let (Some(lock), Some(ours)) = (&lock, &mut ours) {
        let found = Root::of(&read::start(&lock.file).map_err(failed)?).ok();
        let is_known = found.is_some_and(|(root, _)| root == ours.root || ours.attempted.contains(&root));
        let is_unrelated = found.is_none_or(|(root, _)| root.lineage != ours.root.lineage);
        if !(is_known || (is_unrelated && path.is_some())) {
            return Err(conflict(
                &named,
                "another writer has changed it since this index was loaded or saved",
            ));
        }
        let untouched = found.filter(|(root, _)| {
            *root == ours.root && ours.attempted.is_empty() && ours.modified == modified(&lock.file)
        });
        if untouched.is_some() && contents.history == ours.history && path.is_none() {
            return disk.sync(&lock.file).map_err(failed);
        }
        if let Some((_, roots)) = untouched.filter(|_| lock.can_append)
            && let Some(appended) = ours.append(contents, (&lock.file, roots), disk, &named)?
        {
            origins.add(target, appended);
            return Ok(());
        }
    }
    check_replaceable(&named)?;
    let (image, new) = (Image::whole(contents)?, Replacement::begin(&target).map_err(failed)?);
    write(&image, new.file(), disk, &named)?;
    ours.into_iter().for_each(|ours| ours.attempted.push(image.root));
    let written = modified(new.file());
    new.finish(disk).map_err(failed)?;
    origins.add(target, Origin::after(image, contents, written));
    Ok(())
}

fn modified(file: &File) -> Option<SystemTime> {
    file.metadata().and_then(|metadata| metadata.modified()).ok()
}

pub(crate) fn check_destination(path: &Path) -> Result<()> {
    replace::target(path).and_then(|target| Replacement::begin(&target)).map_err(Error::io(path))?;
    check_replaceable(path)
}

/// A slip of the path must not destroy the vectors, or any other file.
fn check_replaceable(path: &Path) -> Result<()> {
    let start = File::open(path).and_then(|file| read::start(&file)).unwrap_or_default();
    ensure!(
        start.is_empty() || start.starts_with(&MAGIC),
        Invalid,
        "{} exists and is not an index; remove it first",
        path.display()
    );
    Ok(())
}

pub(crate) fn to_bytes(contents: &Contents) -> Result<Vec<u8>> {
    let (image, mut file) = (Image::whole(contents)?, Vec::new());
    let len = usize::try_from(image.root.end()).unwrap_or(usize::MAX);
    file.try_reserve_exact(len).map_err(|_| Error::Memory(len))?;
    for (offset, part) in &image.parts {
        file.resize(*offset as usize, 0);
        part.for_each_piece(|_, bytes| {
            file.extend_from_slice(bytes);
            Ok(())
        })?;
    }
    Ok(file)
}

fn write(image: &Image, file: &File, disk: &dyn Disk, path: &Path) -> Result<()> {
    for (offset, part) in &image.parts {
        part.for_each_piece(|at, bytes| disk.write(file, offset + at, bytes).map_err(Error::io(path)))?;
    }
    disk.sync(file).map_err(Error::io(path))
}

fn conflict(path: &Path, cause: &str) -> Error {
    Error::Conflict(format!(
        "{}: {cause}; load it again and repeat the changes, or save to another path",
        path.display()
    ))
}

impl Origin {
    /// Adds what changed to its `file`, unless that is better written anew. The copy of the root that counts is the
    /// last of `roots`, so that a torn write never leaves only an older one.
    fn append(
        &mut self,
        contents: &Contents,
        (file, roots): (&File, [usize; 2]),
        disk: &dyn Disk,
        path: &Path,
    ) -> Result<Option<Self>> {
        let (failed, now, then) = (Error::io(path), contents.history, self.history);
        let len = file.metadata().map_err(failed)?.len();
        if now.changes == then.changes || now.compactions != then.compactions || len < self.root.end() {
            return Ok(None);
        }
        let image = Image::after(contents, (&self.root, &self.table), len)?;
        if image.dead_share() > MOST_DEAD {
            return Ok(None);
        }
        // What a failure leaves is of no use, and may have filled the disk.
        let written = write(&image, file, disk, path).inspect_err(|_| _ = file.set_len(len));
        self.modified = modified(file);
        written?;
        self.attempted.push(image.root);
        for at in roots {
            disk.write(file, at as u64, bytemuck::bytes_of(&image.root))
                .and_then(|()| disk.sync(file))
                .map_err(failed)?;
        }
        Ok(Some(Self::after(image, contents, modified(file))))
    }

    fn after(Image { root, table, .. }: Image, contents: &Contents, modified: Option<SystemTime>) -> Self {
        Self { root, table, history: contents.history, modified, attempted: Vec::new() }
    }
}
