//! JSON Lines: on each line an object with a `vector` of terms and weights, or with a `text`.

use std::fmt;

use anear_vectors::{Error, Result};
use serde::Deserialize;
use serde::de::{MapAccess, Visitor};

use super::SparseTable;
use crate::{Collection, Table};

#[derive(Deserialize)]
struct Line {
    vector: Option<Entries>,
    text: Option<String>,
}

/// Every entry of an object, so that repeated terms add as they do elsewhere.
struct Entries(Vec<(String, f32)>);

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object from terms to weights")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

pub(crate) fn read(text: &str) -> Result<Collection> {
    let (mut table, mut texts, mut has_vectors) = (SparseTable::default(), Vec::new(), None);
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let fault = |cause: String| Error::Invalid(format!("line {number}: {cause}"));
        // Files that were joined each bring their own byte order mark.
        let line = line.trim_start_matches(['\u{feff}', ' ', '\t']);
        if !line.starts_with('{') {
            return Err(fault("each line must be one JSON object".into()));
        }
        let line: Line = serde_json::from_str(line)
            .map_err(|cause| fault(cause.to_string().replace(" at line 1 column", " at column")))?;
        match (*has_vectors.get_or_insert(line.vector.is_some()), line.vector, line.text) {
            (true, Some(Entries(entries)), _) => {
                entries.iter().try_for_each(|(term, weight)| table.push_name(term, *weight))?;
                table.end_row();
            }
            (false, None, Some(text)) => texts.push(text),
            (true, None, _) => return Err(fault("it has no \"vector\", as the first line does".into())),
            (false, Some(_), _) => {
                return Err(fault("it has a \"vector\", and the first line has none".into()));
            }
            (false, None, None) => return Err(fault("it has neither a \"vector\" nor a \"text\"".into())),
        }
    }
    Ok(match has_vectors {
        Some(true) => Collection::Sparse(table),
        Some(false) => Collection::Text(texts),
        None => Collection::Dense(Table { values: Vec::new(), columns: 0 }),
    })
}
