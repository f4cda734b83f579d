//! An index at one moment.

use std::sync::Arc;

use anear_indexes::Spec;
use anear_vectors::Job;

use crate::meta::table::Schema;
use crate::plan::Tuned;
use crate::segment::{Field, Live, Sources};
use crate::space::Space;
use crate::{Collection, Id, IdKind, Result};

/// Searches hold one while they run. A writer changes a copy, which shares the segments, and then puts it in place.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub space: Space,
    /// The spec as it was asked for, or `None` for `auto`.
    pub spec: Option<Spec>,
    pub seed: u64,
    /// How many sample queries are kept for calibrating after merges, and those.
    pub samples: Option<(usize, Arc<Field>)>,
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

    /// The main segment's vectors, if there are any.
    pub fn main(&self) -> Option<&Tuned> {
        self.segments.first()?.segment.field.tuned()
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

    pub fn sample_queries(&self, job: &Job) -> Result<Option<Collection>> {
        self.samples
            .as_ref()
            .map(|(count, field)| Sources::of(field.part()?, 0..*count as u32).collection(job))
            .transpose()
    }

    pub fn spec_as_asked(&self) -> String {
        self.spec.as_ref().map_or_else(|| "auto".into(), Spec::to_string)
    }

    pub fn resolved_spec(&self) -> String {
        self.main().map_or_else(|| self.spec_as_asked(), |main| main.cascade.spec().to_string())
    }
}
