//! What users call their rows.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The largest integer id.
pub const MAX_ID: u64 = i64::MAX.cast_unsigned();

/// A row's id. Those of one index are all integers or all strings.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Id {
    /// From 0 to [`MAX_ID`].
    Number(u64),
    /// Any string.
    Name(String),
}

/// Which of the two an index has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum IdKind {
    Integer,
    String,
}

impl Id {
    /// The integer, if it is one.
    pub fn number(&self) -> Option<u64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    /// The string, if it is one.
    pub fn name(&self) -> Option<&str> {
        if let Self::Name(name) = self { Some(name) } else { None }
    }

    pub(crate) fn kind(&self) -> IdKind {
        if self.number().is_some() { IdKind::Integer } else { IdKind::String }
    }

    pub(crate) fn key(&self) -> IdKey<'_> {
        match self {
            Self::Number(number) => IdKey::Number(*number),
            Self::Name(name) => IdKey::Name(name.as_bytes()),
        }
    }
}

impl IdKind {
    /// Refuses `ids` of the other kind.
    pub(crate) fn check(self, ids: &[Id]) -> Result<()> {
        let Some(odd) = ids.iter().find(|id| id.kind() != self) else { return Ok(()) };
        let [given, held] =
            if self == Self::Integer { ["a string", "integers"] } else { ["an integer", "strings"] };
        Err(Error::Invalid(format!("the id {} is {given}, but this index's ids are {held}", odd.key())))
    }
}

impl From<u64> for Id {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

impl From<&str> for Id {
    fn from(name: &str) -> Self {
        Self::Name(name.into())
    }
}

impl From<String> for Id {
    fn from(name: String) -> Self {
        Self::Name(name)
    }
}

impl PartialEq<u64> for Id {
    fn eq(&self, other: &u64) -> bool {
        self.number() == Some(*other)
    }
}

impl PartialEq<&str> for Id {
    fn eq(&self, other: &&str) -> bool {
        self.name() == Some(other)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Name(name) => name.fmt(formatter),
        }
    }
}

/// A borrowed id. It prints as messages name it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum IdKey<'a> {
    Number(u64),
    Name(&'a [u8]),
}

impl IdKey<'_> {
    #[inline]
    pub fn to_id(self) -> Id {
        match self {
            Self::Number(number) => Id::Number(number),
            Self::Name(name) => Id::Name(String::from_utf8_lossy(name).into()),
        }
    }
}

impl fmt::Display for IdKey<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Name(name) => write!(formatter, "{:?}", String::from_utf8_lossy(name)),
        }
    }
}
