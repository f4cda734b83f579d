//! What the probes tell `auto` of the rows, before anything is built.

use anear_vectors::encode::Encoded;
use anear_vectors::{Hit, Row, Rows};

use super::marks::recall;
use super::{K, Probes};
use crate::Metric;

const QUERIES_FOR_PRECISION: usize = 200;

impl Probes {
    /// The median of the dense queries' local intrinsic dimensions: by what power the rows within a distance grow.
    pub fn intrinsic_dimension(&self, rows: &dyn Rows) -> f32 {
        let of_query = |(query, near): (&Row, &Vec<Hit>)| {
            let perfect = || {
                -(query.view().squared_length() * rows.row(near[0].row() as usize).view().squared_length())
                    .sqrt()
            };
            let (farthest, floor) =
                (near.last()?.cost(), if self.metric == Metric::L2 { 0.0 } else { perfect() });
            let logs = near.iter().map(|hit| ((farthest - floor) / (hit.cost() - floor)).ln() / 2.0);
            Some(near.len() as f32 / logs.sum::<f32>()).filter(|dimension| dimension.is_finite())
        };
        let mut each: Vec<f32> = self.queries.iter().zip(&self.near).filter_map(of_query).collect();
        each.sort_by(f32::total_cmp);
        each.get(each.len() / 2).copied().unwrap_or(0.0)
    }

    /// The near rows of some of the queries, one query's after another's.
    pub fn near_rows(&self) -> Vec<u32> {
        self.near.iter().take(QUERIES_FOR_PRECISION).flatten().map(|hit| hit.row()).collect()
    }

    /// The recall of choosing among each query's near rows by `encoded`, a copy of [`near_rows`](Self::near_rows).
    pub fn recall_among_near(&self, encoded: &Encoded) -> f64 {
        let (mut scorer, mut start, mut total) = (encoded.scorer(), 0, 0.0);
        for (query, near) in self.queries.iter().map(Row::view).zip(&self.near).take(QUERIES_FOR_PRECISION) {
            scorer.prepare(query);
            // Ties must not fall back on the true order, so later rows win them.
            let mut ranked: Vec<Hit> =
                (0..near.len()).map(|at| Hit::new(!(at as u32), scorer.cost(start + at))).collect();
            ranked.sort_unstable();
            total += recall(near, K, ranked.iter().map(|hit| near[!hit.row() as usize].cost()));
            start += near.len();
        }
        total / self.count().clamp(1, QUERIES_FOR_PRECISION) as f64
    }
}
