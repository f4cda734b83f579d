//! A test of one column's cells.

use std::ops::Range;
use std::sync::Arc;

use crate::meta::column::{ABSENT, Cell, Column};

/// Which cells can pass.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Any,
    One,
    List,
}

/// A cell passes if it has one of the codes, or if it has none and the test is negated.
pub(super) struct CellTest {
    column: Arc<Column>,
    /// Rising, and apart.
    codes: Vec<Range<u32>>,
    shape: Shape,
    negated: bool,
}

impl CellTest {
    pub fn new(column: &Arc<Column>, mut codes: Vec<Range<u32>>, shape: Shape, negated: bool) -> Self {
        codes.retain(|codes| !codes.is_empty() && (shape != Shape::List || column.has_lists()));
        codes.sort_unstable_by_key(|codes| codes.start);
        codes.dedup_by(|later, earlier| {
            let joins = later.start <= earlier.end;
            earlier.end = if joins { earlier.end.max(later.end) } else { earlier.end };
            joins
        });
        let column = column.clone();
        if column.has_lists() {
            return Self { column, codes, shape, negated };
        }
        let codes = if negated { gaps(&codes, column.codes()).collect() } else { codes };
        Self { column, codes, shape: Shape::Any, negated: false }
    }

    /// Takes in a test that must hold as well, if one test can stand for both.
    pub fn absorb(&mut self, other: &Self) -> bool {
        let fits = Arc::ptr_eq(&self.column, &other.column) && !self.column.has_lists();
        if fits {
            let refused =
                gaps(&self.codes, self.column.codes()).chain(gaps(&other.codes, self.column.codes()));
            *self = Self::new(&other.column, refused.collect(), Shape::Any, true);
        }
        fits
    }

    #[inline]
    pub fn has(&self, row: u32) -> bool {
        let passes = match self.column.cell(row) {
            Cell::One(code) => self.shape != Shape::List && self.has_code(code),
            Cell::List(codes) => self.shape != Shape::One && codes.iter().any(|&code| self.has_code(code)),
        };
        passes != self.negated
    }

    #[inline]
    fn has_code(&self, code: u32) -> bool {
        self.codes
            .get(self.codes.partition_point(|codes| codes.end <= code))
            .is_some_and(|codes| codes.start <= code)
    }

    /// About how many of so many `rows` pass, and whether [`postings`](Self::postings) has them all.
    pub fn count(&self, rows: usize) -> (usize, bool) {
        let count = |codes: &Range<u32>| self.column.rows_with(codes).len();
        let has_unlisted = !self.column.lists_absent() && self.has_code(ABSENT);
        let unlisted = if has_unlisted { rows.saturating_sub(count(&(0..self.column.codes()))) } else { 0 };
        let passing = rows.min(unlisted + self.codes.iter().map(count).sum::<usize>());
        (if self.negated { rows - passing } else { passing }, !self.negated && !has_unlisted)
    }

    /// The rows with its codes, and whether those are distinct and all pass.
    pub fn postings(&self) -> (impl Iterator<Item = &[u32]>, bool) {
        (self.codes.iter().map(|codes| self.column.rows_with(codes)), !self.column.has_lists())
    }
}

/// What rising `codes` leave out of those below `end`.
fn gaps(codes: &[Range<u32>], end: u32) -> impl Iterator<Item = Range<u32>> {
    let starts = [0].into_iter().chain(codes.iter().map(|codes| codes.end));
    let gaps = starts.zip(codes.iter().map(|codes| codes.start).chain([end]));
    gaps.map(|(start, end)| start..end).filter(|gap| !gap.is_empty())
}
