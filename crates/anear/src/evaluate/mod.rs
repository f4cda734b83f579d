//! Measuring indexes on the user's own queries.

mod judge;
mod plot;
mod report;

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use anear_vectors::disk::Reads;
use anear_vectors::ensure;

use self::judge::Judge;
pub use self::report::{Measurement, Report};
use crate::options::{parse_spec, setters};
use crate::search::Trace;
use crate::{Allow, Hits, Id, Index, Input, Near, Query, Result, SearchOptions};

const USUAL_EFFORTS: [f64; 6] = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0];

/// How relevant some rows are to one query. From 1 up they count as relevant.
pub type Judgements = HashMap<Id, f64>;

/// What to measure beside an index.
#[derive(Clone, Copy, Debug)]
pub enum Rival<'a> {
    /// Another index of the same rows, under a name.
    Index(&'a str, &'a Index),
    /// What [`Index::rebuild`] makes with this spec.
    Spec(&'a str),
}

/// What to measure, and against what.
#[derive(Clone, Default)]
pub struct EvalOptions<'a> {
    name: Option<&'a str>,
    efforts: Option<&'a [f64]>,
    truth: Option<&'a [Vec<Id>]>,
    qrels: Option<&'a [Judgements]>,
    beside: &'a [Rival<'a>],
    search: SearchOptions<'a>,
}

impl<'a> EvalOptions<'a> {
    setters! {
        /// What the report calls the index. The default is its spec.
        name: impl Into<Option<&'a str>>,
        /// The efforts to measure. By default they double from 0.25 to 8.
        efforts: impl Into<Option<&'a [f64]>>,
        /// The ids of each query's nearest rows, best first. By default an exact search of the most precise of the indexes
        /// finds them, and a row that ties with the `k`-th then counts too.
        truth: impl Into<Option<&'a [Vec<Id>]>>,
        /// One for each query, to take MRR and nDCG by. Queries with no relevant row are left out of those.
        qrels: impl Into<Option<&'a [Judgements]>>,
        /// More to measure, on the same queries and truth.
        beside: &'a [Rival<'a>],
        /// Filters and settings for every search. Its threads and watcher serve all but the timed searches.
        search: SearchOptions<'a>,
    }
}

/// The queries for one field.
#[derive(Clone, Copy)]
struct Asked<'a> {
    all: Input<'a>,
    field: Option<&'a str>,
    queries: Input<'a>,
    k: usize,
}

impl<'a> Asked<'a> {
    fn new(all: Input<'a>, k: usize) -> Result<Self> {
        let (field, queries) =
            if let Input::Fields(&[(name, queries)]) = all { (Some(name), queries) } else { (None, all) };
        ensure!(!matches!(queries, Input::Fields(_)), Invalid, "give the queries of one field at a time");
        Ok(Self { all, field, queries, k })
    }

    fn each(&self) -> impl Iterator<Item = Query<'a>> {
        (0..self.queries.count()).filter_map(|query| self.queries.row(query))
    }

    fn search(&self, index: &Index, query: Query, options: &SearchOptions) -> Result<Hits> {
        Ok(index.search_tree(Near::new(self.field, query), self.k, options)?.swap_remove(0))
    }
}

impl Index {
    /// Measures recall at `k`, speed and work, on one thread and with one call per query.
    pub fn evaluate<'a>(
        &self,
        queries: impl Into<Input<'a>>,
        k: usize,
        options: &EvalOptions,
    ) -> Result<Report> {
        let (asked, efforts) = (Asked::new(queries.into(), k)?, options.efforts.unwrap_or(&USUAL_EFFORTS));
        ensure!(!efforts.is_empty(), Invalid, "give at least one effort");
        efforts.iter().try_for_each(|&effort| options.search.clone().effort(effort).job(k).map(drop))?;
        let (count, judged) = (asked.queries.count(), options.qrels.map(<[_]>::len));
        ensure!(
            judged.is_none_or(|judged| judged == count),
            Invalid,
            "there are {count} queries, but qrels for {}",
            judged.unwrap_or(0)
        );
        let relevances = || options.qrels.into_iter().flatten().flat_map(Judgements::values);
        ensure!(
            relevances().all(|relevance| relevance.is_finite()),
            Invalid,
            "a relevance must be a finite number"
        );
        ensure!(
            judged.is_none() || relevances().any(|&relevance| relevance >= 1.0),
            Invalid,
            "the qrels have no relevant row for any of these queries"
        );
        let mut given = vec![self];
        for rival in options.beside {
            match *rival {
                Rival::Index(_, index) => given.push(index),
                Rival::Spec(spec) => drop(parse_spec(spec)?),
            }
        }
        given.iter().try_for_each(|index| index.check_evaluation(asked.all, k))?;

        let outline = |index: &Index| {
            index
                .kind_and_metric(asked.field)
                .map(|(_, metric)| format!("{} rows under {metric}", index.len()))
        };
        for other in &given {
            let (own, theirs) = (outline(self)?, outline(other)?);
            ensure!(own == theirs, Invalid, "an index of {own} cannot be measured beside one of {theirs}");
        }
        let judge = Judge::new(&given, asked, options)?;
        let spec = self.info().named(asked.field).map(|field| field.spec.clone()).unwrap_or_default();
        let mut measurements = Vec::new();
        for rival in [Rival::Index(options.name.unwrap_or(&spec), self)].iter().chain(options.beside) {
            let rebuilt;
            let (name, index) = match *rival {
                Rival::Index(name, index) => (name, index),
                Rival::Spec(spec) => {
                    let building = options.search.for_build().memory(usize::MAX);
                    rebuilt = self.rebuild(&match asked.field {
                        Some(field) => building.field_spec(field, spec),
                        None => building.spec(spec),
                    })?;
                    (spec, &rebuilt)
                }
            };
            for &effort in efforts {
                measurements.push(index.measure(
                    name,
                    asked,
                    &judge,
                    &options.search.clone().effort(effort).threads(1),
                )?);
            }
        }
        Ok(Report { k, queries: count, truth_recall: judge.recall_of_truth, measurements })
    }

    /// Refuses `queries` that cannot be measured on.
    pub(crate) fn check_evaluation(&self, queries: Input, k: usize) -> Result<()> {
        ensure!(
            Asked::new(queries, k)?.queries.count() > 0 && !self.is_empty(),
            Invalid,
            "measuring needs at least one query and one row"
        );
        // This checks the queries, and finds nothing.
        self.search_batch(queries, k, &SearchOptions::new().allow(&Allow::ids(Vec::new()))).map(drop)
    }

    /// Counting slows a search, so the queries are timed in a pass of their own.
    fn measure(
        &self,
        name: &str,
        asked: Asked,
        judge: &Judge,
        options: &SearchOptions,
    ) -> Result<Measurement> {
        let (job, count) = (options.job(asked.k)?.step("measuring"), asked.queries.count());
        let (mut scored, mut reads, mut right, mut found) = (0, Reads::default(), Vec::new(), Vec::new());
        for (at, query) in asked.each().enumerate() {
            job.report(at as f32 / count as f32)?;
            let trace = Mutex::new(Trace::default());
            let hits = asked.search(self, query, &options.traced(&trace))?;
            let trace = trace.into_inner().unwrap_or_default();
            // Later segments' hits have passed every stage too.
            let stages =
                trace.passed.iter().map(|passed| [&passed[..], &hits.ids].concat()).chain([hits.ids.clone()]);
            right.push(stages.map(|ids| judge.right(at, ids)).collect::<Result<Vec<_>>>()?);
            scored += trace.scored;
            reads += trace.reads;
            found.push(hits.ids);
        }
        let timed = |query| {
            job.report(1.0)?;
            let start = Instant::now();
            asked.search(self, query, options).map(|_| start.elapsed().as_secs_f64())
        };
        let mut seconds = asked.each().map(timed).collect::<Result<Vec<_>>>()?;
        seconds.sort_by(f64::total_cmp);
        let stage_recall =
            |stage: usize| judge.share(right.iter().map(|right| right[stage.min(right.len() - 1)]).sum());
        let stage_recalls: Vec<f64> =
            (0..right.iter().map(Vec::len).max().unwrap_or(1)).map(stage_recall).collect();
        let [p50_ms, p99_ms] = [50, 99].map(|percent| 1e3 * seconds[(count * percent).div_ceil(100) - 1]);
        let (mrr, ndcg) = judge.relevance(&found).unzip();
        Ok(Measurement {
            index: name.into(),
            effort: options.effort.unwrap_or(1.0),
            recall: stage_recall(usize::MAX),
            queries_per_second: count as f64 / seconds.iter().sum::<f64>().max(1e-9),
            p50_ms,
            p99_ms,
            distances: scored as f64 / count as f64,
            reads: reads.pages as f64 / count as f64,
            rounds: reads.rounds as f64 / count as f64,
            stage_recalls,
            mrr,
            ndcg,
        })
    }
}
