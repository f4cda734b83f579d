//! `pq`: each of `m` runs of dimensions is stored as the nearest of 256 or 16 centroids.
//!
//! A code is a byte for each run, or half of one with the low half first, padded to 4 bytes. Runs differ in
//! length by at most one.

mod anisotropic;
mod scorer;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use anear_kernels::matrix::Matrix;
use anear_kernels::{codebook, floats};

use self::scorer::{PqScorer, PqTokens};
use super::normed::NormedRecipe;
use super::{Encoder, Head, Recipe, Scorer, TokenScorer, Training};
use crate::learn::centre::{Centre, inliers};
use crate::learn::kmeans::KMeans;
use crate::store::Sections;
use crate::words::Word;
use crate::{Chosen, Job, MAX_DIMENSION, Metric, Result, Rows};

const SAMPLE_PER_CENTROID: usize = 128;
const LEAST_SAMPLE: usize = 8192;
const SAMPLE_VALUES: usize = 1 << 25;
const ROUNDS: usize = 20;
/// By default a code has this many bits for each dimension.
const DEFAULT_BITS: usize = 2;

pub(super) fn read(word: &mut Word) -> Result<Arc<dyn Recipe>> {
    let runs = word.number("m", 1..=MAX_DIMENSION, 1)?;
    let bits = word.one_of("bits", &[4, 8])?;
    let is_anisotropic = word.one_of("loss", &["squared", "anisotropic"])? == Some("anisotropic");
    let recipe: Arc<dyn Recipe> = match bits {
        Some(4) => Arc::new(PqRecipe::<16> { runs, is_anisotropic }),
        _ => Arc::new(PqRecipe::<256> { runs, is_anisotropic }),
    };
    Ok(if word.one_of("norms", &[true, false])? == Some(true) {
        Arc::new(NormedRecipe(recipe))
    } else {
        recipe
    })
}

/// With `N` centroids for each run.
#[derive(Clone, Copy)]
struct PqRecipe<const N: usize> {
    runs: Option<usize>,
    is_anisotropic: bool,
}

impl<const N: usize> PqRecipe<N> {
    fn count(self, dimension: usize) -> usize {
        self.runs.unwrap_or(dimension.div_ceil(Pq::<N>::BITS / DEFAULT_BITS)).min(dimension)
    }
}

impl<const N: usize> fmt::Display for PqRecipe<N> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let runs = self.runs.map(|runs| format!("m={runs},")).unwrap_or_default();
        write!(
            formatter,
            "pq({runs}bits={}{})",
            Pq::<N>::BITS,
            if self.is_anisotropic { ",loss=anisotropic" } else { "" }
        )
    }
}

impl<const N: usize> Recipe for PqRecipe<N> {
    fn resolved(&self, dimension: usize) -> Option<Arc<dyn Recipe>> {
        Some(Arc::new(Self { runs: Some(self.count(dimension)), ..*self }))
    }

    fn runs(&self, dimension: usize) -> Vec<Range<usize>> {
        let count = self.count(dimension);
        (0..count).map(|run| run * dimension / count..(run + 1) * dimension / count).collect()
    }

    fn train(
        &self,
        rows: &dyn Rows,
        Training { metric, .. }: Training,
        job: &Job,
    ) -> Result<Arc<dyn Encoder>> {
        let (centre, runs) = (Centre::of(rows, metric, job), self.runs(rows.dimension()));
        let wanted = (SAMPLE_PER_CENTROID * N).max(LEAST_SAMPLE).min(SAMPLE_VALUES / rows.dimension());
        // A centroid for a far outlier would take the whole range of the rounded tables.
        let drawn = inliers(rows, &rows.sample(wanted, &mut job.random("pq")), centre.point(), 0.99);
        let mut sample = Chosen { source: rows, rows: &drawn }.to_matrix();
        sample.rows_mut().for_each(|row| floats::add_scaled(row, -1.0, centre.point()));
        // The runs are shared among the threads, so each is clustered on one.
        let alone = job.alone();
        let books = job.step("training").map(
            runs.iter(),
            || (),
            |(), run| {
                let values = sample.rows().flat_map(|row| &row[run.clone()]).copied().collect();
                train_run::<N>(&Matrix { values, columns: run.len() }, &alone)
            },
        )?;
        let by_distance = metric == Metric::Cosine && !self.is_anisotropic && are_unit(rows, job)?;
        Ok(Arc::new(Pq::new(*self, centre, books.concat(), by_distance)))
    }

    fn load(&self, sections: &Sections, dimension: usize, metric: Metric) -> Result<Arc<dyn Encoder>> {
        let coordinates = sections.values::<[f32; N]>("centroids", dimension)?;
        Ok(Arc::new(Pq::new(
            *self,
            Centre::load(sections, dimension, metric)?,
            coordinates,
            sections.values::<u32>("by_distance", 1)?[0] != 0,
        )))
    }
}

/// Whether every row has length 1. Zero vectors do not, and nor does what an earlier stage leaves out.
fn are_unit(rows: &dyn Rows, job: &Job) -> Result<bool> {
    let tasks = Job::ranges(rows.count(), Job::rows_per_task(rows.dimension()));
    let verdicts = job.map(
        tasks,
        || rows.buffer(),
        |values, mut task| {
            Ok(task.all(|row| {
                rows.read(row, values);
                (floats::dot(values, values) - 1.0).abs() < 0.1
            }))
        },
    )?;
    Ok(!verdicts.contains(&false))
}

fn train_run<const N: usize>(sample: &Matrix, job: &Job) -> Result<Vec<[f32; N]>> {
    let members: Vec<u32> = (0..sample.count() as u32).collect();
    if members.is_empty() {
        return Ok(vec![[0.0; N]; sample.columns]);
    }
    let assign = |centroids: &dyn Rows, rows: &[u32]| {
        let coordinates = by_coordinate::<N>(centroids);
        let (squares, mut costs, last) =
            (squared_lengths(&coordinates), [0.0; N], centroids.count() as u32 - 1);
        let mut label = |row: u32| {
            nearest(&sample.values[row as usize * sample.columns..], &coordinates, &squares, &mut costs)
        };
        Ok(rows.iter().map(|&row| u32::from(label(row)).min(last)).collect())
    };
    let k_means =
        KMeans { rounds: ROUNDS, sample_per_cluster: usize::MAX, ..KMeans::new(members.len().min(N)) };
    Ok(by_coordinate(&*k_means.train(sample, &members, &assign, job)?))
}

/// Too few centroids are repeated, so that every code has a meaning.
fn by_coordinate<const N: usize>(centroids: &dyn Rows) -> Vec<[f32; N]> {
    let centroids = centroids.block(0..centroids.count());
    let value =
        |centroid: usize, column| centroids.values[centroid % centroids.count() * centroids.columns + column];
    (0..centroids.columns).map(|column| std::array::from_fn(|centroid| value(centroid, column))).collect()
}

fn squared_lengths<const N: usize>(coordinates: &[[f32; N]]) -> [f32; N] {
    std::array::from_fn(|centroid| coordinates.iter().map(|values| values[centroid].powi(2)).sum())
}

fn nearest<const N: usize>(
    vector: &[f32],
    coordinates: &[[f32; N]],
    squares: &[f32; N],
    costs: &mut [f32; N],
) -> u8 {
    let least = codebook::costs((vector, -2.0), coordinates, (squares, 1.0), costs);
    codebook::find(costs, least)
}

struct Pq<const N: usize> {
    centre: Centre,
    runs: Vec<Range<usize>>,
    /// For each dimension, the value that each centroid of its run has there.
    coordinates: Vec<[f32; N]>,
    /// For each run, its centroids' squared lengths and their shares of a row's bias.
    squares: Vec<[f32; N]>,
    biases: Vec<[f32; N]>,
    /// Whether a cosine is taken as `1 − ‖q − x‖² / 2`, in which a code's error is far smaller.
    by_distance: bool,
    is_anisotropic: bool,
}

impl<const N: usize> Pq<N> {
    const BITS: usize = N.ilog2() as usize;

    fn new(recipe: PqRecipe<N>, centre: Centre, coordinates: Vec<[f32; N]>, by_distance: bool) -> Self {
        let runs = recipe.runs(coordinates.len());
        let squares: Vec<_> = runs.iter().map(|run| squared_lengths(&coordinates[run.clone()])).collect();
        let mut biases = squares.clone();
        if centre.metric() != Metric::L2 && !by_distance {
            for (run, biases) in runs.iter().zip(&mut biases) {
                let point = (&centre.point()[run.clone()], -1.0);
                codebook::costs(point, &coordinates[run.clone()], (&[0.0; N], 0.0), biases);
            }
        }
        Self {
            centre,
            runs,
            coordinates,
            squares,
            biases,
            by_distance,
            is_anisotropic: recipe.is_anisotropic,
        }
    }

    /// Writes `query` as the centroids meet it. Returns the share of their biases that counts, and the cost at the centre.
    fn shift(&self, query: &[f32], shifted: &mut [f32]) -> (f32, f32) {
        // The query's squared length is 1, or 0 for a zero vector, which then scores 0.
        let pull = if self.by_distance { floats::dot(query, query) } else { self.centre.pull(query) };
        self.centre.shift_query(query, pull, shifted);
        match self.by_distance {
            true => (0.5 * pull, 0.5 * floats::dot(shifted, shifted) - pull),
            false => (pull, self.centre.cost(query)),
        }
    }

    /// How many tables a code is looked up in. Those for its padding are zeros.
    fn tables(&self) -> usize {
        self.code_bytes() * 8 / Self::BITS
    }
}

impl<const N: usize> Encoder for Pq<N> {
    fn code_bytes(&self) -> usize {
        (self.runs.len() * Self::BITS).next_multiple_of(32) / 8
    }

    /// With very few runs, near rows would all tie in rounded tables.
    fn head(&self) -> Option<Head> {
        (self.runs.len() > 4).then(|| Head {
            bytes: self.code_bytes(),
            floats: 0,
            work: self.code_bytes() * if N == 16 { 1 } else { 2 },
        })
    }

    fn encode(&self, row: &mut [f32], code: &mut [u8]) {
        let whole = (self.is_anisotropic && self.centre.metric() != Metric::L2).then(|| row.to_vec());
        floats::add_scaled(row, -1.0, self.centre.point());
        let (weighed, mut costs) = (
            self.is_anisotropic.then(|| self.weighed_choices(row, whole.as_deref().unwrap_or(row))),
            [0.0; N],
        );
        for (at, (run, squares)) in self.runs.iter().zip(&self.squares).enumerate() {
            let centroid = match &weighed {
                Some(choices) => choices[at],
                None => nearest(&row[run.clone()], &self.coordinates[run.clone()], squares, &mut costs),
            };
            code[at * Self::BITS / 8] |= centroid << (at * Self::BITS % 8);
        }
    }

    fn add_decoded(&self, code: &[u8], sums: &mut [f32]) {
        for (at, run) in self.runs.iter().enumerate() {
            let centroid = usize::from(code[at * Self::BITS / 8] >> (at * Self::BITS % 8)) % N;
            run.clone().for_each(|at| sums[at] += self.coordinates[at][centroid]);
        }
        floats::add_scaled(sums, 1.0, self.centre.point());
    }

    fn scorer(self: Arc<Self>) -> Box<dyn Scorer> {
        Box::new(PqScorer::new(self))
    }

    fn token_scorer(self: Arc<Self>) -> Option<Box<dyn TokenScorer>> {
        Some(Box::new(PqTokens::new(self)))
    }

    fn save(&self) -> Sections {
        self.centre
            .save()
            .with_values("centroids", &self.coordinates)
            .with_values("by_distance", &[u32::from(self.by_distance)])
    }
}
