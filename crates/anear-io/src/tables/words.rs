//! The formats of word2vec, fastText and GloVe: a word and its values on each line, perhaps under their counts.

use std::io::{BufRead, Read};

use anear::{Collection, Result, Vectors};
use anear_vectors::ensure;

use super::dialect::first_are_ids;
use super::numbers::{is_whole, number, push_row};
use super::roles::Holds;
use crate::Records;
use crate::arrays::zeros;
use crate::ids::parse_ids;
use crate::records::untyped;
use crate::source::Source;

const SAMPLE_LINES: usize = 32;
const MOST_WORD_BYTES: u64 = 4096;

/// How many rows and values a first `line` promises.
fn counts(line: &str) -> Option<(usize, usize)> {
    let (rows, dimension) = line.trim().split_once(' ')?;
    rows.parse().ok().zip(dimension.parse().ok())
}

/// What the first lines tell.
struct Layout {
    rows: Option<usize>,
    dimension: usize,
    has_words: bool,
    /// Whether it is surely not a file of texts.
    is_sure: bool,
}

impl Layout {
    fn of(source: &Source) -> Result<Self> {
        let (mut lines, mut sample) = (source.lines()?, Vec::new());
        while sample.len() < SAMPLE_LINES
            && let Some((_, line)) = lines.next()?
        {
            sample.extend(Some(line.trim_ascii().to_owned()).filter(|line| !line.is_empty()));
        }
        let values = |line: &String| {
            line.split_ascii_whitespace().rev().take_while(|item| number(item.as_bytes()).is_some()).count()
        };
        let header = sample.first().and_then(|line| counts(line));
        let header = header.filter(|&(rows, dimension)| {
            sample.get(1).map_or(rows == 0, |line| {
                line.split_ascii_whitespace().count() > dimension && (dimension > 1 || values(line) < 2)
            })
        });
        let body = &sample[usize::from(header.is_some())..];
        let first: Vec<String> =
            body.iter().filter_map(|line| line.split_ascii_whitespace().next()).map(String::from).collect();
        let holds = |are_whole| Holds::Numbers(are_whole);
        let has_fractions = |line: &String| {
            line.split_ascii_whitespace().rev().take(values(line)).any(|item| !is_whole(item))
        };
        let kinds = [holds(first.iter().all(|word| is_whole(word))), holds(!body.iter().any(has_fractions))];
        let has_words = header.is_some()
            || first.iter().any(|word| number(word.as_bytes()).is_none())
            || first_are_ids(first.iter(), &kinds);
        let widths: Vec<usize> = body
            .iter()
            .map(|line| values(line).min(line.split_ascii_whitespace().count() - usize::from(has_words)))
            .collect();
        let usual =
            widths.iter().rev().max_by_key(|width| widths.iter().filter(|other| other == width).count());
        let dimension = header.map(|(_, dimension)| dimension).or(usual.copied()).unwrap_or(0);
        let fitting = body
            .iter()
            .zip(&widths)
            .filter(|(line, width)| **width == dimension && (has_fractions(line) || !has_words))
            .count();
        Ok(Self {
            rows: header.map(|(rows, _)| rows),
            dimension,
            has_words,
            is_sure: dimension > 1 && 2 * fitting > body.len(),
        })
    }
}

/// A `.txt` has a text on each line, unless its lines end in vectors.
pub(crate) fn read_or_texts(source: &Source) -> Result<Records> {
    let column = source.options.column;
    ensure!(
        column.is_none_or(|name| ["text", "vector"].contains(&name)),
        Invalid,
        "its column may be \"text\" or \"vector\""
    );
    if column.map_or_else(|| Layout::of(source).map(|layout| layout.is_sure), |name| Ok(name == "vector"))? {
        return read(source);
    }
    source.lines()?.all().map(Collection::Text).map(Records::of)
}

pub(crate) fn read(source: &Source) -> Result<Records> {
    let Layout { rows, dimension: usual, has_words, .. } = Layout::of(source)?;
    let has_words = has_words && source.options.id_column != Some("") || rows.is_some();
    let (mut values, mut words, mut dimension, mut is_header) =
        (Vec::new(), Vec::new(), usual, rows.is_some());
    let mut lines = source.lines()?;
    while let Some((at, line)) = lines.next()? {
        let line = line.trim_ascii();
        if line.is_empty() || std::mem::take(&mut is_header) {
            continue;
        }
        // A few of GloVe's words have spaces in them.
        let mut items = line.split_ascii_whitespace().peekable();
        if has_words {
            let mut word = items.next().unwrap_or_default().to_owned();
            while let Some(more) = items.next_if(|item| number(item.as_bytes()).is_none()) {
                word = format!("{word} {more}");
            }
            words.push(word);
        }
        let pushed = push_row(&mut values, &mut dimension, items.map(str::as_bytes));
        let pushed = pushed.and_then(|()| {
            (dimension == usual)
                .then_some(())
                .ok_or_else(|| format!("its vector has {dimension} values, where {usual} are needed"))
        });
        pushed.map_err(|cause| anear::Error::Invalid(format!("line {at}: {cause}")))?;
    }
    ensure!(
        rows.is_none_or(|rows| rows == words.len()),
        Invalid,
        "its first line promises {} rows, but {} follow",
        rows.unwrap_or(0),
        words.len()
    );
    Ok(Records {
        ids: has_words.then(|| parse_ids(words, source.options.id_kind)),
        ..Records::of(untyped(values, dimension))
    })
}

fn first_line(reader: &mut impl BufRead, source: &Source) -> Result<Option<(usize, usize)>> {
    let mut line = Vec::new();
    reader.take(32).read_until(b'\n', &mut line).map_err(source.failed())?;
    Ok(str::from_utf8(&line).ok().filter(|line| line.ends_with('\n')).and_then(counts))
}

/// Whether a `.bin` is word2vec's.
pub(crate) fn has_counts(source: &Source) -> Result<bool> {
    Ok(first_line(&mut source.bytes(0)?, source)?.is_some())
}

/// Under the counts, each word is followed by a space and its values as `f32`.
pub(crate) fn read_binary(source: &Source) -> Result<Records> {
    let mut reader = source.bytes(0)?;
    let (rows, dimension) = first_line(&mut reader, source)?.unwrap_or_default();
    Vectors::check_shape(rows, dimension)?;
    let count = rows as u64 * dimension as u64;
    ensure!(
        4 * count <= source.len,
        Invalid,
        "it is cut short: {rows} rows of {dimension} need over {} bytes, but it has {}",
        4 * count,
        source.len
    );
    let (mut values, mut words, mut word) = (zeros::<f32>(count)?, Vec::new(), Vec::new());
    for (row, values) in values.chunks_mut(dimension.max(1)).enumerate() {
        source.job.report_now_and_then(row, rows)?;
        word.clear();
        reader.by_ref().take(MOST_WORD_BYTES).read_until(b' ', &mut word).map_err(source.failed())?;
        let is_whole = word.ends_with(b" ") && reader.read_exact(bytemuck::cast_slice_mut(values)).is_ok();
        ensure!(is_whole, Invalid, "row {row} is cut short");
        // word2vec cuts long words within a letter.
        words.push(String::from_utf8_lossy(word.trim_ascii()).into_owned());
    }
    ensure!(
        reader.fill_buf().map_err(source.failed())?.trim_ascii().is_empty(),
        Invalid,
        "more follows its {rows} rows"
    );
    Ok(Records {
        ids: Some(parse_ids(words, source.options.id_kind)),
        ..Records::of(Collection::Dense { values, dimension })
    })
}
