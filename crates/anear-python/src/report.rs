//! `anear.Report`, and the arguments of `Index.evaluate`.

use std::path::PathBuf;

use anear::{Id, IdKind, Judgements, Rival};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyMapping, PyString};

use crate::arguments::{Object, required};
use crate::errors::{ArgumentError, raise};
use crate::index::Index;
use crate::{labels, output};

/// What `Index.evaluate` or `Index.tune` measured. It prints as a table, and a notebook shows its plot.
#[pyclass(frozen, module = "anear")]
pub(crate) struct Report(pub anear::Report);

impl Report {
    /// A program that reads only the recall would miss the caveat that is printed with it.
    pub fn warning(py: Python, report: anear::Report) -> PyResult<Self> {
        if let Some(caveat) = report.caveat() {
            py.import("warnings")?.call_method1("warn", (caveat,))?;
        }
        Ok(Self(report))
    }
}

#[pymethods]
impl Report {
    /// A dict for each index and effort.
    #[getter]
    fn measurements<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        output::from_json(py, serde_json::to_string(&self.0.measurements))
    }

    /// The recall of the first index's default search.
    #[getter]
    fn recall(&self) -> f64 {
        self.0.default_search().recall
    }

    /// If no truth was given, the share of the true ten neighbours that the stored codes allow. Recalls leave that loss out.
    #[getter]
    fn truth_recall(&self) -> f64 {
        self.0.truth_recall
    }

    /// Its speed, on one thread.
    #[getter]
    fn queries_per_second(&self) -> f64 {
        self.0.default_search().queries_per_second
    }

    /// A plot of speed against recall, as an SVG document.
    fn svg(&self) -> PyResult<String> {
        self.0.svg().map_err(raise)
    }

    fn _repr_svg_(&self) -> PyResult<String> {
        self.svg()
    }

    fn __repr__(&self) -> String {
        self.0.to_string().trim_end().into()
    }
}

/// An index with its name, or a spec.
pub(crate) struct Beside(String, Option<Py<Index>>);

impl Beside {
    pub fn rival(&self) -> Rival<'_> {
        self.1.as_ref().map_or(Rival::Spec(&self.0), |index| Rival::Index(&self.0, &index.get().0))
    }
}

pub(crate) fn rivals(beside: &Object) -> PyResult<Vec<Beside>> {
    let unfit = |_| {
        ArgumentError::new_err("beside must be a list of indexes and specs, or a dict from names to indexes")
    };
    if let Ok(named) = beside.cast::<PyDict>() {
        return named
            .iter()
            .map(|(name, index)| Ok(Beside(name.extract()?, Some(index.extract()?))))
            .collect::<PyResult<_>>()
            .map_err(unfit);
    }
    let is_one = beside.is_instance_of::<PyString>() || beside.is_instance_of::<Index>();
    let each = |(number, rival): (usize, Object)| match rival.cast::<Index>() {
        Ok(index) => {
            let spec = index.get().0.info().named(None).map(|field| field.spec.clone());
            Ok(Beside(format!("{number}: {}", spec.unwrap_or_default()), Some(index.clone().unbind())))
        }
        Err(_) => Ok(Beside(rival.extract()?, None)),
    };
    let all = if is_one { Ok(vec![beside.clone()]) } else { beside.extract() };
    all.and_then(|all| (2..).zip(all).map(each).collect()).map_err(unfit)
}

/// A path, or a row of ids for each query. A row may be padded as a batch's hits are.
pub(crate) fn truth<'py>(truth: &Object<'py>) -> PyResult<Vec<Vec<Id>>> {
    if let Ok(path) = truth.extract::<PathBuf>() {
        return anear_io::read_truth(&path).map_err(raise);
    }
    let unfit = |_| ArgumentError::new_err("truth must be a path, or have a row of ids for each query");
    let unpadded = |row: PyResult<Object<'py>>| {
        let ids = row?.try_iter()?.collect::<PyResult<Vec<_>>>()?;
        PyList::new(
            truth.py(),
            ids.iter()
                .filter(|id| !(id.is_none() || id.extract::<i64>().is_ok_and(|id| id == -1)))
                .collect::<Vec<_>>(),
        )
    };
    let rows =
        truth.try_iter().and_then(|rows| rows.map(unpadded).collect::<PyResult<Vec<_>>>()).map_err(unfit)?;
    rows.iter().map(|row| labels::ids("a row of truth", row)).collect()
}

/// A path to judgements of queries that are numbered from 0, or a dict for each query.
pub(crate) fn qrels(qrels: &Object, queries: usize, kind: Option<IdKind>) -> PyResult<Vec<Judgements>> {
    if let Ok(path) = qrels.extract::<PathBuf>() {
        return anear_io::read_qrels(&path, &Vec::from_iter((0..queries as u64).map(Id::Number)), kind)
            .map_err(raise);
    }
    let unfit = || {
        ArgumentError::new_err(
            "qrels must be a path, or a list with a dict from the index's ids to relevance for each query",
        )
    };
    let judgement = |(id, relevance): (Object, Object)| {
        let id = labels::id(&id).filter(|id| id.name().is_some() == (kind == Some(IdKind::String)));
        Ok((id.ok_or_else(unfit)?, required("a relevance", &relevance)?))
    };
    let all: Vec<Bound<PyMapping>> = qrels.extract().map_err(|_| unfit())?;
    all.iter()
        .map(|judged| judged.items()?.extract::<Vec<_>>()?.into_iter().map(judgement).collect())
        .collect()
}
