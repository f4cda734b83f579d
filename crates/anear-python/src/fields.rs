//! Rows that may come as a dict of named fields.

use anear::Input;
use anear_io::{ReadOptions, Role};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyMapping, PyString, PyTuple};

use crate::arguments::{Object, required};
use crate::files::Records;
use crate::input::{Given, Room};

pub(crate) enum Fields<'py> {
    Unnamed(Given<'py>),
    Named(Vec<(String, Given<'py>)>),
    Read(Bound<'py, Records>),
}

impl<'py> Fields<'py> {
    /// Rows to build from, in so much `working_memory`.
    pub fn rows(name: &str, value: &Object<'py>, working_memory: Option<usize>) -> PyResult<Self> {
        let role = if name == "vectors" { Role::Rows } else { Role::SampleQueries };
        if let Some(records) =
            Records::of(value, ReadOptions { role, working_memory, ..ReadOptions::default() }, None)?
        {
            return Ok(Self::Read(records));
        }
        let Some(entries) = entries(value)? else { return Given::rows(name, value).map(Self::Unnamed) };
        Self::named(entries, |field, value| Given::rows(&format!("the field {field:?}"), value))
    }

    /// One row or several, for this `index`.
    pub fn one_or_more(name: &str, value: &Object<'py>, index: &anear::Index) -> PyResult<Self> {
        let role = if name == "vectors" { Role::Rows } else { Role::Queries };
        if !is_plain(value)
            && let Some(records) =
                Records::of(value, ReadOptions { role, ..ReadOptions::default() }, Some(index))?
        {
            return Ok(Self::Read(records));
        }
        let Some(entries) = entries(value)? else {
            return Given::one_or_more(
                name,
                value,
                index.kind_and_metric(None).map_or(None, |field| field.0),
            )
            .map(Self::Unnamed);
        };
        let kind = |field: &str| index.kind_and_metric(Some(field)).map_or(None, |field| field.0);
        Self::named(entries, |field, value| {
            Given::one_or_more(&format!("the field {field:?}"), value, kind(field))
        })
    }

    fn named(
        entries: Vec<(Object<'py>, Object<'py>)>,
        read: impl Fn(&str, &Object<'py>) -> PyResult<Given<'py>>,
    ) -> PyResult<Self> {
        let field = |(name, value): &(Object<'py>, Object<'py>)| {
            let name: String = required("a field's name", name)?;
            read(&name, value).map(|given| (name, given))
        };
        entries.iter().map(field).collect::<PyResult<_>>().map(Self::Named)
    }

    pub fn is_single(&self) -> bool {
        match self {
            Self::Unnamed(given) => given.is_single,
            Self::Read(_) => false,
            Self::Named(fields) => fields.iter().all(|(_, given)| given.is_single),
        }
    }

    /// The file's, if the rows came from one.
    pub fn records(&self) -> Option<&Records> {
        if let Self::Read(records) = self { Some(records.get()) } else { None }
    }

    /// Calls `work` with the rows.
    pub fn with<R>(&self, work: impl FnOnce(Input) -> PyResult<R>) -> PyResult<R> {
        let fields = match self {
            Self::Unnamed(given) => return given.with(work),
            Self::Read(records) => return records.get().with(records.py(), work),
            Self::Named(fields) => fields,
        };
        let rooms: Vec<Room> = fields.iter().map(|(_, given)| given.room()).collect();
        let inputs =
            fields.iter().zip(&rooms).map(|((name, given), room)| Ok((name.as_str(), given.input(room)?)));
        work(Input::Fields(&inputs.collect::<PyResult<Vec<_>>>()?))
    }
}

/// The usual forms of a query, which must take no longer to tell than this.
fn is_plain(value: &Object) -> bool {
    value.is_instance_of::<numpy::PyUntypedArray>() || value.is_instance_of::<PyString>()
}

/// The entries of a mapping whose first holds rows or a row. In a sparse row that is a number.
fn entries<'py>(value: &Object<'py>) -> PyResult<Option<Vec<(Object<'py>, Object<'py>)>>> {
    let Some(mapping) = (!is_plain(value) && !value.is_instance_of::<PyTuple>())
        .then(|| value.cast::<PyMapping>().ok())
        .flatten()
    else {
        return Ok(None);
    };
    let Some(first) = value.try_iter()?.next().transpose()? else { return Ok(None) };
    let held = mapping.get_item(&first)?;
    let holds_rows = first.is_instance_of::<PyString>()
        && !held.is_instance_of::<PyFloat>()
        && (held.len().is_ok() || held.hasattr("tocsr")?);
    holds_rows.then(|| mapping.items()?.extract()).transpose()
}

/// A value for all fields, and those for some.
pub(crate) type PerField = (Option<String>, Vec<(String, String)>);

/// An option that is one string for all fields, or a dict with one for each of some.
pub(crate) fn per_field(name: &str, value: Option<&Object>) -> PyResult<PerField> {
    let Some(value) = value else { return Ok((None, Vec::new())) };
    let Ok(each) = value.cast::<PyDict>() else { return Ok((Some(required(name, value)?), Vec::new())) };
    let entry = |(field, own): (Object, Object)| {
        Ok((
            required("a field's name", &field)?,
            required(&format!("the {name} of the field {field:?}"), &own)?,
        ))
    };
    Ok((None, each.iter().map(entry).collect::<PyResult<_>>()?))
}
