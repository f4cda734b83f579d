//! Nearest-neighbour search over embeddings.
//!
//! [`build`] picks an index for the data and measures it, so that a search with no settings finds about
//! 95% of the true ten nearest neighbours.
//!
//! ```
//! use anear::{BuildOptions, LoadOptions, Metric, SearchOptions, Vectors};
//!
//! let values: Vec<f32> = (0..5000 * 16).map(|at| (at as f32).sqrt().sin()).collect();
//! let vectors = Vectors::new(&values, 16)?;
//! let index = anear::build(vectors, &BuildOptions::new().metric(Metric::L2))?;
//!
//! let hits = index.search(vectors.row(42), 10, &SearchOptions::new())?;
//! assert_eq!(hits.ids[0], 42);
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("docs.anear");
//! index.save(&path)?;
//! let index = anear::load(&path, &LoadOptions::new().mmap(true))?;
//! let queries = Vectors::new(&values[..3 * 16], 16)?;
//! let batch = index.search_batch(queries, 10, &SearchOptions::new().effort(2.0))?;
//! assert_eq!(batch[2].ids[0], 2);
//! # Ok::<(), anear::Error>(())
//! ```

mod calibration;
mod evaluate;
mod file;
mod index;
mod info;
mod input;
mod kmeans;
mod options;
mod persist;
mod plan;
mod search;

pub use anear_vectors::sparse::SparseVectors;
pub use anear_vectors::{Error, Kind, MAX_DIMENSION, MAX_ROWS, Metric, Progress, Result, Vectors, Watcher};
pub use evaluate::Measurement;
pub use index::{Index, build};
pub use info::Info;
pub use input::{Input, Query};
pub use kmeans::{Centroids, Clusters, kmeans};
pub use options::{BuildOptions, KMeansOptions, LoadOptions, SearchOptions};
pub use persist::load;
pub use search::Hits;
