//! Python's rows and queries, of any kind, as Rust's.

use anear::{ByteVectors, Input, Kind, MultiVectors, SparseTable, SparseVectors, Vectors};
use numpy::{
    PyArray1, PyArrayDyn, PyArrayMethods, PyReadonlyArray1, PyReadonlyArrayDyn, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};

use crate::arguments::Object;
use crate::errors::{ArgumentError, raise};

type Csr<'py> = (PyReadonlyArray1<'py, usize>, PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, f32>);

type Multi<'py> =
    (PyReadonlyArrayDyn<'py, f32>, PyReadonlyArray1<'py, usize>, Option<PyReadonlyArray1<'py, u32>>);

/// What an [`Input`] borrows besides the rows.
pub(crate) type Room<'a> = Vec<&'a str>;

enum Held<'py> {
    Vector(Vec<f32>),
    Rows(PyReadonlyArrayDyn<'py, f32>),
    Unsigned(PyReadonlyArrayDyn<'py, u8>),
    Signed(PyReadonlyArrayDyn<'py, i8>),
    Csr(Csr<'py>),
    Table(SparseTable),
    Texts(Vec<PyBackedStr>),
    Multi(Multi<'py>),
    /// Those of one row.
    Tokens(PyReadonlyArrayDyn<'py, f32>),
}

/// Rows, or one query, kept alive while Rust reads them.
pub(crate) struct Given<'py> {
    held: Held<'py>,
    pub is_single: bool,
}

impl<'py> Given<'py> {
    /// Rows to build from.
    pub fn rows(name: &str, value: &Object<'py>) -> PyResult<Self> {
        Self::new(name, value, false, None)
    }

    /// One row or several, for an index of this `kind`.
    pub fn one_or_more(name: &str, value: &Object<'py>, kind: Option<Kind>) -> PyResult<Self> {
        Self::new(name, value, true, kind)
    }

    /// Takes `value` as it is if it can, and otherwise has Python bring it to such a form.
    fn new(name: &str, value: &Object<'py>, allow_single: bool, kind: Option<Kind>) -> PyResult<Self> {
        let allow_pair = allow_single && kind == Some(Kind::Sparse);
        let is_multi = allow_single && kind == Some(Kind::Multi);
        let as_tokens = |given: Self| match given.held {
            Held::Rows(rows) if is_multi && rows.shape() != [0, 0] => {
                Self { held: Held::Tokens(rows), is_single: true }
            }
            _ => given,
        };
        if let Some(given) = Self::plain(name, value, allow_single, allow_pair)? {
            return Ok(as_tokens(given));
        }
        let is_byte_query = |bytes: &PyReadonlyArrayDyn<u8>| {
            allow_single && !is_multi && bytes.ndim() == 1 && bytes.is_c_contiguous() && !bytes.is_empty()
        };
        if let Some(bytes) = value
            .cast_exact::<PyArrayDyn<u8>>()
            .ok()
            .and_then(|bytes| bytes.try_readonly().ok())
            .filter(is_byte_query)
        {
            return Ok(Self { held: Held::Unsigned(bytes), is_single: true });
        }
        let arguments = (name, value, allow_single, allow_pair, is_multi);
        let converted = value.py().import("anear._arrays")?.call_method1("convert", arguments)?;
        if let Ok(bytes) = converted.extract::<PyReadonlyArrayDyn<u8>>() {
            return Ok(Self { is_single: bytes.ndim() == 1, held: Held::Unsigned(bytes) });
        }
        if let Ok(bytes) = converted.extract::<PyReadonlyArrayDyn<i8>>() {
            return Ok(Self { is_single: bytes.ndim() == 1, held: Held::Signed(bytes) });
        }
        if let Ok((csr, is_single)) = converted.extract() {
            return Ok(Self { held: Held::Csr(csr), is_single });
        }
        if let Ok(rows) = converted.extract() {
            return Ok(Self { held: Held::Multi(rows), is_single: false });
        }
        Self::plain(name, &converted, allow_single, false)?
            .map(as_tokens)
            .ok_or_else(|| ArgumentError::new_err(format!("{name} cannot be read")))
    }

    fn plain(
        name: &str,
        value: &Object<'py>,
        allow_single: bool,
        allow_pair: bool,
    ) -> PyResult<Option<Self>> {
        let (held, is_single) = if let Ok(array) = value.cast_exact::<PyArrayDyn<f32>>() {
            match array.ndim() {
                _ if !(array.is_c_contiguous() && array.is_aligned()) => return Ok(None),
                1 if allow_single => (Held::Vector(array.to_vec()?), true),
                2 => (Held::Rows(array.try_readonly()?), false),
                _ => return Ok(None),
            }
        } else if let Some(table) = value.cast::<PyTuple>().ok().filter(|_| allow_pair).and_then(pair) {
            (Held::Table(table), true)
        } else if let Ok(list) = value.cast::<PyList>() {
            let Some(held) = Self::many(name, list.iter())? else { return Ok(None) };
            (held, false)
        } else {
            let Some(held) = Self::many(name, allow_single.then(|| value.clone()).into_iter())? else {
                return Ok(None);
            };
            (held, true)
        };
        Ok(Some(Self { held, is_single }))
    }

    /// Strings or dicts, if that is what the first of `rows` is.
    fn many(name: &str, rows: impl Iterator<Item = Object<'py>>) -> PyResult<Option<Held<'py>>> {
        let mut rows = rows.enumerate().peekable();
        let fault = |at: usize, cause: String| ArgumentError::new_err(format!("row {at} of {name} {cause}"));
        let unlike =
            |at, row: &Object, first| fault(at, format!("is {}, but row 0 is {first}", row.get_type()));
        match rows.peek() {
            Some((_, first)) if first.is_instance_of::<PyString>() => {
                let text = |(at, row): (usize, Object)| match row.is_instance_of::<PyString>() {
                    true => row
                        .extract()
                        .map_err(|cause: PyErr| fault(at, format!("is not valid Unicode: {cause}"))),
                    false => Err(unlike(at, &row, "a string")),
                };
                Ok(Some(Held::Texts(rows.map(text).collect::<PyResult<_>>()?)))
            }
            Some((_, first)) if first.is_instance_of::<PyDict>() => {
                let mut table = SparseTable::default();
                for (at, row) in rows {
                    row.py().check_signals()?;
                    // A weight's own conversion may change the dict, so its items are taken first.
                    for (term, weight) in row
                        .cast::<PyDict>()
                        .map_err(|_| unlike(at, &row, "a dict"))?
                        .iter()
                        .collect::<Vec<_>>()
                    {
                        push(&mut table, &term, &weight).map_err(|cause| fault(at, cause))?;
                    }
                    table.end_row();
                }
                Ok(Some(Held::Table(table)))
            }
            _ => Ok(None),
        }
    }

    /// Calls `work` with the rows. A single query is a row of them.
    pub fn with<R>(&self, work: impl FnOnce(Input) -> PyResult<R>) -> PyResult<R> {
        work(self.input(&self.room())?)
    }

    pub fn room(&self) -> Room<'_> {
        if let Held::Texts(held) = &self.held {
            held.iter().map(|text| &**text).collect()
        } else {
            Room::new()
        }
    }

    pub fn input<'a>(&'a self, room: &'a Room) -> PyResult<Input<'a>> {
        Ok(match &self.held {
            Held::Vector(values) => Vectors::new(values, values.len()).map_err(raise)?.into(),
            Held::Rows(rows) => vectors(rows)?.into(),
            Held::Unsigned(rows) => {
                ByteVectors::new(rows.as_slice()?, rows.shape()[rows.ndim() - 1]).map_err(raise)?.into()
            }
            Held::Signed(rows) => {
                ByteVectors::signed(rows.as_slice()?, rows.shape()[rows.ndim() - 1]).map_err(raise)?.into()
            }
            Held::Csr((offsets, terms, values)) => {
                SparseVectors::new(offsets.as_slice()?, terms.as_slice()?, values.as_slice()?)
                    .map_err(raise)?
                    .into()
            }
            Held::Table(table) => table.vectors().map_err(raise)?.into(),
            Held::Texts(_) => Input::Text(room),
            Held::Tokens(tokens) => MultiVectors::one(vectors(tokens)?).into(),
            Held::Multi((tokens, offsets, ids)) => {
                let (rows, ids) = (
                    MultiVectors::new(vectors(tokens)?, offsets.as_slice()?),
                    ids.as_ref().map(|ids| ids.as_slice()).transpose()?,
                );
                rows.and_then(|rows| ids.map_or(Ok(rows), |ids| rows.with_token_ids(ids)))
                    .map_err(raise)?
                    .into()
            }
        })
    }
}

fn vectors<'a>(rows: &'a PyReadonlyArrayDyn<f32>) -> PyResult<Vectors<'a>> {
    let &[count, dimension] = rows.shape() else {
        return Err(ArgumentError::new_err("tokens must be a 2-D array"));
    };
    Vectors::check_shape(count, dimension).map_err(raise)?;
    Vectors::new(rows.as_slice()?, dimension).map_err(raise)
}

/// The usual arrays of a sparse query, which need no call to Python.
fn pair(pair: &Bound<PyTuple>) -> Option<SparseTable> {
    let (terms, values): (Object, Bound<PyArray1<f32>>) = pair.extract().ok()?;
    let terms = terms.cast_into::<PyArray1<i32>>().ok()?.to_vec().ok()?;
    let terms = terms.into_iter().map(|term| u32::try_from(term).ok()).collect::<Option<Vec<_>>>()?;
    Some(SparseTable::numbered(vec![0, terms.len()], terms, values.to_vec().ok()?))
}

fn push(table: &mut SparseTable, term: &Object, weight: &Object) -> Result<(), String> {
    let weight: f64 = weight
        .extract()
        .map_err(|_| format!("has the weight {weight:?} for {term:?}, which is not a number"))?;
    let unfit = || format!("has the term {term:?}; terms are strings, or integers from 0 to 2**32 - 1");
    match term.cast::<PyString>() {
        Ok(name) => table.push_name(name.to_str().map_err(|_| unfit())?, weight as f32),
        Err(_) => table.push_number(term.extract().map_err(|_| unfit())?, weight as f32),
    }
    .map_err(|cause| cause.to_string())
}
