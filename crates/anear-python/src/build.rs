//! The functions that make an index.

use std::path::PathBuf;

use anear::{BuildOptions, Input, LoadOptions, Metric};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{Object, check_device, optional, refuse, required};
use crate::errors::raise;
use crate::fields::{Fields, PerField, per_field};
use crate::index::Index;
use crate::labels::Labels;
use crate::watch::{Display, detached};

/// Build and calibrate an index over the rows of `vectors`, of which there may be none.
///
/// The rows are a 2-D array, a sparse matrix, a list of dicts from terms to weights, a list of 2-D arrays of tokens, or
/// a list of strings. They may be read from a path or a list of `os.PathLike`s, or taken from an iterator of dense batches.
/// A dict of these makes named fields; `metric`, `spec` and `sample_queries` may then be dicts too.
/// `metric` is "cosine" (the default for dense rows), "ip" (for others), "l2", or "hamming" for packed bits.
/// `ids` are integers or strings, and count up from 0 by default. `meta` is a dict of columns, a list of dicts or a table.
/// `spec` names a composition, or is "auto". `memory`, such as "2GB" or a number of bytes, is the most that the index may ever take of it.
/// `working_memory` is about the most that building works in: by default `memory`, but at least 512 MiB.
/// `sample_queries` are queries like the real ones, to build for and to calibrate on. `progress` is False for no bar,
/// or a function that takes the current step's name and its share done.
#[pyfunction]
#[pyo3(
    signature = (vectors, *, metric=None, ids=None, meta=None, spec=None, memory=None, working_memory=None, sample_queries=None, seed=None, threads=None, device=None, progress=None, **unknown),
    text_signature = "(vectors, *, metric=None, ids=None, meta=None, spec='auto', memory=None, working_memory=None, sample_queries=None, seed=0, threads=None, device='cpu', progress=None)"
)]
#[allow(clippy::too_many_arguments)]
pub(crate) fn build(
    vectors: &Object,
    metric: Option<&Object>,
    ids: Option<&Object>,
    meta: Option<&Object>,
    spec: Option<&Object>,
    memory: Option<&Object>,
    working_memory: Option<&Object>,
    sample_queries: Option<&Object>,
    seed: Option<&Object>,
    threads: Option<&Object>,
    device: Option<&Object>,
    progress: Option<&Object>,
    unknown: Option<&Bound<PyDict>>,
) -> PyResult<Index> {
    refuse("build", unknown)?;
    check_device(device)?;
    let (metric, field_metrics) = per_field("metric", metric)?;
    let metric = metric.map(|name| name.parse::<Metric>()).transpose().map_err(raise)?;
    let parsed = |(field, name): &'_ (String, String)| {
        name.parse::<Metric>().map_err(|error| raise(error.within(format_args!("field {field:?}"))))
    };
    let metrics = field_metrics.iter().map(parsed).collect::<PyResult<Vec<_>>>()?;
    let building = Building::new(spec, [memory, working_memory], sample_queries, seed, threads, progress)?;
    let given = Fields::rows("vectors", vectors, building.options().memory_to_work_in())?;
    let metric = given.records().map_or(Ok(metric), |read| read.metric.unless(metric)).map_err(raise)?;
    given.with(|rows| {
        let labels = Labels::new(ids, meta, rows.count(), false)?;
        let (ids, meta) = labels.beside(&given);
        building.run(vectors.py(), |options| {
            let options = field_metrics
                .iter()
                .zip(metrics)
                .fold(options, |options, ((field, _), metric)| options.field_metric(field, metric));
            anear::build(rows, &options.metric(metric).ids(ids).meta(meta))
        })
    })
}

/// The arguments that `build` and `rebuild` share.
pub(crate) struct Building<'py> {
    spec: PerField,
    samples: Option<Fields<'py>>,
    memory: Option<usize>,
    working_memory: Option<usize>,
    seed: u64,
    threads: Option<usize>,
    display: Display,
}

impl<'py> Building<'py> {
    pub fn new(
        spec: Option<&Object>,
        [memory, working_memory]: [Option<&Object>; 2],
        sample_queries: Option<&Object<'py>>,
        seed: Option<&Object>,
        threads: Option<&Object>,
        progress: Option<&Object>,
    ) -> PyResult<Self> {
        let building = Self {
            spec: per_field("spec", spec)?,
            memory: memory.map(|memory| bytes(memory).map_err(raise)).transpose()?,
            working_memory: working_memory
                .map(|memory| bytes(memory).map_err(|error| raise(error.within("working_memory"))))
                .transpose()?,
            seed: optional("seed", seed)?.unwrap_or(0),
            threads: optional("threads", threads)?,
            display: Display::new(progress)?,
            samples: sample_queries
                .map(|samples| Fields::rows("sample_queries", samples, None))
                .transpose()?,
        };
        building.options().check().map_err(raise)?;
        Ok(building)
    }

    fn options(&self) -> BuildOptions<'_> {
        let options = BuildOptions::new()
            .spec(self.spec.0.as_deref())
            .memory(self.memory)
            .working_memory(self.working_memory)
            .seed(self.seed)
            .threads(self.threads);
        self.spec.1.iter().fold(options, |options, (field, spec)| options.field_spec(field, spec))
    }

    pub fn run(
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

/// A number's text reads as so many bytes.
fn bytes(memory: &Object) -> anear::Result<usize> {
    let text = memory
        .extract::<f64>()
        .ok()
        .filter(|_| !memory.is_instance_of::<pyo3::types::PyBool>())
        .map_or_else(|| memory.to_string(), |number| number.floor().to_string());
    anear::parse_bytes(&text)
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
    refuse("load", unknown)?;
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
