//! The optional arguments of [`build`](crate::build), [`load`](crate::load) and searches.

use std::num::NonZero;

use anear_indexes::Spec;
use anear_vectors::{Job, ensure};

use crate::{Allow, Error, Filter, Id, Input, Meta, Metric, Result, Watcher};

const LEAST_WORKING_MEMORY: usize = 1_000_000;

/// Defines setters that take and return the options.
macro_rules! setters {
    ($($(#[$doc:meta])+ $name:ident: $type:ty),+ $(,)?) => {
        /// The defaults.
        pub fn new() -> Self {
            Self::default()
        }
        $($(#[$doc])+ #[must_use] pub fn $name(mut self, $name: $type) -> Self {
            self.$name = $name.into();
            self
        })+
    };
}

pub(crate) use setters;

/// How to build an index.
#[derive(Clone, Default)]
pub struct BuildOptions<'a> {
    pub(crate) metric: Option<Metric>,
    spec: Option<&'a str>,
    pub(crate) field_metrics: Vec<(&'a str, Metric)>,
    pub(crate) field_specs: Vec<(&'a str, &'a str)>,
    pub(crate) sample_queries: Option<Input<'a>>,
    memory: Option<usize>,
    working_memory: Option<usize>,
    pub(crate) ids: Option<&'a [Id]>,
    pub(crate) meta: Option<&'a Meta>,
    seed: u64,
    threads: Option<usize>,
    watcher: Option<Watcher<'a>>,
}

impl<'a> BuildOptions<'a> {
    setters! {
        /// How vectors are compared. The default is cosine for dense rows, and the inner product for others.
        metric: impl Into<Option<Metric>>,
        /// One for each row: all integers or all strings, and no two the same. By default they count up.
        ids: impl Into<Option<&'a [Id]>>,
        /// The rows' metadata.
        meta: impl Into<Option<&'a Meta>>,
        /// The composition, such as `"fused/i8 > residual/i8"`. The default, `"auto"`, chooses one.
        spec: impl Into<Option<&'a str>>,
        /// The most bytes of memory that the index may ever take. See [`parse_bytes`].
        memory: impl Into<Option<usize>>,
        /// About the most bytes that this build and every later merge of dense rows work in, besides the index. The rest goes to
        /// temporary files. The default is `memory`, but at least 512 MiB.
        working_memory: impl Into<Option<usize>>,
        /// Queries like the real ones, to build for and to calibrate on. By default stored rows stand in for them.
        sample_queries: impl Into<Option<Input<'a>>>,
        /// The same rows, options and seed give the same index at any thread count.
        seed: u64,
        /// At most this many threads. The default is one per core.
        threads: impl Into<Option<usize>>,
        /// Hears of progress, and may stop the build.
        watcher: Watcher<'a>,
    }

    /// The `metric` of one named `field`, in place of that for all.
    #[must_use]
    pub fn field_metric(mut self, field: &'a str, metric: Metric) -> Self {
        self.field_metrics.push((field, metric));
        self
    }

    /// The `spec` of one named `field`, in place of that for all.
    #[must_use]
    pub fn field_spec(mut self, field: &'a str, spec: &'a str) -> Self {
        self.field_specs.push((field, spec));
        self
    }

    /// Refuses options that cannot work, without any rows.
    pub fn check(&self) -> Result<()> {
        for (field, _) in &self.field_specs {
            self.spec_of(Some(field)).map_err(|error| error.within(format_args!("field {field:?}")))?;
        }
        self.spec_of(None).and(self.job()).map(drop)
    }

    /// The bytes that a build with these options works in, if that is bounded.
    pub fn memory_to_work_in(&self) -> Option<usize> {
        self.bounds().to_work_in()
    }

    pub(crate) fn bounds(&self) -> Memory {
        Memory { index: self.memory, working: self.working_memory }
    }

    /// The spec that was given for a `field`, if one was. That is `None` for `auto`.
    pub(crate) fn spec_of(&self, field: Option<&str>) -> Result<Option<Option<Spec>>> {
        let own = self.field_specs.iter().rfind(|(name, _)| Some(*name) == field);
        own.map(|own| own.1).or(self.spec).map(parse_spec).transpose()
    }

    pub(crate) fn job(&self) -> Result<Job<'a>> {
        check_simd_level()?;
        let working = self.working_memory.unwrap_or(LEAST_WORKING_MEMORY);
        ensure!(
            working >= LEAST_WORKING_MEMORY,
            Invalid,
            "working_memory must be at least 1MB, not {working} bytes"
        );
        Ok(Job {
            seed: self.seed,
            memory: self.memory_to_work_in(),
            ..job(self.threads, self.watcher, "checking rows")?
        })
    }
}

/// An index of so little memory is not worth building more slowly for it.
const LEAST_USUAL_WORKING: usize = 512 << 20;

/// The bounds that an index was given, in bytes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Memory {
    /// The most that it may take.
    pub index: Option<usize>,
    /// About the most that a build or a merge may work in.
    pub working: Option<usize>,
}

impl Memory {
    pub fn to_work_in(self) -> Option<usize> {
        self.working.or(self.index.map(|bytes| bytes.max(LEAST_USUAL_WORKING)))
    }

    /// These, and where one is missing the `earlier`.
    pub fn or(self, earlier: Self) -> Self {
        Self { index: self.index.or(earlier.index), working: self.working.or(earlier.working) }
    }
}

/// Reads a size such as `2GB` (10⁹ bytes each), `512 MiB` or `1000000`.
pub fn parse_bytes(text: &str) -> Result<usize> {
    let unfit = |_| Error::Invalid(format!("memory must be a size such as 2GB or 512MiB, not {text:?}"));
    text.trim()
        .parse::<bytesize::ByteSize>()
        .map(|size| usize::try_from(size.0).unwrap_or(usize::MAX))
        .map_err(unfit)
}

/// How to change an index.
#[derive(Clone, Default)]
pub struct WriteOptions<'a> {
    pub(crate) ids: Option<&'a [Id]>,
    pub(crate) meta: Option<&'a Meta>,
    threads: Option<usize>,
    watcher: Option<Watcher<'a>>,
}

impl<'a> WriteOptions<'a> {
    setters! {
        /// One for each row: all integers or all strings, and no two the same. By default they count up.
        ids: impl Into<Option<&'a [Id]>>,
        /// The rows' metadata.
        meta: impl Into<Option<&'a Meta>>,
        /// At most this many threads, for any merge. The default is one per core.
        threads: impl Into<Option<usize>>,
        /// Hears of progress, and may stop the change.
        watcher: Watcher<'a>,
    }

    pub(crate) fn job(&self) -> Result<Job<'a>> {
        job(self.threads, self.watcher, "checking rows")
    }

    pub(crate) fn for_search(&self) -> SearchOptions<'a> {
        SearchOptions { threads: self.threads, watcher: self.watcher, ..SearchOptions::new() }
    }
}

/// `None` for `auto`.
pub(crate) fn parse_spec(spec: &str) -> Result<Option<Spec>> {
    (spec.trim() != "auto").then(|| spec.parse()).transpose()
}

/// How to cluster.
#[derive(Clone, Default)]
pub struct KMeansOptions<'a> {
    pub(crate) spherical: bool,
    pub(crate) rounds: Option<usize>,
    pub(crate) sample: Option<usize>,
    assign: Option<&'a str>,
    seed: u64,
    threads: Option<usize>,
    watcher: Option<Watcher<'a>>,
}

impl<'a> KMeansOptions<'a> {
    setters! {
        /// Clusters the rows' directions, and gives centroids of length 1.
        spherical: bool,
        /// How often the centroids move. The default is 10.
        rounds: impl Into<Option<usize>>,
        /// Trains on at most this many rows for each cluster. The default is 256.
        sample: impl Into<Option<usize>>,
        /// The spec of an index over the centroids, in which rows look for theirs. By default they are compared with all.
        assign: impl Into<Option<&'a str>>,
        /// The same rows, options and seed give the same clusters at any thread count.
        seed: u64,
        /// At most this many threads. The default is one per core.
        threads: impl Into<Option<usize>>,
        /// Hears of progress, and may stop the work.
        watcher: Watcher<'a>,
    }

    /// Nothing for a comparison with all centroids, and otherwise the spec, or `None` for `auto`.
    pub(crate) fn parsed_spec(&self) -> Result<Option<Option<Spec>>> {
        self.assign.map(parse_spec).transpose()
    }

    pub(crate) fn job(&self) -> Result<Job<'a>> {
        check_simd_level()?;
        ensure!(self.sample != Some(0), Invalid, "sample must be at least 1");
        Ok(Job { seed: self.seed, ..job(self.threads, self.watcher, "checking rows")? })
    }
}

/// How to open a saved index.
#[derive(Clone, Debug)]
pub struct LoadOptions {
    pub(crate) mmap: bool,
    pub(crate) verify: bool,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self { mmap: false, verify: true }
    }
}

impl LoadOptions {
    setters! {
        /// Maps the file instead of reading it, so that processes share its pages, those of stages on disk too.
        mmap: bool,
        /// Checks every byte against its checksum, which is the default. What stays on disk is always checked, as it is read.
        verify: bool,
    }
}

/// What to search among, and how hard. Give at most one of `effort`, `recall` and `exact`.
#[derive(Clone, Default)]
pub struct SearchOptions<'a> {
    pub(crate) effort: Option<f64>,
    pub(crate) recall: Option<f64>,
    pub(crate) exact: bool,
    pub(crate) filter: Option<&'a Filter>,
    pub(crate) allow: Option<&'a Allow>,
    pub(crate) min_score: Option<f32>,
    pub(crate) word_counts: Option<&'a crate::WordCounts>,
    pub(crate) settings: Vec<(String, f64)>,
    pub(crate) trace: Option<&'a std::sync::Mutex<crate::search::Trace>>,
    threads: Option<usize>,
    watcher: Option<Watcher<'a>>,
}

impl<'a> SearchOptions<'a> {
    setters! {
        /// Does about this many times the work of the default search.
        effort: impl Into<Option<f64>>,
        /// Works as hard as calibration found necessary for this recall at `k`. One that the stored precision does not allow is an error.
        recall: impl Into<Option<f64>>,
        /// Scores every row of the most precise stored copy.
        exact: bool,
        /// Finds only rows whose metadata pass this.
        filter: impl Into<Option<&'a Filter>>,
        /// Finds only rows with these ids.
        allow: impl Into<Option<&'a Allow>>,
        /// Finds only rows that score at least this. With [`ALL`](crate::ALL) for `k`, it finds all of them.
        min_score: impl Into<Option<f32>>,
        /// Ranks texts by the counts of a larger collection that this index is a part of.
        word_counts: impl Into<Option<&'a crate::WordCounts>>,
        /// At most this many threads. The default is one per core.
        threads: impl Into<Option<usize>>,
        /// Hears of progress, and may stop a long search.
        watcher: Watcher<'a>,
    }

    /// Overrides one of the index's own settings, such as `slack` or `candidates`.
    #[must_use]
    pub fn setting(mut self, name: &str, value: f64) -> Self {
        self.settings.push((name.to_owned(), value));
        self
    }

    /// The same rows, searched exactly.
    pub(crate) fn exactly(&self) -> Self {
        Self { effort: None, recall: None, exact: true, settings: Vec::new(), trace: None, ..*self }
    }

    pub(crate) fn traced(&self, trace: &'a std::sync::Mutex<crate::search::Trace>) -> Self {
        Self { trace: Some(trace), ..self.clone() }
    }

    pub(crate) fn for_build(&self) -> BuildOptions<'a> {
        BuildOptions { threads: self.threads, watcher: self.watcher, ..BuildOptions::new() }
    }

    pub(crate) fn job(&self, k: usize) -> Result<Job<'a>> {
        ensure!(k > 0, Invalid, "k must be at least 1");
        ensure!(!self.min_score.is_some_and(f32::is_nan), Invalid, "min_score must be a number, not NaN");
        let given =
            usize::from(self.effort.is_some()) + usize::from(self.recall.is_some()) + usize::from(self.exact);
        ensure!(given <= 1, Invalid, "give at most one of effort, recall and exact");
        ensure!(
            !self.exact || self.settings.is_empty(),
            Invalid,
            "an exact search takes no {}",
            self.settings[0].0
        );
        if let Some(effort) = self.effort {
            ensure!(effort > 0.0, Invalid, "effort must be above 0, not {effort}");
        }
        if let Some(recall) = self.recall {
            ensure!(
                recall > 0.0 && recall <= 1.0,
                Invalid,
                "recall must be above 0 and at most 1, not {recall}"
            );
        }
        job(self.threads, self.watcher, "searching")
    }
}

fn job<'a>(threads: Option<usize>, watcher: Option<Watcher<'a>>, step: &'static str) -> Result<Job<'a>> {
    ensure!(threads != Some(0), Invalid, "threads must be at least 1");
    Ok(Job { threads: threads.and_then(NonZero::new), seed: 0, watcher, step, ..Job::default() })
}

/// A level that was asked for and cannot be had is an error, never a silent change of speed.
pub(crate) fn check_simd_level() -> Result<()> {
    anear_kernels::Level::requested().map(drop).map_err(|cause| Error::Invalid(cause.to_owned()))
}
