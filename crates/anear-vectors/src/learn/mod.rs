//! What is learnt from rows: their centre, their axes and their clusters.

pub mod cells;
pub mod centre;
pub mod kmeans;
pub mod pca;
pub(crate) mod rotation;
pub(crate) mod whitening;
