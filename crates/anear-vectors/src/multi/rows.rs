//! Between multi-vector rows and their tokens as dense rows.

use std::ops::Range;

use anear_kernels::floats;

use crate::{Kind, Result, Row, Rows, Runs};

const LENGTH_SAMPLE: usize = 256;

/// One row's tokens, as a run of dense rows.
#[derive(Clone)]
pub struct Tokens<'a> {
    /// Those of many rows.
    pub all: &'a dyn Rows,
    /// This row's.
    pub run: Range<usize>,
    /// Their ids in the model's vocabulary, if those are known.
    pub ids: &'a [u32],
}

impl Tokens<'_> {
    /// Copies them to `out`.
    pub fn fetch(&self, out: &mut Row) {
        out.token_size = self.all.dimension();
        out.values.resize(self.run.len() * out.token_size, 0.0);
        self.run
            .clone()
            .zip(out.values.chunks_exact_mut(out.token_size))
            .for_each(|(token, out)| self.all.read(token, out));
    }
}

/// [`Rows::read`] for multi-vector rows.
pub fn mean(rows: &dyn Rows, row: usize, out: &mut [f32]) {
    let whole = rows.row(row);
    out.fill(0.0);
    whole.view().tokens().for_each(|token| floats::add_scaled(out, 1.0 / whole.view().parts() as f32, token));
}

/// About how many tokens a row has, and at least 1.
pub(crate) fn usual_tokens(rows: &dyn Rows) -> usize {
    let sample = (0..rows.count()).step_by(rows.count() / LENGTH_SAMPLE + 1);
    let total: usize = sample.clone().filter_map(|row| rows.tokens(row)).map(|tokens| tokens.run.len()).sum();
    (total / sample.len().max(1)).max(1)
}

/// Dense rows, taken as the tokens of multi-vector ones.
pub struct Documents<'a> {
    /// All tokens.
    pub tokens: Box<dyn Rows + 'a>,
    /// Which of them each row has.
    pub runs: Runs,
    /// An id for each, or none at all.
    pub ids: &'a [u32],
}

impl Rows for Documents<'_> {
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
        let run = self.runs.get(row);
        Some(Tokens { all: &*self.tokens, ids: self.ids.get(run.clone()).unwrap_or_default(), run })
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        mean(self, row, out);
    }
}

/// The tokens of multi-vector rows, as dense rows.
pub struct Flattened<'a> {
    rows: &'a dyn Rows,
    runs: Runs,
    /// Each token's row.
    owners: Vec<u32>,
}

impl<'a> Flattened<'a> {
    /// Refuses more tokens than an index may have.
    pub fn new(rows: &'a dyn Rows) -> Result<Self> {
        let lengths = (0..rows.count()).map(|row| rows.tokens(row).map_or(0, |tokens| tokens.run.len()));
        let runs = Runs::of_lengths(lengths, "tokens")?;
        let owners = (0..).zip(runs.iter()).flat_map(|(row, run)| run.map(move |_| row)).collect();
        Ok(Self { rows, runs, owners })
    }

    /// Which tokens each row has.
    pub fn runs(&self) -> &Runs {
        &self.runs
    }

    /// Each token's row.
    pub fn owners(&self) -> &[u32] {
        &self.owners
    }

    /// Each token's id, or none unless all have one.
    pub fn ids(&self) -> Vec<u32> {
        let rows = (0..self.rows.count()).filter_map(|row| self.rows.tokens(row));
        Some(rows.flat_map(|tokens| tokens.ids).copied().collect::<Vec<_>>())
            .filter(|ids| ids.len() == self.count())
            .unwrap_or_default()
    }

    fn source(&self, token: usize) -> Option<(&dyn Rows, usize)> {
        let row = self.owners[token] as usize;
        self.rows.tokens(row).map(|tokens| (tokens.all, tokens.run.start + token - self.runs.get(row).start))
    }
}

impl Rows for Flattened<'_> {
    fn count(&self) -> usize {
        self.owners.len()
    }

    fn dimension(&self) -> usize {
        self.rows.dimension()
    }

    fn read(&self, token: usize, out: &mut [f32]) {
        self.source(token).into_iter().for_each(|(all, token)| all.read(token, out));
    }

    fn prefetch(&self, token: usize) {
        self.source(token).into_iter().for_each(|(all, token)| all.prefetch(token));
    }
}

/// Multi-vector rows as dense ones: the mean of each one's tokens, at length 1 if the flag is set.
pub struct Pooled<'a>(pub &'a dyn Rows, pub bool);

impl Rows for Pooled<'_> {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        self.0.read(row, out);
        let length = if self.1 { floats::dot(out, out).sqrt().max(1e-30) } else { 1.0 };
        out.iter_mut().for_each(|value| *value /= length);
    }
}
