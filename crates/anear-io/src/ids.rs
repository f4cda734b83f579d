//! Ids, from files and from the command line.

use std::path::Path;

use anear::{Error, Id, IdKind, MAX_ID, Result, Value};
use anear_vectors::ensure;

use crate::format::Format;
use crate::source::Source;
use crate::{ReadOptions, arrays};

/// Reads ids: the integers of a `.npy`, a table's only column or that called `id`, or else one on each line. See
/// [`parse_ids`] for `kind`.
pub fn read_ids(path: &Path, kind: Option<IdKind>) -> Result<Vec<Id>> {
    let read = Format::of(path).and_then(|format| format.ids).unwrap_or(of_lines);
    Source::read(path, &ReadOptions { id_kind: kind, ..ReadOptions::default() }, read)
}

pub(crate) fn of_npy(source: &Source) -> Result<Vec<Id>> {
    let numbers = arrays::npy::open(source)?.list::<i128>("ids", &source.job)?;
    numbers.into_iter().enumerate().map(|(row, value)| as_id(row, value)).collect()
}

fn of_lines(source: &Source) -> Result<Vec<Id>> {
    let mut lines: Vec<String> = source.lines()?.all()?.into_iter().map(|line| line.trim().into()).collect();
    lines.truncate(lines.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1));
    let blank = lines.iter().position(|line| line.is_empty());
    ensure!(blank.is_none(), Invalid, "line {} is blank, where an id is needed", blank.unwrap_or(0) + 1);
    Ok(parse_ids(lines, source.options.id_kind))
}

/// Ids as they were typed, for an index whose ids are of that `kind`. If that is open, they are integers only where
/// every one prints as it was typed, so that `007` stays a string.
pub fn parse_ids(words: Vec<String>, kind: Option<IdKind>) -> Vec<Id> {
    let number = |word: &str| {
        word.parse::<u64>().ok().filter(|number| *number <= MAX_ID && number.to_string() == word)
    };
    let are_numbers =
        kind.map_or_else(|| words.iter().all(|word| number(word).is_some()), |kind| kind == IdKind::Integer);
    let id = |word: String| number(&word).filter(|_| are_numbers).map_or(Id::Name(word), Id::Number);
    words.into_iter().map(id).collect()
}

pub(crate) fn as_id(row: usize, value: i128) -> Result<Id> {
    let number = u64::try_from(value).ok().filter(|&number| number <= MAX_ID);
    number.map(Id::Number).ok_or_else(|| {
        Error::Invalid(format!("row {row} holds a number that is not an id, which is from 0 to 2**63 - 1"))
    })
}

/// The ids that a column of typed `values` holds.
pub(crate) fn ids_of(values: Vec<Value>) -> Result<Vec<Id>> {
    let id = |(row, value)| match value {
        Value::Text(name) => Ok(name.into()),
        Value::Int(number) => as_id(row, number),
        // pandas makes floats of integers. Beyond 53 bits they have lost digits.
        Value::Float(number) if number.fract() == 0.0 && number < (1u64 << 53) as f64 => {
            as_id(row, number as i128)
        }
        other => Err(Error::Invalid(format!("row {row} holds {other}, which is not an id"))),
    };
    values.into_iter().enumerate().map(id).collect()
}

/// The labels of a table's rows are no ids if they only count from 0, or on from the earlier files.
pub(crate) fn unless_counting(ids: Vec<Id>, are_labels: bool, source: &Source) -> Option<Vec<Id>> {
    let count_from =
        |first: usize| ids.iter().zip(first..).all(|(id, row)| id.to_string() == row.to_string());
    let earlier = source.earlier.map_or(0, |earlier| earlier.unnamed_rows);
    (!are_labels || !(count_from(0) || count_from(earlier))).then_some(ids)
}
