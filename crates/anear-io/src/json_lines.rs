//! JSON Lines: on each line an object with a `vector`, a `text` or named `fields` of those, perhaps an `id`, and any metadata.

use anear::{Collection, Error, Id, MAX_ID, Meta, Result, SparseTable, Value};

use crate::Records;

type Object = Vec<(String, Value)>;

/// The rows of a file of vectors or texts.
pub(crate) fn read(text: &str) -> Result<Records> {
    let (mut rows, mut ids, mut meta, mut has_ids) = (None, Vec::new(), Meta::default(), None);
    for_each_line(text, |mut line| {
        let has =
            |line: &Object, key: &str| line.iter().any(|(name, value)| name == key && *value != Value::Null);
        if !has(&line, "vector")
            && !has(&line, "text")
            && let Some(Value::Map(fields)) = take(&mut line, "fields")?
        {
            push_fields(
                rows.get_or_insert_with(|| {
                    Collection::Fields(
                        fields.iter().map(|(name, value)| (name.clone(), no_rows(Some(value)))).collect(),
                    )
                }),
                fields,
            )?;
        } else {
            let vector = take(&mut line, "vector")?;
            let text = if vector.is_none() { take(&mut line, "text")? } else { None };
            push(rows.get_or_insert_with(|| no_rows(vector.as_ref())), vector, text)?;
        }
        match (take(&mut line, "id")?, has_ids) {
            (None, Some(true)) => return Err("it has no \"id\", as the first line does".into()),
            (Some(_), Some(false)) => return Err("it has an \"id\", and the first line has none".into()),
            (id, _) => {
                has_ids = Some(id.is_some());
                ids.extend(id.map(as_id).transpose()?);
            }
        }
        meta.push(flattened(line)).map_err(|cause| cause.to_string())
    })?;
    let rows = rows.unwrap_or(Collection::Dense { values: Vec::new(), dimension: 0 });
    Ok(Records { rows: as_bytes(rows), ids: Some(ids).filter(|_| has_ids == Some(true)), meta })
}

/// JSON has no types of numbers, so rows of whole numbers from 0 to 255 are bytes, which may be packed bits.
fn as_bytes(rows: Collection) -> Collection {
    match rows {
        Collection::Dense { values, dimension }
            if values.iter().all(|&value| f32::from(value as u8) == value) =>
        {
            Collection::Bytes {
                values: values.iter().map(|&value| value as u8).collect(),
                width: dimension,
                is_signed: false,
            }
        }
        Collection::Fields(fields) => {
            Collection::Fields(fields.into_iter().map(|(name, rows)| (name, as_bytes(rows))).collect())
        }
        _ => rows,
    }
}

/// A file of metadata alone.
pub(crate) fn read_meta(text: &str) -> Result<Meta> {
    let mut meta = Meta::default();
    for_each_line(text, |line| meta.push(flattened(line)).map_err(|cause| cause.to_string())).map(|()| meta)
}

fn for_each_line(text: &str, mut visit: impl FnMut(Object) -> Result<(), String>) -> Result<()> {
    // Files that were joined each bring their own byte order mark.
    let lines = (1..).zip(text.lines().map(|line| line.trim_start_matches('\u{feff}').trim()));
    lines.filter(|(_, line)| !line.is_empty()).try_for_each(|(number, line): (usize, _)| {
        match serde_json::from_str(line) {
            Ok(Value::Map(entries)) => visit(entries),
            Err(cause) if line.starts_with('{') => {
                Err(cause.to_string().replace(" at line 1 column", " at column"))
            }
            _ => Err("each line must be one JSON object".into()),
        }
        .map_err(|cause| Error::Invalid(format!("line {number}: {cause}")))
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
        let (vector, text) =
            match take(&mut given, name)?.ok_or_else(|| format!("it lacks the field {name:?}"))? {
                text if matches!(rows, Collection::Text(_)) => (None, Some(text)),
                vector => (Some(vector), None),
            };
        push(rows, vector, text).map_err(|cause| format!("field {name:?}: {cause}"))?;
    }
    given
        .first()
        .map_or(Ok(()), |(name, _)| Err(format!("it has the field {name:?}, and the first line has not")))
}

fn push_values(values: &mut Vec<f32>, row: &[Value], dimension: usize) -> Result<(), String> {
    if row.len() != dimension || row.is_empty() {
        return Err(format!(
            "its \"vector\" has {} values, where {} are needed",
            row.len(),
            1.max(dimension)
        ));
    }
    row.iter().try_for_each(|value| number(value).map(|value| values.push(value)))
}

fn push(rows: &mut Collection, vector: Option<Value>, text: Option<Value>) -> Result<(), String> {
    match (rows, vector, text) {
        (Collection::Dense { values, dimension }, Some(Value::List(row)), _) => {
            push_values(values, &row, *dimension)
        }
        (Collection::Multi { values, dimension, offsets }, Some(Value::List(tokens)), _) => {
            for token in &tokens {
                let Value::List(token) = token else {
                    return Err("its \"vector\" must be a list of tokens, as the first line's is".into());
                };
                *dimension = if values.is_empty() { token.len() } else { *dimension };
                push_values(values, token, *dimension)?;
            }
            offsets.push(values.len() / 1.max(*dimension));
            Ok(())
        }
        (Collection::Fields(_), ..) => Err("it must have \"fields\" alone, as the first line does".into()),
        (Collection::Sparse(table), Some(Value::Map(entries)), _) => {
            let push = |(term, weight): &(String, Value)| {
                table.push_name(term, number(weight)?).map_err(|cause| cause.to_string())
            };
            entries.iter().try_for_each(push).map(|()| table.end_row())
        }
        (Collection::Text(texts), None, Some(Value::Text(text))) => {
            texts.push(text);
            Ok(())
        }
        (Collection::Text(_), None, Some(other)) => {
            Err(format!("its \"text\" must be a string, not {other}"))
        }
        (Collection::Text(_), None, None) => Err("it has neither a \"vector\" nor a \"text\"".into()),
        (Collection::Text(_), Some(_), _) => Err("it has a \"vector\", and the first line has none".into()),
        (_, None, _) => Err("it has no \"vector\", as the first line does".into()),
        _ => {
            Err("every \"vector\" must be a list of numbers, or every one an object from terms to weights"
                .into())
        }
    }
}

fn number(value: &Value) -> Result<f32, String> {
    match *value {
        Value::Int(number) => Ok(number as f32),
        Value::Float(number) => Ok(number as f32),
        _ => Err(format!("its \"vector\" holds {value}, which is not a number")),
    }
}

fn as_id(value: Value) -> Result<Id, String> {
    match value {
        Value::Text(name) => Ok(name.into()),
        Value::Int(number) if (0..=MAX_ID.into()).contains(&number) => Ok((number as u64).into()),
        other => Err(format!("its \"id\" must be a string or an integer from 0 to 2**63 - 1, not {other}")),
    }
}
