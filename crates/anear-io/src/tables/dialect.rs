//! How a table of text is laid out, as its first rows tell: the delimiter, any title, the header and the columns.

use std::io::{BufRead, Read};

use anear::Result;
use anear_vectors::ensure;
use csv::{ByteRecord, Reader, ReaderBuilder};

use super::Want;
use super::numbers::{is_whole, number, vector};
use super::roles::{Column, Holds};
use crate::format::extension;
use crate::source::Source;

const SAMPLE_ROWS: usize = 64;
const SAMPLE_BYTES: u64 = 4 << 20;
/// So many whole numbers that count up are no chance.
const SURE_COUNTING: usize = 3;

type Row = Vec<String>;

pub(super) struct Dialect {
    pub delimiter: u8,
    pub has_quotes: bool,
    /// Whether a vector in brackets may lack the quotes that would keep it in one cell.
    has_bare_lists: bool,
    /// How many rows come before the values.
    pub skipped: usize,
    /// How many cells a row has, with any blank ones at its end.
    pub width: usize,
    pub columns: Vec<Column>,
    /// Which of `.` and `,` is not the decimal mark, if that is known. In a number it could mark thousands.
    pub stray_mark: Option<u8>,
}

pub(super) fn reader<R: Read>(text: R, delimiter: u8, has_quotes: bool) -> Reader<R> {
    ReaderBuilder::new()
        .quoting(has_quotes)
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .buffer_capacity(1 << 16)
        .from_reader(text)
}

fn filled(row: &Row) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

fn is_value(cell: &str) -> bool {
    number(cell.as_bytes()).is_some() || vector(cell).is_some()
}

/// Joins the cells from one that starts with `[` to one that ends with `]`.
fn join_lists(record: &mut ByteRecord, delimiter: u8) {
    let (mut joined, mut open) = (ByteRecord::new(), Vec::new());
    for cell in &*record {
        open.extend_from_slice(cell);
        if open.trim_ascii_start().starts_with(b"[") && !open.trim_ascii_end().ends_with(b"]") {
            open.push(delimiter);
        } else {
            joined.push_field(&std::mem::take(&mut open));
        }
    }
    open.pop().into_iter().for_each(|_| joined.push_field(&open));
    joined.set_position(record.position().cloned());
    *record = joined;
}

/// The first rows, as cut by one delimiter.
struct Sample {
    delimiter: u8,
    has_bare_lists: bool,
    rows: Vec<Row>,
    width: usize,
}

impl Sample {
    fn new(head: &[u8], is_all: bool, delimiter: u8, has_quotes: bool) -> Self {
        let mut records: Vec<_> = reader(head, delimiter, has_quotes)
            .into_byte_records()
            .map_while(Result::ok)
            .take(SAMPLE_ROWS)
            .collect();
        records.truncate(records.len() - usize::from(!is_all && records.len() > 1));
        let opens_list =
            |cell: &[u8]| cell.trim_ascii().strip_prefix(b"[").is_some_and(|first| number(first).is_some());
        let has_bare_lists = delimiter == b',' && records.iter().flatten().any(opens_list);
        records.iter_mut().filter(|_| has_bare_lists).for_each(|record| join_lists(record, delimiter));
        let cell = |cell| String::from_utf8_lossy(cell).trim().trim_start_matches('\u{feff}').to_owned();
        let rows: Vec<Row> = records.iter().map(|record| record.iter().map(cell).collect()).collect();
        let lengths = || rows.iter().filter(|row| filled(row) > 0).map(Vec::len);
        // Among equally common lengths the first counts, unless it is that of a title.
        let width = lengths().rev().max_by_key(|&length| {
            (
                lengths().filter(|&other| other == length).count()
                    * usize::from(length > 1 || lengths().all(|other| other == 1) || rows.len() > 8),
                length > 1,
            )
        });
        Self { delimiter, has_bare_lists, width: width.unwrap_or(0), rows }
    }

    /// How many rows it cuts alike into several cells, and then how many thousandths of the cells are values.
    fn merit(&self) -> (usize, usize) {
        let even = || {
            self.rows.iter().filter(|row| row.len() == self.width && (self.width > 1 || self.has_bare_lists))
        };
        let cells = || even().flatten().take(4096);
        let values = 1000 * cells().filter(|cell| is_value(cell)).count() / cells().count().max(1);
        // A mark in a few texts of a single column cuts nothing.
        let is_chance =
            values == 0 && 2 * even().count() <= self.rows.iter().filter(|row| filled(row) > 0).count();
        (if is_chance { 0 } else { even().count() }, values)
    }
}

/// The line of a quote that opens a cell and does not close at its end. The parser would take the next rows into that cell.
fn stray_quote(source: &Source, delimiter: u8) -> Result<Option<usize>> {
    let (mut lines, mut opened) = (source.lines()?, None);
    while let Some((number, line)) = lines.next()? {
        let (line, mut quotes) = (line.as_bytes(), memchr::memchr_iter(b'"', line.as_bytes()));
        while let Some(at) = quotes.next() {
            match opened {
                None => opened = (at == 0 || line[at - 1] == delimiter).then_some(number),
                Some(_) if line.get(at + 1) == Some(&b'"') => _ = quotes.next(),
                Some(_)
                    if line[at + 1..]
                        .iter()
                        .find(|&&byte| byte != b' ')
                        .is_none_or(|&next| next == delimiter) =>
                {
                    opened = None
                }
                Some(_) => return Ok(opened),
            }
        }
    }
    Ok(opened)
}

impl Dialect {
    pub fn of(source: &Source, want: Want) -> Result<Self> {
        let (mut head, mut text) = (Vec::new(), source.text()?);
        text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut head).map_err(source.failed())?;
        let is_all = text.fill_buf().map_err(source.failed())?.is_empty();
        let usual = if [source.path, &source.path.with_extension("")]
            .into_iter()
            .any(|path| extension(path) == "tsv")
        {
            b'\t'
        } else {
            b','
        };
        let sample = |delimiter| Sample::new(&head, is_all, delimiter, true);
        let best = [b'|', b',', b';', b'\t', usual]
            .into_iter()
            .max_by_key(|&delimiter| sample(delimiter).merit())
            .unwrap_or(usual);
        // Corpora in TSV often give quotes no meaning.
        let stray = stray_quote(source, best)?;
        ensure!(
            stray.is_none() || best == b'\t',
            Invalid,
            "line {} opens a quote that does not end its cell; is the file cut short?",
            stray.unwrap_or(0)
        );
        let has_quotes = stray.is_none();
        let Sample { delimiter, has_bare_lists, mut rows, width } =
            Sample::new(&head, is_all, best, has_quotes);
        // NumPy writes a header as a comment.
        rows.iter_mut()
            .filter_map(|row| row.first_mut())
            .filter(|cell| cell.starts_with("# "))
            .take(1)
            .for_each(|cell| cell.replace_range(..2, ""));

        let used = rows
            .iter()
            .filter_map(|row| row.iter().take(width).rposition(|cell| !cell.is_empty()))
            .max()
            .map_or(0, |last| last + 1);
        let is_title = |row: &Row| {
            filled(row) == 0
                || (used > 1
                    && !is_value(&row[0])
                    && (row.len() != width && filled(row) < used - 1
                        || filled(row) == 1 && !row[0].is_empty()))
        };
        let titles = rows.iter().take_while(|row| is_title(row)).count();
        let Some((first, body)) = rows[titles..].split_first() else {
            return Ok(Self {
                delimiter,
                has_quotes,
                has_bare_lists,
                skipped: titles,
                width,
                columns: Vec::new(),
                stray_mark: None,
            });
        };
        let body: Vec<&Row> = body.iter().filter(|row| filled(row) > 0).collect();
        let has_header = match (source.options.header, want) {
            (Some(has_header), _) => has_header,
            (None, Want::Meta(_)) => true,
            (None, Want::Ids) if used == 1 => super::roles::ID_NAMES.contains(&&*first[0].to_lowercase()),
            _ => is_header(first, &body)?,
        };
        let may_be_row = |row: &Row| filled(row) > 0 && row.len() > 1;
        let lacks_values = holds(&body, 0) == Holds::Text && rows[..titles].last().is_some_and(may_be_row);
        ensure!(
            has_header || !lacks_values || source.options.header.is_some(),
            Invalid,
            "it starts with a title or a row that lacks its values; if a title, give header=false"
        );

        let values: Vec<&Row> = (!has_header).then_some(first).into_iter().chain(body).collect();
        let columns = if values.is_empty() && is_all && want == Want::Rows {
            Vec::new()
        } else if has_header {
            named(first, &values)
        } else {
            unnamed(used, &values, source.options.id_column.is_none())
        };
        Ok(Self {
            delimiter,
            has_quotes,
            has_bare_lists,
            skipped: titles + usize::from(has_header),
            width: if has_header { first.len() } else { width },
            columns,
            stray_mark: stray_mark(&values, delimiter),
        })
    }

    pub fn mend(&self, record: &mut ByteRecord) {
        if self.has_bare_lists {
            join_lists(record, self.delimiter);
        }
    }
}

/// What most of the cells of a column hold, so that a stray one is an error and does not change the layout.
fn holds(rows: &[&Row], at: usize) -> Holds {
    let cells = || rows.iter().filter_map(|row| row.get(at)).filter(|cell| !cell.is_empty());
    let most = |test: fn(&str) -> bool| 2 * cells().filter(|cell| test(cell)).count() > cells().count();
    if most(|cell| number(cell.as_bytes()).is_some()) {
        Holds::Numbers(cells().all(|cell| is_whole(cell)))
    } else if most(|cell| vector(cell).is_some()) {
        Holds::Lists(cells().all(|cell| vector(cell) != Some(false)))
    } else if cells().count() > 0 {
        Holds::Text
    } else {
        Holds::Other
    }
}

fn stray_mark(rows: &[&Row], delimiter: u8) -> Option<u8> {
    let numbers = || rows.iter().copied().flatten().filter(|cell| number(cell.as_bytes()).is_some());
    let is_decimal = |mark: char| {
        let is_sure = |(whole, fraction): (&str, &str)| {
            fraction.len() != 3 || !(1..=3).contains(&whole.trim_start_matches(['-', '0']).len())
        };
        numbers().any(|cell| cell.split_once(mark).is_some_and(is_sure))
    };
    match (is_decimal('.'), is_decimal(',')) {
        (false, true) => Some(b'.'),
        (false, false) if delimiter == b';' && !numbers().any(|cell| cell.contains('.')) => None,
        _ => Some(b','),
    }
}

fn counts_up<'a>(cells: impl Iterator<Item = &'a String>) -> bool {
    let numbers: Option<Vec<u64>> = cells.map(|cell| cell.parse().ok()).collect();
    numbers.is_some_and(|numbers| numbers.array_windows().all(|[a, b]| a.checked_add(1) == Some(*b)))
}

fn is_header(first: &Row, body: &[&Row]) -> Result<bool> {
    let valued: Vec<usize> = (0..first.len())
        .filter(|&at| matches!(holds(body, at), Holds::Numbers(_) | Holds::Lists(_)))
        .collect();
    let is_name = |at: &&usize| !super::cells::is_missing(&first[**at]) && !is_value(&first[**at]);
    if valued.is_empty() {
        return Ok(!first.iter().any(|cell| is_value(cell)));
    }
    // pandas names columns by their numbers.
    let numbers = || first.iter().filter(|cell| is_value(cell));
    if numbers().next().is_some_and(|cell| cell == "0") && counts_up(numbers()) {
        let has_fractions =
            valued.iter().any(|&at| matches!(holds(body, at), Holds::Numbers(false) | Holds::Lists(_)));
        let is_sure = has_fractions && numbers().count() > 1
            || first[0].is_empty()
            || valued.iter().any(|at| is_name(&at))
            || numbers().count() > 2 * SURE_COUNTING;
        ensure!(
            is_sure || numbers().count() < SURE_COUNTING,
            Invalid,
            "its first row, which counts from 0, may be a header or a vector; say which with header"
        );
        return Ok(is_sure);
    }
    Ok(valued.iter().filter(is_name).count() > valued.iter().filter(|&&at| is_value(&first[at])).count() / 2)
}

fn named(header: &Row, values: &[&Row]) -> Vec<Column> {
    let column = |(at, name): (usize, &String)| {
        let holds = if name.eq_ignore_ascii_case("text") { Holds::Text } else { holds(values, at) };
        Column {
            name: super::cells::as_typed(name).into(),
            holds,
            is_index: at == 0 && holds != Holds::Other && (name.is_empty() || name == "Unnamed: 0"),
        }
    };
    header.iter().enumerate().map(column).collect()
}

/// Columns of numbers are called by their own numbers, and others by `column_` and that.
fn unnamed(used: usize, values: &[&Row], may_have_ids: bool) -> Vec<Column> {
    let all: Vec<Holds> = (0..used).map(|at| holds(values, at)).collect();
    let has_ids = may_have_ids && first_are_ids(values.iter().map(|row| &row[0]), &all);
    let column = |(at, &holds): (usize, &Holds)| {
        let name = match holds {
            _ if at == 0 && has_ids => "id".into(),
            Holds::Other
                if all[at + 1..]
                    .iter()
                    .chain(&all[..at])
                    .all(|holds| !matches!(holds, Holds::Numbers(_)))
                    || at == 0 =>
            {
                String::new()
            }
            Holds::Numbers(_) | Holds::Other => format!("{}", at + 1),
            _ => format!("column_{}", at + 1),
        };
        Column { name, holds, is_index: false }
    };
    all.iter().enumerate().map(column).collect()
}

/// Whether the `first` of columns that hold `all` that, and that have no names, holds ids.
pub(super) fn first_are_ids<'a>(first: impl Iterator<Item = &'a String> + Clone, all: &[Holds]) -> bool {
    let distinct = std::collections::BTreeSet::from_iter(first.clone()).len();
    let are_many = distinct == first.clone().count() && distinct >= SURE_COUNTING;
    match all {
        [Holds::Text, _, ..] => true,
        [Holds::Numbers(true), rest @ ..] if rest.iter().any(|holds| matches!(holds, Holds::Lists(_))) => {
            true
        }
        [Holds::Numbers(true), rest @ ..] if !rest.is_empty() => {
            are_many
                && (!rest.contains(&Holds::Numbers(true))
                    || (counts_up(first)
                        && (distinct > 2 * SURE_COUNTING || rest.contains(&Holds::Numbers(false)))))
        }
        _ => false,
    }
}
