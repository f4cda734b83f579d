//! Rust's errors as the exceptions of `anear._errors`.

use std::io::ErrorKind;

use anear::Error;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::{PyErr, import_exception};

import_exception!(anear._errors, ArgumentError);
import_exception!(anear._errors, ConflictError);
import_exception!(anear._errors, FileError);
import_exception!(anear._errors, FormatError);
import_exception!(anear._errors, MissingFileError);
import_exception!(anear._errors, MissingIdError);
import_exception!(anear._errors, OutOfMemoryError);

const EINVAL: i32 = 22;

pub(crate) fn raise(error: Error) -> PyErr {
    match error {
        Error::Format(cause) => FormatError::new_err(cause),
        Error::Io { path, source } => {
            let cause = source.to_string();
            let cause = cause.split(" (os error").next().unwrap_or_default().to_owned();
            let details = (source.raw_os_error().unwrap_or(EINVAL), cause, path.into_os_string());
            if source.kind() == ErrorKind::NotFound {
                MissingFileError::new_err(details)
            } else {
                FileError::new_err(details)
            }
        }
        Error::Conflict(cause) => ConflictError::new_err(cause),
        Error::Missing(_) => MissingIdError::new_err(error.to_string()),
        Error::Memory(_) => OutOfMemoryError::new_err(error.to_string()),
        Error::Caller(cause) => {
            cause.downcast().map_or_else(|other| ArgumentError::new_err(other.to_string()), |raised| *raised)
        }
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        other => ArgumentError::new_err(other.to_string()),
    }
}
