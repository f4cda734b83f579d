//! The JSON that describes a folder of sections.

use anear_vectors::store::{Bytes, Sections};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

const MANIFEST: &str = "manifest";

/// Adds a `manifest` to `sections`.
pub(crate) fn to_json(sections: Sections, manifest: &impl Serialize) -> Result<Sections> {
    Ok(sections.with(MANIFEST, Bytes::copy_of(&serde_json::to_vec(manifest).map_err(bad_manifest)?)))
}

/// Reads the manifest among `sections`.
pub(crate) fn from_json<T: DeserializeOwned>(sections: &Sections) -> Result<T> {
    serde_json::from_slice(&sections.records(MANIFEST, 1)?).map_err(bad_manifest)
}

pub(crate) fn bad_manifest(cause: impl std::fmt::Display) -> Error {
    Error::Format(format!("a manifest cannot be used: {cause}"))
}
