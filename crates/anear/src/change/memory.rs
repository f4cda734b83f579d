//! Keeping an index within the memory that it was given.

use std::sync::Arc;

use anear_vectors::{Job, ensure};
use bytesize::ByteSize;

use crate::Result;
use crate::index::snapshot::Snapshot;
use crate::segment::Field;

/// A file's header, and the index's own manifest.
pub(super) const OVERHEAD: usize = 1 << 14;

impl Snapshot {
    /// The most bytes that it takes, in memory or in a new file, besides what stays on disk.
    pub(crate) fn footprint(&self) -> Result<usize> {
        let samples =
            self.fields.iter().flat_map(|field| &field.samples).map(|(_, samples)| samples.footprint());
        Ok(OVERHEAD
            + samples.sum::<Result<usize>>()?
            + self.segments.iter().map(|live| live.segment.footprint).sum::<usize>())
    }

    fn is_too_large(&self) -> Result<bool> {
        self.memory.index.map_or(Ok(false), |memory| Ok(self.footprint()? > memory))
    }

    pub(crate) fn check_memory(&self) -> Result<()> {
        let (memory, least) =
            (self.memory.index.unwrap_or(0), self.memory.index.map_or(Ok(0), |_| self.footprint())?);
        let (rows, shown) = (self.len(), ByteSize(least as u64).display().si());
        let cause = if self.fields.iter().any(|field| field.spec.is_none()) {
            "the least that works is"
        } else {
            "the spec needs"
        };
        let samples = if self.fields.iter().any(|field| field.samples.is_some()) {
            " and their sample queries"
        } else {
            ""
        };
        ensure!(
            least <= memory,
            Invalid,
            "memory of {memory} bytes is too small for {rows} rows{samples}; {cause} {least} bytes ({shown})"
        );
        Ok(())
    }

    /// Merges all rows if they have outgrown the memory.
    pub(super) fn keep_within_memory(&mut self, job: &Job) -> Result<()> {
        if self.is_too_large()? {
            self.replace_from(0, None, &[], job)?;
        }
        self.check_memory()
    }

    /// Has `build` make each field of a main segment, given its number and its room. Those that have a `weight` can be
    /// made smaller, and share what the others and so many bytes of `labels` leave.
    pub(super) fn share_memory(
        &self,
        weights: &[Option<f64>],
        labels: usize,

        build: impl Fn(usize, usize) -> Result<Arc<Field>>,
    ) -> Result<Vec<Arc<Field>>> {
        let fixed = (0..weights.len())
            .map(|number| weights[number].is_none().then(|| build(number, usize::MAX)).transpose());
        let fixed = fixed.collect::<Result<Vec<_>>>()?;
        let taken = self.footprint()?
            + labels
            + fixed.iter().flatten().map(|field| field.footprint()).sum::<Result<usize>>()?;
        let all = self.memory.index.map_or(usize::MAX, |memory| memory.saturating_sub(taken));
        let share = |all: usize| {
            let (mut fields, mut used, mut weight_left) =
                (Vec::new(), 0, weights.iter().flatten().sum::<f64>());
            for (number, fixed) in fixed.iter().enumerate() {
                let weight = weights[number].unwrap_or(0.0);
                let room = (all as f64 - used as f64) * (weight / weight_left).min(1.0);
                fields.push(fixed.clone().map_or_else(|| build(number, room as usize), Ok)?);
                (used, weight_left) = (
                    used + weights[number].map_or(Ok(0), |_| fields[number].footprint())?,
                    weight_left - weight,
                );
            }
            Ok((fields, used))
        };
        let (fields, used) = share(all)?;
        // One field's share may have been less than its least.
        if used > all && weights.iter().flatten().count() > 1 {
            share(0).map(|(fields, _)| fields)
        } else {
            Ok(fields)
        }
    }
}
