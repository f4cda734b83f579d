//! What can be typed.

use std::num::ParseIntError;
use std::path::PathBuf;

use anear::Metric;
use clap::{Args, Parser, ValueEnum};

/// Nearest-neighbour search over embeddings.
///
/// Dense rows are read from .npy, .fvecs, .ivecs and .bvecs files; sparse ones from .npz, .csr, .bin and .jsonl;
/// and texts from .txt and .jsonl. A .jsonl file can also hold dense rows, ids and metadata.
#[derive(Parser)]
#[command(name = "anear", bin_name = "anear", version)]
pub(crate) enum Command {
    /// Build an index and save it
    Build(Build),
    /// Make another index of the same rows, keeping the edges or clusters if the spec allows
    Rebuild(Rebuild),
    /// Find each query's nearest rows
    Search(Search),
    /// Add rows
    Add(Add),
    /// Add rows, and replace those that have the same ids
    Upsert(Add),
    /// Delete rows by id or by their metadata
    Delete(Delete),
    /// Print rows by id, as JSON Lines
    Get(Get),
    /// Merge all rows into one segment, and erase the deleted ones from the file
    Compact(Changing),
    /// Check every byte of an index against its checksums
    Verify(Info),
    /// Describe an index
    Info(Info),
    /// Measure recall and speed on your queries
    Eval(Eval),
}

#[derive(Args)]
pub(crate) struct Build {
    #[command(flatten)]
    pub rows: Rows,
    /// cosine, ip or l2 [default: cosine for dense rows, ip for sparse ones]
    #[arg(long)]
    pub metric: Option<Metric>,
    /// The composition, such as 'fused/i8 > residual/i8'
    #[arg(long, default_value = "auto")]
    pub spec: String,
    #[command(flatten)]
    pub building: Building,
}

#[derive(Args)]
pub(crate) struct Rows {
    /// The rows
    pub vectors: PathBuf,
    /// Their ids: one on each line, or a .npy of integers [default: those of a .jsonl, or counting up]
    #[arg(long)]
    pub ids: Option<PathBuf>,
    /// Their metadata: .csv or .tsv with a header, or .jsonl [default: that of a .jsonl]
    #[arg(long)]
    pub meta: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Changing {
    /// The index file
    pub index: PathBuf,
    /// At most this many threads [default: one per core]
    #[arg(long)]
    pub threads: Option<usize>,
    /// [default: table on a terminal, jsonl in a pipe]
    #[arg(long)]
    pub format: Option<Format>,
}

#[derive(Args)]
pub(crate) struct Add {
    #[command(flatten)]
    pub changing: Changing,
    #[command(flatten)]
    pub rows: Rows,
}

#[derive(Args)]
pub(crate) struct Ids {
    /// The rows' ids
    #[arg(value_name = "ID", conflicts_with = "file")]
    pub typed: Vec<String>,
    /// A file of them: one on each line, or a .npy of integers
    #[arg(long = "ids", value_name = "FILE")]
    pub file: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Delete {
    #[command(flatten)]
    pub changing: Changing,
    #[command(flatten)]
    pub ids: Ids,
    /// Only rows whose metadata pass this filter, such as '{"tenant": "acme"}'
    #[arg(long = "where", value_name = "JSON")]
    pub filter: Option<String>,
}

#[derive(Args)]
pub(crate) struct Get {
    /// The index file
    pub index: PathBuf,
    #[command(flatten)]
    pub ids: Ids,
}

#[derive(Args)]
pub(crate) struct Rebuild {
    /// The index file whose rows to take
    pub index: PathBuf,
    /// The new composition
    #[arg(long)]
    pub spec: String,
    #[command(flatten)]
    pub building: Building,
}

#[derive(Args)]
pub(crate) struct Building {
    /// The index file to write
    #[arg(short, long)]
    pub output: PathBuf,
    /// Queries like the real ones, to calibrate on
    #[arg(long)]
    pub sample_queries: Option<PathBuf>,
    /// The same rows and seed give the same file
    #[arg(long, default_value_t)]
    pub seed: u64,
    /// At most this many threads [default: one per core]
    #[arg(long)]
    pub threads: Option<usize>,
}

#[derive(Args)]
pub(crate) struct Queries {
    /// The index file
    pub index: PathBuf,
    /// One query per row
    pub queries: PathBuf,
    /// How many neighbours to find, or 'all' that reach --min-score
    #[arg(short, default_value_t = 10, value_parser = neighbours)]
    pub k: usize,
    /// Map the index instead of reading it
    #[arg(long)]
    pub mmap: bool,
}

#[derive(Args)]
pub(crate) struct Search {
    #[command(flatten)]
    pub queries: Queries,
    /// The recall@10 to aim for [default: 0.95]
    #[arg(long)]
    pub recall: Option<f64>,
    /// Do this many times the default search's work
    #[arg(long)]
    pub effort: Option<f64>,
    /// Score every row
    #[arg(long)]
    pub exact: bool,
    /// Only rows whose metadata pass this filter, such as '{"tenant": "acme"}'
    #[arg(long = "where", value_name = "JSON")]
    pub filter: Option<String>,
    /// Only rows whose ids are in this file
    #[arg(long, value_name = "FILE")]
    pub allow: Option<PathBuf>,
    /// Only rows that score at least this
    #[arg(long, allow_hyphen_values = true)]
    pub min_score: Option<f32>,
    /// One of the index's own settings, such as slack=0.1
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = setting)]
    pub settings: Vec<(String, f64)>,
    /// At most this many threads [default: one per core]
    #[arg(long)]
    pub threads: Option<usize>,
    /// [default: table on a terminal, jsonl in a pipe]
    #[arg(long)]
    pub format: Option<HitFormat>,
}

#[derive(Args)]
pub(crate) struct Info {
    /// The index file
    pub index: PathBuf,
    /// [default: table on a terminal, jsonl in a pipe]
    #[arg(long)]
    pub format: Option<Format>,
}

#[derive(Args)]
pub(crate) struct Eval {
    #[command(flatten)]
    pub queries: Queries,
    /// Each query's true neighbours, best first [default: found by exact search]
    #[arg(long)]
    pub truth: Option<PathBuf>,
    /// The efforts to measure
    #[arg(long, value_delimiter = ',', default_value = "0.5,1,2,4,8")]
    pub effort: Vec<f64>,
    /// [default: table on a terminal, jsonl in a pipe]
    #[arg(long)]
    pub format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Format {
    Table,
    Jsonl,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum HitFormat {
    Table,
    Jsonl,
    Trec,
}

fn neighbours(text: &str) -> Result<usize, ParseIntError> {
    if text == "all" { Ok(anear::ALL) } else { text.parse() }
}

fn setting(text: &str) -> Result<(String, f64), String> {
    let parsed = text
        .split_once('=')
        .and_then(|(name, value)| Some((name.trim().to_owned(), value.trim().parse().ok()?)));
    parsed.ok_or_else(|| "expected a name, '=' and a number".to_owned())
}
