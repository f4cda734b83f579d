//! Rows that lie in clusters, each coded as what its centroid leaves out.
//!
//! With `c` the centroid, `r` the remainder and `μ` the centre of all rows,
//! `‖q − c − r‖² = ‖q − c‖² + (‖r‖² + 2⟨c − μ, r⟩) − 2⟨q − μ, r⟩`. The bracket is stored for each row, so a
//! query is prepared once for all clusters. Inner products simply add.

use std::ops::Range;
use std::sync::Arc;

use anear_kernels::nibbles::BLOCK_ROWS;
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
    /// The brackets, in whole blocks. Only `l2` has them.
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
        let mut offsets = vec![0.0; Self::offset_count(rows.count(), self.centre.metric())];
        let (size, wanted) = (Job::rows_per_task(rows.dimension()), rows.count().min(offsets.len()));
        let start = || (rows.buffer(), rows.buffer());
        job.run(
            offsets[..wanted].chunks_mut(size).enumerate(),
            start,
            |(decoded, values), (task, offsets)| {
                for (row, offset) in (task * size..).zip(offsets) {
                    let centroid = self.centroid(self.runs.find(row));
                    decoded.fill(0.0);
                    encoder.add_decoded(codes.get(row), decoded);
                    let mut squared_length = floats::dot(decoded, decoded);
                    if !encoder.scores_as_decoded() {
                        // A code with unbiased products decodes longer than its row.
                        rows.read(row, values);
                        squared_length = squared_length.min(floats::squared_distance(values, centroid));
                    }
                    self.centre.shift(centroid, values);
                    *offset = squared_length + 2.0 * floats::dot(values, decoded);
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
            offsets: sections.bytes("offsets", Self::offset_count(count, metric), size_of::<f32>())?,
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
        ClusterScorer { clusters: self, remainders, shifted: query.clone(), query }
    }

    fn offset_count(count: usize, metric: Metric) -> usize {
        if metric == Metric::L2 { count.next_multiple_of(BLOCK_ROWS) } else { 0 }
    }

    fn centroid(&self, cluster: usize) -> &[f32] {
        let dimension = self.centre.point().len();
        &bytemuck::cast_slice(&self.centroids)[cluster * dimension..][..dimension]
    }

    fn offsets(&self, query: &[f32], cluster: usize) -> Offsets<'_> {
        let base = self.centre.metric().cost(query, self.centroid(cluster));
        Offsets { base, per_row: bytemuck::cast_slice(&self.offsets) }
    }
}

struct ClusterScorer {
    clusters: Arc<Clusters>,
    remainders: ByCode,
    query: Vec<f32>,
    shifted: Vec<f32>,
}

impl RowScorer for ClusterScorer {
    fn hasten(&mut self, knobs: Knobs) {
        self.remainders.hasten(knobs);
    }

    fn prepare(&mut self, query: &[f32]) {
        self.query.copy_from_slice(query);
        if self.clusters.centre.metric() == Metric::L2 {
            self.clusters.centre.shift(query, &mut self.shifted);
            self.shifted.iter_mut().for_each(|value| *value *= 2.0);
            self.remainders.prepare(&self.shifted);
        } else {
            self.remainders.prepare(query);
        }
    }

    fn cost(&mut self, row: usize) -> f32 {
        self.clusters
            .offsets(&self.query, self.clusters.runs.find(row))
            .add_to(row, self.remainders.cost(row))
    }

    fn scan(&mut self, mut rows: Range<usize>, top: &mut Top) {
        while !rows.is_empty() {
            let cluster = self.clusters.runs.find(rows.start);
            let end = self.clusters.runs.get(cluster).end.min(rows.end);
            self.remainders.scan_with(rows.start..end, self.clusters.offsets(&self.query, cluster), top);
            rows.start = end;
        }
    }

    fn will_scan(&self, row: usize) {
        let clusters = &*self.clusters;
        prefetch(clusters.centroid(clusters.runs.find(row)));
        prefetch(clusters.offsets.get(4 * row..4 * (row + 2 * BLOCK_ROWS)).unwrap_or_default());
        self.remainders.will_scan(row);
    }
}
