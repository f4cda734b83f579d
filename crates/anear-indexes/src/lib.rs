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
mod spec;
mod structure;
mod tally;
mod walked;

pub use cascade::{
    CANDIDATES, Cascade, Earlier, Expected, Found, PATIENCE, PRUNE, Patience, Scope, Settings, Strangeness,
    unpruned,
};
pub use spec::{Spec, register};
pub use structure::{
    Built, CALIBRATED_K, Dial, Health, Merged, Outcome, Previous, Request, Searcher, Source, Structure,
    StructureRecipe, Work,
};
