//! Users' dense rows, of floats or of bytes.

pub(crate) mod bytes;
pub(crate) mod input;
