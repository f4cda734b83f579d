//! Users' sparse vectors, and the checks that they pass on the way in.

use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;

use super::{SparseMatrix, Term, Vocabulary};
use crate::dense::input::{magnitude, rescale_in_place};
use crate::{Error, Job, MAX_ROWS, Metric, Result, Row, ensure};

const ROWS_PER_TASK: usize = 4096;

/// Sparse vectors in compressed rows. A row's terms may come in any order, and the values of repeated ones add.
#[derive(Clone, Copy, Debug)]
pub struct SparseVectors<'a> {
    offsets: &'a [usize],
    terms: &'a [u32],
    values: &'a [f32],
    names: Option<&'a [String]>,
}

impl<'a> SparseVectors<'a> {
    /// Row `i` has the `terms` and `values` from `offsets[i]` up to `offsets[i + 1]`.
    pub fn new(offsets: &'a [usize], terms: &'a [u32], values: &'a [f32]) -> Result<Self> {
        let (entries, rows) = (terms.len(), offsets.len().saturating_sub(1));
        ensure!(rows <= MAX_ROWS, Invalid, "{rows} rows are above the limit of {MAX_ROWS}");
        ensure!(entries == values.len(), Invalid, "there are {entries} terms, but {} values", values.len());
        let is_whole = offsets.first() == Some(&0) && offsets.last() == Some(&entries) && offsets.is_sorted();
        ensure!(is_whole, Invalid, "the rows' offsets must rise from 0 to the number of entries, {entries}");
        Ok(Self { offsets, terms, values, names: None })
    }

    /// The same vectors with strings for terms: term `i` is `names[i]`. The names are distinct.
    pub fn named(self, names: &'a [String]) -> Result<Self> {
        let unnamed = self.terms.iter().find(|&&term| term as usize >= names.len());
        ensure!(unnamed.is_none(), Invalid, "term {} has no name", unnamed.unwrap_or(&0));
        Ok(Self { names: Some(names), ..self })
    }

    /// How many rows there are.
    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    /// One row, as vectors of their own.
    pub fn row(&self, row: usize) -> Self {
        Self { offsets: &self.offsets[row..row + 2], ..*self }
    }

    /// The terms and values of one row, as they were given.
    pub fn entries(&self, row: usize) -> impl Iterator<Item = (Term<'a>, f32)> + use<'a> {
        let this = *self;
        (self.offsets[row]..self.offsets[row + 1])
            .map(move |entry| (this.term(this.terms[entry]), this.values[entry]))
    }

    /// Refuses terms that are not of the kind in `vocabulary`. An error calls a row `noun`.
    pub fn check_terms(&self, vocabulary: &Vocabulary, noun: &str) -> Result<()> {
        let (has_names, entries) = (self.names.is_some(), self.offsets[0]..self.offsets[self.count()]);
        let [given, known] =
            [has_names, vocabulary.has_names()].map(|named| if named { "strings" } else { "integers" });
        let fits = given == known || entries.is_empty() || vocabulary.dimension() == 1;
        ensure!(fits, Invalid, "a {noun} has {given} for terms, but the index has {known}");
        Ok(())
    }

    /// The largest magnitude among the values.
    pub fn largest_magnitude(&self) -> f32 {
        anear_kernels::floats::largest_magnitude(&self.values[self.offsets[0]..self.offsets[self.count()]])
    }

    /// Checks every row for use under `metric`, and numbers the terms. Under cosine it also gives the factor that
    /// brought each row to length 1.
    pub fn indexed(
        &self,
        metric: Metric,
        noun: &str,
        job: &Job,
    ) -> Result<(Vocabulary, SparseMatrix, Vec<f64>)> {
        let tasks = Job::ranges(self.count(), ROWS_PER_TASK);
        let mut counted = job.run(tasks, HashMap::<u32, u64>::default, |counts, rows| {
            let terms = &self.terms[self.offsets[rows.start]..self.offsets[rows.end]];
            terms.iter().for_each(|&term| *counts.entry(term).or_default() += 1);
            Ok(())
        })?;
        let mut counts = counted.pop().unwrap_or_default();
        counted.into_iter().flatten().for_each(|(term, count)| *counts.entry(term).or_default() += count);
        let mut terms: Vec<(u32, u64)> = counts.into_iter().collect();
        terms.sort_unstable_by_key(|&(term, count)| (!count, self.term(term)));
        let vocabulary =
            Vocabulary::new(&terms.iter().map(|&(term, _)| self.term(term)).collect::<Vec<_>>())?;
        let numbers: HashMap<u32, u32> = terms.iter().map(|&(term, _)| term).zip(0..).collect();
        let factors: Vec<_> = (0..if metric == Metric::Cosine { self.count() } else { 0 })
            .map(|_| AtomicU64::default())
            .collect();
        let number = |term| numbers.get(&term).copied();
        let rows = self.numbered(vocabulary.dimension(), number, (metric, noun), &factors, job)?;
        Ok((vocabulary, rows, factors.into_iter().map(|bits| f64::from_bits(bits.into_inner())).collect()))
    }

    /// Checks every query for use under `metric`. An error calls the one at fault `noun`.
    pub fn as_queries(
        &self,
        vocabulary: &Vocabulary,
        metric: Metric,
        noun: &str,
        job: &Job,
    ) -> Result<SparseMatrix> {
        self.check_terms(vocabulary, noun)?;
        let number = |term| vocabulary.number(self.term(term));
        self.numbered(vocabulary.dimension(), number, (metric, noun), &[], job)
    }

    fn term(&self, term: u32) -> Term<'a> {
        self.names.map_or(Term::Number(term), |names| Term::Name(&names[term as usize]))
    }

    /// Terms with no `number` count only by their length, which goes to the last dimension.
    fn numbered(
        &self,
        dimension: usize,
        number: impl Fn(u32) -> Option<u32> + Sync,
        (metric, noun): (Metric, &str),
        factors: &[AtomicU64],
        job: &Job,
    ) -> Result<SparseMatrix> {
        let start = || (Vec::new(), Vec::new());
        SparseMatrix::from_fn((self.count(), dimension), job, start, |(known, unknown), at, row| {
            let span = self.offsets[at]..self.offsets[at + 1];
            let (terms, values) = (&self.terms[span.clone()], &self.values[span]);
            let blame = |fault| Error::Invalid(format!("{noun} {at} {fault}"));
            magnitude(values, metric, |entry| format!("at term {}", self.term(terms[entry])))
                .map_err(blame)?;
            for (&term, &value) in terms.iter().zip(values) {
                let (list, term) = number(term).map_or((&mut *unknown, term), |number| (&mut *known, number));
                list.push(u64::from(term) << 32 | u64::from(value.to_bits()));
            }
            add_up(unknown, row);
            let rest = row.values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
            row.clear();
            add_up(known, row);
            row.push(dimension as u32 - 1, rest as f32);
            let largest = magnitude(&row.values, metric, |_| {
                "as the sum of a repeated term, or the length of its unknown terms".into()
            })
            .map_err(blame)?;
            let factor = rescale_in_place(&mut row.values, largest, metric);
            factors.get(at).inspect(|slot| slot.store(factor.to_bits(), Ordering::Relaxed));
            Ok(())
        })
    }
}

/// Moves `entries`, each a term above the bits of its value, to `row`.
fn add_up(entries: &mut Vec<u64>, row: &mut Row) {
    entries.sort_unstable();
    for same in entries.chunk_by(|a, b| a >> 32 == b >> 32) {
        row.push((same[0] >> 32) as u32, same.iter().map(|&entry| f32::from_bits(entry as u32)).sum());
    }
    entries.clear();
}
