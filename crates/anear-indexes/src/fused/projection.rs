//! The linear map whose signs are an edge's code.
//!
//! It keeps the directions in which neighbours differ most, and rotates them at random
//! so that every sign carries an equal share.

use anear_kernels::matrix::Matrix;
use anear_kernels::projection::{GROUP, INPUT_STEP, MAX_INPUT, MAX_WEIGHT, position, project_raised};
use anear_kernels::{floats, integers};
use anear_vectors::learn::pca::Pca;
use anear_vectors::store::{Bytes, Sections};
use anear_vectors::{Job, Result, Rows};
use rand::seq::IndexedRandom;

use crate::graph::Graph;

pub(super) const WIDTH_STEP: usize = GROUP;
pub(super) const MAX_WIDTH: usize = 1024;
/// The share of the edges' energy that a chosen width covers.
const KEPT_ENERGY: f32 = 0.82;
const MOST_STRETCH: f32 = 1.4;

#[derive(Clone)]
pub(super) struct Projection {
    /// Bytes, laid out for the kernel.
    weights: Bytes,
    /// Per output, what one unit of its weights stands for, and what the kernel's raised input adds.
    scales: Vec<[f32; 2]>,
    dimension: usize,
}

impl Projection {
    /// Also returns by how much to stretch estimates, since what the map drops tends to agree with what it keeps.
    pub fn train(rows: &dyn Rows, graph: &Graph, width: Option<usize>, job: &Job) -> Result<(Self, f32)> {
        let mut random = job.random("edges");
        let edge = || {
            let &node = graph.nodes.choose(&mut random)?;
            Some((node, *graph.edges.of(node).choose(&mut random)?))
        };
        let pca = Pca::of_differences(rows, edge, width.unwrap_or(0), job)?;
        let width = width.unwrap_or_else(|| choose_width(&pca, rows.dimension()));
        let kept: f32 = pca.shares().iter().take(width).sum();
        Ok((Self::rounded(&pca.rotated(width, job)), kept.powf(-1.25).min(MOST_STRETCH)))
    }

    fn rounded(matrix: &Matrix) -> Self {
        let (dimension, width) = (matrix.count(), matrix.columns);
        let inputs = dimension.next_multiple_of(INPUT_STEP);
        let (mut weights, mut scales) = (vec![0i8; inputs * width], Vec::new());
        for output in 0..width {
            let column: Vec<f32> = matrix.rows().map(|row| row[output]).collect();
            let step = (floats::largest_magnitude(&column) / f32::from(MAX_WEIGHT)).max(f32::MIN_POSITIVE);
            let mut rounded = vec![0i8; dimension];
            integers::round(&column, step.recip(), &mut rounded);
            rounded
                .iter()
                .enumerate()
                .for_each(|(input, &weight)| weights[position(inputs, input, output)] = weight);
            scales.push([step, 64.0 * integers::sum_and_squares(&rounded).0 as f32]);
        }
        Self { weights: Bytes::copy_of(&weights), scales, dimension }
    }

    pub fn load(sections: &Sections, dimension: usize, width: usize) -> Result<Self> {
        let weights = sections.bytes("weights", width, dimension.next_multiple_of(INPUT_STEP))?;
        Ok(Self { weights, scales: sections.values("scales", width)?, dimension })
    }

    pub fn save(&self) -> Sections {
        Sections::default().with("weights", self.weights.clone()).with_values("scales", &self.scales)
    }

    pub fn width(&self) -> usize {
        self.scales.len()
    }

    /// The map as floats, one output per column.
    pub fn matrix(&self) -> Matrix {
        let (weights, inputs): (&[i8], _) =
            (bytemuck::cast_slice(&self.weights), self.dimension.next_multiple_of(INPUT_STEP));
        Matrix::from_fn(self.dimension, self.width(), |input, output| {
            f32::from(weights[position(inputs, input, output)]) * self.scales[output][0]
        })
    }

    /// Maps one vector, to about 7 bits. `rounded` is scratch.
    pub fn apply(&self, vector: &[f32], rounded: &mut Vec<i8>, out: &mut [f32]) {
        let step = (floats::largest_magnitude(vector) / f32::from(MAX_INPUT)).max(f32::MIN_POSITIVE);
        rounded.resize(self.dimension.next_multiple_of(INPUT_STEP), 0);
        integers::round(vector, step.recip(), rounded);
        project_raised(bytemuck::cast_slice(&self.weights), rounded, out);
        out.iter_mut()
            .zip(&self.scales)
            .for_each(|(value, [unit, raised])| *value = (*value - raised) * unit * step);
    }
}

/// Wider codes save hops but make each dearer. The speed is near its best over a broad range.
fn choose_width(pca: &Pca, dimension: usize) -> usize {
    let (least, most) = super::FusedSizes(dimension).usual_widths();
    (pca.axes_holding(KEPT_ENERGY) + WIDTH_STEP / 2).clamp(least, most) / WIDTH_STEP * WIDTH_STEP
}
