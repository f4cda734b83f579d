//! JSON Lines: on each line an object with a `vector`, a `text` or named `fields` of those, perhaps an `id`, and any metadata.

use anear::{Collection, Id, MAX_ID, Meta, Result, SparseTable, Value};

use crate::records::untyped;
use crate::source::Source;
use crate::tables::roles::{ID_NAMES, the_only};
use crate::{ReadOptions, Records};

type Object = Vec<(String, Value)>;

/// The rows of a file of vectors or texts.
pub(crate) fn read(source: &Source) -> Result<Records> {
    let (mut rows, mut ids, mut meta, mut has_ids) = (None, Vec::new(), Meta::default(), None);
    let mut keys = None;
    for_each_line(source, |mut line| {
        let keys = match &keys {
            Some(keys) => keys,
            None => keys.insert(Keys::of(&line, source.options)?),
        };
        match (take(&mut line, &keys.rows)?, keys.rows.as_str()) {
            (Some(Value::Map(fields)), "fields") => {
                let empty = || {
                    Collection::Fields(
                        fields.iter().map(|(name, value)| (name.clone(), no_rows(Some(value)))).collect(),
                    )
                };
                push_fields(rows.get_or_insert_with(empty), fields)?;
            }
            (Some(value), _) => push(rows.get_or_insert_with(|| no_rows(Some(&value))), value, &keys.rows)?,
            (None, key) if rows.is_some() => {
                return Err(format!("it has no {key:?}, as the first line does"));
            }
            (None, key) => return Err(format!("it has no {key:?}")),
        }
        let is_guess = keys.rows == "text" && source.options.column.is_none();
        if let Some((name, _)) = line.iter().find(|(name, value)| {
            is_guess && (is_vector(value) || (name == "vector" && *value != Value::Null))
        }) {
            return Err(format!("it has a {name:?}, and the first line has none; choose with column"));
        }
        match (keys.id.as_ref().map_or(Ok(None), |key| take(&mut line, key))?, has_ids) {
            (None, Some(true)) => return Err("it has no \"id\", as the first line does".into()),
            (Some(_), Some(false)) => return Err("it has an \"id\", and the first line has none".into()),
            (id, _) => {
                has_ids = Some(id.is_some());
                ids.extend(id.map(as_id).transpose()?);
            }
        }
        let is_kept = |(name, _): &(String, Value)| {
            source.options.meta_columns.map_or(!keys.passed_over.contains(name), |kept| kept.contains(name))
        };
        meta.push(flattened(line).filter(is_kept)).map_err(|cause| cause.to_string())
    })?;
    let rows = rows.map_or(Records::none().rows, typed);
    Ok(Records { ids: Some(ids).filter(|_| has_ids == Some(true)), meta, ..Records::of(rows) })
}

/// Which keys hold what, as the first line tells.
struct Keys {
    rows: String,
    id: Option<String>,
    /// Those of other vectors.
    passed_over: Vec<String>,
}

impl Keys {
    fn of(line: &Object, options: &ReadOptions) -> Result<Self, String> {
        let names = |test: fn(&Value) -> bool| {
            Vec::from_iter(line.iter().filter(|(_, value)| test(value)).map(|(name, _)| name.clone()))
        };
        let (vectors, quoted) = (names(is_vector), |names: &[String]| {
            Vec::from_iter(names.iter().map(|name| format!("{name:?}")))
        });
        let usual = |name: &'static str| has(line, name).then_some(name);
        let named = options
            .column
            .or(usual("vector"))
            .or(usual("fields").filter(|_| !has(line, "text")))
            .or(usual("embedding").or(usual("text")).filter(|_| vectors.is_empty()));
        let rows = match named {
            Some(name) => name.into(),
            None if vectors.is_empty() => return Err("it has neither a \"vector\" nor a \"text\"".into()),
            None => the_only(&quoted(&vectors), &[])
                .map(|()| vectors[0].clone())
                .map_err(|cause| cause.to_string())?,
        };
        let id = options.id_column.or(ID_NAMES[..2].iter().copied().find_map(usual)).unwrap_or("id");
        if options.id_column.is_some_and(|key| !key.is_empty() && !has(line, key)) {
            return Err(format!("it has no {id:?}"));
        }
        Ok(Self {
            passed_over: if options.column.is_some() { vectors } else { Vec::new() },
            rows,
            id: Some(id.into()).filter(|_| !id.is_empty()),
        })
    }
}

fn is_vector(value: &Value) -> bool {
    let Value::List(items) = value else { return false };
    items.iter().any(|item| matches!(item, Value::Float(_)) || is_vector(item))
}

fn has(line: &Object, key: &str) -> bool {
    line.iter().any(|(name, value)| name == key && *value != Value::Null)
}

fn typed(rows: Collection) -> Collection {
    match rows {
        Collection::Dense { values, dimension } => untyped(values, dimension),
        Collection::Fields(fields) => {
            Collection::Fields(fields.into_iter().map(|(name, rows)| (name, typed(rows))).collect())
        }
        _ => rows,
    }
}

/// A file of metadata alone.
pub(crate) fn read_meta(source: &Source) -> Result<Meta> {
    let mut meta = Meta::default();
    for_each_line(source, |line| meta.push(flattened(line)).map_err(|cause| cause.to_string())).map(|()| meta)
}

/// The `id` on each line.
pub(crate) fn read_ids(source: &Source) -> Result<Vec<Id>> {
    let mut ids = Vec::new();
    for_each_line(source, |mut line| {
        as_id(take(&mut line, "id")?.ok_or("it has no \"id\"")?).map(|id| ids.push(id))
    })
    .map(|()| ids)
}

fn for_each_line(source: &Source, mut visit: impl FnMut(Object) -> Result<(), String>) -> Result<()> {
    source.lines()?.for_each(|line| match serde_json::from_str(line) {
        Ok(Value::Map(entries)) => visit(entries),
        Err(cause) if line.starts_with('{') => {
            Err(cause.to_string().replace(" at line 1 column", " at column"))
        }
        _ => Err("each line must be one JSON object".into()),
    })
}

/// Removes the value of `key`. A null one is as good as none.
fn take(line: &mut Object, key: &str) -> Result<Option<Value>, String> {
    let mut values = line.extract_if(.., |(name, _)| name == key).map(|(_, value)| value);
    match (values.next(), values.next()) {
        (value, None) => Ok(value.filter(|value| *value != Value::Null)),
        _ => Err(format!("it has {key:?} twice")),
    }
}

/// The fields of a `meta` or `metadata` object count as the line's own.
fn flattened(line: Object) -> impl Iterator<Item = (String, Value)> {
    line.into_iter().flat_map(|(name, value)| match value {
        Value::Map(fields) if name == "meta" || name == "metadata" => fields,
        value => vec![(name, value)],
    })
}

/// No rows of the kind of `first`.
fn no_rows(first: Option<&Value>) -> Collection {
    match first {
        Some(Value::List(values)) if matches!(values.first(), None | Some(Value::List(_))) => {
            Collection::Multi { values: Vec::new(), dimension: 0, offsets: vec![0] }
        }
        Some(Value::List(values)) => Collection::Dense { values: Vec::new(), dimension: values.len() },
        Some(Value::Text(_)) | None => Collection::Text(Vec::new()),
        Some(_) => Collection::Sparse(SparseTable::default()),
    }
}

fn push_fields(rows: &mut Collection, mut given: Object) -> Result<(), String> {
    let Collection::Fields(fields) = rows else {
        return Err("it has \"fields\", and the first line has none".into());
    };
    for (name, rows) in fields {
        let value = take(&mut given, name)?.ok_or_else(|| format!("it lacks the field {name:?}"))?;
        let key = if matches!(rows, Collection::Text(_)) { "text" } else { "vector" };
        push(rows, value, key).map_err(|cause| format!("field {name:?}: {cause}"))?;
    }
    given
        .first()
        .map_or(Ok(()), |(name, _)| Err(format!("it has the field {name:?}, and the first line has not")))
}

fn push_values(values: &mut Vec<f32>, row: &[Value], dimension: usize, key: &str) -> Result<(), String> {
    if row.len() != dimension || row.is_empty() {
        return Err(format!("its {key:?} has {} values, where {} are needed", row.len(), 1.max(dimension)));
    }
    row.iter().try_for_each(|value| number(value, key).map(|value| values.push(value)))
}

/// Adds the `value` of `key` as a row.
fn push(rows: &mut Collection, value: Value, key: &str) -> Result<(), String> {
    match (rows, value) {
        (Collection::Dense { values, dimension }, Value::List(row)) => {
            push_values(values, &row, *dimension, key)
        }
        (Collection::Multi { values, dimension, offsets }, Value::List(tokens)) => {
            for token in &tokens {
                let Value::List(token) = token else {
                    return Err(format!("its {key:?} must be a list of tokens, as the first line's is"));
                };
                *dimension = if values.is_empty() { token.len() } else { *dimension };
                push_values(values, token, *dimension, key)?;
            }
            offsets.push(values.len() / 1.max(*dimension));
            Ok(())
        }
        (Collection::Fields(_), _) => Err("it must have \"fields\" alone, as the first line does".into()),
        (Collection::Sparse(table), Value::Map(entries)) => {
            let push = |(term, weight): &(String, Value)| {
                table.push_name(term, number(weight, key)?).map_err(|cause| cause.to_string())
            };
            entries.iter().try_for_each(push).map(|()| table.end_row())
        }
        (Collection::Text(texts), Value::Text(text)) if key != "vector" => {
            texts.push(text);
            Ok(())
        }
        (_, other) if key == "text" => Err(format!("its \"text\" must be a string, not {other}")),
        _ => Err(format!(
            "every {key:?} must be a list of numbers, or every one an object from terms to weights"
        )),
    }
}

fn number(value: &Value, key: &str) -> Result<f32, String> {
    match *value {
        Value::Int(number) => Ok(number as f32),
        Value::Float(number) => Ok(number as f32),
        _ => Err(format!("its {key:?} holds {value}, which is not a number")),
    }
}

fn as_id(value: Value) -> Result<Id, String> {
    match value {
        Value::Text(name) => Ok(name.into()),
        Value::Int(number) if (0..=MAX_ID.into()).contains(&number) => Ok((number as u64).into()),
        other => Err(format!("its \"id\" must be a string or an integer from 0 to 2**63 - 1, not {other}")),
    }
}
