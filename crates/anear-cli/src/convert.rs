//! `anear convert`.

use std::path::Path;

use anear::{Error, LoadOptions, Meta, Result};
use anear_io::Records;

use crate::arguments::Convert;
use crate::reading;

pub(crate) fn convert(Convert { rows, output, vectors_only }: &Convert) -> Result<()> {
    anear_io::check_destination(output)?;
    reading::check_apart(output, rows.files.all().chain(&rows.ids).chain(&rows.meta))?;
    let records = match rows.files.only().filter(|path| is_index(path)) {
        Some(path) if rows.ids.is_some() || rows.meta.is_some() => {
            return Err(Error::Invalid("an index has its own ids and metadata".into()).in_file(path));
        }
        Some(path) => of_index(path)?,
        None => reading::read_rows(rows, &Default::default())?,
    };
    anear_io::write(output, &if *vectors_only { Records::of(records.rows) } else { records })
}

pub(crate) fn is_index(path: &Path) -> bool {
    path.extension().is_some_and(|kind| kind == "anear")
}

/// Ids that only count the rows are left out, so that any format can hold the rest.
fn of_index(path: &Path) -> Result<Records> {
    let index = anear::load(path, &LoadOptions::new().mmap(true))?;
    let (ids, mut meta) = (index.ids(), Meta::default());
    let fetched = index.get(&ids)?;
    fetched.meta.into_iter().try_for_each(|record| meta.push(record))?;
    let are_counted = ids.iter().zip(0..).all(|(id, row): (_, u64)| *id == row);
    Ok(Records { ids: (!are_counted).then_some(ids), meta, ..Records::of(fetched.vectors) })
}
