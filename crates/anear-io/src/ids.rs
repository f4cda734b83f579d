//! Ids, from files and from the command line.

use std::path::Path;

use anear::{Error, Id, IdKind, MAX_ID, Result};
use anear_vectors::ensure;

use crate::{Source, Table, npy};

/// Reads ids: one on each line of a text file, or the integers of an array. See [`parse_ids`] for `kind`.
pub fn read_ids(path: &Path, kind: Option<IdKind>) -> Result<Vec<Id>> {
    let read = |source: Source| {
        if source.extension() != "npy" {
            let text = source.text()?;
            let lines: Vec<&str> =
                text.trim_end().lines().map(|line| line.trim_start_matches('\u{feff}').trim()).collect();
            let blank = lines.iter().position(|line| line.is_empty());
            ensure!(
                blank.is_none(),
                Invalid,
                "line {} is blank, where an id is needed",
                blank.unwrap_or(0) + 1
            );
            return Ok(parse_ids(&lines, kind));
        }
        let Table { values, .. } =
            npy::read_any::<i128>(source.reader, source.len, path, |rows, columns| {
                ensure!(
                    rows.min(columns) <= 1,
                    Invalid,
                    "it has shape ({rows}, {columns}), but one id for each row is needed"
                );
                Ok(())
            })?;
        values.into_iter().enumerate().map(|(row, value)| as_id(row, value)).collect()
    };
    Source::open(path).and_then(read).map_err(|error| error.in_file(path))
}

/// Ids as they were typed, for an index whose ids are of that `kind`. If that is open, they are integers only where
/// every one prints as it was typed, so that `007` stays a string.
pub fn parse_ids(words: &[impl AsRef<str>], kind: Option<IdKind>) -> Vec<Id> {
    let number = |word: &str| {
        word.parse::<u64>().ok().filter(|number| *number <= MAX_ID && number.to_string() == word)
    };
    let words = || words.iter().map(AsRef::as_ref);
    let are_numbers =
        kind.map_or_else(|| words().all(|word| number(word).is_some()), |kind| kind == IdKind::Integer);
    words().map(|word| number(word).filter(|_| are_numbers).map_or_else(|| word.into(), Id::Number)).collect()
}

pub(crate) fn as_id(row: usize, value: i128) -> Result<Id> {
    let number = u64::try_from(value).ok().filter(|&number| number <= MAX_ID);
    number
        .map(Id::Number)
        .ok_or_else(|| Error::Invalid(format!("row {row} holds a number that is not an id")))
}
