//! Dense rows held as codes of one size.

use std::ops::Range;
use std::sync::Arc;

use anear_kernels::{floats, prefetch};

use super::clustered::{Clusters, Form};
use super::encoded::ROW_OVERHEAD;
use super::row_scorers::{ByCode, Sum};
use super::{Basis, Codes, Encoded, Encoder, Encoding, Labelled, Stage};
use crate::scan::{ByReading, RowScorer, Scored};
use crate::store::{Bytes, BytesMut, Sections};
use crate::{Job, Knob, Metric, Result, Row, Rows, Whitening};

/// What scanning a row of a block costs beyond its bytes.
const SLOT_OVERHEAD: usize = 8;

/// The stage of dense rows. Clones share the bytes.
#[derive(Clone)]
pub struct DenseCodes {
    encoding: Encoding,
    encoder: Arc<dyn Encoder>,
    codes: Codes,
    beneath: Beneath,
    count: usize,
    dimension: usize,
    metric: Metric,
}

/// An earlier stage whose encoder serves again, and where it has each row's code.
type Kept<'a> = (&'a DenseCodes, &'a [Option<u32>]);

/// What the codes add to.
#[derive(Clone)]
enum Beneath {
    Nothing,
    Stage(Arc<DenseCodes>),
    /// Each run of rows has one.
    Centroids(Arc<Clusters>),
    /// Each row names its own.
    Labelled(Arc<Labelled>),
}

impl Beneath {
    fn add_decoded(&self, row: usize, sums: &mut [f32]) {
        match self {
            Self::Nothing => {}
            Self::Stage(stage) => stage.add_decoded(row, sums),
            Self::Centroids(clusters) => clusters.add_centroid(row, sums),
            Self::Labelled(labelled) => floats::add_scaled(sums, 1.0, labelled.centroid(labelled.label(row))),
        }
    }

    fn clusters(&self) -> Option<&Clusters> {
        if let Self::Centroids(clusters) = self { Some(clusters) } else { None }
    }

    /// Whether codes that add to this add to the new stage `previous` as well.
    fn is_kept_in(&self, previous: Option<&DenseCodes>) -> bool {
        match self {
            Self::Stage(old) => previous.is_some_and(|new| Arc::ptr_eq(&old.encoder, &new.encoder)),
            _ => previous.is_none(),
        }
    }

    fn encoder_metric(&self, metric: Metric) -> Metric {
        match self {
            Self::Centroids(clusters) => clusters.encoder_metric(),
            Self::Labelled(_) if metric == Metric::Cosine => Metric::Ip,
            _ => metric,
        }
    }
}

impl DenseCodes {
    pub(super) fn build(
        encoding: &Encoding,
        rows: &dyn Rows,
        metric: Metric,
        basis: Basis,
        job: &Job,
    ) -> Result<Self> {
        let recipe = encoding.recipe.resolved(rows.dimension()).unwrap_or_else(|| encoding.recipe.clone());
        let (encoding, previous) =
            (Encoding { recipe, ..*encoding }, basis.previous.and_then(Encoded::get::<Self>));
        let carried = basis.carried.and_then(|carried| Some((carried.stage.get::<Self>()?, carried.places)));
        let carried = carried.filter(|(old, _)| {
            old.encoding.recipe.to_string() == encoding.recipe.to_string()
                && old.encoding.residual == encoding.residual
                && old.beneath.is_kept_in(previous)
        });
        if let Some(count) = basis.centroids {
            let kept = carried.and_then(|(old, places)| {
                Some((old.labelled().filter(|old| old.suits(rows.count(), count))?, places))
            });
            let labelled = match kept {
                Some((old, places)) => old.extended(rows, places, job)?,
                None => Labelled::of(rows, count, basis.token_ids, job)?,
            };
            let encoding =
                Encoding { centroids: encoding.centroids.and(Some(Some(labelled.centroids()))), ..encoding };
            return Self::over(
                Beneath::Labelled(labelled.into()),
                encoding,
                rows,
                metric,
                (kept.and(carried), basis.whitening),
                job,
            );
        }
        let carried = carried.filter(|(old, _)| old.labelled().is_none());
        let Some(ends) = basis.clusters else {
            let beneath = previous.map_or(Beneath::Nothing, |stage| Beneath::Stage(Arc::new(stage.clone())));
            return Self::over(beneath, encoding, rows, metric, (carried, basis.whitening), job);
        };
        let old = carried.and_then(|(old, places)| Some((old.beneath.clusters()?, places)));
        let clusters = match old {
            Some((old, _)) => old.with_runs(ends),
            None => Clusters::of(rows, ends, Form::of(metric, &encoding), metric, job)?,
        };
        let encoded = Self::over(
            Beneath::Centroids(Arc::new(clusters.clone())),
            encoding,
            rows,
            metric,
            (carried, basis.whitening),
            job,
        )?;
        let clusters = clusters.with_offsets(rows, (&encoded.encoder, &encoded.codes), old, job)?;
        Ok(Self { beneath: Beneath::Centroids(Arc::new(clusters)), ..encoded })
    }

    fn over(
        beneath: Beneath,
        encoding: Encoding,
        rows: &dyn Rows,
        metric: Metric,
        (carried, whitening): (Option<Kept>, Option<&Whitening>),
        job: &Job,
    ) -> Result<Self> {
        let remainder = Remainder { rows, beneath: &beneath };
        let rows = if encoding.residual { &remainder } else { rows };
        let encoder = match carried {
            Some((old, _)) => old.encoder.clone(),
            None => encoding.recipe.train_for(whitening, rows, beneath.encoder_metric(metric), job)?,
        };
        let (count, dimension, code_bytes) = (rows.count(), rows.dimension(), encoder.code_bytes());
        let len = count * code_bytes;
        let mut bytes = if encoding.is_on_disk { job.scratch(len) } else { BytesMut::zeros(len) }?;
        let size = Job::rows_per_task(dimension);
        let tasks = bytes.chunks_mut((size * code_bytes).max(1)).enumerate();
        job.step("encoding").run(
            tasks,
            || (rows.buffer(), Vec::new()),
            |(values, spare), (task, codes)| {
                for (row, code) in (task * size..).zip(codes.chunks_mut(code_bytes)) {
                    if let Some((old, place)) = carried.and_then(|(old, places)| Some((old, places[row]?))) {
                        code.copy_from_slice(old.codes.whole(place as usize, spare));
                        continue;
                    }
                    rows.prefetch((row + 1).min(count - 1));
                    rows.read(row, values);
                    encoder.encode(values, code);
                }
                Ok(())
            },
        )?;
        let codes = Codes::new(bytes.freeze(), code_bytes, code_bytes);
        Ok(Self { encoding, encoder, codes, beneath, count, dimension, metric })
    }

    pub(super) fn load(
        encoding: &Encoding,
        sections: &Sections,
        (count, dimension, metric): (usize, usize, Metric),
        previous: Option<&Self>,
    ) -> Result<Self> {
        let beneath = match previous {
            _ if !encoding.residual => Beneath::Nothing,
            Some(stage) => Beneath::Stage(Arc::new(stage.clone())),
            None if !sections.folder("labelled").is_empty() => {
                Beneath::Labelled(Labelled::load(&sections.folder("labelled"), count, dimension)?.into())
            }
            None => {
                let form = Form::of(metric, encoding);
                Beneath::Centroids(Arc::new(Clusters::load(
                    &sections.folder("clusters"),
                    (count, dimension, metric),
                    form,
                )?))
            }
        };
        let encoder =
            encoding.recipe.load(&sections.folder("encoder"), dimension, beneath.encoder_metric(metric))?;
        let len = encoder.code_bytes();
        let codes = if encoding.is_on_disk {
            Codes::new(Bytes::copy_of::<u8>(&[]), len, len)
        } else {
            Codes::load(sections, count, len, encoder.head())?
        };
        Ok(Self { encoding: encoding.clone(), encoder, codes, beneath, count, dimension, metric })
    }

    /// The same rows, laid out to be scored in runs.
    pub fn for_scans(self, job: &Job) -> Result<Self> {
        let Some(head) = self.encoder.head().filter(|_| self.labelled().is_none()) else { return Ok(self) };
        Ok(Self { codes: self.codes.in_blocks(head, self.count, job)?, ..self })
    }

    /// The same rows, laid out to be scored here and there.
    pub fn for_gathers(self, job: &Job) -> Result<Self> {
        Ok(if self.encoding.is_on_disk {
            self
        } else {
            Self { codes: self.codes.aligned(self.count, job)?, ..self }
        })
    }

    /// The same rows, whose codes a structure has moved to `codes`.
    pub fn moved_to(self, codes: Codes) -> Self {
        Self { codes, ..self }
    }

    /// The trained encoder.
    pub fn encoder(&self) -> &Arc<dyn Encoder> {
        &self.encoder
    }

    /// The codes.
    pub fn codes(&self) -> &Codes {
        &self.codes
    }

    /// The centroids that its rows name, if they do.
    pub fn labelled(&self) -> Option<&Arc<Labelled>> {
        if let Beneath::Labelled(labelled) = &self.beneath { Some(labelled) } else { None }
    }

    /// Distances do not add, and taking them from the summed vectors keeps small ones precise.
    fn costs_add(&self) -> bool {
        self.metric != Metric::L2
            && self.encoding.recipe.is_fine()
            && matches!(&self.beneath, Beneath::Stage(stage) if stage.scores_as_read())
    }

    fn by_code(&self) -> ByCode {
        ByCode::new(self.encoder.clone().scorer(), self.codes.clone())
    }

    fn add_decoded(&self, row: usize, sums: &mut [f32]) {
        self.add_code(row, self.codes.whole(row, &mut Vec::new()), sums);
    }

    /// Adds to `sums` what a `row` is, given its `code`.
    pub(super) fn add_code(&self, row: usize, code: &[u8], sums: &mut [f32]) {
        self.encoder.add_decoded(code, sums);
        self.beneath.add_decoded(row, sums);
    }

    pub(super) fn with_records(&self, records: Bytes) -> Self {
        let len = self.encoder.code_bytes();
        Self { codes: Codes::new(records, len, len), ..self.clone() }
    }
}

impl Stage for DenseCodes {
    fn encoding(&self) -> &Encoding {
        &self.encoding
    }

    fn save(&self) -> Sections {
        let sections = self.codes.save().with_folder("encoder", self.encoder.save());
        match &self.beneath {
            Beneath::Centroids(clusters) => sections.with_folder("clusters", clusters.save()),
            Beneath::Labelled(labelled) => sections.with_folder("labelled", labelled.save()),
            _ => sections,
        }
    }

    fn span(&self, row: usize) -> Range<usize> {
        row * self.codes.stride()..(row + 1) * self.codes.stride()
    }

    fn with_codes(&self, codes: Bytes) -> Encoded {
        self.with_records(codes).into()
    }

    fn decode(&self, row: usize, code: &[u8]) -> Row {
        let mut values = self.buffer();
        self.add_code(row, code, &mut values);
        Row { values, ..Row::default() }
    }

    fn is_lossless(&self) -> bool {
        self.encoder.is_lossless()
    }

    fn bytes_read(&self) -> usize {
        self.encoder.code_bytes()
            + if let Beneath::Stage(stage) = &self.beneath { stage.bytes_read() } else { 0 }
    }

    fn scan_work(&self, hastened: bool) -> usize {
        let head = self.encoder.head().filter(|_| hastened && self.codes.blocks().is_some());
        head.map_or(self.bytes_read() + ROW_OVERHEAD, |head| head.work + SLOT_OVERHEAD)
    }

    fn knobs(&self) -> &[Knob] {
        self.encoder.knobs()
    }

    fn owned_scorer(&self) -> Box<dyn RowScorer> {
        match &self.beneath {
            Beneath::Nothing => Box::new(self.by_code()),
            Beneath::Centroids(clusters) => Box::new(clusters.clone().scorer(self.by_code())),
            Beneath::Stage(stage) if self.costs_add() => {
                Box::new(Sum(Box::new(self.by_code()), stage.owned_scorer()))
            }
            Beneath::Stage(_) | Beneath::Labelled(_) => {
                Box::new(ByReading::new(Box::new(self.clone()), self.metric))
            }
        }
    }

    fn rescorer(&self) -> (Box<dyn RowScorer>, bool) {
        let adds = self.costs_add();
        (if adds { Box::new(self.by_code()) } else { self.owned_scorer() }, adds)
    }

    fn prefetch_own(&self, row: usize) {
        prefetch(self.codes.get(row));
    }
}

impl Rows for DenseCodes {
    fn count(&self) -> usize {
        self.count
    }

    fn dimension(&self) -> usize {
        self.dimension
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        out.fill(0.0);
        self.add_decoded(row, out);
    }

    fn prefetch(&self, row: usize) {
        self.prefetch_own(row);
        match &self.beneath {
            Beneath::Stage(stage) => stage.prefetch(row),
            Beneath::Labelled(labelled) => prefetch(labelled.centroid(labelled.label(row))),
            _ => {}
        }
    }
}

impl Scored for DenseCodes {
    fn metric(&self) -> Metric {
        self.metric
    }

    fn scores_as_read(&self) -> bool {
        match self.beneath {
            Beneath::Nothing => self.encoding.recipe.is_fine(),
            Beneath::Stage(_) | Beneath::Labelled(_) => true,
            Beneath::Centroids(_) => false,
        }
    }

    fn scorer(&self) -> Box<dyn RowScorer + '_> {
        self.owned_scorer()
    }
}

/// What `beneath` leaves out of `rows`.
struct Remainder<'a> {
    rows: &'a dyn Rows,
    beneath: &'a Beneath,
}

impl Rows for Remainder<'_> {
    fn count(&self) -> usize {
        self.rows.count()
    }

    fn dimension(&self) -> usize {
        self.rows.dimension()
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        let negate = |values: &mut [f32]| values.iter_mut().for_each(|value| *value = -*value);
        self.rows.read(row, out);
        negate(out);
        self.beneath.add_decoded(row, out);
        negate(out);
    }

    fn prefetch(&self, row: usize) {
        self.rows.prefetch(row);
    }
}
