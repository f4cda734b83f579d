//! Sections in one checksummed file. `docs/file-format.md` gives the layout.

mod layout;
mod replace;

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anear_vectors::store::{Bytes, BytesMut, Sections};
use anear_vectors::{Job, ensure};

use self::layout::{BLOCK_BYTES, HEADER_BYTES, Image, MAGIC};
use crate::{Error, LoadOptions, Result};

pub(crate) fn save(path: &Path, sections: &Sections) -> Result<()> {
    let image = Image::of(sections)?;
    replace::Replacement::begin(path)
        .and_then(|new| new.finish(|file| image.write(file)))
        .map_err(Error::io(path))
}

pub(crate) fn check_destination(path: &Path) -> Result<()> {
    replace::Replacement::begin(path).map_err(Error::io(path))?;
    let start = File::open(path).and_then(|mut file| header(&mut file)).unwrap_or_default();
    ensure!(
        start.is_empty() || start.starts_with(&MAGIC),
        Invalid,
        "{} exists and is not an index; remove it first",
        path.display()
    );
    Ok(())
}

pub(crate) fn to_bytes(sections: &Sections) -> Result<Vec<u8>> {
    let (image, mut bytes) = (Image::of(sections)?, Vec::new());
    bytes
        .try_reserve_exact(image.len())
        .ok()
        .and_then(|()| image.write(&mut bytes).ok())
        .ok_or(Error::Memory(image.len()))?;
    Ok(bytes)
}

pub(crate) fn open(path: &Path, options: &LoadOptions) -> Result<Sections> {
    let failed = Error::io(path);
    // Asked before opening, because opening a pipe would wait for a writer.
    ensure!(path.metadata().map_err(failed)?.is_file(), Invalid, "not a regular file");
    let mut file = File::open(path).map_err(failed)?;
    layout::check_header(&header(&mut file).map_err(failed)?)?;
    let bytes = if options.mmap { Bytes::map(&file).map_err(failed)? } else { read(file, path)? };
    layout::sections(&bytes, options.verify)
}

pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Sections> {
    layout::check_header(bytes)?;
    let mut aligned = BytesMut::zeros(bytes.len())?;
    aligned.copy_from_slice(bytes);
    layout::sections(&aligned.freeze(), true)
}

fn header(file: &mut File) -> std::io::Result<Vec<u8>> {
    let mut header = Vec::new();
    file.take(HEADER_BYTES as u64).read_to_end(&mut header)?;
    Ok(header)
}

fn read(mut file: File, path: &Path) -> Result<Bytes> {
    let failed = Error::io(path);
    let len = file.seek(SeekFrom::End(0)).map_err(failed)?;
    let mut bytes = BytesMut::zeros(usize::try_from(len).unwrap_or(usize::MAX))?;
    // Most of the time goes into the kernel's clearing of new pages, which threads can share.
    let file = std::sync::Mutex::new(file);
    Job::default().run(
        bytes.chunks_mut(BLOCK_BYTES).enumerate(),
        || (),
        |(), (number, block)| {
            block.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
            let mut file = file.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
            file.seek(SeekFrom::Start((number * BLOCK_BYTES) as u64))
                .and_then(|_| file.read_exact(block))
                .map_err(failed)
        },
    )?;
    Ok(bytes.freeze())
}
