//! `anear._native`: argument and array conversion, and nothing else.

mod arguments;
mod build;
mod errors;
mod fields;
mod files;
mod hits;
mod index;
mod input;
mod kmeans;
mod labels;
mod output;
mod report;
mod shards;
mod tree;
mod watch;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
mod native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::build::{build, from_bytes, load};
    #[pymodule_export]
    use crate::files::{Records, are_paths, read};
    #[pymodule_export]
    use crate::hits::Hits;
    #[pymodule_export]
    use crate::index::Index;
    #[pymodule_export]
    use crate::kmeans::kmeans;
    #[pymodule_export]
    use crate::output::Rows;
    #[pymodule_export]
    use crate::report::Report;
    #[pymodule_export]
    use crate::tree::{Fuse, Near, Stage};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const MAX_DEPTH: usize = anear::MAX_DEPTH;

    /// Refuses a shape that is past the limits.
    #[pyfunction]
    fn check_shape(rows: usize, dimension: usize) -> PyResult<()> {
        anear::Vectors::check_shape(rows, dimension).map_err(crate::errors::raise)
    }

    /// Runs the command line and returns its exit status.
    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| anear_cli::run(arguments))
    }
}
