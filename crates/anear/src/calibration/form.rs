//! The queries that are made of sparse and multi-vector rows, which are mostly longer than real ones.

use anear_vectors::{Metric, Random, Row};
use rand::seq::IndexedRandom;

/// Sparse rows are cut to these many entries, as far as most rows have over a third as many.
const LENGTHS: [usize; 4] = [4, 16, 64, 256];
const TYPED_LENGTHS: [usize; 2] = [4, 16];
/// Tokens are cut to the first of these, and to the last that most rows nearly reach.
const MULTI_LENGTHS: [usize; 3] = [4, 16, 32];

#[derive(Clone, Copy)]
pub(super) struct Form {
    /// At most so many entries or tokens stay, unless it is 0.
    length: usize,
    /// Its terms weigh alike, as typed words do. Common ones then count as much as rare ones, which is far harder.
    pub is_typed: bool,
}

/// Whether most of a sparse query's `weights` are its least.
pub(crate) fn are_typed(weights: &[f32]) -> bool {
    let least = weights.iter().copied().fold(f32::INFINITY, f32::min);
    2 * weights.iter().filter(|&&weight| weight == least).count() > weights.len()
}

impl Form {
    pub const WHOLE: Self = Self { length: 0, is_typed: false };

    /// Those to measure for rows like these: by rising length, and the typed ones last.
    pub fn all_for(rows: &[Row]) -> Vec<Self> {
        let longer_than = |length: usize| rows.iter().filter(|row| row.view().parts() > length).count();
        let common = |lengths: &[usize], ninths: usize, is_typed: bool| -> Vec<Self> {
            let is_common = |&&length: &&usize| {
                length == lengths[0] || 2 * longer_than(length * ninths / 9) > longer_than(0)
            };
            lengths.iter().filter(is_common).map(|&length| Self { length, is_typed }).collect()
        };
        if rows[0].token_size == 0 {
            return [common(&LENGTHS, 3, false), common(&TYPED_LENGTHS, 3, true)].concat();
        }
        let mut forms = common(&MULTI_LENGTHS, 8, false);
        forms.drain(1..forms.len().max(2) - 1);
        forms
    }

    /// A query made of `row`. The heaviest entries stay, as a model would choose, or `random` ones, as people type common
    /// words too. Of tokens the first stay, or random ones.
    pub fn query(self, row: &Row, metric: Metric, random: Option<&mut Random>) -> Row {
        let (mut query, length) = (row.clone(), self.length);
        if length > 0 && row.token_size > 0 {
            let tokens: Vec<&[f32]> = row.view().tokens().collect();
            query.values = match random {
                Some(random) => tokens.sample(random, length).copied().collect::<Vec<_>>().concat(),
                None => tokens[..length.min(tokens.len())].concat(),
            };
        } else if length > 0 {
            if let Some(random) = random {
                let kept: Vec<u32> = row.terms.sample(random, length).copied().collect();
                query.retain(|term, _| kept.contains(&term));
            }
            query.keep_heaviest(|_| length);
            if self.is_typed {
                let usual = (query.view().squared_length() / query.values.len() as f32).sqrt();
                query.values.fill(usual);
            }
            let norm = if metric == Metric::Cosine { query.view().squared_length().sqrt() } else { 1.0 };
            query.values.iter_mut().for_each(|value| *value /= norm);
        }
        query
    }
}
