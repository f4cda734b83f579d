//! The files that sparse rows come in.

pub(crate) mod binary;
pub(crate) mod scipy;
