//! Finding the largest of many bytes.

use fearless_simd::{prelude::*, u8x32};

/// The largest total that `wanted` of `totals` reach, but at least 1.
pub fn least_of_best(totals: &[u8], wanted: usize) -> u8 {
    dispatch!(_isa => {
        let mut least = 0;
        for bit in (0..8).rev() {
            let tried = least | 1 << bit;
            // Runs this short are counted in bytes.
            let (runs, rest) = totals.as_chunks::<224>();
            let mut reached = count(rest, tried);
            for run in runs {
                reached += count(run, tried);
                if reached >= wanted {
                    break;
                }
            }
            least = if reached >= wanted { tried } else { least };
        }
        least.max(1)
    })
}

#[inline(always)]
fn count(totals: &[u8], least: u8) -> usize {
    totals.iter().fold(0u8, |count, &total| count + u8::from(total >= least)).into()
}

/// Calls `found` with the place of each of `totals` that is at least `least`, in order.
#[inline]
pub fn for_each_reaching(totals: &[u8], least: u8, mut found: impl FnMut(usize)) {
    let (runs, rest) = totals.as_chunks::<32>();
    let found = &mut found;
    dispatch!(isa => {
        for (number, run) in runs.iter().enumerate() {
            let mut reaching = u8x32::load_array_ref(isa, run).simd_ge(least).to_bitmask();
            while reaching != 0 {
                found(32 * number + reaching.trailing_zeros() as usize);
                reaching &= reaching - 1;
            }
        }
        (32 * runs.len()..).zip(rest).filter(|(_, total)| **total >= least).for_each(|(at, _)| found(at));
    })
}
