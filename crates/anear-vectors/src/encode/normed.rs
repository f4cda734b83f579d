//! `norms=true`: a row's direction from the rows' centre is encoded, and its length is kept beside that.
//!
//! A code is that of the direction, then its scale as `f32`, and under `l2` the squared length.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use anear_kernels::tokens::{Columns, Lanes};
use anear_kernels::{floats, vectorized};

use super::{Codes, Encoder, Recipe, Scorer, TokenScorer, Training};
use crate::learn::centre::Centre;
use crate::store::Sections;
use crate::{Job, Metric, Result, Rows};

/// Around the recipe for directions, whose word has options.
pub(super) struct NormedRecipe(pub Arc<dyn Recipe>);

impl fmt::Display for NormedRecipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{},norms=true)", self.0.to_string().trim_end_matches(')'))
    }
}

impl Recipe for NormedRecipe {
    fn resolved(&self, dimension: usize) -> Option<Arc<dyn Recipe>> {
        Some(Arc::new(Self(self.0.resolved(dimension)?)))
    }

    fn runs(&self, dimension: usize) -> Vec<Range<usize>> {
        self.0.runs(dimension)
    }

    fn train(
        &self,
        rows: &dyn Rows,
        Training { metric, .. }: Training,
        job: &Job,
    ) -> Result<Arc<dyn Encoder>> {
        let centre = Centre::of(rows, metric, job);
        let directions = self.0.train(&Directions(rows, &centre), Metric::Ip.into(), job)?;
        Ok(Arc::new(Normed { head: directions.code_bytes(), directions, centre }))
    }

    fn load(&self, sections: &Sections, dimension: usize, metric: Metric) -> Result<Arc<dyn Encoder>> {
        let directions = self.0.load(&sections.folder("directions"), dimension, Metric::Ip)?;
        Ok(Arc::new(Normed {
            head: directions.code_bytes(),
            directions,
            centre: Centre::load(sections, dimension, metric)?,
        }))
    }
}

struct Directions<'a>(&'a dyn Rows, &'a Centre);

impl Rows for Directions<'_> {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        self.0.read(row, out);
        to_direction(out, self.1);
    }
}

/// Returns the length that it took away.
fn to_direction(values: &mut [f32], centre: &Centre) -> f32 {
    floats::add_scaled(values, -1.0, centre.point());
    let length = floats::dot(values, values).sqrt();
    values.iter_mut().for_each(|value| *value /= length.max(1e-30));
    length
}

struct Normed {
    directions: Arc<dyn Encoder>,
    /// The size of a direction's code.
    head: usize,
    centre: Centre,
}

impl Normed {
    /// A code's scale, and its squared length if it has one.
    #[inline(always)]
    fn factors(&self, code: &[u8]) -> (f32, f32) {
        let factors: &[f32] = bytemuck::cast_slice(&code[self.head..]);
        (factors[0], factors.get(1).copied().unwrap_or(0.0))
    }

    /// Turns `query` into what the directions meet, and returns its cost at the centre.
    fn shift(&self, query: &mut [f32]) -> f32 {
        let at_centre = self.centre.cost(query);
        if self.centre.metric() == Metric::L2 {
            query
                .iter_mut()
                .zip(self.centre.point())
                .for_each(|(value, centre)| *value = 2.0 * (*value - centre));
        }
        at_centre
    }
}

impl Encoder for Normed {
    fn code_bytes(&self) -> usize {
        self.head + if self.centre.metric() == Metric::L2 { 8 } else { 4 }
    }

    fn encode(&self, row: &mut [f32], code: &mut [u8]) {
        let ((head, factors), length) = (code.split_at_mut(self.head), to_direction(row, &self.centre));
        self.directions.encode(row, head);
        row.fill(0.0);
        self.directions.add_decoded(head, row);
        let decoded = floats::dot(row, row).sqrt();
        let kept = if decoded > 1e-6 { [length / decoded, length * length] } else { [0.0; 2] };
        factors.copy_from_slice(&bytemuck::bytes_of(&kept)[..factors.len()]);
    }

    fn add_decoded(&self, code: &[u8], sums: &mut [f32]) {
        let mut direction = vec![0.0; sums.len()];
        self.directions.add_decoded(&code[..self.head], &mut direction);
        floats::add_affine(sums, self.factors(code).0, &direction, self.centre.point());
    }

    fn scorer(self: Arc<Self>) -> Box<dyn Scorer> {
        Box::new(NormedScorer {
            directions: self.directions.clone().scorer(),
            normed: self,
            shifted: Vec::new(),
            at_centre: 0.0,
        })
    }

    fn token_scorer(self: Arc<Self>) -> Option<Box<dyn TokenScorer>> {
        let directions = self.directions.clone().token_scorer()?;
        Some(Box::new(NormedScorer {
            directions,
            normed: self,
            shifted: Vec::new(),
            at_centre: Columns::default(),
        }))
    }

    fn save(&self) -> Sections {
        self.centre.save().with_folder("directions", self.directions.save())
    }
}

struct NormedScorer<S, C> {
    normed: Arc<Normed>,
    directions: S,
    shifted: Vec<f32>,
    at_centre: C,
}

impl Scorer for NormedScorer<Box<dyn Scorer>, f32> {
    fn prepare(&mut self, query: &[f32]) {
        query.clone_into(&mut self.shifted);
        self.at_centre = self.normed.shift(&mut self.shifted);
        self.directions.prepare(&self.shifted);
    }

    fn cost(&self, code: &[u8]) -> f32 {
        let (scale, squared_length) = self.normed.factors(code);
        self.at_centre + (squared_length + scale * self.directions.cost(&code[..self.normed.head]))
    }
}

impl TokenScorer for NormedScorer<Box<dyn TokenScorer>, Columns> {
    fn prepare(&mut self, query: &[f32]) {
        query.clone_into(&mut self.shifted);
        let tokens = self.shifted.chunks_exact_mut(self.normed.centre.point().len());
        self.at_centre.reset(tokens.len(), 1);
        tokens
            .enumerate()
            .for_each(|(token, values)| self.at_centre.set(token, &[self.normed.shift(values)]));
        self.directions.prepare(&self.shifted);
    }

    fn costs(&mut self, codes: &Codes, run: Range<usize>, costs: &mut [Lanes]) {
        self.directions.costs(codes, run.clone(), costs);
        vectorized(
            #[inline(always)]
            || {
                for (token, costs) in run.zip(costs.chunks_exact_mut(self.at_centre.groups())) {
                    let (scale, squared_length) = self.normed.factors(codes.get(token));
                    for (group, costs) in costs.iter_mut().enumerate() {
                        for (cost, at_centre) in costs.0.iter_mut().zip(self.at_centre.group(group)[0].0) {
                            *cost = at_centre + (squared_length + scale * *cost);
                        }
                    }
                }
            },
        );
    }
}
