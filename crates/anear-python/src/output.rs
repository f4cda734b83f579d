//! Rust's rows, ids and metadata as Python's.

use anear::{Collection, Fetched, Id, IdKind, Record, Term, Value};
use numpy::{IntoPyArray, PyArray1, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyList};

use crate::arguments::Object;

/// What `Index.get` returns: `ids`, `vectors` and `meta`, in the order asked.
///
/// Dense vectors are a 2-D array, sparse ones dicts, multi-vector ones 2-D arrays in a list, and texts strings.
/// Named fields make a dict of those. For one id, each is that row's alone.
#[pyclass(frozen, get_all, module = "anear")]
pub(crate) struct Rows {
    ids: Py<PyAny>,
    vectors: Py<PyAny>,
    meta: Py<PyAny>,
}

impl Rows {
    pub fn new(
        py: Python,
        asked: &[Id],
        fetched: Fetched,
        (is_single, kind): (bool, Option<IdKind>),
    ) -> PyResult<Self> {
        let parts = [
            ids(py, asked.iter().map(Some), kind)?,
            rows(py, fetched.vectors)?,
            records(py, &fetched.meta)?.into_any(),
        ];
        let [ids, vectors, meta] =
            parts.map(|all| if is_single { first(&all) } else { Ok(all) }.map(Bound::unbind));
        Ok(Self { ids: ids?, vectors: vectors?, meta: meta? })
    }
}

#[pymethods]
impl Rows {
    fn __repr__(&self, py: Python) -> String {
        format!(
            "Rows(ids={:?}, vectors={:?}, meta={:?})",
            self.ids.bind(py),
            self.vectors.bind(py),
            self.meta.bind(py)
        )
    }
}

/// The first row, or that of each field.
fn first<'py>(rows: &Object<'py>) -> PyResult<Object<'py>> {
    let Ok(fields) = rows.cast::<PyDict>() else { return rows.get_item(0) };
    let firsts =
        fields.iter().map(|(name, rows)| Ok((name, rows.get_item(0)?))).collect::<PyResult<Vec<_>>>()?;
    firsts.into_py_dict(rows.py()).map(Bound::into_any)
}

/// A 2-D array; a list of dicts, of such arrays or of strings; or a dict of those.
pub(crate) fn rows(py: Python, rows: Collection) -> PyResult<Object> {
    match rows {
        Collection::Dense { values, dimension } => {
            let count = values.len() / dimension.max(1);
            Ok(values.into_pyarray(py).reshape([count, dimension])?.into_any())
        }
        Collection::Bytes { values, width, is_signed: true } => {
            self::rows(py, Collection::Bytes { values, width, is_signed: false })?
                .call_method1("view", ("int8",))
        }
        Collection::Bytes { values, width, .. } => {
            let count = values.len() / width.max(1);
            Ok(values.into_pyarray(py).reshape([count, width])?.into_any())
        }
        Collection::Sparse(table) => {
            let dict = |row| {
                let dict = PyDict::new(py);
                let put = |(term, weight)| match term {
                    Term::Number(term) => dict.set_item(term, weight),
                    Term::Name(name) => dict.set_item(name, weight),
                };
                table.entries(row).try_for_each(put).map(|()| dict)
            };
            (0..table.count()).map(dict).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Collection::Spooled(_) => {
            Err(crate::errors::ArgumentError::new_err("spooled rows can only be indexed"))
        }
        Collection::Text(texts) => texts.into_bound_py_any(py),
        Collection::Multi { values, dimension, offsets } => {
            let row = |&[start, end]: &[usize; 2]| {
                PyArray1::from_slice(py, &values[start * dimension..end * dimension])
                    .reshape([end - start, dimension])
            };
            offsets.array_windows().map(row).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Collection::Fields(fields) => {
            let fields = fields
                .into_iter()
                .map(|(name, own)| Ok((name, self::rows(py, own)?)))
                .collect::<PyResult<Vec<_>>>()?;
            fields.into_py_dict(py).map(Bound::into_any)
        }
    }
}

/// An array of integers with -1 for no id, or of strings with `None`.
pub(crate) fn ids<'a, 'py>(
    py: Python<'py>,
    ids: impl Iterator<Item = Option<&'a Id>>,
    kind: Option<IdKind>,
) -> PyResult<Object<'py>> {
    if kind == Some(IdKind::String) {
        let names = ids.map(|id| id.and_then(Id::name).into_py_any(py)).collect::<PyResult<Vec<_>>>()?;
        return Ok(PyArray1::from_vec(py, names).into_any());
    }
    Ok(array(py, ids.map(number).collect()))
}

pub(crate) fn number(id: Option<&Id>) -> i64 {
    id.and_then(Id::number).map_or(-1, u64::cast_signed)
}

/// NumPy takes a short array sooner by copying it than by owning it.
pub(crate) fn array<T: numpy::Element>(py: Python, values: Vec<T>) -> Object {
    if values.len() < 1024 { PyArray1::from_slice(py, &values) } else { PyArray1::from_vec(py, values) }
        .into_any()
}

/// A list of dicts.
pub(crate) fn records<'py>(py: Python<'py>, records: &[Record]) -> PyResult<Bound<'py, PyList>> {
    let dict = |record: &Record| {
        let dict = PyDict::new(py);
        record.iter().try_for_each(|(name, item)| dict.set_item(name, value(py, item)?)).map(|()| dict)
    };
    PyList::new(py, records.iter().map(dict).collect::<PyResult<Vec<_>>>()?)
}

fn value<'py>(py: Python<'py>, given: &Value) -> PyResult<Object<'py>> {
    match given {
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Int(number) => i64::try_from(*number)
            .map_or_else(|_| number.into_bound_py_any(py), |small| small.into_bound_py_any(py)),
        Value::Float(number) => number.into_bound_py_any(py),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::Date(day) => day.into_bound_py_any(py),
        Value::DateTime(time) => time.into_bound_py_any(py),
        Value::Instant(time) => time.into_bound_py_any(py),
        Value::List(items) => {
            items.iter().map(|item| value(py, item)).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        _ => Ok(py.None().into_bound(py)),
    }
}

/// Python's own values for what was serialised.
pub(crate) fn from_json(py: Python, json: serde_json::Result<String>) -> PyResult<Object> {
    py.import("json")?.call_method1(
        "loads",
        (json.map_err(|cause| crate::errors::FormatError::new_err(cause.to_string()))?,),
    )
}
