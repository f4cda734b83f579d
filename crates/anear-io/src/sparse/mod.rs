//! Sparse rows, and the files that they come in.

pub(crate) mod binary;
pub(crate) mod json_lines;
pub(crate) mod npz;

use anear_vectors::sparse::SparseVectors;
use anear_vectors::{Result, ensure};
use foldhash::HashMap;

/// Sparse rows that are read one entry at a time. Their terms are all integers or all strings.
#[derive(Clone, Debug)]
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

    /// Ends the current row.
    pub fn end_row(&mut self) {
        self.offsets.push(self.terms.len());
    }

    /// The rows as vectors.
    pub fn vectors(&self) -> Result<SparseVectors<'_>> {
        let vectors = SparseVectors::new(&self.offsets, &self.terms, &self.values)?;
        if self.names.is_empty() { Ok(vectors) } else { vectors.named(&self.names) }
    }
}
