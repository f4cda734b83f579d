//! Exact search of inverted lists by block-max MaxScore.
//!
//! Rows are taken a window at a time. The terms whose bounds there cannot together reach the cutoff are only
//! looked up, for the rows that the other terms bring and that still have a chance.

use std::ops::Range;
use std::sync::Arc;

use super::Bm25Lists;
use super::lists::{BLOCK, View};
use crate::{Among, Hit, Top};

const WINDOW: usize = 4096;
/// Bounds and sums are rounded differently.
const LEEWAY: f64 = 1.0 + 1e-6;
/// The cutoff starts from at most this many postings of the rarest terms.
const FIRST_POSTINGS: usize = 2048;
/// Looking a row up in a list costs as much as reading this many postings.
const LOOKUP_POSTINGS: usize = 32;

#[derive(Clone)]
struct Cursor {
    list: Range<usize>,
    weight: f64,
    /// The postings within the window that are not yet passed, and the most that one of them adds.
    window: Range<usize>,
    bound: f64,
}

impl Bm25Lists {
    /// The best `k` rows that have one of `terms`, best first. Each term comes with its [weight](super::Bm25::weight)
    /// in the whole collection, whose rows have this `mean_length`. No hit costs more than `cutoff`.
    pub fn search(
        &self,
        terms: impl Iterator<Item = (u32, f64)>,
        mean_length: f32,
        (k, cutoff): (usize, f32),
        among: Option<&Arc<dyn Among>>,
    ) -> Vec<Hit> {
        let (view, mut top) = (self.view(mean_length), Top::new(k));
        let mut cursors = cursors(&view, terms);
        top.limit(cutoff);
        let postings: usize = cursors.iter().map(|cursor| cursor.list.len()).sum();
        match among.filter(|among| among.count() * cursors.len() * LOOKUP_POSTINGS < postings) {
            Some(few) => among_few(&view, &cursors, few.list(), &mut top),
            None => {
                top = top.only(among);
                scan(&view, &mut cursors, &mut top);
            }
        }
        top.sorted().to_vec()
    }

    /// The cost of each of some rising `rows`.
    pub fn costs(
        &self,
        terms: impl Iterator<Item = (u32, f64)>,
        mean_length: f32,
        rows: impl Iterator<Item = u32>,
    ) -> Vec<Hit> {
        let view = self.view(mean_length);
        let mut sums: Vec<_> = rows.map(|row| (row, 0.0)).collect();
        cursors(&view, terms).iter().for_each(|cursor| cursor.add_to(&view, &mut sums));
        sums.into_iter().map(|(row, sum)| Hit::new(row, -(sum as f32))).collect()
    }
}

/// The heaviest first.
fn cursors(view: &View, terms: impl Iterator<Item = (u32, f64)>) -> Vec<Cursor> {
    let mut cursors: Vec<_> = terms
        .map(|(term, weight)| Cursor { list: view.list(term), window: view.list(term), weight, bound: 0.0 })
        .collect();
    cursors.sort_unstable_by(|a, b| b.weight.total_cmp(&a.weight));
    cursors
}

/// Looks `rows` up in one list after another, for as long as the lighter terms leave them a chance.
fn among_few(view: &View, cursors: &[Cursor], mut rows: Vec<u32>, top: &mut Top) {
    rows.sort_unstable();
    let mut sums: Vec<_> = rows.into_iter().map(|row| (row, 0.0)).collect();
    let (keep, mut rest) = (top.keep(), cursors.iter().map(|cursor| cursor.weight).sum::<f64>());
    for cursor in cursors {
        cursor.add_to(view, &mut sums);
        rest = (rest - cursor.weight).max(0.0);
        let mut leading: Vec<f64> = sums.iter().map(|sum| sum.1).filter(|&sum| sum > rest).collect();
        if leading.len() >= keep {
            let last = *leading.select_nth_unstable_by(keep - 1, |a, b| b.total_cmp(a)).1;
            keep_from(&mut sums, last / LEEWAY - rest);
        }
    }
    sums.into_iter().filter(|sum| sum.1 as f32 > 0.0).for_each(|(row, sum)| top.offer(row, -(sum as f32)));
}

impl Cursor {
    /// Adds what its window has of `sums`, whose rows rise.
    #[inline]
    fn add_to(&self, view: &View, sums: &mut [(u32, f64)]) {
        let mut postings = self.window.clone();
        for (row, sum) in sums {
            postings.start = seek(view.rows, &postings, *row);
            if !postings.is_empty() && view.rows[postings.start] == *row {
                *sum += self.weight * f64::from(view.share(postings.start, *row));
            }
        }
    }
}

/// The first of `postings` whose row is at least `row`. It is likely to be near the start.
#[inline]
fn seek(rows: &[u32], postings: &Range<usize>, row: u32) -> usize {
    let (rows, mut step) = (&rows[postings.clone()], 16);
    let mut start = 0;
    while rows.get(start + step).is_some_and(|&later| later < row) {
        (start, step) = (start + step, 2 * step);
    }
    postings.start
        + start
        + rows[start..rows.len().min(start + step)].partition_point(|&earlier| earlier < row)
}

/// A score that enough of the rows for `top` are known to reach, by one term alone.
fn first_threshold(view: &View, cursors: &[Cursor], top: &Top) -> f64 {
    let keep = top.keep();
    let Some(cursor) = cursors.iter().find(|cursor| cursor.list.len() >= keep) else { return 0.0 };
    let postings = cursor.list.clone().take(FIRST_POSTINGS).filter(|&posting| top.admits(view.rows[posting]));
    let mut shares: Vec<u32> =
        postings.map(|posting| !view.share(posting, view.rows[posting]).to_bits()).collect();
    if shares.len() < keep {
        0.0
    } else {
        cursor.weight * f64::from(f32::from_bits(!*shares.select_nth_unstable(keep - 1).1))
    }
}

fn scan(view: &View, cursors: &mut [Cursor], top: &mut Top) {
    // Sums are taken in 64 bits, so that the order of the terms, which differs by window, does not show.
    let end = view.lengths.len() as u32;
    let (mut sums, mut marks, hopeful) = (vec![0.0; WINDOW], [0u64; WINDOW / 64], &mut Vec::new());
    // A filter that drops most rows is cheaper to test than the lighter terms are to look up.
    let is_selective = top.among().is_some_and(|among| 2 * among.count() < end as usize);
    let (mut known, mut passed) = (first_threshold(view, cursors, top), 0);
    loop {
        // No row matters before the next one of a term that the lighter terms cannot do without.
        top.tighten();
        known = known.max(-f64::from(top.cutoff()));
        let (threshold, mut lighter) = (known / LEEWAY, 0.0);
        let mut needed = cursors.len();
        while needed > 0 && lighter + cursors[needed - 1].weight < threshold {
            (lighter, needed) = (lighter + cursors[needed - 1].weight, needed - 1);
        }
        let next = cursors[..needed]
            .iter()
            .filter_map(|cursor| view.rows[cursor.window.start..cursor.list.end].first());
        let Some(first) = next.min().map(|&first| first.max(passed)).filter(|&first| first < end) else {
            return;
        };
        passed = first.saturating_add(WINDOW as u32).min(end);
        for cursor in cursors.iter_mut() {
            let start = seek(view.rows, &(cursor.window.start..cursor.list.end), first);
            cursor.window = start..seek(view.rows, &(start..cursor.list.end), passed);
            let blocks = if cursor.window.is_empty() {
                0..0
            } else {
                start / BLOCK..cursor.window.end.div_ceil(BLOCK)
            };
            cursor.bound = cursor.weight
                * f64::from(view.bounds[blocks].iter().copied().fold(0.0, f32::max) * view.growth);
        }

        let (mut rest, mut essential) = (0.0, cursors.len());
        while essential > 0 && rest + cursors[essential - 1].bound < threshold {
            (rest, essential) = (rest + cursors[essential - 1].bound, essential - 1);
        }
        for cursor in &cursors[..essential] {
            for (posting, &row) in cursor.window.clone().zip(&view.rows[cursor.window.clone()]) {
                let at = row.wrapping_sub(first) as usize % WINDOW;
                sums[at] += cursor.weight * f64::from(view.share(posting, row));
                marks[at / 64] |= 1 << (at % 64);
            }
        }
        hopeful.clear();
        for (word, marks) in marks.iter_mut().enumerate().filter(|_| essential > 0) {
            while *marks != 0 {
                let at = word * 64 + marks.trailing_zeros() as usize;
                *marks &= *marks - 1;
                hopeful.push((first + at as u32, std::mem::take(&mut sums[at])));
            }
        }
        if is_selective {
            keep_from(hopeful, threshold - rest);
            hopeful.retain(|&(row, _)| row < end && top.admits(row));
        }
        for cursor in cursors[essential..].iter_mut().filter(|cursor| !cursor.window.is_empty()) {
            keep_from(hopeful, threshold - rest);
            cursor.add_to(view, hopeful);
            rest -= cursor.bound;
        }
        keep_from(hopeful, threshold);
        hopeful.iter().filter(|(row, _)| *row < end).for_each(|&(row, sum)| top.offer(row, -(sum as f32)));
        cursors.iter_mut().for_each(|cursor| cursor.window.start = cursor.window.end);
    }
}

/// Keeps the rows whose sums reach `least`, with no branch on each.
#[inline]
fn keep_from(hopeful: &mut Vec<(u32, f64)>, least: f64) {
    let mut kept = 0;
    for at in 0..hopeful.len() {
        hopeful[kept] = hopeful[at];
        kept += usize::from(hopeful[at].1 >= least);
    }
    hopeful.truncate(kept);
}
