//! What a search returns.

use std::fmt;
use std::sync::Arc;

use crate::meta::table::Table;
use crate::{Id, Record};

/// One query's nearest rows, best first.
#[derive(Clone, Default)]
pub struct Hits {
    /// The rows' ids.
    pub ids: Vec<Id>,
    /// Their scores. Larger is always better: see [`Metric`](crate::Metric).
    pub scores: Vec<f32>,
    pub(crate) records: Records,
}

/// Where some hits' metadata is, if the index has any. Each table is held once, since threads contend for its count.
#[derive(Clone, Default)]
pub(crate) struct Records {
    tables: Vec<Arc<Table>>,
    /// A table's number, which may be that of none, and a row of it.
    rows: Vec<(u32, u32)>,
}

impl Records {
    pub fn get(&self, at: usize) -> Option<(&Arc<Table>, u32)> {
        let &(table, row) = self.rows.get(at)?;
        Some((self.tables.get(table as usize)?, row))
    }

    pub fn push(&mut self, record: Option<(&Arc<Table>, u32)>) {
        let Some((table, row)) = record else { return self.rows.push((u32::MAX, 0)) };
        let known = self.tables.iter().position(|known| Arc::ptr_eq(known, table));
        self.rows.push((known.unwrap_or(self.tables.len()) as u32, row));
        self.tables.extend(known.is_none().then(|| table.clone()));
    }
}

impl<'a> FromIterator<Option<(&'a Arc<Table>, u32)>> for Records {
    fn from_iter<I: IntoIterator<Item = Option<(&'a Arc<Table>, u32)>>>(all: I) -> Self {
        let all = all.into_iter();
        let mut records = Self { tables: Vec::new(), rows: Vec::with_capacity(all.size_hint().0) };
        all.for_each(|record| records.push(record));
        records
    }
}

impl Hits {
    /// False only if [`meta`](Self::meta) would give empty records, which this tells without making them.
    pub fn may_have_meta(&self) -> bool {
        !self.records.tables.is_empty()
    }

    /// The rows' metadata, as it was when they were found.
    pub fn meta(&self) -> Vec<Record> {
        let record = |at: usize| self.records.get(at).map(|(table, row)| table.record(row));
        (0..self.ids.len()).map(|at| record(at).unwrap_or_default()).collect()
    }
}

impl PartialEq for Hits {
    fn eq(&self, other: &Self) -> bool {
        self.ids == other.ids && self.scores == other.scores
    }
}

impl fmt::Debug for Hits {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Hits")
            .field("ids", &self.ids)
            .field("scores", &self.scores)
            .finish_non_exhaustive()
    }
}
