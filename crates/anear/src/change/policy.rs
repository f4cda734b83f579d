//! When to merge which segments. It goes by sizes alone, so the same calls give the same index.

/// The index may be this many times the size of a compact one, and so many bytes more.
const MOST_BLOAT: f64 = 1.25;
const SPARE_BYTES: f64 = 16e6;
/// A segment is merged with the later ones unless it has this many times their rows. Buffers are quick to make anew.
const STRUCTURE_RATIO: f64 = 1.25;
const BUFFER_RATIO: f64 = 16.0;

/// What the policy knows of a segment.
#[derive(Clone, Copy)]
pub(super) struct Size {
    pub rows: usize,
    /// Those that are not deleted.
    pub live: usize,
    pub bytes: usize,
}

/// The first of `segments` to merge with all later ones and with so many `fresh` rows. Fewer than `buffer_rows` make
/// a buffer.
pub(super) fn first_to_merge(segments: &[Size], fresh: usize, buffer_rows: usize) -> usize {
    let Some(main) = segments.first() else { return 0 };
    let sum = |part: fn(&Size) -> usize| segments.iter().map(part).sum::<usize>();
    let (rows, live) = (sum(|size| size.rows) + fresh, sum(|size| size.live) + fresh);
    let compact_bytes = main.bytes as f64 / main.rows as f64 * live as f64;
    let is_bloated = rows as f64 >= MOST_BLOAT * live as f64
        || sum(|size| size.bytes) as f64 > MOST_BLOAT * compact_bytes + SPARE_BYTES;
    // The main segment costs most to make, so it waits until the index has doubled.
    if is_bloated || 2 * main.live <= live {
        return 0;
    }
    let (mut first, mut later) = (segments.len(), fresh);
    while let [_, .., last] = segments[..first] {
        let ratio = if last.rows < buffer_rows { BUFFER_RATIO } else { STRUCTURE_RATIO };
        if last.live as f64 >= ratio * later as f64 {
            break;
        }
        (first, later) = (first - 1, later + last.live);
    }
    first
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_that_come_one_by_one_are_built_few_times_into_few_segments() {
        let (mut segments, mut built, buffer_rows) = (Vec::<Size>::new(), 0, 8192);
        for count in 1..=1_000_000 {
            let first = first_to_merge(&segments, 1, buffer_rows);
            let rows = 1 + segments.drain(first..).map(|size| size.live).sum::<usize>();
            segments.push(Size { rows, live: rows, bytes: 1000 * rows });
            built += if first == 0 || rows >= buffer_rows { rows } else { 0 };
            assert!(built <= 8 * count && segments.len() <= 10);
        }
    }
}
