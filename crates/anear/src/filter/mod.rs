//! Which rows a search or a delete is for.

mod allow;
mod cells;
mod node;
mod parse;
pub(crate) mod selection;

use std::str::FromStr;

pub use self::allow::Allow;
use crate::{Error, Result, Value};

/// A condition on metadata, in the JSON form of MongoDB, Chroma and Pinecone.
///
/// ```
/// let filter: anear::Filter = r#"{"tenant": "acme", "year": {"$gte": 2024}}"#.parse()?;
/// # Ok::<(), anear::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Filter(Tree);

#[derive(Clone, Debug)]
enum Tree {
    All(Vec<Tree>),
    Any(Vec<Tree>),
    Not(Box<Tree>),
    Field(String, Test),
}

#[derive(Clone, Debug)]
enum Test {
    In(Vec<Value>),
    Compare { value: Value, above: bool, or_equal: bool },
    Exists,
    Contains(Value),
}

impl Filter {
    /// Reads a [`Value::Map`] of fields and operators.
    pub fn new(condition: Value) -> Result<Self> {
        parse::condition(condition, 0)
            .map(Self)
            .map_err(|cause| Error::Invalid(format!("the filter cannot be used: {cause}")))
    }

    /// Whether it names no field, and so says nothing of any row.
    pub(crate) fn is_blank(&self) -> bool {
        self.0.is_blank()
    }
}

impl Tree {
    fn is_blank(&self) -> bool {
        match self {
            Self::All(trees) | Self::Any(trees) => trees.iter().all(Self::is_blank),
            Self::Not(tree) => tree.is_blank(),
            Self::Field(..) => false,
        }
    }
}

impl FromStr for Filter {
    type Err = Error;

    fn from_str(json: &str) -> Result<Self> {
        Self::new(
            serde_json::from_str(json)
                .map_err(|cause| Error::Invalid(format!("the filter is not valid JSON: {cause}")))?,
        )
    }
}
