//! k-means on users' vectors.

use anear_vectors::learn::kmeans::{KMeans, by_scan};
use anear_vectors::sparse::Vocabulary;
use anear_vectors::{Chosen, Rows, ensure};

use crate::options::KMeansOptions;
use crate::plan::Planner;
use crate::segment::Part;
use crate::{Collection, Error, Input, Kind, Metric, Result, SparseTable};

/// Rows in clusters, none of them empty.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Clusters {
    /// One for each cluster, of the rows' own kind. A sparse one keeps at most twice the entries of its longest row.
    pub centroids: Collection,
    /// The cluster of each row.
    pub labels: Vec<u32>,
}

/// Cuts dense or sparse `rows` into `k` clusters by Lloyd's algorithm, trained on a sample.
pub fn kmeans<'a>(rows: impl Into<Input<'a>>, k: usize, options: &KMeansOptions) -> Result<Clusters> {
    cluster(rows.into(), k, options)
}

fn cluster(input: Input, k: usize, options: &KMeansOptions) -> Result<Clusters> {
    let (spec, job, count) = (options.parsed_spec()?, options.job()?, input.count());
    let part = Part::of(input, if options.spherical { Metric::Cosine } else { Metric::L2 }, "row", &job)?;
    let part = part
        .vectors()
        .filter(|part| part.rows.kind() != Kind::Multi)
        .ok_or_else(|| Error::Invalid("k-means needs dense or sparse vectors, not text or tokens".into()))?;
    ensure!((1..=count).contains(&k), Invalid, "k must be from 1 to the number of rows, {count}, not {k}");
    spec.iter().flatten().zip(input.kind()).try_for_each(|(spec, kind)| spec.check(kind))?;
    let (job, rows) = (job.step("clustering"), &*part.rows);
    let by_scan = by_scan(rows, Metric::L2, &job);
    let assign = |centroids: &dyn Rows, members: &[u32]| {
        let Some(spec) = &spec else { return by_scan(centroids, members) };
        let members = Chosen { source: rows, rows: members };
        let tuned = Planner::new(centroids, Metric::L2, Some(&members), &job).tuned(spec.as_ref())?;
        let found = tuned.cascade.search_batch(
            &members,
            &tuned.calibration.weakest().default.settings(1),
            Default::default(),
            &job,
        )?;
        Ok(found.iter().map(|found| found.hits.first().map_or(0, |hit| hit.row())).collect())
    };
    let usual = KMeans::new(k);
    let k_means = KMeans {
        rounds: options.rounds.unwrap_or(usual.rounds),
        sample_per_cluster: options.sample.unwrap_or(usual.sample_per_cluster),
        spherical: options.spherical,
        ..usual
    };
    let (clustering, mut labels) = (k_means.cluster(rows, &assign, &job)?, vec![0; rows.count()]);
    for (label, group) in (0..).zip(&clustering.groups) {
        group.iter().for_each(|&row| labels[row as usize] = label);
    }
    Ok(Clusters { centroids: as_given(&*clustering.centroids, part.vocabulary.as_ref())?, labels })
}

fn as_given(centroids: &dyn Rows, vocabulary: Option<&Vocabulary>) -> Result<Collection> {
    let Some(vocabulary) = vocabulary else {
        return Ok(Collection::Dense {
            values: centroids.block(0..centroids.count()).values,
            dimension: centroids.dimension(),
        });
    };
    let mut table = SparseTable::default();
    (0..centroids.count()).try_for_each(|at| table.push_row(centroids.row(at).view(), vocabulary))?;
    Ok(Collection::Sparse(table))
}
