//! Counting the bits in which codes differ. Codes are whole groups of 16 bytes.

use crate::packed::GROUP_BYTES;
use crate::prefetch;

const LOOKAHEAD_BYTES: usize = 4096;

/// How many bits of `code` differ from those of `query`.
#[inline(always)]
pub fn count(query: &[u8], code: &[u8]) -> u32 {
    let pairs = query.as_chunks::<GROUP_BYTES>().0.iter().zip(code.as_chunks::<GROUP_BYTES>().0);
    dispatch!(_isa => pairs.fold(0, |count, (a, b)| count + (u128::from_ne_bytes(*a) ^ u128::from_ne_bytes(*b)).count_ones()))
}

/// Calls `offer` with the number and the count of each of `codes`, which lie back to back, if that is at most `most`.
/// It returns the new `most`.
pub fn scan(query: &[u8], codes: &[u8], most: u32, offer: &mut dyn FnMut(usize, u32) -> u32) {
    let (query, codes): (&[[u8; 8]], &[[u8; 8]]) = (query.as_chunks().0, codes.as_chunks().0);
    // With its length known, the usual code is counted with no loop.
    dispatch!(wide _isa => match query.len() {
        2 => scan_words(&query[..2], codes, most, offer),
        4 => scan_words(&query[..4], codes, most, offer),
        6 => scan_words(&query[..6], codes, most, offer),
        8 => scan_words(&query[..8], codes, most, offer),
        12 => scan_words(&query[..12], codes, most, offer),
        16 => scan_words(&query[..16], codes, most, offer),
        _ => scan_words(query, codes, most, offer),
    })
}

#[inline(always)]
fn scan_words(query: &[[u8; 8]], codes: &[[u8; 8]], mut most: u32, offer: &mut dyn FnMut(usize, u32) -> u32) {
    for (at, code) in codes.chunks_exact(query.len()).enumerate() {
        let mut count = 0;
        for (word, (a, b)) in query.iter().zip(code).enumerate() {
            if word % 8 == 0 {
                prefetch::past(b, LOOKAHEAD_BYTES);
            }
            count += u64::from((u64::from_ne_bytes(*a) ^ u64::from_ne_bytes(*b)).count_ones());
        }
        if count <= most.into() {
            most = offer(at, count as u32);
        }
    }
}
