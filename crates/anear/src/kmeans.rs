//! k-means on users' vectors.

use anear_vectors::kmeans::{KMeans, by_scan};
use anear_vectors::sparse::Term;
use anear_vectors::{Chosen, Rows, ensure};

use crate::input::Space;
use crate::options::KMeansOptions;
use crate::plan::Planner;
use crate::{Input, Kind, Metric, Result};

/// Rows in clusters, none of them empty.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Clusters {
    /// One for each cluster.
    pub centroids: Centroids,
    /// The cluster of each row.
    pub labels: Vec<u32>,
}

/// Centroids of the rows' own kind. A sparse one keeps at most twice the entries of its longest row.
#[derive(Clone, Debug, PartialEq)]
pub enum Centroids {
    /// One after another.
    Dense(Vec<f32>),
    /// Each as integer terms with their values.
    Sparse(Vec<Vec<(u32, f32)>>),
    /// Each as string terms with their values.
    Named(Vec<Vec<(String, f32)>>),
}

/// Cuts dense or sparse `rows` into `k` clusters by Lloyd's algorithm, trained on a sample.
pub fn kmeans<'a>(rows: impl Into<Input<'a>>, k: usize, options: &KMeansOptions) -> Result<Clusters> {
    cluster(rows.into(), k, options)
}

fn cluster(input: Input, k: usize, options: &KMeansOptions) -> Result<Clusters> {
    let (spec, job, count) = (options.parsed_spec()?, options.job()?, input.count());
    ensure!(input.kind() != Some(Kind::Text), Invalid, "k-means needs vectors, not text");
    ensure!((1..=count).contains(&k), Invalid, "k must be from 1 to the number of rows, {count}, not {k}");
    spec.iter().flatten().zip(input.kind()).try_for_each(|(spec, kind)| spec.check(kind))?;
    let (space, rows) =
        Space::of(input, if options.spherical { Metric::Cosine } else { Metric::L2 }, None, &job)?;
    let (job, rows) = (job.step("clustering"), &*rows);
    let by_scan = by_scan(rows, Metric::L2, &job);
    let assign = |centroids: &dyn Rows, members: &[u32]| {
        let Some(spec) = &spec else { return by_scan(centroids, members) };
        let members = Chosen { source: rows, rows: members };
        let segment = Planner::new(centroids, Metric::L2, Some(&members), &job).segment(spec.as_ref())?;
        let found = segment.cascade.search_batch(
            &members,
            &segment.calibration.curves[0].default.settings(1),
            &[],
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
    Ok(Clusters { centroids: as_given(&*clustering.centroids, &space), labels })
}

fn as_given(centroids: &dyn Rows, space: &Space) -> Centroids {
    let Some(vocabulary) = space.vocabulary() else {
        return Centroids::Dense(centroids.block(0..centroids.count()).values);
    };
    let terms = vocabulary.terms();
    if vocabulary.has_names() {
        Centroids::Named(entries(centroids, |term| {
            if let Term::Name(name) = terms[term] { name.to_owned() } else { String::new() }
        }))
    } else {
        Centroids::Sparse(entries(
            centroids,
            |term| if let Term::Number(number) = terms[term] { number } else { 0 },
        ))
    }
}

fn entries<T>(rows: &dyn Rows, known_as: impl Fn(usize) -> T) -> Vec<Vec<(T, f32)>> {
    (0..rows.count())
        .map(|at| {
            rows.row(at).view().entries().map(|(term, value)| (known_as(term as usize), value)).collect()
        })
        .collect()
}
