//! Sparse rows as short dense ones, at about the same distances.

use crate::{Row, Rows};

const DIMENSION: usize = 256;
/// Each term goes to this many places, so that no two terms look alike.
const PLACES: usize = 4;

/// A random projection of sparse rows.
pub struct Hashed<'a>(pub &'a dyn Rows);

impl Rows for Hashed<'_> {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn dimension(&self) -> usize {
        DIMENSION
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        let mut entries = Row::default();
        self.0.fetch(row, &mut entries);
        out.fill(0.0);
        for (term, value) in entries.view().entries() {
            let mixed = (u64::from(term) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let hash = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 28;
            for (at, part) in out.chunks_mut(DIMENSION / PLACES).enumerate() {
                let bits = (hash >> (9 * at)) as u32;
                part[bits as usize % (DIMENSION / PLACES)] +=
                    f32::from_bits((0.5 * value).to_bits() ^ (bits >> 8 << 31));
            }
        }
    }
}
