//! Which vectors to score: the structures, and the cascade of stages that a [`Spec`] describes.

mod balance;
mod buckets;
mod cascade;
mod flat;
mod fused;
mod graph;
mod ivf;
mod late;
mod postings;
mod route;
mod source;
mod spec;
mod structure;
mod tally;
mod walked;

pub use cascade::{
    CANDIDATES, Cascade, Earlier, Expected, Found, Hints, PATIENCE, PRUNE, Patience, Scope, Settings,
    Strangeness, unpruned,
};
pub use fused::FusedSizes;
pub use ivf::usual_lists;
pub use source::{Merged, Previous, Source};
pub use spec::{Spec, register};
pub use structure::{
    Built, CALIBRATED_K, Dial, Health, Outcome, Request, Searcher, Structure, StructureRecipe, Work,
};
