//! Conditions on a segment's rows, which can test one row, estimate how many pass, and list those.

use std::ops::Range;
use std::sync::Arc;

use anear_vectors::Among;
use fixedbitset::FixedBitSet;

use super::cells::CellTest;
use crate::ids::IdKey;
use crate::segment::{Deleted, Ids};

/// Finding an id costs about as much as testing this many rows.
const ROWS_PER_LOOKUP: usize = 32;

pub(super) enum Node {
    All(Vec<Node>),
    Any(Vec<Node>),
    Cells(CellTest),
    /// In rising order.
    Rows(Vec<u32>),
    /// A bit for each id, how many are set, and the segment's ids.
    Mask(Arc<FixedBitSet>, usize, Ids),
    Kept(Arc<Deleted>),
}

pub(super) fn distinct(mut rows: Vec<u32>) -> Vec<u32> {
    rows.sort_unstable();
    rows.dedup();
    rows
}

impl Node {
    /// Tests of one column become one, so that the two ends of a range list only what lies between them.
    pub fn all(nodes: Vec<Self>) -> Self {
        let mut all = Vec::with_capacity(nodes.len());
        let mut add = |node: Self| {
            let absorbs = |earlier: &mut Self| match (earlier, &node) {
                (Self::Cells(earlier), Self::Cells(test)) => earlier.absorb(test),
                _ => false,
            };
            if !all.iter_mut().any(absorbs) {
                all.push(node);
            }
        };
        nodes.into_iter().for_each(|node| {
            if let Self::All(inner) = node { inner.into_iter().for_each(&mut add) } else { add(node) }
        });
        if all.len() == 1 { all.remove(0) } else { Self::All(all) }
    }

    pub fn has(&self, row: u32) -> bool {
        match self {
            Self::All(nodes) => nodes.iter().all(|node| node.has(row)),
            Self::Any(nodes) => nodes.iter().any(|node| node.has(row)),
            Self::Cells(test) => test.has(row),
            Self::Rows(rows) => rows.binary_search(&row).is_ok(),
            Self::Mask(bits, _, ids) => {
                matches!(ids.get(row), IdKey::Number(id) if bits.contains(id as usize))
            }
            Self::Kept(deleted) => deleted.has(row),
        }
    }

    /// How many of so many `rows` pass if its conditions are independent. Also how many it reads to list them, if
    /// it need not test every row.
    pub fn estimate(&self, rows: usize) -> (usize, Option<usize>) {
        match self {
            Self::All(nodes) => {
                nodes.iter().map(|node| node.estimate(rows)).fold((rows, None), |all, (count, read)| {
                    (
                        (all.0 as f64 * count as f64 / rows as f64) as usize,
                        all.1.into_iter().chain(read).min(),
                    )
                })
            }
            Self::Any(nodes) => {
                nodes.iter().map(|node| node.estimate(rows)).fold((0, Some(0)), |any, (count, read)| {
                    (rows.min(any.0 + count), any.1.zip(read).map(|(a, b)| a + b))
                })
            }
            Self::Cells(test) => {
                let (count, can_list) = test.count(rows);
                (count, can_list.then_some(count))
            }
            Self::Rows(listed) => (listed.len(), Some(listed.len())),
            Self::Mask(bits, ones, ids) => match ids.as_run().map(|run| bits_of(run, bits)) {
                Some(run) => {
                    let count = if run.len() == bits.len() { *ones } else { bits.count_ones(run) };
                    (count, Some(count))
                }
                None => (rows.min(*ones), Some(ones * ROWS_PER_LOOKUP).filter(|&read| read < rows)),
            },
            Self::Kept(deleted) => (deleted.count(), None),
        }
    }

    pub fn list(&self, rows: usize) -> Vec<u32> {
        let passing = |candidates: Vec<u32>| candidates.into_iter().filter(|&row| self.has(row)).collect();
        match self {
            _ if self.estimate(rows).1.is_none() => (0..rows as u32).filter(|&row| self.has(row)).collect(),
            Self::All(nodes) => {
                let narrowest = nodes.iter().min_by_key(|node| node.estimate(rows).1.unwrap_or(usize::MAX));
                passing(narrowest.map(|node| node.list(rows)).unwrap_or_default())
            }
            Self::Any(nodes) => distinct(nodes.iter().flat_map(|node| node.list(rows)).collect()),
            Self::Cells(test) => {
                let ((postings, are_final), mut listed) = (test.postings(), Vec::new());
                postings.for_each(|postings| listed.extend_from_slice(postings));
                // Only a damaged file names other rows.
                if listed.iter().fold(0, |last, &row| row.max(last)) as usize >= rows {
                    listed.clear();
                }
                if are_final { listed } else { passing(distinct(listed)) }
            }
            Self::Rows(listed) => listed.clone(),
            Self::Mask(bits, _, ids) => match ids.as_run().map(|run| bits_of(run, bits)) {
                Some(run) => bits
                    .ones()
                    .skip_while(|&id| id < run.start)
                    .take_while(|&id| id < run.end)
                    .map(|id| (id - run.start) as u32)
                    .collect(),
                None => bits.ones().filter_map(|id| ids.find(IdKey::Number(id as u64))).collect(),
            },
            Self::Kept(deleted) => deleted.list(),
        }
    }
}

/// The part of a `run` of ids that `bits` reach.
fn bits_of(run: Range<u64>, bits: &FixedBitSet) -> Range<usize> {
    let within = |id: u64| id.min(bits.len() as u64) as usize;
    within(run.start)..within(run.end)
}
