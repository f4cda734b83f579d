//! What searches are judged by: true neighbours, and TREC's judgements of relevance.

use std::collections::HashMap;
use std::path::Path;

use anear::{Error, Id, IdKind, Judgements, Result};
use anear_vectors::ensure;
use serde_json::Value;

use crate::archives::Archive;
use crate::arrays::{Array, npy, vecs};
use crate::format::{Format, extension};
use crate::ids::as_id;
use crate::source::Source;
use crate::{ReadOptions, parse_ids, write_atomically};

/// Reads each query's true neighbours: from an array, or from the `ids` on each line of a `.jsonl`.
pub fn read_truth(path: &Path) -> Result<Vec<Vec<Id>>> {
    Source::read(path, &ReadOptions::default(), |source| Format::able(path, |format| format.truth)?(source))
}

pub(crate) fn of_lines(source: &Source) -> Result<Vec<Vec<Id>>> {
    let mut all = Vec::new();
    source.lines()?.for_each(|line| listed(line).map(|ids| all.push(ids))).map(|()| all)
}

pub(crate) fn of_archive(archive: &impl Archive, source: &Source) -> Result<Vec<Vec<Id>>> {
    let entry = archive.chosen(None, "neighbors", |entry| {
        entry.shape.len() == 2 && entry.stored.is_some_and(|stored| !stored.is_float())
    })?;
    archive.with_array(&entry.name, |array| of_array(array, source))
}

/// Negative ids pad a list that is short.
pub(crate) fn of_array(array: Array, source: &Source) -> Result<Vec<Vec<Id>>> {
    ensure!(array.shape.len() < 3, Invalid, "it has three axes, but queries × neighbours is needed");
    let columns = array.table()?.1.max(1);
    let ids = |(row, values): (usize, &[i128])| {
        values.iter().take_while(|value| **value >= 0).map(|&value| as_id(row, value)).collect()
    };
    array.values(&source.job)?.chunks(columns).enumerate().map(ids).collect()
}

fn listed(line: &str) -> Result<Vec<Id>, String> {
    let id = |id: &Value| id.as_str().map(Id::from).or(id.as_u64().map(Id::Number));
    let ids = serde_json::from_str::<Value>(line)
        .ok()
        .and_then(|line| line.get("ids")?.as_array()?.iter().map(id).collect());
    ids.ok_or_else(|| "it is not an object with a list of \"ids\"".into())
}

/// Refuses a `path` that [`write_truth`] does not take.
pub fn check_truth_path(path: &Path) -> Result<()> {
    ensure!(
        ["ivecs", "npy", "jsonl"].contains(&&*extension(path)),
        Invalid,
        "{}: unknown kind of file; expected one of: .ivecs, .npy, .jsonl",
        path.display()
    );
    Ok(())
}

/// Writes what [`read_truth`] reads. Only a `.jsonl` holds strings.
pub fn write_truth(path: &Path, truth: &[Vec<Id>]) -> Result<()> {
    check_truth_path(path)?;
    let (kind, width) = (extension(path), truth.iter().map(Vec::len).max().unwrap_or(0).max(1));
    let most = if kind == "ivecs" { i32::MAX as u64 } else { u64::MAX };
    let fits =
        kind == "jsonl" || truth.iter().flatten().all(|id| id.number().is_some_and(|number| number <= most));
    ensure!(fits, Invalid, "{}: a .{kind} cannot hold these ids; write a .jsonl", path.display());
    let padded = |ids: &Vec<Id>| {
        (0..width).map(|at| ids.get(at).and_then(Id::number).map_or(-1, u64::cast_signed)).collect::<Vec<_>>()
    };
    write_atomically(path, |out| match &*kind {
        "jsonl" => truth.iter().try_for_each(|ids| writeln!(out, "{}", serde_json::json!({ "ids": ids }))),
        "ivecs" => {
            vecs::write(out, &Vec::from_iter(truth.iter().flat_map(padded).map(|id| id as i32)), width)
        }
        _ => npy::write(out, [truth.len(), width], truth.iter().flat_map(padded)),
    })
}

/// Reads the judgements for the `queries` with these names, of rows whose ids are of that `kind`. A line is TREC's
/// `query 0 id relevance`, or BEIR's `query id relevance` under its header.
pub fn read_qrels(path: &Path, queries: &[Id], kind: Option<IdKind>) -> Result<Vec<Judgements>> {
    let read = |source: &Source| {
        let lines = source.lines()?.all()?;
        let mut all = HashMap::<&str, Judgements>::new();
        let mut columns = None;
        for (number, line) in (1..).zip(&lines) {
            let cells: Vec<_> = line.split_whitespace().map(|cell| cell.trim_matches('"')).collect();
            let (query, id, relevance) = match cells[..] {
                [] => continue,
                _ if *columns.get_or_insert(cells.len()) != cells.len() => ("", "", None),
                [header, ..] if header.eq_ignore_ascii_case("query-id") => continue,
                [query, _, id, relevance] | [query, id, relevance] => {
                    (query, id, relevance.parse::<f64>().ok())
                }
                _ => ("", "", None),
            };
            let unfit = || {
                Error::Invalid(format!(
                    "line {number} is not a query, 0, an id and a number for its relevance, in the columns of the first line"
                ))
            };
            let relevance = relevance.filter(|relevance| relevance.is_finite()).ok_or_else(unfit)?;
            let earlier = all
                .entry(query)
                .or_default()
                .insert(parse_ids(vec![id.into()], kind).swap_remove(0), relevance);
            ensure!(
                earlier.is_none_or(|earlier| earlier == relevance),
                Invalid,
                "line {number} contradicts an earlier one"
            );
        }
        Ok(queries.iter().map(|query| all.get(&*query.to_string()).cloned().unwrap_or_default()).collect())
    };
    Source::read(path, &ReadOptions::default(), read)
}
