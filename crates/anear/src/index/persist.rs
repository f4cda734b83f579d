//! An index as sections: a manifest, a folder for each segment, and the marks of deleted rows.

use std::path::{Path, PathBuf};
use std::sync::{MutexGuard, PoisonError};

use anear_vectors::store::Sections;
use anear_vectors::{Job, ensure};
use serde::{Deserialize, Serialize};

use crate::file::manifest::{bad_manifest, from_json, to_json};
use crate::file::{self, Contents, Origins};
use crate::index::snapshot::{History, Snapshot};
use crate::meta::table::Schema;
use crate::options::Memory;
use crate::options::{check_simd_level, parse_spec};
use crate::schema::definition::{Definition, check_names};
use crate::schema::space::Space;
use crate::segment::{Deleted, Field, Live, Segment};
use crate::{Error, IdKind, Index, Kind, LoadOptions, MAX_ID, MAX_ROWS, Metric, Result, Watcher};

const SAMPLES: &str = "samples";

#[derive(Serialize, Deserialize)]
struct Manifest {
    fields: Vec<FieldEntry>,
    seed: u64,
    memory: Option<usize>,
    working_memory: Option<usize>,
    ids: Option<IdKind>,
    next_id: u64,
    meta: Schema,
    segments: Vec<SegmentEntry>,
    next_serial: u64,
}

#[derive(Serialize, Deserialize)]
struct FieldEntry {
    name: Option<String>,
    kind: Option<Kind>,
    metric: Option<Metric>,
    dimension: usize,
    spec: String,
    samples: usize,
}

#[derive(Serialize, Deserialize)]
struct SegmentEntry {
    serial: u64,
    rows: usize,
    has_deleted: bool,
}

/// Opens an index that [`Index::save`] wrote.
pub fn load(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Index> {
    let path = path.as_ref();
    check_simd_level()?;
    let open = |(sections, lineage, origins)| Ok(Index::of(Snapshot::load(&sections, lineage)?, origins));
    file::open(path, options).and_then(open).map_err(|error| error.in_file(path))
}

impl Index {
    /// Writes the index to one file, atomically: after any crash the path holds the old contents or the new.
    ///
    /// To a file that it was loaded from or saved to, it writes only what changed. If another writer has saved
    /// changes to this index there since, that is an [`Error::Conflict`], and nothing is lost. It replaces no file but an index.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_to(Some(path.as_ref()))
    }

    /// Like [`save`](Self::save), to the file that it was last loaded from or saved to. Any other contents of that
    /// file are a conflict, even those of an unrelated index.
    pub fn save_changes(&self) -> Result<()> {
        self.save_to(None)
    }

    /// Reads every page of a mapped index, so that no later search waits for one. What its spec leaves on disk stays there.
    pub fn warm(&self) -> Result<()> {
        const LEAST_PAGE: usize = 4096;
        for (_, bytes) in self.snapshot.load_full().contents()?.lasting.iter() {
            let touched = bytes.iter().step_by(LEAST_PAGE).chain(bytes.last());
            std::hint::black_box(touched.fold(0, |all, byte| all ^ byte));
        }
        Ok(())
    }

    /// Reads and checks all that its spec leaves on disk, which loading does not. A `watcher` may stop that.
    pub fn verify(&self, watcher: Option<Watcher>) -> Result<()> {
        let (snapshot, job) =
            (self.snapshot.load_full(), Job { watcher, step: "checking pages", ..Job::default() });
        let fields = snapshot.segments.iter().flat_map(|live| &live.segment.fields);
        fields.filter_map(|field| field.tuned()).try_for_each(|tuned| tuned.cascade.verify(&job))
    }

    /// The file that it was last loaded from or saved to.
    pub fn path(&self) -> Option<PathBuf> {
        self.origins().own.clone()
    }

    /// Refuses a path that a new index should not go to, so that a long build need not fail at its end:
    /// one in a folder that cannot be written, or one that holds something other than an index.
    pub fn check_destination(path: impl AsRef<Path>) -> Result<()> {
        file::check_destination(path.as_ref())
    }

    /// The bytes of a new file of this index.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        file::to_bytes(&self.snapshot.load().contents()?)
    }

    /// Opens a copy of what [`to_bytes`](Self::to_bytes) returned, or of a file's bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        check_simd_level()?;
        let (sections, lineage) = file::from_bytes(bytes)?;
        Ok(Self::of(Snapshot::load(&sections, lineage)?, Origins::default()))
    }

    fn save_to(&self, path: Option<&Path>) -> Result<()> {
        let _turn = self.saving.take(&Job::default())?;
        let (contents, mut origins) = (self.snapshot.load().contents()?, self.origins().clone());
        let saved = file::save(path, &contents, &mut origins, &file::Real);
        *self.origins() = origins;
        saved
    }

    pub(crate) fn origins(&self) -> MutexGuard<'_, Origins> {
        self.origins.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Snapshot {
    pub(crate) fn contents(&self) -> Result<Contents> {
        let (mut lasting, mut changing, mut segments) =
            (Sections::default(), Sections::default(), Vec::new());
        for Live { segment, deleted } in &self.segments {
            lasting = lasting.with_folder(&format!("segment/{}", segment.serial), segment.save()?);
            changing = deleted.iter().fold(changing, |all, deleted| {
                all.with(&format!("deleted/{}", segment.serial), deleted.save())
            });
            segments.push(SegmentEntry {
                serial: segment.serial,
                rows: segment.rows,
                has_deleted: deleted.is_some(),
            });
        }
        for field in self.each_field() {
            if let Some((_, samples)) = &field.samples {
                lasting = lasting.with_folder(&format!("{SAMPLES}/{}", field.number), samples.save()?);
            }
        }
        let entry = |field: &Definition| FieldEntry {
            name: field.name.clone(),
            kind: field.space.kind(),
            metric: field.space.given_metric(),
            dimension: field.space.dimension(),
            spec: field.spec_as_asked(),
            samples: field.samples.as_ref().map_or(0, |(count, _)| *count),
        };
        let manifest = Manifest {
            fields: self.fields.iter().map(entry).collect(),
            seed: self.seed,
            memory: self.memory.index,
            working_memory: self.memory.working,
            ids: self.id_kind,
            next_id: self.next_id,
            meta: self.schema.clone(),
            segments,
            next_serial: self.next_serial,
        };
        Ok(Contents { lasting, changing: to_json(changing, &manifest)?, history: self.history })
    }

    fn load(sections: &Sections, lineage: u64) -> Result<Self> {
        Self::from_manifest(from_json(sections)?, sections, History { lineage, ..History::default() })
            .map_err(|error| if let Error::Invalid(cause) = error { bad_manifest(cause) } else { error })
    }

    fn from_manifest(manifest: Manifest, sections: &Sections, history: History) -> Result<Self> {
        let Manifest { seed, ids: id_kind, next_id, meta: schema, next_serial, .. } = manifest;
        let memory = Memory { index: manifest.memory, working: manifest.working_memory };
        if !matches!(&manifest.fields[..], [FieldEntry { name: None, .. }]) {
            check_names(manifest.fields.iter().map(|field| field.name.as_deref().unwrap_or_default()))?;
        }
        let field = |(number, entry): (usize, FieldEntry)| {
            entry.load(&sections.folder(&format!("{SAMPLES}/{number}")))
        };
        let fields: Vec<_> = manifest.fields.into_iter().enumerate().map(field).collect::<Result<_>>()?;
        let serials = manifest.segments.iter().map(|entry| entry.serial).chain([next_serial, MAX_ID]);
        ensure!(
            serials.is_sorted_by(|a, b| a < b) && next_id <= MAX_ID + 1,
            Invalid,
            "its counts are out of order"
        );
        let live = |&SegmentEntry { serial, rows, has_deleted }: &SegmentEntry| {
            let ids = id_kind.ok_or_else(|| bad_manifest("it has rows, but no kind of id"))?;
            fields.iter().try_for_each(|field| check_rows(rows, &field.space))?;
            let segment =
                Segment::load(&sections.folder(&format!("segment/{serial}")), (serial, rows), &fields, ids)?;
            let deleted = has_deleted
                .then(|| Deleted::load(sections, &format!("deleted/{serial}"), rows))
                .transpose()?;
            let live = Live { segment: segment.into(), deleted: deleted.map(Into::into) };
            ensure!(live.count() > 0, Invalid, "every row of a segment is deleted");
            Ok(live)
        };
        let segments = manifest.segments.iter().map(live).collect::<Result<_>>()?;
        Ok(Self { fields, seed, memory, id_kind, schema, segments, next_id, next_serial, history })
    }
}

impl FieldEntry {
    fn load(self, samples: &Sections) -> Result<Definition> {
        let mut spec = parse_spec(&self.spec)?;
        let space = Space::new(self.kind, self.dimension, self.metric, &mut spec)?;
        let load = |count| {
            check_rows(count, &space).and_then(|()| Ok((count, Field::load(samples, count, &space)?.into())))
        };
        Ok(Definition {
            samples: Some(self.samples).filter(|&count| count > 0).map(load).transpose()?,
            name: self.name,
            space,
            spec,
        })
    }
}

fn check_rows(rows: usize, space: &Space) -> Result<()> {
    ensure!(
        (1..=MAX_ROWS).contains(&rows) && space.kind().is_some(),
        Invalid,
        "it lists {rows} rows of no use"
    );
    Ok(())
}
