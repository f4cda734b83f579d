//! What an index's fields are: their names, kinds, metrics and specs.

pub(crate) mod definition;
pub(crate) mod space;
