//! `flat`: no structure at all. Every search scans.

use std::fmt;
use std::sync::Arc;

use anear_vectors::encode::Encoded;
use anear_vectors::store::Sections;
use anear_vectors::{Job, Kind, Result, Top, Vector};

use crate::{Built, Dial, Outcome, Request, Searcher, Source, Structure, StructureRecipe};

pub(crate) struct FlatRecipe;

impl fmt::Display for FlatRecipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("flat")
    }
}

impl StructureRecipe for FlatRecipe {
    fn serves(&self, _: Kind) -> bool {
        true
    }

    fn build(&self, source: &Source, job: &Job) -> Result<Built> {
        Ok(Built { structure: Arc::new(Flat(source.encode(None, job)?.for_scans(job)?)), order: None })
    }

    fn load(&self, _: &Sections, stored: Encoded) -> Result<Arc<dyn Structure>> {
        Ok(Arc::new(Flat(stored)))
    }
}

struct Flat(Encoded);

impl Structure for Flat {
    fn recipe(&self) -> Arc<dyn StructureRecipe> {
        Arc::new(FlatRecipe)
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
