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
    /// Where their metadata is, if the index has any.
    pub(crate) records: Vec<Option<(Arc<Table>, u32)>>,
}

impl Hits {
    /// False only if [`meta`](Self::meta) would give empty records, which this tells without making them.
    pub fn may_have_meta(&self) -> bool {
        !self.records.is_empty()
    }

    /// The rows' metadata, as it was when they were found.
    pub fn meta(&self) -> Vec<Record> {
        let record = |at: usize| self.records.get(at)?.as_ref().map(|(table, row)| table.record(*row));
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
