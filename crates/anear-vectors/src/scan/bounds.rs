//! Queries as sketches, with bounds on what that loses.

use std::ops::Range;

use anear_kernels::floats;

use crate::learn::centre::Centre;
use crate::scan::sketch::Sketch;
use crate::{Metric, Result, Rows, Vector};

/// How far a sketch's products can stray from those of the vector itself.
#[derive(Clone, Copy, Default)]
pub(crate) struct Doubt {
    length: f32,
    error: f32,
}

impl Doubt {
    /// Sketches `shifted` into a row of `sketch`, and leaves the rounding error in it.
    fn sketching(shifted: &mut [f32], sketch: &mut Sketch, row: usize) -> Self {
        sketch.set(row, shifted);
        sketch.add_to(row, -1.0, shifted);
        // The last term covers the scorer's own rounding of the query, and that of float sums.
        let error = floats::dot(shifted, shifted).sqrt()
            + 0.02 * sketch.get(row).step * (shifted.len() as f32).sqrt();
        Self { length: sketch.squared_length(row).sqrt() + error, error }
    }
}

pub(crate) struct Sketched<'a> {
    centre: &'a Centre,
    centre_length: f32,
    /// One for all queries, since they share the rows' biases.
    pull: f32,
    pub sketch: Sketch,
    /// Each query's doubt, and its cost at the centre.
    queries: Vec<(Doubt, f32)>,
}

impl<'a> Sketched<'a> {
    pub fn of(queries: &[Vector], centre: &'a Centre) -> Result<Self> {
        let (mut sketch, mut shifted) =
            (Sketch::zeros(queries.len(), centre.point().len())?, centre.point().to_vec());
        let pull = queries.iter().map(|query| centre.pull(query.values)).sum::<f32>() / queries.len() as f32;
        let describe = |(at, query)| {
            centre.shift_query(query, pull, &mut shifted);
            (Doubt::sketching(&mut shifted, &mut sketch, at), centre.cost(query))
        };
        let queries = queries.iter().map(|query| query.values).enumerate().map(describe).collect();
        let centre_length = floats::dot(centre.point(), centre.point()).sqrt();
        Ok(Self { centre, centre_length, pull, sketch, queries })
    }

    /// The largest `bias - ⟨q, x⟩` that can still mean a cost within `cutoff`.
    pub fn limit(&self, query: usize, cutoff: f32, rows: Doubt) -> f32 {
        let (doubt, at_centre) = self.queries[query];
        let (query_length, row_length) = match self.centre.metric() {
            Metric::L2 => (doubt.length + rows.length, rows.length),
            _ => (doubt.length + self.pull.abs() * self.centre_length, rows.length + self.centre_length),
        };
        let float_rounding = 1e-5 * (query_length * row_length + at_centre.abs());
        let sketch_rounding = doubt.error * rows.length + doubt.length * rows.error;
        (cutoff - at_centre) / self.centre.weight() + sketch_rounding + float_rounding
    }

    /// Sketches some `rows`, and returns their biases and a doubt that covers them all.
    pub fn rows(&self, rows: &dyn Rows, part: Range<usize>) -> Result<(Sketch, Vec<f32>, Doubt)> {
        let (centre, mut sketch) = (self.centre, Sketch::zeros(part.len(), rows.dimension())?);
        let (mut values, mut shifted, mut most) = (rows.buffer(), rows.buffer(), Doubt::default());
        let mut biases = Vec::with_capacity(part.len());
        for (at, row) in part.enumerate() {
            rows.read(row, &mut values);
            rows.prefetch((row + 2).min(rows.count() - 1));
            centre.shift(&values, &mut shifted);
            biases.push(self.pull * centre.bias(&shifted) / centre.weight());
            let doubt = Doubt::sketching(&mut shifted, &mut sketch, at);
            most = Doubt { length: most.length.max(doubt.length), error: most.error.max(doubt.error) };
        }
        Ok((sketch, biases, most))
    }
}
