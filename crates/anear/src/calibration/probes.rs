//! Test queries with their exact answers.

use anear_indexes::{Cascade, Found, Scope, Settings};
use anear_kernels::floats;
use anear_vectors::encode::Encoded;
use anear_vectors::multi::NO_TOKENS;
use anear_vectors::scan::{self, Unencoded, Wanted};
use anear_vectors::{Hit, Job, Random, Row, Rows};
use rand::seq::IndexedRandom;

use super::K;
use crate::{Kind, Metric, Result};

pub(crate) const MOST_PROBES: usize = 600;
/// Exact answers go this deep, so that [`K`] remain when a query's copies are set aside.
const DEPTH: usize = 4 * K;
/// A row is a copy of another at this share of the squared distance that is usual among neighbours.
const COPY_SHARE: f32 = 0.01;
/// Sparse rows are cut to these many entries, as far as most rows have over a third as many.
const LENGTHS: [usize; 4] = [4, 16, 64, 256];
const QUERIES_PER_LENGTH: usize = 400;
/// Likewise for tokens, as far as most rows have nearly as many.
const MULTI_LENGTHS: [usize; 3] = [4, 16, 32];
/// Each token of a query costs as much as a dense query does.
const MULTI_QUERIES: usize = 250;
const QUERIES_FOR_PRECISION: usize = 200;

/// Copies of some rows.
struct Queries {
    rows: Vec<Row>,
    dimension: usize,
    kind: Kind,
}

impl Rows for Queries {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn dimension(&self) -> usize {
        self.dimension
    }

    fn kind(&self) -> Kind {
        self.kind
    }

    fn fetch(&self, row: usize, out: &mut Row) {
        out.set(self.rows[row].view());
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        self.spread(row, out);
    }
}

pub(crate) struct Probes {
    metric: Metric,
    queries: Queries,
    /// How many entries most of the queries stay within, or 0 if they are dense.
    pub entries: usize,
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
    /// One set of probes, or for rows that are not dense and have no sample queries one for each length. Each has `thrift`
    /// times fewer than usual.
    pub fn sets(
        rows: &dyn Rows,
        metric: Metric,
        sample_queries: Option<&dyn Rows>,
        thrift: usize,
        job: &Job,
    ) -> Result<Vec<Self>> {
        let (source, are_cut) =
            (sample_queries.unwrap_or(rows), rows.kind() != Kind::Dense && sample_queries.is_none());
        let drawn = source.sample(
            if rows.kind() == Kind::Multi {
                MULTI_QUERIES
            } else if are_cut {
                QUERIES_PER_LENGTH
            } else {
                MOST_PROBES
            } / thrift,
            &mut job.random("probes"),
        );
        let whole: Vec<Row> = drawn.iter().map(|&row| source.row(row as usize)).collect();
        let longer_than = |length: usize| whole.iter().filter(|row| row.view().parts() > length).count();
        let (usual, ninths) = if rows.is_sparse() { (&LENGTHS[..], 3) } else { (&MULTI_LENGTHS[..], 8) };
        let is_common =
            |&length: &usize| length == usual[0] || 2 * longer_than(length * ninths / 9) > longer_than(0);
        let lengths: Vec<usize> =
            if are_cut { usual.iter().copied().filter(is_common).collect() } else { vec![0] };
        let (mut all, mut random) = (Vec::new(), job.random("cuts"));
        for &length in &lengths {
            all.extend(
                whole
                    .iter()
                    .enumerate()
                    .map(|(at, row)| cut(row, length, metric, (at % 4 > 0).then_some(&mut random))),
            );
        }
        let held = |queries| Queries { rows: queries, dimension: rows.dimension(), kind: rows.kind() };
        let mut all = held(all);
        let mut near = scan::nearest(&Unencoded(rows, metric), &all, Wanted::best(DEPTH), job)?;
        if rows.is_sparse() && metric != Metric::L2 {
            near.iter_mut().for_each(|hits| hits.retain(|hit| hit.cost() != 0.0));
        }
        near.iter_mut().for_each(|hits| hits.retain(|hit| hit.cost() != NO_TOKENS));
        let set = |_| {
            let (queries, near): (Queries, _) =
                (held(all.rows.drain(..whole.len()).collect()), near.drain(..whole.len()).collect());
            let mut lengths: Vec<usize> =
                queries.rows.iter().map(|query| query.view().parts()).filter(|&length| length > 0).collect();
            lengths.sort_unstable();
            let entries = lengths.get(lengths.len() * if are_cut { 5 } else { 8 } / 10).copied().unwrap_or(0);
            let probes =
                Self { metric, queries, entries, hidden: Vec::new(), near, crowded: false, fidelity: 1.0 };
            if sample_queries.is_some() { probes } else { probes.without_copies(rows, &drawn) }
        };
        Ok(lengths.into_iter().map(set).collect())
    }

    /// Hides each query's own row and its copies, and drops the queries that lie within a crowd of copies, and
    /// others than dense ones that have nothing to find.
    fn without_copies(self, rows: &dyn Rows, own_rows: &[u32]) -> Self {
        let mut values = Row::default();
        let distances = |((&own, query), near): ((&u32, &Row), &Vec<Hit>)| -> Vec<f32> {
            let own = rows.row(own as usize);
            if own.token_size > 0 {
                // To a query, a row that scores like its own is as good as a copy.
                let cost = self.metric.between(query.view(), own.view());
                return near.iter().map(|hit| (hit.cost() - cost).abs()).collect();
            }
            near.iter()
                .map(|hit| {
                    rows.fetch(hit.row() as usize, &mut values);
                    own.view().squared_distance(values.view())
                })
                .collect()
        };
        let distances: Vec<Vec<f32>> =
            own_rows.iter().zip(&self.queries.rows).zip(&self.near).map(distances).collect();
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
            if !in_crowd
                && (self.queries.kind == Kind::Dense
                    || !(others.is_empty() || self.queries.rows[at].values.is_empty()))
            {
                let mut copies: Vec<u32> =
                    copies.iter().map(|(hit, _)| hit.row()).filter(|&row| row != own_rows[at]).collect();
                copies.push(own_rows[at]);
                kept.push(self.queries.rows[at].clone());
                hidden.push(copies);
                near.push(others.iter().map(|(hit, _)| **hit).collect());
            }
        }
        if kept.len() * 20 < own_rows.len() {
            return Self { crowded: true, ..self };
        }
        Self { queries: Queries { rows: kept, ..self.queries }, hidden, near, ..self }
    }

    pub fn count(&self) -> usize {
        self.near.len()
    }

    pub fn search(&self, cascade: &Cascade, settings: &Settings, job: &Job) -> Result<Vec<Found>> {
        cascade.search_batch(&self.queries, settings, Scope { hidden: &self.hidden, ..Scope::default() }, job)
    }

    /// Each query's near rows, at the costs that the last stage of `cascade` gives them.
    pub fn near_as_stored(&self, cascade: &Cascade, job: &Job) -> Result<Vec<Vec<Hit>>> {
        let stored = cascade.most_precise()?;
        job.map(
            self.queries.rows.iter().map(Row::view).zip(&self.near),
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
        let tasks = self.queries.rows.iter().map(Row::view).zip(&self.near).zip(found).zip(stored_near);
        job.map(tasks, Row::default, |values, (((query, near), found), stored_near)| {
            let mut true_cost = |hit: &Hit| {
                near.iter().find(|known| known.row() == hit.row()).map(|known| known.cost()).unwrap_or_else(
                    || {
                        rows.fetch(hit.row() as usize, values);
                        self.metric.between(query, values.view())
                    },
                )
            };
            let unfound =
                stored_near.iter().filter(|near| found.hits.iter().all(|hit| hit.row() != near.row()));
            let mut all: Vec<Hit> = unfound.chain(&found.hits).copied().collect();
            all.sort_unstable();
            Ok([&found.hits, &all].map(|hits| self.fidelity * recall(near, hits.iter().map(&mut true_cost))))
        })
    }

    /// The recall of choosing among each query's near rows by the last stage of `cascade`.
    pub fn ceiling(&self, cascade: &Cascade, job: &Job) -> Result<f64> {
        let of_query = |(mut stored, near): (Vec<Hit>, &Vec<Hit>)| {
            stored.sort_unstable();
            recall(
                near,
                stored
                    .iter()
                    .filter_map(|hit| near.iter().find(|known| known.row() == hit.row()))
                    .map(|known| known.cost()),
            )
        };
        let total: f64 = self.near_as_stored(cascade, job)?.into_iter().zip(&self.near).map(of_query).sum();
        Ok(if self.near.is_empty() { 1.0 } else { total / self.count() as f64 })
    }

    /// The near rows of some of the queries, one query's after another's.
    pub fn near_rows(&self) -> Vec<u32> {
        self.near.iter().take(QUERIES_FOR_PRECISION).flatten().map(|hit| hit.row()).collect()
    }

    /// The recall of choosing among each query's near rows by `encoded`, a copy of [`near_rows`](Self::near_rows).
    pub fn recall_among_near(&self, encoded: &Encoded) -> f64 {
        let (mut scorer, mut start, mut total) = (encoded.scorer(), 0, 0.0);
        for (query, near) in
            self.queries.rows.iter().map(Row::view).zip(&self.near).take(QUERIES_FOR_PRECISION)
        {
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

/// A query made of `row`. If a `length` is given, that many entries stay: the heaviest, as a model would choose,
/// or `random` ones, as people type common words too. Of tokens the first stay, or random ones.
fn cut(row: &Row, length: usize, metric: Metric, random: Option<&mut Random>) -> Row {
    let mut query = row.clone();
    if length > 0 && row.token_size > 0 {
        let tokens: Vec<&[f32]> = row.view().tokens().collect();
        query.values = match random {
            Some(random) => tokens.sample(random, length).copied().collect::<Vec<_>>().concat(),
            None => tokens[..length.min(tokens.len())].concat(),
        };
    } else if length > 0 {
        if let Some(random) = random {
            let kept: Vec<u32> = row.terms.sample(random, length).copied().collect();
            query.retain(|term, _| kept.contains(&term));
        }
        query.keep_heaviest(|_| length);
        let norm = if metric == Metric::Cosine { query.view().squared_length().sqrt() } else { 1.0 };
        query.values.iter_mut().for_each(|value| *value /= norm);
    }
    query
}

/// The share of the best [`K`] that hits with these true `costs` match. A tie with the last counts.
fn recall(near: &[Hit], costs: impl Iterator<Item = f32>) -> f64 {
    let wanted = near.len().min(K);
    let Some(last) = near[..wanted].last().map(|hit| hit.cost()) else { return 1.0 };
    let spread = near[near.len() - 1].cost() - near[0].cost();
    let rounding = (1e-6 * last.abs()).min(0.01 * spread);
    costs.take(wanted).filter(|&cost| cost <= last + rounding).count() as f64 / wanted as f64
}
