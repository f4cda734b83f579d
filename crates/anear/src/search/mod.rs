//! Searching an index: each segment in turn, and the best of them all.

mod settings;
mod text;
mod vectors;

use std::borrow::Cow;

use anear_vectors::text::Words;
use anear_vectors::{Hit, Job, Rows, ensure};

use smallvec::{SmallVec, smallvec};

use crate::filter::selection::Selection;
use crate::snapshot::Snapshot;
use crate::space::Space;
use crate::{Hits, Index, Input, Kind, Metric, Query, Result, SearchOptions};

/// As `k`, asks for every row that reaches [`min_score`](SearchOptions::min_score).
pub const ALL: usize = usize::MAX;
/// A search by least score first asks for this many, and then for ever so many times more.
const FIRST_WITHIN: usize = 16;
const DEEPENING: usize = 6;

/// Something for each query, or for each segment.
type Each<T> = SmallVec<[T; 1]>;

impl Index {
    /// The `k` nearest rows to `query`, or all that match if there are fewer. Under `ip` and `cosine`, sparse rows and
    /// texts that score 0, as those with no term in common do, are left out.
    pub fn search<'a>(&self, query: impl Into<Query<'a>>, k: usize, options: &SearchOptions) -> Result<Hits> {
        self.search_one(query.into(), k, options)
    }

    /// What [`search`](Self::search) gives for each of `queries`, found in parallel.
    pub fn search_batch<'a>(
        &self,
        queries: impl Into<Input<'a>>,
        k: usize,
        options: &SearchOptions,
    ) -> Result<Vec<Hits>> {
        self.search_many(queries.into(), k, options)
    }

    fn search_one(&self, query: Query, k: usize, options: &SearchOptions) -> Result<Hits> {
        let (snapshot, job) = (self.snapshot.load(), options.job(k)?);
        let queries = match (query, &snapshot.space) {
            (Query::Dense(values), Space::Dense(..) | Space::Unknown(_)) => {
                Queries::One(snapshot.space.dense_query(values)?)
            }
            (Query::Dense([]), _) => return Ok(Hits::default()),
            _ => query.with_input(|input| {
                ensure!(input.count() == 1, Invalid, "one query was expected, not {}", input.count());
                Queries::owned(&snapshot, input, &job)
            })?,
        };
        Ok(Search::new(&snapshot, queries, options, &job)?.hits(&[0], k)?.swap_remove(0))
    }

    fn search_many(&self, input: Input, k: usize, options: &SearchOptions) -> Result<Vec<Hits>> {
        let (snapshot, job) = (self.snapshot.load_full(), options.job(k)?);
        let all: Vec<u32> = (0..input.count() as u32).collect();
        Search::new(&snapshot, Queries::new(&snapshot, input, &job)?, options, &job)?
            .hits(&all, k)
            .map(Each::into_vec)
    }
}

/// Queries that passed the checks.
enum Queries<'a> {
    /// A dense one. Single calls are short enough for each allocation to show.
    One(Cow<'a, [f32]>),
    Dense(Box<dyn Rows + 'a>),
    /// In the terms of each segment.
    Sparse(Vec<Box<dyn Rows>>),
    Text(Words),
}

impl<'a> Queries<'a> {
    fn new(snapshot: &Snapshot, input: Input<'a>, job: &Job) -> Result<Self> {
        let Input::Dense(vectors) = input else { return Queries::owned(snapshot, input, job) };
        snapshot.space.check(input, "query")?;
        Ok(Self::Dense(Box::new(vectors.checked(snapshot.space.metric(), "query", job)?)))
    }

    /// Sparse queries or texts, which borrow nothing from `input`.
    fn owned(snapshot: &Snapshot, input: Input, job: &Job) -> Result<Self> {
        snapshot.space.check(input, "query")?;
        Ok(match (input, &snapshot.space) {
            (Input::Text(texts), Space::Text(_, analyser)) => Self::Text(analyser.words(texts, job)?),
            (Input::Sparse(vectors), space) if snapshot.segments.is_empty() => {
                vectors.indexed(space.metric(), "query", job).map(|_| Self::Sparse(Vec::new()))?
            }
            (Input::Sparse(vectors), space) => {
                let numbered = |terms| {
                    Ok(Box::new(vectors.as_queries(terms, space.metric(), "query", job)?) as Box<dyn Rows>)
                };
                Self::Sparse(snapshot.vocabularies().map(numbered).collect::<Result<_>>()?)
            }
            _ => Self::Sparse(Vec::new()),
        })
    }
}

/// A hit on a row of the segment with this number. They sort by cost, and then by age.
#[derive(Clone, Copy)]
struct Near(u32, Hit);

/// One call's search of one snapshot.
struct Search<'a> {
    snapshot: &'a Snapshot,
    queries: Queries<'a>,
    /// One for each segment.
    selections: Each<Selection>,
    options: &'a SearchOptions<'a>,
    job: &'a Job<'a>,
}

impl<'a> Search<'a> {
    fn new(
        snapshot: &'a Snapshot,
        queries: Queries<'a>,
        options: &'a SearchOptions,
        job: &'a Job,
    ) -> Result<Self> {
        settings::check(snapshot, options)?;
        options.allow.zip(snapshot.id_kind).map_or(Ok(()), |(allow, kind)| allow.check(kind))?;
        options
            .filter
            .filter(|_| snapshot.segments.is_empty())
            .map_or(Ok(()), |filter| Selection::check(filter, &snapshot.schema))?;
        let select = |live| Selection::of(live, &snapshot.schema, options.filter, options.allow);
        Ok(Self {
            snapshot,
            queries,
            selections: snapshot.segments.iter().map(select).collect::<Result<_>>()?,
            options,
            job,
        })
    }

    /// The hits of the queries with the numbers in `served`, which count up from 0.
    fn hits(&self, served: &[u32], k: usize) -> Result<Each<Hits>> {
        let k = k.min(self.snapshot.len()).max(1);
        let Some(least) = self.options.min_score else {
            return Ok(self.nearest(served, k)?.iter().map(|near| self.describe(near)).collect());
        };
        let (mut all, mut open, mut depth): (Each<_>, _, _) =
            (smallvec![Hits::default(); served.len()], served.to_vec(), k.min(FIRST_WITHIN));
        while !open.is_empty() {
            let found = self.nearest(&open, depth)?;
            for (query, near) in std::mem::take(&mut open).into_iter().zip(found) {
                let within =
                    near.partition_point(|near| self.snapshot.space.metric().score(near.1.cost()) >= least);
                if within == depth && depth < k {
                    open.push(query)
                } else {
                    all[query as usize] = self.describe(&near[..within])
                }
            }
            depth = k.min(depth * DEEPENING);
        }
        Ok(all)
    }

    /// The best `k` for each of the `served` queries.
    fn nearest(&self, served: &[u32], k: usize) -> Result<Each<Vec<Near>>> {
        if let Queries::Text(words) = &self.queries {
            return self.nearest_texts(words, served, k).map(Each::from_vec);
        }
        let mut all: Each<_> = smallvec![Vec::new(); served.len()];
        for (number, selection) in self
            .selections
            .iter()
            .enumerate()
            .filter(|(_, selection)| !matches!(selection, Selection::Nothing))
        {
            let cutoffs: Each<f32> = all.iter().filter(|_| number > 0).map(|near| cutoff(near, k)).collect();
            let found = self.nearest_vectors(number, selection, served, (k, &cutoffs))?;
            all.iter_mut().zip(found).for_each(|(near, hits)| join(near, number, hits, k));
        }
        Ok(all)
    }

    fn describe(&self, near: &[Near]) -> Hits {
        let (space, has_meta) = (&self.snapshot.space, !self.snapshot.schema.is_empty());
        let keeps_zeros = space.kind() == Some(Kind::Dense) || space.metric() == Metric::L2;
        let mut hits = Hits {
            ids: Vec::with_capacity(near.len()),
            scores: Vec::with_capacity(near.len()),
            records: Vec::new(),
        };
        hits.records.reserve(if has_meta { near.len() } else { 0 });
        for &Near(number, hit) in near.iter().filter(|near| keeps_zeros || near.1.cost() != 0.0) {
            let segment = &self.snapshot.segments[number as usize].segment;
            hits.ids.push(segment.ids.get(hit.row()).to_id());
            hits.scores.push(space.metric().score(hit.cost()));
            hits.records.extend(has_meta.then(|| (segment.meta.clone(), hit.row())));
        }
        hits
    }
}

/// What a later segment's hit must cost at most to be among the best `k`.
fn cutoff(near: &[Near], k: usize) -> f32 {
    near.get(k - 1).map_or(f32::INFINITY, |last| last.1.cost())
}

/// Leaves in `near` the best `k` of those and of the sorted `hits` in the segment with this `number`.
fn join(near: &mut Vec<Near>, number: usize, hits: Vec<Hit>, k: usize) {
    let (known, cutoff) = (near.len(), cutoff(near, k));
    near.reserve(hits.len());
    near.extend(
        hits.into_iter().filter(|hit| known < k || hit.cost() < cutoff).map(|hit| Near(number as u32, hit)),
    );
    if known > 0 && near.len() > known {
        near.sort_by(|a, b| a.1.cost().total_cmp(&b.1.cost()));
        near.truncate(k);
    }
}
