//! One row of any kind.

use std::hint::select_unpredictable;

use anear_kernels::floats;

use crate::Metric;

/// A row or a query that is ready to score.
#[derive(Clone, Copy, Debug, Default)]
pub struct Vector<'a> {
    /// All values of a dense vector, the entries of a sparse one, or tokens back to back.
    pub values: &'a [f32],
    /// The dimension of each entry, in rising order. A dense vector has none.
    pub terms: &'a [u32],
    /// How many values each token has, or 0 if it is not made of tokens.
    pub token_size: usize,
}

impl<'a> Vector<'a> {
    /// A dense vector.
    pub fn dense(values: &'a [f32]) -> Self {
        Self { values, ..Self::default() }
    }

    /// A multi-vector row's tokens. Other rows have none.
    pub fn tokens(self) -> std::slice::ChunksExact<'a, f32> {
        self.values[..if self.token_size > 0 { self.values.len() } else { 0 }]
            .chunks_exact(self.token_size.max(1))
    }

    /// How many terms or tokens it has.
    pub fn parts(self) -> usize {
        self.terms.len() + self.tokens().len()
    }

    /// How far it is from an `other` of its kind, token by token if it has such. Unequally many are infinitely far.
    pub fn squared_distance(self, other: Self) -> f32 {
        match self.token_size {
            0 => Metric::L2.between(self, other),
            _ if self.values.len() == other.values.len() => {
                floats::squared_distance(self.values, other.values)
            }
            _ => f32::INFINITY,
        }
    }

    /// A sparse vector's terms with their values.
    pub fn entries(self) -> impl Iterator<Item = (u32, f32)> + Clone + 'a {
        self.terms.iter().copied().zip(self.values.iter().copied())
    }

    /// Its product with itself.
    pub fn squared_length(self) -> f32 {
        floats::dot(self.values, self.values)
    }

    /// Its product with a vector that has a value for every dimension.
    pub(crate) fn dot_with(self, dense: &[f32]) -> f32 {
        if self.terms.is_empty() {
            floats::dot(self.values, dense)
        } else {
            self.entries().map(|(term, value)| value * dense[term as usize]).sum()
        }
    }

    /// Adds `scale` times itself to a vector that has a value for every dimension.
    pub fn add_to(self, scale: f32, dense: &mut [f32]) {
        if self.terms.is_empty() {
            floats::add_scaled(&mut dense[..self.values.len()], scale, self.values);
        } else {
            self.entries().for_each(|(term, value)| dense[term as usize] += scale * value);
        }
    }

    /// Visits each term that either of two sparse vectors has, with both their values there.
    pub fn merge(self, other: Self, mut visit: impl FnMut(u32, f32, f32)) {
        let (mut own, mut theirs) = (0, 0);
        // Which term comes next cannot be predicted, and this takes no branch on it.
        while let (Some(&a), Some(&b)) = (self.terms.get(own), other.terms.get(theirs)) {
            let value =
                |is_there, value: f32| f32::from_bits(select_unpredictable(is_there, value.to_bits(), 0));
            visit(a.min(b), value(a <= b, self.values[own]), value(b <= a, other.values[theirs]));
            (own, theirs) = (own + usize::from(a <= b), theirs + usize::from(b <= a));
        }
        self.entries().skip(own).for_each(|(term, value)| visit(term, value, 0.0));
        other.entries().skip(theirs).for_each(|(term, value)| visit(term, 0.0, value));
    }
}

/// Room for a [`Vector`].
#[derive(Clone, Debug, Default)]
pub struct Row {
    /// See [`Vector::values`].
    pub values: Vec<f32>,
    /// See [`Vector::terms`].
    pub terms: Vec<u32>,
    /// See [`Vector::token_size`].
    pub token_size: usize,
}

impl Row {
    /// What it holds.
    pub fn view(&self) -> Vector<'_> {
        Vector { values: &self.values, terms: &self.terms, token_size: self.token_size }
    }

    /// Makes it a copy of `vector`.
    pub fn set(&mut self, vector: Vector) {
        self.clear();
        self.values.extend_from_slice(vector.values);
        self.terms.extend_from_slice(vector.terms);
        self.token_size = vector.token_size;
    }

    /// Makes it an empty sparse vector.
    pub fn clear(&mut self) {
        self.values.clear();
        self.terms.clear();
    }

    /// Appends an entry, unless its value is zero.
    pub fn push(&mut self, term: u32, value: f32) {
        if value != 0.0 {
            self.terms.push(term);
            self.values.push(value);
        }
    }

    /// Keeps some of a sparse vector's entries.
    pub fn retain(&mut self, mut keeps: impl FnMut(u32, f32) -> bool) {
        let mut kept = 0;
        for at in 0..self.terms.len() {
            (self.terms[kept], self.values[kept]) = (self.terms[at], self.values[at]);
            kept += usize::from(keeps(self.terms[at], self.values[at]));
        }
        self.terms.truncate(kept);
        self.values.truncate(kept);
    }

    /// Keeps the entries of largest magnitude. Given their magnitudes, largest first, `count` says how many.
    pub fn keep_heaviest(&mut self, count: impl FnOnce(&[f32]) -> usize) {
        let mut magnitudes: Vec<f32> = self.values.iter().map(|value| value.abs()).collect();
        magnitudes.sort_unstable_by_key(|magnitude| !magnitude.to_bits());
        let kept = &magnitudes[..count(&magnitudes).min(magnitudes.len())];
        let least = kept.last().copied().unwrap_or(f32::INFINITY);
        // Of equal entries, those of the rarest terms stay.
        let mut surplus =
            magnitudes[kept.len()..].iter().take_while(|&&magnitude| magnitude == least).count();
        self.retain(|_, value| {
            let is_surplus = value.abs() == least && surplus > 0;
            surplus -= usize::from(is_surplus);
            value.abs() >= least && !is_surplus
        });
    }
}
