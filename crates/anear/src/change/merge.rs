//! Making one segment of several, and of fresh rows.

use std::sync::Arc;

use anear_vectors::Job;

use super::policy::{self, Size};
use crate::meta::table::Table;
use crate::plan::Descent;
use crate::segment::{Field, Ids, Live, Making, Part, Segment, Sources};
use crate::snapshot::Snapshot;
use crate::{Kind, Result};

/// Up to this many later rows are scanned, which takes about as long as a search of a structure.
const DENSE_BUFFER_ROWS: usize = 8192;
const SPARSE_BUFFER_ROWS: usize = 512;
/// A copy with less error than this can be encoded again at no loss that matters.
const PRECISE: f64 = 1e-3;
/// A search that finds less than this share of the neighbours is not meant to be exact.
const EXACT_RECALL: f64 = 0.99;

/// Rows that are in no segment yet.
pub(super) struct Fresh<'a> {
    pub part: Part<'a>,
    pub ids: Ids,
    pub meta: Table,
}

impl Snapshot {
    /// Takes in `fresh` rows, and makes the merges that are due; or with `all`, leaves one segment with no deleted row.
    pub(super) fn merge(&mut self, fresh: Option<Fresh>, all: bool, job: &Job) -> Result<()> {
        let main = self.segments.first().map(|main| main.segment.serial);
        self.segments.retain(|live| live.count() > 0 || Some(live.segment.serial) == main);
        let size =
            |live: &Live| Size { rows: live.segment.rows, live: live.count(), bytes: live.segment.bytes };
        let sizes: Vec<Size> = self.segments.iter().map(size).collect();
        let first = match (all, &sizes[..]) {
            (true, [only]) if only.live == only.rows => 1,
            (true, _) => 0,
            _ => policy::first_to_merge(
                &sizes,
                fresh.as_ref().map_or(0, |fresh| fresh.part.count()),
                self.buffer_rows(),
            ),
        };
        self.replace_from(first, fresh, false, job)
    }

    /// Builds all rows anew under its spec.
    pub(crate) fn rebuild(&mut self, job: &Job) -> Result<()> {
        self.replace_from(0, None, true, job)
    }

    fn replace_from(
        &mut self,
        first: usize,
        fresh: Option<Fresh>,
        is_rebuild: bool,
        job: &Job,
    ) -> Result<()> {
        let old = self.segments.split_off(first);
        let mut picks: Vec<(u32, u32)> =
            (0..).zip(&old).flat_map(|(part, live)| live.rows().map(move |row| (part, row))).collect();
        let mut parts = old.iter().map(|live| live.segment.field.part()).collect::<Result<Vec<_>>>()?;
        let mut labels: Vec<_> =
            old.iter().map(|live| (live.segment.ids.clone(), live.segment.meta.clone())).collect();
        if let Some(Fresh { part, ids, meta }) = fresh {
            picks.extend((0..part.count() as u32).map(|row| (parts.len() as u32, row)));
            parts.push(part);
            labels.push((ids, meta.into()));
        }
        if picks.is_empty() {
            return Ok(());
        }
        let (rows, sources) = (picks.len(), Sources { parts, picks });
        let is_whole = matches!(&sources.parts[..], [only] if only.count() == rows);
        let (ids, meta) =
            if is_whole { labels.swap_remove(0) } else { merged_labels(&labels, &sources, job)? };
        let carried: Vec<u32> = old.first().filter(|_| first == 0).into_iter().flat_map(Live::rows).collect();
        let descent = match old.first().and_then(|live| live.segment.field.tuned()) {
            _ if first > 0 => Descent::Later,
            main if is_rebuild => Descent::Rebuilt(main.filter(|_| is_whole)),
            Some(main) if !carried.is_empty() => Descent::Merged(main, &carried),
            _ => Descent::New,
        };
        let field = self.field(&sources, descent, job)?;
        self.segments.push(Live {
            segment: Segment::new(self.next_serial, rows, ids, meta, field)?.into(),
            deleted: None,
        });
        self.next_serial += 1;
        Ok(())
    }

    /// Later segments keep their rows precisely, so that a coarse spec encodes each row once, as it joins the main one.
    fn field(&self, sources: &Sources, descent: Descent, job: &Job) -> Result<Field> {
        let main = self.main().filter(|_| matches!(descent, Descent::Later));
        if let Some(main) = main.filter(|_| sources.picks.len() < self.buffer_rows()) {
            let screened =
                main.cascade.dial().is_some() || main.calibration.weakest().default.recall < EXACT_RECALL;
            return Field::build(sources, Making::Buffer { screened }, &self.space, job);
        }
        // Otherwise they take the spec only for what `auto` would not give: the very values, or a scan.
        let spec = self.spec.as_ref().filter(|_| {
            main.is_none_or(|main| {
                main.cascade.is_lossless()
                    || (main.cascade.dial().is_none() && main.calibration.stored_error < PRECISE)
            })
        });
        let (samples, mut texts) = (self.sample_queries(job)?, Vec::new());
        let samples = samples.as_ref().map(|samples| samples.input(&mut texts)).transpose()?;
        Field::build(sources, Making::Structure { spec, descent, samples }, &self.space, job)
    }

    fn buffer_rows(&self) -> usize {
        if self.space.kind() == Some(Kind::Dense) { DENSE_BUFFER_ROWS } else { SPARSE_BUFFER_ROWS }
    }
}

/// The ids and the metadata of `sources`, from those of each part.
fn merged_labels(labels: &[(Ids, Arc<Table>)], sources: &Sources, job: &Job) -> Result<(Ids, Arc<Table>)> {
    let ids: Vec<_> = sources.picks.iter().map(|&(part, row)| labels[part as usize].0.get(row)).collect();
    let mut tables: Vec<_> = labels
        .iter()
        .zip(&sources.parts)
        .map(|((_, table), part)| (&**table, vec![None; part.count()]))
        .collect();
    (0..)
        .zip(&sources.picks)
        .for_each(|(new, &(part, row))| tables[part as usize].1[row as usize] = Some(new));
    Ok((Ids::new(&ids)?, Table::merged(&tables, ids.len(), job)?.into()))
}
