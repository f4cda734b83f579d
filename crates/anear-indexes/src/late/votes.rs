//! Summing, for each row, how near its centroids are to a query's tokens.

use anear_kernels::prefetch;
use anear_vectors::store::Ragged;

use anear_kernels::totals::least_of_best;

/// Hardly any row has more than this share of what all tokens' nearest centroids give.
const USUAL_SHARE: f32 = 0.8;
const LISTS_AHEAD: usize = 4;

/// A centroid that is near a token. They sort by token, and then nearest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Probe {
    pub token: u16,
    pub cost: i16,
    pub label: u32,
}

pub(super) struct Votes {
    /// For each row, its sum, and above that one more than the last token that added to it. All zero between searches.
    sums: Vec<u32>,
    /// The row of each posting that was read, and that row's sum, or 0 if an earlier posting has it.
    touched: Vec<u32>,
    totals: Vec<u8>,
}

impl Votes {
    pub fn new(rows: usize) -> Self {
        Self { sums: vec![0; rows], touched: Vec::new(), totals: Vec::new() }
    }

    /// Puts the `wanted` rows of the largest sums, and their ties, in `shortlist`. Returns how many postings it read.
    ///
    /// A row that has none of a token's probes is taken to be as near as the last of them, so each adds only what
    /// it gains over that.
    pub fn count(
        &mut self,
        lists: &Ragged<u32>,
        probes: &mut [Probe],
        wanted: usize,
        shortlist: &mut Vec<u32>,
    ) -> usize {
        probes.sort_unstable();
        let (lists, sums) = (lists.view(), &mut self.sums[..]);
        let by_token = || probes.chunk_by(|a, b| a.token == b.token);
        let gain =
            |probe: &Probe, all: &[Probe]| f32::from(all[all.len() - 1].cost) - f32::from(probe.cost) + 1.0;
        let unit = f32::from(u16::MAX / 2) / by_token().map(|all| gain(&all[0], all)).sum::<f32>();
        self.touched.clear();
        for (at, (probe, all)) in
            by_token().flat_map(|all| all.iter().map(move |probe| (probe, all))).enumerate()
        {
            probes.get(at + LISTS_AHEAD).inspect(|later| prefetch(lists.get(later.label as usize)));
            let (rows, stamp) = (lists.get(probe.label as usize), (u32::from(probe.token) + 1) << 16);
            let amount = (gain(probe, all) * unit) as u32;
            self.touched.extend_from_slice(rows);
            for &row in rows {
                if let Some(sum) = sums.get_mut(row as usize) {
                    // A token's nearest centroid came first, and only that counts.
                    *sum = stamp | ((*sum & 0xffff) + amount * u32::from(*sum < stamp));
                }
            }
        }
        let scale = (254.0 * 65_536.0 / (USUAL_SHARE * f32::from(u16::MAX / 2))) as u32;
        let total = |sum: u32| u8::from(sum != 0) + (((sum & 0xffff) * scale) >> 16).min(254) as u8;
        self.totals.clear();
        self.totals.extend(
            self.touched
                .iter()
                .map(|&row| sums.get_mut(row as usize).map_or(0, |sum| total(std::mem::take(sum)))),
        );
        let (least, mut kept) = (least_of_best(&self.totals, wanted), 0);
        for (at, &total) in self.totals.iter().enumerate() {
            self.touched[kept] = self.touched[at];
            kept += usize::from(total >= least);
        }
        shortlist.clear();
        shortlist.extend_from_slice(&self.touched[..kept]);
        self.totals.len()
    }
}
