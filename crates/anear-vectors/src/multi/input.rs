//! Multi-vector rows as users give them.

use super::Documents;
use crate::{Job, Metric, Result, Runs, Vectors, ensure};

/// Rows of any number of tokens. Row `i` has the tokens from `offsets[i]` up to `offsets[i + 1]`.
#[derive(Clone, Copy, Debug)]
pub struct MultiVectors<'a> {
    tokens: Vectors<'a>,
    /// `None` for one row.
    offsets: Option<&'a [usize]>,
    ids: &'a [u32],
}

impl<'a> MultiVectors<'a> {
    /// The `offsets` rise from 0 to the number of `tokens`.
    pub fn new(tokens: Vectors<'a>, offsets: &'a [usize]) -> Result<Self> {
        ensure!(
            offsets.first() == Some(&0) && offsets.is_sorted(),
            Invalid,
            "the offsets of the tokens must rise from 0"
        );
        let (total, count) = (offsets[offsets.len() - 1], tokens.count());
        ensure!(total == count, Invalid, "the lengths come to {total} tokens, but there are {count}");
        Vectors::check_shape(offsets.len() - 1, 1)?;
        Ok(Self { tokens, offsets: Some(offsets), ids: &[] })
    }

    /// One row.
    pub fn one(tokens: Vectors<'a>) -> Self {
        Self { tokens, offsets: None, ids: &[] }
    }

    /// The same, with each token's id in the model's vocabulary. They guide the clustering, and are not stored.
    pub fn with_token_ids(self, ids: &'a [u32]) -> Result<Self> {
        let (given, count) = (ids.len(), self.tokens.count());
        ensure!(given == count, Invalid, "there are {given} token ids, but {count} tokens");
        Ok(Self { ids, ..self })
    }

    /// The same, with this `dimension` if there is no token to have another.
    pub fn or_of_dimension(self, dimension: usize) -> Result<Self> {
        Ok(if self.tokens.count() == 0 {
            Self { tokens: Vectors::new(&[], dimension)?, ..self }
        } else {
            self
        })
    }

    /// How many rows there are.
    pub fn count(&self) -> usize {
        self.offsets.map_or(1, |offsets| offsets.len() - 1)
    }

    /// The tokens of all rows.
    pub fn tokens(&self) -> Vectors<'a> {
        self.tokens
    }

    /// One row's tokens.
    pub fn row(&self, row: usize) -> Vectors<'a> {
        self.offsets.map_or(self.tokens, |offsets| self.tokens.run(offsets[row]..offsets[row + 1]))
    }

    /// Checks every token for use under `metric`, and also returns what each is multiplied by as it is read.
    /// An error calls the row at fault `noun`.
    pub fn checked(self, metric: Metric, noun: &str, job: &Job) -> Result<(Documents<'a>, Vec<f64>)> {
        let runs = Runs::of_lengths((0..self.count()).map(|row| self.row(row).count()), "tokens")?;
        let name = |token| {
            let row = runs.find(token);
            format!("token {} of {noun} {row}", token - runs.get(row).start)
        };
        let tokens = self.tokens.checked_as(metric, name, job)?;
        let factors = tokens.factors().to_vec();
        Ok((Documents { tokens: Box::new(tokens), runs, ids: self.ids }, factors))
    }
}
