//! Rows held as codes, whatever their kind.

use std::any::Any;
use std::ops::Deref;
use std::sync::Arc;

use super::sparse::SparseCodes;
use super::{DenseCodes, Encoding};
use crate::scan::{RowScorer, Scored};
use crate::store::Sections;
use crate::text::Bm25Lists;
use crate::{Error, Job, Kind, Knob, Metric, Result, Row, Rows};

/// What scanning a row costs beyond its bytes.
pub(super) const ROW_OVERHEAD: usize = 128;

/// One copy of all rows.
pub trait Stage: Scored + Any + Send {
    /// The words that made it.
    fn encoding(&self) -> &Encoding;

    /// All that it holds.
    fn save(&self) -> Sections;

    /// Whether it holds the very values that it was given.
    fn is_lossless(&self) -> bool;

    /// What scoring one row costs, as the bytes that could be read in that time.
    fn bytes_read(&self) -> usize;

    /// Likewise for each row of a scan.
    fn scan_work(&self, _hastened: bool) -> usize {
        self.bytes_read() + ROW_OVERHEAD
    }

    /// The settings that [`RowScorer::hasten`] reads.
    fn knobs(&self) -> &[Knob] {
        &[]
    }

    /// State for one query at a time, which shares the stage's bytes.
    fn owned_scorer(&self) -> Box<dyn RowScorer>;

    /// Like [`owned_scorer`](Self::owned_scorer), for rows whose cost at the stage before is known. If the
    /// flag is set, its costs are to be added to those.
    fn rescorer(&self) -> (Box<dyn RowScorer>, bool) {
        (self.owned_scorer(), false)
    }

    /// Hints that it will soon be asked where the codes of `rows` are.
    fn locate(&self, _rows: &mut dyn Iterator<Item = u32>) {}

    /// Hints that a row's own code will soon be read. Whoever rescores has just read the stage beneath.
    fn prefetch_own(&self, _row: usize) {}
}

/// A [`Stage`] of any kind. Clones share the bytes.
#[derive(Clone)]
pub struct Encoded(Arc<dyn Stage>);

/// How many rows there are, of what kind and dimension, and how they are compared.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Shape {
    pub kind: Kind,
    pub count: usize,
    pub dimension: usize,
    pub metric: Metric,
}

impl Encoded {
    /// Trains an encoder on `rows` and encodes them. A residual encoding needs the `previous` stage.
    pub fn build(
        encoding: &Encoding,
        rows: &dyn Rows,
        metric: Metric,
        previous: Option<&Self>,
        job: &Job,
    ) -> Result<Self> {
        let kind = if encoding.recipe.bm25().is_some() { Kind::Text } else { Kind::of(rows) };
        encoding.check(kind)?;
        let missing = || Error::Invalid(format!("{encoding} needs an earlier stage"));
        let previous = encoding.residual.then(|| previous.ok_or_else(missing)).transpose()?;
        Ok(match (encoding.recipe.bm25(), encoding.recipe.sparse().filter(|_| rows.is_sparse())) {
            (Some(bm25), _) => Bm25Lists::build(encoding, bm25, rows, job)?.into(),
            (_, Some(format)) => SparseCodes::build(
                encoding,
                format,
                rows,
                metric,
                previous.and_then(Self::get).cloned(),
                job,
            )?
            .into(),
            _ => DenseCodes::build(encoding, rows, metric, previous.and_then(Self::get), job)?.into(),
        })
    }

    /// Like [`build`](Self::build), for rows that lie in clusters: the `i`-th ends before row `ends[i]`.
    /// A residual encoding stores what each cluster's mean leaves out of dense rows.
    pub fn in_clusters(
        encoding: &Encoding,
        rows: &dyn Rows,
        metric: Metric,
        ends: &[u32],
        job: &Job,
    ) -> Result<Self> {
        if encoding.residual && !rows.is_sparse() {
            return DenseCodes::in_clusters(encoding, rows, metric, ends, job).map(Self::from);
        }
        Self::build(encoding, rows, metric, None, job)
    }

    /// Reads what [`Stage::save`] wrote.
    pub fn load(
        encoding: &Encoding,
        sections: &Sections,
        shape: Shape,
        previous: Option<&Self>,
    ) -> Result<Self> {
        encoding.check(shape.kind)?;
        let (sizes, previous) =
            ((shape.count, shape.dimension, shape.metric), previous.filter(|_| encoding.residual));
        Ok(match (encoding.recipe.bm25(), encoding.recipe.sparse().filter(|_| shape.kind == Kind::Sparse)) {
            (Some(bm25), _) => Bm25Lists::load(encoding, bm25, sections, shape)?.into(),
            (_, Some(format)) => {
                SparseCodes::load(encoding, format, sections, sizes, previous.and_then(Self::get).cloned())?
                    .into()
            }
            _ => DenseCodes::load(encoding, sections, sizes, previous.and_then(Self::get))?.into(),
        })
    }

    /// The stage itself, if it is an `S`.
    pub fn get<S: Stage>(&self) -> Option<&S> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    /// The same rows, laid out to be scored in runs.
    pub fn for_scans(self, job: &Job) -> Result<Self> {
        self.get::<DenseCodes>()
            .map_or(Ok(self.clone()), |dense| dense.clone().for_scans(job).map(Self::from))
    }

    /// The same rows, laid out to be scored here and there.
    pub fn for_gathers(self, job: &Job) -> Result<Self> {
        self.get::<DenseCodes>()
            .map_or(Ok(self.clone()), |dense| dense.clone().for_gathers(job).map(Self::from))
    }

    /// Whether it is laid out for scans by rounded tables.
    pub fn is_in_blocks(&self) -> bool {
        self.get::<DenseCodes>().is_some_and(|dense| dense.codes().blocks().is_some())
    }

    /// Its kind and size.
    pub fn shape(&self) -> Shape {
        let kind = if self.encoding().recipe.bm25().is_some() { Kind::Text } else { Kind::of(self) };
        Shape { kind, count: self.count(), dimension: self.dimension(), metric: self.metric() }
    }

    /// What the costs mean.
    pub fn metric(&self) -> Metric {
        self.0.metric()
    }

    /// State for one query at a time.
    pub fn scorer(&self) -> Box<dyn RowScorer> {
        self.0.owned_scorer()
    }
}

impl<S: Stage> From<S> for Encoded {
    fn from(stage: S) -> Self {
        Self(Arc::new(stage))
    }
}

impl Deref for Encoded {
    type Target = dyn Stage;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Rows for Encoded {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    fn is_sparse(&self) -> bool {
        self.0.is_sparse()
    }

    fn fetch(&self, row: usize, out: &mut Row) {
        self.0.fetch(row, out);
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        self.0.read(row, out);
    }

    fn prefetch(&self, row: usize) {
        self.0.prefetch(row);
    }
}

impl Scored for Encoded {
    fn metric(&self) -> Metric {
        self.0.metric()
    }

    fn scores_as_read(&self) -> bool {
        self.0.scores_as_read()
    }

    fn is_inverted(&self) -> bool {
        self.0.is_inverted()
    }

    fn scorer(&self) -> Box<dyn RowScorer + '_> {
        self.0.owned_scorer()
    }
}
