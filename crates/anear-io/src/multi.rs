//! Multi-vector rows: a `.npy` of all tokens beside one of the rows' lengths, or one padded `.npy` of three axes.

use std::path::{Path, PathBuf};

use anear::{Collection, Error, Result, Vectors};
use anear_vectors::ensure;
use half::f16;

use crate::npy::{self, Array};
use crate::{Source, Table};

/// The `doclens.npy` beside a `documents.npy`, as ColBERT's tools and kANNolo name them.
pub(crate) fn lengths_beside(tokens: &Path) -> Option<PathBuf> {
    Some(tokens.with_file_name("doclens.npy"))
        .filter(|lengths| tokens.ends_with("documents.npy") && lengths.exists())
}

/// Where each row's tokens start, and where the last ends.
pub(crate) fn offsets(lengths: Source) -> Result<Vec<usize>> {
    let Table { values, columns } =
        npy::read_any::<i128>(lengths.reader, lengths.len, lengths.path, |_, _| Ok(()))?;
    ensure!(columns == 1 || columns == values.len(), Invalid, "it must be a list of lengths, not a table");
    let mut offsets = vec![0];
    for (row, length) in values.into_iter().enumerate() {
        let length = u32::try_from(length)
            .map_err(|_| Error::Invalid(format!("the length of row {row} is not a count of tokens")))?;
        offsets.push(offsets[row] + length as usize);
    }
    Ok(offsets)
}

/// Dense rows, unless `offsets` or a third axis make them tokens.
pub(crate) fn read(source: Source, offsets: Option<Vec<usize>>) -> Result<Collection> {
    let Array { table: Table { mut values, columns: dimension }, padded, is_u16 } =
        npy::read_array::<f32>(source.reader, source.len, source.path, Vectors::check_shape)?;
    if is_u16 && (offsets.is_some() || padded.is_some()) {
        // kANNolo stores the bits of 16-bit floats so.
        values.iter_mut().for_each(|value| *value = f16::from_bits(*value as u16).into());
    }
    let offsets = match (padded, offsets) {
        (Some(shape), offsets) => unpad(&mut values, shape, dimension, offsets)?,
        (None, Some(offsets)) => offsets,
        (None, None) => return Ok(Collection::Dense { values, dimension }),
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
