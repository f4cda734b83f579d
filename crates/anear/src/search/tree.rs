//! Queries as users put them together.

use crate::{Fuse, Hits, Input, Query, Result};

/// The most stages that a [`QueryTree`] may have.
pub const MAX_STAGES: usize = 1024;

/// A search of one field, as a stage of a [`QueryTree`].
#[derive(Clone, Copy, Debug)]
pub struct Near<'a> {
    pub(super) field: Option<&'a str>,
    pub(super) asked: Asked<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Asked<'a> {
    One(Query<'a>),
    Many(Input<'a>),
}

impl<'a> Near<'a> {
    /// One `query`. The `field` may be `None` if the index has only one.
    pub fn new(field: impl Into<Option<&'a str>>, query: impl Into<Query<'a>>) -> Self {
        Self { field: field.into(), asked: Asked::One(query.into()) }
    }

    /// A batch of `queries`. Every stage of a tree must have equally many.
    pub fn each(field: impl Into<Option<&'a str>>, queries: impl Into<Input<'a>>) -> Self {
        Self { field: field.into(), asked: Asked::Many(queries.into()) }
    }
}

/// Gives a score, larger being better, to each of the hits of the query with this number. It is called on the
/// searching thread. An error of the caller's own goes in [`Error::Caller`](crate::Error::Caller).
pub type Scoring<'a> = &'a (dyn Fn(usize, &Hits) -> Result<Vec<f64>> + Sync);

/// How to score again what a stage has found.
#[derive(Clone, Copy)]
pub struct Rerank<'a> {
    pub(super) by: By<Near<'a>, Scoring<'a>>,
    pub(super) prune: Option<f64>,
    pub(super) patience: Option<f64>,
}

#[derive(Clone, Copy)]
pub(super) enum By<N, S> {
    Field(N),
    Caller(S),
}

impl<'a> From<Near<'a>> for Rerank<'a> {
    fn from(near: Near<'a>) -> Self {
        Self { by: By::Field(near), prune: None, patience: None }
    }
}

impl<'a> Rerank<'a> {
    /// By the caller's function.
    pub fn by(scoring: Scoring<'a>) -> Self {
        Self { by: By::Caller(scoring), prune: None, patience: None }
    }

    /// First drops the rows that are worse than the `k`-th by more than this `share` of its score.
    #[must_use]
    pub fn prune(self, share: impl Into<Option<f64>>) -> Self {
        Self { prune: share.into(), ..self }
    }

    /// Takes the rows in order, and stops after so many `misses` of the best `k` in a row.
    #[must_use]
    pub fn patience(self, misses: impl Into<Option<usize>>) -> Self {
        Self { patience: misses.into().map(|misses| misses as f64), ..self }
    }
}

/// Searches of fields, cut, reranked and fused. See [`Index::search_tree`](crate::Index::search_tree).
///
/// A search that feeds another stage gives its [`top`](Self::top), or without one 100 rows or `k` if that is more.
/// Other stages pass on all that they have.
#[derive(Clone)]
pub struct QueryTree<'a> {
    pub(super) node: Node<'a>,
    pub(super) stages: usize,
}

#[derive(Clone)]
pub(super) enum Node<'a> {
    Near(Near<'a>),
    Top(Box<QueryTree<'a>>, usize),
    Rerank(Box<QueryTree<'a>>, Rerank<'a>),
    Fuse(Fuse<'a>),
}

impl<'a> From<Near<'a>> for QueryTree<'a> {
    fn from(near: Near<'a>) -> Self {
        Self { node: Node::Near(near), stages: 1 }
    }
}

impl<'a> From<Fuse<'a>> for QueryTree<'a> {
    fn from(fuse: Fuse<'a>) -> Self {
        Self { stages: 1 + fuse.trees.iter().map(|tree| tree.stages).sum::<usize>(), node: Node::Fuse(fuse) }
    }
}

impl<'a> QueryTree<'a> {
    /// A search for `queries`, or the fusion of one for each of their fields.
    pub(crate) fn of(queries: Input<'a>) -> Self {
        match queries {
            Input::Fields(&[(name, queries)]) => Near::each(name, queries).into(),
            Input::Fields(fields) => {
                Fuse::new(fields.iter().map(|&(name, queries)| Near::each(name, queries))).into()
            }
            _ => Near::each(None, queries).into(),
        }
    }
}

macro_rules! stages {
    ($($type:ident),+) => {$(
        impl<'a> $type<'a> {
            /// Only its best `count` rows.
            #[must_use]
            pub fn top(self, count: usize) -> QueryTree<'a> {
                let tree = QueryTree::from(self);
                QueryTree { stages: tree.stages + 1, node: Node::Top(tree.into(), count) }
            }

            /// Its rows in the order of new scores. Rows that tie keep their order.
            #[must_use]
            pub fn rerank(self, by: impl Into<Rerank<'a>>) -> QueryTree<'a> {
                let tree = QueryTree::from(self);
                QueryTree { stages: tree.stages + 1, node: Node::Rerank(tree.into(), by.into()) }
            }
        }
    )+};
}

stages!(Near, Fuse, QueryTree);
