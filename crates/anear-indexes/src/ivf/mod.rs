//! `ivf`: rows in clusters, of which a search scans those whose centroids are nearest.
//!
//! The centroids are the rows of a cascade of their own, so any structure routes, `ivf` included.

mod build;
mod search;
mod spill;
mod spread;

use std::fmt;
use std::sync::Arc;

use anear_vectors::encode::{Encoded, Shape};
use anear_vectors::store::Sections;
use anear_vectors::words::{self, Word, option};
use anear_vectors::{Error, Job, Kind, MAX_ROWS, Result, Rows, Runs, ensure};

pub use self::build::usual_lists;
use self::spill::Spilled;
use crate::route::{NPROBE, Route};
use crate::{Built, Cascade, Dial, Searcher, Source, Structure, StructureRecipe};
use crate::{Health, balance};

#[derive(Clone)]
pub(crate) struct IvfRecipe {
    lists: Option<usize>,
    route: Option<Route>,
    spills: bool,
}

impl IvfRecipe {
    pub fn read(word: &mut Word) -> Result<Self> {
        let lists = word.number("lists", 1..=MAX_ROWS, 1)?;
        let route = word.nested("route")?.as_deref().map(Route::from_stages).transpose()?;
        Ok(Self { lists, route, spills: word.one_of("spill", &[0, 1])? == Some(1) })
    }
}

impl fmt::Display for IvfRecipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        words::print(
            formatter,
            "ivf",
            &[
                option("lists", self.lists),
                option("route", self.route.as_ref()),
                option("spill", self.spills.then_some(1)),
            ],
        )
    }
}

impl StructureRecipe for IvfRecipe {
    fn serves(&self, kind: Kind) -> bool {
        matches!(kind, Kind::Dense | Kind::Sparse)
    }

    fn check(&self, kind: Kind) -> Result<()> {
        ensure!(kind == Kind::Dense || !self.spills, Invalid, "only dense rows can spill");
        self.route.as_ref().map_or(Ok(()), |route| route.check(kind))
    }

    fn build(&self, source: &Source, job: &Job) -> Result<Built> {
        build::build(self, source, job)
    }

    fn load(&self, sections: &Sections, stored: Encoded) -> Result<Arc<dyn Structure>> {
        let Some(Route::Whole(route)) = &self.route else {
            return Err(Error::Format("the saved spec lacks ivf's route".into()));
        };
        let lists = Runs::load(sections, stored.count())?;
        let dimension = stored.dimension() + usize::from(spread::counts(stored.kind(), stored.metric()));
        let router = Cascade::load(
            route,
            &sections.folder("router"),
            Shape { count: lists.count(), dimension, ..stored.shape() },
        )?;
        let spilled =
            self.spills.then(|| Spilled::load(&sections.folder("spilled"), &stored, &lists)).transpose()?;
        Ok(Arc::new(Ivf { stored, lists, router: Arc::new(router), spilled }))
    }

    fn has_centroids(&self) -> bool {
        true
    }
}

struct Ivf {
    stored: Encoded,
    lists: Runs,
    router: Arc<Cascade>,
    spilled: Option<Spilled>,
}

impl Structure for Ivf {
    fn recipe(&self) -> Arc<dyn StructureRecipe> {
        Arc::new(IvfRecipe {
            lists: Some(self.lists.count()),
            route: Some(Route::Whole(self.router.spec())),
            spills: self.spilled.is_some(),
        })
    }

    fn stored(&self) -> &Encoded {
        &self.stored
    }

    fn dial(&self) -> Option<Dial> {
        let ample = 2.0 * (self.lists.count() as f32).sqrt();
        // A row near a border may have been put in the list that its router ranks second.
        Some(Dial { knob: NPROBE, least: 1.0, least_default: 2.0, step: 1.0, ample })
    }

    fn health(&self) -> Result<Health> {
        Ok(balance::of_lists(self.lists.iter().map(|run| run.len())))
    }

    fn searcher(self: Arc<Self>) -> Box<dyn Searcher> {
        Box::new(search::IvfSearcher::new(self))
    }

    fn save(&self) -> Sections {
        self.lists
            .save_in(Sections::default())
            .with_folder("router", self.router.save())
            .with_folder("spilled", self.spilled.as_ref().map(Spilled::save).unwrap_or_default())
    }
}
