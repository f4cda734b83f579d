//! Copies of some rows.

use crate::multi::{self, Tokens};
use crate::{Kind, Row, Rows};

/// Rows of any kind that own their values.
#[derive(Clone)]
pub struct OwnedRows {
    rows: Vec<Owned>,
    dimension: usize,
    kind: Kind,
}

/// As [`Rows`], it is the tokens of a multi-vector row.
#[derive(Clone)]
struct Owned(Row);

impl OwnedRows {
    /// `rows` of the kind and the dimension that those of `like` have.
    pub fn new(rows: impl IntoIterator<Item = Row>, like: &dyn Rows) -> Self {
        Self { rows: rows.into_iter().map(Owned).collect(), dimension: like.dimension(), kind: like.kind() }
    }

    /// One of them.
    pub fn get(&self, row: usize) -> &Row {
        &self.rows[row].0
    }

    /// Each of them.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Row> + Send {
        self.rows.iter().map(|row| &row.0)
    }
}

impl Rows for OwnedRows {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn dimension(&self) -> usize {
        self.dimension
    }

    fn kind(&self) -> Kind {
        self.kind
    }

    fn tokens(&self, row: usize) -> Option<Tokens<'_>> {
        let all = &self.rows[row];
        (self.kind == Kind::Multi).then(|| Tokens { all, run: 0..all.count(), ids: &[] })
    }

    fn fetch(&self, row: usize, out: &mut Row) {
        out.set(self.get(row).view());
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        match self.kind {
            Kind::Dense => out.copy_from_slice(&self.get(row).values),
            Kind::Multi => multi::mean(self, row, out),
            Kind::Sparse | Kind::Text => self.spread(row, out),
        }
    }
}

impl Rows for Owned {
    fn count(&self) -> usize {
        self.0.view().tokens().len()
    }

    fn dimension(&self) -> usize {
        self.0.token_size
    }

    fn read(&self, token: usize, out: &mut [f32]) {
        out.copy_from_slice(&self.0.values[token * out.len()..][..out.len()]);
    }
}
