//! Lloyd's k-means on a sample, with the same result at any thread count.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anear_kernels::floats;
use anear_kernels::matrix::Matrix;
use rand::RngExt;
use rand::seq::SliceRandom;

use crate::scan::{self, Unencoded};
use crate::{Chosen, Hit, Job, Metric, Random, Result, Row, Rows, sparse};

/// A task of this many products of values ends soon enough to answer Ctrl-C.
const TASK_PRODUCTS: usize = 1 << 32;

/// Finds, for each of some rows, the number of its nearest centroid. Any index over the centroids serves.
pub type Assign<'a> = &'a dyn Fn(&dyn Rows, &[u32]) -> Result<Vec<u32>>;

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
    /// Whether centroids are scaled to length 1, so that rows go by their direction alone.
    pub spherical: bool,
}

/// All rows, in clusters.
pub struct Clustering {
    /// One for each cluster, of the rows' kind. A sparse one keeps only its heaviest entries.
    pub centroids: Box<dyn Rows>,
    /// Each cluster's rows, in rising order. None is empty.
    pub groups: Vec<Vec<u32>>,
}

impl KMeans {
    /// Plain k-means with the usual settings.
    pub fn new(clusters: usize) -> Self {
        Self { clusters, rounds: 10, sample_per_cluster: 256, least_share: 0.0, spherical: false }
    }

    /// Clusters all `rows`, which are at least as many as the clusters.
    pub fn cluster(&self, rows: &dyn Rows, assign: Assign, job: &Job) -> Result<Clustering> {
        let all: Vec<u32> = (0..rows.count() as u32).collect();
        let mut sampled = self.sampled_groups(rows, &all, assign, job)?;
        let mut centroids = self.centroids(rows, &sampled, job)?;
        let mut groups = grouped(&all, &assign(&*centroids, &all)?, self.clusters);
        let refill = Self { least_share: 0.0, ..*self };
        let changed = refill.even_out(rows, &mut groups, all.len(), &mut job.random("empty clusters"));
        for &cluster in &changed {
            groups[cluster].sort_unstable();
            sampled[cluster].clone_from(&groups[cluster]);
        }
        if !changed.is_empty() {
            centroids = self.centroids(rows, &sampled, job)?;
        }
        Ok(Clustering { centroids, groups })
    }

    /// Finds centroids for the `members` of `rows`, which are at least as many as the clusters.
    pub fn train(
        &self,
        rows: &dyn Rows,
        members: &[u32],
        assign: Assign,
        job: &Job,
    ) -> Result<Box<dyn Rows>> {
        self.centroids(rows, &self.sampled_groups(rows, members, assign, job)?, job)
    }

    fn sampled_groups(
        &self,
        rows: &dyn Rows,
        members: &[u32],
        assign: Assign,
        job: &Job,
    ) -> Result<Vec<Vec<u32>>> {
        let (mut random, mut members) = (job.random("k-means"), members.to_vec());
        let size = members.len().min(self.clusters.saturating_mul(self.sample_per_cluster));
        let sample = members.partial_shuffle(&mut random, size).0;
        let mut groups: Vec<Vec<u32>> = sample[..self.clusters].iter().map(|&row| vec![row]).collect();
        sample.sort_unstable();
        for _ in 0..self.rounds {
            groups = grouped(sample, &assign(&*self.centroids(rows, &groups, job)?, sample)?, self.clusters);
            self.even_out(rows, &mut groups, size, &mut random);
        }
        Ok(groups)
    }

    fn centroids(&self, rows: &dyn Rows, groups: &[Vec<u32>], job: &Job) -> Result<Box<dyn Rows>> {
        if rows.is_sparse() {
            return Ok(Box::new(sparse::means::means(rows, groups, self.spherical, job)?));
        }
        let mut centroids = means(rows, groups, job)?;
        for centroid in centroids.rows_mut().filter(|_| self.spherical) {
            let length = floats::dot(centroid, centroid).sqrt().max(f32::MIN_POSITIVE);
            centroid.iter_mut().for_each(|value| *value /= length);
        }
        Ok(Box::new(centroids))
    }

    /// Returns the clusters that it changed.
    fn even_out(
        &self,
        rows: &dyn Rows,
        groups: &mut [Vec<u32>],
        sampled: usize,
        random: &mut Random,
    ) -> Vec<usize> {
        let mut changed = Vec::new();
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
                changed.extend([small, large]);
            }
        }
        changed.sort_unstable();
        changed.dedup();
        changed
    }
}

/// An [`Assign`] that compares each of `rows` with every centroid, under `metric`.
pub fn by_scan<'a>(
    rows: &'a dyn Rows,
    metric: Metric,
    job: &'a Job,
) -> impl Fn(&dyn Rows, &[u32]) -> Result<Vec<u32>> {
    move |centroids, members| {
        let values = centroids.count() * centroids.row(0).values.len().max(1);
        let (alone, size) = (job.alone(), (TASK_PRODUCTS / values).clamp(64, 2048));
        let labels = job.map(
            members.chunks(size),
            || (),
            |(), members| {
                let found = scan::nearest(
                    &Unencoded(centroids, metric),
                    &Chosen { source: rows, rows: members },
                    1,
                    None,
                    &alone,
                )?;
                Ok(found.iter().map(|hits| hits.first().map_or(0, |hit| hit.row())).collect::<Vec<_>>())
            },
        )?;
        Ok(labels.concat())
    }
}

/// The `members` of each of `clusters` clusters, given each one's label.
pub fn grouped(members: &[u32], labels: &[u32], clusters: usize) -> Vec<Vec<u32>> {
    let mut groups = vec![Vec::new(); clusters];
    members.iter().zip(labels).for_each(|(&row, &label)| groups[label as usize].push(row));
    groups
}

/// The mean of each group of rows. No group is empty.
pub(crate) fn means(rows: &dyn Rows, groups: &[Vec<u32>], job: &Job) -> Result<Matrix> {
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
    let (mut direction, mut values) = (rows.buffer(), Row::default());
    for sign in [1.0, -1.0] {
        rows.fetch(group[random.random_range(0..group.len())] as usize, &mut values);
        values.view().add_to(sign, &mut direction);
    }
    group.sort_by_cached_key(|&row| {
        rows.fetch(row as usize, &mut values);
        Hit::new(row, values.view().dot_with(&direction))
    });
    group.split_off(group.len() / 2)
}
