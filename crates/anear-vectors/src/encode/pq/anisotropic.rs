//! `loss=anisotropic`, as in ScaNN: a code's error along its row counts for more than that across it, since the
//! queries for which the row matters point its way.

use anear_kernels::{codebook, floats, vectorized};

use super::Pq;

/// The error is weighed for queries whose cosine with the row is at least this.
const THRESHOLD: f32 = 0.2;
const PASSES: usize = 3;

impl<const N: usize> Pq<N> {
    /// A centroid for each run of the `shifted` row, which lies along `direction`. Each run in turn takes its best, given
    /// the others.
    pub(super) fn weighed_choices(&self, shifted: &[f32], direction: &[f32]) -> Vec<u8> {
        let ratio = (shifted.len() as f32 * THRESHOLD.powi(2) / (1.0 - THRESHOLD.powi(2))).max(2.0);
        let scale = ((ratio - 1.0) / floats::dot(direction, direction).max(1e-30)).sqrt();
        // For each run and centroid, the squared distance less a constant, and the weighed product with the direction.
        let (mut tables, mut choices) =
            (vec![[[0.0; N]; 2]; self.runs.len()], Vec::with_capacity(self.runs.len()));
        let mut error = scale * floats::dot(shifted, direction);
        vectorized(
            #[inline(always)]
            || {
                for ((run, squares), [distances, products]) in
                    self.runs.iter().zip(&self.squares).zip(&mut tables)
                {
                    let coordinates = &self.coordinates[run.clone()];
                    let nearest = super::nearest(&shifted[run.clone()], coordinates, squares, distances);
                    codebook::costs((&direction[run.clone()], scale), coordinates, (squares, 0.0), products);
                    error -= products[usize::from(nearest)];
                    choices.push(nearest);
                }
                let mut losses = [0.0; N];
                for _ in 0..PASSES {
                    for (choice, [distances, products]) in choices.iter_mut().zip(&tables) {
                        error += products[usize::from(*choice)];
                        let squares = products.map(|product| (error - product) * (error - product));
                        let least = codebook::costs((&[1.0], 1.0), &[squares], (distances, 1.0), &mut losses);
                        *choice = codebook::find(&losses, least);
                        error -= products[usize::from(*choice)];
                    }
                }
            },
        );
        choices
    }
}
