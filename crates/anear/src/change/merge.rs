//! Making one segment of several, and of fresh rows.

use std::sync::Arc;

use anear_vectors::Job;

use super::policy::{self, Size};
use crate::index::snapshot::Snapshot;
use crate::meta::table::Table;
use crate::plan::{Buffering, Descent};
use crate::schema::definition::FieldView;
use crate::segment::{Field, Ids, Live, Making, Part, Segment, Sources};
use crate::{Input, Kind, Result};

/// Up to this many later rows are scanned, which takes about as long as a search of a structure.
const DENSE_BUFFER_ROWS: usize = 8192;
const SPARSE_BUFFER_ROWS: usize = 512;
const MULTI_BUFFER_ROWS: usize = 256;
/// A copy with less error than this can be encoded again at no loss that matters.
const PRECISE: f64 = 1e-3;
/// A search that finds less than this share of the neighbours is not meant to be exact.
const EXACT_RECALL: f64 = 0.99;

/// Beside a main segment on disk, a later one may take this share of its memory, or this many times as much for each row, or so many bytes.
const LATER_SHARE: f64 = 0.1;
const LATER_GROWTH: f64 = 1.25;
const LEAST_LATER_BYTES: usize = 8 << 20;

/// Rows that are in no segment yet.
pub(super) struct Fresh<'a> {
    /// One for each field.
    pub parts: Vec<Part<'a>>,
    pub count: usize,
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
                fresh.as_ref().map_or(0, |fresh| fresh.count),
                self.each_field().map(buffer_rows).min().unwrap_or(0).min(DENSE_BUFFER_ROWS),
            ),
        };
        self.replace_from(first, fresh, &[], job)?;
        if first == 0 { self.check_memory() } else { self.keep_within_memory(job) }
    }

    /// Builds the rows of some `fields` anew under their specs, and leaves one segment.
    pub(crate) fn rebuild(&mut self, fields: &[usize], job: &Job) -> Result<()> {
        self.replace_from(0, None, fields, job).and_then(|()| self.check_memory())
    }

    pub(super) fn replace_from(
        &mut self,
        first: usize,
        fresh: Option<Fresh>,
        rebuilt: &[usize],
        job: &Job,
    ) -> Result<()> {
        let old = self.segments.split_off(first);
        let mut picks: Vec<(u32, u32)> =
            (0..).zip(&old).flat_map(|(part, live)| live.rows().map(move |row| (part, row))).collect();
        let mut labels: Vec<_> = old
            .iter()
            .map(|live| (live.segment.ids.clone(), live.segment.meta.clone(), live.segment.rows))
            .collect();
        let mut fresh_parts = Vec::new().into_iter();
        if let Some(Fresh { parts, count, ids, meta }) = fresh {
            picks.extend((0..count as u32).map(|row| (old.len() as u32, row)));
            labels.push((ids, meta.into(), count));
            fresh_parts = parts.into_iter();
        }
        if picks.is_empty() {
            return Ok(());
        }
        let is_whole = matches!(&labels[..], [only] if only.2 == picks.len());
        let (ids, meta) = if is_whole {
            (labels[0].0.clone(), labels[0].1.clone())
        } else {
            merged_labels(&labels, &picks, job)?
        };
        let carried: Vec<u32> = old.first().filter(|_| first == 0).into_iter().flat_map(Live::rows).collect();
        let same =
            |number| old.first().filter(|_| is_whole && !rebuilt.is_empty() && !rebuilt.contains(&number));
        let sources = |field: FieldView| {
            let parts =
                old.iter().map(|live| field.of(live).part(None, job)).chain(fresh_parts.next().map(Ok));
            Ok(Sources { parts: parts.collect::<Result<_>>()?, picks: picks.clone() })
        };
        let sources: Vec<_> = self.each_field().map(sources).collect::<Result<_>>()?;
        let can_shrink = |field: &FieldView| {
            self.memory.index.is_some() && first == 0 && field.spec.is_none() && same(field.number).is_none()
        };
        let weights: Vec<_> = self
            .each_field()
            .map(|field| can_shrink(&field).then(|| sources[field.number].usual_values()))
            .collect();
        let labels = Segment::labels_footprint(picks.len(), &ids, &meta);
        let build = |number, room: usize| {
            let field = self.field(number);
            if let Some(same) = same(number) {
                return Ok(same.segment.fields[number].clone());
            }
            let descent = match old.first().and_then(|live| field.of(live).tuned()) {
                _ if first > 0 => Descent::Later,
                main if rebuilt.contains(&number) => Descent::Rebuilt(main.filter(|_| is_whole)),
                Some(main) if !carried.is_empty() => Descent::Merged(main, &carried),
                _ => Descent::New,
            };
            // A given spec stays as it is, but leaves out the signs for scans if those do not fit.
            let room = self
                .memory
                .index
                .filter(|_| first == 0)
                .map_or(room, |memory| room.min(memory.saturating_sub(labels + super::memory::OVERHEAD)));
            indexed(field, &sources[number], descent, room, job).map(Arc::new).map_err(field.blame())
        };

        let fields = self.share_memory(&weights, labels, build)?;
        let segment = Segment::new(self.next_serial, picks.len(), ids, meta, fields)?;
        self.segments.push(Live { segment: segment.into(), deleted: None });
        self.next_serial += 1;
        Ok(())
    }
}

/// Later segments keep their rows precisely, so that a coarse spec encodes each row once, as it joins the main one.
fn indexed(field: FieldView, sources: &Sources, descent: Descent, room: usize, job: &Job) -> Result<Field> {
    let main = field.main().filter(|_| matches!(descent, Descent::Later));
    if let Some(main) = main.filter(|_| sources.picks.len() < buffer_rows(field)) {
        let screened =
            main.cascade.dial().is_some() || main.calibration.weakest().default.recall.mean < EXACT_RECALL;
        return Field::build(
            sources,
            Making::Buffer(Buffering { screened, packed: !main.cascade.is_lossless() }),
            &field.space,
            job,
        );
    }
    // Otherwise they take the spec only for what `auto` would not give: the very values, or a scan.
    let spec = field.spec.as_ref().filter(|_| {
        main.is_none_or(|main| {
            main.cascade.is_lossless()
                || (main.cascade.dial().is_none() && main.calibration.stored_error < PRECISE)
        })
    });
    // Beside a main segment on disk, they stay in memory only while that takes little.
    let room = main.filter(|main| main.cascade.spec().uses_disk()).map_or(room, |main| {
        let (bytes, share) =
            (main.cascade.footprint(), sources.picks.len() as f64 / main.cascade.count() as f64);
        ((bytes as f64 * (LATER_GROWTH * share).max(LATER_SHARE)) as usize).max(LEAST_LATER_BYTES)
    });
    let build = |samples: Option<Input>| {
        Field::build(sources, Making::Structure { spec, descent, samples, room }, &field.space, job)
    };
    field
        .sample_queries(job)?
        .map_or_else(|| build(None), |samples| samples.with_input(|samples| build(Some(samples))))
}

fn buffer_rows(field: FieldView) -> usize {
    match field.space.kind() {
        _ if !field.is_searched() => usize::MAX,
        Some(Kind::Dense) => DENSE_BUFFER_ROWS,
        Some(Kind::Multi) => MULTI_BUFFER_ROWS,
        _ => SPARSE_BUFFER_ROWS,
    }
}

/// The ids and the metadata of some `picks`, from those of each part and its number of rows.
fn merged_labels(
    labels: &[(Ids, Arc<Table>, usize)],
    picks: &[(u32, u32)],
    job: &Job,
) -> Result<(Ids, Arc<Table>)> {
    let ids: Vec<_> = picks.iter().map(|&(part, row)| labels[part as usize].0.get(row)).collect();
    let mut tables: Vec<_> = labels.iter().map(|(_, table, rows)| (&**table, vec![None; *rows])).collect();
    (0..).zip(picks).for_each(|(new, &(part, row))| tables[part as usize].1[row as usize] = Some(new));
    Ok((Ids::new(&ids)?, Table::merged(&tables, ids.len(), job)?.into()))
}
