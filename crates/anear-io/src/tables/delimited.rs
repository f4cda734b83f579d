//! CSV and TSV, as people save them.

use anear::{Collection, Error, IdKind, Meta, Result};
use csv::ByteRecord;

use super::dialect::{Dialect, reader};
use super::numbers::{items, push_row};
use super::roles::{self, Roles, Rows};
use super::{Want, cells};
use crate::Records;
use crate::ids::{parse_ids, unless_counting};
use crate::records::untyped;
use crate::source::Source;

pub(crate) fn read(source: &Source, want: Want) -> Result<Records> {
    let dialect = Dialect::of(source, want)?;
    if dialect.columns.is_empty() {
        return Ok(Records { ids: (want == Want::Ids).then(Vec::new), ..Records::none() });
    }
    let roles = roles::of(&dialect.columns, want, source)?;
    let mut table = Table {
        roles: &roles,
        stray_mark: dialect.stray_mark,
        values: Vec::new(),
        dimension: 0,
        texts: Vec::new(),
        ids: Vec::new(),
        meta: vec![Vec::new(); roles.meta.len()],
    };
    let (mut reader, mut record, mut rows) =
        (reader(source.text()?, dialect.delimiter, dialect.has_quotes), ByteRecord::new(), 0);
    let (mut blanks, mut done) = (Vec::new(), 0);
    let named = dialect.columns.iter().rposition(|column| !column.name.is_empty()).map_or(0, |last| last + 1);
    let failed = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => source.failed()(error),
        other => Error::Invalid(format!("{other:?}")),
    };
    for _ in 0..dialect.skipped {
        reader.read_byte_record(&mut record).map_err(failed)?;
    }
    while reader.read_byte_record(&mut record).map_err(failed)? {
        dialect.mend(&mut record);
        source.report(std::mem::replace(&mut done, reader.position().byte()), done)?;
        // An empty text that is a whole row has quotes, or the parser would have skipped it.
        if record.as_slice().trim_ascii().is_empty() && (named > 1 || roles.rows != Rows::Texts(0)) {
            blanks.push(rows);
            continue;
        }
        let is_even = record.len() >= named
            && record.iter().skip(dialect.columns.len()).all(|cell| cell.trim_ascii().is_empty());
        let pushed = if is_even {
            table.push(&record)
        } else {
            Err(format!("it has {} cells, where {} are needed", record.len(), dialect.width))
        };
        pushed.map_err(|cause| Error::Invalid(format!("row {rows}: {cause}")))?;
        rows += 1;
    }

    if table.ends_with_total() {
        table.values.truncate(table.values.len() - table.dimension);
        table.meta.iter_mut().chain([&mut table.ids]).for_each(|cells| _ = cells.pop());
    }
    // pandas makes floats of integers.
    if table.ids.iter().all(|id| id.strip_suffix(".0").is_some_and(|whole| whole.parse::<u64>().is_ok()))
        && source.options.id_kind != Some(IdKind::String)
    {
        table.ids.iter_mut().for_each(|id| id.truncate(id.len() - 2));
    }

    // A row of empty cells may be that of a vector with no metadata, and the last may be a spreadsheet's padding.
    let missing = if let Want::Meta(wanted) = want { wanted.saturating_sub(rows) } else { 0 };
    let inner = blanks.partition_point(|&before| before < rows);
    let blanks = if (inner..=blanks.len()).contains(&missing) { &blanks[..missing] } else { &[] };
    let mut meta = Meta::default();
    for (&at, own) in roles.meta.iter().zip(&table.meta) {
        let (name, own) = (&dialect.columns[at].name, with_blanks(own, blanks));
        let known = source.options.field_types.and_then(|types| *types.get(name)?);
        meta = meta.column(name, cells::column(&own, known, dialect.stray_mark))?;
    }
    let ids = roles.ids.and_then(|at| {
        unless_counting(
            parse_ids(table.ids, source.options.id_kind),
            dialect.columns[at].is_index && want == Want::Rows,
            source,
        )
    });
    let rows = if let Rows::Texts(_) = roles.rows {
        Collection::Text(table.texts)
    } else {
        untyped(table.values, table.dimension)
    };
    Ok(Records { ids, meta, ..Records::of(rows) })
}

/// `cells` with an empty one before each of the rising `places`.
fn with_blanks<'a>(cells: &'a [String], places: &[usize]) -> Vec<&'a str> {
    let (mut all, mut done) = (Vec::with_capacity(cells.len() + places.len()), 0);
    for &place in places {
        all.extend(cells[std::mem::replace(&mut done, place)..place].iter().map(String::as_str).chain([""]));
    }
    all.extend(cells[done..].iter().map(String::as_str));
    all
}

struct Table<'a> {
    roles: &'a Roles,
    stray_mark: Option<u8>,
    values: Vec<f32>,
    dimension: usize,
    texts: Vec<String>,
    ids: Vec<String>,
    meta: Vec<Vec<String>>,
}

impl Table<'_> {
    /// Whether the last row is a spreadsheet's sum of the others.
    fn ends_with_total(&self) -> bool {
        let is_named = self.ids.len() > 1
            && self.ids.last().is_some_and(|id| ["total", "sum"].contains(&&*id.to_lowercase()));
        let (rest, last) = self.values.split_at(self.values.len() - self.dimension);
        let is_sum = |(at, &total): (usize, &f32)| {
            let sum: f64 = rest.iter().skip(at).step_by(last.len()).copied().map(f64::from).sum();
            (sum - f64::from(total)).abs() <= 1e-4 * (1.0 + sum.abs())
        };
        is_named && !last.is_empty() && last.iter().enumerate().all(is_sum)
    }

    fn push(&mut self, record: &ByteRecord) -> Result<(), String> {
        let cell = |at: usize| record.get(at).unwrap_or_default();
        let text = |at: usize| str::from_utf8(cell(at)).map(str::trim).map_err(|cause| cause.to_string());
        let owned = |at| text(at).map(|text| cells::as_typed(text).replace("\r\n", "\n").replace('\r', "\n"));
        if let (Rows::Spread(columns), Some(mark)) = (&self.roles.rows, self.stray_mark)
            && memchr::memchr(mark, record.as_slice()).is_some()
            && let Some(&at) = columns.iter().find(|&&at| cell(at).contains(&mark))
        {
            return Err(format!(
                "{:?} has another decimal mark than the rest, or one for thousands",
                text(at)?
            ));
        }
        match self.roles.rows {
            Rows::Spread(ref columns) => {
                push_row(&mut self.values, &mut self.dimension, columns.iter().map(|&at| cell(at)))?
            }
            Rows::Lists(at) => {
                push_row(&mut self.values, &mut self.dimension, items(text(at)?).map(str::as_bytes))?
            }
            Rows::Texts(at) => self.texts.push(owned(at)?),
            Rows::None => {}
        }
        if let Some(at) = self.roles.ids {
            self.ids.push(Some(owned(at)?).filter(|id| !id.is_empty()).ok_or("it has no id")?);
        }
        self.roles
            .meta
            .iter()
            .zip(&mut self.meta)
            .try_for_each(|(&at, cells)| owned(at).map(|text| cells.push(text)))?;
        Ok(())
    }
}
