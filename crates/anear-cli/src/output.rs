//! Results as tables for people, and as JSON Lines or TREC runs for programs.

use std::io::{IsTerminal, Result, Write, stdout};

use anear::{Hits, Info, Measurement};
use indicatif::{HumanBytes, HumanCount};
use serde_json::{to_string, to_writer};

use crate::arguments::{Format, HitFormat};

fn is_table(format: Option<Format>) -> bool {
    format.map_or_else(|| stdout().is_terminal(), |format| format == Format::Table)
}

pub(crate) fn hits(out: &mut dyn Write, all: &[Hits], format: Option<HitFormat>) -> Result<()> {
    let format = format.unwrap_or(if is_table(None) { HitFormat::Table } else { HitFormat::Jsonl });
    if let HitFormat::Table = format {
        writeln!(out, "{:>7} {:>5} {:>11} {:>14}", "query", "rank", "id", "score")?;
    }
    for (query, hits) in all.iter().enumerate() {
        let mut ranked = (1..).zip(hits.ids.iter().zip(&hits.scores));
        match format {
            HitFormat::Table => ranked.try_for_each(|(rank, (id, score))| {
                writeln!(out, "{query:>7} {rank:>5} {id:>11} {score:>14?}")
            }),
            HitFormat::Trec => ranked
                .try_for_each(|(rank, (id, score))| writeln!(out, "{query} Q0 {id} {rank} {score:?} anear")),
            HitFormat::Jsonl => writeln!(
                out,
                r#"{{"query":{query},"ids":{},"scores":{}}}"#,
                to_string(&hits.ids)?,
                to_string(&hits.scores)?
            ),
        }?;
    }
    Ok(())
}

pub(crate) fn info(out: &mut dyn Write, info: &Info, format: Option<Format>) -> Result<()> {
    if !is_table(format) {
        to_writer(&mut *out, info)?;
        return writeln!(out);
    }
    let mut line = |name: &str, value: String| {
        writeln!(out, "{name:<14}{}", value.replace(char::is_control, "\u{fffd}"))
    };
    line("rows", format!("{} × {}", HumanCount(info.rows as u64), info.dimension))?;
    line("metric", info.metric.to_string())?;
    line("spec", info.spec.clone())?;
    line("reason", info.reason.clone())?;
    line(
        "recall@10",
        format!("{:.3} by default, measured on {} queries", info.recall, info.calibration_queries),
    )?;
    line("stored error", format!("{:.1e}", info.stored_error))?;
    line("size", HumanBytes(info.bytes as u64).to_string())?;
    for (part, bytes) in &info.bytes_per_row {
        line("", format!("{bytes:.1} bytes a row in {part}"))?;
    }
    line("simd", info.simd.into())
}

pub(crate) fn measurements(
    out: &mut dyn Write,
    all: &[Measurement],
    k: usize,
    format: Option<Format>,
) -> Result<()> {
    if !is_table(format) {
        return all.iter().try_for_each(|measurement| writeln!(out, "{}", to_string(measurement)?));
    }
    writeln!(out, "{:>7} {:>11} {:>10}", "effort", format!("recall@{k}"), "queries/s")?;
    all.iter().try_for_each(|each| {
        writeln!(out, "{:>7} {:>11.4} {:>10.0}", each.effort, each.recall, each.queries_per_second)
    })
}
