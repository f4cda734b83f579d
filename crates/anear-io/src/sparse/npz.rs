//! SciPy's `.npz`, in CSR, CSC or COO form.

use std::io::{BufReader, Read, Seek};

use anear_vectors::{Error, MAX_ROWS, Result, ensure};
use npyz::npz::NpzArchive;
use npyz::zip::result::ZipError;

use super::SparseTable;
use crate::{Number, Source, npy};

/// Deflate shrinks nothing by more than this, so a member that claims more is refused before it is given room.
const MOST_RATIO: u64 = 1040;

pub(crate) fn read(source: Source) -> Result<SparseTable> {
    let mut archive = Archive {
        most_bytes: source.len.saturating_mul(MOST_RATIO),
        zip: NpzArchive::new(source.reader).map_err(not_scipy)?,
        path: source.path,
    };
    let format =
        archive.zip.by_name("format").map_err(not_scipy)?.ok_or_else(|| not_scipy("it has no format"))?;
    let format: Vec<Vec<u8>> = Some(format)
        .filter(|format| format.len() == 1 && format.dtype().num_bytes() == Some(3))
        .ok_or_else(|| not_scipy("its format is unknown"))?
        .into_vec()
        .map_err(not_scipy)?;
    let (shape, values) = (archive.indices::<usize>("shape")?, archive.array::<f32>("data")?);
    let &[rows, _] = &shape[..] else {
        return Err(Error::Invalid(format!("it has shape {shape:?}, but rows × terms is needed")));
    };
    ensure!(rows <= MAX_ROWS, Invalid, "{rows} rows are above the limit of {MAX_ROWS}");
    let (of_rows, terms) = match &format[0][..] {
        b"csr" => {
            return Ok(SparseTable::numbered(
                archive.indices("indptr")?,
                archive.indices("indices")?,
                values,
            ));
        }
        b"coo" => (archive.indices("row")?, archive.indices("col")?),
        b"csc" => {
            let ends = archive.indices::<usize>("indptr")?;
            ensure!(
                ends.is_sorted() && ends.last() == Some(&values.len()),
                Invalid,
                "the columns' offsets do not fit the entries"
            );
            let terms = (0..)
                .zip(ends.windows(2))
                .flat_map(|(term, span)| std::iter::repeat_n(term, span[1] - span[0]));
            (archive.indices("indices")?, terms.collect())
        }
        other => {
            return Err(Error::Invalid(format!(
                "it is in {} form; save it as csr, csc or coo",
                String::from_utf8_lossy(other)
            )));
        }
    };
    by_row(rows, &of_rows, &terms, &values)
}

fn by_row(rows: usize, of_rows: &[u32], terms: &[u32], values: &[f32]) -> Result<SparseTable> {
    let fits = of_rows.len() == values.len()
        && terms.len() == values.len()
        && of_rows.iter().all(|&row| (row as usize) < rows);
    ensure!(fits, Invalid, "its entries do not fit its shape");
    let mut offsets: Vec<usize> =
        bytemuck::allocation::try_zeroed_vec(rows + 2).map_err(|()| Error::Memory(8 * rows))?;
    of_rows.iter().for_each(|&row| offsets[row as usize + 2] += 1);
    (1..offsets.len()).for_each(|at| offsets[at] += offsets[at - 1]);
    let (mut sorted_terms, mut sorted_values) = (terms.to_vec(), values.to_vec());
    for ((&row, &term), &value) in of_rows.iter().zip(terms).zip(values) {
        let next = &mut offsets[row as usize + 1];
        (sorted_terms[*next], sorted_values[*next]) = (term, value);
        *next += 1;
    }
    offsets.pop();
    Ok(SparseTable::numbered(offsets, sorted_terms, sorted_values))
}

struct Archive<'a, R: Read + Seek> {
    zip: NpzArchive<R>,
    most_bytes: u64,
    path: &'a std::path::Path,
}

impl<R: Read + Seek> Archive<'_, R> {
    fn array<T: Number>(&mut self, name: &str) -> Result<Vec<T>> {
        let missing = |cause| {
            if matches!(cause, ZipError::FileNotFound) {
                not_scipy(format!("it has no {name}"))
            } else {
                not_scipy(cause)
            }
        };
        let member = self.zip.zip_archive().by_name(&format!("{name}.npy")).map_err(missing)?;
        let len = member.size().min(self.most_bytes);
        Ok(npy::read_any(BufReader::new(member), len, self.path, |_, _| Ok(()))?.values)
    }

    fn indices<T: TryFrom<u64>>(&mut self, name: &str) -> Result<Vec<T>> {
        let index = |value: f64| {
            let whole = Some(value)
                .filter(|value| *value >= 0.0 && value.fract() == 0.0)
                .and_then(|value| T::try_from(value as u64).ok());
            whole.ok_or_else(|| Error::Invalid(format!("its {name} hold {value}, which is out of range")))
        };
        self.array::<f64>(name)?.into_iter().map(index).collect()
    }
}

fn not_scipy(cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("not a sparse matrix that SciPy saved: {cause}"))
}
