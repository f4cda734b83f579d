//! An index at one moment.

use crate::meta::table::Schema;
use crate::options::Memory;
use crate::schema::definition::Definition;
use crate::segment::Live;
use crate::{Id, IdKind, Result};

/// Searches hold one while they run. A writer changes a copy, which shares the segments, and then puts it in place.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub fields: Vec<Definition>,
    pub seed: u64,
    pub memory: Memory,
    /// `None` until a row has told it.
    pub id_kind: Option<IdKind>,
    pub schema: Schema,
    /// The main segment, which has the spec, and then smaller ones of later rows.
    pub segments: Vec<Live>,
    /// One more than the largest integer id that a row ever had.
    pub next_id: u64,
    pub next_serial: u64,
    pub history: History,
}

/// What a save needs to know of the changes before it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct History {
    /// A checksum of the index as it was built, which tells its files from those of other indexes.
    pub lineage: u64,
    /// How often it has changed in this process, and how often it was compacted.
    pub changes: u64,
    pub compactions: u64,
}

impl Snapshot {
    pub fn len(&self) -> usize {
        self.segments.iter().map(Live::count).sum()
    }

    /// The number of the segment that has `id`, and its row there.
    pub fn find(&self, id: &Id) -> Option<(u32, u32)> {
        let in_segment = |(number, live): (u32, &Live)| {
            Some((number, live.segment.ids.find(id.key()).filter(|&row| live.has(row))?))
        };
        (0..).zip(&self.segments).find_map(in_segment)
    }

    pub fn check_ids(&self, ids: &[Id]) -> Result<()> {
        self.id_kind.map_or(Ok(()), |kind| kind.check(ids))
    }
}
