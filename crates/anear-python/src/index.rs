//! `anear.Index`, and the functions that make one.

use std::path::PathBuf;

use anear::{BuildOptions, Input, LoadOptions, Metric, Query, SearchOptions};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::arguments::{Object, optional, refuse, required};
use crate::errors::{FormatError, raise};
use crate::hits::Hits;
use crate::input::Given;
use crate::watch::{Display, detached};

/// Build and calibrate an index over the rows of `vectors`. Their ids count up from 0.
///
/// The rows are a 2-D array, a sparse matrix, a list of dicts from terms to weights, or a list of strings.
/// `metric` is "cosine" (the default for dense rows), "ip" (for sparse ones) or "l2".
/// `spec` names a composition, or is "auto".
/// `sample_queries` are queries like the real ones, to calibrate on. `progress` is False for no bar,
/// or a function that takes the current step's name and its share done.
#[pyfunction]
#[pyo3(
    signature = (vectors, *, metric=None, spec=None, sample_queries=None, seed=None, threads=None, progress=None, **unknown),
    text_signature = "(vectors, *, metric=None, spec='auto', sample_queries=None, seed=0, threads=None, progress=None)"
)]
#[allow(clippy::too_many_arguments)]
pub(crate) fn build(
    vectors: &Object,
    metric: Option<&Object>,
    spec: Option<&Object>,
    sample_queries: Option<&Object>,
    seed: Option<&Object>,
    threads: Option<&Object>,
    progress: Option<&Object>,
    unknown: Option<&Bound<PyDict>>,
) -> PyResult<Index> {
    refuse("build", unknown, "metric, spec, sample_queries, seed, threads, progress")?;
    let metric = optional::<String>("metric", metric)?
        .map(|name| name.parse::<Metric>())
        .transpose()
        .map_err(raise)?;
    let building = Building::new(spec, sample_queries, seed, threads, progress)?;
    Given::rows("vectors", vectors)?
        .with(|rows| building.run(vectors.py(), |options| anear::build(rows, &options.metric(metric))))
}

/// The arguments that `build` and `rebuild` share.
struct Building<'py> {
    spec: String,
    samples: Option<Given<'py>>,
    seed: u64,
    threads: Option<usize>,
    display: Display,
}

impl<'py> Building<'py> {
    fn new(
        spec: Option<&Object>,
        sample_queries: Option<&Object<'py>>,
        seed: Option<&Object>,
        threads: Option<&Object>,
        progress: Option<&Object>,
    ) -> PyResult<Self> {
        let building = Self {
            spec: optional("spec", spec)?.unwrap_or_else(|| String::from("auto")),
            seed: optional("seed", seed)?.unwrap_or(0),
            threads: optional("threads", threads)?,
            display: Display::new(progress)?,
            samples: sample_queries.map(|samples| Given::rows("sample_queries", samples)).transpose()?,
        };
        building.options().check().map_err(raise)?;
        Ok(building)
    }

    fn options(&self) -> BuildOptions<'_> {
        BuildOptions::new().spec(&self.spec).seed(self.seed).threads(self.threads)
    }

    fn run(
        &self,
        py: Python,
        make: impl FnOnce(BuildOptions) -> anear::Result<anear::Index> + Send,
    ) -> PyResult<Index> {
        let run = |samples: Option<Input>| {
            let options = self.options().sample_queries(samples);
            detached(py, &self.display, |watcher| make(options.watcher(watcher))).map(Index)
        };
        match &self.samples {
            Some(samples) => samples.with(|samples| run(Some(samples))),
            None => run(None),
        }
    }
}

/// Open an index that `Index.save` wrote.
///
/// With `mmap` the file is mapped instead of read. Without `verify` its large sections are not checksummed.
#[pyfunction]
#[pyo3(signature = (path, *, mmap=None, verify=None, **unknown), text_signature = "(path, *, mmap=False, verify=True)")]
pub(crate) fn load(
    path: &Object,
    mmap: Option<&Object>,
    verify: Option<&Object>,
    unknown: Option<&Bound<PyDict>>,
) -> PyResult<Index> {
    refuse("load", unknown, "mmap, verify")?;
    let options = LoadOptions::new()
        .mmap(optional("mmap", mmap)?.unwrap_or(false))
        .verify(optional("verify", verify)?.unwrap_or(true));
    let (py, path) = (path.py(), required::<PathBuf>("path", path)?);
    py.detach(|| anear::load(path, &options)).map(Index).map_err(raise)
}

/// Unpickle an index.
#[pyfunction]
pub(crate) fn from_bytes(py: Python, data: &[u8]) -> PyResult<Index> {
    py.detach(|| anear::Index::from_bytes(data)).map(Index).map_err(raise)
}

/// A searchable collection of vectors, made by `anear.build` or `anear.load`.
#[pyclass(frozen, weakref, module = "anear")]
pub(crate) struct Index(anear::Index);

#[pymethods]
impl Index {
    /// Find the `k` nearest rows to one query, or to each row of a batch.
    ///
    /// By default it finds about 95% of them. Give one of `recall` (a share to aim for), `effort` (a
    /// multiple of the default work) or `exact`. `settings` are the index's own, such as `slack`.
    #[pyo3(
        signature = (queries, k=None, *, recall=None, effort=None, exact=None, threads=None, **settings),
        text_signature = "($self, queries, k=10, *, recall=None, effort=None, exact=False, threads=None, **settings)"
    )]
    #[allow(clippy::too_many_arguments)]
    fn search(
        &self,
        queries: &Object,
        #[pyo3(from_py_with = neighbours)] k: Option<usize>,
        recall: Option<&Object>,
        effort: Option<&Object>,
        exact: Option<&Object>,
        threads: Option<&Object>,
        settings: Option<&Bound<PyDict>>,
    ) -> PyResult<Hits> {
        let (py, k, metric) = (queries.py(), k.unwrap_or(10), self.0.metric());
        let mut options = SearchOptions::new()
            .recall(optional::<f64>("recall", recall)?)
            .effort(optional::<f64>("effort", effort)?)
            .exact(optional("exact", exact)?.unwrap_or(false))
            .threads(optional::<usize>("threads", threads)?);
        for (name, value) in settings.into_iter().flatten() {
            // The index judges the name first, and refuses NaN for any setting that it has.
            options = options.setting(&name.to_string(), value.extract().unwrap_or(f64::NAN));
        }
        let given = Given::queries(queries, self.0.kind())?;
        let is_single = given.is_single;
        given.with(|queries| {
            detached(py, &Display::Nothing, |watcher| {
                let options = options.watcher(watcher);
                if !is_single {
                    return Ok(Hits::batch(self.0.search_batch(queries, k, &options)?, k, metric));
                }
                let query = if queries.count() == 0 { Query::Dense(&[]) } else { queries.row(0) };
                Ok(Hits::single(self.0.search(query, k, &options)?, metric))
            })
        })
    }

    /// Make a new index of the same rows, from this one's most precise stored copy.
    ///
    /// It keeps the edges or clusters if `spec` names the same structure, with no option that would change them.
    #[pyo3(
        signature = (spec, *, sample_queries=None, seed=None, threads=None, progress=None, **unknown),
        text_signature = "($self, spec, *, sample_queries=None, seed=0, threads=None, progress=None)"
    )]
    fn rebuild(
        &self,
        spec: &Object,
        sample_queries: Option<&Object>,
        seed: Option<&Object>,
        threads: Option<&Object>,
        progress: Option<&Object>,
        unknown: Option<&Bound<PyDict>>,
    ) -> PyResult<Self> {
        refuse("rebuild", unknown, "sample_queries, seed, threads, progress")?;
        let building = Building::new(Some(spec), sample_queries, seed, threads, progress)?;
        building.run(spec.py(), |options| self.0.rebuild(&options))
    }

    /// Write the index to one file, atomically.
    fn save(&self, path: &Object) -> PyResult<()> {
        let (py, path) = (path.py(), required::<PathBuf>("path", path)?);
        py.detach(|| self.0.save(path)).map_err(raise)
    }

    /// Describe the index: its spec and why it was chosen, its measured recall, and its size.
    fn info<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let json =
            serde_json::to_string(&self.0.info()).map_err(|cause| FormatError::new_err(cause.to_string()))?;
        py.import("json")?.call_method1("loads", (json,))
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, (Bound<'py, PyBytes>,))> {
        let bytes = py.detach(|| self.0.to_bytes()).map_err(raise)?;
        Ok((py.import("anear._native")?.getattr("from_bytes")?, (PyBytes::new(py, &bytes),)))
    }
}

fn neighbours(k: &Object) -> PyResult<Option<usize>> {
    required("k", k).map(Some)
}
