//! `f32`: the values as they are.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use anear_kernels::floats;
use anear_kernels::sparse::Value;
use anear_kernels::tokens::{self, Columns, Lanes};

use super::{Codes, Encoder, Recipe, Scorer, SparseFormat, TokenScorer, Training};
use crate::store::Sections;
use crate::{Job, Metric, Result, Rows};

pub(super) struct Float32Recipe;

impl fmt::Display for Float32Recipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("f32")
    }
}

impl Recipe for Float32Recipe {
    fn is_fine(&self) -> bool {
        true
    }

    fn sparse(&self) -> Option<SparseFormat> {
        Some(SparseFormat::scalar(Value::F32, false))
    }

    fn train(&self, rows: &dyn Rows, Training { metric, .. }: Training, _: &Job) -> Result<Arc<dyn Encoder>> {
        Ok(Arc::new(Float32 { dimension: rows.dimension(), metric }))
    }

    fn load(&self, _: &Sections, dimension: usize, metric: Metric) -> Result<Arc<dyn Encoder>> {
        Ok(Arc::new(Float32 { dimension, metric }))
    }
}

struct Float32 {
    dimension: usize,
    metric: Metric,
}

impl Encoder for Float32 {
    fn code_bytes(&self) -> usize {
        self.dimension * size_of::<f32>()
    }

    fn is_lossless(&self) -> bool {
        true
    }

    fn encode(&self, row: &mut [f32], code: &mut [u8]) {
        code.copy_from_slice(bytemuck::cast_slice(row));
    }

    fn add_decoded(&self, code: &[u8], sums: &mut [f32]) {
        floats::add_scaled::<f32>(sums, 1.0, bytemuck::cast_slice(code));
    }

    fn scorer(self: Arc<Self>) -> Box<dyn Scorer> {
        Box::new(Float32Scorer { query: vec![0.0; self.dimension], metric: self.metric })
    }

    fn token_scorer(self: Arc<Self>) -> Option<Box<dyn TokenScorer>> {
        Some(Box::new(FloatTokens(self, Columns::default())))
    }

    fn save(&self) -> Sections {
        Sections::default()
    }
}

struct Float32Scorer {
    query: Vec<f32>,
    metric: Metric,
}

impl Scorer for Float32Scorer {
    fn prepare(&mut self, query: &[f32]) {
        self.query.copy_from_slice(query);
    }

    #[inline(always)]
    fn cost(&self, code: &[u8]) -> f32 {
        self.metric.cost::<f32>(&self.query, bytemuck::cast_slice(code))
    }
}

struct FloatTokens(Arc<Float32>, Columns);

impl TokenScorer for FloatTokens {
    fn prepare(&mut self, query: &[f32]) {
        self.1.fill(query, self.0.dimension);
    }

    fn costs(&mut self, codes: &Codes, run: Range<usize>, costs: &mut [Lanes]) {
        let values: &[f32] = bytemuck::cast_slice(&codes.records()[run.start * codes.stride()..]);
        tokens::float_costs(
            &self.1,
            self.0.metric == Metric::L2,
            #[inline(always)]
            |at| &values[at * codes.stride() / size_of::<f32>()..],
            costs,
        );
    }
}
