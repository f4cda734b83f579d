//! Python's ids, metadata and filters as Rust's.

use anear::{Allow, Filter, Id, MAX_DEPTH, MAX_ID, Meta, Value};
use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::arguments::Object;
use crate::errors::{ArgumentError, raise};
use crate::fields::Fields;

/// A filter may have this many values. Lists that hold one list many times could otherwise stand for ever so many.
const MOST_VALUES: usize = 1 << 24;

/// What comes with some rows.
pub(crate) struct Labels {
    ids: Option<Vec<Id>>,
    meta: Option<Meta>,
}

impl Labels {
    /// These, or else those that were read with the `rows`.
    pub fn beside<'a>(&'a self, rows: &'a Fields) -> (Option<&'a [Id]>, Option<&'a Meta>) {
        let read = rows.records();
        (
            self.ids.as_deref().or(read.and_then(|read| read.ids.as_deref())),
            self.meta.as_ref().or(read.map(|read| &read.meta)),
        )
    }

    /// For so many `rows`. A single one may have a dict for its metadata.
    pub fn new(ids: Option<&Object>, meta: Option<&Object>, rows: usize, is_single: bool) -> PyResult<Self> {
        let ids = ids.map(|given| self::ids("ids", &convert("ordered", (given,), given)?)).transpose()?;
        Ok(Self {
            ids,
            meta: meta
                .map(|given| self::meta(&convert("meta", (given, rows, is_single), given)?))
                .transpose()?,
        })
    }
}

/// Has `anear._labels` bring what users gave to a plain form.
fn convert<'py>(
    function: &str,
    arguments: impl pyo3::call::PyCallArgs<'py>,
    given: &Object<'py>,
) -> PyResult<Object<'py>> {
    given.py().import("anear._labels")?.call_method1(function, arguments)
}

/// One id, if that is what `value` is.
pub(crate) fn id(value: &Object) -> Option<Id> {
    match value.cast::<PyString>() {
        Ok(name) => name.to_str().ok().map(Id::from),
        Err(_) if value.is_instance_of::<PyBool>() => None,
        Err(_) => value.extract().ok().filter(|&number| number <= MAX_ID).map(Id::Number),
    }
}

/// One id or several.
pub(crate) fn ids(name: &str, value: &Object) -> PyResult<Vec<Id>> {
    if let Some(numbers) = numbers(value) {
        return Ok(numbers.into_iter().map(Id::Number).collect());
    }
    let list =
        if value.is_instance_of::<PyList>() { value.clone() } else { convert("listed", (value,), value)? };
    let unfit = |at, item: &Object| {
        ArgumentError::new_err(format!(
            "item {at} of {name} is {item:?}; ids are strings, or integers from 0 to 2**63 - 1"
        ))
    };
    list.cast::<PyList>()?
        .iter()
        .enumerate()
        .map(|(at, item)| id(&item).ok_or_else(|| unfit(at, &item)))
        .collect()
}

/// The usual array of ids, which needs no call to Python.
fn numbers(value: &Object) -> Option<Vec<u64>> {
    let numbers = value.cast_exact::<PyArray1<i64>>().ok()?.to_vec().ok()?;
    (numbers.iter().fold(0, |all, number| all | number) >= 0)
        .then(|| numbers.into_iter().map(i64::cast_unsigned).collect())
}

/// For an index of so many `rows`.
pub(crate) fn allow(value: &Object, rows: usize) -> PyResult<Allow> {
    let of_numbers =
        |numbers: &[u64]| match numbers.len() > 3 && rows > 2 && numbers.iter().all(|&id| id <= 1) {
            true => Err(ArgumentError::new_err(
                "allow has only 0 and 1, which would be read as two ids; a mask must be boolean",
            )),
            false => Ok(Allow::numbers(numbers)),
        };
    if let Some(numbers) = numbers(value) {
        return of_numbers(&numbers);
    }
    // An array of booleans can hold any bytes, which Rust's booleans cannot.
    let converted = match value.cast_exact::<PyArray1<bool>>() {
        Ok(mask) if mask.is_contiguous() => mask.call_method1("view", (numpy::dtype::<u8>(value.py()),))?,
        _ => convert("allowed", (value,), value)?,
    };
    match converted.extract::<PyReadonlyArray1<u8>>() {
        Ok(mask) => Ok(Allow::byte_mask(mask.as_slice()?)),
        Err(_) => {
            let ids = ids("allow", &converted)?;
            let numbers: Option<Vec<u64>> = ids.iter().map(Id::number).collect();
            numbers.map_or(Ok(Allow::ids(ids)), |numbers| of_numbers(&numbers))
        }
    }
}

pub(crate) fn filter(condition: &Object) -> PyResult<Filter> {
    let value = Reader { left: MOST_VALUES, depth: MAX_DEPTH }.value(condition);
    Filter::new(value.map_err(|cause| ArgumentError::new_err(format!("the filter cannot be used: {cause}")))?)
        .map_err(raise)
}

/// A dict of lists, or a list of dicts.
fn meta(given: &Object) -> PyResult<Meta> {
    let cell = |row: usize, name: &str, value: &Object| {
        value.py().check_signals()?;
        let value = Reader { left: usize::MAX, depth: 1 }.value(value);
        value.map_err(|cause| ArgumentError::new_err(format!("row {row} of the field {name:?}: {cause}")))
    };
    let field = |name: Object| {
        key(&name).map_err(|cause| ArgumentError::new_err(format!("meta cannot be used: {cause}")))
    };
    let mut meta = Meta::default();
    if let Ok(columns) = given.cast::<PyDict>() {
        for (name, values) in entries(columns) {
            let name = field(name)?;
            let values =
                values.cast::<PyList>()?.iter().enumerate().map(|(row, value)| cell(row, &name, &value));
            meta = meta.column(&name, values.collect::<PyResult<Vec<_>>>()?).map_err(raise)?;
        }
        return Ok(meta);
    }
    for (row, record) in given.cast::<PyList>()?.iter().enumerate() {
        let fields = entries(record.cast()?)
            .into_iter()
            .map(|(name, value)| field(name).and_then(|name| Ok((cell(row, &name, &value)?, name))));
        meta.push(fields.collect::<PyResult<Vec<_>>>()?.into_iter().map(|(value, name)| (name, value)))
            .map_err(raise)?;
    }
    Ok(meta)
}

/// A value's own conversion may change its dict, so the entries are taken first.
fn entries<'py>(dict: &Bound<'py, PyDict>) -> Vec<(Object<'py>, Object<'py>)> {
    dict.iter().collect()
}

fn key(name: &Object) -> Result<String, String> {
    name.extract().map_err(|_: PyErr| format!("a field's name must be a string, not {name:?}"))
}

/// How many more values and levels may be read.
struct Reader {
    left: usize,
    depth: usize,
}

impl Reader {
    fn value(&mut self, value: &Object) -> Result<Value, String> {
        self.left =
            self.left.checked_sub(1).ok_or_else(|| format!("it has more than {MOST_VALUES} values"))?;
        if let Some(plain) = self.plain(value) {
            return plain;
        }
        let unfit = || format!("{value:?} is not a string, a number, a boolean, a date, a list or None");
        let value = convert("plain", (value,), value).map_err(|_| unfit())?;
        let date = || {
            value
                .extract()
                .map(Value::Instant)
                .or_else(|_| value.extract().map(Value::DateTime))
                .or_else(|_| value.extract().map(Value::Date))
        };
        self.plain(&value).unwrap_or_else(|| date().map_err(|_: PyErr| unfit()))
    }

    /// `None` if it is not of a type that JSON has.
    fn plain(&mut self, value: &Object) -> Option<Result<Value, String>> {
        Some(if let Ok(text) = value.cast::<PyString>() {
            text.to_str().map(Value::from).map_err(|_| format!("{value:?} is not valid Unicode"))
        } else if let Ok(flag) = value.cast::<PyBool>() {
            Ok(flag.is_true().into())
        } else if value.is_instance_of::<PyInt>() {
            value
                .extract::<i64>()
                .map(Value::from)
                .or_else(|_| value.extract::<u64>().map(Value::from))
                .map_err(|_| format!("{value:?} does not fit 64 bits"))
        } else if let Ok(number) = value.cast::<PyFloat>() {
            Ok(number.value().into())
        } else if let Ok(dict) = value.cast::<PyDict>() {
            self.nested(|this| {
                entries(dict).iter().map(|(name, item)| Ok((key(name)?, this.value(item)?))).collect()
            })
            .map(Value::Map)
        } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            let items: Vec<Object> = value.extract().ok()?;
            self.nested(|this| items.iter().map(|item| this.value(item)).collect()).map(Value::List)
        } else {
            Ok(value.is_none().then_some(Value::Null)?)
        })
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, String>) -> Result<T, String> {
        let deepest = || {
            if self.left > MOST_VALUES {
                "lists cannot be nested".into()
            } else {
                format!("it is nested more than {MAX_DEPTH} levels deep")
            }
        };
        self.depth = self.depth.checked_sub(1).ok_or_else(deepest)?;
        read(self).inspect(|_| self.depth += 1)
    }
}
