//! An index as sections: a manifest, and a folder for each segment.

use std::path::Path;

use anear_indexes::{Cascade, Spec};
use anear_vectors::encode::Shape;
use anear_vectors::ensure;
use anear_vectors::store::{Bytes, Sections};
use serde::{Deserialize, Serialize};

use crate::calibration::Calibration;
use crate::index::Segment;
use crate::input::Space;
use crate::options::check_simd_level;
use crate::{Error, Index, Kind, LoadOptions, Metric, Result, Vectors, file};

const VOCABULARY: &str = "vocabulary";
const MANIFEST: &str = "manifest";

#[derive(Serialize, Deserialize)]
struct Manifest {
    kind: Option<Kind>,
    metric: Metric,
    dimension: usize,
    spec: String,
    segments: Vec<SegmentEntry>,
}

#[derive(Serialize, Deserialize)]
struct SegmentEntry {
    /// Where its sections lie.
    folder: String,
    rows: usize,
    spec: String,
    reason: String,
    calibration: Calibration,
}

/// Opens an index that [`Index::save`] wrote.
pub fn load(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Index> {
    let path = path.as_ref();
    check_simd_level()?;
    file::open(path, options)
        .and_then(|sections| Index::from_sections(&sections))
        .map_err(|error| error.in_file(path))
}

impl Index {
    /// Writes the index to one file, atomically: after any crash the path holds the old file or the new.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        file::save(path.as_ref(), &self.to_sections()?)
    }

    /// Refuses a path that a new index should not go to, so that a long build need not fail at its end:
    /// one in a folder that cannot be written, or one that holds something other than an index.
    pub fn check_destination(path: impl AsRef<Path>) -> Result<()> {
        file::check_destination(path.as_ref())
    }

    /// The bytes that [`save`](Self::save) would write.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        file::to_bytes(&self.to_sections()?)
    }

    /// Opens a copy of what [`to_bytes`](Self::to_bytes) returned.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        check_simd_level()?;
        Self::from_sections(&file::from_bytes(bytes)?)
    }

    fn to_sections(&self) -> Result<Sections> {
        let (mut sections, mut segments) = (Sections::default(), Vec::new());
        if let Some(vocabulary) = self.space.vocabulary() {
            sections = sections.with_folder(VOCABULARY, vocabulary.save());
        }
        for (number, segment) in self.segment.iter().enumerate() {
            let (folder, spec) = (format!("segment/{number}"), segment.cascade.spec().to_string());
            sections = sections.with_folder(&folder, segment.cascade.save());
            let (reason, calibration) = (segment.reason.clone(), segment.calibration.clone());
            segments.push(SegmentEntry { folder, rows: self.len(), spec, reason, calibration });
        }
        let manifest = Manifest {
            kind: self.kind(),
            metric: self.metric,
            dimension: self.dimension(),
            spec: self.spec.clone(),
            segments,
        };
        Ok(sections.with(MANIFEST, Bytes::copy_of(&serde_json::to_vec(&manifest).map_err(bad_manifest)?)))
    }

    fn from_sections(sections: &Sections) -> Result<Self> {
        let manifest = serde_json::from_slice(&sections.records(MANIFEST, 1)?).map_err(bad_manifest)?;
        Self::from_manifest(manifest, sections)
            .map_err(|error| if let Error::Invalid(cause) = error { bad_manifest(cause) } else { error })
    }

    fn from_manifest(manifest: Manifest, sections: &Sections) -> Result<Self> {
        let Manifest { kind, metric, dimension, spec, mut segments } = manifest;
        ensure!(
            segments.len() <= 1,
            Format,
            "the file has {} segments, and this version reads one",
            segments.len()
        );
        let bm25 = spec.parse::<Spec>().ok().and_then(|spec| spec.bm25());
        let space = Space::load(kind, dimension, bm25, &sections.folder(VOCABULARY))?;
        let segment = segments.pop().map(|SegmentEntry { folder, rows, spec, reason, calibration }| {
            let kind =
                kind.filter(|_| rows > 0).ok_or_else(|| bad_manifest("it lists a segment with no rows"))?;
            Vectors::check_shape(rows, 1)?;
            let shape = Shape {
                kind,
                count: rows,
                dimension: space.vocabulary().map_or(dimension, |terms| terms.dimension()),
                metric,
            };
            Ok(Segment {
                cascade: Cascade::load(&spec.parse()?, &sections.folder(&folder), shape)?,
                calibration: calibration.checked()?,
                reason,
            })
        });
        Ok(Self { metric, spec, segment: segment.transpose()?, space })
    }
}

fn bad_manifest(cause: impl std::fmt::Display) -> Error {
    Error::Format(format!("the manifest cannot be used: {cause}"))
}
