//! One thread's memory for searching a cascade, kept from one call to the next.

use anear_vectors::Top;

use super::Cascade;
use super::rescore::Rescorer;
use super::screen::Screener;
use crate::Searcher;

pub(super) struct Scratch {
    pub searcher: Box<dyn Searcher>,
    pub rescorer: Rescorer,
    /// Made when first needed.
    pub screener: Option<Screener>,
    /// For rows that were found elsewhere: by the last stage alone, and by every stage. Made when first needed.
    pub rerankers: [Option<Rescorer>; 2],
    pub top: Top,
}

/// Scratch that returns to its cascade when dropped.
pub(super) struct Lease<'a> {
    cascade: &'a Cascade,
    scratch: Option<Scratch>,
}

impl<'a> Lease<'a> {
    pub fn new(cascade: &'a Cascade) -> Self {
        // Never waiting for the lock means that a `fork` while another thread holds it does no harm.
        Self { cascade, scratch: cascade.idle.try_lock().ok().and_then(|mut idle| idle.pop()) }
    }

    pub fn scratch(&mut self) -> &mut Scratch {
        let Cascade { structure, stages, .. } = self.cascade;
        self.scratch.get_or_insert_with(|| Scratch {
            searcher: structure.clone().searcher(),
            rescorer: Rescorer::new(&**structure, &stages[1..]),
            screener: None,
            rerankers: [None, None],
            top: Top::new(1),
        })
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Ok(mut idle) = self.cascade.idle.try_lock() {
            idle.extend(self.scratch.take());
        }
    }
}
