//! What files of rows hold, and joining that of several.

use anear::{Collection, Error, Id, Meta, Metric, Result, Spool, SpoolValue, Term};
use anear_vectors::{Job, ensure};

const MOVED_VALUES: usize = 1 << 20;

/// What files of rows hold.
#[derive(Clone, Debug)]
pub struct Records {
    /// Their vectors or texts.
    pub rows: Collection,
    /// Their ids, if they have such.
    pub ids: Option<Vec<Id>>,
    /// Their metadata, which may have no fields.
    pub meta: Meta,
    /// The metric that a benchmark's file names.
    pub metric: NamedMetric,
}

/// The name of any metric, which is anear's own for those that it has.
#[derive(Clone, Debug, Default)]
pub struct NamedMetric(pub Option<String>);

impl NamedMetric {
    /// The `given` metric, or else this one, which must then be known.
    pub fn unless(&self, given: Option<Metric>) -> Result<Option<Metric>> {
        let unknown = |name| {
            anear::Error::Invalid(format!(
                "the file's distance is {name:?}, which anear lacks; give a metric"
            ))
        };
        let own =
            self.0.as_ref().filter(|_| given.is_none()).map(|name| name.parse().map_err(|_| unknown(name)));
        Ok(own.transpose()?.or(given))
    }
}

impl Records {
    /// Those of `rows` alone.
    pub fn of(rows: Collection) -> Self {
        Self { rows, ids: None, meta: Meta::default(), metric: NamedMetric::default() }
    }

    /// Those of no rows.
    pub fn none() -> Self {
        Self::of(Collection::Dense { values: Vec::new(), dimension: 0 })
    }

    /// These and the `next`. See [`ReadOptions::working_memory`](crate::ReadOptions::working_memory).
    pub fn followed_by(self, next: Self, working_memory: Option<usize>) -> Result<Self> {
        let counts = [self.rows.count()?, next.rows.count()?];
        if counts.contains(&0) {
            return Ok(if counts[0] > 0 { self } else { next });
        }
        let ids = match (self.ids, next.ids) {
            (Some(ids), Some(more)) => Some(joined_ids(ids, more)),
            (None, None) => None,
            _ => return Err(Error::Invalid("only some of the files or batches have ids".into())),
        };
        let meta = self.meta.followed_by(next.meta, counts)?;
        Ok(Self {
            rows: joined(self.rows, next.rows, &Job { memory: working_memory, ..Job::default() })?,
            ids,
            meta,
            metric: NamedMetric(self.metric.0.or(next.metric.0)),
        })
    }
}

/// A file of words that all look like integers may lie among files of other words.
fn joined_ids(mut ids: Vec<Id>, more: Vec<Id>) -> Vec<Id> {
    let are_mixed = ids[0].name().is_some() != more[0].name().is_some();
    ids.extend(more);
    if are_mixed { ids.into_iter().map(|id| id.to_string().into()).collect() } else { ids }
}

/// What the values of dense rows are, how many a row has, and their bytes.
fn dense(rows: &Collection) -> Option<(SpoolValue, usize, &[u8])> {
    Some(match rows {
        Collection::Dense { values, dimension } => {
            (SpoolValue::F32, *dimension, bytemuck::cast_slice(values))
        }
        Collection::Bytes { values, width, is_signed } => (byte_value(*is_signed), *width, values),
        Collection::Spooled(spool) => spool.rows(),
        _ => return None,
    })
}

pub(crate) fn byte_value(is_signed: bool) -> SpoolValue {
    if is_signed { SpoolValue::I8 } else { SpoolValue::U8 }
}

/// Appends the `next` dense rows to a spool of the earlier `rows`. Where only some are bytes, all become floats.
fn spooled(rows: Collection, next: (SpoolValue, usize, &[u8]), value: SpoolValue) -> Result<Collection> {
    let push = |spool: &mut Spool, (own, dimension, bytes): (SpoolValue, usize, &[u8])| {
        if own == value {
            return spool.push(value, dimension, bytes);
        }
        bytes.chunks(MOVED_VALUES.next_multiple_of(dimension)).try_for_each(|bytes| {
            let floats = widened(bytes, dimension, own == SpoolValue::I8);
            dense(&floats).into_iter().try_for_each(|(.., bytes)| spool.push(value, dimension, bytes))
        })
    };
    let mut spool = match rows {
        Collection::Spooled(spool) if spool.rows().0 == value => spool,
        rows => {
            let mut spool = Spool::filled(value, (0, next.1), |_| Ok(()))?;
            dense(&rows).into_iter().try_for_each(|rows| push(&mut spool, rows)).map(|()| spool)?
        }
    };
    push(&mut spool, next).map(|()| Collection::Spooled(spool))
}

fn joined(rows: Collection, next: Collection, job: &Job) -> Result<Collection> {
    use Collection::{Bytes, Dense, Fields, Multi, Sparse, Spooled, Text};
    let same = |earlier: usize, own: usize| {
        ensure!(earlier == own, Invalid, "its dimension is {own}, but that of the earlier rows is {earlier}");
        Ok(own)
    };
    if let Some((earlier, own)) = dense(&rows).zip(dense(&next))
        && (job.spills(earlier.2.len() + own.2.len())
            || matches!(rows, Spooled(_))
            || matches!(next, Spooled(_)))
    {
        let value =
            same(earlier.1, own.1).map(|_| if earlier.0 == own.0 { own.0 } else { SpoolValue::F32 })?;
        return spooled(rows, own, value);
    }
    Ok(match (rows, next) {
        (Dense { values, dimension }, Dense { values: more, dimension: own }) => {
            Dense { dimension: same(dimension, own)?, values: moved(values, more)? }
        }
        (Bytes { values, width, is_signed }, Bytes { values: more, width: own, is_signed: sign })
            if sign == is_signed =>
        {
            Bytes { width: same(width, own)?, values: moved(values, more)?, is_signed }
        }
        (Bytes { values, width, is_signed }, next) => joined(widened(&values, width, is_signed), next, job)?,
        (rows, Bytes { values, width, is_signed }) => joined(rows, widened(&values, width, is_signed), job)?,
        (Text(texts), Text(more)) => Text(texts.into_iter().chain(more).collect()),
        (Sparse(mut table), Sparse(more)) => {
            for row in 0..more.count() {
                more.entries(row).try_for_each(|(term, weight)| match term {
                    Term::Number(term) => table.push_number(term, weight),
                    Term::Name(name) => table.push_name(name, weight),
                })?;
                table.end_row();
            }
            Sparse(table)
        }
        (Multi { values, dimension, mut offsets }, Multi { values: more, dimension: own, offsets: ends }) => {
            let tokens = offsets[offsets.len() - 1];
            offsets.extend(ends[1..].iter().map(|end| tokens + end));
            let dimension = if values.is_empty() {
                own
            } else {
                same(dimension, if more.is_empty() { dimension } else { own })?
            };
            Multi { values: moved(values, more)?, dimension, offsets }
        }
        (Fields(fields), Fields(more))
            if fields.iter().map(|field| &field.0).eq(more.iter().map(|field| &field.0)) =>
        {
            let each = fields
                .into_iter()
                .zip(more)
                .map(|((name, rows), (_, more))| Ok((name, joined(rows, more, job)?)));
            Fields(each.collect::<Result<_>>()?)
        }
        _ => {
            return Err(Error::Invalid("its rows are of another kind than the earlier ones".into()));
        }
    })
}

pub(crate) fn widened(bytes: &[u8], dimension: usize, is_signed: bool) -> Collection {
    let value = |&byte: &u8| if is_signed { f32::from(byte.cast_signed()) } else { f32::from(byte) };
    Collection::Dense { values: bytes.iter().map(value).collect(), dimension }
}

/// A vector can give memory back only at its end, so `more` is turned around, and is never held twice.
fn moved<T: Copy>(mut values: Vec<T>, mut more: Vec<T>) -> Result<Vec<T>> {
    values
        .try_reserve(more.len())
        .map_err(|_| Error::Memory((values.len() + more.len()) * size_of::<T>()))?;
    more.reverse();
    while !more.is_empty() {
        let rest = more.len().saturating_sub(MOVED_VALUES);
        values.extend(more.drain(rest..).rev());
        more.shrink_to_fit();
    }
    Ok(values)
}

/// Dense rows from a format that has no types of numbers. Whole ones from 0 to 255 are bytes, which may be packed bits.
pub(crate) fn untyped(values: Vec<f32>, dimension: usize) -> Collection {
    if values.iter().all(|&value| f32::from(value as u8) == value) {
        Collection::Bytes {
            values: values.iter().map(|&value| value as u8).collect(),
            width: dimension,
            is_signed: false,
        }
    } else {
        Collection::Dense { values, dimension }
    }
}
