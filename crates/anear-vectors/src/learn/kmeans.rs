//! Lloyd's k-means on a sample, with the same result at any thread count.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anear_kernels::floats;
use anear_kernels::matrix::Matrix;
use rand::RngExt;
use rand::seq::SliceRandom;

use crate::scan::{self, Unencoded};
use crate::{Chosen, Hit, Job, Metric, Random, Result, Row, Rows, sparse};

const MOST_REFILLS: usize = 2;
const LEAST_SAMPLE_PER_CLUSTER: usize = 8;
/// A task of this many products of values ends soon enough to answer Ctrl-C.
const TASK_PRODUCTS: usize = 1 << 32;

/// Finds, for each of some rows, the number of its nearest centroid. Any index over the centroids serves.
pub type Assign<'a> = &'a dyn Fn(&dyn Rows, &[u32]) -> Result<Vec<u32>>;

/// An [`Assign`] that first takes the rows.
pub type AssignAmong<'a> = &'a dyn Fn(&dyn Rows, &dyn Rows, &[u32]) -> Result<Vec<u32>>;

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
        let (refill, mut random) = (Self { least_share: 0.0, ..*self }, job.random("empty clusters"));
        let mut refills = 0;
        loop {
            let centroids = self.centroids(rows, &sampled, job)?;
            let mut groups = grouped(&all, &assign(&*centroids, &all)?, self.clusters);
            let changed = refill.even_out(rows, &mut groups, all.len(), &mut random);
            for &cluster in &changed {
                groups[cluster].sort_unstable();
                sampled[cluster].clone_from(&groups[cluster]);
            }
            // Centroids that moved may take other rows too. But among copies of too few rows, some always tie.
            if changed.is_empty() || refills == MOST_REFILLS {
                let centroids =
                    if changed.is_empty() { centroids } else { self.centroids(rows, &sampled, job)? };
                return Ok(Clustering { centroids, groups });
            }
            refills += 1;
        }
    }

    /// Like [`cluster`](Self::cluster), for more dense `rows` than the job has memory for. It trains on a copy of as many as
    /// fit, and drops any cluster that no row then joins. `assign` is also told which rows it is to assign.
    pub fn cluster_in_one_pass(&self, rows: &dyn Rows, assign: AssignAmong, job: &Job) -> Result<Clustering> {
        let (centroids, all) =
            (self.train_on_copy(rows, assign, job)?, Vec::from_iter(0..rows.count() as u32));
        let groups = grouped(&all, &assign(rows, &*centroids, &all)?, self.clusters);
        let (joined, groups): (Vec<u32>, _) =
            (0..).zip(groups).filter(|(_, group)| !group.is_empty()).unzip();
        Ok(Clustering {
            centroids: Box::new(Chosen { source: &*centroids, rows: &joined }.to_matrix()),
            groups,
        })
    }

    /// Finds centroids by a copy of as many dense `rows` as the job has memory for.
    pub fn train_on_copy(&self, rows: &dyn Rows, assign: AssignAmong, job: &Job) -> Result<Box<dyn Rows>> {
        let fitting = job.memory.map_or(usize::MAX, |memory| memory / 2 / (4 * rows.dimension()));
        let size = self
            .clusters
            .saturating_mul(self.sample_per_cluster)
            .min(fitting.max(LEAST_SAMPLE_PER_CLUSTER * self.clusters));
        let sample =
            Chosen { source: rows, rows: &rows.sample(size, &mut job.random("k-means")) }.to_matrix();
        let all = Vec::from_iter(0..sample.count() as u32);
        self.train(&sample, &all, &|centroids, members| assign(&sample, centroids, members), job)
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

    /// The centroid of each group of rows. No group is empty.
    pub fn centroids(&self, rows: &dyn Rows, groups: &[Vec<u32>], job: &Job) -> Result<Box<dyn Rows>> {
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
        // A group that cannot be told apart, as one of copies, is split only when no other can be.
        let mut by_size: BinaryHeap<_> =
            groups.iter().enumerate().map(|(at, group)| (true, group.len(), Reverse(at))).collect();
        for small in 0..groups.len() {
            while groups[small].len() < least
                && let Some((is_untried, size, Reverse(large))) = by_size.pop()
            {
                if size < 2 * least || size != groups[large].len() {
                    continue;
                }
                if let Some(cut) = cut(rows, &mut groups[large], random).or((!is_untried).then_some(size / 2))
                {
                    groups[small] = groups[large].split_off(cut);
                    by_size.extend([small, large].map(|at| (is_untried, groups[at].len(), Reverse(at))));
                    changed.extend([small, large]);
                    break;
                }
                by_size.push((false, size, Reverse(large)));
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
                    scan::Wanted::best(1),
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

/// Sorts `group` along the line through two of its rows, and returns its middle, unless that parts equal rows.
fn cut(rows: &dyn Rows, group: &mut [u32], random: &mut Random) -> Option<usize> {
    let (mut direction, mut values) = (rows.buffer(), Row::default());
    let first = random.random_range(0..group.len());
    for (at, sign) in [(first, 1.0), ((first + random.random_range(1..group.len())) % group.len(), -1.0)] {
        rows.fetch(group[at] as usize, &mut values);
        values.view().add_to(sign, &mut direction);
    }
    let mut along = |row: u32| {
        rows.fetch(row as usize, &mut values);
        Hit::new(row, values.view().dot_with(&direction))
    };
    group.sort_by_cached_key(|&row| along(row));
    Some(group.len() / 2).filter(|&middle| along(group[middle - 1]).cost() != along(group[middle]).cost())
}
