//! Rows that lie in clusters, each coded as what its centroid leaves out.

use std::ops::Range;
use std::sync::Arc;

use anear_kernels::fast_scan::BLOCK_ROWS;
use anear_kernels::{floats, prefetch};

use super::row_scorers::ByCode;
use crate::encode::{Codes, Encoder, Encoding, Offsets};
use crate::learn::centre::{Centre, inliers};
use crate::learn::kmeans;
use crate::scan::RowScorer;
use crate::store::{Bytes, Sections};
use crate::{Job, Knobs, Metric, Result, Rows, Runs, Top, Vector};

/// How a cost is put together, with `c` the centroid, `r` the remainder and `μ` the centre of all rows.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::encode) enum Form {
    /// `⟨q, c⟩ + ⟨q, r⟩`
    Products,
    /// `‖(q − c) − r‖²`, with the query prepared for each cluster. Small distances keep their precision.
    Shifted,
    /// `‖q − c‖² + (‖r‖² + 2⟨c − μ, r⟩) − 2⟨q − μ, r⟩`. The bracket is stored for each row, so one table serves
    /// all clusters. A coarse code errs far less in a distance, so a cosine is `(‖q‖² + ‖x‖² − ‖q − x‖²) / 2`.
    Bracket,
}

impl Form {
    pub fn of(metric: Metric, encoding: &Encoding) -> Self {
        match (metric, encoding.recipe.is_fine()) {
            (Metric::Ip, _) | (Metric::Cosine, true) => Self::Products,
            (_, true) => Self::Shifted,
            (_, false) => Self::Bracket,
        }
    }
}

#[derive(Clone)]
pub(in crate::encode) struct Clusters {
    form: Form,
    runs: Runs,
    centroids: Bytes,
    centre: Centre,
    /// The brackets, in whole blocks.
    offsets: Bytes,
}

impl Clusters {
    pub fn of(rows: &dyn Rows, ends: &[u32], form: Form, metric: Metric, job: &Job) -> Result<Self> {
        let runs = Runs::new(ends);
        let groups: Vec<Vec<u32>> = runs.iter().map(|run| run.map(|row| row as u32).collect()).collect();
        // One far row would drag its cluster's mean, and so lengthen every remainder there.
        let means = kmeans::means(rows, &groups, job)?;
        let groups = job.map(
            groups.iter().zip(means.rows()),
            || (),
            |(), (group, mean)| Ok(inliers(rows, group, mean, 0.5)),
        )?;
        let centroids = Bytes::copy_of(&kmeans::means(rows, &groups, job)?.values);
        Ok(Self {
            form,
            runs,
            centroids,
            centre: Centre::of(rows, metric, job),
            offsets: Bytes::copy_of::<f32>(&[]),
        })
    }

    /// The same centroids, for rows whose clusters have these `ends`.
    pub fn with_runs(&self, ends: &[u32]) -> Self {
        // A copy, since these may share their memory with all the old rows.
        let (centroids, offsets) = (Bytes::copy_of(&self.centroids), Bytes::copy_of::<f32>(&[]));
        Self { runs: Runs::new(ends), centroids, offsets, ..self.clone() }
    }

    /// Adds the brackets. They take the products as a search will, so that a code's error counts by how far the
    /// query is from the centroid, and not from the centre.
    pub fn with_offsets(
        self,
        rows: &dyn Rows,
        (encoder, codes): (&Arc<dyn Encoder>, &Codes),
        carried: Option<(&Self, &[Option<u32>])>,
        job: &Job,
    ) -> Result<Self> {
        let metric = self.centre.metric();
        if self.form != Form::Bracket {
            return Ok(self);
        }
        let (mut offsets, size) =
            (vec![0.0; rows.count().next_multiple_of(BLOCK_ROWS)], Job::rows_per_task(rows.dimension()));
        let start = || (rows.buffer(), rows.buffer(), encoder.clone().scorer(), None);
        job.run(
            offsets[..rows.count()].chunks_mut(size).enumerate(),
            start,
            |(decoded, values, scorer, prepared), (task, offsets)| {
                for (row, offset) in (task * size..).zip(offsets) {
                    if let Some((old, place)) = carried.and_then(|(old, places)| Some((old, places[row]?))) {
                        *offset = bytemuck::cast_slice(&old.offsets)[place as usize];
                        continue;
                    }
                    let cluster = self.runs.find(row);
                    let centroid = self.centroid(cluster);
                    if prepared.replace(cluster) != Some(cluster) {
                        self.centre.shift(centroid, values);
                        scorer.prepare(values);
                    }
                    decoded.fill(0.0);
                    encoder.add_decoded(codes.get(row), decoded);
                    rows.read(row, values);
                    let own = if metric == Metric::Cosine { floats::dot(values, values) } else { 0.0 };
                    // A code with unbiased products decodes longer than its row.
                    let squared_length =
                        floats::dot(decoded, decoded).min(floats::squared_distance(values, centroid));
                    *offset = self.scale() * (squared_length - 2.0 * scorer.cost(codes.get(row)) - own);
                }
                Ok(())
            },
        )?;
        Ok(Self { offsets: Bytes::copy_of(&offsets), ..self })
    }

    pub fn load(
        sections: &Sections,
        (count, dimension, metric): (usize, usize, Metric),
        form: Form,
    ) -> Result<Self> {
        let runs = Runs::load(sections, count)?;
        Ok(Self {
            centroids: sections.bytes("centroids", runs.count(), dimension * size_of::<f32>())?,
            centre: Centre::load(sections, dimension, metric)?,
            offsets: sections.bytes(
                "offsets",
                if form == Form::Bracket { count.next_multiple_of(BLOCK_ROWS) } else { 0 },
                size_of::<f32>(),
            )?,
            form,
            runs,
        })
    }

    pub fn save(&self) -> Sections {
        let sections = self.centre.save().with("centroids", self.centroids.clone());
        self.runs.save_in(sections).with("offsets", self.offsets.clone())
    }

    /// The metric under which the remainders are encoded.
    pub fn encoder_metric(&self) -> Metric {
        if self.form == Form::Shifted { Metric::L2 } else { Metric::Ip }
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
    /// Turns to a cluster, and returns what it adds to the cost of every row.
    fn turn_to(&mut self, cluster: usize) -> f32 {
        let (clusters, centroid) = (&self.clusters, self.clusters.centroid(cluster));
        match clusters.form {
            Form::Products => -floats::dot(&self.query, centroid),
            Form::Bracket => clusters.scale() * (floats::squared_distance(&self.query, centroid) - self.own),
            Form::Shifted => {
                floats::subtract(&self.query, 1.0, centroid, &mut self.shifted);
                self.remainders.prepare(Vector::dense(&self.shifted));
                0.0
            }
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

    fn prepare(&mut self, Vector { values: query, .. }: Vector) {
        self.query.copy_from_slice(query);
        let clusters = &*self.clusters;
        match clusters.form {
            Form::Products => return self.remainders.prepare(Vector::dense(query)),
            Form::Shifted => return,
            Form::Bracket => {}
        }
        self.own = if clusters.centre.metric() == Metric::Cosine { floats::dot(query, query) } else { 0.0 };
        clusters.centre.shift(query, &mut self.shifted);
        self.shifted.iter_mut().for_each(|value| *value *= 2.0 * clusters.scale());
        self.remainders.prepare(Vector::dense(&self.shifted));
    }

    fn cost(&mut self, row: usize) -> f32 {
        let offsets = Offsets {
            base: self.turn_to(self.cluster_of(row)),
            per_row: bytemuck::cast_slice(&self.clusters.offsets),
        };
        offsets.add_to(row, self.remainders.cost(row))
    }

    fn scan(&mut self, mut rows: Range<usize>, top: &mut Top) {
        while !rows.is_empty() {
            let cluster = self.cluster_of(rows.start);
            let offsets = Offsets {
                base: self.turn_to(cluster),
                per_row: bytemuck::cast_slice(&self.clusters.offsets),
            };
            let end = self.clusters.runs.get(cluster).end.min(rows.end);
            self.remainders.scan_with(rows.start..end, offsets, top);
            rows.start = end;
        }
    }

    fn will_scan(&mut self, cluster: usize, row: usize) {
        let clusters = &*self.clusters;
        self.upcoming = [self.upcoming[1], cluster.min(clusters.runs.count() - 1)];
        prefetch(clusters.centroid(self.upcoming[1]));
        prefetch(clusters.offsets.get(4 * row..4 * (row + 2 * BLOCK_ROWS)).unwrap_or_default());
        self.remainders.will_scan(cluster, row);
    }
}
