//! Test queries with their exact answers.

use anear_indexes::{Cascade, Found, Scope, Settings};
use anear_kernels::floats;
use anear_vectors::encode::Encoded;
use anear_vectors::multi::NO_TOKENS;
use anear_vectors::scan::{self, Unencoded, Wanted};
use anear_vectors::{Chosen, Hit, Job, OwnedRows, Row, Rows};
use rand::seq::SliceRandom;

use super::exam::Marks;
use super::form::Form;
use super::{DEEP_K, K};
use crate::{Kind, Metric, Result};

pub(crate) const MOST_PROBES: usize = 600;
/// Exact answers go this deep, so that [`K`] remain when a query's copies are set aside.
const DEPTH: usize = 4 * K;
/// Up to a third of the queries are measured for [`DEEP_K`] too: one for every so many rows, but at least so many.
const ROWS_PER_DEEP_QUERY: usize = 500;
const LEAST_DEEP_QUERIES: usize = 32;
/// A row is a copy of another at this share of the squared distance that is usual among neighbours.
const COPY_SHARE: f32 = 0.01;
const QUERIES_PER_FORM: usize = 300;
/// Each token of a query costs as much as a dense query does.
const MULTI_QUERIES: usize = 180;
const QUERIES_FOR_PRECISION: usize = 200;

/// How much measuring some rows are worth.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Thoroughness {
    Full,
    /// A later segment holds few of a query's neighbours.
    Later,
    /// Only the default search's work matters, and roughly.
    Trial,
}

pub(crate) struct Probes {
    metric: Metric,
    queries: OwnedRows,
    /// How many entries most of the queries stay within, or 0 if they are dense.
    pub entries: usize,
    /// See [`Form::is_typed`].
    pub is_typed: bool,
    /// See [`Thoroughness::Trial`].
    pub is_trial: bool,
    /// For a query that is a stored row, that row and its copies, which it would find too easily.
    hidden: Vec<Vec<u32>>,
    /// The nearest other rows, best first.
    near: Vec<Vec<Hit>>,
    /// Nearly every query is among its own copies, so they say nothing of how hard a walk must work.
    pub crowded: bool,
    /// How many neighbours are sought.
    pub k: usize,
    /// The same for more neighbours, if there are enough rows. It has the first of the queries.
    pub deep: Option<Box<Self>>,
    /// Which rows or sample queries were drawn.
    pub drawn: Vec<u32>,
}

impl Probes {
    /// One set of probes, or for rows that are not dense and have no sample queries one for each form.
    pub fn sets(
        rows: &dyn Rows,
        metric: Metric,
        sample_queries: Option<&dyn Rows>,
        thoroughness: Thoroughness,
        job: &Job,
    ) -> Result<Vec<Self>> {
        let (source, are_cut) =
            (sample_queries.unwrap_or(rows), rows.kind() != Kind::Dense && sample_queries.is_none());
        let most = if rows.kind() == Kind::Multi {
            MULTI_QUERIES
        } else if are_cut {
            QUERIES_PER_FORM
        } else {
            MOST_PROBES
        };
        let (mut drawn, mut random) = (
            source.sample(
                most / if thoroughness == Thoroughness::Full { 1 } else { 3 },
                &mut job.random("probes"),
            ),
            job.random("cuts"),
        );
        drawn.shuffle(&mut random);
        let has_deep = thoroughness != Thoroughness::Trial && rows.count() >= 10 * DEEP_K;
        let deep = if has_deep {
            (rows.count() / ROWS_PER_DEEP_QUERY).clamp(LEAST_DEEP_QUERIES, most / 3).min(drawn.len())
        } else {
            0
        };
        let whole: Vec<Row> = drawn.iter().map(|&row| source.row(row as usize)).collect();
        let forms = if are_cut { Form::all_for(&whole) } else { vec![Form::WHOLE] };
        let mut all = Vec::new();
        for form in &forms {
            all.extend(
                whole
                    .iter()
                    .enumerate()
                    .map(|(at, row)| form.query(row, metric, (at % 4 > 0).then_some(&mut random))),
            );
        }
        // Deep searches of tokens are dear, and the usual curve serves short queries well enough.
        let deep_of =
            |form: usize| if rows.kind() == Kind::Multi && form + 1 < forms.len() { 0 } else { deep };
        let all = OwnedRows::new(all, rows);
        let mut near = exact_answers(
            &Unencoded(rows, metric),
            &all,
            |query| query % whole.len() < deep_of(query / whole.len()),
            job,
        )?;
        let set = |(at, form): (usize, &Form)| {
            let queries = OwnedRows::new(all.iter().skip(at * whole.len()).take(whole.len()).cloned(), rows);
            let near = near.drain(..whole.len()).collect();
            let mut lengths: Vec<usize> =
                queries.iter().map(|query| query.view().parts()).filter(|&length| length > 0).collect();
            lengths.sort_unstable();
            let entries = lengths.get(lengths.len() * if are_cut { 5 } else { 8 } / 10).copied().unwrap_or(0);
            let probes = Self {
                metric,
                queries,
                entries,
                is_typed: form.is_typed,
                is_trial: thoroughness == Thoroughness::Trial,
                hidden: Vec::new(),
                near,
                crowded: false,
                k: K,
                deep: None,
                drawn: drawn.clone(),
            };
            let probes = if sample_queries.is_some() { probes } else { probes.without_copies(rows, &drawn) };
            let deep = probes.drawn.iter().take_while(|row| drawn[..deep_of(at)].contains(row)).count();
            probes.with_deep(deep)
        };
        Ok(forms.iter().enumerate().map(set).collect())
    }

    /// Makes a set of its own of the first `count` queries, whose answers go deeper.
    fn with_deep(mut self, count: usize) -> Self {
        let queries = OwnedRows::new(self.queries.iter().take(count).cloned(), &self.queries);
        let (hidden, near) = (self.hidden.iter().take(count).cloned().collect(), self.near[..count].to_vec());
        let deep = Self { queries, hidden, near, k: DEEP_K, deep: None, drawn: Vec::new(), ..self };
        self.near.iter_mut().for_each(|near| near.truncate(DEPTH));
        Self { deep: (count > 0).then(|| deep.into()), ..self }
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
            own_rows.iter().zip(self.queries.iter()).zip(&self.near).map(distances).collect();
        let farthest_of =
            |distances: &Vec<f32>| floats::largest_magnitude(&distances[..distances.len().min(DEPTH)]);
        let mut farthest: Vec<f32> = distances.iter().map(farthest_of).collect();
        farthest.sort_by(f32::total_cmp);
        let usual = farthest[farthest.len() * 9 / 10];

        let (mut kept, mut hidden, mut near, mut drawn) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (at, (hits, distances)) in self.near.iter().zip(&distances).enumerate() {
            let farthest = farthest_of(distances);
            let is_copy = |(hit, distance): &(&Hit, &f32)| {
                hit.row() == own_rows[at] || **distance < COPY_SHARE * farthest
            };
            let (copies, others): (Vec<_>, Vec<_>) = hits.iter().zip(distances).partition(is_copy);
            let in_crowd =
                farthest <= COPY_SHARE.powi(2) * usual || (copies.len() + K > DEPTH && hits.len() >= DEPTH);
            if !in_crowd
                && (self.queries.kind() == Kind::Dense
                    || !(others.is_empty() || self.queries.get(at).values.is_empty()))
            {
                let mut copies: Vec<u32> =
                    copies.iter().map(|(hit, _)| hit.row()).filter(|&row| row != own_rows[at]).collect();
                copies.push(own_rows[at]);
                kept.push(self.queries.get(at).clone());
                hidden.push(copies);
                drawn.push(own_rows[at]);
                near.push(others.iter().map(|(hit, _)| **hit).collect());
            }
        }
        if kept.len() * 20 < own_rows.len() {
            return Self { crowded: true, ..self };
        }
        Self { queries: OwnedRows::new(kept, rows), hidden, near, drawn, ..self }
    }

    pub fn count(&self) -> usize {
        self.near.len()
    }

    /// The remoteness and the centrality beyond which a dense query is unlike these. If a `percentile` is given, the probes
    /// that are more remote than that are too.
    pub fn familiar(&self, cascade: &Cascade, percentile: Option<usize>) -> Option<[f32; 2]> {
        let each = self.queries.iter().zip(&self.near).filter(|_| self.queries.kind() == Kind::Dense);
        let each =
            each.filter_map(|(query, near)| Some(cascade.strangeness(query.view(), near.first()?.cost())));
        let (mut remote, mut central): (Vec<f32>, Vec<f32>) =
            each.map(|each| (each.remoteness, each.centrality)).unzip();
        remote.sort_by(f32::total_cmp);
        central.sort_by(f32::total_cmp);
        let last = remote.len().checked_sub(1)?;
        let at = |percent: usize| remote[last * percent / 100];
        // A few outliers among the probes must not make every query look familiar, nor may the odd usual one look strange.
        let gap = (at(95) - at(50)).max(0.1 * at(50).abs());
        let beyond_all = at(100).min(at(95) + 4.0 * gap).max(at(95) + 1.5 * gap);
        Some([percentile.map_or(beyond_all, at), 0.7 * central[last * 99 / 100]])
            .filter(|limits| limits.iter().all(|limit| limit.is_finite()))
    }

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

    /// Searches for the `asked` queries.
    pub(super) fn search(
        &self,
        cascade: &Cascade,
        asked: &[u32],
        settings: &Settings,
        job: &Job,
    ) -> Result<Vec<Found>> {
        let hidden: Vec<_> = asked.iter().filter_map(|&at| self.hidden.get(at as usize)).cloned().collect();
        cascade.search_batch(
            &Chosen { source: &self.queries, rows: asked },
            settings,
            Scope { hidden: &hidden, ..Scope::default() },
            job,
        )
    }

    /// Each query's near rows, at the costs that the last stage of `cascade` gives them, and in that order.
    pub fn near_as_stored(&self, cascade: &Cascade, job: &Job) -> Result<Vec<Vec<Hit>>> {
        let rerank = |(): &mut (), (query, near): (&Row, &Vec<Hit>)| {
            cascade.rerank(query.view(), near.iter().map(|hit| hit.row()), near.len(), true)
        };
        job.map(self.queries.iter().zip(&self.near), || (), rerank)
    }

    /// Marks what was `found` for the `asked` queries by the original `rows`, as it is and had the search also found
    /// the [`near_as_stored`](Self::near_as_stored).
    pub(super) fn marks(
        &self,
        rows: &dyn Rows,
        asked: &[u32],
        found: &[Found],
        stored_near: &[Vec<Hit>],
        job: &Job,
    ) -> Result<Vec<Marks>> {
        job.map(asked.iter().zip(found), Row::default, |values, (&at, found)| {
            let (query, near) = (self.queries.get(at as usize).view(), &self.near[at as usize]);
            let mut true_cost = |hit: &Hit| {
                near.iter().find(|known| known.row() == hit.row()).map(|known| known.cost()).unwrap_or_else(
                    || {
                        rows.fetch(hit.row() as usize, values);
                        self.metric.between(query, values.view())
                    },
                )
            };
            let unfound = stored_near[at as usize]
                .iter()
                .filter(|near| found.hits.iter().all(|hit| hit.row() != near.row()));
            let mut all: Vec<Hit> = unfound.chain(&found.hits).copied().collect();
            all.sort_unstable();
            Ok([self.k, 1]
                .map(|k| [&found.hits, &all].map(|hits| recall(near, k, hits.iter().map(&mut true_cost)))))
        })
    }

    /// The recall of choosing among each query's near rows by the last stage of `cascade`.
    pub fn ceiling(&self, cascade: &Cascade, job: &Job) -> Result<f64> {
        let of_query = |(stored, near): (Vec<Hit>, &Vec<Hit>)| {
            recall(
                near,
                K,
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

/// Each query's nearest rows that can be hits, to the usual depth or a greater one.
fn exact_answers(
    rows: &Unencoded,
    queries: &OwnedRows,
    is_deep: impl Fn(usize) -> bool,
    job: &Job,
) -> Result<Vec<Vec<Hit>>> {
    let (mut all, zeros_are_hits) =
        (vec![Vec::new(); queries.count()], !rows.is_sparse() || rows.1 == Metric::L2);
    let (deep, usual): (Vec<u32>, _) =
        (0..queries.count() as u32).partition(|&query| is_deep(query as usize));
    for (part, (asked, depth)) in [(usual, DEPTH), (deep, DEPTH + DEEP_K - K)]
        .into_iter()
        .enumerate()
        .filter(|(_, (asked, _))| !asked.is_empty())
    {
        let found = scan::nearest(
            rows,
            &Chosen { source: queries, rows: &asked },
            Wanted::best(depth),
            &job.part(part..part + 1, 2),
        )?;
        for (query, mut hits) in asked.into_iter().zip(found) {
            hits.retain(|hit| hit.cost() != NO_TOKENS && (zeros_are_hits || hit.cost() != 0.0));
            all[query as usize] = hits;
        }
    }
    Ok(all)
}

/// The share of the best `k` that hits with these true `costs` match. A tie with the last counts.
fn recall(near: &[Hit], k: usize, costs: impl Iterator<Item = f32>) -> f64 {
    let wanted = near.len().min(k);
    let Some(last) = near[..wanted].last().map(|hit| hit.cost()) else { return 1.0 };
    let spread = near[near.len() - 1].cost() - near[0].cost();
    let rounding = (1e-6 * last.abs()).min(0.01 * spread);
    costs.take(wanted).filter(|&cost| cost <= last + rounding).count() as f64 / wanted as f64
}
