//! Values as bytes that sort as the values do.
//!
//! A key is a *body*, which is all that comparisons see, and a last byte for the form in which the value was given.
//! So 3 and 3.0 are equal, and each comes back as it was. A body is the type's number from 1 and then the value.

use chrono::{DateTime, Datelike, NaiveTime};
use serde::{Deserialize, Serialize};

use super::Value;

/// The key of a missing value, whose empty body sorts first.
pub(crate) const NULL: &[u8] = &[0];
/// Those that Python and ISO 8601 can give.
const YEARS: std::ops::RangeInclusive<i32> = 1..=9999;
const SIGN: u64 = 1 << 63;

/// What the values of a metadata field, or the items of its lists, are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FieldType {
    /// True or false.
    Boolean = 1,
    /// Integers and floats, which compare exactly.
    Number,
    /// Strings, which compare by their code points.
    Text,
    /// Days and times.
    Date,
}

impl FieldType {
    fn names(self) -> [&'static str; 2] {
        [["a boolean", "booleans"], ["a number", "numbers"], ["text", "text"], ["a date", "dates"]]
            [self as usize - 1]
    }
}

pub(crate) fn body(key: &[u8]) -> &[u8] {
    key.split_last().map_or(key, |(_, body)| body)
}

/// The text that `key` holds, if it is text.
pub(crate) fn text(key: &[u8]) -> Option<&str> {
    str::from_utf8(body(key).strip_prefix(&[FieldType::Text as u8])?).ok()
}

/// Replaces `key` with that of `value`, which settles the `field`'s type if that is open. Text may stand for a date.
/// An error says what is wrong with the value.
pub(crate) fn write(value: &Value, field: &mut Option<FieldType>, key: &mut Vec<u8>) -> Result<(), String> {
    key.clear();
    let mut put = |kind: FieldType, payload: &[&[u8]], form: u8| {
        let held = *field.get_or_insert(kind);
        key.push(kind as u8);
        payload.iter().for_each(|part| key.extend_from_slice(part));
        key.push(form);
        if held == kind {
            Ok(())
        } else {
            Err(format!("{value} is {}, but the field holds {}", kind.names()[0], held.names()[1]))
        }
    };
    let micros = |time: chrono::NaiveDateTime| {
        (time.and_utc().timestamp_micros().cast_unsigned() ^ SIGN).to_be_bytes()
    };
    match value {
        Value::Bool(value) => put(FieldType::Boolean, &[&[u8::from(*value)]], 0),
        Value::Int(number) if !(i64::MIN.into()..=u64::MAX.into()).contains(number) => {
            Err(format!("{number} does not fit 64 bits"))
        }
        Value::Int(number) => {
            // What the nearest float misses orders the integers that share it.
            let rest = (number - *number as f64 as i128 + 0x8000) as u16;
            put(FieldType::Number, &[&ordered(*number as f64), &rest.to_be_bytes()], 0)
        }
        Value::Float(number) if !number.is_nan() => {
            put(FieldType::Number, &[&ordered(*number), &[0x80, 0]], 1)
        }
        Value::Null | Value::Float(_) => {
            key.extend(NULL);
            Ok(())
        }
        _ if year(value).is_some_and(|year| !YEARS.contains(&year)) => {
            Err(format!("{value} is not within the years 1 to 9999"))
        }
        Value::Date(day) => put(FieldType::Date, &[&micros(day.and_time(NaiveTime::MIN))], 0),
        Value::DateTime(time) => put(FieldType::Date, &[&micros(*time)], 1),
        Value::Instant(time) => put(FieldType::Date, &[&micros(time.naive_utc())], 2),
        Value::Text(text) => put(FieldType::Text, &[text.as_bytes()], 0).or_else(|cause| match field {
            Some(FieldType::Date) => write(
                &Value::parse_date(text)
                    .ok_or(format!("{cause}; write one as 2024-05-31 or 2024-05-31T12:00:00Z"))?,
                field,
                key,
            ),
            _ => Err(cause),
        }),
        Value::List(_) => Err("a list cannot stand here".into()),
        Value::Map(_) => Err("an object cannot stand here".into()),
    }
}

/// The value of `key`. A damaged one is missing.
pub(crate) fn read(key: &[u8]) -> Value {
    let word = || Some(u64::from_be_bytes(*key.get(1..)?.first_chunk()?));
    let float = || word().map(|bits| f64::from_bits(if bits & SIGN == 0 { !bits } else { bits ^ SIGN }));
    let time = || DateTime::from_timestamp_micros((word()? ^ SIGN).cast_signed());
    match *key {
        [1, value, _] => Some(Value::Bool(value != 0)),
        [2, .., high, low, 0] => float().map(|near| {
            Value::Int((near as i128).saturating_add(i128::from(u16::from_be_bytes([high, low])) - 0x8000))
        }),
        [2, ..] => float().map(Value::Float),
        [3, ..] => text(key).map(Value::from),
        [4, .., 0] => time().map(|time| time.date_naive().into()),
        [4, .., 1] => time().map(|time| time.naive_utc().into()),
        [4, ..] => time().map(Value::Instant),
        _ => None,
    }
    .unwrap_or(Value::Null)
}

fn year(value: &Value) -> Option<i32> {
    match value {
        Value::Date(day) => Some(day.year()),
        Value::DateTime(time) => Some(time.year()),
        Value::Instant(time) => Some(time.year()),
        _ => None,
    }
}

fn ordered(number: f64) -> [u8; 8] {
    // Adding zero turns -0 into 0.
    let bits = (number + 0.0).to_bits();
    (if bits & SIGN == 0 { bits | SIGN } else { !bits }).to_be_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_come_back_and_sort_exactly() {
        let (int, float, big) = (Value::Int, Value::Float, 1i128 << 53);
        let rising = [
            vec![float(f64::NEG_INFINITY)],
            vec![int(i64::MIN.into()), float(i64::MIN as f64)],
            vec![int(-big - 1)],
            vec![float(-0.5)],
            vec![int(0), float(0.0), float(-0.0)],
            vec![float(f64::MIN_POSITIVE)],
            vec![int(big), float(big as f64)],
            vec![int(big + 1)],
            vec![int(big + 2), float((big + 2) as f64)],
            vec![int(big + 3)],
            vec![int(u64::MAX.into())],
            vec![float(u64::MAX as f64)],
        ];
        let body_of = |value: &Value| {
            let mut key = Vec::new();
            write(value, &mut None, &mut key).unwrap();
            assert_eq!(read(&key), *value);
            body(&key).to_vec()
        };
        assert!(rising.iter().all(|equal| equal.iter().all(|value| body_of(value) == body_of(&equal[0]))));
        assert!(rising.iter().map(|equal| body_of(&equal[0])).is_sorted_by(|a, b| a < b));
    }
}
