//! Finding the rows that some lists favour most, in a byte for each row.

use anear_kernels::totals::{for_each_reaching, least_of_best};

const USUAL_RUN: usize = 64;

pub(crate) struct Tally {
    /// All zero between searches.
    sums: Vec<u8>,
    /// For each entry that was read, its row's sum, or 0 if an earlier entry has that.
    totals: Vec<u8>,
    amounts: Vec<u8>,
}

impl Tally {
    pub fn new(rows: usize) -> Self {
        Self { sums: vec![0; rows], totals: Vec::new(), amounts: Vec::new() }
    }

    /// Adds to `rows`, which come in `runs` of so many with one amount. Spelling the amounts out first spares a
    /// mispredicted branch at the end of each run.
    #[inline]
    pub fn add(&mut self, rows: &[u32], runs: impl Iterator<Item = (usize, u8)>) {
        let (sums, amounts, mut start) = (&mut self.sums[..], &mut self.amounts, 0);
        amounts.resize(amounts.len().max(rows.len() + USUAL_RUN), 0);
        for (length, amount) in runs {
            let end = rows.len().min(start + length);
            amounts[start..][..USUAL_RUN].fill(amount);
            if end > start + USUAL_RUN {
                amounts[start..end].fill(amount);
            }
            start = end;
        }
        for (&row, &amount) in rows.iter().zip(&*amounts) {
            sums.get_mut(row as usize).into_iter().for_each(|sum| *sum = sum.saturating_add(amount));
        }
    }

    /// Calls `found` with the `wanted` rows of the largest sums and their ties, and starts anew. `lists` gives all that were added.
    /// Returns whether those were all rows with a sum, and no more than were wanted.
    #[inline]
    pub fn take_best<'a>(
        &mut self,
        lists: impl Iterator<Item = &'a [u32]> + Clone,
        wanted: usize,
        mut found: impl FnMut(u32, u8),
    ) -> bool {
        // No address here depends on a sum, so the CPU overlaps all the loads.
        let sums = &mut self.sums[..];
        self.totals.clear();
        for rows in lists.clone() {
            self.totals.extend(rows.iter().map(|&row| sums.get_mut(row as usize).map_or(0, std::mem::take)));
        }
        let (least, mut offered, mut rest) = (least_of_best(&self.totals, wanted), 0, &self.totals[..]);
        for rows in lists {
            let totals = rest.split_off(..rows.len()).unwrap_or_default();
            for_each_reaching(totals, least, |at| {
                found(rows[at], totals[at]);
                offered += 1;
            });
        }
        least == 1 && offered <= wanted
    }
}
