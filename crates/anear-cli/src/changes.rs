//! The commands that change an index, or read its rows.

use std::path::Path;

use anear::{Collection, Error, Filter, Id, IdKind, Index, Info, LoadOptions, Result, WriteOptions};
use anear_io::{Records, parse_ids, read_ids, read_meta};
use serde_json::Value;

use crate::arguments::{Add, Changing, Delete, Get, Ids, Rows};
use crate::{ProgressBar, output};

type Facts = Vec<(&'static str, Value)>;

/// Reads rows or queries for the index that `info` describes.
pub(crate) fn read(path: &Path, info: &Info) -> Result<Records> {
    let mut records = anear_io::read(path)?;
    if let (Collection::Sparse(table), Some(IdKind::Integer)) = (&mut records.rows, info.terms) {
        table.read_names_as_numbers();
    }
    Ok(records)
}

/// Likewise, with their ids and metadata.
pub(crate) fn read_rows(Rows { vectors, ids, meta }: &Rows, info: &Info) -> Result<Records> {
    let ids = ids.as_deref().map(|path| read_ids(path, info.ids).map(|ids| (ids, path))).transpose()?;
    let meta =
        meta.as_deref().map(|path| read_meta(path, &info.meta).map(|meta| (meta, path))).transpose()?;
    let own = read(vectors, info)?;
    let count = own.rows.input(&mut Vec::new())?.count();
    let mut counts = ids
        .iter()
        .map(|(ids, path)| (ids.len(), "ids", path))
        .chain(meta.iter().map(|(meta, path)| (meta.rows(), "rows that are not blank", path)));
    if let Some((given, noun, path)) = counts.find(|(given, ..)| *given != count) {
        return Err(Error::Invalid(format!(
            "it has {given} {noun}, but {} has {count} vectors",
            vectors.display()
        ))
        .in_file(path));
    }
    Ok(Records {
        rows: own.rows,
        ids: ids.map(|(ids, _)| ids).or(own.ids),
        meta: meta.map_or(own.meta, |(meta, _)| meta),
    })
}

pub(crate) fn add(Add { changing, rows }: &Add, replaces: bool) -> Result<()> {
    change(changing, |index, options| {
        let (Records { rows, ids, meta }, mut texts, before) =
            (read_rows(rows, &index.info())?, Vec::new(), index.len());
        let (input, options) = (rows.input(&mut texts)?, options.ids(ids.as_deref()).meta(&meta));
        if replaces {
            index.upsert(input, &options)?;
            let added = index.len() - before;
            return Ok(vec![("added", added.into()), ("replaced", (input.count() - added).into())]);
        }
        let counted = index.add(input, &options)?.first().and_then(Id::number).filter(|_| ids.is_none());
        Ok([("added", input.count().into())]
            .into_iter()
            .chain(counted.map(|first| ("first_id", first.into())))
            .collect())
    })
}

pub(crate) fn delete(Delete { changing, ids, filter }: &Delete) -> Result<()> {
    let filter = filter.as_deref().map(str::parse::<Filter>).transpose()?;
    change(changing, |index, options| {
        Ok(vec![("deleted", index.delete(given(ids, index)?.as_deref(), filter.as_ref(), &options)?.into())])
    })
}

pub(crate) fn compact(changing: &Changing) -> Result<()> {
    change(changing, |index, options| index.compact(&options).map(|()| Vec::new()))
}

pub(crate) fn get(Get { index, ids }: &Get) -> Result<()> {
    let index = anear::load(index, &LoadOptions::new().mmap(true))?;
    let ids = given(ids, &index)?
        .ok_or_else(|| Error::Invalid("get needs ids, or --ids with a file of them".into()))?;
    output::rows(&ids, &index.get(&ids)?)
}

/// Opens the index, changes and saves it, and reports what was done.
fn change(arguments: &Changing, work: impl FnOnce(&Index, WriteOptions) -> Result<Facts>) -> Result<()> {
    let (index, bar) =
        (anear::load(&arguments.index, &LoadOptions::new().mmap(true))?, ProgressBar::default());
    let watcher = bar.watcher();
    let mut facts = work(&index, WriteOptions::new().threads(arguments.threads).watcher(&watcher))?;
    drop(bar);
    index.save_changes()?;
    facts.push(("rows", index.len().into()));
    output::report(&facts, arguments.format)
}

fn given(Ids { typed, file }: &Ids, index: &Index) -> Result<Option<Vec<Id>>> {
    let from_file = file.as_deref().map(|path| read_ids(path, index.id_kind())).transpose()?;
    Ok(from_file.or_else(|| (!typed.is_empty()).then(|| parse_ids(typed, index.id_kind()))))
}
