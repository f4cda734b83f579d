//! Scoring product codes by one table for each run. Scans use the tables rounded to bytes.

use std::ops::Range;
use std::sync::Arc;

use anear_kernels::codebook;
use anear_kernels::fast_scan::{Tables, Terms};
use anear_kernels::floats;

use super::Pq;
use crate::encode::{Codes, Encoder, Offsets, Scorer};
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
        let tables = pq.code_bytes() * 8 / Pq::<N>::BITS;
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
        let Pq { centre, runs, coordinates, biases, by_distance, .. } = &*self.pq;
        // The query's squared length is 1, or 0 for a zero vector, which then scores 0.
        let pull = if *by_distance { floats::dot(query, query) } else { centre.pull(query) };
        centre.shift_query(query, pull, &mut self.shifted);
        let (bias_share, at_centre) = match by_distance {
            true => (0.5 * pull, 0.5 * floats::dot(&self.shifted, &self.shifted) - pull),
            false => (pull, centre.cost(query)),
        };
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
