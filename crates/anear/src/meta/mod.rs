//! Metadata: as users give it, and as indexed columns.

pub(crate) mod column;
pub(crate) mod key;
pub(crate) mod table;
mod value;

use std::collections::BTreeMap;

use anear_vectors::ensure;

pub use self::key::FieldType;
pub use self::value::{MAX_DEPTH, Value};
use crate::Result;

/// The most metadata fields that an index may have.
pub const MAX_META_FIELDS: usize = 4096;

/// One row's metadata.
pub type Record = BTreeMap<String, Value>;

/// The metadata of some rows.
///
/// ```
/// use anear::{Meta, Value};
///
/// let by_columns = Meta::default().column("tenant", ["acme", "zenith"])?.column("year", [2024, 2025])?;
///
/// let mut by_rows = Meta::default();
/// by_rows.push([("tenant", Value::from("acme")), ("year", 2024.into())])?;
/// by_rows.push([("tenant", Value::from("zenith")), ("year", 2025.into())])?;
/// assert_eq!(by_rows, by_columns);
/// # Ok::<(), anear::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    rows: usize,
    /// For each field, the rows that have it, in rising order.
    columns: BTreeMap<String, Vec<(u32, Value)>>,
}

impl Meta {
    /// Adds a field with a value for every row.
    pub fn column(mut self, name: &str, values: impl IntoIterator<Item = impl Into<Value>>) -> Result<Self> {
        let cells: Vec<_> = (0..).zip(values.into_iter().map(Into::into)).collect();
        let (count, rows) = (cells.len(), self.rows);
        ensure!(
            count == rows || self.is_blank(),
            Invalid,
            "the field {name:?} has {count} values, but others have {rows}"
        );
        ensure!(!self.columns.contains_key(name), Invalid, "the field {name:?} is given twice");
        self.rows = count;
        *self.cells(name)? = cells;
        Ok(self)
    }

    /// Adds a row with any of the fields.
    pub fn push(&mut self, record: impl IntoIterator<Item = (impl AsRef<str>, Value)>) -> Result<()> {
        let row = self.rows as u32;
        self.rows += 1;
        record.into_iter().try_for_each(|(name, value)| {
            let (name, cells) = (name.as_ref(), self.cells(name.as_ref())?);
            ensure!(
                cells.last().is_none_or(|cell| cell.0 != row),
                Invalid,
                "row {row} has the field {name:?} twice"
            );
            cells.push((row, value));
            Ok(())
        })
    }

    /// These rows and then those of `next`, which are as many as `counts` say even if they have no fields.
    pub fn followed_by(mut self, next: Self, counts: [usize; 2]) -> Result<Self> {
        for (name, cells) in next.columns {
            self.cells(&name)?.extend(cells.into_iter().map(|(row, value)| (counts[0] as u32 + row, value)));
        }
        Ok(Self { rows: counts[0] + counts[1], ..self })
    }

    /// The values of one row.
    pub fn record(&self, row: usize) -> Record {
        let cell = |(name, cells): (&String, &Vec<(u32, Value)>)| {
            let value = &cells[cells.binary_search_by_key(&row, |cell| cell.0 as usize).ok()?].1;
            (*value != Value::Null).then(|| (name.clone(), value.clone()))
        };
        self.columns.iter().filter_map(cell).collect()
    }

    /// The names of its fields, in order.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.columns.keys().map(String::as_str)
    }

    /// Whether any row has a field.
    pub fn has_fields(&self) -> bool {
        !self.columns.is_empty()
    }

    /// How many rows it describes.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Metadata goes by position. A field `id` that has the rows' `ids` in another order shows that it was meant to go by those.
    pub(crate) fn check_order(&self, ids: &[crate::Id]) -> Result<()> {
        let own = self.columns.iter().find(|(name, _)| name.eq_ignore_ascii_case("id"));
        let Some((name, cells)) = own.filter(|(_, cells)| cells.len() == ids.len()) else { return Ok(()) };
        let text =
            |value: &Value| if let Value::Text(text) = value { text.clone() } else { value.to_string() };
        let (mut given, mut found): (Vec<_>, Vec<_>) =
            ids.iter().zip(cells).map(|(id, (_, value))| (id.to_string(), text(value))).unzip();
        let Some(row) = given.iter().zip(&found).position(|(id, value)| id != value) else { return Ok(()) };
        given.sort_unstable();
        found.sort_unstable();
        ensure!(
            given != found,
            Invalid,
            "row {row} has the id {}, but {} in its metadata's field {name:?}; put the metadata in the order of the rows",
            ids[row].key(),
            cells[row].1
        );
        Ok(())
    }

    /// Whether it has neither rows nor fields, and so fits any number of rows.
    fn is_blank(&self) -> bool {
        self.rows == 0 && self.columns.is_empty()
    }

    fn cells(&mut self, name: &str) -> Result<&mut Vec<(u32, Value)>> {
        ensure!(
            !name.starts_with('$'),
            Invalid,
            "the field {name:?} starts with $, as only a filter's operators may"
        );
        check_field_count(self.columns.len() + usize::from(!self.columns.contains_key(name)))?;
        Ok(self.columns.entry(name.into()).or_default())
    }
}

fn check_field_count(count: usize) -> Result<()> {
    ensure!(count <= MAX_META_FIELDS, Invalid, "there are more than {MAX_META_FIELDS} metadata fields");
    Ok(())
}
