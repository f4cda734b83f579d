//! Files of several named arrays, of which one holds the vectors and others may hold their ids and metadata.

pub(crate) mod hdf5;
pub(crate) mod npz;
pub(crate) mod safetensors;

use anear::{Error, Meta, Result, Value};

use crate::arrays::{Array, Stored};
use crate::ids::ids_of;
use crate::source::Source;
use crate::tables::roles::{ID_NAMES, listed, the_only};
use crate::{Records, Role};

pub(crate) struct Entry {
    pub name: String,
    pub shape: Vec<u64>,
    /// `None` if it holds no real numbers.
    pub stored: Option<Stored>,
}

pub(crate) trait Archive {
    fn entries(&self) -> &[Entry];

    /// Has `read` read the array of this `name`.
    fn with_array<T>(&self, name: &str, read: impl FnOnce(Array) -> Result<T>) -> Result<T>;

    /// The values of a list that is not one of real numbers.
    fn others(&self, _name: &str) -> Result<Vec<Value>> {
        Err(Error::Invalid("it holds neither real numbers nor strings".into()))
    }

    /// The entry that was `named`, or else that which is `usual`, or else the only one that is plausible.
    fn chosen(
        &self,
        named: Option<&str>,
        usual: &str,
        is_plausible: impl Fn(&Entry) -> bool,
    ) -> Result<&Entry> {
        let all = self.entries();
        let described = |entries: &[&Entry]| {
            entries.iter().map(|entry| format!("{:?} {:?}", entry.name, entry.shape)).collect::<Vec<_>>()
        };
        if let Some(found) = all.iter().find(|entry| entry.name == named.unwrap_or(usual)) {
            return Ok(found);
        }
        let every = described(&Vec::from_iter(all));
        if let Some(name) = named {
            return Err(Error::Invalid(format!("it has no array {name:?}, only {}", listed(&every))));
        }
        let plausible: Vec<_> = all.iter().filter(|entry| is_plausible(entry)).collect();
        the_only(&described(&plausible), &every).map(|()| plausible[0])
    }
}

pub(crate) fn read(archive: &impl Archive, source: &Source) -> Result<Records> {
    let (options, all) = (source.options, archive.entries());
    let usual = match options.role {
        Role::Rows => "train",
        Role::Queries => "test",
        Role::SampleQueries => "learn",
    };
    let is_table = |entry: &Entry| (2..=3).contains(&entry.shape.len()) && !ID_NAMES.contains(&&*entry.name);
    let are_floats = |entry: &Entry| is_table(entry) && entry.stored.is_some_and(Stored::is_float);
    let has_floats = all.iter().any(are_floats);
    let vectors = archive.chosen(options.column, usual, |entry| {
        if has_floats { are_floats(entry) } else { is_table(entry) && entry.stored.is_some() }
    })?;
    let within = |name: &str| {
        let place = format!("the array {name:?}");
        move |error: Error| error.within(place)
    };
    let rows = archive
        .with_array(&vectors.name, |array| array.rows(None, &source.job))
        .map_err(within(&vectors.name))?;

    let count = rows.count()? as u64;
    let beside: Vec<_> = all
        .iter()
        .filter(|entry| (entry.shape == [count] || entry.shape == [count, 1]) && entry.name != vectors.name)
        .collect();
    let names: Vec<_> = beside.iter().map(|entry| format!("{:?}", entry.name)).collect();
    let find = |name: &str| {
        let missing = || {
            Error::Invalid(format!(
                "it has no list {name:?} as long as its vectors; those that are: {}",
                listed(&names)
            ))
        };
        beside.iter().copied().find(|entry| entry.name == name).ok_or_else(missing)
    };
    let ids = match options.id_column {
        Some("") => None,
        Some(name) => Some(find(name)?),
        None => {
            let folder = vectors.name.trim_end_matches(|letter| letter != '/');
            let is_named = |entry: &&Entry| {
                ID_NAMES.contains(&&*entry.name.strip_prefix(folder).unwrap_or(&entry.name).to_lowercase())
            };
            // Beside `train`, they are not those of `test`.
            let are_own = |entry: &&Entry| {
                beside.iter().any(|own| own.name == entry.name)
                    || all.iter().filter(|entry| is_table(entry)).count() == 1
            };
            all.iter().filter(is_named).find(are_own).map(|entry| find(&entry.name)).transpose()?
        }
    };
    let kept = match options.meta_columns {
        Some(names) => names.iter().map(|name| find(name)).collect::<Result<_>>()?,
        None => Vec::from_iter(
            beside.iter().copied().filter(|entry| ids.is_none_or(|ids| ids.name != entry.name)),
        ),
    };
    let values = |entry: &Entry| {
        let numbers = |array: Array| match array.stored.is_float() {
            true => Ok(array.values::<f64>(&source.job)?.into_iter().map(Value::Float).collect()),
            false => Ok(array.values::<i128>(&source.job)?.into_iter().map(Value::Int).collect()),
        };
        if entry.stored.is_some() {
            archive.with_array(&entry.name, numbers)
        } else {
            archive.others(&entry.name)
        }
        .map_err(within(&entry.name))
    };
    let meta =
        kept.into_iter().try_fold(Meta::default(), |meta, entry| meta.column(&entry.name, values(entry)?))?;
    let ids = ids.map(|entry| ids_of(values(entry)?).map_err(within(&entry.name))).transpose()?;
    Ok(Records { ids, meta, ..Records::of(rows) })
}
