//! Which rows a search may return.

use std::sync::{Arc, OnceLock};

use anear_vectors::encode::Encoded;
use anear_vectors::scan::{Scored, Wanted};
use anear_vectors::{Among, Hit, Result, Subset};

use super::order::Order;
use crate::Work;
use crate::structure::FETCH_OVERHEAD;

/// What narrows a search. By default nothing does.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    /// The rows that any query may find.
    pub among: Option<&'a Arc<dyn Among>>,
    /// For each query, the rows to search as if they were not there.
    pub hidden: &'a [Vec<u32>],
    /// For each query, a cost beyond which hits are of no use, since it has enough better ones from elsewhere.
    pub cutoffs: &'a [f32],
}

impl Scope<'_> {
    pub(super) fn cutoff(&self, query: usize) -> f32 {
        self.cutoffs.get(query).copied().unwrap_or(f32::INFINITY)
    }
}

/// The places that the queries of one call may find.
pub(super) struct Allowed {
    /// `None` for all.
    pub among: Option<Arc<dyn Among>>,
    places: usize,
    listed: OnceLock<Vec<u32>>,
}

impl Allowed {
    #[inline]
    pub fn new(among: Option<&Arc<dyn Among>>, order: &Order, places: usize) -> Result<Self> {
        Ok(Self {
            among: among.map(|among| order.placed(among)).transpose()?,
            places,
            listed: OnceLock::new(),
        })
    }

    /// About how many there are.
    pub fn count(&self) -> usize {
        self.among.as_ref().map_or(self.places, |among| among.count().clamp(1, self.places))
    }

    /// How many places there are for each that is allowed.
    pub fn dilution(&self) -> f32 {
        self.places as f32 / self.count() as f32
    }

    pub fn list(&self) -> &[u32] {
        self.listed.get_or_init(|| {
            self.among.as_ref().map_or_else(|| (0..self.places as u32).collect(), |among| among.list())
        })
    }

    /// What a scan of `stage` costs, and whether that is by fetching only the allowed rows.
    pub fn scan_work(&self, stage: &Encoded, hastened: bool) -> (Work, bool) {
        let all = (self.places * stage.scan_work(hastened)) as Work;
        if self.among.is_none() || 2 * self.count() >= self.places {
            return (all, false);
        }
        // A row in a block is put together from a line for each of its bytes.
        let fetch = stage.bytes_read() as Work * if stage.is_in_blocks() { 16 } else { 1 } + FETCH_OVERHEAD;
        let few = self.count() as Work * fetch;
        (few.min(all), few < all)
    }

    /// Has `scan` find the `wanted` among the allowed rows of `stage`, for each of its queries.
    pub fn scan(
        &self,
        stage: &Encoded,
        wanted: Wanted,
        scan: impl FnOnce(&dyn Scored, Wanted) -> Result<Vec<Vec<Hit>>>,
    ) -> Result<Vec<Vec<Hit>>> {
        if !self.scan_work(stage, wanted.haste.is_some()).1 {
            return scan(stage, Wanted { among: self.among.as_ref(), ..wanted });
        }
        let places = self.list();
        let mut found = scan(&Subset::new(stage, places), wanted)?;
        found.iter_mut().flatten().for_each(|hit| *hit = Hit::new(places[hit.row() as usize], hit.cost()));
        Ok(found)
    }
}
