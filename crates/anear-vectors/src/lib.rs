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

mod dense;
mod error;
mod job;
mod knobs;
mod metric;
mod rows;

pub mod disk;
pub mod encode;
pub mod learn;
pub mod multi;
pub mod scan;
pub mod sparse;
pub mod store;
pub mod text;
pub mod words;

pub use dense::bytes::ByteVectors;
pub use dense::input::{Checked, MAX_DIMENSION, MAX_ROWS, MIN_MAGNITUDE, Vectors, prepare_query};
pub use error::{Error, Result};
pub use job::{Job, Progress, Random, Watcher};
pub use knobs::{Knob, Knobs, Values};
pub use learn::whitening::Whitening;
pub use metric::Metric;
pub use rows::{Chosen, Joined, Kind, OwnedRows, Row, Rows, Unit, Vector};
pub use scan::{Among, Hit, Subset, Top};
pub use store::{Runs, RunsView};
