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

/// Refuses any `device` but the CPU.
pub(crate) fn check_device(device: Option<&Object>) -> PyResult<()> {
    let other = optional::<String>("device", device)?.filter(|name| name != "cpu");
    other.map_or(Ok(()), |name| {
        Err(ArgumentError::new_err(format!(
            "device must be \"cpu\", not {name:?}: this version runs on no other"
        )))
    })
}

/// Refuses any `unknown` keyword of a `call` such as `Index.add`, and lists those of its signature.
pub(crate) fn refuse(call: &str, unknown: Option<&Bound<PyDict>>) -> PyResult<()> {
    let Some((name, _)) = unknown.into_iter().flatten().next() else { return Ok(()) };
    let function = call
        .split('.')
        .try_fold(name.py().import("anear._native")?.into_any(), |owner, name| owner.getattr(name))?;
    let signature: String = function.getattr("__text_signature__")?.extract()?;
    let known: Vec<_> =
        signature.split(", ").filter_map(|parameter| Some(parameter.split_once('=')?.0)).collect();
    let call = call.rsplit('.').next().unwrap_or(call);
    Err(ArgumentError::new_err(format!(
        "unknown {call} option {name:?}; expected one of: {}",
        known.join(", ")
    )))
}
