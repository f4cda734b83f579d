//! Rows that lie in clusters, each coded as what its centroid leaves out.
//!
//! With `c` the centroid, `r` the remainder and `μ` the centre of all rows,
//! `‖q − c − r‖² = ‖q − c‖² + (‖r‖² + 2⟨c − μ, r⟩) − 2⟨q − μ, r⟩`. The bracket is stored for each row, so a
//! query is prepared once for all clusters. Inner products simply add. But a coarse code's error is far
//! smaller in a distance, so for those a cosine is taken as `(‖q‖² + ‖x‖² − ‖q − x‖²) / 2`.

use std::ops::Range;
use std::sync::Arc;

use anear_kernels::fast_scan::BLOCK_ROWS;
use anear_kernels::{floats, prefetch};

use super::row_scorers::ByCode;
use super::{Codes, Encoder, Offsets};
use crate::centre::Centre;
use crate::scan::RowScorer;
use crate::store::{Bytes, Sections};
use crate::{Job, Knobs, Metric, Result, Rows, Runs, Top, kmeans};

#[derive(Clone)]
pub(super) struct Clusters {
    runs: Runs,
    centroids: Bytes,
    centre: Centre,
    /// The brackets, in whole blocks. There are none where products simply add.
    offsets: Bytes,
}

impl Clusters {
    pub fn of(rows: &dyn Rows, ends: &[u32], metric: Metric, job: &Job) -> Result<Self> {
        let runs = Runs::new(ends);
        let groups: Vec<Vec<u32>> = runs.iter().map(|run| run.map(|row| row as u32).collect()).collect();
        let centroids = Bytes::copy_of(&kmeans::means(rows, &groups, job)?.values);
        Ok(Self {
            runs,
            centroids,
            centre: Centre::of(rows, metric, job),
            offsets: Bytes::copy_of::<f32>(&[]),
        })
    }

    /// Adds the brackets. They take the remainders as decoded, so that a code's error counts by how far the
    /// query is from the centroid, and not from the centre.
    pub fn with_offsets(
        self,
        rows: &dyn Rows,
        encoder: &dyn Encoder,
        codes: &Codes,
        job: &Job,
    ) -> Result<Self> {
        let metric = self.centre.metric();
        if metric == Metric::Ip || (metric == Metric::Cosine && encoder.scores_as_decoded()) {
            return Ok(self);
        }
        let (mut offsets, size) =
            (vec![0.0; rows.count().next_multiple_of(BLOCK_ROWS)], Job::rows_per_task(rows.dimension()));
        let start = || (rows.buffer(), rows.buffer());
        job.run(
            offsets[..rows.count()].chunks_mut(size).enumerate(),
            start,
            |(decoded, values), (task, offsets)| {
                for (row, offset) in (task * size..).zip(offsets) {
                    let centroid = self.centroid(self.runs.find(row));
                    decoded.fill(0.0);
                    encoder.add_decoded(codes.get(row), decoded);
                    let mut squared_length = floats::dot(decoded, decoded);
                    rows.read(row, values);
                    let own = if metric == Metric::Cosine { floats::dot(values, values) } else { 0.0 };
                    if !encoder.scores_as_decoded() {
                        // A code with unbiased products decodes longer than its row.
                        squared_length = squared_length.min(floats::squared_distance(values, centroid));
                    }
                    self.centre.shift(centroid, values);
                    *offset = self.scale() * (squared_length + 2.0 * floats::dot(values, decoded) - own);
                }
                Ok(())
            },
        )?;
        Ok(Self { offsets: Bytes::copy_of(&offsets), ..self })
    }

    pub fn load(sections: &Sections, count: usize, dimension: usize, metric: Metric) -> Result<Self> {
        let runs = Runs::load(sections, count)?;
        Ok(Self {
            centroids: sections.bytes("centroids", runs.count(), dimension * size_of::<f32>())?,
            centre: Centre::load(sections, dimension, metric)?,
            offsets: sections.records("offsets", count.next_multiple_of(BLOCK_ROWS) * size_of::<f32>())?,
            runs,
        })
    }

    pub fn save(&self) -> Sections {
        let sections = self.centre.save().with("centroids", self.centroids.clone());
        self.runs.save_in(sections).with("offsets", self.offsets.clone())
    }

    pub fn add_centroid(&self, row: usize, sums: &mut [f32]) {
        floats::add_scaled(sums, 1.0, self.centroid(self.runs.find(row)));
    }

    pub fn scorer(self: Arc<Self>, remainders: ByCode) -> impl RowScorer {
        let query = self.centre.point().to_vec();
        ClusterScorer {
            clusters: self,
            remainders,
            shifted: query.clone(),
            query,
            own: 0.0,
            upcoming: [0; 2],
        }
    }

    /// What a squared distance counts for.
    fn scale(&self) -> f32 {
        if self.centre.metric() == Metric::L2 { 1.0 } else { 0.5 }
    }

    fn centroid(&self, cluster: usize) -> &[f32] {
        let dimension = self.centre.point().len();
        &bytemuck::cast_slice(&self.centroids)[cluster * dimension..][..dimension]
    }
}

struct ClusterScorer {
    clusters: Arc<Clusters>,
    remainders: ByCode,
    query: Vec<f32>,
    shifted: Vec<f32>,
    /// What the query's own length adds to a distance that stands for a cosine.
    own: f32,
    /// The clusters that were last said to come.
    upcoming: [usize; 2],
}

impl ClusterScorer {
    fn base(&self, cluster: usize) -> f32 {
        let (clusters, centroid) = (&self.clusters, self.clusters.centroid(cluster));
        match clusters.offsets.is_empty() {
            true => -floats::dot(&self.query, centroid),
            false => clusters.scale() * (floats::squared_distance(&self.query, centroid) - self.own),
        }
    }

    fn cluster_of(&self, row: usize) -> usize {
        let runs = &self.clusters.runs;
        self.upcoming
            .into_iter()
            .find(|&cluster| runs.get(cluster).contains(&row))
            .unwrap_or_else(|| runs.find(row))
    }
}

impl RowScorer for ClusterScorer {
    fn hasten(&mut self, knobs: Knobs) {
        self.remainders.hasten(knobs);
    }

    fn prepare(&mut self, query: &[f32]) {
        self.query.copy_from_slice(query);
        let clusters = &*self.clusters;
        if clusters.offsets.is_empty() {
            return self.remainders.prepare(query);
        }
        self.own = if clusters.centre.metric() == Metric::Cosine { floats::dot(query, query) } else { 0.0 };
        clusters.centre.shift(query, &mut self.shifted);
        self.shifted.iter_mut().for_each(|value| *value *= 2.0 * clusters.scale());
        self.remainders.prepare(&self.shifted);
    }

    fn cost(&mut self, row: usize) -> f32 {
        let offsets = Offsets {
            base: self.base(self.cluster_of(row)),
            per_row: bytemuck::cast_slice(&self.clusters.offsets),
        };
        offsets.add_to(row, self.remainders.cost(row))
    }

    fn scan(&mut self, mut rows: Range<usize>, top: &mut Top) {
        while !rows.is_empty() {
            let cluster = self.cluster_of(rows.start);
            let offsets =
                Offsets { base: self.base(cluster), per_row: bytemuck::cast_slice(&self.clusters.offsets) };
            let end = self.clusters.runs.get(cluster).end.min(rows.end);
            self.remainders.scan_with(rows.start..end, offsets, top);
            rows.start = end;
        }
    }

    fn will_scan(&mut self, row: usize) {
        let clusters = &*self.clusters;
        self.upcoming = [self.upcoming[1], clusters.runs.find(row)];
        prefetch(clusters.centroid(self.upcoming[1]));
        prefetch(clusters.offsets.get(4 * row..4 * (row + 2 * BLOCK_ROWS)).unwrap_or_default());
        self.remainders.will_scan(row);
    }
}
