//! Finding the rows that some lists favour most, in a byte for each row.

use anear_kernels::vectorized;

pub(crate) struct Tally {
    /// All zero between searches.
    sums: Vec<u8>,
    /// The row of each entry that was read, and that row's sum, or 0 if an earlier entry has it.
    touched: Vec<u32>,
    totals: Vec<u8>,
}

impl Tally {
    pub fn new(rows: usize) -> Self {
        Self { sums: vec![0; rows], touched: Vec::new(), totals: Vec::new() }
    }

    /// Notes the `rows` that will be added to.
    #[inline]
    pub fn touch(&mut self, rows: &[u32]) {
        self.touched.extend_from_slice(rows);
    }

    #[inline]
    pub fn add(&mut self, rows: &[u32], amount: u8) {
        let sums = &mut self.sums[..];
        for &row in rows {
            sums.get_mut(row as usize).into_iter().for_each(|sum| *sum = sum.saturating_add(amount));
        }
    }

    /// Calls `found` with the `wanted` rows of the largest sums and their ties, and starts anew. Returns whether those
    /// were all rows with a sum, and no more than were wanted.
    #[inline]
    pub fn take_best(&mut self, wanted: usize, mut found: impl FnMut(u32, u8)) -> bool {
        // No address here depends on a sum, so the CPU overlaps all the loads.
        let sums = &mut self.sums[..];
        self.totals.clear();
        self.totals
            .extend(self.touched.iter().map(|&row| sums.get_mut(row as usize).map_or(0, std::mem::take)));
        let (least, mut offered) = (least_of_best(&self.totals, wanted), 0);
        for (&row, &total) in self.touched.iter().zip(&self.totals).filter(|(_, total)| **total >= least) {
            found(row, total);
            offered += 1;
        }
        self.touched.clear();
        least == 1 && offered <= wanted
    }
}

/// The largest total that `wanted` of `totals` reach, but at least 1.
pub(crate) fn least_of_best(totals: &[u8], wanted: usize) -> u8 {
    let reach = |least: u8| {
        vectorized(
            #[inline(always)]
            || {
                let count =
                    |part: &[u8]| part.iter().fold(0u8, |count, &total| count + u8::from(total >= least));
                let (parts, rest) = totals.as_chunks::<224>();
                parts.iter().fold(usize::from(count(rest)), |all, part| all + usize::from(count(part)))
            },
        )
    };
    (0..8)
        .rev()
        .fold(0, |least, bit| if reach(least | 1 << bit) >= wanted { least | 1 << bit } else { least })
        .max(1)
}
