//! A random rotation that takes `d log d` steps, and needs only its signs to be stored.

use anear_kernels::hadamard;
use rand::RngExt;

use crate::store::Sections;
use crate::{Random, Result};

const ROUNDS: usize = 4;

/// Rounds of random signs, a Hadamard transform of as many values as it can take, and a butterfly.
pub(crate) struct Rotation {
    /// ±1 for every value, round after round.
    signs: Vec<f32>,
}

impl Rotation {
    /// For vectors of `size`, a multiple of 8.
    pub fn new(size: usize, random: &mut Random) -> Self {
        Self { signs: (0..ROUNDS * size).map(|_| if random.random() { 1.0 } else { -1.0 }).collect() }
    }

    pub fn load(sections: &Sections, size: usize) -> Result<Self> {
        Ok(Self { signs: sections.values("signs", ROUNDS * size)? })
    }

    pub fn save(&self) -> Sections {
        Sections::default().with_values("signs", &self.signs)
    }

    pub fn apply(&self, values: &mut [f32]) {
        for (round, signs) in self.signs.chunks(values.len()).enumerate() {
            flip(values, signs);
            hadamard::transform(span(values, round));
            mix_in_the_rest(values);
        }
    }

    /// Each step is its own inverse.
    pub fn undo(&self, values: &mut [f32]) {
        for (round, signs) in self.signs.chunks(values.len()).enumerate().rev() {
            mix_in_the_rest(values);
            hadamard::transform(span(values, round));
            flip(values, signs);
        }
    }
}

fn flip(values: &mut [f32], signs: &[f32]) {
    values.iter_mut().zip(signs).for_each(|(value, sign)| *value *= sign);
}

/// The longest power of two that fits, from the front and from the back in turn.
fn span(values: &mut [f32], round: usize) -> &mut [f32] {
    let (all, len) = (values.len(), 1 << values.len().ilog2());
    if round.is_multiple_of(2) { &mut values[..len] } else { &mut values[all - len..] }
}

fn mix_in_the_rest(values: &mut [f32]) {
    if !values.len().is_power_of_two() {
        hadamard::butterfly(values);
    }
}
