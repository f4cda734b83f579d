//! Running a tree of queries, a stage at a time for the whole batch.

use anear_indexes::{PATIENCE, PRUNE};
use anear_vectors::{Knobs, ensure};

use super::field::FieldSearch;
use super::rerank::Reranking;
use super::tree::{Asked, By, Node};
use super::{Each, Fuse, MAX_STAGES, Near, QueryTree, Ranked, Search, settings};
use crate::definition::FieldView;
use crate::{ALL, Hits, Result};

/// A search that feeds another stage finds at least this many rows, unless it is told how many.
pub const USUAL_DEPTH: usize = 100;

/// A tree that passed the checks.
enum Stage<'a> {
    Near(FieldSearch<'a>),
    Top(Box<Stage<'a>>, usize),
    Rerank(Box<Stage<'a>>, Reranking<'a>),
    Fuse(Vec<Stage<'a>>, &'a Fuse<'a>),
}

impl Stage<'_> {
    /// Whether the tree itself says how many rows it gives.
    fn is_bounded(&self) -> bool {
        match self {
            Self::Near(_) => false,
            Self::Top(..) => true,
            Self::Rerank(stage, _) => stage.is_bounded(),
            Self::Fuse(stages, _) => stages.iter().all(Self::is_bounded),
        }
    }
}

/// What a tree was found to have.
#[derive(Default)]
struct Survey<'a> {
    searched: Vec<FieldView<'a>>,
    reranks: bool,
    /// The first field that was asked, and its number of queries.
    first: Option<(FieldView<'a>, usize)>,
}

impl<'a> Search<'a> {
    pub(super) fn tree(&'a self, tree: &'a QueryTree<'a>, k: usize) -> Result<Vec<Hits>> {
        ensure!(tree.stages <= MAX_STAGES, Invalid, "a query may have at most {MAX_STAGES} stages");
        let mut survey = Survey::default();
        let root = self.stage(tree, &mut survey)?;
        settings::check(
            &survey.searched,
            if survey.reranks { &[PRUNE, PATIENCE] } else { &[] },
            self.options,
        )?;
        if let Stage::Near(search) = root {
            return search.hits(k).map(Each::into_vec);
        }
        let within = |ranked: &Ranked| self.options.min_score.is_none_or(|least| ranked.score() >= least);
        ensure!(
            k != ALL || root.is_bounded(),
            Invalid,
            "a search for all that reach min_score needs a top on each stage that feeds another"
        );
        let all = self.run(&root, Some(k).filter(|&k| k != ALL), if k == ALL { USUAL_DEPTH } else { k })?;
        Ok(all.iter().map(|ranked| self.describe(&ranked[..ranked.partition_point(within)])).collect())
    }

    fn stage(&'a self, tree: &'a QueryTree<'a>, survey: &mut Survey<'a>) -> Result<Stage<'a>> {
        Ok(match &tree.node {
            Node::Near(near) => {
                let search = self.field(near, survey)?;
                survey.searched.push(search.field);
                Stage::Near(search)
            }
            Node::Top(tree, count) => {
                ensure!(*count > 0, Invalid, "top must be at least 1");
                Stage::Top(self.stage(tree, survey)?.into(), *count)
            }
            Node::Rerank(tree, rerank) => {
                let (source, knobs) = (self.stage(tree, survey)?, Knobs(&self.options.settings));
                let by = match &rerank.by {
                    By::Field(near) => By::Field(self.field(near, survey)?),
                    By::Caller(scoring) => By::Caller(*scoring),
                };
                rerank.prune.map_or(Ok(()), |share| PRUNE.check(share))?;
                rerank.patience.map_or(Ok(()), |misses| PATIENCE.check(misses))?;
                survey.reranks = true;
                let (prune, patience) =
                    (rerank.prune.or(knobs.get(PRUNE)), rerank.patience.or(knobs.get(PATIENCE)));
                Stage::Rerank(source.into(), Reranking { search: self, by, prune, patience })
            }
            Node::Fuse(fuse) => {
                fuse.check(fuse.trees.len())?;
                Stage::Fuse(
                    fuse.trees.iter().map(|tree| self.stage(tree, survey)).collect::<Result<_>>()?,
                    fuse,
                )
            }
        })
    }

    fn field(&'a self, near: &Near<'a>, survey: &mut Survey<'a>) -> Result<FieldSearch<'a>> {
        let field = self.snapshot.named(near.field)?;
        let search = match near.asked {
            Asked::One(query) => FieldSearch::one(self, field, query)?,
            Asked::Many(queries) => FieldSearch::many(self, field, queries)?,
        };
        let (first, count) = *survey.first.get_or_insert((field, search.count));
        let name = |field: FieldView| {
            field.name.as_ref().map_or("one stage".into(), |name| format!("the field {name:?}"))
        };
        ensure!(
            search.count == count,
            Invalid,
            "{} has {} queries, but {} has {count}",
            name(field),
            search.count,
            name(first)
        );
        Ok(search)
    }

    /// Each query's rows, or the best so many to `keep`. The whole search is for `k`.
    fn run(&self, stage: &Stage, keep: Option<usize>, k: usize) -> Result<Each<Vec<Ranked>>> {
        let mut all = match stage {
            Stage::Near(search) => search.best(keep.unwrap_or(k.max(USUAL_DEPTH)))?,
            Stage::Top(stage, count) => self.run(stage, Some(*count), k)?,
            Stage::Rerank(stage, reranking) => reranking.all(self.run(stage, None, k)?, keep, k)?,
            Stage::Fuse(stages, fuse) => {
                let rankings =
                    stages.iter().map(|stage| self.run(stage, None, k)).collect::<Result<Vec<_>>>()?;
                let fused = |(): &mut (), query: usize| {
                    Ok(fuse.fused(rankings.iter().map(|all| &all[query][..]), keep.unwrap_or(ALL)))
                };
                self.job.map(0..rankings[0].len(), || (), fused)?.into()
            }
        };
        all.iter_mut().for_each(|ranked| ranked.truncate(keep.unwrap_or(ALL)));
        Ok(all)
    }
}
