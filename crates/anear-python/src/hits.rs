//! `anear.Hits`. Arrays are made when first asked for, so a search pays only for those that are used.

use anear::Metric;
use numpy::{Element, PyArray1, PyArrayMethods};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::arguments::Object;
use crate::errors::{ArgumentError, OutOfMemoryError, raise};

enum Found {
    Single(anear::Hits),
    /// Each query's hits, and the `k` that they are padded to.
    Batch(Vec<anear::Hits>, usize),
}

/// The nearest rows, best first: 1-D arrays for one query, `[queries, k]` for a batch.
///
/// A batch is padded with id -1 and score -inf. `hits[i]` is one query's hits, unpadded.
#[pyclass(frozen, sequence, module = "anear")]
pub(crate) struct Hits {
    found: Found,
    metric: Metric,
    ids: PyOnceLock<Py<PyAny>>,
    scores: PyOnceLock<Py<PyAny>>,
}

impl Hits {
    pub fn single(hits: anear::Hits, metric: Metric) -> Self {
        Self::new(Found::Single(hits), metric)
    }

    pub fn batch(hits: Vec<anear::Hits>, k: usize, metric: Metric) -> Self {
        Self::new(Found::Batch(hits, k), metric)
    }

    fn new(found: Found, metric: Metric) -> Self {
        Self { found, metric, ids: PyOnceLock::new(), scores: PyOnceLock::new() }
    }

    fn array<'py, T: Element + Copy>(
        &self,
        py: Python<'py>,
        padding: T,
        value: impl Fn(u64, f32) -> T,
    ) -> PyResult<Object<'py>> {
        let value = |(&id, &score)| value(id, score);
        match &self.found {
            Found::Single(hits) => {
                let values: Vec<T> = hits.ids.iter().zip(&hits.scores).map(value).collect();
                Ok(PyArray1::from_slice(py, &values).into_any())
            }
            &Found::Batch(ref all, k) => {
                let mut values = Vec::new();
                let too_large = || {
                    OutOfMemoryError::new_err(format!(
                        "{} queries padded to k={k} do not fit in memory",
                        all.len()
                    ))
                };
                values.try_reserve_exact(all.len().max(1).saturating_mul(k)).map_err(|_| too_large())?;
                for (query, hits) in all.iter().enumerate() {
                    values.extend(hits.ids.iter().zip(&hits.scores).map(value));
                    values.resize((query + 1) * k, padding);
                }
                Ok(PyArray1::from_vec(py, values).reshape([all.len(), k])?.into_any())
            }
        }
    }
}

#[pymethods]
impl Hits {
    /// Unpickle hits.
    #[staticmethod]
    fn _restore(all: Vec<(Vec<u64>, Vec<f32>)>, k: Option<usize>, metric: &str) -> PyResult<Self> {
        let restore = |(ids, scores)| {
            let mut hits = anear::Hits::default();
            (hits.ids, hits.scores) = (ids, scores);
            hits
        };
        let (mut all, metric): (Vec<_>, _) =
            (all.into_iter().map(restore).collect(), metric.parse().map_err(raise)?);
        Ok(match k {
            Some(k) => Self::batch(all, k, metric),
            None => Self::single(all.pop().unwrap_or_default(), metric),
        })
    }

    /// The rows' ids.
    #[getter]
    fn ids(&self, py: Python) -> PyResult<&Py<PyAny>> {
        self.ids.get_or_try_init(py, || Ok(self.array(py, -1, |id, _| id.cast_signed())?.unbind()))
    }

    /// Larger is better: the cosine, the inner product, or the negated squared distance.
    #[getter]
    fn scores(&self, py: Python) -> PyResult<&Py<PyAny>> {
        self.scores.get_or_try_init(py, || Ok(self.array(py, f32::NEG_INFINITY, |_, score| score)?.unbind()))
    }

    /// The Euclidean distance (not squared), or 1 - cosine.
    #[getter]
    fn distances<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        if self.metric.distance(0.0).is_none() {
            return Err(ArgumentError::new_err(format!(
                "the metric {} has no distances; use scores",
                self.metric
            )));
        }
        self.array(py, f32::INFINITY, |_, score| self.metric.distance(score).unwrap_or(f32::NAN))
    }

    fn __len__(&self) -> usize {
        match &self.found {
            Found::Single(hits) => hits.ids.len(),
            Found::Batch(all, _) => all.len(),
        }
    }

    fn __getitem__(&self, query: isize) -> PyResult<Self> {
        let Found::Batch(all, _) = &self.found else {
            return Err(ArgumentError::new_err("these are one query's hits; use .ids and .scores"));
        };
        let at = if query < 0 { all.len().checked_add_signed(query) } else { Some(query.unsigned_abs()) };
        let missing =
            || PyIndexError::new_err(format!("there is no query {query} in a batch of {}", all.len()));
        Ok(Self::single(at.and_then(|at| all.get(at)).ok_or_else(missing)?.clone(), self.metric))
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        Ok(format!("Hits(ids={:?}, scores={:?})", self.ids(py)?.bind(py), self.scores(py)?.bind(py)))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, Object<'py>)> {
        let (all, k) = match &self.found {
            Found::Single(hits) => (std::slice::from_ref(hits), None),
            Found::Batch(all, k) => (&all[..], Some(*k)),
        };
        let all: Vec<_> = all.iter().map(|hits| (&hits.ids, &hits.scores)).collect();
        Ok((
            py.get_type::<Self>().getattr("_restore")?,
            (all, k, self.metric.name()).into_pyobject(py)?.into_any(),
        ))
    }
}
