//! The cells of a table of text, as metadata.

use std::borrow::Cow;

use anear::{FieldType, Value};

/// In a column that is not text, these stand for missing values too.
const MISSING: [&str; 6] = ["na", "n/a", "#n/a", "nan", "null", "none"];

pub(super) fn is_missing(cell: &str) -> bool {
    cell.is_empty() || MISSING.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

/// Whether a spreadsheet would run `cell`, once any apostrophes are gone from its start.
fn is_formula(cell: &str) -> bool {
    cell.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// `text` as a cell that a spreadsheet shows and does not run.
pub(crate) fn harmless(text: &str) -> Cow<'_, str> {
    if is_formula(text.trim_start_matches(' ')) {
        format!("'{}", text.trim_start_matches(' ')).into()
    } else {
        text.into()
    }
}

/// The inverse of [`harmless`].
pub(super) fn as_typed(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(cell)
}

/// A field that the index has keeps its `known` type. Any other is text unless all its values are of another.
pub(super) fn column(cells: &[&str], known: Option<FieldType>, stray_mark: Option<u8>) -> Vec<Value> {
    let has_lists = cells.iter().all(|cell| cell.is_empty() || list(cell).is_some());
    let as_text = |cell: &str| {
        list(cell).filter(|_| has_lists).unwrap_or_else(|| Some(cell).filter(|cell| !cell.is_empty()).into())
    };
    let typed = |kind| cells.iter().map(move |cell| parse(cell, kind, stray_mark));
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
            .unwrap_or_else(|| column(cells, Some(FieldType::Text), None)),
    }
}

fn parse(cell: &str, kind: FieldType, stray_mark: Option<u8>) -> Option<Value> {
    let lower = cell.to_ascii_lowercase().replacen(',', ".", 1);
    match kind {
        _ if is_missing(cell) => Some(Value::Null),
        FieldType::Boolean => lower.parse().ok().map(Value::Bool),
        FieldType::Number if stray_mark.is_some_and(|mark| cell.as_bytes().contains(&mark)) => None,
        // JSON's numbers have no leading zeros, and an integer that 64 bits cannot hold must keep its digits.
        FieldType::Number => serde_json::from_str(&lower).ok().filter(|value| match value {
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
