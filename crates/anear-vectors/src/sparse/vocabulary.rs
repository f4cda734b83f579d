//! Between users' terms and the numbers that rows hold.

use std::fmt;

use crate::store::{Bytes, Ragged, Sections};
use crate::{MAX_ROWS, Result, ensure};

/// A dimension of a sparse vector, as users know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Term<'a> {
    /// An integer.
    Number(u32),
    /// A string.
    Name(&'a str),
}

impl fmt::Display for Term<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Name(name) => write!(formatter, "{name:?}"),
        }
    }
}

/// The terms of a collection, in sorted order, each with its number.
#[derive(Clone)]
pub struct Vocabulary {
    /// One of these is empty. Integers are `u32`.
    integers: Bytes,
    names: Ragged<u8>,
    /// The number of each, and for each number its place among them.
    numbers: Bytes,
    ranks: Bytes,
    /// If the terms are most of the integers up to some bound, as a model's are, the number of each of those. That spares a search.
    by_integer: Bytes,
}

impl Vocabulary {
    /// `terms`, which are of one kind, get the numbers from 0 up.
    pub(super) fn new(terms: &[Term]) -> Result<Self> {
        ensure!(terms.len() <= MAX_ROWS / 2, Invalid, "there are more than {} distinct terms", MAX_ROWS / 2);
        let mut numbers: Vec<u32> = (0..terms.len() as u32).collect();
        numbers.sort_unstable_by_key(|&number| terms[number as usize]);
        if let Some(pair) = numbers.windows(2).find(|pair| terms[pair[0] as usize] == terms[pair[1] as usize])
        {
            return Err(crate::Error::Invalid(format!(
                "two terms have the name {}",
                terms[pair[0] as usize]
            )));
        }
        let sorted = || numbers.iter().map(|&number| terms[number as usize]);
        let integers: Vec<u32> = sorted()
            .filter_map(|term| if let Term::Number(term) = term { Some(term) } else { None })
            .collect();
        let names =
            sorted().filter_map(|term| if let Term::Name(name) = term { Some(name) } else { None }).collect();
        let mut ranks = vec![0u32; numbers.len()];
        (0..).zip(&numbers).for_each(|(rank, &number)| ranks[number as usize] = rank);
        let span = integers.last().map(|&last| last as usize + 1).filter(|&span| span <= 2 * integers.len());
        let mut by_integer = vec![u32::MAX; span.unwrap_or(0)];
        for (&integer, &number) in integers.iter().zip(&numbers).filter(|_| span.is_some()) {
            by_integer[integer as usize] = number;
        }
        Ok(Self {
            by_integer: Bytes::copy_of(&by_integer),
            ranks: Bytes::copy_of(&ranks),
            integers: Bytes::copy_of(&integers),
            names,
            numbers: Bytes::copy_of(&numbers),
        })
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(sections: &Sections) -> Result<Self> {
        let (names, integers) = (Ragged::load(&sections.folder("names"))?, sections.records("integers", 4)?);
        ensure!(names.count() == 0 || integers.is_empty(), Format, "the vocabulary has terms of two kinds");
        let count = names.count() + integers.len() / 4;
        Ok(Self {
            numbers: sections.bytes("numbers", count, 4)?,
            ranks: sections.bytes("ranks", count, 4)?,
            by_integer: sections.records("by_integer", 4)?,
            integers,
            names,
        })
    }

    /// All that it holds.
    pub fn save(&self) -> Sections {
        let sections =
            Sections::default().with("integers", self.integers.clone()).with("numbers", self.numbers.clone());
        sections
            .with("ranks", self.ranks.clone())
            .with("by_integer", self.by_integer.clone())
            .with_folder("names", self.names.save())
    }

    /// The dimension of the rows: one for each term, and a last one for a query's unknown terms.
    pub fn dimension(&self) -> usize {
        self.numbers().len() + 1
    }

    /// Whether the terms are strings.
    pub fn has_names(&self) -> bool {
        self.names.count() > 0
    }

    /// The number of `term`, if some row has it.
    pub fn number(&self, term: Term) -> Option<u32> {
        let is_known = |&number: &u32| (number as usize) < self.numbers().len();
        let rank = match term {
            Term::Number(term) if !self.by_integer.is_empty() => {
                let number = bytemuck::cast_slice::<u8, u32>(&self.by_integer).get(term as usize).copied();
                return number.filter(is_known);
            }
            Term::Number(term) => self.integers().binary_search(&term).ok(),
            Term::Name(name) => Some(self.names.partition_point(|known| known < name.as_bytes()))
                .filter(|&at| at < self.names.count() && self.names.get(at) == name.as_bytes()),
        };
        rank.map(|rank| self.numbers()[rank]).filter(is_known)
    }

    /// The term that has `number`.
    pub fn term(&self, number: u32) -> Option<Term<'_>> {
        bytemuck::cast_slice::<u8, u32>(&self.ranks)
            .get(number as usize)
            .map(|&rank| self.ranked(rank as usize))
    }

    /// Every term, in sorted order.
    pub fn terms(&self) -> impl Iterator<Item = Term<'_>> {
        (0..self.numbers().len()).map(|rank| self.ranked(rank))
    }

    fn ranked(&self, rank: usize) -> Term<'_> {
        if self.has_names() {
            Term::Name(self.names.text(rank))
        } else {
            Term::Number(self.integers().get(rank).copied().unwrap_or(0))
        }
    }

    fn integers(&self) -> &[u32] {
        bytemuck::cast_slice(&self.integers)
    }

    fn numbers(&self) -> &[u32] {
        bytemuck::cast_slice(&self.numbers)
    }
}
