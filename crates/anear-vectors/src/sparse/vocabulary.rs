//! Between users' terms and the numbers that rows hold.

use std::fmt;

use crate::store::{Bytes, Sections};
use crate::{MAX_ROWS, Result, ensure};

/// A dimension of a sparse vector, as users know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    /// Integer terms as `u32`, or the UTF-8 of names.
    keys: Bytes,
    /// Where each name ends, as `u64`. Integer terms have none.
    ends: Bytes,
    numbers: Bytes,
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
        let (mut keys, mut ends) = (Vec::new(), Vec::new());
        for &number in &numbers {
            match terms[number as usize] {
                Term::Number(term) => keys.extend(term.to_le_bytes()),
                Term::Name(name) => {
                    keys.extend(name.bytes());
                    ends.push(keys.len() as u64);
                }
            }
        }
        Ok(Self {
            keys: Bytes::copy_of(&keys),
            ends: Bytes::copy_of(&ends),
            numbers: Bytes::copy_of(&numbers),
        })
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(sections: &Sections) -> Result<Self> {
        let (ends, numbers) = (sections.records("ends", 8)?, sections.records("numbers", 4)?);
        let count = numbers.len() / 4;
        ensure!(
            ends.is_empty() || ends.len() / 8 == count,
            Format,
            "the vocabulary's parts differ in length"
        );
        let keys =
            if ends.is_empty() { sections.bytes("keys", count, 4) } else { sections.records("keys", 1) }?;
        Ok(Self { keys, ends, numbers })
    }

    /// All that it holds.
    pub fn save(&self) -> Sections {
        Sections::default()
            .with("keys", self.keys.clone())
            .with("ends", self.ends.clone())
            .with("numbers", self.numbers.clone())
    }

    /// The dimension of the rows: one for each term, and a last one for a query's unknown terms.
    pub fn dimension(&self) -> usize {
        self.numbers().len() + 1
    }

    /// Whether the terms are strings.
    pub fn has_names(&self) -> bool {
        !self.ends.is_empty()
    }

    /// The number of `term`, if some row has it.
    pub fn number(&self, term: Term) -> Option<u32> {
        let ends = self.ends();
        let at = match term {
            Term::Number(_) if self.has_names() => None,
            Term::Number(term) => bytemuck::cast_slice::<u8, u32>(&self.keys).binary_search(&term).ok(),
            Term::Name(name) => ends
                .binary_search_by_key(&name.as_bytes(), |end| {
                    self.name(ends.element_offset(end).unwrap_or(0))
                })
                .ok(),
        };
        at.map(|at| self.numbers()[at]).filter(|&number| (number as usize) < self.numbers().len())
    }

    /// The term of each number.
    pub fn terms(&self) -> Vec<Term<'_>> {
        let mut terms = vec![Term::Number(0); self.numbers().len()];
        for (at, &number) in self.numbers().iter().enumerate() {
            let term = match self.has_names() {
                true => Term::Name(str::from_utf8(self.name(at)).unwrap_or_default()),
                false => Term::Number(bytemuck::cast_slice::<u8, u32>(&self.keys)[at]),
            };
            terms.get_mut(number as usize).into_iter().for_each(|slot| *slot = term);
        }
        terms
    }

    fn name(&self, at: usize) -> &[u8] {
        let ends = self.ends();
        self.keys
            .get(at.checked_sub(1).map_or(0, |before| ends[before] as usize)..ends[at] as usize)
            .unwrap_or_default()
    }

    fn ends(&self) -> &[u64] {
        bytemuck::cast_slice(&self.ends)
    }

    fn numbers(&self) -> &[u32] {
        bytemuck::cast_slice(&self.numbers)
    }
}
