//! Multi-vector rows: a `.npy` of all tokens beside one of the rows' lengths, or one padded `.npy` of three axes.

use std::path::{Path, PathBuf};

use anear::{Collection, Error, Result};
use anear_vectors::{Job, ensure};

use super::{Array, Stored, npy};
use crate::source::Source;

/// The `doclens.npy` beside a `documents.npy`, as ColBERT's tools and kANNolo name them.
pub(crate) fn lengths_beside(tokens: &Path) -> Option<PathBuf> {
    Some(tokens.with_file_name("doclens.npy"))
        .filter(|lengths| tokens.ends_with("documents.npy") && lengths.exists())
}

/// Where each row's tokens start, and where the last ends.
pub(crate) fn offsets(lengths: &Source) -> Result<Vec<usize>> {
    let values = npy::open(lengths)?.list::<i128>("lengths", &lengths.job)?;
    let mut offsets = vec![0];
    for (row, length) in values.into_iter().enumerate() {
        let length = u32::try_from(length)
            .map_err(|_| Error::Invalid(format!("the length of row {row} is not a count of tokens")))?;
        offsets.push(offsets[row] + length as usize);
    }
    Ok(offsets)
}

/// The tokens of an `array` that has three axes, or `offsets`.
pub(super) fn read(array: Array, offsets: Option<Vec<usize>>, job: &Job) -> Result<Collection> {
    // Beside their lengths, kANNolo stores the bits of 16-bit floats so.
    let stored = if array.stored == Stored::U16 && offsets.is_some() { Stored::F16 } else { array.stored };
    let (dimension, shape) = (array.table()?.1, array.shape.clone());
    let mut values = Array { stored, ..array }.values(job)?;
    let offsets = match shape[..] {
        [rows, longest, _] => unpad(&mut values, (rows as usize, longest as usize), dimension, offsets)?,
        _ => offsets.unwrap_or_default(),
    };
    let rows = Collection::Multi { values, dimension, offsets };
    rows.count().map(|_| rows)
}

/// Keeps as many of each row's first tokens as `offsets` say, or else all that are not zero.
fn unpad(
    values: &mut Vec<f32>,
    (rows, longest): (usize, usize),
    dimension: usize,
    offsets: Option<Vec<usize>>,
) -> Result<Vec<usize>> {
    let fits = |offsets: &Vec<usize>| {
        offsets.len() == rows + 1 && offsets.array_windows().all(|[start, end]| end - start <= longest)
    };
    ensure!(
        offsets.as_ref().is_none_or(fits),
        Invalid,
        "its lengths must be {rows} numbers of at most {longest}"
    );
    let mut kept = vec![0];
    for row in 0..rows {
        let mut end = kept[row];
        for at in 0..offsets.as_ref().map_or(longest, |offsets| offsets[row + 1] - offsets[row]) {
            let token = (row * longest + at) * dimension..(row * longest + at + 1) * dimension;
            if offsets.is_some() || values[token.clone()].iter().any(|&value| value != 0.0) {
                values.copy_within(token, end * dimension);
                end += 1;
            }
        }
        kept.push(end);
    }
    values.truncate(kept[rows] * dimension);
    Ok(kept)
}
