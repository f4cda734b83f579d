//! Scoring sparse codes.

use anear_kernels::sparse::{self, GROUP};

use super::SparseCodes;
use super::format::Terms;
use crate::encode::Stage;
use crate::scan::{RowScorer, Scored};
use crate::sparse::scan::CANCELLING;
use crate::{Metric, Row, Rows, Vector};

/// A query of up to this many terms jumps from block to block.
const MOST_JUMPS: usize = 32;
const ROWS_PREFETCHED: usize = 4;

pub(super) struct SparseScorer {
    codes: SparseCodes,
    given: Row,
    /// The query, weighted so that its product with a row is a cost, and the same spread out by term.
    query: Row,
    table: Vec<f32>,
    base: f32,
    terms: Vec<[u32; GROUP]>,
}

impl SparseScorer {
    pub fn new(codes: SparseCodes) -> Self {
        Self {
            table: vec![0.0; codes.dimension().next_power_of_two()],
            codes,
            given: Row::default(),
            query: Row::default(),
            base: 0.0,
            terms: Vec::new(),
        }
    }

    #[cold]
    fn distance(&self, row: usize) -> f32 {
        Metric::L2.between(self.given.view(), self.codes.row(row).view())
    }
}

impl RowScorer for SparseScorer {
    fn prepare(&mut self, query: Vector) {
        let is_distance = self.codes.metric() == Metric::L2;
        self.query.terms.iter().for_each(|&term| self.table[term as usize] = 0.0);
        self.given.set(query);
        self.query.set(query);
        for (&term, value) in self.query.terms.iter().zip(&mut self.query.values) {
            *value *= self.codes.scale(term) * if is_distance { -2.0 } else { -1.0 };
            self.table[term as usize] = *value;
        }
        self.base = if is_distance && self.codes.beneath.is_none() { query.squared_length() } else { 0.0 };
    }

    #[inline]
    fn cost(&mut self, row: usize) -> f32 {
        let (Self { codes, table, query, .. }, (header, code)) = (&*self, self.codes.get(row));
        let (terms, values) = codes.split(header, code);
        let dot = match codes.format.terms {
            Terms::Plain if codes.has_short_terms() => {
                sparse::dot::<u16>(table, aligned(terms), codes.value(), values)
            }
            Terms::Plain => sparse::dot::<u32>(table, aligned(terms), codes.value(), values),
            Terms::Blocked if query.terms.len() <= MOST_JUMPS => {
                sparse::jump_dot(&query.terms, &query.values, aligned(values))
            }
            Terms::Blocked => sparse::blocked_dot(table, aligned(values)),
            Terms::Packed => {
                let groups = if values.is_empty() { 0 } else { header.groups as usize };
                self.terms.resize(self.terms.len().max(groups), [0; GROUP]);
                sparse::unpack(terms, &mut self.terms[..groups]);
                sparse::dot(&self.table, &self.terms[..groups], self.codes.value(), values)
            }
        };
        let cost = self.base + (header.bias + header.step * dot);
        if self.base > 0.0 && cost < CANCELLING * self.base { self.distance(row) } else { cost }
    }

    fn gather(&mut self, rows: &[u32], _: f32, costs: &mut [f32]) {
        self.codes.locate(&mut rows.iter().copied());
        rows.iter().take(ROWS_PREFETCHED).for_each(|&row| self.codes.prefetch_own(row as usize));
        for (at, cost) in costs.iter_mut().enumerate() {
            rows.get(at + ROWS_PREFETCHED).inspect(|&&later| self.codes.prefetch_own(later as usize));
            *cost = self.cost(rows[at] as usize);
        }
    }
}

/// Only a damaged file has bytes that are not aligned.
#[inline]
fn aligned<T: bytemuck::Pod>(bytes: &[u8]) -> &[T] {
    bytemuck::try_cast_slice(bytes).unwrap_or_default()
}
