//! From a filter's JSON form to its tree.

use super::{Test, Tree};
use crate::{MAX_DEPTH, Value};

const OPERATORS: &str = "$eq, $ne, $gt, $gte, $lt, $lte, $in, $nin, $exists, $contains, $not";

/// An object of fields and of `$and`, `$or` and `$not`, all of which must hold. It lies `depth` levels down.
pub(super) fn condition(value: Value, depth: usize) -> Result<Tree, String> {
    check_depth(depth)?;
    let Value::Map(entries) = value else {
        return Err(format!("an object of fields is needed, not {value}"));
    };
    let conditions = |items: Vec<Value>| {
        items.into_iter().map(|item| condition(item, depth + 2)).collect::<Result<_, _>>()
    };
    all(entries.into_iter().map(|(name, value)| match (name.as_str(), value) {
        ("$and", Value::List(items)) => conditions(items).map(Tree::All),
        ("$or", Value::List(items)) => conditions(items).map(Tree::Any),
        ("$and" | "$or", other) => Err(format!("{name} takes a list of conditions, not {other}")),
        ("$not", value) => condition(value, depth + 1).map(not),
        (operator, _) if operator.starts_with('$') => {
            Err(format!("a field, $and, $or or $not is needed, not {operator}"))
        }
        (field, value) => tests(field, value, depth + 1),
    }))
}

/// A value that `field` must equal, or an object of operators.
fn tests(field: &str, value: Value, depth: usize) -> Result<Tree, String> {
    check_depth(depth)?;
    let entries = if let Value::Map(entries) = value { entries } else { vec![("$eq".into(), value)] };
    if entries.is_empty() {
        return Err(format!("the field {field:?} has no operator; expected one of: {OPERATORS}"));
    }
    let on_field = |test| Tree::Field(field.into(), test);
    all(entries.into_iter().map(|(operator, value)| {
        let unfit = |wanted: &str, value: Value| {
            Err(format!("{operator} on the field {field:?} takes {wanted}, not {value}"))
        };
        let tree = match (operator.as_str(), value) {
            ("$not", value) => not(tests(field, value, depth + 1)?),
            ("$eq" | "$ne", list @ Value::List(_)) => {
                return unfit("one value (for several, use $in, $nin or $contains)", list);
            }
            ("$eq" | "$ne", value) => on_field(Test::In(vec![value])),
            ("$in" | "$nin", Value::List(values)) => on_field(Test::In(values)),
            ("$in" | "$nin", other) => return unfit("a list", other),
            ("$exists", Value::Bool(true)) => on_field(Test::Exists),
            ("$exists", Value::Bool(false)) => not(on_field(Test::Exists)),
            ("$exists", other) => return unfit("true or false", other),
            ("$gt" | "$gte" | "$lt" | "$lte" | "$contains", value) if is_missing(&value) => {
                return unfit("a value", value);
            }
            ("$gt" | "$gte" | "$lt" | "$lte", value) => on_field(Test::Compare {
                value,
                above: operator.starts_with("$g"),
                or_equal: operator.ends_with('e'),
            }),
            ("$contains", value) => on_field(Test::Contains(value)),
            _ => {
                return Err(format!(
                    "unknown operator {operator:?} on the field {field:?}; expected one of: {OPERATORS}"
                ));
            }
        };
        Ok(if matches!(operator.as_str(), "$ne" | "$nin") { not(tree) } else { tree })
    }))
}

fn is_missing(value: &Value) -> bool {
    matches!(value, Value::Null) || matches!(value, Value::Float(number) if number.is_nan())
}

fn all(trees: impl Iterator<Item = Result<Tree, String>>) -> Result<Tree, String> {
    let mut trees = trees.collect::<Result<Vec<_>, _>>()?;
    Ok(if trees.len() == 1 { trees.remove(0) } else { Tree::All(trees) })
}

fn not(tree: Tree) -> Tree {
    Tree::Not(Box::new(tree))
}

fn check_depth(depth: usize) -> Result<(), String> {
    if depth < MAX_DEPTH { Ok(()) } else { Err(format!("it is nested more than {MAX_DEPTH} levels deep")) }
}
