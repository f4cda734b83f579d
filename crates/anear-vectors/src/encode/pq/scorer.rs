//! Scoring product codes by one table for each run. Scans use the tables rounded to bytes.

use std::ops::Range;
use std::sync::Arc;

use anear_kernels::codebook;
use anear_kernels::fast_scan::{Tables, Terms};
use anear_kernels::tokens::{self, Columns, Lanes};
use anear_kernels::vectorized;
use bytemuck::Zeroable;

use super::Pq;
use crate::encode::{Codes, Offsets, Scorer, TokenScorer};
use crate::{Knobs, Top};

pub(super) struct PqScorer<const N: usize> {
    pq: Arc<Pq<N>>,
    shifted: Vec<f32>,
    /// With tables of zeros for a code's padding.
    tables: Vec<[f32; N]>,
    at_centre: f32,
    rounded: Tables<N>,
    is_rounded: bool,
    hasty: bool,
}

impl<const N: usize> PqScorer<N> {
    pub fn new(pq: Arc<Pq<N>>) -> Self {
        let tables = pq.tables();
        Self {
            shifted: vec![0.0; pq.coordinates.len()],
            pq,
            tables: vec![[0.0; N]; tables],
            at_centre: 0.0,
            rounded: Tables::default(),
            is_rounded: false,
            hasty: false,
        }
    }
}

impl<const N: usize> Scorer for PqScorer<N> {
    fn hasten(&mut self, _: Knobs) {
        self.hasty = true;
    }

    fn prepare(&mut self, query: &[f32]) {
        let Pq { centre, runs, coordinates, biases, .. } = &*self.pq;
        let (bias_share, at_centre) = self.pq.shift(query, &mut self.shifted);
        for ((run, biases), table) in runs.iter().zip(biases).zip(&mut self.tables) {
            let part = (&self.shifted[run.clone()], -centre.weight());
            codebook::costs(part, &coordinates[run.clone()], (biases, bias_share), table);
        }
        (self.at_centre, self.is_rounded) = (at_centre, false);
    }

    #[inline]
    fn cost(&self, code: &[u8]) -> f32 {
        self.at_centre + codebook::sum(&self.tables, code)
    }

    fn scan(&mut self, codes: &Codes, rows: Range<usize>, offsets: Offsets, top: &mut Top) {
        let Some(blocks) = codes.blocks().filter(|_| self.hasty) else {
            return codes
                .for_each(rows, |row, code| top.offer(row as u32, offsets.add_to(row, self.cost(code))));
        };
        if !std::mem::replace(&mut self.is_rounded, true) {
            self.rounded.round(&self.tables);
        }
        let terms =
            Terms { base: offsets.base + self.at_centre, offsets: offsets.per_row, ..Terms::default() };
        self.rounded.scan(blocks, rows, &terms, top.cutoff(), |row, cost| top.offered(row as u32, cost));
    }
}

/// Tables with the query's token innermost, so that one look-up serves a whole group of them.
pub(super) struct PqTokens<const N: usize> {
    pq: Arc<Pq<N>>,
    shifted: Columns,
    /// Each token's share of the biases, and its cost at the centre.
    terms: Columns,
    /// All tables of one group, then of the next.
    tables: Vec<[Lanes; N]>,
}

impl<const N: usize> PqTokens<N> {
    pub fn new(pq: Arc<Pq<N>>) -> Self {
        Self { pq, shifted: Columns::default(), terms: Columns::default(), tables: Vec::new() }
    }
}

impl<const N: usize> TokenScorer for PqTokens<N> {
    fn prepare(&mut self, query: &[f32]) {
        let Pq { centre, runs, coordinates, biases, .. } = &*self.pq;
        let (dimension, mut shifted) = (coordinates.len(), centre.point().to_vec());
        self.shifted.reset(query.len() / dimension, dimension);
        self.terms.reset(query.len() / dimension, 2);
        for (token, values) in query.chunks_exact(dimension).enumerate() {
            self.terms.set(token, &<[f32; 2]>::from(self.pq.shift(values, &mut shifted)));
            shifted.iter_mut().for_each(|value| *value *= -centre.weight());
            self.shifted.set(token, &shifted);
        }
        self.tables.resize(self.shifted.groups() * self.pq.tables(), [Lanes::zeroed(); N]);
        for (group, tables) in self.tables.chunks_mut(self.pq.tables()).enumerate() {
            let (values, terms) = (self.shifted.group(group), self.terms.group(group));
            for ((run, biases), table) in runs.iter().zip(biases).zip(tables) {
                let base = if run.start == 0 { terms[1] } else { Lanes::zeroed() };
                tokens::code_table(
                    (&values[run.clone()], &base, &terms[0]),
                    (&coordinates[run.clone()], biases),
                    table,
                );
            }
        }
    }

    fn costs(&mut self, codes: &Codes, run: Range<usize>, costs: &mut [Lanes]) {
        let (code, groups) = (codes.streamed(run.start), self.shifted.groups());
        vectorized(
            #[inline(always)]
            || {
                for (group, tables) in self.tables.chunks(self.pq.tables()).enumerate() {
                    for at in 0..run.len() {
                        tokens::code_costs(tables, code(at), &mut costs[at * groups + group]);
                    }
                }
            },
        );
    }
}
