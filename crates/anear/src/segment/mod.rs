//! Rows that never change: their ids, their metadata, and each field's vectors or texts under one structure.

mod deleted;
mod factors;
mod field;
mod ids;
mod sources;

use std::sync::Arc;

use anear_vectors::store::Sections;

pub(crate) use self::deleted::Deleted;
pub(crate) use self::field::{Field, Making, TextField};
pub(crate) use self::ids::Ids;
pub(crate) use self::sources::{Part, Sources};
use crate::meta::table::Table;
use crate::schema::definition::Definition;
use crate::{IdKind, Result};

pub(crate) struct Segment {
    /// No other segment of its index ever has the same, so a file that has this number has these rows.
    pub serial: u64,
    pub rows: usize,
    pub ids: Ids,
    pub meta: Arc<Table>,
    pub fields: Vec<Arc<Field>>,
    pub bytes: usize,
    pub disk_bytes: usize,
    /// The most that it takes, in memory or in a file.
    pub footprint: usize,
}

impl Segment {
    pub fn new(
        serial: u64,
        rows: usize,
        ids: Ids,
        meta: Arc<Table>,
        fields: Vec<Arc<Field>>,
    ) -> Result<Self> {
        let footprint = Self::labels_footprint(rows, &ids, &meta)
            + fields.iter().map(|field| field.footprint()).sum::<Result<usize>>()?;
        let segment = Self { serial, rows, ids, meta, fields, bytes: 0, disk_bytes: 0, footprint };
        segment.save().map(|saved| Self { bytes: saved.size(), disk_bytes: saved.disk_size(), ..segment })
    }

    /// What a segment takes besides its fields, with the marks of deleted rows.
    pub fn labels_footprint(rows: usize, ids: &Ids, meta: &Table) -> usize {
        const SECTION_OVERHEAD: usize = 256;
        let sections = ids.save().with_folder("meta", meta.save());
        sections.size() + sections.iter().count() * SECTION_OVERHEAD + rows.div_ceil(8)
    }

    pub fn load(
        sections: &Sections,
        (serial, rows): (u64, usize),
        definitions: &[Definition],
        ids: IdKind,
    ) -> Result<Self> {
        let field = |(number, field): (usize, &Definition)| {
            Field::load(&sections.folder(&format!("field/{number}")), rows, &field.space).map(Arc::new)
        };
        let fields = definitions.iter().enumerate().map(field).collect::<Result<_>>()?;
        let (ids, meta) =
            (Ids::load(&sections.folder("ids"), ids, rows)?, Table::load(&sections.folder("meta"), rows)?);
        Self::new(serial, rows, ids, meta.into(), fields)
    }

    pub fn save(&self) -> Result<Sections> {
        let sections =
            Sections::default().with_folder("ids", self.ids.save()).with_folder("meta", self.meta.save());
        (0..).zip(&self.fields).try_fold(sections, |all, (number, field)| {
            Ok(all.with_folder(&format!("field/{number}"), field.save()?))
        })
    }
}

/// A segment as one snapshot sees it.
#[derive(Clone)]
pub(crate) struct Live {
    pub segment: Arc<Segment>,
    pub deleted: Option<Arc<Deleted>>,
}

impl Live {
    /// How many of its rows are not deleted.
    pub fn count(&self) -> usize {
        self.deleted.as_ref().map_or(self.segment.rows, |deleted| deleted.kept())
    }

    pub fn has(&self, row: u32) -> bool {
        self.deleted.as_ref().is_none_or(|deleted| !deleted.contains(row))
    }

    /// The rows that are not deleted.
    pub fn rows(&self) -> impl Iterator<Item = u32> {
        (0..self.segment.rows as u32).filter(|&row| self.has(row))
    }

    pub fn delete(&mut self, rows: &[u32]) {
        if !rows.is_empty() {
            self.deleted = Some(Deleted::with(self.deleted.as_deref(), self.segment.rows, rows).into());
        }
    }
}
