//! Searching a collection that is spread over several indexes, as if it were one.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use anear_vectors::{Hit, ensure};

use super::field::{FieldSearch, Queries};
use super::stages::{Leaf, Stages};
use super::tree::Node;
use super::{ALL, Each, Near, QueryTree, Ranked, Search};
use crate::{Error, Hits, Id, Index, Input, Result, SearchOptions};

/// What BM25 needs to know of a collection to answer some queries. That of several indexes is the sum of theirs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WordCounts {
    /// How many rows there are.
    pub rows: usize,
    /// The sum of their lengths.
    pub words: f64,
    /// How many of them have each of the queries' terms.
    pub holders: BTreeMap<String, usize>,
}

/// Indexes that share no id. Each [`Near`] of a tree comes with its `number`, which counts them from 0 as they are written.
pub trait Shards: Sync {
    /// Each query's best `k` in all of them. See [`Hits::merge`].
    fn nearest(&self, number: usize, near: Near, k: usize) -> Result<Vec<Hits>>;

    /// For each query, the hits that all of them give as the [`scores`](Index::scores) of its `rows`.
    fn scores(&self, number: usize, near: Near, rows: Vec<Hits>) -> Result<Vec<Hits>>;
}

/// What [`Index::search_tree`] would give for one index of all rows of `shards`. Stages are cut, reranked and fused after the
/// merge. Of `options` it takes only those that are for a tree as a whole.
pub fn search_shards<'a>(
    shards: &dyn Shards,
    tree: impl Into<QueryTree<'a>>,
    k: usize,
    options: &SearchOptions,
) -> Result<Vec<Hits>> {
    let (tree, job, met, mut numbers) = (tree.into(), options.job(k)?.alone(), Mutex::default(), 0..);
    let stages = Stages { options, job: &job, describe: &|ranked| Met::of(&met).describe(ranked) };
    let root = stages.stage(&tree, &mut |&near, _| {
        Ok(Box::new(Spread {
            shards,
            number: numbers.next().unwrap_or(0),
            near,
            met: &met,
            scored: OnceLock::new(),
        }))
    })?;
    stages.hits(&root, k)
}

/// The rows that shards have returned. They are numbered as they come.
#[derive(Default)]
struct Met {
    numbers: HashMap<Id, u32>,
    rows: Hits,
}

impl Met {
    fn of(shared: &Mutex<Self>) -> MutexGuard<'_, Self> {
        shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn number(&mut self, hits: &Hits) -> Vec<Ranked> {
        let number = |ranked: Ranked| {
            let (at, next) = (ranked.1.row() as usize, self.rows.ids.len() as u32);
            let number = *self.numbers.entry(hits.ids[at].clone()).or_insert(next);
            if number == next {
                self.rows.ids.push(hits.ids[at].clone());
                self.rows.records.push(hits.records.get(at));
            }
            Ranked(0, Hit::new(number, ranked.1.cost()))
        };
        hits.ranked(0).map(number).collect()
    }

    fn describe(&self, ranked: &[Ranked]) -> Hits {
        Hits::picked(&[&self.rows], ranked)
    }
}

/// A [`Near`] over shards.
struct Spread<'a> {
    shards: &'a dyn Shards,
    number: usize,
    near: Near<'a>,
    met: &'a Mutex<Met>,
    /// For each query, its candidates' costs. One call to the shards fetches all.
    scored: OnceLock<Vec<HashMap<u64, f32>>>,
}

impl Leaf for Spread<'_> {
    fn best(&self, k: usize) -> Result<Each<Vec<Ranked>>> {
        let found = self.shards.nearest(self.number, self.near, k)?;
        Ok(found.iter().map(|hits| Met::of(self.met).number(hits)).collect())
    }

    fn expect(&self, candidates: &[Vec<Ranked>]) -> Result<()> {
        let rows = candidates.iter().map(|ranked| Met::of(self.met).describe(ranked)).collect();
        let costs = |hits| {
            Met::of(self.met).number(hits).iter().map(|ranked| (ranked.key(), ranked.1.cost())).collect()
        };
        _ = self.scored.set(self.shards.scores(self.number, self.near, rows)?.iter().map(costs).collect());
        Ok(())
    }

    fn scores(&self, query: usize, candidates: &[Ranked], _: usize) -> Result<Vec<Hit>> {
        let scored = |(place, ranked): (u32, &Ranked)| {
            Some(Hit::new(place, *self.scored.get()?.get(query)?.get(&ranked.key())?))
        };
        Ok((0..).zip(candidates).filter_map(scored).collect())
    }
}

impl Index {
    /// For each query of `near`, which is one [`Near`], those of its `rows` that this index has, as that reranks them.
    pub fn scores<'a>(
        &self,
        near: impl Into<QueryTree<'a>>,
        rows: &[Hits],
        options: &SearchOptions,
    ) -> Result<Vec<Hits>> {
        let Node::Near(near) = near.into().node else {
            return Err(Error::Invalid("only a Near scores rows".into()));
        };
        let (snapshot, job) = (self.snapshot.load_full(), options.job(1)?);
        let search = Search::new(&snapshot, options, &job)?;
        let field = search.field(&near)?;
        ensure!(field.count == rows.len(), Invalid, "every stage must have equally many queries");
        job.map(
            rows.iter().enumerate(),
            || (),
            |(), (query, rows)| {
                let mut own: Vec<Ranked> = rows
                    .ids
                    .iter()
                    .filter_map(|id| snapshot.find(id))
                    .map(|(segment, row)| Ranked(segment, Hit::new(row, 0.0)))
                    .collect();
                own.sort_unstable_by_key(|ranked| ranked.key());
                own.dedup_by_key(|ranked| ranked.key());
                let mut scored = field.scores(query, &own, ALL)?;
                scored.sort_unstable();
                Ok(search.describe(&Vec::from_iter(
                    scored.iter().map(|hit| own[hit.row() as usize].scoring(-hit.cost())),
                )))
            },
        )
    }

    /// This index's share of the [`word_counts`](SearchOptions::word_counts) for `queries`, if its `field` has texts.
    pub fn word_counts(&self, field: Option<&str>, queries: Input) -> Result<Option<WordCounts>> {
        let (snapshot, options) = (self.snapshot.load_full(), SearchOptions::new());
        let job = options.job(1)?;
        let search = Search::new(&snapshot, &options, &job)?;
        let search = FieldSearch::many(&search, snapshot.named(field)?, queries)?;
        let Queries::Text(words) = &search.queries else { return Ok(None) };
        Ok(Some(search.word_counts(words)))
    }
}

impl Hits {
    /// The best `k` of one query's hits in indexes that share no id. Of hits that tie, the smaller id comes first.
    pub fn merge(parts: &[&Self], k: usize) -> Self {
        let mut all: Vec<Ranked> = (0..).zip(parts).flat_map(|(part, hits)| hits.ranked(part)).collect();
        let id = |ranked: &Ranked| &parts[ranked.0 as usize].ids[ranked.1.row() as usize];
        all.sort_by(|a, b| a.1.cost().total_cmp(&b.1.cost()).then_with(|| id(a).cmp(id(b))));
        Self::picked(parts, &all[..k.min(all.len())])
    }

    fn ranked(&self, part: u32) -> impl Iterator<Item = Ranked> {
        let scores = self.scores.iter().take(self.ids.len());
        (0..).zip(scores).map(move |(place, score)| Ranked(part, Hit::new(place, -score)))
    }

    fn picked(parts: &[&Self], ranked: &[Ranked]) -> Self {
        let places = || ranked.iter().map(|ranked| (parts[ranked.0 as usize], ranked.1.row() as usize));
        Self {
            ids: places().map(|(hits, at)| hits.ids[at].clone()).collect(),
            scores: ranked.iter().map(|ranked| ranked.score()).collect(),
            records: places().map(|(hits, at)| hits.records.get(at)).collect(),
        }
    }
}
