//! Rows that each name the nearest of many centroids.

use std::ops::Range;

use anear_kernels::floats;
use anear_kernels::matrix::Matrix;

use crate::learn::cells;
use crate::learn::centre::Centre;
use crate::learn::kmeans::{self, KMeans};
use crate::scan::sketch::Sketch;
use crate::store::{Bytes, Sections};
use crate::{Chosen, Job, Metric, Result, Rows, ensure};

/// By default there are this many centroids for each square root of the rows, but each has at least so many rows.
const CENTROIDS_PER_ROOT: f64 = 8.0;
const LEAST_ROWS: usize = 32;

/// At least one centroid, and a label for each row.
pub struct Labelled {
    centroids: Bytes,
    labels: Bytes,
    dimension: usize,
}

impl Labelled {
    /// Clusters `rows` around at most `count` centroids. If they have `ids`, those of a frequent id are clustered
    /// among themselves, which is quicker.
    pub fn of(rows: &dyn Rows, count: Option<usize>, ids: &[u32], job: &Job) -> Result<Self> {
        let (job, count) = (job.step("clustering"), wanted(rows.count(), count));
        if rows.count() == 0 {
            return Ok(Self::new(&Matrix::zeros(1, rows.dimension()), &[]));
        }
        let sketch = Sketch::of(rows, &Centre::of(rows, Metric::L2, &job), &job)?;
        let cluster = |members: &[u32], job: &Job| {
            let clusters = (members.len() * count / rows.count()).max(1);
            let k_means =
                KMeans { clusters, rounds: 4, sample_per_cluster: 32, least_share: 0.1, spherical: false };
            cells::cluster(&sketch, members, k_means, job).map(|clustering| clustering.groups)
        };
        let mut members: Vec<u32> = (0..rows.count() as u32).collect();
        members.sort_by_key(|&row| ids.get(row as usize));
        let by_id = members.chunk_by(|&a, &b| ids.get(a as usize) == ids.get(b as usize));
        let (frequent, rare): (Vec<_>, Vec<_>) =
            by_id.partition(|same| !ids.is_empty() && same.len() * count >= rows.count());
        let mut groups =
            job.map(frequent.into_iter(), || (), |(), same| cluster(same, &job.alone()))?.concat();
        if !rare.is_empty() {
            groups.extend(cluster(&rare.concat(), &job)?);
        }
        groups.retain(|group| !group.is_empty());
        (0..)
            .zip(&groups)
            .for_each(|(label, group)| group.iter().for_each(|&row| members[row as usize] = label));
        Ok(Self::new(&kmeans::means(rows, &groups, &job)?, &members))
    }

    fn new(centroids: &Matrix, labels: &[u32]) -> Self {
        Self {
            centroids: Bytes::copy_of(&centroids.values),
            labels: Bytes::copy_of(labels),
            dimension: centroids.columns,
        }
    }

    /// Whether it has about as many centroids as so many `rows` should have.
    pub fn suits(&self, rows: usize, count: Option<usize>) -> bool {
        let wanted = wanted(rows, count);
        !self.labels.is_empty() && wanted.max(self.centroids()) < 2 * wanted.min(self.centroids())
    }

    /// The same centroids for other `rows`. Those that have `places` here keep their labels.
    pub fn extended(&self, rows: &dyn Rows, places: &[Option<u32>], job: &Job) -> Result<Self> {
        let (job, mut centroids) = (job.step("clustering"), self.matrix());
        let fresh: Vec<u32> =
            (0..).zip(places).filter(|(_, place)| place.is_none()).map(|(row, _)| row).collect();
        let centre = Centre::of(&centroids, Metric::L2, &job);
        centroids.rows_mut().for_each(|centroid| floats::add_scaled(centroid, -1.0, centre.point()));
        let sketch = Sketch::of(&Chosen { source: rows, rows: &fresh }, &centre, &job)?;
        let mut found =
            cells::nearest_centroids(&centroids, &sketch, &Vec::from_iter(0..fresh.len() as u32), &job)?
                .into_iter();
        let label = |place: &Option<u32>| {
            place.map(|place| self.label(place as usize) as u32).or_else(|| found.next())
        };
        Ok(Self::new(&self.matrix(), &places.iter().filter_map(label).collect::<Vec<_>>()))
    }

    /// Reads what [`save`](Self::save) wrote of `count` rows.
    pub fn load(sections: &Sections, count: usize, dimension: usize) -> Result<Self> {
        let centroids = sections.records("centroids", dimension * size_of::<f32>())?;
        ensure!(!centroids.is_empty(), Format, "there are no centroids");
        Ok(Self { centroids, labels: sections.bytes("labels", count, size_of::<u32>())?, dimension })
    }

    /// All that it holds.
    pub fn save(&self) -> Sections {
        Sections::default().with("centroids", self.centroids.clone()).with("labels", self.labels.clone())
    }

    /// How many centroids there are.
    #[inline]
    pub fn centroids(&self) -> usize {
        self.centroids.len() / (self.dimension * size_of::<f32>())
    }

    /// A copy of them.
    pub fn matrix(&self) -> Matrix {
        Matrix { values: bytemuck::cast_slice(&self.centroids).to_vec(), columns: self.dimension }
    }

    /// The one with this `label`.
    #[inline]
    pub fn centroid(&self, label: usize) -> &[f32] {
        &bytemuck::cast_slice(&self.centroids)[label * self.dimension..][..self.dimension]
    }

    /// A row's label.
    #[inline]
    pub fn label(&self, row: usize) -> usize {
        (self.labels(row..row + 1)[0] as usize).min(self.centroids() - 1)
    }

    /// The labels of some `rows`. In a damaged file they may name no centroid.
    #[inline]
    pub fn labels(&self, rows: Range<usize>) -> &[u32] {
        &bytemuck::cast_slice(&self.labels)[rows]
    }
}

fn wanted(rows: usize, count: Option<usize>) -> usize {
    let usual = ((CENTROIDS_PER_ROOT * (rows as f64).sqrt()) as usize).min(rows / LEAST_ROWS);
    count.unwrap_or(usual).min(rows).max(1)
}
