//! `pq`: each of `m` runs of dimensions is stored as the nearest of 256 centroids.
//!
//! A code is a byte for each run, padded to 4. Runs differ in length by at most one.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use anear_kernels::codebook::{self, CENTROIDS, PerCentroid};
use anear_kernels::floats;
use anear_kernels::matrix::Matrix;

use super::{Encoder, Recipe, Scorer};
use crate::centre::Centre;
use crate::kmeans::KMeans;
use crate::store::Sections;
use crate::words::Word;
use crate::{Chosen, Job, MAX_DIMENSION, Metric, Result, Rows};

const SAMPLE_PER_CENTROID: usize = 128;
const SAMPLE_VALUES: usize = 1 << 25;
const ROUNDS: usize = 20;
const DEFAULT_RUN: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct PqRecipe {
    runs: Option<usize>,
}

impl PqRecipe {
    pub fn read(word: &mut Word) -> Result<Self> {
        let runs = word.number("m", 1..=MAX_DIMENSION, 1)?;
        word.one_of("bits", &[8])?;
        Ok(Self { runs })
    }

    fn count(self, dimension: usize) -> usize {
        self.runs.unwrap_or(dimension.div_ceil(DEFAULT_RUN)).min(dimension)
    }

    fn runs(self, dimension: usize) -> Vec<Range<usize>> {
        let count = self.count(dimension);
        (0..count).map(|run| run * dimension / count..(run + 1) * dimension / count).collect()
    }
}

impl fmt::Display for PqRecipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "pq({}bits=8)", self.runs.map(|runs| format!("m={runs},")).unwrap_or_default())
    }
}

impl Recipe for PqRecipe {
    fn resolved(&self, dimension: usize) -> Option<Arc<dyn Recipe>> {
        Some(Arc::new(Self { runs: Some(self.count(dimension)) }))
    }

    fn train(&self, rows: &dyn Rows, metric: Metric, job: &Job) -> Result<Arc<dyn Encoder>> {
        let (centre, runs) = (Centre::of(rows, metric, job), self.runs(rows.dimension()));
        let drawn = rows.sample(
            (SAMPLE_PER_CENTROID * CENTROIDS).min(SAMPLE_VALUES / rows.dimension()),
            &mut job.random("pq"),
        );
        let mut sample = Chosen { source: rows, rows: &drawn }.to_matrix();
        sample.rows_mut().for_each(|row| floats::add_scaled(row, -1.0, centre.point()));
        // The runs are shared among the threads, so each is clustered on one.
        let alone = job.alone();
        let books = job.step("training").map(
            runs.iter(),
            || (),
            |(), run| {
                let values = sample.rows().flat_map(|row| &row[run.clone()]).copied().collect();
                train_run(&Matrix { values, columns: run.len() }, &alone)
            },
        )?;
        Ok(Arc::new(Pq::new(centre, runs, books.concat())))
    }

    fn load(&self, sections: &Sections, dimension: usize, metric: Metric) -> Result<Arc<dyn Encoder>> {
        let coordinates = sections.values("centroids", dimension)?;
        Ok(Arc::new(Pq::new(Centre::load(sections, dimension, metric)?, self.runs(dimension), coordinates)))
    }
}

fn train_run(sample: &Matrix, job: &Job) -> Result<Vec<PerCentroid>> {
    let members: Vec<u32> = (0..sample.count() as u32).collect();
    if members.is_empty() {
        return Ok(vec![[0.0; CENTROIDS]; sample.columns]);
    }
    let assign = |centroids: &Matrix, rows: &[u32]| {
        let coordinates = by_coordinate(centroids);
        let squares = squared_lengths(&coordinates);
        let label =
            |&row: &u32| nearest(&sample.values[row as usize * sample.columns..], &coordinates, &squares);
        Ok(rows.iter().map(|row| u32::from(label(row)) % centroids.count() as u32).collect())
    };
    let clusters = members.len().min(CENTROIDS);
    let k_means =
        KMeans { clusters, rounds: ROUNDS, sample_per_cluster: SAMPLE_PER_CENTROID, least_share: 0.0 };
    Ok(by_coordinate(&k_means.train(sample, &members, &assign, job)?))
}

/// Fewer than 256 centroids are repeated, so that every byte has a meaning.
fn by_coordinate(centroids: &Matrix) -> Vec<PerCentroid> {
    let value =
        |centroid: usize, column| centroids.values[centroid % centroids.count() * centroids.columns + column];
    (0..centroids.columns).map(|column| std::array::from_fn(|centroid| value(centroid, column))).collect()
}

fn squared_lengths(coordinates: &[PerCentroid]) -> PerCentroid {
    std::array::from_fn(|centroid| coordinates.iter().map(|values| values[centroid].powi(2)).sum())
}

fn nearest(vector: &[f32], coordinates: &[PerCentroid], squares: &PerCentroid) -> u8 {
    let mut costs = [0.0; CENTROIDS];
    let least = codebook::costs((vector, -2.0), coordinates, (squares, 1.0), &mut costs);
    codebook::find(&costs, least)
}

struct Pq {
    centre: Centre,
    runs: Vec<Range<usize>>,
    /// For each dimension, the value that each centroid of its run has there.
    coordinates: Vec<PerCentroid>,
    /// For each run, its centroids' squared lengths and their shares of a row's bias.
    squares: Vec<PerCentroid>,
    biases: Vec<PerCentroid>,
}

impl Pq {
    fn new(centre: Centre, runs: Vec<Range<usize>>, coordinates: Vec<PerCentroid>) -> Self {
        let squares: Vec<_> = runs.iter().map(|run| squared_lengths(&coordinates[run.clone()])).collect();
        let mut biases = squares.clone();
        if centre.metric() != Metric::L2 {
            for (run, biases) in runs.iter().zip(&mut biases) {
                codebook::costs(
                    (&centre.point()[run.clone()], -1.0),
                    &coordinates[run.clone()],
                    (&[0.0; CENTROIDS], 0.0),
                    biases,
                );
            }
        }
        Self { centre, runs, coordinates, squares, biases }
    }
}

impl Encoder for Pq {
    fn code_bytes(&self) -> usize {
        self.runs.len().next_multiple_of(4)
    }

    /// Its costs are those of the decoded rows, but a table is too large to keep one for each of a batch.
    fn scores_as_decoded(&self) -> bool {
        false
    }

    fn encode(&self, row: &mut [f32], code: &mut [u8]) {
        floats::add_scaled(row, -1.0, self.centre.point());
        for ((run, squares), byte) in self.runs.iter().zip(&self.squares).zip(code) {
            *byte = nearest(&row[run.clone()], &self.coordinates[run.clone()], squares);
        }
    }

    fn add_decoded(&self, code: &[u8], sums: &mut [f32]) {
        for (run, &byte) in self.runs.iter().zip(code) {
            run.clone().for_each(|at| sums[at] += self.coordinates[at][usize::from(byte)]);
        }
        floats::add_scaled(sums, 1.0, self.centre.point());
    }

    fn scorer(self: Arc<Self>) -> Box<dyn Scorer> {
        let (shifted, tables) = (vec![0.0; self.coordinates.len()], vec![[0.0; CENTROIDS]; self.runs.len()]);
        Box::new(PqScorer { pq: self, shifted, tables, at_centre: 0.0 })
    }

    fn save(&self) -> Sections {
        self.centre.save().with_values("centroids", &self.coordinates)
    }
}

struct PqScorer {
    pq: Arc<Pq>,
    shifted: Vec<f32>,
    tables: Vec<PerCentroid>,
    at_centre: f32,
}

impl Scorer for PqScorer {
    fn prepare(&mut self, query: &[f32]) {
        let Pq { centre, runs, coordinates, biases, .. } = &*self.pq;
        let pull = centre.pull(query);
        centre.shift_query(query, pull, &mut self.shifted);
        for ((run, biases), table) in runs.iter().zip(biases).zip(&mut self.tables) {
            codebook::costs(
                (&self.shifted[run.clone()], -centre.weight()),
                &coordinates[run.clone()],
                (biases, pull),
                table,
            );
        }
        self.at_centre = centre.cost(query);
    }

    #[inline]
    fn cost(&self, code: &[u8]) -> f32 {
        self.at_centre + codebook::sum(&self.tables, code)
    }
}
