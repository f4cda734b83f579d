//! Dense rows on their way into an index, when they are more than fit in memory.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Arc;

use crate::store::Bytes;
use crate::store::temporary;
use crate::{Error, Result, Vectors, ensure};

/// What the values of a [`Spool`] are.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Value {
    F32,
    U8,
    I8,
}

impl Value {
    fn size(self) -> usize {
        if self == Self::F32 { 4 } else { 1 }
    }
}

/// Dense rows in a temporary file, of which the system keeps in memory only what it has room for.
#[derive(Clone)]
pub struct Spool {
    file: Arc<(File, PathBuf)>,
    mapped: Bytes,
    value: Value,
    dimension: usize,
}

impl Spool {
    /// So many `rows`, whose bytes `fill` writes.
    pub fn filled(
        value: Value,
        (rows, dimension): (usize, usize),
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        Vectors::check_shape(rows, dimension)?;
        let (file, mut bytes) = temporary::mapped(rows * dimension * value.size())?;
        fill(&mut bytes)?;
        Ok(Self { file: Arc::new(file), mapped: bytes.freeze(), value, dimension })
    }

    /// Appends the `bytes` of some rows, which must have the same `value` and `dimension` as the earlier ones.
    pub fn push(&mut self, value: Value, dimension: usize, bytes: &[u8]) -> Result<()> {
        let earlier = self.dimension;
        ensure!(
            dimension == earlier,
            Invalid,
            "its dimension is {dimension}, but that of the earlier rows is {earlier}"
        );
        ensure!(
            value == self.value,
            Invalid,
            "its values are {value:?}, but those of the earlier rows are {:?}",
            self.value
        );
        ensure!(
            bytes.len().is_multiple_of(dimension * value.size()),
            Invalid,
            "its bytes do not make whole rows"
        );
        if Arc::strong_count(&self.file) > 1 {
            let shared = std::mem::replace(self, Self::filled(value, (0, dimension), |_| Ok(()))?);
            self.push(value, dimension, &shared.mapped)?;
        }
        let (mut file, end) = (&self.file.0, self.mapped.len());
        let written = file.seek(SeekFrom::Start(end as u64)).and_then(|_| file.write_all(bytes));
        let mapped = written.and_then(|()| Bytes::map(file)).map_err(Error::io(&self.file.1))?;
        // A push that failed may have left more.
        self.mapped = mapped.slice(0..end + bytes.len()).unwrap_or(mapped);
        Ok(())
    }

    /// What its values are, how many a row has, and their bytes.
    pub fn rows(&self) -> (Value, usize, &[u8]) {
        (self.value, self.dimension, &self.mapped)
    }
}

impl PartialEq for Spool {
    fn eq(&self, other: &Self) -> bool {
        self.rows() == other.rows()
    }
}

impl std::fmt::Debug for Spool {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "Spool({} bytes of {:?} rows of {})", self.mapped.len(), self.value, self.dimension)
    }
}
