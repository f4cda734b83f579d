//! The commands that change an index, or read its rows.

use anear::{Error, Filter, Id, Index, LoadOptions, Result, WriteOptions};
use anear_io::{Records, parse_ids, read_ids};
use serde_json::Value;

use crate::arguments::{Add, Changing, Delete, Get, Ids};
use crate::reading::read_rows;
use crate::{ProgressBar, output};

type Facts = Vec<(&'static str, Value)>;

pub(crate) fn add(Add { changing, rows }: &Add, replaces: bool) -> Result<()> {
    change(changing, |index, options| {
        let (Records { rows, ids, meta, .. }, before) = (read_rows(rows, &index.info())?, index.len());
        let (count, options) = (rows.count()?, options.ids(ids.as_deref()).meta(&meta));
        if replaces {
            rows.with_input(|input| index.upsert(input, &options))?;
            let added = index.len() - before;
            return Ok(vec![("added", added.into()), ("replaced", (count - added).into())]);
        }
        let counted = rows
            .with_input(|input| index.add(input, &options))?
            .first()
            .and_then(Id::number)
            .filter(|_| ids.is_none());
        Ok([("added", count.into())]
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
    Ok(from_file.or_else(|| (!typed.is_empty()).then(|| parse_ids(typed.clone(), index.id_kind()))))
}
