//! Lloyd's k-means on a sample, with the same result at any thread count.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anear_kernels::floats;
use anear_kernels::matrix::Matrix;
use rand::RngExt;
use rand::seq::SliceRandom;

use crate::{Hit, Job, Random, Result, Rows};

/// Finds, for each of some rows, the number of its nearest centroid. Any index over the centroids serves.
pub type Assign<'a> = &'a dyn Fn(&Matrix, &[u32]) -> Result<Vec<u32>>;

/// How to cluster.
#[derive(Clone, Copy, Debug)]
pub struct KMeans {
    /// How many centroids to find.
    pub clusters: usize,
    /// How often to assign the sample and move the centroids.
    pub rounds: usize,
    /// How many rows to sample for each centroid.
    pub sample_per_cluster: usize,
    /// A cluster below this share of the mean size is given up, and the largest is split in its place.
    pub least_share: f32,
}

impl KMeans {
    /// Finds centroids for the `members` of `rows`, which are at least as many as the clusters.
    pub fn train(&self, rows: &dyn Rows, members: &[u32], assign: Assign, job: &Job) -> Result<Matrix> {
        let (mut random, mut members) = (job.random("k-means"), members.to_vec());
        let size = members.len().min(self.clusters.saturating_mul(self.sample_per_cluster));
        let sample = members.partial_shuffle(&mut random, size).0;
        let mut groups: Vec<Vec<u32>> = sample[..self.clusters].iter().map(|&row| vec![row]).collect();
        sample.sort_unstable();
        for _ in 0..self.rounds {
            groups = grouped(sample, &assign(&means(rows, &groups, job)?, sample)?, self.clusters);
            self.even_out(rows, &mut groups, size, &mut random);
        }
        means(rows, &groups, job)
    }

    fn even_out(&self, rows: &dyn Rows, groups: &mut [Vec<u32>], sampled: usize, random: &mut Random) {
        let least = ((self.least_share * sampled as f32 / groups.len() as f32) as usize).max(1);
        let mut by_size: BinaryHeap<_> =
            groups.iter().enumerate().map(|(at, group)| (group.len(), Reverse(at))).collect();
        for small in 0..groups.len() {
            if groups[small].len() < least
                && let Some((size, Reverse(large))) = by_size.pop()
                && size >= 2 * least
            {
                groups[small] = split(rows, &mut groups[large], random);
                by_size.extend([small, large].map(|at| (groups[at].len(), Reverse(at))));
            }
        }
    }
}

/// The `members` of each of `clusters` clusters, given each one's label.
pub fn grouped(members: &[u32], labels: &[u32], clusters: usize) -> Vec<Vec<u32>> {
    let mut groups = vec![Vec::new(); clusters];
    members.iter().zip(labels).for_each(|(&row, &label)| groups[label as usize].push(row));
    groups
}

/// The mean of each group of rows. No group is empty.
fn means(rows: &dyn Rows, groups: &[Vec<u32>], job: &Job) -> Result<Matrix> {
    let mut means = Matrix::zeros(groups.len(), rows.dimension());
    let rows_per_group = groups.iter().map(Vec::len).sum::<usize>().div_ceil(groups.len());
    let size = Job::rows_per_task(rows.dimension()).div_ceil(rows_per_group);
    let tasks = means.values.chunks_mut(size * rows.dimension()).zip(groups.chunks(size));
    job.run(
        tasks,
        || (rows.buffer(), rows.buffer()),
        |(values, offset), (means, groups)| {
            for (mean, group) in means.chunks_mut(rows.dimension()).zip(groups) {
                // A running mean keeps its precision where a sum would outgrow its terms.
                for (seen, &row) in group.iter().enumerate() {
                    rows.prefetch(group[(seen + 2).min(group.len() - 1)] as usize);
                    rows.read(row as usize, values);
                    floats::subtract(values, 1.0, mean, offset);
                    floats::add_scaled(mean, 1.0 / (seen + 1) as f32, offset);
                }
            }
            Ok(())
        },
    )?;
    Ok(means)
}

/// Halves `group` across the line through two of its rows, and returns one half.
fn split(rows: &dyn Rows, group: &mut Vec<u32>, random: &mut Random) -> Vec<u32> {
    let (mut direction, mut values) = (rows.buffer(), rows.buffer());
    rows.read(group[random.random_range(0..group.len())] as usize, &mut direction);
    rows.read(group[random.random_range(0..group.len())] as usize, &mut values);
    floats::add_scaled(&mut direction, -1.0, &values);
    group.sort_by_cached_key(|&row| {
        rows.read(row as usize, &mut values);
        Hit::new(row, floats::dot(&direction, &values))
    });
    group.split_off(group.len() / 2)
}
