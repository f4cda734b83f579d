//! Exhaustive search.
//!
//! One query scores every row. A batch first multiplies sketches of the rows and the queries, and scores
//! only the pairs that the sketches' known error cannot rule out. Both ways give the very same hits.

mod among;
pub(crate) mod bounds;
pub mod sketch;
mod top;

pub use self::among::{Among, Subset};
pub use self::top::{Hit, Top};

use std::ops::Range;
use std::sync::Arc;

use anear_kernels::products::{Panel, TILE_ROWS, Tile};

use crate::learn::centre::Centre;
use crate::scan::bounds::Sketched;
use crate::{Job, Kind, Knobs, Metric, Result, Row, Rows, Vector, multi, sparse};

/// With fewer queries, sketching the rows costs more than it saves.
const FEWEST_FOR_PRODUCTS: usize = 12;
const FEWEST_TO_INVERT: usize = 4;
/// Tasks are sized as if a sparse row were a dense one of this many values.
const SPARSE_ROW_VALUES: usize = 512;
/// Likewise for each value of a token, which meets every token of a query.
const TOKEN_VALUES: usize = 4;
/// A pass over the rows serves at most this many queries, and holds at most about this many hits per thread.
const PASS_QUERIES: usize = 2048;
const PASS_HITS: usize = 1 << 21;
/// A panel of this many values stays in the second-level cache.
const PANEL_VALUES: usize = 1 << 17;
/// A task of this many pairs of values takes far longer than starting a thread.
const TASK_VALUES: usize = 1 << 22;

/// Rows that can be scored one by one.
pub trait Scored: Rows {
    /// What the costs mean.
    fn metric(&self) -> Metric;

    /// Whether a scorer's costs are those of the rows as read, to about 14 bits.
    fn scores_as_read(&self) -> bool {
        true
    }

    /// State for one query at a time.
    fn scorer(&self) -> Box<dyn RowScorer + '_>;
}

/// Scores rows, given by number, for one query.
pub trait RowScorer: Send {
    /// See [`Scorer::hasten`](crate::encode::Scorer::hasten).
    fn hasten(&mut self, _knobs: Knobs) {}

    /// Turns to a new query.
    fn prepare(&mut self, query: Vector);

    /// The cost of one row.
    fn cost(&mut self, row: usize) -> f32;

    /// Fills `costs` with those of the first of `rows`. Any further rows are a hint of what comes next.
    /// A cost above `cutoff` may be any number above it.
    fn gather(&mut self, rows: &[u32], _cutoff: f32, costs: &mut [f32]) {
        costs.iter_mut().zip(rows).for_each(|(cost, &row)| *cost = self.cost(row as usize));
    }

    /// Offers a run of rows to `top`.
    fn scan(&mut self, rows: Range<usize>, top: &mut Top) {
        rows.for_each(|row| top.offer(row as u32, self.cost(row)));
    }

    /// Hints that a scan will soon start at `row`, the first of a `cluster`.
    fn will_scan(&mut self, _cluster: usize, _row: usize) {}
}

/// Rows scored as they read, at full precision.
pub struct Unencoded<'a>(pub &'a dyn Rows, pub Metric);

crate::rows_of!(Unencoded<'_>, |this| this.0);

impl Scored for Unencoded<'_> {
    fn metric(&self) -> Metric {
        self.1
    }

    fn scorer(&self) -> Box<dyn RowScorer + '_> {
        if self.kind() == Kind::Multi {
            return multi::by_reading(self.0, self.1);
        }
        Box::new(ByReading::new(self.0, self.1))
    }
}

/// Scores a row by reading it whole.
pub(crate) struct ByReading<R> {
    rows: R,
    metric: Metric,
    query: Row,
    row: Row,
}

impl<R: std::ops::Deref<Target: Rows>> ByReading<R> {
    pub(crate) fn new(rows: R, metric: Metric) -> Self {
        Self { query: Row::default(), row: Row::default(), rows, metric }
    }
}

impl<R: std::ops::Deref<Target: Rows> + Send> RowScorer for ByReading<R> {
    fn prepare(&mut self, query: Vector) {
        self.query.set(query);
    }

    fn cost(&mut self, row: usize) -> f32 {
        self.rows.fetch(row, &mut self.row);
        self.metric.between(self.query.view(), self.row.view())
    }
}

/// What to scan for.
#[derive(Clone, Copy, Default)]
pub struct Wanted<'a> {
    /// How many of the best rows.
    pub keep: usize,
    /// If given, scorers may take shortcuts.
    pub haste: Option<Knobs<'a>>,
    /// If given, other rows are passed over.
    pub among: Option<&'a Arc<dyn Among>>,
}

impl Wanted<'_> {
    /// The best `keep` of all rows, by their precise costs.
    pub fn best(keep: usize) -> Self {
        Self { keep, ..Self::default() }
    }
}

/// The `wanted` of `rows` for one query, best first.
pub fn nearest_to(rows: &dyn Scored, query: Vector, wanted: Wanted, job: &Job) -> Result<Vec<Hit>> {
    Ok(pass(rows, &[query], Wanted { keep: wanted.keep.min(rows.count()), ..wanted }, None, job)?.concat())
}

/// What [`nearest_to`] gives for each of `queries`.
pub fn nearest(rows: &dyn Scored, queries: &dyn Rows, wanted: Wanted, job: &Job) -> Result<Vec<Vec<Hit>>> {
    let keep = wanted.keep.min(rows.count());
    let wanted = Wanted { keep, ..wanted };
    if rows.is_sparse() && queries.count() >= FEWEST_TO_INVERT {
        return sparse::scan::nearest(rows, queries, wanted, job);
    }
    let by_products =
        rows.scores_as_read() && queries.count() >= FEWEST_FOR_PRODUCTS && keep < rows.count() / 16;
    let centre = by_products.then(|| Centre::of(rows, rows.metric(), job));
    let most_queries = if by_products { PASS_QUERIES } else { FEWEST_FOR_PRODUCTS };
    let mut found = Vec::with_capacity(queries.count());
    for part in Job::ranges(queries.count(), (PASS_HITS / keep.max(1)).clamp(1, most_queries)) {
        let queries: Vec<Row> = part.map(|query| queries.row(query)).collect();
        found.extend(pass(
            rows,
            &queries.iter().map(Row::view).collect::<Vec<_>>(),
            wanted,
            centre.as_ref(),
            job,
        )?);
    }
    Ok(found)
}

/// One pass over the rows. With a `centre`, it goes by the products of sketches around that.
fn pass(
    rows: &dyn Scored,
    queries: &[Vector],
    wanted: Wanted,
    centre: Option<&Centre>,
    job: &Job,
) -> Result<Vec<Vec<Hit>>> {
    let is_multi = rows.kind() == Kind::Multi;
    let sketched = centre.filter(|_| !is_multi).map(|centre| Sketched::of(queries, centre)).transpose()?;
    let batch = centre.filter(|_| is_multi).map(|centre| multi::Batch::of(queries, centre)).transpose()?;
    let row_values = match rows.kind() {
        Kind::Sparse => SPARSE_ROW_VALUES,
        Kind::Multi => multi::usual_tokens(rows) * rows.dimension() * TOKEN_VALUES,
        _ => rows.dimension(),
    };
    let panel_rows = (PANEL_VALUES / row_values).clamp(16, 512).next_multiple_of(32);
    let task_rows = (TASK_VALUES / row_values.max(32) / queries.len()).max(1).next_multiple_of(panel_rows);
    let start = || Worker::new(rows, queries, wanted);
    let mut workers = job.run(Job::ranges(rows.count(), task_rows), start, |worker, task| {
        Job::ranges(task.len(), panel_rows).try_for_each(|part| {
            let part = task.start + part.start..task.start + part.end;
            match &batch {
                Some(batch) => batch.visit(rows, part, &mut worker.scorers, &mut worker.tops),
                None => worker.visit(rows, part, sketched.as_ref()),
            }
        })
    })?;
    Ok((0..queries.len())
        .map(|query| Top::merged(workers.iter_mut().map(|worker| &mut worker.tops[query]), wanted.keep))
        .collect())
}

/// One thread's share of a pass.
struct Worker<'a> {
    scorers: Vec<Box<dyn RowScorer + 'a>>,
    tops: Vec<Top>,
    panel: Panel,
    tile: Tile,
    hopeful: Vec<Hit>,
}

impl<'a> Worker<'a> {
    fn new(rows: &'a dyn Scored, queries: &[Vector], Wanted { keep, haste, among }: Wanted) -> Self {
        let mut scorers: Vec<_> = queries.iter().map(|_| rows.scorer()).collect();
        for (scorer, &query) in scorers.iter_mut().zip(queries) {
            haste.into_iter().for_each(|knobs| scorer.hasten(knobs));
            scorer.prepare(query);
        }
        Self {
            tops: vec![Top::new(keep).only(among); scorers.len()],
            scorers,
            panel: Panel::default(),
            tile: Tile::default(),
            hopeful: Vec::new(),
        }
    }

    fn visit(&mut self, rows: &dyn Scored, part: Range<usize>, sketched: Option<&Sketched>) -> Result<()> {
        let Some(sketched) = sketched else {
            self.scorers
                .iter_mut()
                .zip(&mut self.tops)
                .for_each(|(scorer, top)| scorer.scan(part.clone(), top));
            return Ok(());
        };
        let (sketch, biases, doubt) = sketched.rows(rows, part.clone())?;
        self.panel.fill(biases.into_iter().enumerate().map(|(at, bias)| (sketch.get(at), bias)));
        for group in Job::ranges(self.tops.len(), TILE_ROWS) {
            let queries: [usize; TILE_ROWS] = std::array::from_fn(|at| (group.start + at).min(group.end - 1));
            let limits = queries.map(|query| sketched.limit(query, self.tops[query].cutoff(), doubt));
            self.panel.costs(&queries.map(|query| sketched.sketch.get(query)), limits, &mut self.tile);
            for (at, query) in group.enumerate() {
                let (scorer, top) = (&mut self.scorers[query], &mut self.tops[query]);
                // The most promising rows go first, so that the cutoff soon rules the others out.
                self.hopeful.clear();
                self.tile.for_each_within(at, |column, cost| {
                    self.hopeful.push(Hit::new((part.start + column) as u32, cost))
                });
                let (first, mut limit) = (top.keep().min(self.hopeful.len()), limits[at]);
                if first < self.hopeful.len() {
                    self.hopeful.select_nth_unstable(first - 1);
                }
                for (place, hit) in self.hopeful.iter().enumerate() {
                    if place == first {
                        top.tighten();
                        limit = sketched.limit(query, top.cutoff(), doubt);
                    }
                    if hit.cost() <= limit {
                        top.offer(hit.row(), scorer.cost(hit.row() as usize));
                    }
                }
            }
        }
        Ok(())
    }
}
