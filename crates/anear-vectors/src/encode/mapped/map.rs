//! The linear map of a [`Mapping`], and how it is learnt.

use std::ops::Range;

use anear_kernels::matrix::Matrix;
use anear_kernels::{floats, vectorized};

use super::Mapping;
use crate::learn::centre::{Centre, inliers};
use crate::learn::pca::Pca;
use crate::store::Sections;
use crate::{Chosen, Job, Metric, Result, Rows, Whitening};

const SAMPLE: usize = 16_384;
const SAMPLE_VALUES: usize = 1 << 24;

pub(super) struct Map {
    mapping: Mapping,
    width: usize,
    metric: Metric,
    /// Rows are taken from here, unless it is empty.
    origin: Vec<f32>,
    /// The direction that each coordinate stands for, one after another. A prefix needs none.
    axes: Vec<f32>,
    /// If the axes are not orthonormal, what a row is multiplied by for each coordinate.
    duals: Vec<f32>,
}

impl Map {
    pub fn train(
        mapping: Mapping,
        runs: &[Range<usize>],
        whitening: Option<&Whitening>,
        rows: &dyn Rows,
        metric: Metric,
        job: &Job,
    ) -> Result<Self> {
        let (dimension, width) = (rows.dimension(), mapping.width(rows.dimension()));
        let bare = Self { mapping, width, metric, origin: Vec::new(), axes: Vec::new(), duals: Vec::new() };
        if let Mapping::Prefix(_) = mapping {
            return Ok(bare);
        }
        let (centre, whitening) = (Centre::of(rows, metric, job), whitening.filter(|_| metric != Metric::L2));
        let drawn = rows.sample(SAMPLE.min(SAMPLE_VALUES / dimension), &mut job.random("axes"));
        let mut sample =
            Chosen { source: rows, rows: &inliers(rows, &drawn, centre.point(), 0.99) }.to_matrix();
        sample.rows_mut().for_each(|row| floats::add_scaled(row, -1.0, centre.point()));
        // Squares of values that are fit to score may still sum to more than a float holds.
        let largest = floats::largest_magnitude(&sample.values).max(f32::MIN_POSITIVE);
        sample.values.iter_mut().for_each(|value| *value /= largest);
        let pca = Pca::of(
            &whitening.iter().fold(sample, |sample, whitening| sample.times(&whitening.of_rows)),
            &job.step("training"),
        )?;
        let axes = if mapping == Mapping::Opq && !runs.is_empty() {
            dealt(pca.axes(), runs)
        } else {
            pca.rotated(width, job)
        };
        let listed = |axes: &Matrix| {
            Matrix::from_fn(width, dimension, |axis, input| axes.values[input * width + axis]).values
        };
        // A rotation that leaves the origin where it is keeps the rows' lengths, which a code under cosine counts on.
        let origin = if mapping == Mapping::Opq && metric == Metric::Cosine && whitening.is_none() {
            Vec::new()
        } else {
            centre.point().to_vec()
        };
        Ok(match whitening {
            Some(whitening) => Self {
                origin,
                axes: listed(&whitening.of_queries.times(&axes)),
                duals: listed(&whitening.of_rows.times(&axes)),
                ..bare
            },
            None => Self { origin, axes: listed(&axes), ..bare },
        })
    }

    pub fn load(mapping: Mapping, sections: &Sections, dimension: usize, metric: Metric) -> Result<Self> {
        let width = mapping.width(dimension);
        let size = if let Mapping::Prefix(_) = mapping { 0 } else { width * dimension };
        let if_any = |name, count| {
            sections.values(name, if sections.records(name, 1)?.is_empty() { 0 } else { count })
        };
        Ok(Self {
            mapping,
            width,
            metric,
            origin: if_any("origin", dimension)?,
            axes: sections.values("axes", size)?,
            duals: if_any("duals", size)?,
        })
    }

    pub fn save(&self) -> Sections {
        Sections::default()
            .with_values("origin", &self.origin)
            .with_values("axes", &self.axes)
            .with_values("duals", &self.duals)
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// How the new coordinates are compared. Those from another origin have no length 1.
    pub fn inner_metric(&self) -> Metric {
        if self.metric == Metric::Cosine && !self.origin.is_empty() { Metric::Ip } else { self.metric }
    }

    /// Writes the coordinates of `row`, which it uses as scratch.
    pub fn row(&self, row: &mut [f32], out: &mut [f32]) {
        row.iter_mut().zip(&self.origin).for_each(|(value, origin)| *value -= origin);
        self.apply(if self.duals.is_empty() { &self.axes } else { &self.duals }, row, out);
    }

    /// Likewise for a `query`. Returns what is to be added to its costs there.
    pub fn query(&self, query: &mut [f32], out: &mut [f32]) -> f32 {
        if self.metric != Metric::L2 {
            self.apply(&self.axes, query, out);
            return -floats::dot(&query[..self.origin.len()], &self.origin);
        }
        self.row(query, out);
        match self.mapping {
            Mapping::Prefix(width) => floats::dot(&query[width..], &query[width..]),
            _ if self.width == query.len() => 0.0,
            _ => (floats::dot(query, query) - floats::dot(out, out)).max(0.0),
        }
    }

    /// Adds the vector that has these `coordinates` to `sums`.
    pub fn add_unmapped(&self, coordinates: &[f32], sums: &mut [f32]) {
        let whole = if self.axes.is_empty() { coordinates } else { &self.origin };
        floats::add_scaled(&mut sums[..whole.len()], 1.0, whole);
        self.axes
            .chunks(sums.len())
            .zip(coordinates)
            .for_each(|(axis, &along)| floats::add_scaled(sums, along, axis));
    }

    fn apply(&self, axes: &[f32], vector: &[f32], out: &mut [f32]) {
        if !axes.is_empty() {
            return vectorized(
                #[inline(always)]
                || {
                    for (out, axis) in out.iter_mut().zip(axes.chunks_exact(vector.len())) {
                        *out = floats::dot(vector, axis);
                    }
                },
            );
        }
        let prefix = &vector[..self.width];
        let length =
            if self.metric == Metric::Cosine { floats::dot(prefix, prefix).sqrt().max(1e-30) } else { 1.0 };
        floats::scale(prefix, length.recip(), out);
    }
}

/// The principal `axes`, given to the `runs` in turn, there and back, so that each has strong ones and weak ones.
fn dealt(axes: &Matrix, runs: &[Range<usize>]) -> Matrix {
    let mut places: Vec<_> = (0isize..)
        .zip(runs)
        .flat_map(|(number, run)| {
            run.clone()
                .enumerate()
                .map(move |(turn, place)| (turn, if turn % 2 == 0 { number } else { -number }, place))
        })
        .collect();
    places.sort_unstable();
    let mut dealt = axes.clone();
    for (to, from) in dealt.rows_mut().zip(axes.rows()) {
        places.iter().zip(from).for_each(|(&(.., place), &value)| to[place] = value);
    }
    dealt
}
