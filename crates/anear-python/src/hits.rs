//! `anear.Hits`. Arrays are made when first asked for, so a search pays only for those that are used.

use std::collections::HashMap;

use anear::{IdKind, Metric};
use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyList;

use crate::arguments::Object;
use crate::errors::{ArgumentError, OutOfMemoryError, raise};
use crate::{labels, output};

/// Each query's hits.
pub(crate) type Found = smallvec::SmallVec<[anear::Hits; 1]>;

/// What a batch is padded to.
pub(crate) fn width_of(found: &Found, k: Option<usize>) -> usize {
    k.unwrap_or_else(|| found.iter().map(|hits| hits.ids.len()).max().unwrap_or(0))
}

/// How hits are shown.
#[derive(Clone, Copy)]
pub(crate) struct Form {
    /// For a batch, what each query's hits are padded to.
    pub width: Option<usize>,
    pub metric: Metric,
    pub ids: Option<IdKind>,
}

/// The nearest rows, best first: 1-D arrays for one query, `[queries, k]` for a batch.
///
/// A batch is padded with id -1 (None for string ids) and score -inf. `hits[i]` is one query's hits, unpadded.
#[pyclass(frozen, sequence, module = "anear")]
pub(crate) struct Hits {
    pub found: Found,
    pub form: Form,
    /// Unpickled hits have no index to ask, so they hold each query's list of dicts.
    unpickled_meta: Vec<Py<PyList>>,
    ids: PyOnceLock<Py<PyAny>>,
    scores: PyOnceLock<Py<PyAny>>,
    meta: PyOnceLock<Py<PyList>>,
}

impl Hits {
    pub fn new(found: Found, form: Form) -> Self {
        Self {
            found,
            form,
            unpickled_meta: Vec::new(),
            ids: PyOnceLock::new(),
            scores: PyOnceLock::new(),
            meta: PyOnceLock::new(),
        }
    }

    /// What `combine` makes of each query's hits in `parts`. A batch is padded to `k`, or else to its most hits.
    pub fn combined(
        py: Python,
        parts: &[&Self],
        k: Option<usize>,
        mut combine: impl FnMut(&[&anear::Hits]) -> anear::Hits,
    ) -> PyResult<Self> {
        let shape = |part: &Self| (part.found.len(), part.form.width.is_some());
        let first = parts.first().filter(|first| parts.iter().all(|part| shape(part) == shape(first)));
        let first =
            first.ok_or_else(|| ArgumentError::new_err("every stage must have equally many queries"))?;
        let (has_meta, mut found, mut unpickled_meta) =
            (parts.iter().any(|part| part.may_have_meta()), Found::new(), Vec::new());
        for query in 0..first.found.len() {
            let each: Vec<_> = parts.iter().map(|part| &part.found[query]).collect();
            let hits = combine(&each);
            if has_meta {
                let mut records = HashMap::new();
                for (part, hits) in parts.iter().zip(each) {
                    records.extend(hits.ids.iter().zip(part.meta_of(py, query)?));
                }
                unpickled_meta.push(PyList::new(py, hits.ids.iter().map(|id| records.get(id)))?.unbind());
            }
            found.push(hits);
        }
        let width = first.form.width.map(|_| width_of(&found, k));
        let ids = parts.iter().find_map(|part| part.form.ids.filter(|&kind| kind == IdKind::String));
        Ok(Self { unpickled_meta, ..Self::new(found, Form { width, ids, ..first.form }) })
    }

    /// The same hits, whose scores are those of a `metric`.
    pub fn under(self, metric: Metric) -> Self {
        Self { form: Form { metric, ..self.form }, ..self }
    }

    /// Has `flat` make an array of what `convert` gives for one `part` of every hit, or for none as padding.
    fn array<'a, 'py, P: 'a, T>(
        &'a self,
        part: impl Fn(&'a anear::Hits) -> &'a [P],
        convert: impl Fn(Option<&'a P>) -> T,
        flat: impl FnOnce(Vec<T>) -> PyResult<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let Some(width) = self.form.width else {
            return flat(part(&self.found[0]).iter().map(Some).map(convert).collect());
        };
        let (mut values, queries) = (Vec::new(), self.found.len());
        let too_large = |_| {
            OutOfMemoryError::new_err(format!("{queries} queries padded to k={width} do not fit in memory"))
        };
        values.try_reserve_exact(queries.max(1).saturating_mul(width)).map_err(too_large)?;
        for (query, hits) in self.found.iter().enumerate() {
            values.extend(part(hits).iter().map(Some).map(&convert));
            values.resize_with((query + 1) * width, || convert(None));
        }
        flat(values)?.call_method1("reshape", (queries, width))
    }

    fn floats<'py>(
        &self,
        py: Python<'py>,
        padding: f32,
        of_score: impl Fn(f32) -> f32,
    ) -> PyResult<Object<'py>> {
        self.array(
            |hits| &hits.scores,
            |score| score.map_or(padding, |&score| of_score(score)),
            |scores| Ok(output::array(py, scores)),
        )
    }

    fn may_have_meta(&self) -> bool {
        !self.unpickled_meta.is_empty() || self.found.iter().any(anear::Hits::may_have_meta)
    }

    fn meta_of<'py>(&self, py: Python<'py>, query: usize) -> PyResult<Bound<'py, PyList>> {
        self.unpickled_meta.get(query).map_or_else(
            || output::records(py, &self.found[query].meta()),
            |meta| Ok(meta.bind(py).get_slice(0, usize::MAX >> 1)),
        )
    }
}

#[pymethods]
impl Hits {
    /// Unpickle hits.
    #[staticmethod]
    fn _restore(
        ids: &Object,
        scores: PyReadonlyArray1<f32>,
        counts: Vec<usize>,
        meta: Vec<Py<PyList>>,
        form: (Option<usize>, String, bool),
    ) -> PyResult<Self> {
        let ((width, metric, has_names), ids, scores) = (form, labels::ids("ids", ids)?, scores.as_array());
        let (mut ids, mut scores) = (ids.into_iter(), scores.iter().copied());
        let mut found = Found::from_elem(anear::Hits::default(), counts.len().max(width.is_none().into()));
        for (hits, count) in found.iter_mut().zip(counts) {
            (hits.ids, hits.scores) = ids.by_ref().zip(&mut scores).take(count).unzip();
        }
        let form =
            Form { width, metric: metric.parse().map_err(raise)?, ids: has_names.then_some(IdKind::String) };
        Ok(Self { unpickled_meta: meta, ..Self::new(found, form) })
    }

    /// The best `k` of the same queries' hits in several shards, or with no `k` all of them.
    #[staticmethod]
    fn _merge(py: Python, parts: Vec<Bound<Self>>, k: Option<usize>) -> PyResult<Self> {
        let parts: Vec<_> = parts.iter().map(Bound::get).collect();
        Self::combined(py, &parts, k, |each| anear::Hits::merge(each, k.unwrap_or(anear::ALL)))
    }

    /// The rows' ids.
    #[getter]
    fn ids(&self, py: Python) -> PyResult<&Py<PyAny>> {
        let array = || match self.form.ids {
            Some(IdKind::String) => {
                self.array(|hits| &hits.ids, |id| id, |ids| output::ids(py, ids.into_iter(), self.form.ids))
            }
            _ => self.array(|hits| &hits.ids, output::number, |ids| Ok(output::array(py, ids))),
        };
        self.ids.get_or_try_init(py, || array().map(Bound::unbind))
    }

    /// Larger is better: the cosine, the inner product, or the negated squared distance.
    #[getter]
    fn scores(&self, py: Python) -> PyResult<&Py<PyAny>> {
        self.scores.get_or_try_init(py, || Ok(self.floats(py, f32::NEG_INFINITY, |score| score)?.unbind()))
    }

    /// The Euclidean distance (not squared), or 1 - cosine.
    #[getter]
    fn distances<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let metric = self.form.metric;
        if metric.distance(0.0).is_none() {
            return Err(ArgumentError::new_err(
                "the metric ip has no distances, and nor has MaxSim, a fusion or a function; use scores",
            ));
        }
        self.floats(py, f32::INFINITY, |score| metric.distance(score).unwrap_or(f32::NAN))
    }

    /// A dict of metadata for each hit. A batch has such a list for each query, unpadded.
    #[getter]
    fn meta(&self, py: Python) -> PyResult<&Py<PyList>> {
        let each =
            || (0..self.found.len()).map(|query| self.meta_of(py, query)).collect::<PyResult<Vec<_>>>();
        self.meta.get_or_try_init(py, || {
            if self.form.width.is_some() { PyList::new(py, each()?) } else { self.meta_of(py, 0) }
                .map(Bound::unbind)
        })
    }

    fn __len__(&self) -> usize {
        if self.form.width.is_some() { self.found.len() } else { self.found[0].ids.len() }
    }

    fn __getitem__(&self, py: Python, query: isize) -> PyResult<Self> {
        if self.form.width.is_none() {
            return Err(ArgumentError::new_err("these are one query's hits; use .ids and .scores"));
        }
        let count = self.found.len();
        let at = if query < 0 { count.checked_add_signed(query) } else { Some(query.unsigned_abs()) };
        let at = at.filter(|&at| at < count).ok_or_else(|| {
            PyIndexError::new_err(format!("there is no query {query} in a batch of {count}"))
        })?;
        let unpickled_meta = self.unpickled_meta.get(at).map(|meta| meta.clone_ref(py)).into_iter().collect();
        Ok(Self {
            unpickled_meta,
            ..Self::new([self.found[at].clone()].into(), Form { width: None, ..self.form })
        })
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        Ok(format!("Hits(ids={:?}, scores={:?})", self.ids(py)?.bind(py), self.scores(py)?.bind(py)))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, Object<'py>)> {
        let Form { width, metric, ids } = self.form;
        let (found, has_names) = (&self.found, ids == Some(IdKind::String));
        let arguments = (
            output::ids(py, found.iter().flat_map(|hits| &hits.ids).map(Some), ids)?,
            output::array(py, found.iter().flat_map(|hits| &hits.scores).copied().collect()),
            found.iter().map(|hits| hits.ids.len()).collect::<Vec<_>>(),
            (0..if self.may_have_meta() { found.len() } else { 0 })
                .map(|query| self.meta_of(py, query))
                .collect::<PyResult<Vec<_>>>()?,
            (width, metric.name(), has_names),
        );
        Ok((py.get_type::<Self>().getattr("_restore")?, arguments.into_pyobject(py)?.into_any()))
    }
}
