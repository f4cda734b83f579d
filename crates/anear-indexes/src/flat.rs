//! `flat` and `none`: no structure at all.

use std::fmt;
use std::sync::Arc;

use anear_vectors::encode::Encoded;
use anear_vectors::store::Sections;
use anear_vectors::{Job, Kind, Result, Top, Vector};

use crate::{Built, Dial, Outcome, Request, Searcher, Source, Structure, StructureRecipe};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FlatRecipe {
    /// Every search scans.
    Scanned,
    /// The rows are kept to rescore what another field found.
    Unsearched,
}

impl fmt::Display for FlatRecipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(["flat", "none"][*self as usize])
    }
}

impl StructureRecipe for FlatRecipe {
    fn serves(&self, _: Kind) -> bool {
        true
    }

    fn build(&self, source: &Source, job: &Job) -> Result<Built> {
        let stored = source.encode(None, job)?;
        let stored = if *self == Self::Scanned { stored.for_scans(job) } else { stored.for_gathers(job) };
        Ok(Built { structure: Arc::new(Flat(stored?, *self)), order: None })
    }

    fn load(&self, _: &Sections, stored: Encoded) -> Result<Arc<dyn Structure>> {
        Ok(Arc::new(Flat(stored, *self)))
    }

    fn is_searched(&self) -> bool {
        *self == Self::Scanned
    }

    fn takes_centroid(&self) -> bool {
        true
    }
}

struct Flat(Encoded, FlatRecipe);

impl Structure for Flat {
    fn recipe(&self) -> Arc<dyn StructureRecipe> {
        Arc::new(self.1)
    }

    fn stored(&self) -> &Encoded {
        &self.0
    }

    fn dial(&self) -> Option<Dial> {
        None
    }

    fn searcher(self: Arc<Self>) -> Box<dyn Searcher> {
        Box::new(AlwaysScan)
    }

    fn save(&self) -> Sections {
        Sections::default()
    }
}

/// Leaves every query to the cascade's scan, which serves a whole batch in one pass.
struct AlwaysScan;

impl Searcher for AlwaysScan {
    fn search(&mut self, _: Vector, _: &Request, _: &mut Top) -> Result<Outcome> {
        Ok(Outcome::DECLINED)
    }
}
