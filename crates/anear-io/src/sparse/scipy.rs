//! SciPy's `.npz`, in CSR, CSC or COO form.

use anear::{Error, MAX_ROWS, Result, SparseTable, Value};
use anear_vectors::{Job, ensure};

use crate::archives::Archive;
use crate::arrays::zeros;

pub(crate) fn read(archive: &impl Archive, job: &Job) -> Result<SparseTable> {
    let sizes = |name: &str| {
        let numbers = archive.with_array(name, |array| array.values::<i128>(job))?;
        let size = |number| {
            usize::try_from(number)
                .map_err(|_| Error::Invalid(format!("its {name} hold {number}, which is out of range")))
        };
        numbers.into_iter().map(size).collect::<Result<Vec<_>>>()
    };
    let shape = sizes("shape")?;
    let &[rows, columns] = &shape[..] else {
        return Err(Error::Invalid(format!("it has shape {shape:?}, but rows × terms is needed")));
    };
    ensure!(rows <= MAX_ROWS, Invalid, "{rows} rows are above the limit of {MAX_ROWS}");
    ensure!(columns <= 1 << 32, Invalid, "{columns} columns are above the limit of 2**32");
    let places = |name: &str, count: usize| {
        let places = archive.with_array(name, |array| array.values::<u32>(job))?;
        ensure!(
            places.iter().max().is_none_or(|&last| (last as usize) < count),
            Invalid,
            "its {name} do not fit its shape"
        );
        Ok(places)
    };
    let values = archive.with_array("data", |array| array.values::<f32>(job))?;
    let (of_rows, terms) = match &archive.others("format")?[..] {
        [Value::Text(form)] if form == "csr" => {
            return Ok(SparseTable::numbered(sizes("indptr")?, places("indices", columns)?, values));
        }
        [Value::Text(form)] if form == "coo" => (places("row", rows)?, places("col", columns)?),
        [Value::Text(form)] if form == "csc" => {
            let ends = sizes("indptr")?;
            ensure!(
                ends.is_sorted() && ends.last() == Some(&values.len()),
                Invalid,
                "the columns' offsets do not fit the entries"
            );
            let terms = (0..)
                .zip(ends.windows(2))
                .flat_map(|(term, span)| std::iter::repeat_n(term, span[1] - span[0]));
            (places("indices", rows)?, terms.collect())
        }
        [Value::Text(form)] => {
            return Err(Error::Invalid(format!(
                "it is in {} form; save it as csr, csc or coo",
                form.escape_debug()
            )));
        }
        _ => {
            return Err(Error::Invalid("not a sparse matrix that SciPy saved: its format is unknown".into()));
        }
    };
    by_row(rows, &of_rows, &terms, &values)
}

fn by_row(rows: usize, of_rows: &[u32], terms: &[u32], values: &[f32]) -> Result<SparseTable> {
    ensure!(
        of_rows.len() == values.len() && terms.len() == values.len(),
        Invalid,
        "its entries do not fit its shape"
    );
    let mut offsets: Vec<usize> = zeros(rows as u64 + 2)?;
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
