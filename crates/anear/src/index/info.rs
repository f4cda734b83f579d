//! What an index says of itself.

use std::collections::BTreeMap;

use anear_vectors::encode::DenseCodes;
use serde::Serialize;

use crate::schema::definition::FieldView;
use crate::segment::{Field, Live, Segment};
use crate::{FieldType, IdKind, Index, Kind, Metric};

/// A description of an index.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// How many rows it holds.
    pub rows: usize,
    /// Its one field, unless its fields have names.
    #[serde(flatten)]
    pub field: Option<FieldInfo>,
    /// Its named fields.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, FieldInfo>,
    /// Its size in memory.
    pub bytes: usize,
    /// The size of what stays on disk. Its file has about both.
    pub disk_bytes: usize,
    /// The most bytes that it may take, if that was given.
    pub memory: Option<usize>,
    /// The bytes that its merges work in, if that is bounded.
    pub working_memory: Option<usize>,
    /// What its ids are, unless no row has told that yet.
    pub ids: Option<IdKind>,
    /// Each metadata field, with its type once a value has told that.
    pub meta: BTreeMap<String, Option<FieldType>>,
    /// How many deleted rows are still stored.
    pub deleted: usize,
    /// The main segment, and then those of later rows.
    pub segments: Vec<SegmentInfo>,
    /// The instruction set that this process searches with.
    pub simd: &'static str,
}

/// A description of a field. The spec and what was measured of it are those of the main segment. Recall is recall@10.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct FieldInfo {
    /// What its rows are, unless there were none to tell.
    pub kind: Option<Kind>,
    /// How many values a dense row or a token has, or how many distinct terms the rows have.
    pub dimension: usize,
    /// How vectors are compared.
    pub metric: Metric,
    /// The composition, with every option resolved.
    pub spec: String,
    /// Why it has this spec.
    pub reason: String,
    /// The recall of a search with no settings, unless it is kept only to rerank by.
    pub recall: Option<f64>,
    /// That of an exact search, which is the most that the stored precision allows.
    pub best_recall: Option<f64>,
    /// How many queries measured that. A scan of the original values needs none.
    pub calibration_queries: usize,
    /// Recall at each effort that was measured, as `(effort, recall)`.
    pub curve: Vec<(f64, f64)>,
    /// The root mean square error of the most precise stored copy, as a share of the rows' length.
    pub stored_error: f64,
    /// The main segment's bytes per row in memory, by what they hold.
    pub bytes_per_row: BTreeMap<String, f64>,
    /// Figures of the main segment's structure as it was built, and the share of all rows that are `deleted`.
    pub health: BTreeMap<String, f64>,
    /// What the terms of sparse rows are, unless no row has told that yet.
    pub terms: Option<IdKind>,
}

/// A part of an index that was built at one time.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SegmentInfo {
    /// How many rows it holds, besides the deleted ones.
    pub rows: usize,
    /// How many of its rows were deleted.
    pub deleted: usize,
    /// Its composition, or that of each field after its name.
    pub spec: String,
}

impl Index {
    /// Describes the index.
    pub fn info(&self) -> Info {
        let snapshot = self.snapshot.load();
        let spec = |live: &Live, field: FieldView| {
            let spec = field
                .of(live)
                .tuned()
                .map_or_else(|| field.spec_as_asked(), |tuned| tuned.cascade.spec().to_string());
            field.name.iter().fold(spec, |spec, name| format!("{name}: {spec}"))
        };
        let describe = |live: &Live| SegmentInfo {
            rows: live.count(),
            deleted: live.segment.rows - live.count(),
            spec: snapshot.each_field().map(|field| spec(live, field)).collect::<Vec<_>>().join("; "),
        };
        let segments: Vec<_> = snapshot.segments.iter().map(describe).collect();
        let deleted: usize = segments.iter().map(|segment| segment.deleted).sum();
        let share = deleted as f64 / (snapshot.len() + deleted).max(1) as f64;
        let field_info =
            |field| FieldInfo::of(field, snapshot.segments.first().map(|main| &*main.segment), share);
        Info {
            rows: snapshot.len(),
            field: snapshot.each_field().find(|field| field.name.is_none()).map(field_info),
            fields: snapshot
                .each_field()
                .filter_map(|field| Some((field.name.clone()?, field_info(field))))
                .collect(),
            bytes: snapshot.segments.iter().map(|live| live.segment.bytes).sum(),
            disk_bytes: snapshot.segments.iter().map(|live| live.segment.disk_bytes).sum(),
            memory: snapshot.memory.index,
            working_memory: snapshot.memory.to_work_in(),
            ids: snapshot.id_kind,
            meta: snapshot.schema.clone(),
            deleted,
            segments,
            simd: anear_kernels::Level::requested().map_or("", |level| level.name()),
        }
    }
}

impl Info {
    /// The field with this `name`, or with `None` the only one.
    pub fn named(&self, name: Option<&str>) -> Option<&FieldInfo> {
        match name {
            Some(name) => self.fields.get(name),
            None => self.field.as_ref().or(self.fields.values().next().filter(|_| self.fields.len() == 1)),
        }
    }
}

impl FieldInfo {
    fn of(field: FieldView, main: Option<&Segment>, deleted: f64) -> Self {
        let info = Self {
            kind: field.space.kind(),
            dimension: field.dimension(),
            metric: field.space.shown_metric(),
            spec: field.resolved_spec(),
            reason: if main.is_none() { "there are no rows" } else { "the rows are text" }.into(),
            recall: Some(1.0),
            best_recall: Some(1.0),
            health: BTreeMap::from([("deleted".into(), deleted)]),
            calibration_queries: 0,
            curve: vec![(1.0, 1.0)],
            stored_error: field
                .parts()
                .filter_map(Field::tuned)
                .map(|tuned| tuned.calibration.stored_error)
                .fold(0.0, f64::max),
            bytes_per_row: main.map(|main| bytes_per_row(main, field)).unwrap_or_default(),
            terms: field
                .vocabularies()
                .find(|terms| terms.dimension() > 1)
                .map(|terms| if terms.has_names() { IdKind::String } else { IdKind::Integer }),
        };
        let Some(tuned) = field.main() else { return info };
        let (curve, measured) =
            (tuned.calibration.weakest(), |recall| Some(recall).filter(|_| field.is_searched()));
        Self {
            reason: tuned.reason.clone(),
            recall: measured(curve.default.recall.mean),
            best_recall: measured(tuned.fidelity().recall),
            calibration_queries: tuned.calibration.queries,
            curve: curve.efforts().filter(|_| field.is_searched()).collect(),
            health: tuned.health.clone().into_iter().chain(info.health).collect(),
            ..info
        }
    }
}

/// The ids and the metadata count as those of a field that has no name.
fn bytes_per_row(segment: &Segment, view: FieldView) -> BTreeMap<String, f64> {
    let (own, rows) = (&segment.fields[view.number], segment.rows);
    let (field, mut parts) = (own.save().unwrap_or_default(), Vec::new());
    if view.name.is_none() {
        parts.extend([
            ("ids".into(), segment.ids.save().size()),
            ("metadata".into(), segment.meta.save().size()),
        ]);
    }
    let folders = [
        ("vocabulary", "vocabulary"),
        ("screen", "screen"),
        ("lengths", "factors"),
        ("texts", "texts"),
        ("lists", "lists"),
    ];
    parts.extend(folders.map(|(name, folder)| (name.into(), field.folder(folder).size())));
    parts.push(("order".into(), field.records("order", 1).map_or(0, |order| order.len())));
    parts.retain(|(_, bytes)| *bytes > size_of::<u64>());
    if let Some(tuned) = own.tuned() {
        // A structure may keep its edges in the first stage's records.
        let (spec, first) = (
            tuned.cascade.spec(),
            tuned.cascade.stages_in_memory().next().and_then(|stage| stage.get::<DenseCodes>()),
        );
        let spare = first.map_or(0, |dense| rows * (dense.codes().stride() - dense.codes().get(0).len()));
        for (at, encoding) in spec.encodings().enumerate() {
            let bytes = field.folder(&format!("stage/{at}")).size();
            parts.push((
                format!("stage {}: {encoding}", at + 1),
                bytes.saturating_sub(if at == 0 { spare } else { 0 }),
            ));
        }
        parts.push(("structure".into(), field.folder("structure").size() + spare));
    }
    parts.into_iter().map(|(name, bytes): (String, _)| (name, bytes as f64 / rows as f64)).collect()
}
