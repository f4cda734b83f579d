//! `anear.Near`, `anear.Fuse`, and the stages that their methods make.

use std::sync::Arc;

use anear::{Error, Fusion, IdKind, Input, Kind, MAX_STAGES, Metric, QueryTree, Rerank};
use numpy::{PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::arguments::{Object, optional, refuse, required};
use crate::errors::{ArgumentError, raise};
use crate::hits::Hits;
use crate::input::{Given, Room};
use crate::output;
use crate::shards::Shards;

struct Asked {
    field: Option<String>,
    queries: Py<PyAny>,
}

enum By {
    Field(Arc<Asked>),
    Function(Py<PyAny>),
    /// One for each query.
    Functions(Vec<Py<PyAny>>),
}

enum Node {
    Near(Arc<Asked>),
    Top(Arc<Node>, usize),
    Rerank { source: Arc<Node>, by: By, prune: Option<f64>, patience: Option<usize> },
    Fuse { sources: Vec<Arc<Node>>, method: Fusion, weights: Option<Vec<f64>>, constant: Option<f64> },
}

/// A stage of a query over fields, for `Index.search`. It starts as a `Near` or a `Fuse`.
#[pyclass(frozen, subclass, module = "anear")]
pub(crate) struct Stage {
    node: Arc<Node>,
    stages: usize,
}

impl Stage {
    fn after(earlier: usize, node: Node) -> PyResult<Self> {
        if earlier >= MAX_STAGES {
            return Err(ArgumentError::new_err(format!("a query may have at most {MAX_STAGES} stages")));
        }
        Ok(Self { node: node.into(), stages: earlier + 1 })
    }
}

#[pymethods]
impl Stage {
    /// Only its best `count` rows.
    fn top(&self, count: &Object) -> PyResult<Self> {
        Self::after(self.stages, Node::Top(self.node.clone(), required("top", count)?))
    }

    /// Its rows, scored again by a `Near` or by a function from an array of ids to as many scores.
    ///
    /// A batch may have a list of functions, one for each query. `prune` first drops the rows that are worse than the
    /// k-th by more than that share of its score. `patience` stops after so many rows in turn have missed the best k.
    #[pyo3(signature = (by, *, prune=None, patience=None, **unknown), text_signature = "($self, by, *, prune=None, patience=None)")]
    fn rerank(
        &self,
        by: &Object,
        prune: Option<&Object>,
        patience: Option<&Object>,
        unknown: Option<&Bound<PyDict>>,
    ) -> PyResult<Self> {
        refuse("Stage.rerank", unknown)?;
        let functions =
            || by.extract::<Vec<Object>>().ok().filter(|all| all.iter().all(|each| each.is_callable()));
        let by = match by.cast::<Self>().ok().map(|stage| &*stage.get().node) {
            Some(Node::Near(asked)) => By::Field(asked.clone()),
            _ if by.is_callable() => By::Function(by.clone().unbind()),
            _ => By::Functions(
                functions()
                    .ok_or_else(|| {
                        ArgumentError::new_err(format!(
                            "rerank takes a Near, a function or a list of functions, not {}",
                            by.get_type()
                        ))
                    })?
                    .into_iter()
                    .map(Bound::unbind)
                    .collect(),
            ),
        };
        let (prune, patience) = (optional("prune", prune)?, optional("patience", patience)?);
        Self::after(self.stages, Node::Rerank { source: self.node.clone(), by, prune, patience })
    }

    /// The best `k` that reach `min_score` in some shards. `nearest(field, queries, k)` gives the hits of all for a `Near`, and
    /// `scores(field, queries, hits)` what they rerank those by.
    fn _gather(
        &self,
        py: Python,
        nearest: Py<PyAny>,
        scores: Py<PyAny>,
        k: usize,
        min_score: Option<f32>,
    ) -> PyResult<Hits> {
        let mut leaves = Default::default();
        self.node.leaves(&mut leaves);
        let (asked, functions) = leaves;
        let queries = asked.iter().map(|asked| (asked.field.as_deref(), &asked.queries)).collect();
        let scored_by =
            self.node.scored_by().and_then(|last| asked.iter().position(|asked| std::ptr::eq(*asked, last)));
        let shards = Shards::new(queries, nearest, scores);
        // The shards go by a query's number, so the tree needs none of their values.
        let nears = vec![anear::Near::new(None, ""); asked.len()];
        let options = anear::SearchOptions::new().min_score(min_score);
        let found = self.with_leaves(&nears, &functions, |tree| {
            anear::search_shards(&shards, tree, k, &options).map_err(raise)
        })?;
        shards.described(py, found, k, scored_by)
    }

    fn __repr__(&self) -> String {
        self.node.outline()
    }
}

/// A search of one `field` for one query, or for a batch. The field may be None if the index has only one.
#[pyclass(frozen, extends = Stage, module = "anear")]
pub(crate) struct Near;

#[pymethods]
impl Near {
    #[new]
    fn new(field: &Object, queries: Py<PyAny>) -> PyResult<PyClassInitializer<Self>> {
        let field = optional("field", Some(field).filter(|field| !field.is_none()))?;
        Ok(PyClassInitializer::from(Stage::after(0, Node::Near(Asked { field, queries }.into()))?)
            .add_subclass(Self))
    }
}

/// All rows of several stages in one ranking, by the weighted sum of what each gives a row.
///
/// Under "rrf" that is 1 / (constant + rank), where the constant is 60 by default. Under "minmax" it is the score,
/// scaled to lie from 0 to 1 within the stage, and under "sum" the score as it is.
#[pyclass(frozen, extends = Stage, module = "anear")]
pub(crate) struct Fuse;

#[pymethods]
impl Fuse {
    #[new]
    #[pyo3(signature = (*stages, method=None, weights=None, constant=None, **unknown), text_signature = "(*stages, method='rrf', weights=None, constant=None)")]
    fn new(
        stages: &Bound<PyTuple>,
        method: Option<&Object>,
        weights: Option<&Object>,
        constant: Option<&Object>,
        unknown: Option<&Bound<PyDict>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        refuse("Fuse", unknown)?;
        let stages: Vec<Bound<Stage>> = stages.extract().map_err(|_| {
            ArgumentError::new_err(
                "Fuse takes stages such as Near(field, query), each as an argument of its own",
            )
        })?;
        let node = Node::Fuse {
            sources: stages.iter().map(|stage| stage.get().node.clone()).collect(),
            method: optional::<String>("method", method)?
                .map_or(Ok(Fusion::Rrf), |name| name.parse())
                .map_err(raise)?,
            weights: optional("weights", weights)?,
            constant: optional("constant", constant)?,
        };
        let earlier = stages.iter().map(|stage| stage.get().stages).sum();
        Ok(PyClassInitializer::from(Stage::after(earlier, node)?).add_subclass(Self))
    }
}

impl Node {
    fn outline(&self) -> String {
        let near = |asked: &Asked| {
            format!("Near({}, ...)", asked.field.as_ref().map_or("None".into(), |name| format!("{name:?}")))
        };
        match self {
            Self::Near(asked) => near(asked),
            Self::Top(source, count) => format!("{}.top({count})", source.outline()),
            Self::Rerank { source, by: By::Field(asked), .. } => {
                format!("{}.rerank({})", source.outline(), near(asked))
            }
            Self::Rerank { source, .. } => format!("{}.rerank(...)", source.outline()),
            Self::Fuse { sources, .. } => format!(
                "Fuse({})",
                sources.iter().map(|source| source.outline()).collect::<Vec<_>>().join(", ")
            ),
        }
    }

    /// Lists the queries and the functions, in the order in which [`tree`](Self::tree) takes them.
    fn leaves<'a>(&'a self, leaves: &mut (Vec<&'a Asked>, Vec<&'a By>)) {
        match self {
            Self::Near(asked) => leaves.0.push(asked),
            Self::Top(source, _) => source.leaves(leaves),
            Self::Rerank { source, by, .. } => {
                source.leaves(leaves);
                if let By::Field(asked) = by { leaves.0.push(asked) } else { leaves.1.push(by) }
            }
            Self::Fuse { sources, .. } => sources.iter().for_each(|source| source.leaves(leaves)),
        }
    }

    fn tree<'a>(
        &'a self,
        nears: &mut std::slice::Iter<anear::Near<'a>>,
        reranks: &mut std::slice::Iter<Rerank<'a>>,
    ) -> Option<QueryTree<'a>> {
        Some(match self {
            Self::Near(_) => (*nears.next()?).into(),
            Self::Top(source, count) => source.tree(nears, reranks)?.top(*count),
            Self::Rerank { source, by, prune, patience } => {
                let source = source.tree(nears, reranks)?;
                let by = if let By::Field(_) = by { (*nears.next()?).into() } else { *reranks.next()? };
                source.rerank(by.prune(*prune).patience(*patience))
            }
            Self::Fuse { sources, method, weights, constant } => {
                let sources =
                    sources.iter().map(|source| source.tree(nears, reranks)).collect::<Option<Vec<_>>>()?;
                anear::Fuse::new(sources)
                    .method(*method)
                    .weights(weights.as_deref())
                    .constant(*constant)
                    .into()
            }
        })
    }

    /// The query whose scores it has, if they are those of one.
    fn scored_by(&self) -> Option<&Asked> {
        match self {
            Self::Near(asked) | Self::Rerank { by: By::Field(asked), .. } => Some(asked),
            Self::Top(source, _) => source.scored_by(),
            _ => None,
        }
    }
}

impl By {
    fn scores(&self, query: usize, hits: &anear::Hits) -> PyResult<Vec<f64>> {
        Python::attach(|py| {
            let function = match self {
                Self::Functions(each) => each.get(query).ok_or_else(|| {
                    ArgumentError::new_err("rerank needs one function, or one for each query")
                })?,
                Self::Function(function) => function,
                Self::Field(_) => return Ok(Vec::new()),
            };
            let kind = hits.ids.first().and_then(anear::Id::name).map(|_| IdKind::String);
            let scores = function.bind(py).call1((output::ids(py, hits.ids.iter().map(Some), kind)?,))?;
            Ok(py
                .import("anear._dense")?
                .call_method1("scores", (scores,))?
                .extract::<PyReadonlyArray1<f64>>()?
                .to_vec()?)
        })
    }
}

/// How a field's scores read. MaxSim has no distances.
pub(crate) fn shown_metric((kind, metric): (Option<Kind>, Metric)) -> Metric {
    if kind == Some(Kind::Multi) { Metric::Ip } else { metric }
}

impl Stage {
    /// Calls `search` with the tree. Also returns whether it has one query, and how its scores read.
    pub fn with_tree<T>(
        &self,
        py: Python,
        index: &anear::Index,
        search: impl FnOnce(QueryTree) -> PyResult<T>,
    ) -> PyResult<(T, bool, Metric)> {
        let (mut leaves, field) = (Default::default(), |asked: &Asked| {
            index.kind_and_metric(asked.field.as_deref()).map_err(raise)
        });
        self.node.leaves(&mut leaves);
        let (asked, functions) = leaves;
        let name = |asked: &Asked| {
            asked.field.as_ref().map_or("queries".into(), |name| format!("the query for the field {name:?}"))
        };
        let given = asked
            .iter()
            .map(|asked| Given::one_or_more(&name(asked), asked.queries.bind(py), field(asked)?.0))
            .collect::<PyResult<Vec<_>>>()?;
        let is_single = given.iter().all(|given| given.is_single);
        if let Some(at) = given.iter().position(|given| given.is_single).filter(|_| !is_single) {
            return Err(ArgumentError::new_err(format!(
                "{} is a single one, but another stage has a batch of queries",
                name(asked[at])
            )));
        }
        let rooms: Vec<Room> = given.iter().map(Given::room).collect();
        let inputs = given
            .iter()
            .zip(&rooms)
            .map(|(given, room)| given.input(room))
            .collect::<PyResult<Vec<Input>>>()?;
        let count = inputs.first().map_or(0, Input::count);
        if functions.iter().any(|by| matches!(by, By::Functions(each) if each.len() != count)) {
            return Err(ArgumentError::new_err(format!(
                "rerank needs one function, or one for each of the {count} queries"
            )));
        }
        let nears: Vec<_> = asked
            .iter()
            .zip(inputs)
            .map(|(asked, input)| match (is_single && input.count() == 1).then(|| input.row(0)).flatten() {
                Some(query) => anear::Near::new(asked.field.as_deref(), query),
                None => anear::Near::each(asked.field.as_deref(), input),
            })
            .collect();
        let metric = self.node.scored_by().map(field).transpose()?.map_or(Metric::Ip, shown_metric);
        Ok((self.with_leaves(&nears, &functions, search)?, is_single, metric))
    }

    /// Calls `search` with the tree of these `nears` and `functions`.
    fn with_leaves<T>(
        &self,
        nears: &[anear::Near],
        functions: &[&By],
        search: impl FnOnce(QueryTree) -> PyResult<T>,
    ) -> PyResult<T> {
        let scorings: Vec<_> = functions
            .iter()
            .map(|by| {
                |query, hits: &anear::Hits| {
                    by.scores(query, hits).map_err(|raised| Error::Caller(raised.into()))
                }
            })
            .collect();
        let reranks: Vec<_> = scorings.iter().map(|scoring| Rerank::by(scoring)).collect();
        let tree = self
            .node
            .tree(&mut nears.iter(), &mut reranks.iter())
            .ok_or_else(|| ArgumentError::new_err("the query cannot be read"))?;
        search(tree)
    }
}
