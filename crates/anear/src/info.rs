//! What an index says of itself.

use std::collections::BTreeMap;

use anear_vectors::encode::DenseCodes;
use anear_vectors::store::Sections;
use serde::Serialize;

use crate::{Index, Kind, Metric};

/// A description of an index. Recall is recall@10, measured when the index was built.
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
    /// Those bytes per row: each stage's codes, the structure, and any order that it keeps the rows in.
    pub bytes_per_row: BTreeMap<String, f64>,
    /// The instruction set that this process searches with.
    pub simd: &'static str,
}

impl Index {
    /// Describes the index.
    pub fn info(&self) -> Info {
        let simd = anear_kernels::Level::requested().map_or("", |level| level.name());
        let (rows, dimension, metric, spec) =
            (self.len(), self.dimension(), self.metric, self.resolved_spec());
        let info = Info {
            rows,
            kind: self.kind(),
            dimension,
            metric,
            spec,
            simd,
            reason: "there are no rows".into(),
            recall: 1.0,
            ..Info::default()
        };
        let Some(segment) = &self.segment else { return info };

        let (sections, mut bytes_per_row) = (segment.cascade.save(), BTreeMap::new());
        let size = |sections: &Sections| sections.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
        let mut structure = size(&sections);
        for (number, stage) in segment.cascade.stages().enumerate() {
            // A structure may keep its edges in the first stage's records.
            let spare = stage
                .get::<DenseCodes>()
                .map_or(0, |dense| dense.codes().stride() - dense.codes().get(0).len());
            let own = size(&stage.save()) - rows * spare;
            bytes_per_row
                .insert(format!("stage {}: {}", number + 1, stage.encoding()), own as f64 / rows as f64);
            structure -= own;
        }
        let order = sections.records("order", 1).map_or(0, |order| order.len());
        bytes_per_row.extend(Some(("order".into(), order as f64 / rows as f64)).filter(|_| order > 0));
        let vocabulary = self.space.vocabulary().map(|vocabulary| size(&vocabulary.save()));
        bytes_per_row.extend(vocabulary.map(|bytes| ("vocabulary".into(), bytes as f64 / rows as f64)));
        bytes_per_row.insert("structure".into(), (structure - order) as f64 / rows as f64);
        Info {
            reason: segment.reason.clone(),
            recall: segment.calibration.weakest().default.recall,
            calibration_queries: segment.calibration.queries,
            curve: segment.calibration.weakest().efforts().collect(),
            stored_error: segment.calibration.stored_error,
            bytes: size(&sections) + vocabulary.unwrap_or(0),
            bytes_per_row,
            ..info
        }
    }

    pub(crate) fn resolved_spec(&self) -> String {
        self.segment.as_ref().map_or_else(|| self.spec.clone(), |segment| segment.cascade.spec().to_string())
    }
}
