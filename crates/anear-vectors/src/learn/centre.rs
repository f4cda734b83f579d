//! Working around the rows' mean, so that a shared offset spends none of a code's precision.

use anear_kernels::floats;

use crate::store::Sections;
use crate::{Job, Metric, Result, Rows};

const SAMPLE: usize = 4096;
/// A centre nearer to the origin than this pulls little, so that no pull overflows.
const LEAST_SQUARED_LENGTH: f32 = 1e-30;

/// A point to measure from, and how a metric's cost splits around it.
///
/// With `x` a row less the centre, and `q` a query less `pull` times the centre, every metric's cost is
/// `cost(query, centre) + pull * bias(x) - weight * ⟨q, x⟩`. Under `l2` that needs a pull of 1.
#[derive(Clone, Debug)]
pub struct Centre {
    point: Vec<f32>,
    squared_length: f32,
    metric: Metric,
}

impl Centre {
    /// A mean of a sample of `rows` that a few far outliers do not drag away from the rest.
    pub fn of(rows: &dyn Rows, metric: Metric, job: &Job) -> Self {
        let mut sample =
            rows.sample(SAMPLE.min(64 * Job::rows_per_task(rows.dimension())), &mut job.random("centre"));
        let (first, mut values) = (mean(rows, &sample), rows.buffer());
        sample.sort_by_cached_key(|&row| {
            rows.read(row as usize, &mut values);
            floats::squared_distance(&first, &values).to_bits()
        });
        Self::at(mean(rows, &sample[..sample.len() - sample.len() / 100]), metric)
    }

    fn at(point: Vec<f32>, metric: Metric) -> Self {
        Self { squared_length: floats::dot(&point, &point), point, metric }
    }

    /// The metric whose cost it splits.
    pub fn metric(&self) -> Metric {
        self.metric
    }

    /// The point itself.
    pub fn point(&self) -> &[f32] {
        &self.point
    }

    /// Writes `vector` as seen from the centre.
    #[inline]
    pub fn shift(&self, vector: &[f32], out: &mut [f32]) {
        floats::subtract(vector, 1.0, &self.point, out);
    }

    /// The pull that leaves `query` shortest, however long it is beside the rows.
    #[inline]
    pub fn pull(&self, query: &[f32]) -> f32 {
        if self.metric == Metric::L2 {
            1.0
        } else {
            floats::dot(query, &self.point) / self.squared_length.max(LEAST_SQUARED_LENGTH)
        }
    }

    /// Writes `query` less `pull` times the centre.
    #[inline]
    pub fn shift_query(&self, query: &[f32], pull: f32, out: &mut [f32]) {
        floats::subtract(query, pull, &self.point, out);
    }

    /// The part of the cost that depends on the query alone.
    #[inline]
    pub fn cost(&self, query: &[f32]) -> f32 {
        self.metric.cost(query, &self.point)
    }

    /// The part of the cost that depends only on a row, given as seen from the centre.
    pub fn bias(&self, shifted: &[f32]) -> f32 {
        if self.metric == Metric::L2 {
            floats::dot(shifted, shifted)
        } else {
            -floats::dot(&self.point, shifted)
        }
    }

    /// How much the inner product counts.
    #[inline]
    pub fn weight(&self) -> f32 {
        if self.metric == Metric::L2 { 2.0 } else { 1.0 }
    }

    /// The centre as a section of its own.
    pub fn save(&self) -> Sections {
        Sections::default().with_values("centre", &self.point)
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(sections: &Sections, dimension: usize, metric: Metric) -> Result<Self> {
        Ok(Self::at(sections.values("centre", dimension)?, metric))
    }
}

fn mean(rows: &dyn Rows, sample: &[u32]) -> Vec<f32> {
    let (mut sums, mut values) = (vec![0.0; rows.dimension()], rows.buffer());
    for &row in sample {
        rows.read(row as usize, &mut values);
        sums.iter_mut().zip(&values).for_each(|(sum, &value)| *sum += f64::from(value));
    }
    sums.into_iter().map(|sum| (sum / sample.len().max(1) as f64) as f32).collect()
}

/// Those of `members` that are not far outliers: beyond the nearest `share` of them, and many times as far from
/// `point` as any of those.
pub(crate) fn inliers(rows: &dyn Rows, members: &[u32], point: &[f32], share: f32) -> Vec<u32> {
    const FAR: f32 = 25.0;
    let mut values = rows.buffer();
    let mut distance = |&row: &u32| {
        rows.read(row as usize, &mut values);
        floats::squared_distance(point, &values)
    };
    let distances: Vec<f32> = members.iter().map(&mut distance).collect();
    let mut sorted = distances.clone();
    sorted.sort_unstable_by(f32::total_cmp);
    let limit = FAR * sorted.get((share * sorted.len() as f32) as usize).copied().unwrap_or(f32::INFINITY);
    members
        .iter()
        .zip(distances)
        .filter(|&(_, distance)| distance <= limit || limit == 0.0 || limit.is_nan())
        .map(|(&row, _)| row)
        .collect()
}
