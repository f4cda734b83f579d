//! `anear.read`, and paths where rows are expected.

use std::path::{Path, PathBuf};

use anear::{Collection, Id, IdKind, Input, Meta};
use anear_io::{ReadOptions, Role};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyIterator, PyList, PyString, PyTuple};

use crate::arguments::{Object, optional, refuse, required};
use crate::errors::{ArgumentError, raise};
use crate::input::Given;
use crate::output;
use crate::watch::{Display, detached};

/// What `anear.read` returns: `vectors`, and any `ids`, `meta` and `metric`. Whatever takes rows takes it whole.
///
/// Dense vectors are a 2-D array. Others are made when first asked for, in the forms of `Index.get`.
#[pyclass(frozen, module = "anear")]
pub(crate) struct Records {
    /// Unless they are dense, and so were moved to an array at once.
    rows: Option<Collection>,
    vectors: PyOnceLock<Py<PyAny>>,
    count: usize,
    pub ids: Option<Vec<Id>>,
    pub meta: Meta,
    pub metric: anear_io::NamedMetric,
}

#[pymethods]
impl Records {
    /// The vectors or texts.
    #[getter]
    fn vectors(&self, py: Python) -> PyResult<&Py<PyAny>> {
        self.vectors.get_or_try_init(py, || {
            self.rows.clone().map_or_else(|| Ok(py.None()), |rows| output::rows(py, rows).map(Bound::unbind))
        })
    }

    /// An array of their ids, or None.
    #[getter(ids)]
    fn id_array<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        let kind = |ids: &[Id]| ids.iter().any(|id| id.name().is_some()).then_some(IdKind::String);
        self.ids.as_ref().map(|ids| output::ids(py, ids.iter().map(Some), kind(ids))).transpose()
    }

    /// A dict of metadata for each row. It is made anew each time.
    #[getter(meta)]
    fn records<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        output::records(py, &Vec::from_iter((0..self.count).map(|row| self.meta.record(row))))
    }

    /// The metric that a benchmark's file names, or None.
    #[getter(metric)]
    fn metric_name(&self) -> Option<&str> {
        self.metric.0.as_deref()
    }

    fn __len__(&self) -> usize {
        self.count
    }

    fn __repr__(&self) -> String {
        let (ids, fields) =
            (if self.ids.is_some() { "True" } else { "False" }, Vec::from_iter(self.meta.fields()));
        format!("Records(rows={}, has_ids={ids}, meta={fields:?})", self.count)
    }
}

impl Records {
    /// All that an iterator gives: arrays of dense rows, paths or records.
    fn gathered(batches: &Bound<PyIterator>, options: ReadOptions) -> PyResult<Self> {
        let (py, mut all) = (batches.py(), anear_io::Records::none());
        for (number, batch) in batches.clone().enumerate() {
            let (batch, name) = (batch?, format!("batch {number}"));
            py.check_signals()?;
            let unfit = || {
                ArgumentError::new_err(format!(
                    "{name} is not dense rows alone; give ids, metadata, fields and other kinds whole, or add each batch to an index"
                ))
            };
            let copy = |rows: Input| Collection::of_dense(rows).ok_or_else(unfit);
            let next = match batch.cast::<Self>().map(Bound::get) {
                Ok(read) => {
                    let rows = read.rows.clone().map_or_else(|| read.with(py, copy), Ok)?;
                    anear_io::Records {
                        rows,
                        ids: read.ids.clone(),
                        meta: read.meta.clone(),
                        metric: read.metric.clone(),
                    }
                }
                _ if are_paths(&batch, false)? => read_files(py, &paths(&batch)?, options)?,
                _ if batch.is_instance_of::<PyTuple>() || batch.is_instance_of::<PyDict>() => {
                    return Err(unfit());
                }
                _ => anear_io::Records::of(Given::one_or_more(&name, &batch, None)?.with(copy)?),
            };
            all = py
                .detach(|| all.followed_by(next, options.working_memory))
                .map_err(|error| raise(error.within(name)))?;
        }
        Self::new(py, all)
    }

    fn new(py: Python, anear_io::Records { rows, ids, meta, metric }: anear_io::Records) -> PyResult<Self> {
        let mut records = Self {
            count: rows.count().map_err(raise)?,
            rows: Some(rows),
            vectors: PyOnceLock::new(),
            ids,
            meta,
            metric,
        };
        if let Some(rows) =
            records.rows.take_if(|rows| matches!(rows, Collection::Dense { .. } | Collection::Bytes { .. }))
        {
            records.vectors.get_or_try_init(py, || output::rows(py, rows).map(Bound::unbind))?;
        }
        Ok(records)
    }

    /// What `value` names, yields or is, unless it is rows of another form. To an `index`, a string is a text and never a path.
    pub fn of<'py>(
        value: &Object<'py>,
        options: ReadOptions,
        index: Option<&anear::Index>,
    ) -> PyResult<Option<Bound<'py, Self>>> {
        if let Ok(records) = value.cast::<Self>() {
            return Ok(Some(records.clone()));
        }
        let batches = value.cast::<PyIterator>().ok();
        if batches.is_none() && !are_paths(value, index.is_none())? {
            return Ok(None);
        }
        let info = index.filter(|_| options.role == Role::Rows).map(anear::Index::info).unwrap_or_default();
        let working_memory = options.working_memory.or(info.working_memory);
        let options =
            ReadOptions { id_kind: info.ids, field_types: Some(&info.meta), working_memory, ..options };
        let records = match batches {
            Some(batches) => Self::gathered(batches, options)?,
            None => Self::new(value.py(), read_files(value.py(), &paths(value)?, options)?)?,
        };
        Bound::new(value.py(), records).map(Some)
    }

    /// Calls `work` with the rows.
    pub fn with<R>(&self, py: Python, work: impl FnOnce(Input) -> PyResult<R>) -> PyResult<R> {
        match &self.rows {
            Some(rows) => rows.with_input(|rows| Ok(work(rows))).map_err(raise)?,
            None => Given::rows("vectors", self.vectors(py)?.bind(py))?.with(work),
        }
    }
}

fn read_files(py: Python, paths: &[PathBuf], options: ReadOptions) -> PyResult<anear_io::Records> {
    detached(py, &Display::Nothing, |watcher| {
        anear_io::read(paths, &ReadOptions { watcher: Some(watcher), ..options })
    })
}

/// Whether `value` names files, and is no rows.
#[pyfunction]
pub(crate) fn are_paths(value: &Object, may_be_strings: bool) -> PyResult<bool> {
    let is_path =
        |item: &Object| item.get_type().hasattr(pyo3::intern!(item.py(), "__fspath__")).unwrap_or(false);
    let is_named = |item: &Object, test: fn(&Path) -> bool| {
        is_path(item)
            || (may_be_strings
                && item
                    .cast::<PyString>()
                    .is_ok_and(|text| text.to_str().is_ok_and(|text| test(text.as_ref()))))
    };
    let has_extension = |path: &Path| {
        path.extension().is_some_and(|kind| {
            !kind.is_empty() && kind.as_encoded_bytes().iter().all(u8::is_ascii_alphanumeric)
        })
    };
    if !(value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>()) {
        return Ok(is_named(value, has_extension));
    }
    let all = || value.try_iter().into_iter().flatten().flatten();
    if !all().all(|item| is_named(&item, has_extension))
        || !all().any(|item| is_named(&item, anear_io::is_data_file))
    {
        return Ok(false);
    }
    // Strings may come from strangers, and must never make it read a file.
    match all().all(|item| is_path(&item)) {
        true => Ok(true),
        false => Err(ArgumentError::new_err(
            "these strings may be texts or the names of files; to read the files give a list of pathlib.Path, and to index the names give an array",
        )),
    }
}

fn paths(value: &Object) -> PyResult<Vec<PathBuf>> {
    let several = || {
        value
            .try_iter()
            .map_err(|_| ArgumentError::new_err(format!("paths must be one path or several, not {value:?}")))
    };
    value
        .extract()
        .map(|path| vec![path])
        .or_else(|_: PyErr| several()?.map(|path| required("a path", &path?)).collect())
}

/// Read vectors or texts, with any ids and metadata, from a file or from several in turn.
///
/// `column` names the column or array of the vectors, where there are several. `id_column` names that of the ids, or is ""
/// for none. `meta_columns` lists those to keep as metadata. `header` says whether a CSV has one, where its first row cannot tell.
/// `doclens` is a .npy of how many tokens each multi-vector row has.
#[pyfunction]
#[pyo3(
signature = (paths, *, column=None, id_column=None, meta_columns=None, header=None, doclens=None, threads=None, **unknown),
text_signature = "(paths, *, column=None, id_column=None, meta_columns=None, header=None, doclens=None, threads=None)"
)]
#[allow(clippy::too_many_arguments)]
pub(crate) fn read(
    paths: &Object,
    column: Option<&Object>,
    id_column: Option<&Object>,
    meta_columns: Option<&Object>,
    header: Option<&Object>,
    doclens: Option<&Object>,
    threads: Option<&Object>,
    unknown: Option<&Bound<PyDict>>,
) -> PyResult<Records> {
    refuse("read", unknown)?;
    let (column, id_column) =
        (optional::<String>("column", column)?, optional::<String>("id_column", id_column)?);
    let (meta_columns, doclens) =
        (optional::<Vec<String>>("meta_columns", meta_columns)?, optional::<PathBuf>("doclens", doclens)?);
    let options = ReadOptions {
        column: column.as_deref(),
        id_column: id_column.as_deref(),
        meta_columns: meta_columns.as_deref(),
        header: optional("header", header)?,
        doclens: doclens.as_deref(),
        threads: optional("threads", threads)?,
        ..ReadOptions::default()
    };
    Records::new(paths.py(), read_files(paths.py(), &self::paths(paths)?, options)?)
}
