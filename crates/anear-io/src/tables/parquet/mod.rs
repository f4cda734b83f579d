//! Parquet, a batch of one column at a time. Room is taken only for what was decoded, whatever the footer promises.

mod leaf;
mod pages;
mod vectors;

use anear::{Collection, Error, Id, Meta, Result, Value};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};

use self::leaf::Leaf;
use super::Want;
use super::roles::{self, Column, Holds, ID_NAMES, Rows};
use crate::Records;
use crate::ids::{as_id, ids_of, unless_counting};
use crate::source::{Source, guarded};

pub(crate) fn read(source: &Source, want: Want) -> Result<Records> {
    guarded("Parquet", || {
        let file = SerializedFileReader::new(source.file()?).map_err(fault)?;
        let schema = file.metadata().file_metadata().schema_descr();
        let leaves: Vec<Leaf> = (0..schema.num_columns())
            .map(|number| Leaf { file: &file, number, column: schema.column(number), job: &source.job })
            .collect();
        let mut columns: Vec<Column> = leaves.iter().map(Leaf::described).collect();
        if let Some(weights) = sparse_weights(&columns) {
            columns[weights].holds = Holds::Other;
        }
        let (index, has_ids) = (
            pandas_index(&file),
            columns.iter().any(|column| ID_NAMES.contains(&&*column.name.to_lowercase())),
        );
        for column in columns.iter_mut().filter(|column| {
            index == column.name && matches!(column.holds, Holds::Text | Holds::Numbers(true))
        }) {
            column.is_index |=
                !has_ids && source.options.id_column.is_none() && !matches!(want, Want::Meta(_));
        }
        let roles = roles::of(&columns, want, source)?;

        let within = |at: usize| {
            let place = format!("the column {:?}", columns[at].name);
            move |error: Error| error.within(place)
        };
        let values = |at: usize| leaves[at].values().map_err(within(at));
        let rows = match &roles.rows {
            Rows::Lists(at) => vectors::of_lists(&leaves[*at]).map_err(within(*at))?,
            Rows::Spread(all) => vectors::of_columns(&Vec::from_iter(all.iter().map(|&at| &leaves[at])))?,
            Rows::Texts(at) => {
                let text = |(row, value)| {
                    if let Value::Text(text) = value {
                        Ok(text)
                    } else {
                        Err(within(*at)(Error::Invalid(format!("row {row} has no text"))))
                    }
                };
                Collection::Text(values(*at)?.into_iter().enumerate().map(text).collect::<Result<_>>()?)
            }
            Rows::None => Records::none().rows,
        };
        let meta = roles
            .meta
            .iter()
            .try_fold(Meta::default(), |meta, &at| meta.column(&columns[at].name, values(at)?))?;
        let ids = match roles.ids {
            Some(at) => unless_counting(
                ids_of(values(at)?).map_err(within(at))?,
                columns[at].is_index && want == Want::Rows,
                source,
            ),
            None if want == Want::Rows && source.options.id_column.is_none() => {
                range_of(&index, rows.count()?)?.and_then(|ids| unless_counting(ids, true, source))
            }
            None => None,
        };
        Ok(Records { ids, meta, ..Records::of(rows) })
    })
}

/// The `values` of a struct that has `indices` too are no dense vectors, even if all rows have equally many.
fn sparse_weights(columns: &[Column]) -> Option<usize> {
    let has_indices = |stem: &str| columns.iter().any(|column| column.name == format!("{stem}indices"));
    columns.iter().position(|column| column.name.strip_suffix("values").is_some_and(has_indices))
}

/// What pandas noted of a frame's index, if that has one level: a column's name, or a range that no column holds.
fn pandas_index(file: &impl FileReader) -> serde_json::Value {
    let mut notes = file.metadata().file_metadata().key_value_metadata().into_iter().flatten();
    let note = notes
        .find(|note| note.key == "pandas")
        .and_then(|note| note.value.as_deref()?.parse::<serde_json::Value>().ok());
    match note.unwrap_or_default()["index_columns"].as_array().map(Vec::as_slice) {
        Some([only]) => only.clone(),
        _ => serde_json::Value::Null,
    }
}

/// The ids of an `index` that is a range of so many `rows`. One of another length is left over from an earlier table.
fn range_of(index: &serde_json::Value, rows: usize) -> Result<Option<Vec<Id>>> {
    let [Some(start), Some(stop), Some(step)] =
        ["start", "stop", "step"].map(|key| index[key].as_i64().map(i128::from))
    else {
        return Ok(None);
    };
    let is_whole = step != 0 && (stop - start + step - step.signum()) / step == rows as i128;
    is_whole.then(|| (0..rows).map(|row| as_id(row, start + step * row as i128)).collect()).transpose()
}

fn fault(cause: ParquetError) -> Error {
    Error::Invalid(format!(
        "it cannot be read as Parquet: {}",
        cause.to_string().trim_start_matches("Parquet error: ")
    ))
}
