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

    /// Whether every row passes, whatever its metadata, as under `{}`.
    pub(crate) fn passes_all(&self) -> bool {
        self.0.always(true)
    }
}

impl Tree {
    /// Whether its form alone gives every row this `outcome`.
    fn always(&self, outcome: bool) -> bool {
        match self {
            Self::All(trees) | Self::Any(trees) if matches!(self, Self::All(_)) == outcome => {
                trees.iter().all(|tree| tree.always(outcome))
            }
            Self::All(trees) | Self::Any(trees) => trees.iter().any(|tree| tree.always(outcome)),
            Self::Not(tree) => tree.always(!outcome),
            Self::Field(_, test) => !outcome && matches!(test, Test::In(values) if values.is_empty()),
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
