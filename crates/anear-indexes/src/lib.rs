//! Which vectors to score: the structures, and the cascade of stages that a [`Spec`] describes.

mod cascade;
mod flat;
mod fused;
mod graph;
mod spec;
mod structure;

pub use cascade::{Cascade, Found, Settings};
pub use spec::Spec;
pub use structure::{Dial, Outcome, Request, Searcher, Structure, StructureRecipe, Work};
