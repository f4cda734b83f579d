//! Test queries with their exact answers.

use anear_indexes::{Cascade, Found, Settings};
use anear_kernels::floats;
use anear_kernels::matrix::Matrix;
use anear_vectors::encode::Encoded;
use anear_vectors::scan::{self, Unencoded};
use anear_vectors::{Chosen, Hit, Job, Rows};

use super::K;
use crate::{Metric, Result};

const QUERIES: usize = 600;
/// Exact answers go this deep, so that [`K`] remain when a query's copies are set aside.
const DEPTH: usize = 4 * K;
/// A row is a copy of another at this share of the squared distance that is usual among neighbours.
const COPY_SHARE: f32 = 0.01;
const QUERIES_FOR_PRECISION: usize = 200;

pub(crate) struct Probes {
    metric: Metric,
    queries: Matrix,
    /// For a query that is a stored row, that row and its copies, which it would find too easily.
    hidden: Vec<Vec<u32>>,
    /// The nearest other rows, best first.
    near: Vec<Vec<Hit>>,
    /// Nearly every query is among its own copies, so they say nothing of how hard a walk must work.
    pub crowded: bool,
    /// The share of true neighbours that the rows themselves give, if they are a stored copy.
    pub fidelity: f64,
}

impl Probes {
    pub fn new(
        rows: &dyn Rows,
        metric: Metric,
        sample_queries: Option<&dyn Rows>,
        job: &Job,
    ) -> Result<Self> {
        let source = sample_queries.unwrap_or(rows);
        let drawn = source.sample(QUERIES, &mut job.random("probes"));
        let queries = Chosen { source, rows: &drawn }.to_matrix();
        let near = scan::nearest(&Unencoded(rows, metric), &queries, DEPTH, None, job)?;
        let probes = Self { metric, queries, hidden: Vec::new(), near, crowded: false, fidelity: 1.0 };
        Ok(if sample_queries.is_some() { probes } else { probes.without_copies(rows, &drawn) })
    }

    /// Hides each query's own row and its copies, and drops the queries that lie within a crowd of copies.
    fn without_copies(self, rows: &dyn Rows, own_rows: &[u32]) -> Self {
        let mut values = rows.buffer();
        let mut distance = |query: &[f32], hit: &Hit| {
            rows.read(hit.row() as usize, &mut values);
            floats::squared_distance(query, &values)
        };
        let distances: Vec<Vec<f32>> = self
            .queries
            .rows()
            .zip(&self.near)
            .map(|(query, near)| near.iter().map(|hit| distance(query, hit)).collect())
            .collect();
        let mut farthest: Vec<f32> =
            distances.iter().map(|distances| floats::largest_magnitude(distances)).collect();
        farthest.sort_by(f32::total_cmp);
        let usual = farthest[farthest.len() * 9 / 10];

        let (mut kept, mut hidden, mut near) = (Vec::new(), Vec::new(), Vec::new());
        for (at, (hits, distances)) in self.near.iter().zip(&distances).enumerate() {
            let farthest = floats::largest_magnitude(distances);
            let is_copy = |(hit, distance): &(&Hit, &f32)| {
                hit.row() == own_rows[at] || **distance < COPY_SHARE * farthest
            };
            let (copies, others): (Vec<_>, Vec<_>) = hits.iter().zip(distances).partition(is_copy);
            let in_crowd =
                farthest <= COPY_SHARE.powi(2) * usual || (others.len() < K && hits.len() == DEPTH);
            if !in_crowd {
                let mut copies: Vec<u32> =
                    copies.iter().map(|(hit, _)| hit.row()).filter(|&row| row != own_rows[at]).collect();
                copies.push(own_rows[at]);
                kept.push(at as u32);
                hidden.push(copies);
                near.push(others.iter().map(|(hit, _)| **hit).collect());
            }
        }
        if kept.len() * 20 < own_rows.len() {
            return Self { crowded: true, ..self };
        }
        Self { queries: Chosen { source: &self.queries, rows: &kept }.to_matrix(), hidden, near, ..self }
    }

    pub fn count(&self) -> usize {
        self.near.len()
    }

    pub fn search(&self, cascade: &Cascade, settings: &Settings, job: &Job) -> Result<Vec<Found>> {
        cascade.search_batch(&self.queries, settings, &self.hidden, job)
    }

    /// Each query's near rows, at the costs that the last stage of `cascade` gives them.
    pub fn near_as_stored(&self, cascade: &Cascade, job: &Job) -> Result<Vec<Vec<Hit>>> {
        let stored = cascade.most_precise()?;
        job.map(
            self.queries.rows().zip(&self.near),
            || stored.stage().scorer(),
            |scorer, (query, near)| {
                scorer.prepare(query);
                Ok(near.iter().map(|hit| Hit::new(hit.row(), scorer.cost(stored.place(hit.row())))).collect())
            },
        )
    }

    /// Each query's recall, judged by the original `rows`, and what it would be had the search also found
    /// the [`near_as_stored`](Self::near_as_stored).
    pub fn recalls(
        &self,
        rows: &dyn Rows,
        found: &[Found],
        stored_near: &[Vec<Hit>],
        job: &Job,
    ) -> Result<Vec<[f64; 2]>> {
        let tasks = self.queries.rows().zip(&self.near).zip(found).zip(stored_near);
        job.map(
            tasks,
            || rows.buffer(),
            |values, (((query, near), found), stored_near)| {
                let mut true_cost = |hit: &Hit| {
                    near.iter()
                        .find(|known| known.row() == hit.row())
                        .map(|known| known.cost())
                        .unwrap_or_else(|| {
                            rows.read(hit.row() as usize, values);
                            self.metric.cost(query, values)
                        })
                };
                let unfound =
                    stored_near.iter().filter(|near| found.hits.iter().all(|hit| hit.row() != near.row()));
                let mut all: Vec<Hit> = unfound.chain(&found.hits).copied().collect();
                all.sort_unstable();
                Ok([&found.hits, &all]
                    .map(|hits| self.fidelity * recall(near, hits.iter().map(&mut true_cost))))
            },
        )
    }

    /// The near rows of some of the queries, one query's after another's.
    pub fn near_rows(&self) -> Vec<u32> {
        self.near.iter().take(QUERIES_FOR_PRECISION).flatten().map(|hit| hit.row()).collect()
    }

    /// The recall of choosing among each query's near rows by `encoded`, a copy of [`near_rows`](Self::near_rows).
    pub fn recall_among_near(&self, encoded: &Encoded) -> f64 {
        let (mut scorer, mut start, mut total) = (encoded.scorer(), 0, 0.0);
        for (query, near) in self.queries.rows().zip(&self.near).take(QUERIES_FOR_PRECISION) {
            scorer.prepare(query);
            // Ties must not fall back on the true order, so later rows win them.
            let mut ranked: Vec<Hit> =
                (0..near.len()).map(|at| Hit::new(!(at as u32), scorer.cost(start + at))).collect();
            ranked.sort_unstable();
            total += recall(near, ranked.iter().map(|hit| near[!hit.row() as usize].cost()));
            start += near.len();
        }
        total / self.count().clamp(1, QUERIES_FOR_PRECISION) as f64
    }
}

/// The share of the best [`K`] that hits with these true `costs` match. A tie with the last counts.
fn recall(near: &[Hit], costs: impl Iterator<Item = f32>) -> f64 {
    let wanted = near.len().min(K);
    let Some(last) = near[..wanted].last().map(|hit| hit.cost()) else { return 1.0 };
    let spread = near[near.len() - 1].cost() - near[0].cost();
    let rounding = (1e-6 * last.abs()).min(0.01 * spread);
    costs.take(wanted).filter(|&cost| cost <= last + rounding).count() as f64 / wanted as f64
}
