//! `late`: multi-vector rows, found through the centroids of their tokens.
//!
//! Each token of a query looks up the rows that have its nearest centroids. The most promising of those are scored
//! as if every token were its centroid, and the best by that go on to the first stage.

mod search;
mod table;
mod votes;

use std::fmt;
use std::sync::{Arc, OnceLock};

use anear_kernels::floats;
use anear_vectors::encode::{Basis, Encoded, Labelled, Shape, TokenCodes};
use anear_vectors::multi::Flattened;
use anear_vectors::store::{Ragged, Sections};
use anear_vectors::words::{self, Word, option};
use anear_vectors::{Error, Job, Kind, Knob, MAX_ROWS, Result, Rows, Runs, Values};

use self::table::Centroids;
use crate::route::Route;
use crate::route::{NPROBE, router};
use crate::{Built, Cascade, Dial, Searcher, Source, Structure, StructureRecipe};
use crate::{Health, balance};

/// How many rows the first stage scores.
const DEPTH: Knob = Knob { name: "depth", values: Values::Count };
/// How many rows are scored by their centroids.
const SHORTLIST: Knob = Knob { name: "shortlist", values: Values::Count };
/// Up to this many centroids are all compared with a query's tokens, which is then quicker than searching them.
const MOST_COMPARED: usize = 65_536;
const LENGTH_SAMPLE: usize = 64;
const ALL: &str = "flat";

#[derive(Clone)]
pub(crate) struct LateRecipe {
    centroids: Option<usize>,
    route: Option<Route>,
}

impl LateRecipe {
    pub fn read(word: &mut Word) -> Result<Self> {
        let centroids = word.number("centroids", 1..=MAX_ROWS, 1)?;
        Ok(Self { centroids, route: word.nested("route")?.as_deref().map(Route::from_stages).transpose()? })
    }

    fn labelled(
        &self,
        source: &Source,
        stored: &Encoded,
        tokens: &Flattened,
        job: &Job,
    ) -> Result<Arc<Labelled>> {
        if let Some(shared) = shared_labels(stored) {
            return Ok(shared);
        }
        let kept = source.previous.and_then(|previous| previous.structure::<Late>());
        let kept = kept.filter(|old| self.centroids.is_none_or(|count| count == old.labelled.centroids()));
        kept.map_or_else(
            || Labelled::of(tokens, self.centroids, &tokens.ids(), job).map(Arc::new),
            |old| Ok(old.labelled.clone()),
        )
    }
}

/// The centroids that the first stage adds to, if they are the structure's.
fn shared_labels(stored: &Encoded) -> Option<Arc<Labelled>> {
    stored.dense()?.labelled().filter(|_| stored.encoding().adds_to_earlier()).cloned()
}

impl fmt::Display for LateRecipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        words::print(
            formatter,
            "late",
            &[option("centroids", self.centroids), option("route", self.route.as_ref())],
        )
    }
}

impl StructureRecipe for LateRecipe {
    fn serves(&self, kind: Kind) -> bool {
        kind == Kind::Multi
    }

    fn check(&self, _: Kind) -> Result<()> {
        self.route.as_ref().map_or(Ok(()), |route| route.check(Kind::Dense))
    }

    fn build(&self, source: &Source, job: &Job) -> Result<Built> {
        let basis = Basis { centroids: Some(self.centroids), ..Basis::default() };
        let (stored, tokens) = (source.encode_on(basis, None, job)?, Flattened::new(source.rows)?);
        let labelled = self.labelled(source, &stored, &tokens, job)?;
        let usual = || if labelled.centroids() > MOST_COMPARED { "fused" } else { ALL }.parse();
        let route = Some(self.route.clone().map_or_else(usual, Ok)?).filter(|route| route.to_string() != ALL);
        let router = route
            .map(|route| router(&route, &labelled.matrix(), &Source { rows: &tokens, ..*source }, job))
            .transpose()?;

        let (mut last_rows, mut postings) = (vec![u32::MAX; labelled.centroids()], Vec::new());
        for (token, &row) in tokens.owners().iter().enumerate() {
            job.report_now_and_then(token, tokens.count())?;
            if std::mem::replace(&mut last_rows[labelled.label(token)], row) != row {
                postings.push(token as u32);
            }
        }
        let postings =
            postings.iter().map(|&token| (labelled.label(token as usize), tokens.owners()[token as usize]));
        let (lists, runs) = (Ragged::grouped(labelled.centroids(), postings), tokens.runs().clone());
        Ok(Built {
            structure: Arc::new(Late { stored, runs, labelled, lists, router, centroids: OnceLock::new() }),
            order: None,
        })
    }

    fn load(&self, sections: &Sections, stored: Encoded) -> Result<Arc<dyn Structure>> {
        let runs = stored.get::<TokenCodes>().map(|codes| codes.runs().clone());
        let runs = runs.ok_or_else(|| Error::Format("late needs multi-vector rows".into()))?;
        let own =
            || Labelled::load(&sections.folder("labelled"), runs.rows(), stored.dimension()).map(Arc::new);
        let labelled = shared_labels(&stored).map_or_else(own, Ok)?;
        let shape = Shape { kind: Kind::Dense, count: labelled.centroids(), ..stored.shape() };
        let router = match &self.route {
            Some(Route::Whole(route)) => Some(Cascade::load(route, &sections.folder("router"), shape)?),
            _ => None,
        };
        let lists = Ragged::load(&sections.folder("lists"))?;
        Ok(Arc::new(Late { stored, runs, labelled, lists, router, centroids: OnceLock::new() }))
    }

    fn has_centroids(&self) -> bool {
        true
    }
}

struct Late {
    stored: Encoded,
    runs: Runs,
    labelled: Arc<Labelled>,
    /// For each centroid, the rows that have it.
    lists: Ragged<u32>,
    /// Without one, a query's tokens are compared with all centroids.
    router: Option<Cascade>,
    /// Made by the first search, so that a mapped file opens at once.
    centroids: OnceLock<Centroids>,
}

impl Late {
    fn centroids(&self) -> Result<&Centroids> {
        if let Some(centroids) = self.centroids.get() {
            return Ok(centroids);
        }
        let rows = (0..self.runs.count())
            .step_by(self.runs.count() / LENGTH_SAMPLE + 1)
            .map(|row| self.stored.row(row));
        let lengths: Vec<f32> = rows
            .filter_map(|row| row.view().tokens().last().map(|token| floats::dot(token, token)))
            .collect();
        let are_even = 10
            * lengths.iter().filter(|&&length| 2.0 * length > floats::largest_magnitude(&lengths)).count()
            > 9 * lengths.len();
        // Two searches may both make them, but neither waits for long.
        let centroids = Centroids::new(&self.labelled, self.stored.metric(), are_even)?;
        Ok(self.centroids.get_or_init(|| centroids))
    }
}

impl Structure for Late {
    fn recipe(&self) -> Arc<dyn StructureRecipe> {
        let route =
            self.router.as_ref().map(|router| Route::Whole(router.spec())).or_else(|| ALL.parse().ok());
        Arc::new(LateRecipe { centroids: Some(self.labelled.centroids()), route })
    }

    fn stored(&self) -> &Encoded {
        &self.stored
    }

    fn dial(&self) -> Option<Dial> {
        Some(Dial { knob: DEPTH, least: 12.0, least_default: 24.0, step: 12.0, ample: 400.0 })
    }

    fn knobs(&self) -> &[Knob] {
        &[NPROBE, SHORTLIST]
    }

    fn health(&self) -> Result<Health> {
        Ok(balance::of_lists((0..self.labelled.centroids()).map(|label| self.lists.get(label).len())))
    }

    fn searcher(self: Arc<Self>) -> Box<dyn Searcher> {
        Box::new(search::LateSearcher::new(self))
    }

    fn save(&self) -> Sections {
        let own =
            if shared_labels(&self.stored).is_some() { Sections::default() } else { self.labelled.save() };
        Sections::default()
            .with_folder("labelled", own)
            .with_folder("lists", self.lists.save())
            .with_folder("router", self.router.as_ref().map(Cascade::save).unwrap_or_default())
    }
}
