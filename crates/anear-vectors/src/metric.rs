//! What "near" means.

use std::fmt;
use std::str::FromStr;

use anear_kernels::floats::{self, Element};
use serde::{Deserialize, Serialize};

use crate::multi::NO_TOKENS;
use crate::{Error, Result, Vector};

/// How two vectors are compared.
///
/// Users see *scores*, where larger is better. Everything inside works with *costs*, their negation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Metric {
    /// The inner product of vectors scaled to length 1. A zero vector scores 0.
    #[default]
    Cosine,
    /// The inner product.
    Ip,
    /// The negated squared Euclidean distance.
    L2,
    /// The negated number of bits that differ, between rows of packed bits.
    Hamming,
}

impl Metric {
    /// Every metric.
    pub const ALL: [Self; 4] = [Self::Cosine, Self::Ip, Self::L2, Self::Hamming];

    /// What rows are stored and searched under. Bits are rows of 0 and 1, whose squared distance is their count.
    #[inline]
    pub fn inner(self) -> Self {
        if self == Self::Hamming { Self::L2 } else { self }
    }

    /// The name that users write.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cosine => "cosine",
            Self::Ip => "ip",
            Self::L2 => "l2",
            Self::Hamming => "hamming",
        }
    }

    /// The cost of `row` for `query`. Under cosine both already have length 1.
    #[inline(always)]
    pub fn cost<E: Element>(self, query: &[f32], row: &[E]) -> f32 {
        match self {
            Self::L2 | Self::Hamming => floats::squared_distance(query, row),
            Self::Cosine | Self::Ip => -floats::dot(query, row),
        }
    }

    /// The cost of `row` for `query`, which are of one kind.
    pub fn between(self, query: Vector, row: Vector) -> f32 {
        if query.token_size > 0 {
            let least = |token| row.tokens().map(|other| self.cost(token, other)).fold(NO_TOKENS, f32::min);
            return query.tokens().map(least).sum::<f32>().min(NO_TOKENS);
        }
        if query.terms.is_empty() && row.terms.is_empty() {
            return self.cost(query.values, row.values);
        }
        let mut cost = 0.0;
        query.merge(row, |_, q, x| cost += if self == Self::L2 { (q - x).powi(2) } else { -q * x });
        cost
    }

    /// The score that users see for `cost`, without rounding's excursions from the metric's range.
    pub fn score(self, cost: f32) -> f32 {
        match self {
            Self::Cosine => (0.0 - cost).clamp(-1.0, 1.0),
            Self::Ip => 0.0 - cost,
            Self::L2 | Self::Hamming => (0.0 - cost).min(0.0),
        }
    }

    /// The Euclidean distance, 1 − cosine or the count of bits for `score`. The inner product has no distance.
    pub fn distance(self, score: f32) -> Option<f32> {
        match self {
            Self::Cosine => Some(1.0 - score),
            Self::Ip => None,
            Self::Hamming => Some(0.0 - score),
            Self::L2 => Some((0.0 - score).sqrt()),
        }
    }

    /// A bound below the cost of any vector within `radius` of one that costs `cost`.
    pub fn least_cost_within(self, cost: f32, radius: f32, query_length: f32) -> f32 {
        match self {
            Self::L2 | Self::Hamming => (cost.max(0.0).sqrt() - radius).max(0.0).powi(2),
            Self::Cosine | Self::Ip => cost - radius * query_length,
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|metric| metric.name() == name).ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            Error::Invalid(format!("unknown metric {name:?}; expected one of: {names}"))
        })
    }
}
