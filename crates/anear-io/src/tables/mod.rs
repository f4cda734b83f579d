//! Tables: columns of vectors, ids and metadata.

mod cells;
pub(crate) mod delimited;
mod dialect;
mod numbers;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
pub(crate) mod roles;
pub(crate) mod words;

#[cfg(not(feature = "parquet"))]
pub(crate) mod parquet {
    pub(crate) fn read(_: &crate::Source, _: super::Want) -> anear::Result<crate::Records> {
        Err(anear::Error::Invalid("anear-io was built without its feature parquet".into()))
    }
}

pub(crate) use self::cells::harmless;

/// What a table is read for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Want {
    Rows,
    Ids,
    /// That of so many rows.
    Meta(usize),
}
