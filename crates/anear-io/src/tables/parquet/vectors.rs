//! Vectors from a column of lists, or from a column for each value.

use anear::{Collection, Error, Result, Vectors};
use anear_vectors::ensure;
use parquet::basic::Type;
use parquet::data_type::{DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type, Int64Type};

use super::leaf::{Batch, Leaf, half};
use crate::arrays::zeros;

/// A batch of about this many values stays in the cache.
const BATCH_VALUES: usize = 1 << 16;
/// So many columns fill a row's cache line.
const COLUMNS_TOGETHER: usize = 16;

/// Takes a batch's levels, and a function that appends its values.
type Take<'a> = &'a mut dyn FnMut(&[i16], &[i16], &dyn Fn(&mut Vec<f32>)) -> Result<()>;

/// Reads at most so many more rows of numbers, and returns how many those were.
type Numbers<'a> = Box<dyn FnMut(usize, Take) -> Result<usize> + 'a>;

fn numbers<'a>(leaf: &'a Leaf) -> Result<Numbers<'a>> {
    fn of<'a, T: DataType>(leaf: &'a Leaf, convert: impl Fn(&T::T) -> f32 + 'a) -> Numbers<'a> {
        let mut batches = leaf.batches::<T>();
        Box::new(move |most, take| {
            let Some(Batch { rows, definitions, repetitions, values }) = batches.next(most)? else {
                return Ok(0);
            };
            take(definitions, repetitions, &|out| out.extend(values.iter().map(&convert))).map(|()| *rows)
        })
    }
    ensure!(leaf.numbers().is_some(), Invalid, "it holds no numbers");
    let is_unsigned = leaf.width().is_some_and(|(_, is_signed)| !is_signed);
    Ok(match leaf.column.physical_type() {
        Type::FLOAT => of::<FloatType>(leaf, |&value| value),
        Type::DOUBLE => of::<DoubleType>(leaf, |&value| value as f32),
        Type::INT32 => {
            of::<Int32Type>(
                leaf,
                move |&value| if is_unsigned { value.cast_unsigned() as f32 } else { value as f32 },
            )
        }
        Type::INT64 => {
            of::<Int64Type>(
                leaf,
                move |&value| if is_unsigned { value.cast_unsigned() as f32 } else { value as f32 },
            )
        }
        _ => of::<FixedLenByteArrayType>(leaf, half),
    })
}

/// Lists of lists are the tokens of multi-vector rows.
pub(super) fn of_lists(leaf: &Leaf) -> Result<Collection> {
    let (defined, depth, mut next) =
        (leaf.column.max_def_level(), leaf.column.max_rep_level(), numbers(leaf)?);
    ensure!((1..=2).contains(&depth), Invalid, "it holds no lists of numbers");
    let (mut values, mut offsets, mut dimension, mut rows) = (Vec::new(), Vec::new(), 0, 0);
    let mut read = 1;
    while read > 0 {
        let most =
            if rows == 0 { 1 } else { (BATCH_VALUES * rows / values.len().max(1)).clamp(1, BATCH_VALUES) };
        read = next(most, &mut |mut definitions, mut repetitions, append| {
            let mut vectors = values.len() / dimension.max(1);
            while let Some((&first, rest)) = repetitions.split_first() {
                rows += usize::from(first == 0);
                offsets.extend((depth == 2 && first == 0).then_some(vectors));
                // Checking the usual length takes no branch for each value.
                let is_usual = dimension > 0
                    && rest
                        .get(..dimension - 1)
                        .is_some_and(|own| own.iter().fold(true, |all, &level| all & (level == depth)))
                    && rest.get(dimension - 1) != Some(&depth);
                let own = if is_usual {
                    dimension
                } else {
                    1 + rest.iter().take_while(|&&level| level == depth).count()
                };
                let (levels, row) = (definitions.split_off(..own).unwrap_or(&[-1]), rows.max(1) - 1);
                repetitions = &repetitions[own..];
                if depth == 2 && first == 0 && levels[0] < leaf.column.repeated_ancestor_def_level() - 1 {
                    continue;
                }
                ensure!(
                    levels.iter().fold(true, |all, &level| all & (level == defined)),
                    Invalid,
                    "row {row} lacks its vector, or a value of it"
                );
                dimension = if dimension == 0 { own } else { dimension };
                ensure!(
                    own == dimension,
                    Invalid,
                    "row {row} has {own} values, but the first has {dimension}"
                );
                vectors += 1;
            }
            Vectors::check_shape(vectors, dimension)?;
            values
                .try_reserve(vectors * dimension - values.len())
                .map_err(|_| Error::Memory(4 * vectors * dimension))?;
            append(&mut values);
            Ok(())
        })?;
    }
    offsets.push(values.len() / dimension.max(1));
    Ok(match leaf.width() {
        _ if depth == 2 => Collection::Multi { values, dimension, offsets },
        Some((8, is_signed)) => Collection::Bytes {
            values: values.iter().map(|&value| value as i16 as u8).collect(),
            width: dimension,
            is_signed,
        },
        _ => Collection::Dense { values, dimension },
    })
}

pub(super) fn of_columns(leaves: &[&Leaf]) -> Result<Collection> {
    let (dimension, mut values) = (leaves.len(), Vec::new());
    let mut columns = vec![Vec::new(); COLUMNS_TOGETHER.min(dimension.div_ceil(8))];
    for first in (0..dimension).step_by(columns.len()) {
        let together = leaves[first..].iter().zip(&mut columns);
        let count = together.len();
        for (leaf, column) in together {
            read_column(leaf, column)
                .map_err(|error| error.within(format_args!("the column {:?}", leaf.described().name)))?;
        }
        if first == 0 {
            Vectors::check_shape(columns[0].len(), dimension)?;
            values = zeros(columns[0].len() as u64 * dimension as u64)?;
        }
        for (row, values) in values.chunks_mut(dimension).enumerate() {
            values[first..first + count]
                .iter_mut()
                .zip(&columns)
                .for_each(|(value, column)| *value = column[row]);
        }
    }
    Ok(Collection::Dense { values, dimension })
}

fn read_column(leaf: &Leaf, column: &mut Vec<f32>) -> Result<()> {
    ensure!(leaf.column.max_rep_level() == 0, Invalid, "it holds lists");
    let (mut next, defined) = (numbers(leaf)?, leaf.column.max_def_level());
    column.clear();
    let mut take = |definitions: &[i16], _: &[i16], append: &dyn Fn(&mut Vec<f32>)| {
        let before = column.len();
        append(column);
        ensure!(
            column.len() - before >= definitions.len(),
            Invalid,
            "row {} lacks a value",
            before + definitions.iter().take_while(|&&level| level == defined).count()
        );
        Ok(())
    };
    while next(BATCH_VALUES, &mut take)? > 0 {}
    Ok(())
}
