//! What users hold.

pub(crate) mod info;
pub(crate) mod persist;
pub(crate) mod snapshot;

use std::sync::{Arc, Mutex};

use anear_vectors::{Job, ensure};
use arc_swap::ArcSwap;

use crate::change::{Rows as NewRows, Turn};
use crate::file::Origins;
use crate::index::snapshot::{History, Snapshot};
use crate::schema::definition::Definition;
use crate::schema::space::Space;
use crate::segment::Sources;
use crate::{BuildOptions, Collection, Error, Id, IdKind, Input, Kind, Metric, Record, Result};

/// How much of each section goes into a new index's lineage.
const LINEAGE_BYTES: usize = 4096;

/// A searchable collection of vectors or texts, with ids and metadata.
///
/// Any number of threads may search and change it at once. A search sees the index as it was when the search began,
/// and never waits. Changes take turns, and one that fails changes nothing.
pub struct Index {
    pub(crate) snapshot: ArcSwap<Snapshot>,
    pub(crate) changing: Turn,
    pub(crate) saving: Turn,
    pub(crate) origins: Mutex<Origins>,
}

/// Rows that were asked for by id, in that order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fetched {
    /// Their most precise stored copy, at their own lengths.
    pub vectors: Collection,
    /// Their metadata.
    pub meta: Vec<Record>,
}

/// Builds and calibrates an index over `rows`, of which there may be none.
pub fn build<'a>(rows: impl Into<Input<'a>>, options: &BuildOptions) -> Result<Index> {
    build_from(rows.into(), options)
}

fn build_from(input: Input, options: &BuildOptions) -> Result<Index> {
    options.check()?;
    let names = if let Input::Fields(fields) = input {
        fields.iter().map(|(name, _)| Some(*name)).collect()
    } else {
        vec![None]
    };
    let open = |name| Ok(Definition::open(name, options.metric, options.spec_of(name)?.flatten()));
    let job = options.job()?;
    ensure!(
        matches!(input, Input::Fields(_))
            || (options.field_specs.is_empty() && options.field_metrics.is_empty()),
        Invalid,
        "a spec or a metric is given by field, but the rows have no named fields; with no rows yet, give each field an empty list"
    );
    let mut snapshot = Snapshot {
        fields: names.into_iter().map(open).collect::<Result<_>>()?,
        seed: job.seed,
        memory: options.bounds(),
        id_kind: None,
        schema: Default::default(),
        segments: Vec::new(),
        next_id: 0,
        next_serial: 0,
        history: History::default(),
    };
    options.field_specs.iter().try_for_each(|(name, _)| snapshot.named(Some(name)).map(drop))?;
    for &(name, metric) in &options.field_metrics {
        let number = snapshot.named(Some(name))?.number;
        snapshot.fields[number].space = Space::Unknown(Some(metric));
    }
    snapshot.admit_rows(input)?;
    for &(name, metric) in &options.field_metrics {
        let field = snapshot.named(Some(name))?;
        ensure!(
            field.space.shown_metric() == metric,
            Invalid,
            "field {name:?}: text is ranked by BM25, so it takes no metric such as {metric}"
        );
    }
    snapshot.keep_samples(options.sample_queries, "sample query", &job)?;
    snapshot.add(NewRows { input, ids: options.ids, meta: options.meta }, false, &job)?;
    snapshot.check_memory()?;
    snapshot.history.lineage = lineage(&snapshot)?;
    Ok(Index::of(snapshot, Origins::default()))
}

/// That of an index that was just built.
fn lineage(snapshot: &Snapshot) -> Result<u64> {
    let mut checksum = crc32fast::Hasher::new();
    for live in &snapshot.segments {
        live.segment
            .save()?
            .iter()
            .for_each(|(_, bytes)| checksum.update(&bytes[..bytes.len().min(LINEAGE_BYTES)]));
    }
    Ok((snapshot.len() as u64) << 32 | u64::from(checksum.finalize()))
}

impl Index {
    pub(crate) fn of(snapshot: Snapshot, origins: Origins) -> Self {
        Self {
            snapshot: ArcSwap::from_pointee(snapshot),
            changing: Turn::default(),
            saving: Turn::default(),
            origins: origins.into(),
        }
    }

    /// A new index of the same rows, ids and metadata, made from the most precise stored copy. Of `options` it takes
    /// the spec, the seed, any new memory and sample queries, the threads and the watcher. If only some fields are given a spec, the
    /// others stay as they are.
    ///
    /// If this index is compact, it keeps the edges or clusters where the spec names the same structure with no option
    /// that would change them. Its stated recall and error allow for what the stored copy had lost already.
    pub fn rebuild(&self, options: &BuildOptions) -> Result<Self> {
        // Saving it over this index's file must not undo what another writer has saved there.
        let origins = Origins { own: None, ..self.origins().clone() };
        let (job, mut snapshot) = (options.job()?, Snapshot::clone(&self.snapshot.load()));
        options.check()?;
        options.field_specs.iter().try_for_each(|(name, _)| snapshot.named(Some(name)).map(drop))?;
        let mut rebuilt = Vec::new();
        for (number, field) in snapshot.fields.iter_mut().enumerate() {
            if let Some(spec) =
                options.spec_of(field.name.as_deref())?.or(options.field_specs.is_empty().then_some(None))
            {
                field.spec = spec;
                field.space = field.space.under(&mut field.spec).map_err(field.blame())?;
                rebuilt.push(number);
            }
        }
        (snapshot.seed, snapshot.memory) = (job.seed, options.bounds().or(snapshot.memory));
        let job = Job { memory: snapshot.memory.to_work_in(), ..job };
        snapshot.keep_samples(options.sample_queries, "sample query", &job)?;
        snapshot.rebuild(&rebuilt, &job)?;
        snapshot.history.lineage = lineage(&snapshot)?;
        snapshot.history.compactions += 1;
        Ok(Self::of(snapshot, origins))
    }

    /// The vectors and metadata of the rows with these `ids`. An id that is not there is an error.
    pub fn get(&self, ids: &[Id]) -> Result<Fetched> {
        let snapshot = self.snapshot.load();
        snapshot.check_ids(ids)?;
        let find = |id: &Id| snapshot.find(id).ok_or_else(|| Error::Missing(id.key().to_string()));
        let picks = ids.iter().map(find).collect::<Result<Vec<_>>>()?;
        let meta = picks
            .iter()
            .map(|&(segment, row)| snapshot.segments[segment as usize].segment.meta.record(row))
            .collect();
        let (mut needed, job) = (vec![Vec::new(); snapshot.segments.len()], Job::default());
        picks.iter().for_each(|&(segment, row)| needed[segment as usize].push(row));
        let (mut sources, mut fields) = (Sources { parts: Vec::new(), picks }, Vec::new());
        for field in snapshot.each_field() {
            sources.parts = field
                .parts()
                .zip(&needed)
                .map(|(part, rows)| part.part(Some(rows), &job))
                .collect::<Result<_>>()?;
            let rows =
                if sources.parts.is_empty() { field.space.no_rows() } else { sources.collection(&job)? };
            let rows = field.space.as_given(rows);
            let Some(name) = field.name.clone() else { return Ok(Fetched { vectors: rows, meta }) };
            fields.push((name, rows));
        }
        Ok(Fetched { vectors: Collection::Fields(fields), meta })
    }

    /// Whether a row has this id.
    pub fn contains(&self, id: impl Into<Id>) -> bool {
        self.snapshot.load().find(&id.into()).is_some()
    }

    /// The id of every row, in the order in which the rows were added or last replaced.
    pub fn ids(&self) -> Vec<Id> {
        let snapshot: Arc<Snapshot> = self.snapshot.load_full();
        snapshot
            .segments
            .iter()
            .flat_map(|live| live.rows().map(|row| live.segment.ids.get(row).to_id()))
            .collect()
    }

    /// The names of its fields, if they have any.
    pub fn fields(&self) -> Vec<String> {
        self.snapshot.load().fields.iter().filter_map(|field| field.name.clone()).collect()
    }

    /// What the rows of a `field`, or with `None` of the only one, are, unless none has told that yet; and how they are compared.
    pub fn kind_and_metric(&self, field: Option<&str>) -> Result<(Option<Kind>, Metric)> {
        self.snapshot.load().named(field).map(|field| (field.space.kind(), field.space.shown_metric()))
    }

    /// What its ids are, unless no row has told that yet.
    pub fn id_kind(&self) -> Option<IdKind> {
        self.snapshot.load().id_kind
    }

    /// How many rows it holds.
    pub fn len(&self) -> usize {
        self.snapshot.load().len()
    }

    /// Whether it holds no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl std::fmt::Debug for Index {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let snapshot = self.snapshot.load();
        write!(formatter, "Index(rows={}", snapshot.len())?;
        for field in snapshot.each_field() {
            let (metric, spec) = (field.space.shown_metric(), field.resolved_spec());
            let facts = format!("dimension={}, metric='{metric}', spec='{spec}'", field.dimension());
            match &field.name {
                Some(name) => write!(formatter, ", {name:?}: ({facts})")?,
                None => write!(formatter, ", {facts}")?,
            }
        }
        formatter.write_str(")")
    }
}
