//! Searching a collection that is spread over several indexes, as if it were one.

use std::collections::{BTreeMap, HashMap};

use anear_vectors::Hit;

use super::field::{FieldSearch, Queries};
use super::{Fuse, Fusion, QueryTree, Ranked, Search};
use crate::{Hits, Index, Input, Result, SearchOptions};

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

impl Index {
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

    /// The best `k` of one query's `rankings`, as a [`Fuse`] with these settings would give them.
    pub fn fuse(
        rankings: &[&Self],
        method: Fusion,
        weights: Option<&[f64]>,
        constant: Option<f64>,
        k: usize,
    ) -> Result<Self> {
        let fuse = Fuse::new(None::<QueryTree>).method(method).weights(weights).constant(constant);
        fuse.check(rankings.len())?;
        // A row is known by the first place that has it.
        let (mut places, mut known) = (HashMap::new(), Vec::<Vec<Ranked>>::new());
        for (part, hits) in (0..).zip(rankings) {
            let first = |(id, own): (_, Ranked)| places.entry(id).or_insert(own).scoring(own.score());
            known.push(hits.ids.iter().zip(hits.ranked(part)).map(first).collect());
        }
        Ok(Self::picked(rankings, &fuse.fused(known.iter().map(Vec::as_slice), k)))
    }

    fn ranked(&self, part: u32) -> impl Iterator<Item = Ranked> {
        let scores = self.scores.iter().take(self.ids.len());
        (0..).zip(scores).map(move |(place, score)| Ranked(part, Hit::new(place, -score)))
    }

    fn picked(parts: &[&Self], ranked: &[Ranked]) -> Self {
        let places = || ranked.iter().map(|ranked| (parts[ranked.0 as usize], ranked.1.row() as usize));
        let mut records: Vec<_> =
            places().map(|(hits, at)| hits.records.get(at).cloned().flatten()).collect();
        records.truncate(records.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
        Self {
            ids: places().map(|(hits, at)| hits.ids[at].clone()).collect(),
            scores: ranked.iter().map(|ranked| ranked.score()).collect(),
            records,
        }
    }
}
