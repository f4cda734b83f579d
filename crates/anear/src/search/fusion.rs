//! Making one ranking of several.

use std::str::FromStr;

use anear_vectors::ensure;

use super::{QueryTree, Ranked};
use crate::{Error, Result};

/// What each ranking gives a row. A row's score is the weighted sum of those.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fusion {
    /// `1 / (constant + rank)`, with ranks from 1, and 0 for a row that it lacks.
    #[default]
    Rrf,
    /// Its score, scaled so that its first row has 1 and its last 0, as has a row that it lacks.
    MinMax,
    /// Its score as it is. A row that it lacks has 0, or the last row's score if that is lower.
    Sum,
}

impl FromStr for Fusion {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "rrf" => Ok(Self::Rrf),
            "minmax" => Ok(Self::MinMax),
            "sum" => Ok(Self::Sum),
            _ => Err(Error::Invalid(format!(
                "unknown fusion method {name:?}; expected one of: rrf, minmax, sum"
            ))),
        }
    }
}

/// All rows of several stages in one ranking. Of rows that tie, the one that an earlier stage has comes first.
#[derive(Clone)]
pub struct Fuse<'a> {
    pub(super) trees: Vec<QueryTree<'a>>,
    method: Fusion,
    weights: Option<&'a [f64]>,
    constant: Option<f64>,
}

impl<'a> Fuse<'a> {
    const USUAL_CONSTANT: f64 = 60.0;

    /// By reciprocal rank, with equal weights.
    pub fn new(trees: impl IntoIterator<Item = impl Into<QueryTree<'a>>>) -> Self {
        Self {
            trees: trees.into_iter().map(Into::into).collect(),
            method: Fusion::Rrf,
            weights: None,
            constant: None,
        }
    }

    /// By another `method`.
    #[must_use]
    pub fn method(self, method: Fusion) -> Self {
        Self { method, ..self }
    }

    /// With a weight for each stage.
    #[must_use]
    pub fn weights(self, weights: impl Into<Option<&'a [f64]>>) -> Self {
        Self { weights: weights.into(), ..self }
    }

    /// What [`Fusion::Rrf`] adds to a rank. The default is 60.
    #[must_use]
    pub fn constant(self, constant: impl Into<Option<f64>>) -> Self {
        Self { constant: constant.into(), ..self }
    }

    pub(super) fn check(&self, count: usize) -> Result<()> {
        let is_fit = |value: &f64| (0.0..=1e15).contains(value);
        ensure!(count > 0, Invalid, "a fusion needs at least one query");
        let given = self.weights.map_or(count, <[f64]>::len);
        ensure!(given == count, Invalid, "a fusion of {count} queries has {given} weights");
        ensure!(
            self.weights.into_iter().flatten().all(is_fit),
            Invalid,
            "a fusion's weights must be from 0 to 1e15"
        );
        ensure!(self.constant.iter().all(is_fit), Invalid, "a fusion's constant must be from 0 to 1e15");
        ensure!(self.constant.is_none() || self.method == Fusion::Rrf, Invalid, "only rrf takes a constant");
        Ok(())
    }

    /// The best `k` of one query's `rankings`.
    pub(super) fn fused<'r>(&self, rankings: impl Iterator<Item = &'r [Ranked]>, k: usize) -> Vec<Ranked> {
        let (mut shares, mut least) = (Vec::new(), 0.0);
        for (at, ranking) in rankings.enumerate() {
            let weight = self.weights.map_or(1.0, |weights| weights[at]);
            let [first, last] =
                [ranking.first(), ranking.last()].map(|end| end.map_or(0.0, |end| f64::from(end.score())));
            let lacking = if self.method == Fusion::Sum { last.min(0.0) } else { 0.0 };
            least += weight * lacking;
            shares.extend((1..).zip(ranking).map(|(rank, &ranked): (u32, _)| {
                let share = match (self.method, f64::from(ranked.score())) {
                    (Fusion::Rrf, _) => {
                        1.0 / (self.constant.unwrap_or(Self::USUAL_CONSTANT) + f64::from(rank))
                    }
                    (Fusion::MinMax, score) if first > last => (score - last) / (first - last),
                    (Fusion::MinMax, _) => 1.0,
                    (Fusion::Sum, score) => score - lacking,
                };
                (ranked, weight * share)
            }));
        }
        let mut places: Vec<(u64, usize)> =
            shares.iter().zip(0..).map(|(share, at)| (share.0.key(), at)).collect();
        places.sort_unstable();
        let sum = |same: &[(u64, usize)]| (same.iter().map(|&(_, at)| shares[at].1).sum::<f64>(), same[0].1);
        let mut sums: Vec<(f64, usize)> = places.chunk_by(|a, b| a.0 == b.0).map(sum).collect();
        let better = |a: &(f64, usize), b: &(f64, usize)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
        if k < sums.len() {
            sums.select_nth_unstable_by(k, better);
            sums.truncate(k);
        }
        sums.sort_unstable_by(better);
        sums.into_iter()
            .map(|(sum, at)| shares[at].0.scoring(((least + sum) as f32).clamp(f32::MIN, f32::MAX)))
            .collect()
    }
}
