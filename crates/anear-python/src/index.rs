//! `anear.Index`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::report::{self, Beside, Report};
use anear::{EvalOptions, Filter, Input, Metric, SearchOptions, WordCounts, WriteOptions};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::arguments::{Object, check_device, optional, refuse, required};
use crate::build::Building;
use crate::errors::{ArgumentError, raise};
use crate::fields::Fields;
use crate::hits::{Form, Found, Hits, width_of};
use crate::input::Given;
use crate::labels::{self, Labels};
use crate::output::{self, Rows};
use crate::tree::{Stage, shown_metric};
use crate::watch::{Display, detached};

/// The parts of [`WordCounts`].
type Counts = (usize, f64, BTreeMap<String, usize>);

/// A searchable collection of vectors, made by `anear.build` or `anear.load`.
#[pyclass(frozen, weakref, module = "anear")]
pub(crate) struct Index(pub anear::Index);

#[pymethods]
impl Index {
    /// Find the `k` nearest rows to one query, or to each row of a batch, or by a `Near` or a `Fuse`.
    ///
    /// By default it finds about 95% of them. Give one of `recall` (a share to aim for), `effort` (a
    /// multiple of the default work) or `exact`. `where` filters by metadata, and `allow` by ids or a boolean mask.
    /// `min_score` drops worse hits; with `k=None` it finds all that reach it. `settings` are the index's own, such as `slack`.
    #[pyo3(
        signature = (queries, k=Some(10), *, recall=None, effort=None, exact=None, r#where=None, allow=None, min_score=None, threads=None, device=None, _word_counts=None, **settings),
        text_signature = "($self, queries, k=10, *, recall=None, effort=None, exact=False, where=None, allow=None, min_score=None, threads=None, device='cpu', **settings)"
    )]
    #[allow(clippy::too_many_arguments)]
    fn search(
        &self,
        queries: &Object,
        #[pyo3(from_py_with = neighbours)] k: Option<usize>,
        recall: Option<&Object>,
        effort: Option<&Object>,
        exact: Option<&Object>,
        r#where: Option<&Object>,
        allow: Option<&Object>,
        min_score: Option<&Object>,
        threads: Option<&Object>,
        device: Option<&Object>,
        _word_counts: Option<Counts>,
        settings: Option<&Bound<PyDict>>,
    ) -> PyResult<Hits> {
        check_device(device)?;
        let (py, min_score) =
            (queries.py(), optional::<f64>("min_score", min_score)?.map(|least| least as f32));
        if k.is_none() && min_score.is_none() {
            return Err(ArgumentError::new_err("k must be a positive integer; None needs min_score"));
        }
        let (filter, allow) = (
            r#where.map(labels::filter).transpose()?,
            allow.map(|allow| labels::allow(allow, self.0.len())).transpose()?,
        );
        let counts = _word_counts.map(|(rows, words, holders)| WordCounts { rows, words, holders });
        let options = SearchOptions::new()
            .word_counts(counts.as_ref())
            .filter(filter.as_ref())
            .allow(allow.as_ref())
            .min_score(min_score)
            .recall(optional::<f64>("recall", recall)?)
            .effort(optional::<f64>("effort", effort)?)
            .exact(optional("exact", exact)?.unwrap_or(false))
            .threads(optional::<usize>("threads", threads)?);
        let options = with_settings(options, settings);
        let most = k.unwrap_or(anear::ALL);
        let (mut found, is_single, metric) = match queries.cast::<Stage>() {
            Ok(stage) => stage.get().with_tree(py, &self.0, |tree| {
                detached(py, &Display::Nothing, |watcher| {
                    self.0.search_tree(tree, most, &options.watcher(watcher)).map(Found::from_vec)
                })
            })?,
            Err(_) => self.search_plainly(queries, most, options)?,
        };
        if is_single && found.is_empty() {
            found.push(Default::default());
        }
        let width = (!is_single).then(|| width_of(&found, k));
        Ok(Hits::new(found, Form { width, metric, ids: self.0.id_kind() }))
    }

    /// Those of each query's `rows` that it has, as a `Near` reranks them.
    #[pyo3(signature = (near, rows, *, threads=None, _word_counts=None))]
    fn _scores(
        &self,
        near: &Bound<Stage>,
        rows: &Hits,
        threads: Option<usize>,
        _word_counts: Option<Counts>,
    ) -> PyResult<Hits> {
        let counts = _word_counts.map(|(rows, words, holders)| WordCounts { rows, words, holders });
        let options = SearchOptions::new().word_counts(counts.as_ref()).threads(threads);
        let (found, is_single, metric) = near.get().with_tree(near.py(), &self.0, |tree| {
            near.py()
                .detach(|| self.0.scores(tree, &rows.found, &options))
                .map(Found::from_vec)
                .map_err(raise)
        })?;
        let width = (!is_single).then(|| width_of(&found, None));
        Ok(Hits::new(found, Form { width, metric, ids: self.0.id_kind() }))
    }

    /// Add rows, or one row, and return their ids. An id that is in the index already is an error.
    #[pyo3(signature = (vectors, *, ids=None, meta=None, threads=None, progress=None, **unknown), text_signature = "($self, vectors, *, ids=None, meta=None, threads=None, progress=None)")]
    fn add<'py>(
        &self,
        vectors: &Object<'py>,
        ids: Option<&Object>,
        meta: Option<&Object>,
        threads: Option<&Object>,
        progress: Option<&Object>,
        unknown: Option<&Bound<PyDict>>,
    ) -> PyResult<Object<'py>> {
        refuse("Index.add", unknown)?;
        let ids =
            self.write(vectors, [ids, meta, threads, progress], |rows, options| self.0.add(rows, options))?;
        output::ids(vectors.py(), ids.iter().map(Some), self.0.id_kind())
    }

    /// Add rows, or one row. A row that has one of the `ids` is replaced, with all its metadata.
    #[pyo3(signature = (vectors, *, ids=None, meta=None, threads=None, progress=None, **unknown), text_signature = "($self, vectors, *, ids, meta=None, threads=None, progress=None)")]
    fn upsert(
        &self,
        vectors: &Object,
        ids: Option<&Object>,
        meta: Option<&Object>,
        threads: Option<&Object>,
        progress: Option<&Object>,
        unknown: Option<&Bound<PyDict>>,
    ) -> PyResult<()> {
        refuse("Index.upsert", unknown)?;
        self.write(vectors, [ids, meta, threads, progress], |rows, options| self.0.upsert(rows, options))
    }

    /// Delete the rows that have one of the `ids` and pass `where`, and return how many there were.
    #[pyo3(signature = (ids=None, *, r#where=None, threads=None, progress=None, **unknown), text_signature = "($self, ids=None, *, where=None, threads=None, progress=None)")]
    fn delete(
        &self,
        py: Python,
        ids: Option<&Object>,
        r#where: Option<&Object>,
        threads: Option<&Object>,
        progress: Option<&Object>,
        unknown: Option<&Bound<PyDict>>,
    ) -> PyResult<usize> {
        refuse("Index.delete", unknown)?;
        let (ids, filter): (_, Option<Filter>) =
            (ids.map(|ids| labels::ids("ids", ids)).transpose()?, r#where.map(labels::filter).transpose()?);
        change(py, threads, progress, |options| self.0.delete(ids.as_deref(), filter.as_ref(), &options))
    }

    /// Merge all rows into one segment. The next `save` then leaves no byte of the deleted ones in the file.
    #[pyo3(signature = (*, threads=None, progress=None, **unknown), text_signature = "($self, *, threads=None, progress=None)")]
    fn compact(
        &self,
        py: Python,
        threads: Option<&Object>,
        progress: Option<&Object>,
        unknown: Option<&Bound<PyDict>>,
    ) -> PyResult<()> {
        refuse("Index.compact", unknown)?;
        change(py, threads, progress, |options| self.0.compact(&options))
    }

    /// The `vectors` and `meta` of the rows with these ids, in that order, or those of one id.
    fn get(&self, ids: &Object) -> PyResult<Rows> {
        let (py, is_single, ids) = (ids.py(), labels::id(ids).is_some(), labels::ids("ids", ids)?);
        Rows::new(py, &ids, py.detach(|| self.0.get(&ids)).map_err(raise)?, (is_single, self.0.id_kind()))
    }

    /// The id of every row, in the order in which the rows were added or last replaced.
    fn ids<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        output::ids(py, py.detach(|| self.0.ids()).iter().map(Some), self.0.id_kind())
    }

    /// Make a new index of the same rows, from this one's most precise stored copy.
    ///
    /// A compact index keeps its edges or clusters if `spec` names the same structure, with no option that would change them.
    /// A dict of specs rebuilds only those fields.
    #[pyo3(
        signature = (spec, *, memory=None, working_memory=None, sample_queries=None, seed=None, threads=None, progress=None, **unknown),
        text_signature = "($self, spec, *, memory=None, working_memory=None, sample_queries=None, seed=0, threads=None, progress=None)"
    )]
    #[allow(clippy::too_many_arguments)]
    fn rebuild(
        &self,
        spec: &Object,
        memory: Option<&Object>,
        working_memory: Option<&Object>,
        sample_queries: Option<&Object>,
        seed: Option<&Object>,
        threads: Option<&Object>,
        progress: Option<&Object>,
        unknown: Option<&Bound<PyDict>>,
    ) -> PyResult<Self> {
        refuse("Index.rebuild", unknown)?;
        let building =
            Building::new(Some(spec), [memory, working_memory], sample_queries, seed, threads, progress)?;
        building.run(spec.py(), |options| self.0.rebuild(&options))
    }

    /// Calibrate the index on `queries` like the real ones, which it keeps as its sample queries, and measure it on them.
    #[pyo3(signature = (queries, *, k=None, threads=None, progress=None, **unknown), text_signature = "($self, queries, *, k=10, threads=None, progress=None)")]
    fn tune(
        &self,
        queries: &Object,
        k: Option<&Object>,
        threads: Option<&Object>,
        progress: Option<&Object>,
        unknown: Option<&Bound<PyDict>>,
    ) -> PyResult<Report> {
        refuse("Index.tune", unknown)?;
        let (py, k) = (queries.py(), optional("k", k)?.unwrap_or(10));
        Fields::one_or_more("queries", queries, &self.0)?.with(|queries| {
            change(py, threads, progress, |options| self.0.tune(queries, k, &options)).map(Report)
        })
    }

    /// Measure recall, speed and work on `queries` at each of `efforts`, and change nothing.
    ///
    /// `beside` lists other indexes of the same rows, and specs to rebuild this one with; or it is a dict that names indexes.
    /// `truth` has each query's true neighbours, and by default comes from an exact search. `qrels` are a path to TREC
    /// judgements, or a dict from ids to relevance for each query. `where` and `settings` are as for `search`.
    #[pyo3(
signature = (queries, k=Some(10), *, efforts=None, beside=None, truth=None, qrels=None, r#where=None, progress=None, **settings),
text_signature = "($self, queries, k=10, *, efforts=None, beside=None, truth=None, qrels=None, where=None, progress=None, **settings)"
)]
    #[allow(clippy::too_many_arguments)]
    fn evaluate(
        &self,
        queries: &Object,
        #[pyo3(from_py_with = neighbours)] k: Option<usize>,
        efforts: Option<&Object>,
        beside: Option<&Object>,
        truth: Option<&Object>,
        qrels: Option<&Object>,
        r#where: Option<&Object>,
        progress: Option<&Object>,
        settings: Option<&Bound<PyDict>>,
    ) -> PyResult<Report> {
        let (py, k) =
            (queries.py(), k.ok_or_else(|| ArgumentError::new_err("k must be a positive integer"))?);
        let (efforts, filter) =
            (optional::<Vec<f64>>("efforts", efforts)?, r#where.map(labels::filter).transpose()?);
        let (beside, truth) =
            (beside.map_or(Ok(Vec::new()), report::rivals)?, truth.map(report::truth).transpose()?);
        let (rivals, search) = (
            beside.iter().map(Beside::rival).collect::<Vec<_>>(),
            with_settings(SearchOptions::new().filter(filter.as_ref()), settings),
        );
        Fields::one_or_more("queries", queries, &self.0)?.with(|queries| {
            let qrels =
                qrels.map(|qrels| report::qrels(qrels, queries.count(), self.0.id_kind())).transpose()?;
            let options = EvalOptions::new()
                .efforts(efforts.as_deref())
                .beside(&rivals)
                .truth(truth.as_deref())
                .qrels(qrels.as_deref());
            detached(py, &Display::new(progress)?, |watcher| {
                self.0.evaluate(queries, k, &options.search(search.watcher(watcher)))
            })
            .and_then(|report| Report::warning(py, report))
        })
    }

    /// Write the index to one file, atomically. With no `path`, write what changed to the file last loaded or saved.
    #[pyo3(signature = (path=None))]
    fn save(&self, py: Python, path: Option<&Object>) -> PyResult<()> {
        let path = optional::<PathBuf>("path", path)?;
        py.detach(|| path.map_or_else(|| self.0.save_changes(), |path| self.0.save(path))).map_err(raise)
    }

    /// Read every page of a mapped index, so that no later search waits for the disk.
    fn warm(&self, py: Python) -> PyResult<()> {
        py.detach(|| self.0.warm()).map_err(raise)
    }

    /// Describe the index: its spec and why it was chosen, its measured recall, and its size.
    fn info<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        output::from_json(py, serde_json::to_string(&self.0.info()))
    }

    /// This shard's share of what BM25 counts for `queries`.
    fn _word_counts(&self, field: Option<&str>, queries: &Object) -> PyResult<Option<Counts>> {
        let given = Given::one_or_more("queries", queries, self.0.kind_and_metric(field).map_err(raise)?.0)?;
        let room = given.room();
        let counts = self.0.word_counts(field, given.input(&room)?).map_err(raise)?;
        Ok(counts.map(|WordCounts { rows, words, holders }| (rows, words, holders)))
    }

    /// Read and check all that the spec leaves on disk, which loading does not.
    fn verify(&self, py: Python) -> PyResult<()> {
        detached(py, &Display::Nothing, |watcher| self.0.verify(Some(watcher)))
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __contains__(&self, id: &Object) -> bool {
        labels::id(id).is_some_and(|id| self.0.contains(id))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, (Bound<'py, PyBytes>,))> {
        let bytes = py.detach(|| self.0.to_bytes()).map_err(raise)?;
        Ok((py.import("anear._native")?.getattr("from_bytes")?, (PyBytes::new(py, &bytes),)))
    }
}

impl Index {
    /// The hits, whether they are one query's, and how their scores read.
    fn search_plainly(
        &self,
        queries: &Object,
        k: usize,
        options: SearchOptions,
    ) -> PyResult<(Found, bool, Metric)> {
        let given = Fields::one_or_more("queries", queries, &self.0)?;
        let is_single = given.is_single();
        given.with(|input| {
            let field = match input {
                Input::Fields(&[(name, _)]) => Some(Some(name)),
                Input::Fields(_) => None,
                _ => Some(None),
            };
            let metric =
                field.and_then(|field| self.0.kind_and_metric(field).ok()).map_or(Metric::Ip, shown_metric);
            let one = is_single
                .then(|| if input.count() == 0 { Some(anear::Query::Dense(&[])) } else { input.row(0) })
                .flatten();
            let found =
                detached(queries.py(), &Display::Nothing, |watcher| match (one, options.watcher(watcher)) {
                    (Some(query), options) => Ok([self.0.search(query, k, &options)?].into()),
                    (None, options) => self.0.search_batch(input, k, &options).map(Found::from_vec),
                })?;
            Ok((found, is_single, metric))
        })
    }

    fn write<T: Send>(
        &self,
        vectors: &Object,
        [ids, meta, threads, progress]: [Option<&Object>; 4],
        write: impl FnOnce(anear::Input, &WriteOptions) -> anear::Result<T> + Send,
    ) -> PyResult<T> {
        let given = Fields::one_or_more("vectors", vectors, &self.0)?;
        given.with(|rows| {
            let labels = Labels::new(ids, meta, rows.count(), given.is_single())?;
            let (ids, meta) = labels.beside(&given);
            change(vectors.py(), threads, progress, |options| write(rows, &options.ids(ids).meta(meta)))
        })
    }
}

fn change<T: Send>(
    py: Python,
    threads: Option<&Object>,
    progress: Option<&Object>,
    work: impl FnOnce(WriteOptions) -> anear::Result<T> + Send,
) -> PyResult<T> {
    let threads = optional::<usize>("threads", threads)?;
    detached(py, &Display::new(progress)?, |watcher| {
        work(WriteOptions::new().threads(threads).watcher(watcher))
    })
}

/// The index judges a name first, and refuses NaN for any setting that it has.
fn with_settings<'a>(options: SearchOptions<'a>, settings: Option<&Bound<PyDict>>) -> SearchOptions<'a> {
    settings.into_iter().flatten().fold(options, |options, (name, value)| {
        options.setting(&name.to_string(), value.extract().unwrap_or(f64::NAN))
    })
}

fn neighbours(k: &Object) -> PyResult<Option<usize>> {
    (!k.is_none()).then(|| required("k", k)).transpose()
}
