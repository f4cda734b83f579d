//! Rows held as codes.

use std::ops::Range;
use std::sync::Arc;

use anear_kernels::prefetch;

use super::{Codes, Encoder, Encoding, Scorer};
use crate::scan::{ByReading, RowScorer, Scored};
use crate::store::{BytesMut, Sections};
use crate::{Error, Job, Metric, Result, Rows, Top};

/// One stage's copy of all rows. Clones share the bytes.
#[derive(Clone)]
pub struct Encoded {
    encoding: Encoding,
    encoder: Arc<dyn Encoder>,
    codes: Codes,
    /// The stage that a residual one adds to.
    beneath: Option<Arc<Self>>,
    count: usize,
    dimension: usize,
    metric: Metric,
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
        let beneath = beneath(encoding, previous)?;
        let remainder = beneath.as_deref().map(|beneath| Remainder { rows, beneath });
        let rows = remainder.as_ref().map_or(rows, |remainder| remainder);
        let encoder = encoding.recipe.train(rows, metric, job)?;
        let (count, dimension, code_bytes) = (rows.count(), rows.dimension(), encoder.code_bytes());
        let mut bytes = BytesMut::zeros(count * code_bytes)?;
        let size = Job::rows_per_task(dimension);
        let tasks = bytes.chunks_mut((size * code_bytes).max(1)).enumerate();
        job.step("encoding").run(
            tasks,
            || rows.buffer(),
            |values, (task, codes)| {
                for (row, code) in (task * size..).zip(codes.chunks_mut(code_bytes)) {
                    rows.read(row, values);
                    encoder.encode(values, code);
                }
                Ok(())
            },
        )?;
        let codes = Codes::packed(bytes.freeze(), code_bytes);
        let recipe = encoding.recipe.resolved(dimension).unwrap_or_else(|| encoding.recipe.clone());
        Ok(Self {
            encoding: Encoding { recipe, ..*encoding },
            encoder,
            codes,
            beneath,
            count,
            dimension,
            metric,
        })
    }

    /// Reads what [`save`](Self::save) wrote. `codes` finds the codes, given their size.
    pub fn load(
        encoding: &Encoding,
        sections: &Sections,
        (count, dimension, metric): (usize, usize, Metric),
        previous: Option<&Self>,
        codes: impl FnOnce(usize) -> Result<Codes>,
    ) -> Result<Self> {
        let encoder = encoding.recipe.load(&sections.folder("encoder"), dimension, metric)?;
        let (codes, beneath) = (codes(encoder.code_bytes())?, beneath(encoding, previous)?);
        Ok(Self { encoding: encoding.clone(), encoder, codes, beneath, count, dimension, metric })
    }

    /// The encoder and the records that hold the codes.
    pub fn save(&self) -> Sections {
        Sections::default()
            .with("rows", self.codes.records().clone())
            .with_folder("encoder", self.encoder.save())
    }

    /// The same rows, whose codes a structure has moved to `codes`.
    pub fn moved_to(self, codes: Codes) -> Self {
        Self { codes, ..self }
    }

    /// The words that made it.
    pub fn encoding(&self) -> &Encoding {
        &self.encoding
    }

    /// The trained encoder.
    pub fn encoder(&self) -> &Arc<dyn Encoder> {
        &self.encoder
    }

    /// The codes.
    pub fn codes(&self) -> &Codes {
        &self.codes
    }

    /// What the costs mean.
    pub fn metric(&self) -> Metric {
        self.metric
    }

    /// The bytes that scoring one row reads.
    pub fn bytes_read(&self) -> usize {
        self.encoder.code_bytes() + self.beneath.as_ref().map_or(0, |beneath| beneath.bytes_read())
    }

    /// State for one query at a time.
    pub fn scorer(&self) -> Box<dyn RowScorer> {
        match &self.beneath {
            None => Box::new(self.by_code()),
            Some(beneath) if self.costs_add() => Box::new(Sum(self.by_code(), beneath.scorer())),
            Some(_) => Box::new(ByReading::new(Box::new(self.clone()), self.metric)),
        }
    }

    /// Distances do not add, and taking them from the summed vectors keeps small ones precise.
    fn costs_add(&self) -> bool {
        self.metric != Metric::L2
            && self.encoder.scores_as_decoded()
            && self.beneath.as_ref().is_some_and(|beneath| beneath.scores_as_read())
    }

    /// Like [`scorer`](Self::scorer), for rows whose cost at the stage before is known. If the flag is
    /// set, its costs are to be added to those.
    pub fn rescorer(&self) -> (Box<dyn RowScorer>, bool) {
        let adds = self.costs_add();
        (if adds { Box::new(self.by_code()) } else { self.scorer() }, adds)
    }

    fn by_code(&self) -> ByCode {
        ByCode { scorer: self.encoder.clone().scorer(), codes: self.codes.clone() }
    }

    fn add_decoded(&self, row: usize, sums: &mut [f32]) {
        self.encoder.add_decoded(self.codes.get(row), sums);
        if let Some(beneath) = &self.beneath {
            beneath.add_decoded(row, sums);
        }
    }
}

fn beneath(encoding: &Encoding, previous: Option<&Encoded>) -> Result<Option<Arc<Encoded>>> {
    let missing = || Error::Invalid(format!("{encoding} needs an earlier stage"));
    encoding.residual.then(|| previous.cloned().map(Arc::new).ok_or_else(missing)).transpose()
}

impl Rows for Encoded {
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
        // The stage beneath was just read by whoever rescores.
        prefetch(self.codes.get(row));
    }
}

impl Scored for Encoded {
    fn metric(&self) -> Metric {
        self.metric
    }

    fn scores_as_read(&self) -> bool {
        self.beneath.is_some() || self.encoder.scores_as_decoded()
    }

    fn scorer(&self) -> Box<dyn RowScorer + '_> {
        self.scorer()
    }
}

struct ByCode {
    scorer: Box<dyn Scorer>,
    codes: Codes,
}

impl RowScorer for ByCode {
    fn prepare(&mut self, query: &[f32]) {
        self.scorer.prepare(query);
    }

    fn cost(&mut self, row: usize) -> f32 {
        self.scorer.cost(self.codes.get(row))
    }

    fn scan(&mut self, rows: Range<usize>, top: &mut Top) {
        self.scorer.scan(&self.codes, rows, top);
    }
}

/// A residual stage under a metric whose costs add.
struct Sum(ByCode, Box<dyn RowScorer>);

impl RowScorer for Sum {
    fn prepare(&mut self, query: &[f32]) {
        self.0.prepare(query);
        self.1.prepare(query);
    }

    fn cost(&mut self, row: usize) -> f32 {
        self.0.cost(row) + self.1.cost(row)
    }
}

/// What `beneath` leaves out of `rows`.
struct Remainder<'a> {
    rows: &'a dyn Rows,
    beneath: &'a Encoded,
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
}
