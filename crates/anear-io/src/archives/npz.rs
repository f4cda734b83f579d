//! NumPy's `.npz`: a zip of `.npy` files, which may be the parts of a SciPy matrix.

use std::cell::RefCell;
use std::fs::File;
use std::io::{BufReader, Read};

use anear::{Collection, Error, Result, Value};
use anear_vectors::ensure;
use npyz::{DType, NpyFile, NpyHeader, TypeChar};
use zip::ZipArchive;

use super::{Archive, Entry};
use crate::Records;
use crate::arrays::{Array, Body, npy};
use crate::source::Source;
use crate::sparse::scipy;

pub(crate) struct Npz<'a> {
    source: &'a Source<'a>,
    zip: RefCell<ZipArchive<BufReader<File>>>,
    entries: Vec<Entry>,
}

pub(crate) fn read(source: &Source) -> Result<Records> {
    let archive = open(source)?;
    let has = |name| archive.entries.iter().any(|entry| entry.name == name);
    if ["format", "shape", "data"].into_iter().all(has) {
        return scipy::read(&archive, &source.job).map(Collection::Sparse).map(Records::of);
    }
    super::read(&archive, source)
}

pub(crate) fn open<'a>(source: &'a Source) -> Result<Npz<'a>> {
    let zip = ZipArchive::new(BufReader::new(source.file()?)).map_err(not_npz)?;
    let mut archive = Npz { source, zip: zip.into(), entries: Vec::new() };
    let names: Vec<String> = archive
        .zip
        .borrow()
        .file_names()
        .filter_map(|name| name.ok()?.strip_suffix(".npy").map(String::from))
        .collect();
    for name in names {
        let entry = match archive.with_member(&name, |header, _| Ok(header)) {
            Ok(header) => {
                let is_flags = kind_of(&header) == Some(TypeChar::Bool) && header.shape().len() == 1;
                Entry {
                    name,
                    shape: header.shape().into(),
                    stored: npy::stored(&header).filter(|_| !is_flags),
                }
            }
            // It is of no concern unless it is asked for.
            Err(_) if source.options.meta_columns.is_some() => {
                Entry { name, shape: Vec::new(), stored: None }
            }
            Err(error) => return Err(error.within(format_args!("the array {name:?}"))),
        };
        archive.entries.push(entry);
    }
    Ok(archive)
}

fn not_npz(cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("not a whole .npz file: {cause}"))
}

fn kind_of(header: &NpyHeader) -> Option<TypeChar> {
    if let DType::Plain(kind) = header.dtype() { Some(kind.type_char()) } else { None }
}

impl Npz<'_> {
    /// Gives `read` a member's header, and what follows that.
    fn with_member<T>(
        &self,
        name: &str,
        read: impl FnOnce(NpyHeader, std::io::Take<&mut dyn Read>) -> Result<T>,
    ) -> Result<T> {
        let mut zip = self.zip.borrow_mut();
        let mut member =
            zip.by_name(&format!("{name}.npy")).map_err(|cause| not_npz(format_args!("{name}: {cause}")))?;
        let len = member.size().min(self.source.most_unpacked());
        let mut reader = (&mut member as &mut dyn Read).take(len);
        read(npy::header(&mut reader)?, reader)
    }
}

impl Archive for Npz<'_> {
    fn entries(&self) -> &[Entry] {
        &self.entries
    }

    fn with_array<T>(&self, name: &str, read: impl FnOnce(Array) -> Result<T>) -> Result<T> {
        self.with_member(name, |header, rest| {
            read(npy::array(&header, rest.limit(), Body::Stream(self.source, Box::new(rest.into_inner())))?)
        })
    }

    fn others(&self, name: &str) -> Result<Vec<Value>> {
        fn each<T: npyz::Deserialize>(
            file: NpyFile<impl Read>,
            value: impl Fn(T) -> Value,
        ) -> std::io::Result<Vec<Value>> {
            file.data().map_err(std::io::Error::other)?.map(|item| item.map(&value)).collect()
        }
        self.with_member(name, |header, rest| {
            let size = header.dtype().num_bytes().unwrap_or(usize::MAX) as u64;
            ensure!(
                size > 0
                    && header.shape().iter().try_fold(size, |bytes, &length| bytes.checked_mul(length))
                        == Some(rest.limit()),
                Invalid,
                "it is cut short"
            );
            let (kind, file) = (kind_of(&header), NpyFile::with_header(header, BufReader::new(rest)));
            match kind {
                Some(TypeChar::Bool) => each(file, Value::Bool),
                Some(TypeChar::UnicodeStr | TypeChar::ByteStr) => each(file, Value::Text),
                _ => {
                    return Err(Error::Invalid(format!(
                        "it holds {}, which cannot be metadata; name those to keep with meta_columns",
                        file.dtype().descr()
                    )));
                }
            }
            .map_err(not_npz)
        })
    }
}
