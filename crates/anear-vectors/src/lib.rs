//! How a vector is stored and scored. This crate works without the indexes above it.
//!
//! Inside anear every metric is a *cost*: smaller is better. See [`Metric`].
//!
//! ```
//! use anear_vectors::encode::{Encoded, Encoding};
//! use anear_vectors::{Job, Metric, Rows, Vector, Vectors};
//!
//! let job = Job::default();
//! let rows = Vectors::new(&[0.0, 0.0, 3.0, 4.0, 6.0, 0.0], 2)?.checked(Metric::L2, "row", &job)?;
//! let encoded = Encoded::build(&"i8".parse::<Encoding>()?, &rows, Metric::L2, None, &job)?;
//!
//! let mut scorer = encoded.scorer();
//! scorer.prepare(Vector::dense(&[0.0, 0.0]));
//! assert!((scorer.cost(1) - 25.0).abs() < 0.2);
//!
//! let mut decoded = [0.0; 2];
//! encoded.read(1, &mut decoded);
//! assert!((decoded[1] - 4.0).abs() < 0.02);
//!
//! // Encoded rows are rows, so they can be encoded again.
//! let smaller = Encoded::build(&"rabitq(4)".parse::<Encoding>()?, &encoded, Metric::L2, None, &job)?;
//! assert_eq!(smaller.count(), 3);
//! # Ok::<(), anear_vectors::Error>(())
//! ```

mod among;
mod byte_vectors;
mod error;
mod job;
mod knobs;
mod metric;
mod owned;
mod rotation;
mod rows;
mod runs;
mod sketched;
mod top;
mod vector;
mod vectors;
mod whitening;

pub mod cells;
pub mod centre;
pub mod disk;
pub mod encode;
pub mod kmeans;
pub mod multi;
pub mod pca;
pub mod scan;
pub mod sketch;
pub mod sparse;
pub mod store;
pub mod text;
pub mod words;

pub use among::{Among, Subset};
pub use byte_vectors::ByteVectors;
pub use error::{Error, Result};
pub use job::{Job, Progress, Random, Watcher};
pub use knobs::{Knob, Knobs, Values};
pub use metric::Metric;
pub use owned::OwnedRows;
pub use rows::{Chosen, Joined, Kind, Rows, Unit};
pub use runs::{Runs, RunsView};
pub use top::{Hit, Top};
pub use vector::{Row, Vector};
pub use vectors::{Checked, MAX_DIMENSION, MAX_MAGNITUDE, MAX_ROWS, MIN_MAGNITUDE, Vectors, prepare_query};
pub use whitening::Whitening;
