//! A filter as it applies to one segment.
//!
//! Nothing is worked out ahead for all rows. A walk tests the rows that it meets, and a scan lists those of the
//! narrowest condition and tests them against the others.

use std::ops::Range;
use std::sync::Arc;

use anear_vectors::Among;

use super::allow::Allowed;
use super::cells::{CellTest, Shape};
use super::node::{Node, distinct};
use super::{Allow, Filter, Test, Tree};
use crate::meta::column::{Column, FIRST_VALUE};
use crate::meta::key;
use crate::meta::table::{Schema, Table};
use crate::segment::{Ids, Live};
use crate::{Error, Result, Value};

const FIELDS_NAMED: usize = 20;

/// The rows of a segment that a call is for.
pub(crate) enum Selection {
    Nothing,
    Everything,
    Some(Arc<dyn Among>),
}

impl Selection {
    /// The rows that are not deleted, and that pass `filter` and `allow`.
    pub fn of(live: &Live, schema: &Schema, filter: Option<&Filter>, allow: Option<&Allow>) -> Result<Self> {
        if filter.is_none() && allow.is_none() {
            return Ok(live.deleted.clone().map_or(Self::Everything, |deleted| Self::Some(deleted)));
        }
        let (segment, rows) = (&live.segment, live.segment.rows);
        let filter = filter.map(|filter| compile(&filter.0, false, schema, &segment.meta)).transpose()?;
        let conditions = filter.into_iter().chain(allow.map(|allow| allowed(allow, &segment.ids)));
        let node = Node::all(conditions.chain(live.deleted.clone().map(Node::Kept)).collect());
        Ok(match (node.estimate(rows), node) {
            ((_, Some(0)), _) => Self::Nothing,
            (_, Node::All(nodes)) if nodes.is_empty() => Self::Everything,
            ((count, _), node) => Self::Some(Arc::new(Selected { node, rows, count })),
        })
    }

    /// Refuses a `filter` that does not fit `schema`, with no segment.
    pub fn check(filter: &Filter, schema: &Schema) -> Result<()> {
        compile(&filter.0, false, schema, &Table::default()).map(drop)
    }

    pub fn among(&self) -> Option<&Arc<dyn Among>> {
        if let Self::Some(among) = self { Some(among) } else { None }
    }

    /// Each of its rows, in a segment of so many.
    pub fn list(&self, rows: usize) -> Vec<u32> {
        self.among().map_or_else(
            || (0..if let Self::Nothing = self { 0 } else { rows as u32 }).collect(),
            |among| among.list(),
        )
    }
}

/// Negations are carried down to the columns, which can often list the rows that then pass.
fn compile(tree: &Tree, negated: bool, schema: &Schema, table: &Table) -> Result<Node> {
    let (name, test) = match tree {
        Tree::Not(tree) => return compile(tree, !negated, schema, table),
        Tree::All(trees) | Tree::Any(trees) => {
            let nodes =
                trees.iter().map(|tree| compile(tree, negated, schema, table)).collect::<Result<_>>()?;
            return Ok(if matches!(tree, Tree::All(_)) != negated {
                Node::all(nodes)
            } else {
                Node::Any(nodes)
            });
        }
        Tree::Field(name, test) => (name, test),
    };
    let field = *schema.get(name).ok_or_else(|| unknown_field(name, schema))?;
    let values = match test {
        Test::In(values) => &values[..],
        Test::Compare { value, .. } | Test::Contains(value) => std::slice::from_ref(value),
        Test::Exists => &[],
    };
    let (column, mut key, mut equal, mut has_null) = (table.column(name), Vec::new(), Vec::new(), false);
    for value in values {
        key::write(value, &mut { field }, &mut key).map_err(|cause| {
            Error::Invalid(format!("the filter on the field {name:?} cannot be used: {cause}"))
        })?;
        equal.extend(column.map(|column| column.equal_to(&key)));
        has_null |= key == key::NULL;
    }
    Ok(match column {
        Some(column) => on_column(column, test, equal, negated),
        None if has_null != negated => Node::All(Vec::new()),
        None => Node::Any(Vec::new()),
    })
}

/// `equal` has the codes of each of the test's values.
#[allow(clippy::single_range_in_vec_init)]
fn on_column(column: &Arc<Column>, test: &Test, equal: Vec<Range<u32>>, negated: bool) -> Node {
    let cells = |codes, shape, negated| Node::Cells(CellTest::new(column, codes, shape, negated));
    match test {
        Test::In(_) => cells(equal, Shape::Any, negated),
        Test::Exists => cells(vec![0..FIRST_VALUE], Shape::One, !negated),
        Test::Compare { above, or_equal, .. } => {
            let border = if above == or_equal { equal[0].start } else { equal[0].end };
            cells(
                vec![if *above { border..column.codes() } else { FIRST_VALUE..border }],
                Shape::Any,
                negated,
            )
        }
        Test::Contains(Value::Text(part)) if !column.has_lists() || column.has_single_values() => {
            let holds =
                |code: &u32| key::text(column.key(*code)).is_some_and(|text| text.contains(part.as_str()));
            let within = (FIRST_VALUE..column.codes()).filter(holds).map(|code| code..code + 1).collect();
            let either = vec![cells(equal, Shape::List, negated), cells(within, Shape::One, negated)];
            if negated { Node::all(either) } else { Node::Any(either) }
        }
        Test::Contains(_) => cells(equal, Shape::List, negated),
    }
}

fn unknown_field(name: &str, schema: &Schema) -> Error {
    let known: Vec<_> = schema.keys().take(FIELDS_NAMED).map(|name| format!("{name:?}")).collect();
    let known = if known.is_empty() {
        "the index has no metadata".into()
    } else {
        format!("its fields are {}", known.join(", "))
    };
    Error::Invalid(format!(
        "the filter names the unknown field {name:?}; {known}{}",
        if schema.len() > FIELDS_NAMED { " and more" } else { "" }
    ))
}

fn allowed(allow: &Allow, ids: &Ids) -> Node {
    match &allow.0 {
        Allowed::Mask(bits, ones) => Node::Mask(bits.clone(), *ones, ids.clone()),
        Allowed::Ids(allowed) => {
            Node::Rows(distinct(allowed.iter().filter_map(|id| ids.find(id.key())).collect()))
        }
    }
}

struct Selected {
    node: Node,
    rows: usize,
    count: usize,
}

impl Among for Selected {
    fn count(&self) -> usize {
        self.count
    }

    fn has(&self, row: u32) -> bool {
        self.node.has(row)
    }

    fn list(&self) -> Vec<u32> {
        self.node.list(self.rows)
    }
}
