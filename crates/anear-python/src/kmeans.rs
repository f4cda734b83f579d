//! `anear.kmeans`.

use anear::KMeansOptions;
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{Object, optional, refuse, required};
use crate::input::Given;
use crate::output;
use crate::watch::{Display, detached};

type Clusters<'py> = (Object<'py>, Bound<'py, PyArray1<i64>>);

/// Cut the rows of `vectors` into `k` clusters, none of them empty. Returns the centroids and each row's label.
/// Sparse rows give a list of dicts for the centroids.
///
/// `spherical` clusters directions. The centroids move `rounds` times, on at most `sample` rows for each.
/// `assign` is the spec of an index over the centroids, in which rows look for theirs.
#[pyfunction]
#[pyo3(
    signature = (vectors, k, *, spherical=None, rounds=None, sample=None, assign=None, seed=None, threads=None, progress=None, **unknown),
    text_signature = "(vectors, k, *, spherical=False, rounds=10, sample=256, assign=None, seed=0, threads=None, progress=None)"
)]
#[allow(clippy::too_many_arguments)]
pub(crate) fn kmeans<'py>(
    vectors: &Object<'py>,
    k: &Object,
    spherical: Option<&Object>,
    rounds: Option<&Object>,
    sample: Option<&Object>,
    assign: Option<&Object>,
    seed: Option<&Object>,
    threads: Option<&Object>,
    progress: Option<&Object>,
    unknown: Option<&Bound<PyDict>>,
) -> PyResult<Clusters<'py>> {
    refuse("kmeans", unknown)?;
    let (py, k, assign) = (vectors.py(), required("k", k)?, optional::<String>("assign", assign)?);
    let options = KMeansOptions::new()
        .spherical(optional("spherical", spherical)?.unwrap_or(false))
        .rounds(optional::<usize>("rounds", rounds)?)
        .sample(optional::<usize>("sample", sample)?)
        .assign(assign.as_deref())
        .seed(optional("seed", seed)?.unwrap_or(0))
        .threads(optional::<usize>("threads", threads)?);
    let (display, rows) = (Display::new(progress)?, Given::rows("vectors", vectors)?);
    let clusters = rows
        .with(|rows| detached(py, &display, |watcher| anear::kmeans(rows, k, &options.watcher(watcher))))?;
    let centroids = output::rows(py, clusters.centroids)?;
    Ok((centroids, PyArray1::from_iter(py, clusters.labels.into_iter().map(i64::from))))
}
