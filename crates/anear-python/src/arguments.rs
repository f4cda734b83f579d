//! Python's values as Rust's, with errors that name the argument.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::ArgumentError;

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
    Vec<f64> => "a list of numbers",
    Vec<String> => "a list of strings",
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
