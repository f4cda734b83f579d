//! Searching every row by the last stage.
//!
//! A fine first stage has fewer bytes, and each row lies within a known gap of its last copy. So a scan of that, and
//! a second look at its best, mostly proves that no other row can be better.

use anear_kernels::floats;
use anear_vectors::encode::Encoded;
use anear_vectors::scan::{self, Scored, Wanted};
use anear_vectors::{Chosen, Hit, Job, Kind, Metric, Result, Row, Rows};

use super::held::Held;
use super::scope::Allowed;
use super::{Cascade, Scope};

/// The first stage passes on this many rows for each hit, and so many more.
const CANDIDATES_PER_HIT: usize = 2;
const SPARE_CANDIDATES: usize = 24;
/// It pays where those are at most this part of the rows.
const MOST_PART: usize = 4;
/// Covers the scorers' own rounding, as a share of the rows' spread.
const SCORING_ERROR: f32 = 4e-4;

impl Cascade {
    /// For each of `queries`, the best `k` of all rows in `scope` by the last stage.
    pub fn exact(&self, queries: &dyn Rows, k: usize, scope: Scope, job: &Job) -> Result<Vec<Vec<Hit>>> {
        let allowed = &self.allowed(scope)?;
        let mut found = match self.last_stage() {
            Held::Memory(last) => {
                let mut found = self.proved_by_first_stage(last, queries, k, allowed, job)?;
                let (open, answers): (Vec<u32>, Vec<_>) =
                    (0..).zip(&mut found).filter(|(_, hits)| hits.is_empty()).unzip();
                if !open.is_empty() {
                    let scanned = best(last, &Chosen { source: queries, rows: &open }, k, allowed, job)?;
                    answers.into_iter().zip(scanned).for_each(|(answer, hits)| *answer = hits);
                }
                found
            }
            Held::Disk(last) => {
                let mut places = allowed.list().to_vec();
                places.sort_unstable();
                last.nearest(&places, queries, k, job)?
            }
        };
        found.iter_mut().try_for_each(|hits| self.order.to_rows(hits))?;
        Ok(found)
    }

    /// Each query's best `k`, or nothing where the first stage leaves a doubt.
    fn proved_by_first_stage(
        &self,
        last: &Encoded,
        queries: &dyn Rows,
        k: usize,
        allowed: &Allowed,
        job: &Job,
    ) -> Result<Vec<Vec<Hit>>> {
        let (first, keep) =
            (self.structure.stored(), k.saturating_mul(CANDIDATES_PER_HIT).saturating_add(SPARE_CANDIDATES));
        let pays = first.bytes_read() < last.bytes_read() && keep <= allowed.count() / MOST_PART;
        // Finding the gap reads every row, which a search of a few must not wait for.
        let pays = pays
            && (self.gap.get().is_some()
                || allowed.count().saturating_mul(queries.count()) >= self.count() / MOST_PART);
        if !(pays
            && (first.kind() == Kind::Dense || (first.kind() == Kind::Multi && first.metric() != Metric::L2))
            && self.stages[0].in_memory().is_some()
            && first.scores_as_read())
        {
            return Ok(vec![Vec::new(); queries.count()]);
        }
        // No search waits for another, so two may both work it out.
        let gap = self.gap.get().copied().map_or_else(|| widest_gap(first, last, job), Ok)?;
        _ = self.gap.set(gap);
        let mut found = best(first, queries, keep, allowed, job)?;
        let prove = |(scorer, query): &mut (Box<dyn scan::RowScorer>, Row),
                     (at, hits): (usize, &mut Vec<Hit>)| {
            queries.fetch(at, query);
            scorer.prepare(query.view());
            let lengths =
                query.values.chunks(first.dimension()).map(|token| floats::dot(token, token).sqrt());
            let rest = hits.get(keep - 1).map_or(f32::INFINITY, |worst| {
                first.metric().least_cost_within(worst.cost(), gap, lengths.sum()) - 1e-6 * worst.cost().abs()
            });
            last.locate(&mut hits.iter().map(|hit| hit.row()));
            hits.iter_mut().for_each(|hit| *hit = Hit::new(hit.row(), scorer.cost(hit.row() as usize)));
            hits.sort_unstable();
            hits.truncate(k);
            hits.truncate(if hits.last().is_some_and(|last| last.cost() < rest) { k } else { 0 });
            Ok(())
        };
        job.run(found.iter_mut().enumerate(), || (last.scorer(), Row::default()), prove)?;
        Ok(found)
    }
}

fn best(
    stage: &Encoded,
    queries: &dyn Rows,
    k: usize,
    allowed: &Allowed,
    job: &Job,
) -> Result<Vec<Vec<Hit>>> {
    allowed.scan(stage, Wanted::best(k), |rows, wanted| scan::nearest(rows, queries, wanted, job))
}

/// The most by which the two copies of a row or a token differ.
fn widest_gap(first: &Encoded, last: &Encoded, job: &Job) -> Result<f32> {
    let (size, mut origin) = (first.dimension(), first.buffer());
    first.read(0, &mut origin);
    let tasks = Job::ranges(first.count(), Job::rows_per_task(size));
    let start = || (Row::default(), Row::default(), [0.0; 2]);
    let states = job.run(tasks, start, |(rough, precise, [gap, spread]), task| {
        for row in task {
            first.fetch(row, rough);
            last.fetch(row, precise);
            for (rough, precise) in rough.values.chunks(size).zip(precise.values.chunks(size)) {
                *gap = floats::squared_distance(rough, precise).max(*gap);
                *spread = floats::squared_distance(rough, &origin).max(*spread);
            }
        }
        Ok(())
    })?;
    let [gap, spread] =
        [0, 1].map(|which| states.iter().map(|state| state.2[which]).fold(0.0, f32::max).sqrt());
    Ok(1.05 * gap + SCORING_ERROR * spread)
}
