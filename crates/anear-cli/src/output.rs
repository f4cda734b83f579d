//! Results as tables for people, and as JSON Lines or TREC runs for programs.

use std::io::{BufWriter, IsTerminal, Result, Write, stdout};

use anear::{Error, Fetched, FieldInfo, Hits, Id, Info, Report};
use indicatif::{HumanBytes, HumanCount};
use serde_json::{Value, to_string, to_writer};

use crate::arguments::{Format, HitFormat};

pub(crate) fn print(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> anear::Result<()> {
    let mut out = BufWriter::new(stdout().lock());
    write(&mut out).and_then(|()| out.flush()).map_err(Error::io("standard output".as_ref()))
}

/// Users' text must not steer the terminal.
fn harmless(text: &impl ToString) -> String {
    text.to_string().replace(char::is_control, "\u{fffd}")
}

fn is_table(format: Option<Format>) -> bool {
    format.map_or_else(|| stdout().is_terminal(), |format| format == Format::Table)
}

/// The hits of the queries with these `names`.
pub(crate) fn hits(
    names: &[Id],
    all: &[Hits],
    with_meta: bool,
    format: Option<HitFormat>,
) -> anear::Result<()> {
    let format = format.unwrap_or(if is_table(None) { HitFormat::Table } else { HitFormat::Jsonl });
    let is_word = |name: &&str| {
        !name.is_empty() && !name.contains(|letter: char| letter.is_whitespace() || letter.is_control())
    };
    let ids = names
        .iter()
        .chain(all.iter().flat_map(|hits| &hits.ids))
        .filter(|_| matches!(format, HitFormat::Trec));
    if let Some(name) = ids.filter_map(Id::name).find(|name| !is_word(name)) {
        return Err(Error::Invalid(format!("a TREC run cannot hold the id {name:?}, which is not one word")));
    }
    print(|out| {
        if let HitFormat::Table = format {
            writeln!(
                out,
                "{:>7} {:>5} {:>11} {:>14}{}",
                "query",
                "rank",
                "id",
                "score",
                if with_meta { "  meta" } else { "" }
            )?;
        }
        names.iter().zip(all).try_for_each(|(query, hits)| one_query(out, query, hits, with_meta, format))
    })
}

fn one_query(out: &mut dyn Write, query: &Id, hits: &Hits, with_meta: bool, format: HitFormat) -> Result<()> {
    let (mut ranked, meta) =
        ((1..).zip(hits.ids.iter().zip(&hits.scores)), if with_meta { hits.meta() } else { Vec::new() });
    match format {
        HitFormat::Table => ranked.try_for_each(|(rank, (id, score)): (usize, _)| {
            let record = meta
                .get(rank - 1)
                .map(to_string)
                .transpose()?
                .map(|record| format!("  {}", harmless(&record)));
            writeln!(
                out,
                "{:>7} {rank:>5} {:>11} {score:>14?}{}",
                harmless(query),
                harmless(id),
                record.unwrap_or_default()
            )
        }),
        HitFormat::Trec => {
            ranked.try_for_each(|(rank, (id, score))| writeln!(out, "{query} Q0 {id} {rank} {score:?} anear"))
        }
        HitFormat::Jsonl => {
            let (query, ids, scores) = (to_string(query)?, to_string(&hits.ids)?, to_string(&hits.scores)?);
            let meta = if with_meta { format!(r#","meta":{}"#, to_string(&meta)?) } else { String::new() };
            writeln!(out, r#"{{"query":{query},"ids":{ids},"scores":{scores}{meta}}}"#)
        }
    }
}

/// Rows as `anear upsert` reads them.
pub(crate) fn rows(ids: &[Id], Fetched { vectors, meta, .. }: &Fetched) -> anear::Result<()> {
    print(|out| {
        ids.iter().zip(meta).enumerate().try_for_each(|(at, (id, record))| {
            anear_io::write_json_line(out, Some(id), (vectors, at), record)
        })
    })
}

/// Each field, with its name if it has one.
pub(crate) fn fields(info: &Info) -> impl Iterator<Item = (Option<&String>, &FieldInfo)> {
    info.field
        .iter()
        .map(|field| (None, field))
        .chain(info.fields.iter().map(|(name, field)| (Some(name), field)))
}

/// What a command did.
pub(crate) fn report(facts: &[(&str, Value)], format: Option<Format>) -> anear::Result<()> {
    print(|out| match is_table(format) {
        true => facts.iter().try_for_each(|(name, value)| writeln!(out, "{name:<14}{value}")),
        false => writeln!(out, "{}", Value::from_iter(facts.iter().cloned())),
    })
}

pub(crate) fn info(out: &mut dyn Write, info: &Info, format: Option<Format>) -> Result<()> {
    if !is_table(format) {
        to_writer(&mut *out, info)?;
        return writeln!(out);
    }
    let mut line = |name: &str, value: String| writeln!(out, "{name:<14}{}", harmless(&value));
    let dimension = info.field.as_ref().map(|field| format!(" × {}", field.dimension)).unwrap_or_default();
    line("rows", format!("{}{dimension}", HumanCount(info.rows as u64)))?;
    if info.deleted > 0 || info.segments.len() > 1 {
        line(
            "",
            format!(
                "in {} segments, with {} deleted rows",
                info.segments.len(),
                HumanCount(info.deleted as u64)
            ),
        )?;
    }
    if !info.meta.is_empty() {
        line("metadata", to_string(&info.meta)?)?;
    }
    let memory = info.memory.map(|memory| format!(" of at most {}", HumanBytes(memory as u64)));
    line("size", format!("{}{}", HumanBytes(info.bytes as u64), memory.unwrap_or_default()))?;
    if info.disk_bytes > 0 {
        line("on disk", HumanBytes(info.disk_bytes as u64).to_string())?;
    }
    for (name, field) in fields(info) {
        if let Some(name) = name {
            line(
                "field",
                format!("{name:?}: {} × {}", field.kind.map_or("empty", |kind| kind.name()), field.dimension),
            )?;
        }
        line("metric", field.metric.to_string())?;
        line("spec", field.spec.clone())?;
        line("reason", field.reason.clone())?;
        if let Some((recall, best)) = field.recall.zip(field.best_recall) {
            line(
                "recall@10",
                format!(
                    "{recall:.3} by default and at most {best:.3}, measured on {} queries",
                    field.calibration_queries
                ),
            )?;
        }
        let health = field
            .health
            .iter()
            .map(|(name, figure)| format!("{} {}", name.replace('_', " "), (figure * 1e3).round() / 1e3));
        line("health", health.collect::<Vec<_>>().join(", "))?;
        line("stored error", format!("{:.1e}", field.stored_error))?;
        for (part, bytes) in &field.bytes_per_row {
            line("", format!("{bytes:.1} bytes a row in {part}"))?;
        }
    }
    line("simd", info.simd.into())
}

pub(crate) fn measurements(report: &Report, format: Option<Format>) -> anear::Result<()> {
    if is_table(format) {
        return print(|out| write!(out, "{report}"));
    }
    report.caveat().inspect(|caveat| _ = writeln!(std::io::stderr(), "{caveat}"));
    print(|out| {
        report.measurements.iter().try_for_each(|measurement| writeln!(out, "{}", to_string(measurement)?))
    })
}
