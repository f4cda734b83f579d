//! What can be typed.

use std::fmt::Display;
use std::num::ParseIntError;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anear::{Fusion, Metric};
use clap::{Args, Parser, ValueEnum};

/// Nearest-neighbour search over embeddings.
///
/// Rows are read from .npy, .npz, .safetensors, .hdf5, .parquet, .csv, .tsv, .jsonl, .fvecs, .fbin and their kin,
/// from the .txt, .vec and .bin of word vectors, from the .csr and .bin of sparse ones, and from a .txt of texts.
/// Tables, archives and .jsonl can hold ids and metadata too.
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
    /// Calibrate an index on your queries
    Tune(Tune),
    /// Write each query's exact neighbours
    Truth(Truth),
    /// Write the rows of files, or of an index, in another format
    Convert(Convert),
    /// Print the script that completes this command in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub(crate) struct Build {
    #[command(flatten)]
    pub rows: Rows,
    /// cosine, ip, l2 or hamming, for all fields or for one [default: cosine for dense rows, ip for others]
    #[arg(long, value_name = "[FIELD=]METRIC", value_parser = per_field::<Metric>)]
    pub metric: Vec<PerField<Metric>>,
    /// The composition, such as 'fused/i8 > residual/i8', for all fields or for one [default: auto]
    #[arg(long, value_name = "[FIELD=]SPEC", value_parser = per_field::<String>)]
    pub spec: Vec<PerField<String>>,
    #[command(flatten)]
    pub building: Building,
}

/// A value for the field with that name, or for all.
pub(crate) type PerField<T> = (Option<String>, T);

#[derive(Args, Clone, Default)]
pub(crate) struct Files {
    /// The rows or queries, one file after another
    #[arg(value_name = "FILE", required_unless_present = "fields", conflicts_with = "fields")]
    pub paths: Vec<PathBuf>,
    /// Those of one named field. A search fuses the hits of several
    #[arg(long = "field", value_name = "FIELD=FILE", value_parser = named::<PathBuf>)]
    pub fields: Vec<(String, PathBuf)>,
    /// A .npy of each multi-vector row's number of tokens [default: the doclens.npy beside a documents.npy]
    #[arg(long, value_name = "[FIELD=]FILE", value_parser = per_field::<PathBuf>)]
    pub doclens: Vec<PerField<PathBuf>>,
    /// The column or array of the vectors or texts, or the start of the names of numbered columns [default: the only plausible one]
    #[arg(long, value_name = "[FIELD=]NAME", value_parser = per_field::<String>)]
    pub column: Vec<PerField<String>>,
    /// The column or array of the ids, or '' for none [default: id]
    #[arg(long, value_name = "NAME")]
    pub id_column: Option<String>,
    /// The columns to keep as metadata, with commas between them [default: all others]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', num_args = 0..=1)]
    pub meta_columns: Option<Vec<String>>,
    /// Whether a .csv or .tsv has a header [default: as its first row tells]
    #[arg(long, value_name = "BOOL")]
    pub header: Option<bool>,
}

#[derive(Args)]
pub(crate) struct Rows {
    #[command(flatten)]
    pub files: Files,
    /// Their ids: one on each line, a .npy of integers, or a table [default: those that came with them, or counting up]
    #[arg(long)]
    pub ids: Option<PathBuf>,
    /// Their metadata: .csv or .tsv with a header, .parquet or .jsonl [default: what came with them]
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
    /// The new composition, for all fields or for one
    #[arg(long, required = true, value_name = "[FIELD=]SPEC", value_parser = per_field::<String>)]
    pub spec: Vec<PerField<String>>,
    #[command(flatten)]
    pub building: Building,
}

#[derive(Args)]
pub(crate) struct Building {
    /// The index file to write
    #[arg(short, long)]
    pub output: PathBuf,
    /// The most memory that the index may ever take, such as 2GB or 512MiB
    #[arg(long, value_parser = anear::parse_bytes)]
    pub memory: Option<usize>,
    /// About the most that building works in; the rest goes to temporary files [default: --memory, but at least 512MiB]
    #[arg(long, value_name = "MEMORY", value_parser = anear::parse_bytes)]
    pub working_memory: Option<usize>,
    /// Queries like the real ones, to build for and to calibrate on
    #[arg(long, value_name = "[FIELD=]FILE", value_parser = per_field::<PathBuf>)]
    pub sample_queries: Vec<PerField<PathBuf>>,
    /// The same rows and seed give the same file
    #[arg(long, default_value_t)]
    pub seed: u64,
    /// At most this many threads [default: one per core]
    #[arg(long)]
    pub threads: Option<usize>,
}

#[derive(Args, Clone)]
pub(crate) struct Queries {
    /// The index file
    pub index: PathBuf,
    #[command(flatten)]
    pub files: Files,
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
    #[command(flatten)]
    pub stages: Stages,
    /// The recall at k to aim for [default: 0.95]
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
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = named::<f64>)]
    pub settings: Vec<(String, f64)>,
    /// At most this many threads [default: one per core]
    #[arg(long)]
    pub threads: Option<usize>,
    /// [default: table on a terminal, jsonl in a pipe]
    #[arg(long)]
    pub format: Option<HitFormat>,
}

#[derive(Args)]
pub(crate) struct Stages {
    /// How many hits of each field go on to be fused or reranked [default: 100, or k if that is more]
    #[arg(long)]
    pub top: Option<usize>,
    /// rrf, minmax or sum [default: rrf]
    #[arg(long)]
    pub fusion: Option<Fusion>,
    /// What a field counts for in the fusion [default: 1]
    #[arg(long = "weight", value_name = "FIELD=WEIGHT", value_parser = named::<f64>)]
    pub weights: Vec<(String, f64)>,
    /// Score the hits again by this field, with a query for each in the file
    #[arg(long, value_name = "FIELD=FILE", value_parser = named::<PathBuf>)]
    pub rerank: Option<(String, PathBuf)>,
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
    /// The efforts to measure [default: 0.25,0.5,1,2,4,8]
    #[arg(long, value_delimiter = ',')]
    pub effort: Option<Vec<f64>>,
    /// Another index of the same rows to measure
    #[arg(long, value_name = "INDEX")]
    pub beside: Vec<PathBuf>,
    /// Another spec to build from the index's rows and measure
    #[arg(long)]
    pub spec: Vec<String>,
    /// TREC judgements of relevance, for MRR and nDCG
    #[arg(long, value_name = "FILE")]
    pub qrels: Option<PathBuf>,
    /// An .svg to plot speed against recall in
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    /// Only rows whose metadata pass this filter
    #[arg(long = "where", value_name = "JSON")]
    pub filter: Option<String>,
    /// One of the index's own settings, such as candidates=100
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = named::<f64>)]
    pub settings: Vec<(String, f64)>,
    /// [default: table on a terminal, jsonl in a pipe]
    #[arg(long)]
    pub format: Option<Format>,
}

#[derive(Args)]
pub(crate) struct Tune {
    #[command(flatten)]
    pub changing: Changing,
    #[command(flatten)]
    pub files: Files,
    /// How many neighbours the report is for
    #[arg(short, default_value_t = 10)]
    pub k: usize,
}

#[derive(Args)]
pub(crate) struct Truth {
    /// A file of rows, or an .anear index
    pub rows: PathBuf,
    #[command(flatten)]
    pub files: Files,
    /// The .ivecs, .npy or .jsonl to write
    #[arg(short, long)]
    pub output: PathBuf,
    /// How many neighbours to find
    #[arg(short, default_value_t = 100)]
    pub k: usize,
    /// For a file of rows: cosine, ip, l2 or hamming [default: cosine for dense rows, ip for others]
    #[arg(long)]
    pub metric: Option<Metric>,
    /// For a file of rows, their ids [default: those of a .jsonl, or counting up]
    #[arg(long, value_name = "FILE")]
    pub ids: Option<PathBuf>,
    /// At most this many threads [default: one per core]
    #[arg(long)]
    pub threads: Option<usize>,
}

#[derive(Args)]
pub(crate) struct Convert {
    #[command(flatten)]
    pub rows: Rows,
    /// The file to write: .npy, .fvecs, .bvecs, .fbin, .u8bin, .i8bin, .csr, .bin, .jsonl, .csv or .tsv
    #[arg(short, long)]
    pub output: PathBuf,
    /// Leave out any ids and metadata
    #[arg(long)]
    pub vectors_only: bool,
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

fn named<T: FromStr<Err: Display>>(text: &str) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("expected a name, '=' and a value")?;
    Ok((
        name.trim().to_owned(),
        value.trim().parse().map_err(|cause| format!("expected a name, '=' and a value: {cause}"))?,
    ))
}

/// A spec has `=` only within brackets, and a path that exists is taken whole.
fn per_field<T: FromStr<Err: Display>>(text: &str) -> Result<PerField<T>, String> {
    match text.split_once('=').filter(|(name, _)| !name.contains('(') && !Path::new(text).exists()) {
        Some(_) => named(text).map(|(name, value)| (Some(name), value)),
        None => text.parse().map(|value| (None, value)).map_err(|cause: T::Err| cause.to_string()),
    }
}
