//! One query's way through the lists.

use std::sync::Arc;

use anear_vectors::scan::RowScorer;
use anear_vectors::{Result, Rows, Top, Vector};

use super::accumulate::Accumulator;
use super::blocks::{DEFAULT_SKIP, SKIP};
use super::scoring::Scoring;
use super::{BUDGET, Heads, Postings};
use crate::structure::FETCH_OVERHEAD;
use crate::{Outcome, Request, Searcher, Structure, Work};

/// A search that scores its own candidates takes one for this many postings.
const POSTINGS_PER_CANDIDATE: usize = 64;

pub(super) struct PostingsSearcher {
    postings: Arc<Postings>,
    accumulator: Accumulator,
    summary_scorer: Option<Box<dyn RowScorer>>,
    /// Unless the cascade scores the candidates.
    scoring: Option<Scoring>,
    rows: Vec<u32>,
}

impl PostingsSearcher {
    pub fn new(postings: Arc<Postings>) -> Self {
        Self {
            accumulator: Accumulator::new(postings.stored.count()),
            summary_scorer: if let Heads::Blocks(blocks) = &postings.heads {
                Some(blocks.scorer())
            } else {
                None
            },
            scoring: (!postings.estimates()).then(|| Scoring::new(&postings.stored)),
            rows: Vec::new(),
            postings,
        }
    }
}

impl Searcher for PostingsSearcher {
    fn search(&mut self, query: Vector, request: &Request, top: &mut Top) -> Result<Outcome> {
        let Self { postings, accumulator, summary_scorer, scoring, rows } = self;
        let (budget, shortest): (_, &[u32]) =
            (request.reach_for_depth(BUDGET) as usize, bytemuck::cast_slice(&postings.shortest));
        let wanted = ((top.keep() as f32 * request.dilution) as usize).saturating_add(request.hidden.len());
        let mut outcome = Outcome::new(0, true);
        match (&postings.heads, summary_scorer, scoring.as_mut()) {
            (Heads::Blocks(blocks), Some(scorer), Some(scoring)) => {
                scoring.begin(query, request)?;
                let skip = request.knobs.get(SKIP).map_or(DEFAULT_SKIP, |skip| skip as f32);
                outcome.work = blocks.search(query, (budget, skip), &mut **scorer, scoring, top)?;
            }
            (Heads::Runs(lists), _, Some(scoring)) => {
                rows.clear();
                outcome = accumulator.gather(
                    lists,
                    query,
                    budget,
                    wanted.max(budget / POSTINGS_PER_CANDIDATE),
                    |row, _| rows.push(row),
                );
                scoring.begin(query, request)?;
                scoring.score(rows, top)?;
            }
            (Heads::Runs(lists), _, None) => {
                let shortest = &shortest[..shortest.len().min(top.keep() / 2)];
                let is_wanted =
                    |row: &u32| !request.hidden.contains(row) && (*row as usize) < postings.stored.count();
                shortest.iter().copied().filter(is_wanted).for_each(|row| top.offer(row, f32::MIN));
                outcome = accumulator.gather(lists, query, budget, wanted, |row, sum| {
                    if is_wanted(&row) && !shortest.contains(&row) {
                        top.offer(row, -f32::from(sum));
                    }
                });
            }
            (Heads::Blocks(_), ..) => return Ok(Outcome::DECLINED),
        }
        if let Some(scoring) = scoring {
            rows.clear();
            rows.extend(
                scoring.best().iter().flat_map(|hit| postings.neighbours_of(hit.row())).chain(shortest),
            );
            scoring.score(rows, top)?;
            outcome.scored = scoring.count();
            outcome.work += scoring.count() as Work * (postings.stored.bytes_read() as Work + FETCH_OVERHEAD);
        }
        Ok(outcome)
    }
}
