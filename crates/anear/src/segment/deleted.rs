//! A segment's deleted rows.

use std::hash::Hash;
use std::sync::Mutex;

use anear_kernels::packed::count_ones;
use anear_vectors::Among;
use anear_vectors::store::{Bytes, Sections};
use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use crate::Result;

/// Counting the deleted among fewer postings takes less time than remembering them.
const LEAST_REMEMBERED: usize = 128;

/// A bit for each row. As an [`Among`], it is the rows that are left.
pub(crate) struct Deleted {
    bits: FixedBitSet,
    count: usize,
    /// What BM25 needs of the deleted texts, as searches have asked for it.
    words: Mutex<HashMap<usize, f64>>,
    holders: Mutex<HashMap<(usize, u32), usize>>,
}

impl Deleted {
    fn of(bits: FixedBitSet) -> Self {
        Self { count: count_ones(bits.as_slice()), bits, words: Mutex::default(), holders: Mutex::default() }
    }

    /// Those deleted `before` and `more`, of so many `rows`.
    pub fn with(before: Option<&Self>, rows: usize, more: &[u32]) -> Self {
        let mut bits = before.map_or_else(|| FixedBitSet::with_capacity(rows), |before| before.bits.clone());
        more.iter().for_each(|&row| bits.insert(row as usize));
        Self::of(bits)
    }

    pub fn load(sections: &Sections, name: &str, rows: usize) -> Result<Self> {
        let bytes = sections.bytes(name, rows.div_ceil(8), 1)?;
        let mut bits = FixedBitSet::with_capacity(8 * bytes.len());
        bytemuck::cast_slice_mut(bits.as_mut_slice())[..bytes.len()].copy_from_slice(&bytes);
        Ok(Self::with(
            None,
            rows,
            &bits.ones().filter(|&row| row < rows).map(|row| row as u32).collect::<Vec<_>>(),
        ))
    }

    pub fn save(&self) -> Bytes {
        Bytes::copy_of::<u8>(&bytemuck::cast_slice(self.bits.as_slice())[..self.bits.len().div_ceil(8)])
    }

    pub fn kept(&self) -> usize {
        self.bits.len() - self.count
    }

    #[inline]
    pub fn contains(&self, row: u32) -> bool {
        self.bits.contains(row as usize)
    }

    /// The sum of their `lengths`.
    pub fn words(&self, field: usize, lengths: &[f32]) -> f64 {
        remembered(&self.words, field, || self.bits.ones().map(|row| f64::from(lengths[row])).sum())
    }

    /// How many are among the rising `rows`, which are those that have a field's `term`.
    pub fn among_holders(&self, term: (usize, u32), rows: &[u32]) -> usize {
        let count = || match self.count * LEAST_REMEMBERED < rows.len() {
            true => self.bits.ones().filter(|&row| rows.binary_search(&(row as u32)).is_ok()).count(),
            false => rows.iter().filter(|&&row| self.contains(row)).count(),
        };
        if rows.len() < LEAST_REMEMBERED { count() } else { remembered(&self.holders, term, count) }
    }
}

impl Among for Deleted {
    fn count(&self) -> usize {
        self.kept()
    }

    #[inline]
    fn has(&self, row: u32) -> bool {
        !self.contains(row)
    }

    fn list(&self) -> Vec<u32> {
        self.bits.zeroes().map(|row| row as u32).collect()
    }
}

/// Two searches may both work a value out, but neither waits.
fn remembered<K: Hash + Eq, V: Copy>(
    known: &Mutex<HashMap<K, V>>,
    key: K,
    work_out: impl FnOnce() -> V,
) -> V {
    let found = known.try_lock().ok().and_then(|known| known.get(&key).copied());
    found.unwrap_or_else(|| {
        let value = work_out();
        _ = known.try_lock().map(|mut known| known.insert(key, value));
        value
    })
}
