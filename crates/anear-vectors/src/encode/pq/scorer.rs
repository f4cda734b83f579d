//! Scoring product codes by one table for each run. Scans use the tables rounded to bytes.

use std::ops::Range;
use std::sync::Arc;

use anear_kernels::codebook::{self, Floors};
use anear_kernels::nibbles::{Tables, Terms};

use super::Pq;
use crate::encode::{Codes, Encoder, Offsets, Scorer};
use crate::{Knobs, Top};

pub(super) struct PqScorer<const N: usize> {
    pq: Arc<Pq<N>>,
    shifted: Vec<f32>,
    /// With tables of zeros for a code's padding.
    tables: Vec<[f32; N]>,
    leasts: Vec<f32>,
    at_centre: f32,
    nibbles: Tables,
    floors: Floors,
    is_rounded: bool,
    hasty: bool,
}

impl<const N: usize> PqScorer<N> {
    pub fn new(pq: Arc<Pq<N>>) -> Self {
        let tables = pq.code_bytes() * 8 / Pq::<N>::BITS;
        Self {
            shifted: vec![0.0; pq.coordinates.len()],
            pq,
            tables: vec![[0.0; N]; tables],
            leasts: vec![0.0; tables],
            at_centre: 0.0,
            nibbles: Tables::default(),
            floors: Floors::default(),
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
        let pull = centre.pull(query);
        centre.shift_query(query, pull, &mut self.shifted);
        for (((run, biases), table), least) in
            runs.iter().zip(biases).zip(&mut self.tables).zip(&mut self.leasts)
        {
            let part = (&self.shifted[run.clone()], -centre.weight());
            *least = codebook::costs(part, &coordinates[run.clone()], (biases, pull), table);
        }
        (self.at_centre, self.is_rounded) = (centre.cost(query), false);
    }

    #[inline]
    fn cost(&self, code: &[u8]) -> f32 {
        self.at_centre + codebook::sum(&self.tables, code)
    }

    fn scan(&mut self, codes: &Codes, rows: Range<usize>, offsets: Offsets, top: &mut Top) {
        let (entries, is_rounded) =
            (self.tables.as_flattened(), std::mem::replace(&mut self.is_rounded, true));
        if let Some(blocks) = codes.blocks().filter(|_| self.hasty) {
            if !is_rounded {
                self.nibbles.round(entries.as_chunks().0);
            }
            let terms =
                Terms { base: offsets.base + self.at_centre, offsets: offsets.per_row, ..Terms::default() };
            return self
                .nibbles
                .scan(blocks, rows, &terms, top.cutoff(), |row, cost| top.offered(row as u32, cost));
        }
        if N == 256 && !is_rounded {
            self.floors.round(entries.as_chunks().0, &self.leasts);
        }
        codes.for_each(rows, |row, code| {
            if N != 256 || offsets.add_to(row, self.at_centre + self.floors.below_sum(code)) <= top.cutoff() {
                top.offer(row as u32, offsets.add_to(row, self.cost(code)));
            }
        });
    }
}
