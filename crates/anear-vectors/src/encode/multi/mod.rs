//! Multi-vector rows, whose tokens any dense encoder holds.

mod scorer;

use std::ops::Range;
use std::sync::Arc;

use self::scorer::ByTokenCodes;
use super::stage::ROW_OVERHEAD;
use super::{Basis, Carried, DenseCodes, Encoded, Encoding, Stage};
use crate::multi::{self, Flattened, MaxSim, Tokens};
use crate::scan::{RowScorer, Scored};
use crate::store::{Bytes, Sections};
use crate::{Job, Kind, Metric, Result, Row, Rows, Runs};

/// What a value of a token costs a query of usual length, if its code is scored as it is or must be decoded.
const CODE_WORK: usize = 4;
const DECODING_WORK: usize = 12;
/// So much of a row is asked for ahead. Scorers ask for the rest as they go.
const BYTES_PREFETCHED: usize = 1536;

/// The stage of multi-vector rows. Clones share the bytes.
#[derive(Clone)]
pub struct TokenCodes {
    tokens: Arc<DenseCodes>,
    runs: Runs,
    /// Whether the codes are scored without decoding.
    is_direct: bool,
}

impl TokenCodes {
    pub(super) fn build(
        encoding: &Encoding,
        rows: &dyn Rows,
        metric: Metric,
        basis: Basis,
        job: &Job,
    ) -> Result<Self> {
        let tokens = Flattened::new(rows)?;
        let as_dense = |stage: &Encoded| stage.dense().cloned().map(Encoded::from);
        let old = basis.carried.and_then(|carried| Some((carried.stage.get::<Self>()?, carried.places)));
        let mut places = Vec::new();
        if let Some((old, rows)) = old {
            for (run, place) in tokens.runs().iter().zip(rows) {
                let first = place.map(|place| old.runs.get(place as usize).start as u32);
                places.extend((0..run.len() as u32).map(|at| Some(first? + at)));
            }
        }
        let (previous, carried) =
            (basis.previous.and_then(as_dense), old.map(|(old, _)| Encoded::from(old.codes().clone())));
        let basis = Basis {
            previous: previous.as_ref(),
            carried: carried.as_ref().map(|stage| Carried { stage, places: &places }),
            token_ids: &tokens.ids(),
            ..basis
        };
        Ok(Self::new(DenseCodes::build(encoding, &tokens, metric, basis, job)?, tokens.runs().clone()))
    }

    pub(super) fn load(
        encoding: &Encoding,
        sections: &Sections,
        (count, dimension, metric): (usize, usize, Metric),
        previous: Option<&DenseCodes>,
    ) -> Result<Self> {
        let runs = Runs::load_counted(sections, count)?;
        let tokens = DenseCodes::load(encoding, sections, (runs.rows(), dimension, metric), previous)?;
        let fits = tokens.codes().blocks().is_none()
            && previous.is_none_or(|previous| previous.count() == runs.rows());
        crate::ensure!(fits, Format, "the codes of the tokens do not fit the rows");
        Ok(Self::new(tokens, runs))
    }

    fn new(tokens: DenseCodes, runs: Runs) -> Self {
        let tokens = Arc::new(tokens);
        Self { is_direct: ByTokenCodes::new(&tokens).is_some(), tokens, runs }
    }

    /// All tokens, as dense rows.
    pub fn codes(&self) -> &DenseCodes {
        &self.tokens
    }

    /// Which of those each row has.
    pub fn runs(&self) -> &Runs {
        &self.runs
    }
}

impl Stage for TokenCodes {
    fn encoding(&self) -> &Encoding {
        self.tokens.encoding()
    }

    fn save(&self) -> Sections {
        self.runs.save_in(self.tokens.save())
    }

    fn span(&self, row: usize) -> Range<usize> {
        let (run, size) = (self.runs.get(row), self.tokens.codes().stride());
        run.start * size..run.end * size
    }

    fn with_codes(&self, codes: Bytes) -> Encoded {
        Self { tokens: self.tokens.with_records(codes).into(), ..self.clone() }.into()
    }

    fn decode(&self, row: usize, code: &[u8]) -> Row {
        let (run, token_size) = (self.runs.get(row), self.dimension());
        let mut values = vec![0.0; run.len() * token_size];
        for ((token, code), sums) in
            run.zip(code.chunks(self.tokens.codes().stride())).zip(values.chunks_mut(token_size))
        {
            self.tokens.add_code(token, code, sums);
        }
        Row { values, token_size, ..Row::default() }
    }

    fn is_lossless(&self) -> bool {
        self.tokens.is_lossless()
    }

    fn bytes_read(&self) -> usize {
        let (dimension, code_bytes) = (self.dimension(), self.tokens.bytes_read());
        let token = if self.is_direct {
            (CODE_WORK * dimension).max(2 * code_bytes)
        } else {
            DECODING_WORK * dimension
        };
        token * self.runs.rows() / self.count().max(1) + ROW_OVERHEAD
    }

    fn owned_scorer(&self) -> Box<dyn RowScorer> {
        match ByTokenCodes::new(&self.tokens) {
            Some(costs) => Box::new(MaxSim::new(Box::new(self.clone()), costs)),
            None => multi::by_reading(Box::new(self.clone()), self.metric()),
        }
    }

    fn locate(&self, rows: &mut dyn Iterator<Item = u32>) {
        rows.for_each(|row| self.runs.view().prefetch(row as usize));
    }

    fn prefetch_own(&self, row: usize) {
        self.prefetch(row);
    }
}

impl Rows for TokenCodes {
    fn count(&self) -> usize {
        self.runs.count()
    }

    fn dimension(&self) -> usize {
        self.tokens.dimension()
    }

    fn kind(&self) -> Kind {
        Kind::Multi
    }

    fn tokens(&self, row: usize) -> Option<Tokens<'_>> {
        Some(Tokens { all: &*self.tokens, run: self.runs.get(row), ids: &[] })
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        multi::mean(self, row, out);
    }

    fn prefetch(&self, row: usize) {
        self.runs
            .get(row)
            .take(BYTES_PREFETCHED.div_ceil(self.tokens.bytes_read()))
            .for_each(|token| self.tokens.prefetch(token));
    }
}

impl Scored for TokenCodes {
    fn metric(&self) -> Metric {
        self.tokens.metric()
    }

    fn scores_as_read(&self) -> bool {
        !self.is_direct || self.encoding().recipe.is_fine()
    }

    fn scorer(&self) -> Box<dyn RowScorer + '_> {
        self.owned_scorer()
    }
}
