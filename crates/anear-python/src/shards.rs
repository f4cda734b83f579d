//! Shards that Python's functions reach.

use std::sync::{Mutex, PoisonError};

use anear::{Error, IdKind, Metric, Near, Result};
use pyo3::prelude::*;

use crate::errors::ArgumentError;
use crate::hits::{Form, Hits};

pub(crate) struct Shards<'a> {
    /// The field and the queries of each `Near`.
    asked: Vec<(Option<&'a str>, &'a Py<PyAny>)>,
    nearest: Py<PyAny>,
    scores: Py<PyAny>,
    /// What they gave for each, which holds the rows' metadata.
    answers: Mutex<Vec<(usize, Py<Hits>)>>,
}

impl<'a> Shards<'a> {
    pub fn new(asked: Vec<(Option<&'a str>, &'a Py<PyAny>)>, nearest: Py<PyAny>, scores: Py<PyAny>) -> Self {
        Self { asked, nearest, scores, answers: Mutex::default() }
    }

    /// The best `k` that were `found`, whose scores may be those of the `Near` with some number.
    pub fn described(
        self,
        py: Python,
        found: Vec<anear::Hits>,
        k: usize,
        scored_by: Option<usize>,
    ) -> PyResult<Hits> {
        let (answers, mut found) =
            (self.answers.into_inner().unwrap_or_else(PoisonError::into_inner), found.into_iter());
        let last = answers.iter().find(|(number, _)| Some(*number) == scored_by);
        let parts: Vec<_> = answers.iter().map(|(_, hits)| hits.get()).collect();
        let hits = Hits::combined(py, &parts, Some(k), |_| found.next().unwrap_or_default())?;
        Ok(hits.under(last.map_or(Metric::Ip, |(_, hits)| hits.get().form.metric)))
    }

    fn ask(
        &self,
        function: &Py<PyAny>,
        number: usize,
        last: impl for<'py> IntoPyObject<'py>,
    ) -> Result<Vec<anear::Hits>> {
        let (field, queries) = self.asked[number];
        let answer = Python::attach(|py| {
            let answer = function.bind(py).call1((field, queries, last))?;
            answer
                .cast_into::<Hits>()
                .map(Bound::unbind)
                .map_err(|_| ArgumentError::new_err("shards must give Hits"))
        });
        let answer = answer.map_err(|raised| Error::Caller(raised.into()))?;
        let found = answer.get().found.to_vec();
        self.answers.lock().unwrap_or_else(PoisonError::into_inner).push((number, answer));
        Ok(found)
    }
}

impl anear::Shards for Shards<'_> {
    fn nearest(&self, number: usize, _: Near, k: usize) -> Result<Vec<anear::Hits>> {
        self.ask(&self.nearest, number, k)
    }

    fn scores(&self, number: usize, _: Near, rows: Vec<anear::Hits>) -> Result<Vec<anear::Hits>> {
        let ids =
            rows.iter().flat_map(|hits| &hits.ids).next().and_then(anear::Id::name).map(|_| IdKind::String);
        self.ask(
            &self.scores,
            number,
            Hits::new(rows.into(), Form { width: Some(0), metric: Metric::Ip, ids }),
        )
    }
}
