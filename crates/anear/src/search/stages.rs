//! Running a tree of queries, a stage at a time for the whole batch.

use anear_indexes::{PATIENCE, PRUNE};
use anear_vectors::{Hit, Job, Knobs, ensure};

use super::rerank::Reranking;
use super::tree::{By, Node};
use super::{Each, Fuse, MAX_STAGES, Near, QueryTree, Ranked};
use crate::{ALL, Hits, Result, SearchOptions};

/// A search that feeds another stage finds at least this many rows, unless it is told how many.
const USUAL_DEPTH: usize = 100;

/// The queries of a [`Near`], ready to be answered by one index or by shards.
pub(super) trait Leaf: Sync {
    /// Each query's best `k`, with their scores.
    fn best(&self, k: usize) -> Result<Each<Vec<Ranked>>>;

    /// Hears of all `candidates` that it may be asked to score, for each query.
    fn expect(&self, _candidates: &[Vec<Ranked>]) -> Result<()> {
        Ok(())
    }

    /// The negated scores of at least the best `k` of one query's `candidates`, by their places among those.
    fn scores(&self, query: usize, candidates: &[Ranked], k: usize) -> Result<Vec<Hit>>;
}

/// Makes the leaf for each [`Near`] of a tree in turn. The flag is set if it only reranks.
pub(super) type Leaves<'l, 'a> = &'l mut dyn FnMut(&Near<'a>, bool) -> Result<Box<dyn Leaf + 'a>>;

/// What all stages of a tree share.
#[derive(Clone, Copy)]
pub(super) struct Stages<'a> {
    pub options: &'a SearchOptions<'a>,
    pub job: &'a Job<'a>,
    pub describe: &'a (dyn Fn(&[Ranked]) -> Hits + Sync),
}

/// A tree that passed the checks.
pub(super) enum Stage<'a> {
    Near(Box<dyn Leaf + 'a>),
    Top(Box<Stage<'a>>, usize),
    Rerank(Box<Stage<'a>>, Reranking<'a>),
    Fuse(Vec<Stage<'a>>, &'a Fuse<'a>),
}

impl Stage<'_> {
    pub fn reranks(&self) -> bool {
        match self {
            Self::Near(_) => false,
            Self::Top(stage, _) => stage.reranks(),
            Self::Rerank(..) => true,
            Self::Fuse(stages, _) => stages.iter().any(Self::reranks),
        }
    }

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

impl<'a> Stages<'a> {
    /// Each query's best `k` by the `root` of a tree.
    pub fn hits(&self, root: &Stage, k: usize) -> Result<Vec<Hits>> {
        let within = |ranked: &Ranked| self.options.min_score.is_none_or(|least| ranked.score() >= least);
        ensure!(
            k != ALL || root.is_bounded(),
            Invalid,
            "a search for all that reach min_score needs a top on each stage that feeds another"
        );
        let all = self.run(root, Some(k).filter(|&k| k != ALL), if k == ALL { USUAL_DEPTH } else { k })?;
        Ok(all.iter().map(|ranked| (self.describe)(&ranked[..ranked.partition_point(within)])).collect())
    }

    pub fn stage(&self, tree: &'a QueryTree<'a>, leaves: Leaves<'_, 'a>) -> Result<Stage<'a>> {
        ensure!(tree.stages <= MAX_STAGES, Invalid, "a query may have at most {MAX_STAGES} stages");
        Ok(match &tree.node {
            Node::Near(near) => Stage::Near(leaves(near, false)?),
            Node::Top(tree, count) => {
                ensure!(*count > 0, Invalid, "top must be at least 1");
                Stage::Top(self.stage(tree, leaves)?.into(), *count)
            }
            Node::Rerank(tree, rerank) => {
                let (source, knobs) = (self.stage(tree, leaves)?, Knobs(&self.options.settings));
                let by = match &rerank.by {
                    By::Field(near) => By::Field(leaves(near, true)?),
                    By::Caller(scoring) => By::Caller(*scoring),
                };
                rerank.prune.map_or(Ok(()), |share| PRUNE.check(share))?;
                rerank.patience.map_or(Ok(()), |misses| PATIENCE.check(misses))?;
                let (prune, patience) =
                    (rerank.prune.or(knobs.get(PRUNE)), rerank.patience.or(knobs.get(PATIENCE)));
                Stage::Rerank(source.into(), Reranking { stages: *self, by, prune, patience })
            }
            Node::Fuse(fuse) => {
                fuse.check(fuse.trees.len())?;
                Stage::Fuse(
                    fuse.trees.iter().map(|tree| self.stage(tree, leaves)).collect::<Result<_>>()?,
                    fuse,
                )
            }
        })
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
                let count = rankings[0].len();
                ensure!(
                    rankings.iter().all(|all| all.len() == count),
                    Invalid,
                    "every stage must have equally many queries"
                );
                let fused = |(): &mut (), query: usize| {
                    Ok(fuse.fused(rankings.iter().map(|all| &all[query][..]), keep.unwrap_or(ALL)))
                };
                self.job.map(0..count, || (), fused)?.into()
            }
        };
        all.iter_mut().for_each(|ranked| ranked.truncate(keep.unwrap_or(ALL)));
        Ok(all)
    }
}
