//! The values of metadata and of filters.

use std::fmt;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// How deep a filter's objects and lists may be nested.
pub const MAX_DEPTH: usize = 64;

/// A value as JSON has them, or a date. As JSON, dates are ISO 8601 strings.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A missing value.
    Null,
    /// True or false.
    Bool(bool),
    /// From −2⁶³ to 2⁶⁴ − 1.
    Int(i128),
    /// NaN is stored as a missing value.
    Float(f64),
    /// A string.
    Text(String),
    /// A day. It compares as its first moment.
    Date(NaiveDate),
    /// A time with no zone, to the microsecond. It compares as if it were in UTC.
    DateTime(NaiveDateTime),
    /// A moment, to the microsecond.
    Instant(DateTime<Utc>),
    /// In metadata, its items are of one type and not lists.
    List(Vec<Value>),
    /// An object, which only filters may hold.
    Map(Vec<(String, Value)>),
}

impl Value {
    /// The date or time that `text` gives in ISO 8601, such as `2024-05-31` or `2024-05-31T12:00:00Z`.
    pub fn parse_date(text: &str) -> Option<Self> {
        let (day, time) = text.split_at_checked(10).filter(|(day, _)| day.find('-') == Some(4))?;
        let Some(time) = time.strip_prefix(['T', ' ']) else { return text.parse().ok().map(Self::Date) };
        let text = format!("{day}T{time}");
        let naive = text.parse().or_else(|_| NaiveDateTime::parse_from_str(&text, "%FT%R"));
        naive.map(Self::DateTime).or_else(|_| text.parse().map(Self::Instant)).ok()
    }
}

macro_rules! conversions {
    ($($variant:ident: $($from:ty),+;)+) => {
        $($(impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        })+)+
    };
}

conversions! {
    Bool: bool;
    Int: i32, u32, i64, u64;
    Float: f32, f64;
    Text: &str, String;
    Date: NaiveDate;
    DateTime: NaiveDateTime;
    Instant: DateTime<Utc>;
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_unit(),
            Self::Bool(value) => value.serialize(out),
            Self::Int(value) => value.serialize(out),
            Self::Float(value) => value.serialize(out),
            Self::Text(value) => value.serialize(out),
            Self::Date(value) => value.serialize(out),
            Self::DateTime(value) => value.serialize(out),
            Self::Instant(value) => value.serialize(out),
            Self::List(items) => items.serialize(out),
            Self::Map(entries) => out.collect_map(entries.iter().map(|(name, value)| (name, value))),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_any(AnyValue)
    }
}

/// Unlike `serde_json`'s own, it keeps every entry of an object, so that a filter loses no repeated field.
struct AnyValue;

macro_rules! visits {
    ($($method:ident: $type:ty),+) => {
        $(fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        })+
    };
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    visits!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Value::Map)
    }
}
