//! Arrays of numbers, however a file stores them. They are converted a piece at a time, so that none is held twice.

pub(crate) mod counted;
mod memory;
pub(crate) mod multi;
pub(crate) mod npy;
mod numbers;
pub(crate) mod vecs;

use std::io::Read;
use std::ops::Range;

use anear::{Collection, Error, Result, Spool, SpoolValue, Vectors};
use anear_vectors::{Job, ensure};

pub(crate) use self::memory::zeros;
pub(crate) use self::numbers::{Number, Stored};
use crate::records::byte_value;
use crate::source::Source;

const PIECE_BYTES: usize = 1 << 18;
/// Threads that filled one huge page together would wait for each other.
const TASK_VALUES: usize = 1 << 21;

/// An array that has not been read yet, and that its file is long enough for.
pub(crate) struct Array<'a> {
    pub stored: Stored,
    pub is_big_endian: bool,
    pub shape: Vec<u64>,
    /// Whether the first axis changes fastest, which only a stream may.
    pub by_columns: bool,
    pub body: Body<'a>,
}

/// Shows a function the bytes of some rows, in one or more pieces of whole values.
pub(crate) type Fetch<'a> = Box<dyn Fn(Range<usize>, &mut dyn FnMut(&[u8])) -> Result<()> + Sync + 'a>;

pub(crate) enum Body<'a> {
    /// The values lie in a file from this byte on.
    At(&'a Source<'a>, u64),
    /// They can only be read in order.
    Stream(&'a Source<'a>, Box<dyn Read + 'a>),
    /// They are best fetched so many places of the first axis at a time.
    Rows(usize, Fetch<'a>),
}

impl<'a> Array<'a> {
    /// One that is little-endian and goes row by row.
    pub fn new(stored: Stored, shape: Vec<u64>, body: Body<'a>) -> Self {
        Self { stored, is_big_endian: false, shape, by_columns: false, body }
    }

    /// Refuses a shape that needs more than so many `bytes`.
    pub fn within(self, bytes: u64) -> Result<Self> {
        let (promised, shape) = (self.bytes(), &self.shape);
        ensure!(
            promised <= bytes,
            Invalid,
            "it is cut short: shape {shape:?} needs {promised} bytes, but {bytes} follow"
        );
        Ok(self)
    }

    pub fn bytes(&self) -> u64 {
        self.shape.iter().fold(self.stored.size() as u64, |bytes, &length| bytes.saturating_mul(length))
    }

    /// Its rows and columns. Of three axes, the first two make the rows.
    pub fn table(&self) -> Result<(usize, usize)> {
        let (rows, columns) = match self.shape[..] {
            [0] => (0, 0),
            [columns] => (1, columns),
            [rows, columns] => (rows, columns),
            [rows, tokens, columns] if tokens > 0 => (rows.saturating_mul(tokens), columns),
            ref shape => {
                return Err(Error::Invalid(format!(
                    "it has shape {shape:?}, but rows × dimension or rows × tokens × dimension is needed"
                )));
            }
        };
        Ok([rows, columns].map(|length| usize::try_from(length).unwrap_or(usize::MAX)).into())
    }

    /// Dense rows, unless `offsets` or a third axis make them tokens.
    pub fn rows(self, offsets: Option<Vec<usize>>, job: &Job) -> Result<Collection> {
        let (rows, dimension) = self.table()?;
        Vectors::check_shape(rows, dimension)?;
        if offsets.is_some() || self.shape.len() == 3 {
            return multi::read(self, offsets, job);
        }
        let are_bytes = matches!(self.stored, Stored::U8 | Stored::I8);
        if job.spills(rows * dimension * if are_bytes { 1 } else { 4 }) {
            let value = if are_bytes { byte_value(self.stored == Stored::I8) } else { SpoolValue::F32 };
            let fill = |bytes: &mut [u8]| {
                if are_bytes {
                    self.fill(bytes, job)
                } else {
                    self.fill::<f32>(bytemuck::cast_slice_mut(bytes), job)
                }
            };
            return Spool::filled(value, (rows, dimension), fill).map(Collection::Spooled);
        }
        Ok(match self.stored {
            Stored::U8 | Stored::I8 => Collection::Bytes {
                is_signed: self.stored == Stored::I8,
                values: self.values(job)?,
                width: dimension,
            },
            _ => Collection::Dense { values: self.values(job)?, dimension },
        })
    }

    /// Its values, which must lie along one axis. They are `what` the message calls them.
    pub fn list<T: Number>(self, what: &str, job: &Job) -> Result<Vec<T>> {
        let long_axes = self.shape.iter().filter(|&&length| length > 1).count();
        ensure!(
            long_axes <= 1 && self.shape.len() <= 2,
            Invalid,
            "it has shape {:?}, but a list of {what} is needed",
            self.shape
        );
        self.values(job)
    }

    /// All its values, row by row.
    pub fn values<T: Number>(self, job: &Job) -> Result<Vec<T>> {
        let mut values = zeros(self.bytes() / self.stored.size() as u64)?;
        self.fill(&mut values, job).map(|()| values)
    }

    fn fill<T: Number>(self, values: &mut [T], job: &Job) -> Result<()> {
        let (stored, is_big_endian) = (self.stored, self.is_big_endian);
        let fill = |reader: &mut dyn Read, source: &Source, values: &mut [T], piece: &mut Vec<u8>| {
            values.chunks_mut(PIECE_BYTES / stored.size()).try_for_each(|values| {
                piece.resize(values.len() * stored.size(), 0);
                reader.read_exact(piece).map_err(source.failed())?;
                stored.convert(piece, is_big_endian, values);
                job.muted().report(0.0)
            })
        };
        match self.body {
            _ if values.is_empty() => {}
            Body::Stream(source, mut reader) => {
                let mut read = |values: &mut [T]| fill(&mut reader, source, values, &mut Vec::new());
                if self.by_columns {
                    by_columns(&self.shape, values, read)?
                } else {
                    read(values)?
                }
                // An archive checks its checksum at the end.
                reader.read(&mut [0]).map_err(source.failed())?;
            }
            Body::At(source, start) => {
                job.run(values.chunks_mut(TASK_VALUES).enumerate(), Vec::new, |piece, (task, values)| {
                    fill(
                        source.bytes(start + (task * TASK_VALUES * stored.size()) as u64)?.get_mut(),
                        source,
                        values,
                        piece,
                    )
                })?;
            }
            Body::Rows(together, fetch) => {
                let size = values.len() / self.shape[0] as usize;
                let rows = (TASK_VALUES / size).max(1).next_multiple_of(together);
                job.run(
                    values.chunks_mut(rows.saturating_mul(size)).enumerate(),
                    || (),
                    |(), (task, mut values)| {
                        fetch(task * rows..task * rows + values.len() / size, &mut |bytes| {
                            let count = values.len().min(bytes.len() / stored.size());
                            stored.convert(
                                bytes,
                                is_big_endian,
                                values.split_off_mut(..count).unwrap_or_default(),
                            );
                        })
                    },
                )?;
            }
        }
        Ok(())
    }
}

/// Fills `values` from an array of this `shape` whose first axis changes fastest. `read` fills a slice with its next values.
/// Several columns go together, so that each row's cache line is written once.
fn by_columns<T: Number>(
    shape: &[u64],
    values: &mut [T],
    mut read: impl FnMut(&mut [T]) -> Result<()>,
) -> Result<()> {
    let columns = shape.last().map_or(1, |&columns| columns as usize);
    let (rows, tokens) =
        (values.len() / columns, if let [_, tokens, _] = *shape { tokens as usize } else { 1 });
    let together = (columns / 8).clamp(1, 16);
    let mut held = zeros((together * rows) as u64)?;
    for part in Job::ranges(columns, together) {
        read(&mut held[..part.len() * rows])?;
        for (row, values) in values.chunks_mut(columns).enumerate() {
            let stored = held.iter().skip(row % tokens * (rows / tokens) + row / tokens).step_by(rows);
            values[part.clone()].iter_mut().zip(stored).for_each(|(value, &stored)| *value = stored);
        }
    }
    Ok(())
}
