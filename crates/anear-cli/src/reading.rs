//! The rows and queries that the arguments name.

use std::path::{Path, PathBuf};

use anear::{Collection, Error, IdKind, Info, Result};
use anear_io::{ReadOptions, Records, Role, read_ids, read_meta};

use crate::ProgressBar;
use crate::arguments::{Files, PerField, Rows};

impl Files {
    /// Files that were given as the values of one option.
    pub fn of(given: &[PerField<PathBuf>]) -> Self {
        let paths = given.iter().filter(|(field, _)| field.is_none()).map(|(_, path)| path.clone()).collect();
        let fields = given.iter().filter_map(|(field, path)| Some((field.clone()?, path.clone()))).collect();
        Self { paths, fields, ..Self::default() }
    }

    pub fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.iter().chain(self.fields.iter().map(|(_, path)| path))
    }

    /// The path that errors can name, if there is only one.
    pub fn only(&self) -> Option<&Path> {
        self.paths.first().filter(|_| self.paths.len() == 1).map(PathBuf::as_path)
    }
}

/// Refuses an `output` that is one of the `inputs`.
pub(crate) fn check_apart<'a>(output: &Path, mut inputs: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
    if output
        .canonicalize()
        .is_ok_and(|output| inputs.any(|input| input.canonicalize().is_ok_and(|input| input == output)))
    {
        return Err(
            Error::Invalid("it is one of the inputs, which the output would replace".into()).in_file(output)
        );
    }
    Ok(())
}

/// Reads rows or queries for the index that `info` describes. Any field's files may hold the ids and the metadata.
pub(crate) fn read(files: &Files, role: Role, info: &Info) -> Result<Records> {
    let is_known = |field: &Option<String>| {
        field
            .as_ref()
            .map_or(!files.paths.is_empty(), |field| files.fields.iter().any(|(name, _)| name == field))
    };
    if let Some((_, stray)) = files.doclens.iter().find(|(field, _)| !is_known(field)) {
        return Err(Error::Invalid(
            "these lengths are for no file of tokens; beside --field, write --doclens FIELD=FILE".into(),
        )
        .in_file(stray));
    }
    if let Some((_, stray)) = files.column.iter().find(|(field, _)| !is_known(field)) {
        return Err(Error::Invalid(format!(
            "the column {stray:?} is for no file; beside --field, write --column FIELD=NAME"
        )));
    }
    let bar = ProgressBar::default();
    let watcher = bar.watcher();
    let read = |paths: &[PathBuf], name: Option<&str>| {
        let options = ReadOptions {
            column: files
                .column
                .iter()
                .rfind(|(field, _)| field.as_deref() == name)
                .map(|(_, column)| column.as_str()),
            doclens: files
                .doclens
                .iter()
                .rfind(|(field, _)| field.as_deref() == name)
                .map(|(_, path)| path.as_path()),
            id_column: files.id_column.as_deref(),
            meta_columns: files.meta_columns.as_deref(),
            header: files.header,
            role,
            // Queries have names of their own.
            id_kind: info.ids.filter(|_| role == Role::Rows),
            field_types: Some(&info.meta),
            working_memory: info.working_memory.filter(|_| role == Role::Rows),
            threads: None,
            watcher: Some(&watcher),
        };
        let mut own = anear_io::read(paths, &options)?;
        number_terms(&mut own.rows, name, info);
        Ok(own)
    };
    match (&files.paths[..], &files.fields[..]) {
        ([_, ..], []) => return read(&files.paths, None),
        ([path, ..], _) => {
            return Err(
                Error::Invalid("it is one of several files, so it needs a field's name".into()).in_file(path)
            );
        }
        _ => {}
    }
    let (mut fields, mut all) = (Vec::new(), Records::of(Collection::Fields(Vec::new())));
    for (name, path) in &files.fields {
        if fields.iter().any(|(earlier, _)| earlier == name) {
            return Err(Error::Invalid(format!("the field {name:?} is given twice")));
        }
        let own = read(std::slice::from_ref(path), Some(name))?;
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
    let own = read(files, Role::Rows, info)?;
    let (count, options) =
        (own.rows.count()?, ReadOptions { field_types: Some(&info.meta), ..ReadOptions::default() });
    let meta =
        meta.as_deref().map(|path| read_meta(path, count, &options).map(|meta| (meta, path))).transpose()?;
    let mut counts = ids
        .iter()
        .map(|(ids, path)| (ids.len(), "ids", path))
        .chain(meta.iter().map(|(meta, path)| (meta.rows(), "rows that are not blank", path)));
    if let Some((given, noun, path)) = counts.find(|(given, ..)| *given != count) {
        return Err(Error::Invalid(format!(
            "it has {given} {noun}, but {} has {count} vectors",
            files.only().map_or("the rest".into(), Path::to_string_lossy)
        ))
        .in_file(path));
    }
    Ok(Records {
        ids: ids.map(|(ids, _)| ids).or(own.ids),
        meta: meta.map_or(own.meta, |(meta, _)| meta),
        ..own
    })
}
