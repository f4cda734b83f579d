//! How wide the edges' codes can be, and what they then take.

use anear_kernels::keys::SLOTS;

use super::projection::{MAX_WIDTH, WIDTH_STEP};
use super::record::Shape;

/// What a row's edges take if they are packed, with its place in the order.
const PACKED_ID_BYTES: usize = 68;

/// The sizes of a `fused` graph of the usual degree, over rows of this dimension.
#[derive(Clone, Copy)]
pub struct FusedSizes(pub usize);

impl FusedSizes {
    /// The least and the greatest width that it may choose by itself.
    pub fn usual_widths(self) -> (usize, usize) {
        let least = self.0.next_multiple_of(WIDTH_STEP).clamp(64, 128);
        (least, (self.0 * 5 / 8).clamp(least, MAX_WIDTH))
    }

    /// The widths that are still worth having where memory is short, widest first.
    pub fn narrow_widths(self) -> impl Iterator<Item = usize> {
        let width =
            |part: usize| self.0.div_ceil(part).next_multiple_of(WIDTH_STEP).min(MAX_WIDTH / part * 2);
        (width(4)..=width(2)).rev().step_by(WIDTH_STEP)
    }

    /// About what it adds to each row's code at this `width`.
    pub fn row_bytes(self, width: usize, is_packed: bool) -> usize {
        // A code's padding comes to half a block's alignment.
        let record = Shape { code_bytes: 0, width, degree: SLOTS, has_ids: !is_packed }.stride() + 16;
        record + if is_packed { PACKED_ID_BYTES } else { 0 }
    }
}
