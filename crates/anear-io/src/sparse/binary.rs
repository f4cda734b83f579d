//! Big ANN's `.csr`, and the `.bin` of Seismic and kANNolo.

use std::fs::File;
use std::io::{BufReader, Read, Write};

use anear::{Result, SparseTable, Term};
use anear_vectors::ensure;
use bytemuck::Pod;

use crate::arrays::zeros;
use crate::source::Source;

/// Three `i64` (rows, columns, entries), `i64` offsets, `i32` terms and `f32` values.
pub(crate) fn read_csr(source: &Source) -> Result<SparseTable> {
    let mut rest = Rest::of(source)?;
    let header = rest.take::<u64>(3, "the header")?;
    let offsets = rest.take::<u64>(header[0].saturating_add(1), "the rows' offsets")?;
    let (terms, values) = (rest.take::<u32>(header[2], "the terms")?, rest.take(header[2], "the values")?);
    let outside = terms.iter().max().filter(|&&term| u64::from(term) >= header[1] || term > i32::MAX as u32);
    ensure!(
        outside.is_none(),
        Invalid,
        "it has the term {}, but {} columns",
        outside.map_or(0, |term| term.cast_signed()),
        header[1]
    );
    rest.finish(SparseTable::numbered(
        offsets.into_iter().map(|offset| offset as usize).collect(),
        terms,
        values,
    ))
}

/// A `u32` count of rows; then for each a `u32` length, that many `u32` terms and as many `f32` values.
pub(crate) fn read_bin(source: &Source) -> Result<SparseTable> {
    let (mut rest, mut length) = (Rest::of(source)?, [0u32]);
    let rows = rest.take::<u32>(1, "the header")?[0];
    let most = rest.left.saturating_sub(4 * u64::from(rows)) / 8;
    let (mut offsets, mut terms, mut values) = (vec![0], zeros::<u32>(most)?, zeros::<f32>(most)?);
    for row in 0..rows as usize {
        rest.fill(&mut length, "a row's length")?;
        let entries = offsets[row]..offsets[row] + length[0] as usize;
        ensure!(
            entries.end <= terms.len(),
            Invalid,
            "it is cut short, or of another format: row {row} of {rows} has {} entries",
            entries.len()
        );
        rest.fill(&mut terms[entries.clone()], "a row's terms")?;
        rest.fill(&mut values[entries.clone()], "a row's values")?;
        offsets.push(entries.end);
    }
    rest.finish(SparseTable::numbered(offsets, terms, values))
}

/// The rows' terms, if all are integers that both formats can hold.
fn numbered(table: &SparseTable, row: usize) -> impl Iterator<Item = Option<u32>> {
    table.entries(row).map(|(term, _)| {
        if let Term::Number(term) = term { Some(term).filter(|&term| term <= i32::MAX as u32) } else { None }
    })
}

pub(crate) fn can_hold(table: &SparseTable) -> bool {
    (0..table.count()).all(|row| numbered(table, row).all(|term| term.is_some()))
}

pub(crate) fn write_csr(out: &mut dyn Write, table: &SparseTable) -> std::io::Result<()> {
    let (rows, mut offsets) = (0..table.count(), vec![0]);
    rows.clone().for_each(|row| offsets.push(offsets[row] + table.entries(row).count() as u64));
    let terms = || rows.clone().flat_map(|row| numbered(table, row)).flatten();
    let header =
        [rows.len() as u64, terms().max().map_or(0, |term| u64::from(term) + 1), offsets[rows.len()]];
    out.write_all(bytemuck::cast_slice(&[&header[..], &offsets].concat()))?;
    let weights = rows.clone().flat_map(|row| table.entries(row)).map(|(_, weight)| weight.to_bits());
    terms().chain(weights).try_for_each(|word| out.write_all(&word.to_le_bytes()))
}

pub(crate) fn write_bin(out: &mut dyn Write, table: &SparseTable) -> std::io::Result<()> {
    let row = |row| {
        let weights = table.entries(row).map(|(_, weight)| weight.to_bits());
        [table.entries(row).count() as u32].into_iter().chain(numbered(table, row).flatten()).chain(weights)
    };
    [table.count() as u32]
        .into_iter()
        .chain((0..table.count()).flat_map(row))
        .try_for_each(|word| out.write_all(&word.to_le_bytes()))
}

/// What is left of a file.
struct Rest<'a> {
    source: &'a Source<'a>,
    reader: BufReader<File>,
    left: u64,
}

impl<'a> Rest<'a> {
    fn of(source: &'a Source) -> Result<Self> {
        Ok(Self { source, reader: source.bytes(0)?, left: source.len })
    }

    fn check(&self, bytes: u64, what: &str) -> Result<()> {
        ensure!(
            bytes <= self.left,
            Invalid,
            "it is cut short, or of another format: {bytes} bytes are needed for {what}, but {} follow",
            self.left
        );
        Ok(())
    }

    /// Reads `count` values, if the file has them.
    fn take<T: Pod>(&mut self, count: u64, what: &str) -> Result<Vec<T>> {
        self.check(count.saturating_mul(size_of::<T>() as u64), what)?;
        let mut values = zeros(count)?;
        values.chunks_mut(1 << 20).try_for_each(|values| self.fill(values, what))?;
        Ok(values)
    }

    fn fill<T: Pod>(&mut self, values: &mut [T], what: &str) -> Result<()> {
        let (bytes, done) = (size_of_val(values) as u64, self.source.len - self.left);
        self.check(bytes, what)?;
        self.reader.read_exact(bytemuck::cast_slice_mut(values)).map_err(self.source.failed())?;
        self.left -= bytes;
        self.source.report(done, done + bytes)
    }

    fn finish(&self, table: SparseTable) -> Result<SparseTable> {
        ensure!(self.left == 0, Invalid, "{} bytes follow the last row; is it of another format?", self.left);
        table.vectors()?;
        Ok(table)
    }
}
