//! Adding, replacing and deleting rows.
//!
//! Structures never change. New rows go into a new segment, deleted ones are marked, and segments are merged.

mod memory;
mod merge;
mod policy;
mod tune;
mod turn;

use std::ops::Range;
use std::sync::Arc;

use anear_vectors::{Job, MIN_MAGNITUDE, ensure};

use self::merge::Fresh;
pub(crate) use self::turn::Turn;
use crate::filter::selection::Selection;
use crate::index::snapshot::Snapshot;
use crate::meta::table::Table;
use crate::segment::{Ids, Part};
use crate::{
    Allow, Error, Filter, Id, IdKind, Index, Input, MAX_ID, MAX_ROWS, Meta, Metric, Result, WriteOptions,
};

/// Rows as users give them.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub input: Input<'a>,
    pub ids: Option<&'a [Id]>,
    pub meta: Option<&'a Meta>,
}

impl Index {
    /// Adds `rows`, and returns their ids. An id that is in the index already is an error.
    ///
    /// With no ids given, they count up from above the largest integer id that the index ever had.
    pub fn add<'a>(&self, rows: impl Into<Input<'a>>, options: &WriteOptions) -> Result<Vec<Id>> {
        let rows = Rows { input: rows.into(), ids: options.ids, meta: options.meta };
        let counted = self.change(options, |snapshot, job| snapshot.add(rows, false, job))?;
        Ok(options.ids.map_or_else(|| counted.map(Id::Number).collect(), <[Id]>::to_vec))
    }

    /// Adds `rows` under the ids in `options`. A row that has one of them is replaced, with all its metadata.
    pub fn upsert<'a>(&self, rows: impl Into<Input<'a>>, options: &WriteOptions) -> Result<()> {
        ensure!(options.ids.is_some(), Invalid, "upsert needs ids");
        let rows = Rows { input: rows.into(), ids: options.ids, meta: options.meta };
        self.change(options, |snapshot, job| snapshot.add(rows, true, job).map(drop))
    }

    /// Deletes the rows that have one of `ids` and pass `filter`, of which at least one must be given.
    /// Returns how many there were.
    pub fn delete(
        &self,
        ids: Option<&[Id]>,
        filter: Option<&Filter>,
        options: &WriteOptions,
    ) -> Result<usize> {
        ensure!(
            ids.is_some() || filter.is_some_and(|filter| !filter.passes_all()),
            Invalid,
            "delete needs ids, or a filter with no empty condition or list, which every row would pass"
        );
        self.change(options, |snapshot, job| {
            snapshot.check_ids(ids.unwrap_or_default())?;
            filter.map_or(Ok(()), |filter| Selection::check(filter, &snapshot.schema))?;
            let count = snapshot.mark_deleted(ids, filter)?;
            snapshot.merge(None, false, job).map(|()| count)
        })
    }

    /// Merges all rows into one segment, and drops the deleted ones. The next save writes the whole file anew,
    /// so that none of their bytes stay in it.
    pub fn compact(&self, options: &WriteOptions) -> Result<()> {
        self.change(options, |snapshot, job| {
            snapshot.history.compactions += 1;
            snapshot.merge(None, true, job)
        })
    }

    fn change<T>(
        &self,
        options: &WriteOptions,
        change: impl FnOnce(&mut Snapshot, &Job) -> Result<T>,
    ) -> Result<T> {
        let job = options.job()?;
        let _turn = self.changing.take(&job)?;
        let mut next = Snapshot::clone(&self.snapshot.load());
        let job = Job { seed: next.seed, memory: next.memory.to_work_in(), ..job };
        let result = change(&mut next, &job)?;
        next.history.changes += 1;
        self.snapshot.store(Arc::new(next));
        Ok(result)
    }
}

impl Snapshot {
    /// Returns the ids that it counted, if none were given.
    pub(crate) fn add<'a>(
        &mut self,
        Rows { input, ids, meta }: Rows<'a>,
        replaces: bool,
        job: &Job,
    ) -> Result<Range<u64>> {
        let (inputs, count) = self.admit_rows(input)?;
        ensure!(
            self.len() + count <= MAX_ROWS,
            Invalid,
            "{} rows are above the limit of {MAX_ROWS}",
            self.len() + count
        );
        let given = ids.map_or(count, <[Id]>::len);
        ensure!(given == count, Invalid, "there are {given} ids, but {count} vectors");
        ids.zip(meta).map_or(Ok(()), |(ids, meta)| meta.check_order(ids))?;
        let meta =
            meta.map(|meta| Table::of(meta, count, &mut self.schema, job)).transpose()?.unwrap_or_default();
        if count == 0 {
            return Ok(0..0);
        }
        let counted = self.next_id..self.next_id + count as u64;
        let ids = match ids {
            Some(ids) => self.take_ids(ids, replaces)?,
            None => self.count_ids(counted.clone())?,
        };
        let part = |&(number, input): &(usize, Input<'a>)| {
            self.checked(number, input, job).map_err(self.fields[number].blame())
        };
        let parts = inputs.iter().map(part).collect::<Result<_>>()?;
        self.merge(Some(Fresh { parts, count, ids, meta }), false, job).map(|()| counted)
    }

    fn checked<'a>(&self, field: usize, input: Input<'a>, job: &Job) -> Result<Part<'a>> {
        let metric = self.fields[field].space.metric();
        let part = Part::of(input, metric, "row", job)?;
        if self.segments.is_empty() && metric != Metric::Cosine {
            let largest = input.largest_magnitude();
            ensure!(
                largest == 0.0 || largest >= MIN_MAGNITUDE,
                Invalid,
                "the largest value is {largest:e}; under {metric} it must reach {MIN_MAGNITUDE:e}, or every score would be 0"
            );
        }
        Ok(part)
    }

    fn count_ids(&mut self, ids: Range<u64>) -> Result<Ids> {
        ensure!(
            *self.id_kind.get_or_insert(IdKind::Integer) == IdKind::Integer,
            Invalid,
            "this index's ids are strings, so new rows need ids"
        );
        ensure!(
            ids.end <= MAX_ID + 1,
            Invalid,
            "the ids have counted up to their limit of 2**63 - 1, so new rows need ids"
        );
        self.next_id = ids.end;
        Ok(Ids::run(ids))
    }

    fn take_ids(&mut self, ids: &[Id], replaces: bool) -> Result<Ids> {
        self.id_kind.get_or_insert(ids[0].kind()).check(ids)?;
        let taken = Ids::new(&ids.iter().map(Id::key).collect::<Vec<_>>())?;
        if replaces {
            self.mark_deleted(Some(ids), None)?;
        } else if let Some(id) = ids.iter().find(|id| self.find(id).is_some()) {
            return Err(Error::Invalid(format!(
                "the id {} is in the index already; upsert replaces rows",
                id.key()
            )));
        }
        self.next_id = ids.iter().filter_map(Id::number).fold(self.next_id, |next, id| next.max(id + 1));
        Ok(taken)
    }

    fn mark_deleted(&mut self, ids: Option<&[Id]>, filter: Option<&Filter>) -> Result<usize> {
        let (allow, before) = (ids.map(|ids| Allow::ids(ids.to_vec())), self.len());
        for live in &mut self.segments {
            live.delete(&Selection::of(live, &self.schema, filter, allow.as_ref())?.list(live.segment.rows));
        }
        Ok(before - self.len())
    }
}
