//! Scoring a row by the least cost that its tokens have for each of a query's.

use std::ops::Deref;

use anear_kernels::tokens::{self, Columns, LANES, Lanes};

use super::{NO_TOKENS, Tokens};
use crate::scan::RowScorer;
use crate::{Job, Metric, Row, Rows, Vector};

/// A row's tokens are taken this many at a time, so that their costs stay in the first cache.
const PART_TOKENS: usize = 32;
const ROWS_AHEAD: usize = 2;

/// Gives the costs of tokens for all tokens of one query.
pub(crate) trait TokenCosts: Send {
    fn prepare(&mut self, query: Vector);

    /// Fills `costs` as [`anear_kernels::tokens`] lays them out.
    fn costs(&mut self, tokens: Tokens, costs: &mut [Lanes]);
}

/// Scores tokens as they read.
pub(crate) struct Decoding {
    metric: Metric,
    query: Columns,
    decoded: Row,
}

impl Decoding {
    pub fn new(metric: Metric) -> Self {
        Self { metric, query: Columns::default(), decoded: Row::default() }
    }
}

impl TokenCosts for Decoding {
    fn prepare(&mut self, query: Vector) {
        self.query.fill(query.values, query.token_size);
    }

    fn costs(&mut self, tokens: Tokens, costs: &mut [Lanes]) {
        tokens.fetch(&mut self.decoded);
        let (Row { values, token_size, .. }, all) = (&self.decoded, tokens.all);
        let token = |at: usize| {
            all.prefetch((tokens.run.end + at).min(all.count() - 1));
            &values[at * token_size..]
        };
        tokens::float_costs(&self.query, self.metric == Metric::L2, token, costs);
    }
}

/// A scorer of multi-vector `rows` at full precision.
pub(crate) fn by_reading<'a>(
    rows: impl Deref<Target: Rows> + Send + 'a,
    metric: Metric,
) -> Box<dyn RowScorer + 'a> {
    Box::new(MaxSim::new(rows, Decoding::new(metric)))
}

pub(crate) struct MaxSim<R, C> {
    rows: R,
    scorer: C,
    query_tokens: usize,
    costs: Vec<Lanes>,
    least: Vec<Lanes>,
}

impl<R, C> MaxSim<R, C> {
    pub fn new(rows: R, scorer: C) -> Self {
        Self { rows, scorer, query_tokens: 0, costs: Vec::new(), least: Vec::new() }
    }
}

impl<R: Deref<Target: Rows> + Send, C: TokenCosts> RowScorer for MaxSim<R, C> {
    fn prepare(&mut self, query: Vector) {
        self.query_tokens = query.parts();
        self.least.resize(self.query_tokens.div_ceil(LANES), Lanes::INFINITE);
        self.costs.resize(PART_TOKENS * self.least.len(), Lanes::INFINITE);
        self.scorer.prepare(query);
    }

    fn cost(&mut self, row: usize) -> f32 {
        let Some(own) = self.rows.tokens(row).filter(|own| !own.run.is_empty() && self.query_tokens > 0)
        else {
            return NO_TOKENS;
        };
        self.least.fill(Lanes::INFINITE);
        for part in Job::ranges(own.run.len(), PART_TOKENS) {
            let costs = &mut self.costs[..part.len() * self.least.len()];
            self.scorer
                .costs(Tokens { run: own.run.start + part.start..own.run.start + part.end, ..own }, costs);
            tokens::keep_least(costs, &mut self.least);
        }
        bytemuck::cast_slice::<_, f32>(&self.least)[..self.query_tokens].iter().sum()
    }

    fn gather(&mut self, rows: &[u32], _: f32, costs: &mut [f32]) {
        for (at, cost) in costs.iter_mut().enumerate() {
            rows.get(at + ROWS_AHEAD).inspect(|&&later| self.rows.prefetch(later as usize));
            *cost = self.cost(rows[at] as usize);
        }
    }
}
