//! A segment's metadata.

use std::collections::BTreeMap;
use std::sync::Arc;

use anear_vectors::store::{Ragged, Sections};
use anear_vectors::{Job, ensure};

use super::column::{Cell, Column, ColumnBuilder};
use super::{FieldType, Meta, Record, Value, check_field_count, key};
use crate::{Error, Result};

/// Every field that an index was ever given, with its type once a value has told that.
pub(crate) type Schema = BTreeMap<String, Option<FieldType>>;

/// The fields that some row has.
#[derive(Default)]
pub(crate) struct Table(BTreeMap<String, Arc<Column>>);

impl Table {
    /// Indexes the `meta` of so many `rows`, and adds its fields to `schema`.
    pub fn of(meta: &Meta, rows: usize, schema: &mut Schema, job: &Job) -> Result<Self> {
        ensure!(
            meta.rows == rows || meta.is_blank(),
            Invalid,
            "meta has {} rows, but there are {rows} vectors",
            meta.rows
        );
        let (mut table, mut key) = (Self::default(), Vec::new());
        for (name, cells) in &meta.columns {
            let (mut column, field) = (ColumnBuilder::default(), schema.entry(name.clone()).or_default());
            for (row, value) in cells {
                job.report_now_and_then(*row as usize + 1, rows)?;
                let mut number = |value| match key::write(value, field, &mut key) {
                    Ok(()) => Ok(column.number(&key)),
                    Err(cause) => Err(Error::Invalid(format!("row {row} of the field {name:?}: {cause}"))),
                };
                if let Value::List(items) = value {
                    let numbers = items.iter().map(number).collect::<Result<Vec<_>>>()?;
                    column.push(*row, Cell::List(&numbers));
                } else {
                    let cell = Cell::One(number(value)?);
                    column.push(*row, cell);
                }
            }
            table.add(name, column, rows)?;
        }
        check_field_count(schema.len()).map(|()| table)
    }

    /// So many `rows` from several tables, each with the new number of each of its rows. The numbers rise.
    pub fn merged(tables: &[(&Self, Vec<Option<u32>>)], rows: usize, job: &Job) -> Result<Self> {
        let (mut columns, mut table) = (BTreeMap::<&str, ColumnBuilder>::new(), Self::default());
        for (old, numbers) in tables {
            old.0.iter().for_each(|(name, column)| columns.entry(name).or_default().extend(column, numbers));
        }
        for (name, column) in columns {
            job.report(0.0)?;
            table.add(name, column, rows)?;
        }
        Ok(table)
    }

    fn add(&mut self, name: &str, column: ColumnBuilder, rows: usize) -> Result<()> {
        self.0.extend(column.finish(rows)?.map(|column| (name.into(), column.into())));
        Ok(())
    }

    pub fn load(sections: &Sections, rows: usize) -> Result<Self> {
        if sections.is_empty() {
            return Ok(Self::default());
        }
        let names = Ragged::load(&sections.folder("names"))?;
        let column = |at: usize| {
            Ok((names.text(at).into(), Column::load(&sections.folder(&at.to_string()), rows)?.into()))
        };
        (0..names.count()).map(column).collect::<Result<_>>().map(Self)
    }

    pub fn save(&self) -> Sections {
        if self.is_empty() {
            return Sections::default();
        }
        let names = Sections::default().with_folder("names", self.0.keys().collect::<Ragged<u8>>().save());
        self.0
            .values()
            .enumerate()
            .fold(names, |all, (at, column)| all.with_folder(&at.to_string(), column.save()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn column(&self, name: &str) -> Option<&Arc<Column>> {
        self.0.get(name)
    }

    pub fn record(&self, row: u32) -> Record {
        self.0.iter().filter_map(|(name, column)| Some((name.clone(), column.value(row)?))).collect()
    }
}
