//! One column of single values or of lists of them.

use std::fs::File;

use anear::{Error, Result, Value};
use anear_vectors::{Job, ensure};
use chrono::{DateTime, NaiveDate};
use half::f16;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{
    BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArray, FixedLenByteArrayType, FloatType,
    Int32Type, Int64Type, Int96Type,
};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescPtr;

use super::fault;
use super::pages::Checked;
use crate::tables::roles::{Column, Holds};

const BATCH_ROWS: usize = 4096;

pub(super) struct Leaf<'a> {
    pub file: &'a SerializedFileReader<File>,
    pub number: usize,
    pub column: ColumnDescPtr,
    pub job: &'a Job<'a>,
}

/// Some whole rows. Each value, and each gap where there is none, has a level of each kind, unless the column has no such.
pub(super) struct Batch<T> {
    pub rows: usize,
    pub definitions: Vec<i16>,
    pub repetitions: Vec<i16>,
    pub values: Vec<T>,
}

/// Reads a column through all groups of rows.
pub(super) struct Batches<'a, T: DataType> {
    leaf: &'a Leaf<'a>,
    groups: std::ops::Range<usize>,
    reader: Option<ColumnReaderImpl<T>>,
    done: usize,
    batch: Batch<T::T>,
}

impl<T: DataType> Batches<'_, T> {
    /// At most so many `rows`, and fewer only at the end of a group.
    pub fn next(&mut self, rows: usize) -> Result<Option<&Batch<T::T>>> {
        let Self { leaf, batch, .. } = self;
        leaf.job.report(self.done as f32 / leaf.file.metadata().file_metadata().num_rows().max(1) as f32)?;
        batch.definitions.clear();
        batch.repetitions.clear();
        batch.values.clear();
        loop {
            if let Some(reader) = &mut self.reader {
                batch.rows = reader
                    .read_records(
                        rows,
                        Some(&mut batch.definitions),
                        Some(&mut batch.repetitions),
                        &mut batch.values,
                    )
                    .map_err(fault)?
                    .0;
                self.done += batch.rows;
                if batch.rows > 0 {
                    return Ok(Some(batch));
                }
            }
            let Some(group) = self.groups.next() else { break };
            let pages = leaf
                .file
                .get_row_group(group)
                .and_then(|group| group.get_column_page_reader(leaf.number))
                .map_err(fault)?;
            self.reader = Some(ColumnReaderImpl::new(leaf.column.clone(), Box::new(Checked(pages))));
        }
        let promised = leaf.file.metadata().file_metadata().num_rows();
        ensure!(self.done as i64 == promised, Invalid, "it ends at row {} of {promised}", self.done);
        Ok(None)
    }
}

pub(super) fn half(bytes: &FixedLenByteArray) -> f32 {
    bytes.data().first_chunk().map_or(f32::NAN, |&bytes| f16::from_le_bytes(bytes).into())
}

impl<'a> Leaf<'a> {
    pub fn batches<T: DataType>(&'a self) -> Batches<'a, T> {
        let batch = Batch { rows: 0, definitions: Vec::new(), repetitions: Vec::new(), values: Vec::new() };
        Batches { leaf: self, groups: 0..self.file.num_row_groups(), reader: None, done: 0, batch }
    }

    /// If it holds numbers, whether those are whole.
    pub fn numbers(&self) -> Option<bool> {
        match (self.column.physical_type(), self.column.logical_type_ref()) {
            (Type::FLOAT | Type::DOUBLE, _) | (_, Some(LogicalType::Float16)) => Some(false),
            (Type::INT32 | Type::INT64, Some(LogicalType::Integer(_))) => Some(true),
            (Type::INT32 | Type::INT64, None)
                if matches!(self.column.converted_type(), ConvertedType::NONE) || self.width().is_some() =>
            {
                Some(true)
            }
            _ => None,
        }
    }

    /// The bits of its integers and whether they have a sign, if it says.
    pub fn width(&self) -> Option<(usize, bool)> {
        use ConvertedType::{INT_8, INT_16, INT_32, INT_64, UINT_8, UINT_16, UINT_32, UINT_64};
        let at = [INT_8, INT_16, INT_32, INT_64, UINT_8, UINT_16, UINT_32, UINT_64]
            .iter()
            .position(|&kind| kind == self.column.converted_type())?;
        Some((8 << (at % 4), at < 4))
    }

    /// The parts of a struct are named by their path, but those of `meta` or `metadata` count as columns of their own.
    pub fn described(&self) -> Column {
        let (depth, mut path) = (self.column.max_rep_level(), Vec::new());
        let mut parts = self.column.path().parts().iter().map(String::as_str);
        while let Some(part) = parts.next() {
            // A list takes two more levels, whose names say nothing.
            if depth > 0 && !path.is_empty() && ["list", "bag"].contains(&part) {
                _ = parts.next()
            } else {
                path.push(part)
            }
        }
        let name = path[usize::from(path.len() > 1 && ["meta", "metadata"].contains(&path[0]))..].join(".");
        let holds = match (self.numbers(), depth) {
            (Some(are_whole), 0) => Holds::Numbers(are_whole),
            // Lists of bytes are as likely to be vectors as those of floats.
            (Some(are_whole), 1 | 2) => {
                Holds::Lists(are_whole && self.width().is_none_or(|(bits, _)| bits > 8))
            }
            (None, 0) if self.column.converted_type() == ConvertedType::UTF8 => Holds::Text,
            _ => Holds::Other,
        };
        Column { is_index: name == "__index_level_0__", name, holds }
    }

    /// Each row's value, as metadata.
    pub fn values(&'a self) -> Result<Vec<Value>> {
        let (logical, is_unsigned) =
            (self.column.logical_type_ref(), self.width().is_some_and(|(_, is_signed)| !is_signed));
        let moment = |micros: Option<i64>, is_utc: bool| {
            let moment = DateTime::from_timestamp_micros(micros?)?;
            Some(if is_utc { moment.into() } else { moment.naive_utc().into() })
        };
        let decimal = |units: i128| Some(Value::Float(units as f64 / 10f64.powi(self.column.type_scale())));
        let wide = |bytes: &[u8]| {
            bytes.iter().fold(-i128::from(bytes.first().is_some_and(|&first| first > 127)), |units, &byte| {
                units << 8 | i128::from(byte)
            })
        };
        match (self.column.physical_type(), logical, self.column.converted_type()) {
            _ if self.column.max_rep_level() > 1
                || self.column.path().parts().iter().any(|part| part == "key_value") =>
            {
                Err(unfit())
            }
            (Type::BOOLEAN, ..) => self.each::<BoolType>(|&flag| Some(flag.into())),
            (Type::FLOAT, ..) => self.each::<FloatType>(|&number| Some(number.into())),
            (Type::DOUBLE, ..) => self.each::<DoubleType>(|&number| Some(number.into())),
            (Type::INT32, _, ConvertedType::DATE) => {
                self.each::<Int32Type>(|&days| NaiveDate::from_epoch_days(days).map(Value::from))
            }
            (Type::INT32, _, ConvertedType::DECIMAL) => {
                self.each::<Int32Type>(|&units| decimal(units.into()))
            }
            (Type::INT64, _, ConvertedType::DECIMAL) => {
                self.each::<Int64Type>(|&units| decimal(units.into()))
            }
            (Type::INT32, ..) if self.numbers().is_some() || logical == Some(&LogicalType::Unknown) => {
                self.each::<Int32Type>(|&number| {
                    Some(if is_unsigned { number.cast_unsigned().into() } else { number.into() })
                })
            }
            (Type::INT64, Some(LogicalType::Timestamp(stamp)), _) => self.each::<Int64Type>(|&units| {
                let micros = match stamp.unit {
                    TimeUnit::MILLIS => units.checked_mul(1000),
                    TimeUnit::MICROS => Some(units),
                    TimeUnit::NANOS => Some(units.div_euclid(1000)),
                };
                moment(micros, stamp.is_adjusted_to_u_t_c)
            }),
            (Type::INT64, ..) if self.numbers().is_some() => self.each::<Int64Type>(|&number| {
                Some(if is_unsigned { number.cast_unsigned().into() } else { number.into() })
            }),
            (Type::INT96, ..) => self.each::<Int96Type>(|stamp| moment(Some(stamp.to_micros()), false)),
            (Type::BYTE_ARRAY, _, ConvertedType::UTF8 | ConvertedType::ENUM | ConvertedType::JSON) => {
                self.each::<ByteArrayType>(|text| text.as_utf8().ok().map(Value::from))
            }
            (Type::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::Float16), _) => {
                self.each::<FixedLenByteArrayType>(|bytes| Some(half(bytes).into()))
            }
            (Type::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::Uuid), _) => {
                self.each::<FixedLenByteArrayType>(|bytes| {
                    let digits = format!("{:032x}", wide(bytes.data()));
                    Some([0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-").into())
                })
            }
            (Type::FIXED_LEN_BYTE_ARRAY, _, ConvertedType::DECIMAL) if self.column.type_length() <= 16 => {
                self.each::<FixedLenByteArrayType>(|bytes| decimal(wide(bytes.data())))
            }
            _ => Err(unfit()),
        }
    }

    fn each<T: DataType>(&'a self, convert: impl Fn(&T::T) -> Option<Value>) -> Result<Vec<Value>> {
        let (is_list, defined, listed) = (
            self.column.max_rep_level() > 0,
            self.column.max_def_level(),
            self.column.repeated_ancestor_def_level(),
        );
        let (mut all, mut batches) = (Vec::new(), self.batches::<T>());
        while let Some(Batch { rows, definitions, repetitions, values }) = batches.next(BATCH_ROWS)? {
            let mut values = values.iter();
            for at in 0..definitions.len().max(*rows) {
                let level = definitions.get(at).copied().unwrap_or(defined);
                let value =
                    if level == defined { values.next().and_then(&convert) } else { Some(Value::Null) };
                let value =
                    value.ok_or_else(|| Error::Invalid(format!("row {} is out of range", all.len())))?;
                match all.last_mut() {
                    Some(Value::List(items)) if repetitions.get(at).is_some_and(|&level| level > 0) => {
                        items.push(value)
                    }
                    _ if is_list && level >= listed - 1 => {
                        all.push(Value::List(Vec::from_iter((level >= listed).then_some(value))))
                    }
                    _ => all.push(value),
                }
            }
        }
        Ok(all)
    }
}

fn unfit() -> Error {
    Error::Invalid("its type cannot be metadata; name the columns to keep with meta_columns".into())
}
