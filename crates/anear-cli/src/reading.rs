//! The rows and queries that the arguments name.

use std::path::{Path, PathBuf};

use anear::{Collection, Error, IdKind, Info, Result};
use anear_io::{Records, read_ids, read_meta};

use crate::arguments::{Files, PerField, Rows};

impl Files {
    pub fn first(&self) -> &Path {
        self.file.as_deref().or(self.fields.first().map(|(_, path)| &**path)).unwrap_or(Path::new(""))
    }
}

/// Reads rows or queries for the index that `info` describes.
pub(crate) fn read(Files { file, fields, doclens }: &Files, info: &Info) -> Result<Records> {
    let named = fields.iter().map(|(name, path)| (Some(name.clone()), path.clone()));
    read_each(&file.iter().map(|path| (None, path.clone())).chain(named).collect::<Vec<_>>(), doclens, info)
}

/// Likewise from one file, or from one for each of some fields. Any of those may hold the ids and the metadata.
pub(crate) fn read_each(
    files: &[PerField<PathBuf>],
    doclens: &[PerField<PathBuf>],
    info: &Info,
) -> Result<Records> {
    if let Some((_, stray)) = doclens.iter().find(|(field, _)| files.iter().all(|(name, _)| name != field)) {
        return Err(Error::Invalid(
            "these lengths are for no file of tokens; beside --field, write --doclens FIELD=FILE".into(),
        )
        .in_file(stray));
    }
    let (mut fields, mut all) =
        (Vec::new(), Records { rows: Collection::Fields(Vec::new()), ids: None, meta: Default::default() });
    for (at, (name, path)) in files.iter().enumerate() {
        if let Some(name) = name.as_ref().filter(|_| files[..at].iter().any(|(earlier, _)| earlier == name)) {
            return Err(Error::Invalid(format!("the field {name:?} is given twice")));
        }
        let lengths = doclens.iter().rfind(|(field, _)| field == name);
        let mut own = lengths
            .map_or_else(|| anear_io::read(path), |(_, lengths)| anear_io::read_tokens(path, lengths))?;
        number_terms(&mut own.rows, name.as_deref(), info);
        let Some(name) = name else {
            return if files.len() == 1 {
                Ok(own)
            } else {
                Err(Error::Invalid("it is one of several files, so it needs a field's name".into())
                    .in_file(path))
            };
        };
        if all.ids.is_some() && own.ids.is_some() && all.ids != own.ids {
            return Err(Error::Invalid(
                "its ids are not those of an earlier field's file, in their order".into(),
            )
            .in_file(path));
        }
        if all.meta.has_fields() && own.meta.has_fields() && all.meta != own.meta {
            return Err(Error::Invalid(
                "its metadata is not that of an earlier field's file; keep it in one".into(),
            )
            .in_file(path));
        }
        (all.ids, all.meta) = (all.ids.or(own.ids), if own.meta.has_fields() { own.meta } else { all.meta });
        fields.push((name.clone(), own.rows));
    }
    Ok(Records { rows: Collection::Fields(fields), ..all })
}

/// JSON has no keys but strings.
fn number_terms(rows: &mut Collection, field: Option<&str>, info: &Info) {
    match rows {
        Collection::Sparse(table)
            if info.named(field).and_then(|field| field.terms) == Some(IdKind::Integer) =>
        {
            table.read_names_as_numbers()
        }
        Collection::Fields(fields) => {
            fields.iter_mut().for_each(|(name, rows)| number_terms(rows, Some(name), info))
        }
        _ => {}
    }
}

/// Rows with their ids and metadata.
pub(crate) fn read_rows(Rows { files, ids, meta }: &Rows, info: &Info) -> Result<Records> {
    let ids = ids.as_deref().map(|path| read_ids(path, info.ids).map(|ids| (ids, path))).transpose()?;
    let meta =
        meta.as_deref().map(|path| read_meta(path, &info.meta).map(|meta| (meta, path))).transpose()?;
    let own = read(files, info)?;
    let count = own.rows.count()?;
    let mut counts = ids
        .iter()
        .map(|(ids, path)| (ids.len(), "ids", path))
        .chain(meta.iter().map(|(meta, path)| (meta.rows(), "rows that are not blank", path)));
    if let Some((given, noun, path)) = counts.find(|(given, ..)| *given != count) {
        return Err(Error::Invalid(format!(
            "it has {given} {noun}, but {} has {count} vectors",
            files.first().display()
        ))
        .in_file(path));
    }
    Ok(Records {
        rows: own.rows,
        ids: ids.map(|(ids, _)| ids).or(own.ids),
        meta: meta.map_or(own.meta, |(meta, _)| meta),
    })
}
