//! Python's values as Rust's, with errors that name the argument.

use std::path::PathBuf;

use anear::Vectors;
use numpy::{PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::{ArgumentError, raise};

pub(crate) type Object<'py> = Bound<'py, PyAny>;

/// What an argument can be converted to.
pub(crate) trait Argument: for<'a, 'py> FromPyObject<'a, 'py> {
    const EXPECTED: &str;
}

macro_rules! arguments {
    ($($type:ty => $expected:literal),+) => {
        $(impl Argument for $type {
            const EXPECTED: &str = $expected;
        })+
    };
}

arguments!(
    usize => "a positive integer", u64 => "an integer from 0 to 2**64 - 1", f64 => "a number",
    bool => "True or False", String => "a string", PathBuf => "a str or an os.PathLike"
);

pub(crate) fn required<T: Argument>(name: &str, value: &Object) -> PyResult<T> {
    value
        .extract()
        .map_err(|_| ArgumentError::new_err(format!("{name} must be {}, not {value:?}", T::EXPECTED)))
}

pub(crate) fn optional<T: Argument>(name: &str, value: Option<&Object>) -> PyResult<Option<T>> {
    value.map(|value| required(name, value)).transpose()
}

/// Refuses any `unknown` keyword of a `call`.
pub(crate) fn refuse(call: &str, unknown: Option<&Bound<PyDict>>, known: &str) -> PyResult<()> {
    unknown.into_iter().flatten().next().map_or(Ok(()), |(name, _)| {
        Err(ArgumentError::new_err(format!("unknown {call} option {name:?}; expected one of: {known}")))
    })
}

/// Contiguous floats: one vector, or rows of them.
pub(crate) struct Floats<'py>(Bound<'py, PyArrayDyn<f32>>);

impl<'py> Floats<'py> {
    /// Borrows `value` if it is laid out right already, and otherwise has NumPy convert it.
    pub fn new(name: &str, value: &Object<'py>, allow_single: bool) -> PyResult<Self> {
        if let Ok(array) = value.cast_exact::<PyArrayDyn<f32>>()
            && array.is_c_contiguous()
            && array.is_aligned()
            && (array.ndim() == 2 || (array.ndim() == 1 && allow_single))
        {
            return Ok(Self(array.clone()));
        }
        let converted =
            value.py().import("anear._arrays")?.call_method1("dense", (name, value, allow_single))?;
        Ok(Self(converted.cast_into()?))
    }

    /// A copy of the values, if they are one vector.
    pub fn single(&self) -> PyResult<Option<Vec<f32>>> {
        Ok((self.0.ndim() == 1).then(|| self.0.to_vec()).transpose()?)
    }

    pub fn rows(&self) -> PyResult<Rows<'py>> {
        Ok(Rows(self.0.try_readonly()?))
    }
}

pub(crate) struct Rows<'py>(PyReadonlyArrayDyn<'py, f32>);

impl Rows<'_> {
    pub fn vectors(&self) -> PyResult<Vectors<'_>> {
        let (count, dimension) = (self.0.shape()[0], self.0.shape()[1]);
        Vectors::check_shape(count, dimension).map_err(raise)?;
        Vectors::new(self.0.as_slice()?, dimension).map_err(raise)
    }
}
