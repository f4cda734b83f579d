//! k-means on users' vectors.

use anear_kernels::matrix::Matrix;
use anear_vectors::kmeans::{KMeans, by_scan};
use anear_vectors::{Chosen, Rows, ensure};

use crate::options::KMeansOptions;
use crate::plan::Planner;
use crate::{Metric, Result, Vectors, index};

/// Rows in clusters, none of them empty.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Clusters {
    /// One centroid after another, each of the rows' dimension.
    pub centroids: Vec<f32>,
    /// The cluster of each row.
    pub labels: Vec<u32>,
}

/// Cuts `vectors` into `k` clusters by Lloyd's algorithm, trained on a sample.
pub fn kmeans(vectors: Vectors, k: usize, options: &KMeansOptions) -> Result<Clusters> {
    let (spec, job, count) = (options.parsed_spec()?, options.job()?, vectors.count());
    ensure!((1..=count).contains(&k), Invalid, "k must be from 1 to the number of rows, {count}, not {k}");
    let rows =
        index::checked_rows(vectors, if options.spherical { Metric::Cosine } else { Metric::L2 }, &job)?;
    let job = job.step("clustering");
    let by_scan = by_scan(&rows, Metric::L2, &job);
    let assign = |centroids: &Matrix, members: &[u32]| {
        let Some(spec) = &spec else { return by_scan(centroids, members) };
        let members = Chosen { source: &rows, rows: members };
        let segment = Planner::new(centroids, Metric::L2, Some(&members), &job).segment(spec.as_ref())?;
        let found =
            segment.cascade.search_batch(&members, &segment.calibration.default.settings(1), &[], &job)?;
        Ok(found.iter().map(|found| found.hits.first().map_or(0, |hit| hit.row())).collect())
    };
    let usual = KMeans::new(k);
    let k_means = KMeans {
        rounds: options.rounds.unwrap_or(usual.rounds),
        sample_per_cluster: options.sample.unwrap_or(usual.sample_per_cluster),
        spherical: options.spherical,
        ..usual
    };
    let (clustering, mut labels) = (k_means.cluster(&rows, &assign, &job)?, vec![0; rows.count()]);
    for (label, group) in (0..).zip(&clustering.groups) {
        group.iter().for_each(|&row| labels[row as usize] = label);
    }
    Ok(Clusters { centroids: clustering.centroids.values, labels })
}
