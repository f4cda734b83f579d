//! Test queries with their exact answers.

use anear_indexes::Cascade;
use anear_kernels::floats;
use anear_vectors::multi::NO_TOKENS;
use anear_vectors::scan::{self, Unencoded, Wanted};
use anear_vectors::{Chosen, Hit, Job, OwnedRows, Row, Rows};
use rand::seq::SliceRandom;

use super::form::Form;
use super::{DEEP_K, K};
use crate::{Kind, Metric, Result};

pub(crate) const MOST_PROBES: usize = 600;
/// Few rows get down to half as many. The default search is then a little more cautious, and is fast anyway.
const ROWS_PER_PROBE: usize = 16;
/// Exact answers go this deep, so that [`K`] remain when a query's copies are set aside.
const DEPTH: usize = 4 * K;
/// Up to a third of the queries are measured for [`DEEP_K`] too: one for every so many rows, but at least so many.
const ROWS_PER_DEEP_QUERY: usize = 500;
const LEAST_DEEP_QUERIES: usize = 32;
/// A row is a copy of another at this share of the squared distance that is usual among neighbours.
const COPY_SHARE: f32 = 0.01;
/// Rows that differ by less than this share of their length, or scores that do, are in no order that 32-bit floats could keep.
const FLOAT_ERROR: f32 = 2e-7;
const QUERIES_PER_FORM: usize = 300;
/// Each token of a query costs as much as a dense query does.
const MULTI_QUERIES: usize = 180;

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
    pub(super) metric: Metric,
    pub(super) queries: OwnedRows,
    /// How many entries most of the queries stay within, or 0 if they are dense.
    pub entries: usize,
    /// See [`Form::is_typed`].
    pub is_typed: bool,
    /// See [`Thoroughness::Trial`].
    pub is_trial: bool,
    /// For a query that is a stored row, that row and its copies, which it would find too easily.
    pub(super) hidden: Vec<Vec<u32>>,
    /// The nearest other rows, best first.
    pub(super) near: Vec<Vec<Hit>>,
    /// Nearly every query is among its own copies, so they say nothing of how hard a walk must work.
    pub crowded: bool,
    /// How many neighbours are sought.
    pub k: usize,
    /// The same for more neighbours, if there are enough rows. It has the first of the queries.
    pub deep: Option<Box<Self>>,
    /// The dense queries that were dropped for lying in a crowd, which tell only how precisely rows must be stored.
    pub in_crowds: Option<Box<Self>>,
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
        let most = if sample_queries.is_some() {
            most
        } else {
            (rows.count() / ROWS_PER_PROBE).clamp(most / 2, most)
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
            (rows.count() / ROWS_PER_DEEP_QUERY).max(LEAST_DEEP_QUERIES).min(most / 3).min(drawn.len())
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
                in_crowds: None,
                drawn: drawn.clone(),
            };
            let probes =
                if sample_queries.is_some() { probes } else { probes.without_copies(rows, &drawn, job)? };
            let deep = probes.drawn.iter().take_while(|row| drawn[..deep_of(at)].contains(row)).count();
            Ok(probes.with_deep(deep))
        };
        forms.iter().enumerate().map(set).collect()
    }

    /// Makes a set of its own of the first `count` queries, whose answers go deeper.
    fn with_deep(mut self, count: usize) -> Self {
        let queries = OwnedRows::new(self.queries.iter().take(count).cloned(), &self.queries);
        let (hidden, near) = (self.hidden.iter().take(count).cloned().collect(), self.near[..count].to_vec());
        let deep =
            Self { queries, hidden, near, k: DEEP_K, deep: None, in_crowds: None, drawn: Vec::new(), ..self };
        self.near.iter_mut().for_each(|near| near.truncate(DEPTH));
        Self { deep: (count > 0).then(|| deep.into()), ..self }
    }

    /// Hides each query's own row and its copies, and drops the queries that lie within a crowd of copies, and
    /// others than dense ones that have nothing to find.
    fn without_copies(self, rows: &dyn Rows, own_rows: &[u32], job: &Job) -> Result<Self> {
        let distances = |values: &mut Row, ((&own, query), near): ((&u32, &Row), &Vec<Hit>)| {
            let own = rows.row(own as usize);
            if own.token_size > 0 {
                // To a query, a row that scores like its own is as good as a copy.
                let cost = self.metric.between(query.view(), own.view());
                return Ok(near.iter().map(|hit| (hit.cost() - cost).abs()).collect());
            }
            let distance = |hit: &Hit| {
                rows.fetch(hit.row() as usize, values);
                own.view().squared_distance(values.view())
            };
            Ok(near.iter().map(distance).collect())
        };
        let each = own_rows.iter().zip(self.queries.iter()).zip(&self.near);
        let distances: Vec<Vec<f32>> = job.muted().map(each, Row::default, distances)?;
        let farthest_of =
            |distances: &Vec<f32>| floats::largest_magnitude(&distances[..distances.len().min(DEPTH)]);
        let mut farthest: Vec<f32> = distances.iter().map(farthest_of).collect();
        farthest.sort_by(f32::total_cmp);
        let usual = farthest[farthest.len() * 9 / 10];

        let (mut kept, mut hidden, mut near, mut drawn) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut crowded, mut crowds) = (Vec::new(), Vec::new());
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
            } else if self.queries.kind() == Kind::Dense {
                let (query, hits) = (self.queries.get(at), &hits[..hits.len().min(DEPTH)]);
                let least = if self.metric == Metric::L2 { FLOAT_ERROR.powi(2) } else { FLOAT_ERROR };
                let spread = hits.get(K).zip(hits.last()).map_or(0.0, |(kth, last)| last.cost() - kth.cost());
                if spread > least * query.view().squared_length() {
                    crowded.push(query.clone());
                    crowds.push(hits.iter().copied().filter(|hit| hit.row() != own_rows[at]).collect());
                }
            }
        }
        if kept.len() * 20 < own_rows.len() {
            return Ok(Self { crowded: true, ..self });
        }
        let in_crowds = (!crowds.is_empty()).then(|| {
            let (queries, hidden, drawn) = (OwnedRows::new(crowded, rows), Vec::new(), Vec::new());
            Box::new(Self { queries, near: crowds, hidden, drawn, deep: None, in_crowds: None, ..self })
        });
        Ok(Self { queries: OwnedRows::new(kept, rows), hidden, near, in_crowds, drawn, ..self })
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
