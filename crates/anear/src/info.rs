//! What an index says of itself.

use std::collections::BTreeMap;

use anear_vectors::encode::DenseCodes;
use serde::Serialize;

use crate::plan::Tuned;
use crate::segment::{Live, Segment};
use crate::{FieldType, IdKind, Index, Kind, Metric};

/// A description of an index. The spec and what was measured of it are those of its main segment. Recall is recall@10.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// How many rows it holds.
    pub rows: usize,
    /// What they are, unless there were none to tell.
    pub kind: Option<Kind>,
    /// How many values a dense row has, or how many distinct terms the rows have.
    pub dimension: usize,
    /// How vectors are compared.
    pub metric: Metric,
    /// The composition, with every option resolved.
    pub spec: String,
    /// Why it has this spec.
    pub reason: String,
    /// The recall of a search with no settings.
    pub recall: f64,
    /// How many queries measured that. A scan of the original values needs none.
    pub calibration_queries: usize,
    /// Recall at each effort that was measured, as `(effort, recall)`.
    pub curve: Vec<(f64, f64)>,
    /// The root mean square error of the most precise stored copy, as a share of the rows' length.
    pub stored_error: f64,
    /// Its size in memory, which is also about that of its file.
    pub bytes: usize,
    /// The main segment's bytes per row, by what they hold.
    pub bytes_per_row: BTreeMap<String, f64>,
    /// What its ids are, unless no row has told that yet.
    pub ids: Option<IdKind>,
    /// Likewise for the terms of sparse rows.
    pub terms: Option<IdKind>,
    /// Each metadata field, with its type once a value has told that.
    pub meta: BTreeMap<String, Option<FieldType>>,
    /// How many deleted rows are still stored.
    pub deleted: usize,
    /// The main segment, and then those of later rows.
    pub segments: Vec<SegmentInfo>,
    /// The instruction set that this process searches with.
    pub simd: &'static str,
}

/// A part of an index that was built at one time.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SegmentInfo {
    /// How many rows it holds, besides the deleted ones.
    pub rows: usize,
    /// How many of its rows were deleted.
    pub deleted: usize,
    /// Its composition.
    pub spec: String,
}

impl Index {
    /// Describes the index.
    pub fn info(&self) -> Info {
        let snapshot = self.snapshot.load();
        let describe = |live: &Live| SegmentInfo {
            rows: live.count(),
            deleted: live.segment.rows - live.count(),
            spec: live
                .segment
                .field
                .tuned()
                .map_or_else(|| snapshot.spec_as_asked(), |tuned| tuned.cascade.spec().to_string()),
        };
        let segments: Vec<_> = snapshot.segments.iter().map(describe).collect();
        let tuned = snapshot.segments.iter().filter_map(|live| live.segment.field.tuned());
        let info = Info {
            rows: snapshot.len(),
            kind: snapshot.space.kind(),
            dimension: snapshot.dimension(),
            metric: snapshot.space.metric(),
            spec: snapshot.resolved_spec(),
            reason: if segments.is_empty() { "there are no rows" } else { "the rows are text" }.into(),
            recall: 1.0,
            curve: vec![(1.0, 1.0)],
            stored_error: tuned.map(|tuned| tuned.calibration.stored_error).fold(0.0, f64::max),
            bytes: snapshot.segments.iter().map(|live| live.segment.bytes).sum(),
            bytes_per_row: snapshot
                .segments
                .first()
                .map(|main| bytes_per_row(&main.segment))
                .unwrap_or_default(),
            ids: snapshot.id_kind,
            terms: snapshot
                .vocabularies()
                .find(|terms| terms.dimension() > 1)
                .map(|terms| if terms.has_names() { IdKind::String } else { IdKind::Integer }),
            meta: snapshot.schema.clone(),
            deleted: segments.iter().map(|segment| segment.deleted).sum(),
            segments,
            simd: anear_kernels::Level::requested().map_or("", |level| level.name()),
            ..Info::default()
        };
        let Some(Tuned { calibration, reason, .. }) = snapshot.main() else { return info };
        let (curve, calibration_queries) = (calibration.weakest(), calibration.queries);
        Info {
            reason: reason.clone(),
            recall: curve.default.recall,
            calibration_queries,
            curve: curve.efforts().collect(),
            ..info
        }
    }
}

fn bytes_per_row(segment: &Segment) -> BTreeMap<String, f64> {
    let (sections, rows) = (segment.save().unwrap_or_default(), segment.rows);
    let field = sections.folder("field");
    let mut parts = vec![
        ("ids".into(), sections.folder("ids").size()),
        ("metadata".into(), sections.folder("meta").size()),
    ];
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
    if let Some(tuned) = segment.field.tuned() {
        let mut structure = field.folder("structure").size();
        for (number, stage) in (1..).zip(tuned.cascade.stages()) {
            // A structure may keep its edges in the first stage's records.
            let spare = stage
                .get::<DenseCodes>()
                .map_or(0, |dense| rows * (dense.codes().stride() - dense.codes().get(0).len()));
            parts.push((format!("stage {number}: {}", stage.encoding()), stage.save().size() - spare));
            structure += spare;
        }
        parts.push(("structure".into(), structure));
    }
    parts.into_iter().map(|(name, bytes): (String, _)| (name, bytes as f64 / rows as f64)).collect()
}
