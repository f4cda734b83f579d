//! Metadata in CSV or TSV, under a header.

use std::collections::BTreeMap;

use anear::{Error, FieldType, Meta, Result, Value};
use anear_vectors::ensure;

/// In a column that is not text, these stand for missing values too.
const MISSING: [&str; 6] = ["na", "n/a", "#n/a", "nan", "null", "none"];

/// A field that the index has keeps its `known` type. Any other is text unless all its values are of another.
pub(crate) fn read(text: &str, delimiter: u8, known: &BTreeMap<String, Option<FieldType>>) -> Result<Meta> {
    let fault = |cause: csv::Error| Error::Invalid(cause.to_string());
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter).trim(csv::Trim::All).from_reader(text.as_bytes());
    let names = reader.headers().map_err(fault)?.clone();
    let has_other_delimiter = names.len() == 1 && names[0].contains([',', ';', '\t']);
    ensure!(
        !has_other_delimiter,
        Invalid,
        "its header {:?} has one column; .csv takes commas between columns, and .tsv tabs",
        &names[0]
    );
    let rows = reader.into_records().collect::<Result<Vec<_>, _>>().map_err(fault)?;
    // Spreadsheets and pandas write columns with no name: blank ones, and the rows' numbers.
    names.iter().enumerate().filter(|(_, name)| !name.is_empty()).try_fold(
        Meta::default(),
        |meta, (at, name)| {
            meta.column(
                name,
                column(
                    &rows.iter().map(|row| &row[at]).collect::<Vec<_>>(),
                    known.get(name).copied().flatten(),
                ),
            )
        },
    )
}

fn column(cells: &[&str], known: Option<FieldType>) -> Vec<Value> {
    let has_lists = cells.iter().all(|cell| cell.is_empty() || list(cell).is_some());
    let as_text = |cell: &str| {
        list(cell).filter(|_| has_lists).unwrap_or_else(|| Some(cell).filter(|cell| !cell.is_empty()).into())
    };
    let typed = |kind| cells.iter().map(move |cell| parse(cell, kind));
    let has_value = |values: &Vec<Value>| values.iter().any(|value| *value != Value::Null);
    match known {
        Some(FieldType::Text) => cells.iter().copied().map(as_text).collect(),
        // The index names a value that does not fit.
        Some(kind) => {
            typed(kind).zip(cells).map(|(value, cell)| value.unwrap_or_else(|| as_text(cell))).collect()
        }
        None => [FieldType::Boolean, FieldType::Number, FieldType::Date]
            .into_iter()
            .find_map(|kind| typed(kind).collect::<Option<_>>().filter(has_value))
            .unwrap_or_else(|| column(cells, Some(FieldType::Text))),
    }
}

fn parse(cell: &str, kind: FieldType) -> Option<Value> {
    let lower = cell.to_ascii_lowercase();
    match kind {
        _ if cell.is_empty() || MISSING.contains(&lower.as_str()) => Some(Value::Null),
        FieldType::Boolean => lower.parse().ok().map(Value::Bool),
        // JSON's numbers have no leading zeros, and an integer that 64 bits cannot hold must keep its digits.
        FieldType::Number => serde_json::from_str(cell).ok().filter(|value| match value {
            Value::Float(_) => lower.contains(['.', 'e']),
            value => matches!(value, Value::Int(_)),
        }),
        FieldType::Date => Value::parse_date(cell),
        FieldType::Text => None,
    }
}

/// A column of lists has them as JSON.
fn list(cell: &str) -> Option<Value> {
    cell.starts_with('[').then(|| serde_json::from_str(cell).ok()).flatten()
}
