//! The seam that every search structure implements.
//!
//! To add one, write a [`StructureRecipe`], a [`Structure`] and a [`Searcher`], and add its word to the
//! table in `spec.rs`. It then works with every encoder, and is rescored, calibrated and saved like the rest.

use std::fmt;
use std::sync::Arc;

use anear_vectors::encode::{Codes, Encoded};
use anear_vectors::store::Sections;
use anear_vectors::{Job, Result, Rows, Top};

/// Counted work, in bytes that a scan would read in the same time. Builds decide by this and never by
/// a clock, so that the same input gives the same file.
pub type Work = u64;

/// A structure's word with its options: what to build. It prints as that word.
pub trait StructureRecipe: fmt::Display + Send + Sync {
    /// Builds over `stored`, the first stage's codes. `rows` are the same rows at full precision.
    fn build(&self, rows: &dyn Rows, stored: Encoded, job: &Job) -> Result<Arc<dyn Structure>>;

    /// Where the `count` codes of the first stage lie in its saved `sections`.
    fn codes(&self, sections: &Sections, count: usize, code_bytes: usize) -> Result<Codes> {
        Ok(Codes::packed(sections.bytes("rows", count, code_bytes)?, code_bytes))
    }

    /// Reads what [`Structure::save`] wrote.
    fn load(&self, sections: &Sections, stored: Encoded) -> Result<Arc<dyn Structure>>;
}

/// An immutable index over the first stage of a cascade.
pub trait Structure: Send + Sync {
    /// Its word, with every option resolved.
    fn recipe(&self) -> Arc<dyn StructureRecipe>;

    /// The first stage.
    fn stored(&self) -> &Encoded;

    /// How its reach is set, or `None` if it always scores every row.
    fn dial(&self) -> Option<Dial>;

    /// Scratch for one thread, which serves any number of queries.
    fn searcher(self: Arc<Self>) -> Box<dyn Searcher>;

    /// All that it holds besides the first stage.
    fn save(&self) -> Sections;
}

/// The range of the one number, its *reach*, that makes a structure work more and find more.
#[derive(Clone, Copy, Debug)]
pub struct Dial {
    /// What users call it.
    pub name: &'static str,
    /// The least that is of any use.
    pub least: f32,
    /// A default search reaches at least this far, however easy calibration found the rows.
    pub least_default: f32,
    /// A first guess at a step that adds a quarter to the work.
    pub step: f32,
}

/// What one search asks of a structure.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// How many neighbours the user wants.
    pub k: usize,
    /// See [`Dial`].
    pub reach: f32,
    /// Past this much work, a scan is the better way.
    pub budget: Work,
    /// Rows to search as if they were not there: calibration's queries are stored rows.
    pub hidden: &'a [u32],
}

/// How a search ended.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// What it cost.
    pub work: Work,
    /// If false, the hits are to be ignored and every row scanned.
    pub answered: bool,
}

/// Searches one query at a time, without allocating once it is warm.
pub trait Searcher: Send {
    /// Offers `top` the rows that it finds near `query`, each at most once, at the first stage's cost.
    fn search(&mut self, query: &[f32], request: &Request, top: &mut Top) -> Result<Outcome>;
}
