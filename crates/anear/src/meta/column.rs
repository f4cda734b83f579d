//! One field of a segment's metadata.
//!
//! Its distinct values are sorted, and a value's rank is its *code*. So a comparison is a range of codes, which
//! can be tested for a row or turned into its rows.

use std::ops::Range;

use anear_vectors::ensure;
use anear_vectors::store::{Bytes, Ragged, Sections};
use foldhash::HashMap;

use super::{Value, key};
use crate::Result;

/// The code of a row that lacks the field. The next is that of a missing value.
pub(crate) const ABSENT: u32 = 0;
pub(crate) const FIRST_VALUE: u32 = 2;
/// Marks a cell that holds the number of a list.
const LIST: u32 = 1 << 31;

pub(crate) enum Cell<'a> {
    One(u32),
    List(&'a [u32]),
}

pub(crate) struct Column {
    /// The key of each code.
    keys: Ragged<u8>,
    /// If few rows have the field, those rows, in rising order. Only they have cells then.
    holders: Bytes,
    cells: Bytes,
    lists: Ragged<u32>,
    /// For each code, the rows whose cells have it.
    rows: Ragged<u32>,
}

impl Column {
    pub fn load(sections: &Sections, count: usize) -> Result<Self> {
        let (holders, keys) = (sections.records("holders", 4)?, Ragged::load(&sections.folder("keys"))?);
        ensure!(
            (2..LIST as usize).contains(&keys.count()),
            Format,
            "a metadata field has {} values",
            keys.count()
        );
        Ok(Self {
            cells: sections.bytes("cells", if holders.is_empty() { count } else { holders.len() / 4 }, 4)?,
            lists: Ragged::load(&sections.folder("lists"))?,
            rows: Ragged::load(&sections.folder("rows"))?,
            keys,
            holders,
        })
    }

    pub fn save(&self) -> Sections {
        let sections =
            Sections::default().with("holders", self.holders.clone()).with("cells", self.cells.clone());
        sections
            .with_folder("keys", self.keys.save())
            .with_folder("lists", self.lists.save())
            .with_folder("rows", self.rows.save())
    }

    #[inline]
    pub fn cell(&self, row: u32) -> Cell<'_> {
        let at = if self.holders.is_empty() {
            Some(row as usize)
        } else {
            self.holders().binary_search(&row).ok()
        };
        match at.and_then(|at| bytemuck::cast_slice(&self.cells).get(at)).copied().unwrap_or(ABSENT) {
            list @ LIST.. => Cell::List(self.lists.get((list - LIST) as usize)),
            code => Cell::One(code),
        }
    }

    /// A row's value, if it has the field.
    pub fn value(&self, row: u32) -> Option<Value> {
        match self.cell(row) {
            Cell::One(ABSENT) => None,
            Cell::One(code) => Some(key::read(self.key(code))),
            Cell::List(codes) => {
                Some(Value::List(codes.iter().map(|&code| key::read(self.key(code))).collect()))
            }
        }
    }

    pub fn key(&self, code: u32) -> &[u8] {
        self.keys.get(code as usize)
    }

    pub fn codes(&self) -> u32 {
        self.keys.count() as u32
    }

    /// The codes of the values that equal that of `key`. If there are none, where they would be.
    pub fn equal_to(&self, key: &[u8]) -> Range<u32> {
        let body = key::body(key);
        let start = self.keys.partition_point(|known| key::body(known) < body) as u32;
        start..(start..self.codes()).find(|&code| key::body(self.key(code)) != body).unwrap_or(self.codes())
    }

    /// The rows with each of `codes`, one code's after another's.
    pub fn rows_with(&self, codes: &Range<u32>) -> &[u32] {
        self.rows.view().joined(codes.start as usize..codes.end as usize)
    }

    /// Whether the rows that lack the field are among those that it can list.
    pub fn lists_absent(&self) -> bool {
        self.holders.is_empty()
    }

    pub fn has_lists(&self) -> bool {
        self.lists.count() > 0
    }

    /// Whether some cell may hold a value that is not a list.
    pub fn has_single_values(&self) -> bool {
        self.cells.len() / 4 > self.lists.count() + self.rows_with(&(ABSENT..ABSENT + 1)).len()
    }

    fn holders(&self) -> &[u32] {
        bytemuck::cast_slice(&self.holders)
    }
}

/// A column whose cells come in the order of their rows.
pub(super) struct ColumnBuilder {
    /// Each key, numbered as it came.
    numbers: HashMap<Vec<u8>, u32>,
    holders: Vec<u32>,
    cells: Vec<u32>,
    lists: Vec<Vec<u32>>,
}

impl Default for ColumnBuilder {
    fn default() -> Self {
        let numbers = [Vec::new(), key::NULL.to_vec()].into_iter().zip(0..).collect();
        Self { numbers, holders: Vec::new(), cells: Vec::new(), lists: Vec::new() }
    }
}

impl ColumnBuilder {
    /// What a [`Cell`] that is pushed calls `key`.
    pub fn number(&mut self, key: &[u8]) -> u32 {
        let next = self.numbers.len() as u32;
        self.numbers.get(key).copied().unwrap_or_else(|| *self.numbers.entry(key.into()).or_insert(next))
    }

    pub fn push(&mut self, row: u32, cell: Cell) {
        self.holders.push(row);
        self.cells.push(match cell {
            Cell::One(number) => number,
            Cell::List(numbers) => {
                self.lists.push(numbers.into());
                LIST | (self.lists.len() - 1) as u32
            }
        });
    }

    /// Pushes the cells of `old` whose rows have new `numbers`.
    pub fn extend(&mut self, old: &Column, numbers: &[Option<u32>]) {
        let mut known = vec![None; old.codes() as usize];
        let all = 0..if old.lists_absent() { numbers.len() as u32 } else { 0 };
        // Only damage puts the holders out of order.
        let mut next = 0;
        for row in all.chain(old.holders().iter().copied()) {
            let Some(new) = numbers.get(row as usize).copied().flatten().filter(|_| row >= next) else {
                continue;
            };
            next = row + 1;
            let mut number = |code: u32| {
                known
                    .get_mut(code as usize)
                    .map_or(ABSENT, |known| *known.get_or_insert_with(|| self.number(old.key(code))))
            };
            match old.cell(row) {
                Cell::One(ABSENT) => {}
                Cell::One(code) => {
                    let cell = Cell::One(number(code));
                    self.push(new, cell);
                }
                Cell::List(codes) => {
                    let numbers: Vec<u32> = codes.iter().copied().map(number).collect();
                    self.push(new, Cell::List(&numbers));
                }
            }
        }
    }

    /// The column of so many `rows`, unless none has the field.
    pub fn finish(self, rows: usize) -> Result<Option<Column>> {
        let Self { numbers, mut holders, mut cells, mut lists } = self;
        ensure!(
            numbers.len().max(lists.len()) < LIST as usize,
            Invalid,
            "a metadata field has over 2 billion distinct values"
        );
        if holders.is_empty() {
            return Ok(None);
        }
        let mut keys: Vec<(Vec<u8>, u32)> = numbers.into_iter().collect();
        keys.sort_unstable_by(|(a, _), (b, _)| (key::body(a), a.last()).cmp(&(key::body(b), b.last())));
        let mut codes = vec![0; keys.len()];
        (0..).zip(&keys).for_each(|(code, (_, number))| codes[*number as usize] = code);
        cells
            .iter_mut()
            .filter(|cell| **cell < LIST)
            .chain(lists.iter_mut().flatten())
            .for_each(|cell| *cell = codes[*cell as usize]);
        if 4 * holders.len() >= rows {
            let mut all = vec![ABSENT; rows];
            holders.drain(..).zip(&cells).for_each(|(row, &cell)| all[row as usize] = cell);
            cells = all;
        }
        let postings = cells.iter().enumerate().flat_map(|(at, cell)| {
            let codes =
                cell.checked_sub(LIST).map_or(std::slice::from_ref(cell), |list| &lists[list as usize]);
            let row = holders.get(at).copied().unwrap_or(at as u32);
            codes.iter().map(move |&code| (code as usize, row))
        });
        Ok(Some(Column {
            rows: Ragged::grouped(keys.len(), postings),
            keys: keys.iter().map(|(key, _)| key).collect(),
            holders: Bytes::copy_of(&holders),
            cells: Bytes::copy_of(&cells),
            lists: lists.iter().collect(),
        }))
    }
}
