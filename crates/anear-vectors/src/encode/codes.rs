//! Storage that knows nothing of scoring.

use std::ops::Range;

use anear_kernels::prefetch;

use crate::store::Bytes;

/// How far ahead of a scan to prefetch. The hardware's own prefetcher restarts at every small page.
const LOOKAHEAD_BYTES: usize = 2048;

/// One code per row, at a fixed place in records of a fixed size.
#[derive(Clone)]
pub struct Codes {
    records: Bytes,
    stride: usize,
    within: Range<usize>,
}

impl Codes {
    /// Codes that lie back to back.
    pub fn packed(records: Bytes, code_bytes: usize) -> Self {
        Self::inside(records, code_bytes, 0..code_bytes)
    }

    /// Codes that lie `within` each record of `stride` bytes, beside what a structure keeps there.
    pub fn inside(records: Bytes, stride: usize, within: Range<usize>) -> Self {
        Self { records, stride, within }
    }

    /// All records.
    pub fn records(&self) -> &Bytes {
        &self.records
    }

    /// One row's code.
    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.records[row * self.stride..][self.within.clone()]
    }

    /// Visits a run of codes.
    #[inline]
    pub fn for_each(&self, rows: Range<usize>, mut visit: impl FnMut(usize, &[u8])) {
        let (records, within) = (&self.records[..], &self.within);
        let ahead = LOOKAHEAD_BYTES.div_ceil(within.len()) * self.stride;
        for row in rows {
            let code = row * self.stride + within.start..row * self.stride + within.end;
            prefetch(records.get(code.start + ahead..code.end + ahead).unwrap_or_default());
            visit(row, &records[code]);
        }
    }
}
