//! `binary`: a bit for each value. Rows of only 0 and 1 are kept exactly. Of others it keeps the signs, under `l2` as seen
//! from their centre.
//!
//! A code is one plane of [`packed`]. In haste, the query is cut to its signs too, and meets codes by Hamming distance.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use anear_kernels::packed::{self, GROUP_BYTES};
use anear_kernels::{floats, hamming};

use super::scaled::Shorts;
use super::{Codes, Encoder, Offsets, Recipe, Scorer, Training};
use crate::learn::centre::Centre;
use crate::store::Sections;
use crate::{Chosen, Job, Knobs, Metric, Result, Rows, Top};

const SAMPLE: usize = 255;

pub(super) struct BinaryRecipe;

impl fmt::Display for BinaryRecipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("binary")
    }
}

pub(super) fn are_bits(values: &[f32]) -> bool {
    values.iter().fold(true, |all, &value| all & ((value == 0.0) | (value == 1.0)))
}

impl Recipe for BinaryRecipe {
    fn train(
        &self,
        rows: &dyn Rows,
        Training { metric, .. }: Training,
        job: &Job,
    ) -> Result<Arc<dyn Encoder>> {
        let (sample, size) = (
            Chosen { source: rows, rows: &rows.sample(SAMPLE, &mut job.random("binary")) }.to_matrix(),
            rows.dimension(),
        );
        if are_bits(&sample.values) {
            return Ok(Arc::new(Binary { middle: vec![0.5; size], half: 0.5, is_exact: true, metric }));
        }
        let middle =
            if metric == Metric::L2 { Centre::of(rows, metric, job).point().to_vec() } else { rows.buffer() };
        let mut lengths: Vec<f32> = sample.rows().map(|row| floats::squared_distance(&middle, row)).collect();
        lengths.sort_unstable_by(f32::total_cmp);
        let half = (lengths[lengths.len() * 9 / 10] / size as f32).sqrt().max(1e-30);
        Ok(Arc::new(Binary { middle, half, is_exact: false, metric }))
    }

    fn load(&self, sections: &Sections, dimension: usize, metric: Metric) -> Result<Arc<dyn Encoder>> {
        let (middle, half) = (sections.values("middle", dimension)?, sections.values("half", 1)?[0]);
        Ok(Arc::new(Binary {
            middle,
            half,
            is_exact: sections.values::<u32>("is_exact", 1)?[0] != 0,
            metric,
        }))
    }
}

/// A bit stands for `middle ± half`.
struct Binary {
    middle: Vec<f32>,
    half: f32,
    is_exact: bool,
    metric: Metric,
}

fn pack_signs(values: &[f32], code: &mut [u8]) {
    packed::pack(values.iter().map(|&value| u8::from(value > 0.0)), 1, code);
}

impl Encoder for Binary {
    fn code_bytes(&self) -> usize {
        self.middle.len().div_ceil(8).next_multiple_of(GROUP_BYTES)
    }

    fn is_rough_in_haste(&self) -> bool {
        !self.is_exact
    }

    fn encode(&self, row: &mut [f32], code: &mut [u8]) {
        floats::add_scaled(row, -1.0, &self.middle);
        pack_signs(row, code);
    }

    fn add_decoded(&self, code: &[u8], sums: &mut [f32]) {
        let mut signs = vec![-1.0; 8 * code.len()];
        packed::add_unpacked(code, 1, 2.0, &mut signs);
        floats::add_affine(sums, self.half, &signs, &self.middle);
    }

    fn scorer(self: Arc<Self>) -> Box<dyn Scorer> {
        let values = vec![0.0; 8 * self.code_bytes()];
        Box::new(BinaryScorer {
            binary: self,
            is_hasty: false,
            values,
            signs: Vec::new(),
            shorts: Shorts::default(),
            base: 0.0,
            unit: 0.0,
        })
    }

    fn save(&self) -> Sections {
        Sections::default()
            .with_values("middle", &self.middle)
            .with_values("half", &[self.half])
            .with_values("is_exact", &[u32::from(self.is_exact)])
    }
}

/// A cost is `base + unit * n`, where `n` counts the bits that differ from `signs`; or with no signs, sums `shorts` at the
/// bits that are set.
struct BinaryScorer {
    binary: Arc<Binary>,
    is_hasty: bool,
    values: Vec<f32>,
    signs: Vec<u8>,
    shorts: Shorts,
    base: f32,
    unit: f32,
}

impl Scorer for BinaryScorer {
    fn hasten(&mut self, _: Knobs) {
        self.is_hasty = !self.binary.is_exact;
    }

    fn prepare(&mut self, query: &[f32]) {
        let (Binary { middle, half, metric, .. }, size) = (&*self.binary, query.len() as f32);
        let (values, is_distance) = (&mut self.values[..query.len()], *metric == Metric::L2);
        floats::subtract(query, is_distance.into(), middle, values);
        let (at_middle, weight) = if is_distance {
            (floats::dot(values, values) + half * half * size, 2.0 * half)
        } else {
            (-floats::dot(query, middle), *half)
        };
        let largest = floats::largest_magnitude(values);
        let is_even = values.iter().fold(true, |all, value| all & (value.abs() == largest));
        self.signs.clear();
        if is_even || self.is_hasty {
            let magnitude =
                if is_even { largest } else { values.iter().map(|value| value.abs()).sum::<f32>() / size };
            self.signs.resize(self.binary.code_bytes(), 0);
            pack_signs(values, &mut self.signs);
            (self.base, self.unit) = (at_middle - weight * magnitude * size, 2.0 * weight * magnitude);
        } else {
            self.shorts.set(&self.values);
            let weight = weight * self.shorts.step;
            (self.base, self.unit) = (at_middle + weight * self.shorts.sum as f32, -2.0 * weight);
        }
    }

    #[inline(always)]
    fn cost(&self, code: &[u8]) -> f32 {
        let count = if self.signs.is_empty() {
            packed::dot_planes(&self.shorts.values, [code, &[], &[], &[]])
        } else {
            hamming::count(&self.signs, code).cast_signed()
        };
        self.base + self.unit * count as f32
    }

    fn scan(&mut self, codes: &Codes, rows: Range<usize>, offsets: Offsets, top: &mut Top) {
        if codes.stride() != self.signs.len() || !offsets.per_row.is_empty() || !self.unit.is_normal() {
            return codes.for_each(
                rows,
                #[inline(always)]
                |row, code| top.offer(row as u32, offsets.add_to(row, self.cost(code))),
            );
        }
        let (base, unit) = (self.base, self.unit);
        let most = |cutoff: f32| ((cutoff - offsets.base - base) / unit + 1.5) as u32;
        let records = &codes.records()[rows.start * codes.stride()..rows.end * codes.stride()];
        hamming::scan(&self.signs, records, most(top.cutoff()), &mut |at, count| {
            most(top.offered((rows.start + at) as u32, offsets.base + (base + unit * count as f32)))
        });
    }
}
