//! The signs of the rows that a filter allows, kept together for the next search that allows the same.
//!
//! Gathering them takes several times as long as scanning them, and most filters come again and again.

use std::collections::BTreeMap;
use std::sync::{Arc, RwLock};

use anear_vectors::Result;
use anear_vectors::encode::Codes;

/// All views together hold at most this many times the rows, and each counts for at least so many.
pub(super) const MOST_COPIES: usize = 2;
const LEAST_ROWS: usize = 128;
/// A view is looked up by this many of its places.
const PLACES_HASHED: usize = 16;

pub(super) struct View {
    places: Vec<u32>,
    pub codes: Codes,
}

/// No search waits for its lock: one that finds it taken does without.
pub(super) struct Views(RwLock<Kept>);

struct Kept {
    by_hash: BTreeMap<u64, Arc<View>>,
    room: usize,
}

impl Views {
    pub fn new(rows: usize) -> Self {
        Self(RwLock::new(Kept { by_hash: BTreeMap::new(), room: MOST_COPIES * rows.max(LEAST_ROWS) }))
    }

    /// The view of these `places`, which `gather` makes if it is not kept.
    pub fn of(&self, places: &[u32], gather: impl FnOnce() -> Result<Codes>) -> Result<Arc<View>> {
        let mix = |hash: u64, &place: &u32| {
            (hash.rotate_left(26) ^ u64::from(place)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        let hash = places.iter().step_by(places.len() / PLACES_HASHED + 1).fold(places.len() as u64, mix);
        let known = self.0.try_read().ok().and_then(|kept| kept.by_hash.get(&hash).cloned());
        if let Some(view) = known.filter(|view| view.places == places) {
            return Ok(view);
        }
        let view = Arc::new(View { places: places.to_vec(), codes: gather()? });
        if let Ok(mut kept) = self.0.try_write() {
            kept.insert(hash, view.clone());
        }
        Ok(view)
    }
}

impl Kept {
    /// The views whose hashes come next make room, which is as good as a choice at random.
    fn insert(&mut self, hash: u64, view: Arc<View>) {
        let size = |view: &View| view.places.len().max(LEAST_ROWS);
        self.room += self.by_hash.remove(&hash).map_or(0, |old| size(&old));
        while self.room < size(&view) {
            let Some((&next, _)) = self.by_hash.range(hash..).next().or(self.by_hash.first_key_value())
            else {
                return;
            };
            self.room += self.by_hash.remove(&next).map_or(0, |old| size(&old));
        }
        self.room -= size(&view);
        self.by_hash.insert(hash, view);
    }
}
