//! Searching an index: by one field, or by a tree of queries over several.

mod field;
mod fusion;
pub(crate) mod hits;
mod rerank;
mod settings;
mod shards;
mod stages;
mod text;
mod tree;
mod vectors;
mod within;

use anear_indexes::{PATIENCE, PRUNE};
use anear_vectors::{Hit, Job, ensure};
use smallvec::SmallVec;

use self::field::FieldSearch;
pub use self::fusion::{Fuse, Fusion};
pub use self::shards::{Shards, WordCounts, search_shards};
use self::stages::{Leaf, Stages};
use self::tree::{Asked, Node};
pub use self::tree::{MAX_STAGES, Near, QueryTree, Rerank, Scoring};
use crate::filter::selection::Selection;
use crate::index::snapshot::Snapshot;
use crate::schema::definition::FieldView;
use crate::{Hits, Index, Input, Query, Result, SearchOptions};

/// As `k`, asks for every row that reaches [`min_score`](SearchOptions::min_score).
pub const ALL: usize = usize::MAX;

/// What a search of one query did on its way.
#[derive(Default)]
pub(crate) struct Trace {
    /// How many codes of rows it scored.
    pub scored: usize,
    /// What it asked of the disk.
    pub reads: anear_vectors::disk::Reads,
    /// The candidates that each stage but the last passed on.
    pub passed: Vec<Vec<crate::Id>>,
}

/// Something for each query, or for each segment.
type Each<T> = SmallVec<[T; 1]>;

impl Index {
    /// The `k` nearest rows to `query`, or all that match if there are fewer. Under `ip` and `cosine`, sparse rows and
    /// texts that score 0, as those with no term in common do, are left out. So are rows with no tokens.
    pub fn search<'a>(&self, query: impl Into<Query<'a>>, k: usize, options: &SearchOptions) -> Result<Hits> {
        self.search_one(query.into(), k, options)
    }

    /// What [`search`](Self::search) gives for each of `queries`, found in parallel. The hits of queries for several
    /// [fields](Input::Fields) are fused by rank.
    pub fn search_batch<'a>(
        &self,
        queries: impl Into<Input<'a>>,
        k: usize,
        options: &SearchOptions,
    ) -> Result<Vec<Hits>> {
        self.search_tree(QueryTree::of(queries.into()), k, options)
    }

    /// The best `k` rows by a `tree`, for each of its queries. The `options` hold at every stage, but for
    /// [`min_score`](SearchOptions::min_score), which is for the last.
    ///
    /// ```
    /// use anear::{BuildOptions, Fuse, Input, Near, SearchOptions, Vectors};
    ///
    /// let (vectors, texts) = (Vectors::new(&[1.0, 0.0, 0.6, 0.8, 0.0, 1.0], 2)?, ["fig", "red fig", "red"]);
    /// let fields = [("vector", vectors.into()), ("text", (&texts).into())];
    /// let index = anear::build(Input::Fields(&fields), &BuildOptions::new())?;
    ///
    /// let (dense, words) = (Near::new("vector", &[1.0, 0.1]), Near::new("text", "red"));
    /// let fused = index.search_tree(Fuse::new([dense.top(2), words.top(2)]), 1, &SearchOptions::new())?;
    /// let reranked = index.search_tree(words.top(2).rerank(dense), 1, &SearchOptions::new())?;
    /// assert!(fused[0].ids[0] == 1 && reranked[0].ids[0] == 1);
    /// # Ok::<(), anear::Error>(())
    /// ```
    pub fn search_tree<'a>(
        &self,
        tree: impl Into<QueryTree<'a>>,
        k: usize,
        options: &SearchOptions,
    ) -> Result<Vec<Hits>> {
        let (snapshot, job) = (self.snapshot.load_full(), options.job(k)?);
        Search::new(&snapshot, options, &job)?.tree(&tree.into(), k)
    }

    fn search_one(&self, query: Query, k: usize, options: &SearchOptions) -> Result<Hits> {
        let (snapshot, job) = (self.snapshot.load(), options.job(k)?);
        let (field, search) = (snapshot.named(None)?, Search::new(&snapshot, options, &job)?);
        settings::check(&[field], &[], options)?;
        Ok(FieldSearch::one(&search, field, query)?.hits(k)?.swap_remove(0))
    }
}

/// A hit on a row of the segment with this number. They sort by cost, and then by age.
#[derive(Clone, Copy)]
struct Ranked(u32, Hit);

impl Ranked {
    /// The row, as a number that no other has.
    fn key(self) -> u64 {
        u64::from(self.0) << 32 | u64::from(self.1.row())
    }

    /// Once a field's search is over, a cost is the negated score.
    fn score(self) -> f32 {
        0.0 - self.1.cost()
    }

    fn scoring(self, score: f32) -> Self {
        Self(self.0, Hit::new(self.1.row(), -score))
    }
}

/// One call's search of one snapshot.
struct Search<'a> {
    snapshot: &'a Snapshot,
    /// One for each segment.
    selections: Each<Selection>,
    options: &'a SearchOptions<'a>,
    job: &'a Job<'a>,
}

impl<'a> Search<'a> {
    fn new(snapshot: &'a Snapshot, options: &'a SearchOptions, job: &'a Job) -> Result<Self> {
        options.allow.zip(snapshot.id_kind).map_or(Ok(()), |(allow, kind)| allow.check(kind))?;
        options
            .filter
            .filter(|_| snapshot.segments.is_empty())
            .map_or(Ok(()), |filter| Selection::check(filter, &snapshot.schema))?;
        let select = |live| Selection::of(live, &snapshot.schema, options.filter, options.allow);
        Ok(Self {
            snapshot,
            selections: snapshot.segments.iter().map(select).collect::<Result<_>>()?,
            options,
            job,
        })
    }

    fn tree(&'a self, tree: &'a QueryTree<'a>, k: usize) -> Result<Vec<Hits>> {
        if let Node::Near(near) = &tree.node {
            let search = self.field(near)?;
            settings::check(&[search.field], &[], self.options)?;
            return search.hits(k).map(Each::into_vec);
        }
        let name = |field: FieldView| {
            field.name.as_ref().map_or("one stage".into(), |name| format!("the field {name:?}"))
        };
        let (mut searched, mut first) = (Vec::new(), None);
        let stages =
            Stages { options: self.options, job: self.job, describe: &|ranked| self.describe(ranked) };
        let root = stages.stage(tree, &mut |near, only_reranks| {
            let search = self.field(near)?;
            let (own, (first, count)) = (search.count, *first.get_or_insert((search.field, search.count)));
            ensure!(
                own == count,
                Invalid,
                "{} has {own} queries, but {} has {count}",
                name(search.field),
                name(first)
            );
            searched.extend(Some(search.field).filter(|_| !only_reranks));
            Ok(Box::new(search) as Box<dyn Leaf>)
        })?;
        settings::check(&searched, if root.reranks() { &[PRUNE, PATIENCE] } else { &[] }, self.options)?;
        stages.hits(&root, k)
    }

    fn field(&'a self, near: &Near<'a>) -> Result<FieldSearch<'a>> {
        let field = self.snapshot.named(near.field)?;
        match near.asked {
            Asked::One(query) => FieldSearch::one(self, field, query),
            Asked::Many(queries) => FieldSearch::many(self, field, queries),
        }
    }

    fn describe(&self, ranked: &[Ranked]) -> Hits {
        let segment = |ranked: &Ranked| &self.snapshot.segments[ranked.0 as usize].segment;
        let with_meta = if self.snapshot.schema.is_empty() { &[] } else { ranked };
        Hits {
            ids: ranked.iter().map(|ranked| segment(ranked).ids.get(ranked.1.row()).to_id()).collect(),
            scores: ranked.iter().map(|ranked| ranked.score()).collect(),
            records: with_meta.iter().map(|ranked| Some((&segment(ranked).meta, ranked.1.row()))).collect(),
        }
    }
}
