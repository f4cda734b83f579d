//! Rows held as codes, whatever their kind.

mod beneath;
mod clustered;
mod dense;
mod labelled;
pub(super) mod row_scorers;

pub use self::dense::DenseCodes;
pub use self::labelled::Labelled;

use std::any::Any;
use std::ops::{Deref, Range};
use std::sync::Arc;

use crate::encode::sparse::SparseCodes;
use crate::encode::{Encoding, TokenCodes};
use crate::scan::{RowScorer, Scored};
use crate::store::{Bytes, Sections};
use crate::{Job, Kind, Knob, Metric, Result, Row, Rows, ensure};

/// What scanning a row costs beyond its bytes.
pub(in crate::encode) const ROW_OVERHEAD: usize = 128;

/// One copy of all rows.
pub trait Stage: Scored + Any + Send {
    /// The words that made it.
    fn encoding(&self) -> &Encoding;

    /// All that it holds.
    fn save(&self) -> Sections;

    /// Where the code of a `row` lies in its section `rows`, which is the one that can stay on disk.
    fn span(&self, row: usize) -> Range<usize>;

    /// The same stage, with other bytes in that section.
    fn with_codes(&self, codes: Bytes) -> Encoded;

    /// What a `row` is, given its `code`.
    fn decode(&self, row: usize, code: &[u8]) -> Row;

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

    /// Hints that the codes of `rows` will soon be read. Finding where they are, and translating those addresses, is cheaper for many at once.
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

/// What a new stage builds on.
#[derive(Clone, Copy, Default)]
pub struct Basis<'a> {
    /// The stage before it, which a residual encoding adds to.
    pub previous: Option<&'a Encoded>,
    /// If the rows lie in clusters, the row before which each ends. A residual encoding of dense rows then stores
    /// what each cluster's mean leaves out.
    pub clusters: Option<&'a [u32]>,
    /// Whether a residual encoding gives each row a centroid, as [`Encoding::centroids`] does.
    pub centroids: Option<Option<usize>>,
    /// If there are any, an id for each row. Rows of one id are clustered together.
    pub token_ids: &'a [u32],
    /// What is known of queries that are unlike the rows.
    pub whitening: Option<&'a crate::Whitening>,
    /// Rows that were encoded before.
    pub carried: Option<Carried<'a>>,
}

/// A stage that some of the new rows were decoded from. Where it fits, its encoder and those rows' codes are kept,
/// since every encoding anew would add its own error.
#[derive(Clone, Copy)]
pub struct Carried<'a> {
    /// That stage. If it has clusters, they are the new stage's too.
    pub stage: &'a Encoded,
    /// Where it has each new row, if anywhere.
    pub places: &'a [Option<u32>],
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
        Self::build_on(Basis { previous, ..Basis::default() }, encoding, rows, metric, job)
    }

    /// Like [`build`](Self::build), on any `basis`.
    pub fn build_on(
        basis: Basis,
        encoding: &Encoding,
        rows: &dyn Rows,
        metric: Metric,
        job: &Job,
    ) -> Result<Self> {
        encoding.check(rows.kind())?;
        ensure!(metric == metric.inner(), Invalid, "rows are encoded under {}, not {metric}", metric.inner());
        let has_centroids = (basis.clusters.is_some() || basis.centroids.is_some()) && !rows.is_sparse();
        ensure!(
            !encoding.adds_to_earlier() || basis.previous.is_some() || has_centroids,
            Invalid,
            "{encoding} needs an earlier stage"
        );
        let basis = if encoding.adds_to_earlier() {
            basis
        } else {
            Basis { previous: None, clusters: None, centroids: encoding.centroids, ..basis }
        };
        Ok(match encoding.recipe.sparse().filter(|_| rows.is_sparse()) {
            Some(format) => SparseCodes::build(encoding, format, rows, metric, basis, job)?.into(),
            None if rows.kind() == Kind::Multi => {
                TokenCodes::build(encoding, rows, metric, basis, job)?.into()
            }
            None => DenseCodes::build(encoding, rows, metric, basis, job)?.into(),
        })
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
            ((shape.count, shape.dimension, shape.metric), previous.filter(|_| encoding.adds_to_earlier()));
        Ok(match encoding.recipe.sparse().filter(|_| shape.kind == Kind::Sparse) {
            Some(format) => {
                SparseCodes::load(encoding, format, sections, sizes, previous.and_then(Self::get).cloned())?
                    .into()
            }
            None if shape.kind == Kind::Multi => {
                TokenCodes::load(encoding, sections, sizes, previous.and_then(Self::dense))?.into()
            }
            None => DenseCodes::load(encoding, sections, sizes, previous.and_then(Self::get))?.into(),
        })
    }

    /// The stage itself, if it is an `S`.
    pub fn get<S: Stage>(&self) -> Option<&S> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    /// Its codes, if they are those of dense rows or of tokens.
    pub fn dense(&self) -> Option<&DenseCodes> {
        self.get().or_else(|| self.get().map(TokenCodes::codes))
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

    /// Whether the hits of a hastened scorer must be scored again.
    pub fn is_rough_in_haste(&self) -> bool {
        self.is_in_blocks()
            || self.get::<DenseCodes>().is_some_and(|dense| dense.encoder().is_rough_in_haste())
    }

    /// Its kind and size.
    pub fn shape(&self) -> Shape {
        Shape { kind: self.kind(), count: self.count(), dimension: self.dimension(), metric: self.metric() }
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

crate::rows_of!(Encoded, |this| this.0);

impl Scored for Encoded {
    fn metric(&self) -> Metric {
        self.0.metric()
    }

    fn scores_as_read(&self) -> bool {
        self.0.scores_as_read()
    }

    fn scorer(&self) -> Box<dyn RowScorer + '_> {
        self.0.owned_scorer()
    }
}
