//! The linear map whose signs are an edge's code.
//!
//! It keeps the directions in which neighbours differ most, fades out the weak ones, and rotates at
//! random so that every sign carries an equal share.

use anear_kernels::matrix::Matrix;
use anear_kernels::projection::{GROUP, MAX_INPUT, position, project_raised};
use anear_kernels::{floats, integers};
use anear_vectors::pca::{Pca, normalise_rows, random_rotation};
use anear_vectors::store::{Bytes, Sections};
use anear_vectors::{Job, Result, Rows};
use rand::seq::IndexedRandom;

use crate::graph::Graph;
use crate::knob;

pub(super) const WIDTH_STEP: usize = GROUP;
pub(super) const MAX_WIDTH: usize = 1024;

const SAMPLE_EDGES: usize = 16_384;
const SAMPLE_VALUES: usize = 1 << 24;
/// A sign keeps 2/π of a Gaussian's energy and turns the rest into noise. This is their ratio.
const SIGNAL_TO_NOISE: f32 = 1.752;

pub(super) struct Projection {
    /// Bytes, laid out for the kernel.
    weights: Bytes,
    /// Per output, what one unit of its weights stands for, and what the kernel's raised input adds.
    scales: Vec<[f32; 2]>,
    dimension: usize,
}

impl Projection {
    pub fn train(rows: &dyn Rows, graph: &Graph, width: Option<usize>, job: &Job) -> Result<Self> {
        let Pca { energies, axes } = Pca::of(&sample_edges(rows, graph, job), job)?;
        let width = width.unwrap_or_else(|| choose_width(&energies, rows.dimension()));
        if knob("LAPS", 0.0) > 0.0 {
            for w in (64..=640).step_by(32) { eprint!("{w}:{:.3} ", noise(&energies, w)); }
        }
        let (kept, level) = water_level(&energies, width);
        let gains: Vec<f32> = energies[..kept].iter().map(|&energy| (1.0 - knob("TAPER", 1.0) * level / energy).max(0.0).sqrt()).collect();
        let faded = Matrix::from_fn(rows.dimension(), width, |input, axis| {
            gains.get(axis).map_or(0.0, |gain| gain * axes.values[input * axes.columns + axis])
        });
        Ok(Self::rounded(&faded.times(&random_rotation(width, &mut job.random("rotation")))))
    }

    fn rounded(matrix: &Matrix) -> Self {
        let (dimension, width) = (matrix.count(), matrix.columns);
        let inputs = dimension.next_multiple_of(4);
        let (mut weights, mut scales) = (vec![0i8; inputs * width], Vec::new());
        for output in 0..width {
            let column: Vec<f32> = matrix.rows().map(|row| row[output]).collect();
            let step = (floats::largest_magnitude(&column) / 127.0).max(f32::MIN_POSITIVE);
            let mut rounded = vec![0i8; dimension];
            integers::round(&column, step.recip(), &mut rounded);
            rounded.iter().enumerate().for_each(|(input, &weight)| weights[position(inputs, input, output)] = weight);
            scales.push([step, 64.0 * integers::sum_and_squares(&rounded).0 as f32]);
        }
        Self { weights: Bytes::copy_of(&weights), scales, dimension }
    }

    pub fn load(sections: &Sections, dimension: usize, width: usize) -> Result<Self> {
        let weights = sections.bytes("weights", width, dimension.next_multiple_of(4))?;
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
        let (weights, inputs): (&[i8], _) = (bytemuck::cast_slice(&self.weights), self.dimension.next_multiple_of(4));
        Matrix::from_fn(self.dimension, self.width(), |input, output| {
            f32::from(weights[position(inputs, input, output)]) * self.scales[output][0]
        })
    }

    /// Maps one vector, to about 7 bits. `rounded` is scratch.
    pub fn apply(&self, vector: &[f32], rounded: &mut Vec<i8>, out: &mut [f32]) {
        let step = (floats::largest_magnitude(vector) / f32::from(MAX_INPUT)).max(f32::MIN_POSITIVE);
        rounded.resize(self.dimension.next_multiple_of(4), 0);
        integers::round(vector, step.recip(), rounded);
        project_raised(bytemuck::cast_slice(&self.weights), rounded, out);
        out.iter_mut().zip(&self.scales).for_each(|(value, [unit, raised])| *value = (*value - raised) * unit * step);
    }
}

/// Unit vectors along some of the graph's edges.
fn sample_edges(rows: &dyn Rows, graph: &Graph, job: &Job) -> Matrix {
    let count = SAMPLE_EDGES.min(SAMPLE_VALUES / rows.dimension()).min(4 * graph.nodes.len());
    let (mut sample, mut random, mut from) = (Matrix::zeros(count, rows.dimension()), job.random("edges"), rows.buffer());
    for edge in sample.rows_mut() {
        if let Some(&node) = graph.nodes.choose(&mut random)
            && let Some(&neighbour) = graph.neighbours(node).choose(&mut random)
        {
            rows.read(node as usize, &mut from);
            rows.read(neighbour as usize, edge);
            floats::add_scaled(edge, -1.0, &from);
        }
    }
    normalise_rows(&mut sample);
    sample
}

/// Shares `width` signs among the axes so that estimates are least noisy, which is water-filling.
/// Returns how many axes get a share, and the energy that is left unexplained on each of them.
fn water_level(energies: &[f32], width: usize) -> (usize, f32) {
    let (mut kept, mut total) = (0, 0.0);
    let level = |kept: usize, total: f32| total / (SIGNAL_TO_NOISE * width as f32 + kept as f32);
    for &energy in energies.iter().take(width) {
        if energy <= level(kept + 1, total + energy) {
            break;
        }
        (kept, total) = (kept + 1, total + energy);
    }
    (kept, level(kept, total))
}

/// The variance of an estimate's error, for a query and an edge of unit length.
fn noise(energies: &[f32], width: usize) -> f32 {
    let (kept, level) = water_level(energies, width);
    let unexplained = energies[..kept].iter().map(|energy| energy * level).sum::<f32>()
        + energies[kept..].iter().map(|energy| energy * energy).sum::<f32>();
    unexplained / energies.iter().sum::<f32>().powi(2) * 1000.0
}

fn choose_width(energies: &[f32], dimension: usize) -> usize {
    let _ = energies;
    (dimension / 2).clamp(128, MAX_WIDTH).next_multiple_of(WIDTH_STEP)
}
