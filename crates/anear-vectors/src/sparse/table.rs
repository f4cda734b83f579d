//! Sparse rows in users' own terms.

use foldhash::HashMap;

use super::{SparseVectors, Term, Vocabulary};
use crate::{Result, Vector, ensure};

/// Sparse rows that are read one entry at a time. Their terms are all integers or all strings.
#[derive(Clone, Debug, PartialEq)]
pub struct SparseTable {
    offsets: Vec<usize>,
    terms: Vec<u32>,
    values: Vec<f32>,
    names: Vec<String>,
    numbers: HashMap<String, u32>,
}

impl Default for SparseTable {
    fn default() -> Self {
        Self::numbered(vec![0], Vec::new(), Vec::new())
    }
}

impl SparseTable {
    /// Compressed rows with integer terms, as [`SparseVectors::new`] takes them.
    pub fn numbered(offsets: Vec<usize>, terms: Vec<u32>, values: Vec<f32>) -> Self {
        Self { offsets, terms, values, names: Vec::new(), numbers: HashMap::default() }
    }

    /// Adds an entry to the current row.
    pub fn push_number(&mut self, term: u32, value: f32) -> Result<()> {
        ensure!(self.names.is_empty(), Invalid, "has the integer term {term}, but earlier terms are strings");
        self.terms.push(term);
        self.values.push(value);
        Ok(())
    }

    /// Adds an entry to the current row.
    pub fn push_name(&mut self, name: &str, value: f32) -> Result<()> {
        let follows_numbers = self.names.is_empty() && !self.terms.is_empty();
        ensure!(!follows_numbers, Invalid, "has the string term {name:?}, but earlier terms are integers");
        self.terms.push(self.numbers.get(name).copied().unwrap_or_else(|| {
            self.numbers.insert(name.to_owned(), self.names.len() as u32);
            self.names.push(name.to_owned());
            self.names.len() as u32 - 1
        }));
        self.values.push(value);
        Ok(())
    }

    /// Adds a row whose terms have the numbers of a `vocabulary`.
    pub fn push_row(&mut self, row: Vector, vocabulary: &Vocabulary) -> Result<()> {
        for (number, value) in row.entries() {
            match vocabulary.term(number) {
                Some(Term::Number(term)) => self.push_number(term, value)?,
                Some(Term::Name(name)) => self.push_name(name, value)?,
                None => {}
            }
        }
        self.end_row();
        Ok(())
    }

    /// Ends the current row.
    pub fn end_row(&mut self) {
        self.offsets.push(self.terms.len());
    }

    /// Makes its terms the integers that their names spell, if all of them do. JSON has no other way to give such.
    pub fn read_names_as_numbers(&mut self) {
        let numbers: Option<Vec<u32>> = self.names.iter().map(|name| name.parse().ok()).collect();
        if let Some(numbers) = numbers.filter(|numbers| !numbers.is_empty()) {
            self.terms.iter_mut().for_each(|term| *term = numbers[*term as usize]);
            (self.names, self.numbers) = Default::default();
        }
    }

    /// How many rows were ended.
    pub fn count(&self) -> usize {
        self.offsets.len().saturating_sub(1)
    }

    /// The terms and values of one row.
    pub fn entries(&self, row: usize) -> impl Iterator<Item = (Term<'_>, f32)> {
        let term =
            |term: u32| self.names.get(term as usize).map_or(Term::Number(term), |name| Term::Name(name));
        (self.offsets[row]..self.offsets[row + 1])
            .map(move |entry| (term(self.terms[entry]), self.values[entry]))
    }

    /// The rows as vectors.
    pub fn vectors(&self) -> Result<SparseVectors<'_>> {
        let vectors = SparseVectors::new(&self.offsets, &self.terms, &self.values)?;
        if self.names.is_empty() { Ok(vectors) } else { vectors.named(&self.names) }
    }
}
