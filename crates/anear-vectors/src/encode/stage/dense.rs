//! Dense rows held as codes of one size.

use std::ops::Range;
use std::sync::Arc;

use anear_kernels::{prefetch, prefetch_ends};

use super::ROW_OVERHEAD;
use super::beneath::{Beneath, Remainder};
use super::clustered::{Clusters, Form};
use super::row_scorers::{ByCode, BytePair, Sum};
use crate::encode::{Basis, Codes, Encoded, Encoder, Encoding, Labelled, Stage};
use crate::scan::{ByReading, RowScorer, Scored};
use crate::store::{Bytes, BytesMut, Sections};
use crate::{Job, Knob, Metric, Result, Row, Rows, Whitening};

/// What scanning a row of a block costs beyond its bytes.
const SLOT_OVERHEAD: usize = 8;
/// Likewise for a code that lies far from the last, within a record.
const APART_OVERHEAD: usize = 96;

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

impl DenseCodes {
    pub(in crate::encode) fn build(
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
            None => encoding.recipe.train(
                rows,
                crate::encode::Training { metric: beneath.encoder_metric(metric), whitening },
                job,
            )?,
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

    pub(in crate::encode) fn load(
        encoding: &Encoding,
        sections: &Sections,
        (count, dimension, metric): (usize, usize, Metric),
        previous: Option<&Self>,
    ) -> Result<Self> {
        let beneath = Beneath::load(encoding, sections, (count, dimension, metric), previous)?;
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

    pub(in crate::encode) fn add_decoded(&self, row: usize, sums: &mut [f32]) {
        self.add_code(row, self.codes.whole(row, &mut Vec::new()), sums);
    }

    /// Adds to `sums` what a `row` is, given its `code`.
    pub(in crate::encode) fn add_code(&self, row: usize, code: &[u8], sums: &mut [f32]) {
        self.encoder.add_decoded(code, sums);
        self.beneath.add_decoded(row, sums);
    }

    pub(in crate::encode) fn with_records(&self, records: Bytes) -> Self {
        let len = self.encoder.code_bytes();
        Self { codes: Codes::new(records, len, len), ..self.clone() }
    }
}

impl Stage for DenseCodes {
    fn encoding(&self) -> &Encoding {
        &self.encoding
    }

    fn save(&self) -> Sections {
        self.beneath.save_in(self.codes.save().with_folder("encoder", self.encoder.save()))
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
        let apart = if self.codes.stride() > 2 * self.encoder.code_bytes() { APART_OVERHEAD } else { 0 };
        head.map_or(self.bytes_read() + ROW_OVERHEAD + apart, |head| head.work + SLOT_OVERHEAD)
    }

    fn knobs(&self) -> &[Knob] {
        self.encoder.knobs()
    }

    fn owned_scorer(&self) -> Box<dyn RowScorer> {
        if let Beneath::Stage(stage) = &self.beneath
            && matches!(stage.beneath, Beneath::Nothing)
            && self.metric == Metric::L2
            && let Some(pair) = BytePair::new([stage, self])
        {
            return Box::new(pair);
        }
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

    fn locate(&self, rows: &mut dyn Iterator<Item = u32>) {
        rows.for_each(|row| prefetch_ends(self.codes.get(row as usize)));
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
        self.beneath.prefetch(row);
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
