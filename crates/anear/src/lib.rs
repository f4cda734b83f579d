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
mod change;
mod evaluate;
mod file;
mod filter;
mod ids;
mod index;
mod input;
mod kmeans;
mod meta;
mod options;
mod plan;
mod schema;
mod search;
mod segment;

pub use anear_vectors::disk::{Spool, Value as SpoolValue};
pub use anear_vectors::multi::MultiVectors;
pub use anear_vectors::sparse::{SparseTable, SparseVectors, Term};
pub use anear_vectors::{
    ByteVectors, Error, Kind, MAX_DIMENSION, MAX_ROWS, Metric, Progress, Result, Vectors, Watcher,
};
pub use evaluate::{EvalOptions, Judgements, Measurement, Report, Rival};
pub use filter::{Allow, Filter};
pub use ids::{Id, IdKind, MAX_ID};
pub use index::info::{FieldInfo, Info, SegmentInfo};
pub use index::persist::load;
pub use index::{Fetched, Index, build};
pub use input::{Collection, Input, Query};
pub use kmeans::{Clusters, kmeans};
pub use meta::{FieldType, MAX_DEPTH, MAX_META_FIELDS, Meta, Record, Value};
pub use options::{BuildOptions, KMeansOptions, LoadOptions, SearchOptions, WriteOptions, parse_bytes};
pub use schema::definition::MAX_NAMED_FIELDS;
pub use search::hits::Hits;
pub use search::{
    ALL, Fuse, Fusion, MAX_STAGES, Near, QueryTree, Rerank, Scoring, Shards, WordCounts, search_shards,
};
