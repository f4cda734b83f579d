//! The seam that every search structure implements.
//!
//! To add one, write a [`StructureRecipe`], a [`Structure`] and a [`Searcher`], and add its word to the
//! table in `spec.rs`; from another crate, call [`register`](crate::register). It then works with every
//! encoder, and is rescored, calibrated and saved like the rest.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use anear_vectors::disk::{OnDisk, Pages, Reads};
use anear_vectors::encode::Encoded;
use anear_vectors::store::Sections;
use anear_vectors::{Job, Kind, Knob, Knobs, Result, Top, Vector};

use crate::Source;

/// Counted work, in bytes that a scan would read in the same time. Builds decide by this and never by
/// a clock, so that the same input gives the same file.
pub type Work = u64;

/// What fetching a row from anywhere costs beyond its bytes.
pub(crate) const FETCH_OVERHEAD: Work = 256;

/// What reading a page costs, with several others in flight.
pub(crate) const READ_WORK: Work = 1 << 17;

/// Searches are calibrated for this many neighbours.
pub const CALIBRATED_K: usize = 10;

/// A structure's word with its options: what to build. It prints as that word.
pub trait StructureRecipe: fmt::Display + Send + Sync {
    /// Whether it can index rows of this `kind`.
    fn serves(&self, kind: Kind) -> bool {
        kind == Kind::Dense
    }

    /// Refuses options that cannot work on a `kind` of rows that it serves.
    fn check(&self, _kind: Kind) -> Result<()> {
        Ok(())
    }

    /// Builds the structure and the first stage.
    fn build(&self, source: &Source, job: &Job) -> Result<Built>;

    /// Reads what [`Structure::save`] wrote.
    fn load(&self, sections: &Sections, stored: Encoded) -> Result<Arc<dyn Structure>>;

    /// Likewise if the `second` stage is on disk, for a structure that [shares its pages](Structure::second_stage).
    fn load_beside(
        &self,
        sections: &Sections,
        stored: Encoded,
        _second: &OnDisk,
    ) -> Result<Arc<dyn Structure>> {
        self.load(sections, stored)
    }

    /// Whether it stays on disk.
    fn is_on_disk(&self) -> bool {
        false
    }

    /// Whether it has centroids, which a `residual` first stage can add to.
    fn has_centroids(&self) -> bool {
        false
    }

    /// Whether it is meant to find rows, and not only to rescore those that were found elsewhere.
    fn is_searched(&self) -> bool {
        true
    }

    /// Whether its first stage can have centroids of its own. It then scores by rows, and never by their bare codes.
    fn takes_centroid(&self) -> bool {
        false
    }
}

/// A new structure.
pub struct Built {
    /// The structure itself.
    pub structure: Arc<dyn Structure>,
    /// If it keeps the rows in an order of its own, the row at each place. It then knows only places, and
    /// every later stage follows the same order.
    pub order: Option<Vec<u32>>,
}

/// Figures by name.
pub type Health = std::collections::BTreeMap<String, f64>;

/// An immutable index over the first stage of a cascade.
pub trait Structure: Any + Send + Sync {
    /// Its word, with every option resolved.
    fn recipe(&self) -> Arc<dyn StructureRecipe>;

    /// The first stage.
    fn stored(&self) -> &Encoded;

    /// How its reach is set, or `None` if it always scores every row.
    fn dial(&self) -> Option<Dial>;

    /// Its settings besides the dial.
    fn knobs(&self) -> &[Knob] {
        &[]
    }

    /// Whether its searcher gives only a rough order, so that the first stage must score what it finds.
    fn estimates(&self) -> bool {
        false
    }

    /// Whether a hard query works harder by itself.
    fn adapts(&self) -> bool {
        false
    }

    /// The second stage, if the structure has made that to keep its edges in the same pages. Its searcher then scores by it.
    fn second_stage(&self) -> Option<&OnDisk> {
        None
    }

    /// What it keeps on disk besides that.
    fn own_pages(&self) -> Option<&Pages> {
        None
    }

    /// Figures that show whether it is well built. They may take a pass over all of it.
    fn health(&self) -> Result<Health> {
        Ok(Health::new())
    }

    /// Scratch for one thread, which serves any number of queries.
    fn searcher(self: Arc<Self>) -> Box<dyn Searcher>;

    /// All that it holds besides the first stage.
    fn save(&self) -> Sections;
}

/// The range of the one number, its *reach*, that makes a structure work more and find more.
#[derive(Clone, Copy, Debug)]
pub struct Dial {
    /// How users set it.
    pub knob: Knob,
    /// The least that is of any use.
    pub least: f32,
    /// A default search reaches at least this far, however easy calibration found the rows.
    pub least_default: f32,
    /// A first guess at a step that adds a quarter to the work.
    pub step: f32,
    /// A reach that is enough for most rows, for a structure that nobody calibrates.
    pub ample: f32,
}

/// What one search asks of a structure.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    /// How many neighbours the user wants.
    pub k: usize,
    /// How many rows are expected near the query for each that the search's [`Top`] admits.
    pub dilution: f32,
    /// The query has `k` hits from elsewhere that cost at most this.
    pub cutoff: f32,
    /// See [`Dial`].
    pub reach: f32,
    /// The settings that the user gave.
    pub knobs: Knobs<'a>,
    /// Past this much work, a scan is the better way.
    pub budget: Work,
    /// Rows to search as if they were not there: calibration's queries are stored rows.
    pub hidden: &'a [u32],
}

impl Request<'_> {
    /// A search of all rows for `k`, as far as `reach`.
    pub fn new(k: usize, reach: f32) -> Self {
        Self {
            k,
            dilution: 1.0,
            cutoff: f32::INFINITY,
            reach,
            knobs: Knobs::default(),
            budget: Work::MAX,
            hidden: &[],
        }
    }

    /// The reach of a `dial` that counts what is read. More neighbours lie farther down, unless the user set it.
    pub fn reach_for_depth(&self, dial: Knob) -> f32 {
        let depth = self.k as f32 * self.dilution / CALIBRATED_K as f32;
        self.reach * if self.knobs.get(dial).is_some() { 1.0 } else { depth.sqrt().max(1.0) }
    }
}

/// How a search ended.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// What it cost.
    pub work: Work,
    /// How many codes of rows it scored, however roughly.
    pub scored: usize,
    /// What it read from the disk.
    pub reads: Reads,
    /// If false, the hits are to be ignored and every row scanned.
    pub answered: bool,
    /// Whether every sparse row that shares a term with the query was offered.
    pub found_all: bool,
}

impl Outcome {
    /// Leaves the query to a scan, at no cost.
    pub const DECLINED: Self = Self::new(0, false);

    /// A search that may have missed some rows.
    pub const fn new(work: Work, answered: bool) -> Self {
        Self { work, scored: 0, reads: Reads { pages: 0, rounds: 0 }, answered, found_all: false }
    }

    /// The same, having `scored` so many codes.
    #[must_use]
    pub const fn scoring(self, scored: usize) -> Self {
        Self { scored, ..self }
    }
}

/// Searches one query at a time, without allocating once it is warm.
pub trait Searcher: Send {
    /// Offers `top` the rows that it finds near `query`, each at most once, at the first stage's cost.
    /// If `top` refuses more of them than the request expects, the search is repeated with a greater dilution.
    fn search(&mut self, query: Vector, request: &Request, top: &mut Top) -> Result<Outcome>;
}
