//! Between users' rows and the places at which a structure keeps them.

use std::sync::{Arc, OnceLock};

use anear_vectors::store::{Bytes, Sections};
use anear_vectors::{Among, Error, Hit, Result, ensure};

/// The row at each place, or nothing if the two are the same; and the inverse, once it was needed.
pub(super) struct Order(Bytes, OnceLock<Option<Places>>);

impl Order {
    pub fn new(rows: Option<&[u32]>) -> Self {
        Self(Bytes::copy_of(rows.unwrap_or_default()), OnceLock::new())
    }

    pub fn load(sections: &Sections, count: usize) -> Result<Self> {
        let rows = sections.records("order", size_of::<u32>())?;
        ensure!(
            rows.is_empty() || rows.len() / 4 == count,
            Format,
            "the order of the rows has a wrong length"
        );
        Ok(Self(rows, OnceLock::new()))
    }

    pub fn save(&self) -> Sections {
        Sections::default().with("order", self.0.clone())
    }

    /// Turns sorted hits on places into sorted hits on rows.
    #[inline]
    pub fn to_rows(&self, hits: &mut [Hit]) -> Result<()> {
        let rows = self.as_slice();
        if !rows.is_empty() {
            for hit in &mut *hits {
                let row = rows.get(hit.row() as usize).filter(|&&row| (row as usize) < rows.len());
                *hit = Hit::new(*row.ok_or_else(damaged)?, hit.cost());
            }
            hits.sort_unstable();
        }
        Ok(())
    }

    /// The row at each of `count` places.
    pub fn rows(&self, count: usize) -> Result<Vec<u32>> {
        Ok(if self.places()?.is_empty() { (0..count as u32).collect() } else { self.as_slice().to_vec() })
    }

    pub fn places(&self) -> Result<&Places> {
        let invert = || {
            let mut places = vec![u32::MAX; self.as_slice().len()];
            for (place, &row) in (0..).zip(self.as_slice()) {
                *places.get_mut(row as usize).filter(|place| **place == u32::MAX)? = place;
            }
            Some(Places(places.into()))
        };
        self.1.get_or_init(invert).as_ref().ok_or_else(damaged)
    }

    /// The places of the rows that are `among` those.
    pub fn placed(&self, among: &Arc<dyn Among>) -> Result<Arc<dyn Among>> {
        if self.0.is_empty() {
            return Ok(among.clone());
        }
        Ok(Arc::new(Placed { among: among.clone(), rows: self.0.clone(), places: self.places()?.clone() }))
    }

    #[inline]
    fn as_slice(&self) -> &[u32] {
        bytemuck::cast_slice(&self.0)
    }
}

fn damaged() -> Error {
    Error::Format("the order of the rows does not name each of them once".into())
}

/// The inverse of an [`Order`].
#[derive(Clone)]
pub(super) struct Places(Arc<[u32]>);

impl Places {
    pub fn of(&self, row: u32) -> u32 {
        self.0.get(row as usize).copied().unwrap_or(row)
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

struct Placed {
    among: Arc<dyn Among>,
    rows: Bytes,
    places: Places,
}

impl Among for Placed {
    fn count(&self) -> usize {
        self.among.count()
    }

    fn has(&self, place: u32) -> bool {
        bytemuck::cast_slice(&self.rows).get(place as usize).is_some_and(|&row| self.among.has(row))
    }

    fn list(&self) -> Vec<u32> {
        self.among.list().into_iter().map(|row| self.places.of(row)).collect()
    }
}
