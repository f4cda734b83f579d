//! Searching for the probes, and marking what was found.

use anear_indexes::{Cascade, Found, Scope, Settings};
use anear_vectors::{Chosen, Hit, Job, Row, Rows};

use super::{K, Probes};
use crate::Result;

/// A query's recall and its ceiling: of all its neighbours, and of the nearest.
pub(super) type Marks = [[f64; 2]; 2];

impl Probes {
    /// Searches for the `asked` queries.
    pub(super) fn search(
        &self,
        cascade: &Cascade,
        asked: &[u32],
        settings: &Settings,
        job: &Job,
    ) -> Result<Vec<Found>> {
        let hidden: Vec<_> = asked.iter().filter_map(|&at| self.hidden.get(at as usize)).cloned().collect();
        cascade.search_batch(
            &Chosen { source: &self.queries, rows: asked },
            settings,
            Scope { hidden: &hidden, ..Scope::default() },
            job,
        )
    }

    /// Each query's near rows, at the costs that the last stage of `cascade` gives them, and in that order.
    pub fn near_as_stored(&self, cascade: &Cascade, job: &Job) -> Result<Vec<Vec<Hit>>> {
        let rerank = |(): &mut (), (query, near): (&Row, &Vec<Hit>)| {
            cascade.rerank(query.view(), near.iter().map(|hit| hit.row()), near.len(), true)
        };
        job.map(self.queries.iter().zip(&self.near), || (), rerank)
    }

    /// Marks what was `found` for the `asked` queries by the original `rows`, as it is and had the search also found
    /// the [`near_as_stored`](Self::near_as_stored).
    pub(super) fn marks(
        &self,
        rows: &dyn Rows,
        asked: &[u32],
        found: &[Found],
        stored_near: &[Vec<Hit>],
        job: &Job,
    ) -> Result<Vec<Marks>> {
        job.map(asked.iter().zip(found), Row::default, |values, (&at, found)| {
            let (query, near) = (self.queries.get(at as usize).view(), &self.near[at as usize]);
            let mut true_cost = |hit: &Hit, k: usize| match near.iter().find(|known| known.row() == hit.row())
            {
                Some(known) => known.cost(),
                // Any other row can at best tie with the farthest of the near ones.
                None if near.last().is_some_and(|last| last.cost() > most_cost(near, k)) => f32::INFINITY,
                None => {
                    rows.fetch(hit.row() as usize, values);
                    self.metric.between(query, values.view())
                }
            };
            let unfound = stored_near[at as usize]
                .iter()
                .filter(|near| found.hits.iter().all(|hit| hit.row() != near.row()));
            let mut all: Vec<Hit> = unfound.chain(&found.hits).copied().collect();
            all.sort_unstable();
            Ok([self.k, 1].map(|k| {
                [&found.hits, &all].map(|hits| recall(near, k, hits.iter().map(|hit| true_cost(hit, k))))
            }))
        })
    }

    /// The recall of choosing among each query's near rows by the last stage of `cascade`.
    pub fn ceiling(&self, cascade: &Cascade, job: &Job) -> Result<f64> {
        let of_query = |(stored, near): (Vec<Hit>, &Vec<Hit>)| {
            recall(
                near,
                K,
                stored
                    .iter()
                    .filter_map(|hit| near.iter().find(|known| known.row() == hit.row()))
                    .map(|known| known.cost()),
            )
        };
        let total: f64 = self.near_as_stored(cascade, job)?.into_iter().zip(&self.near).map(of_query).sum();
        Ok(if self.near.is_empty() { 1.0 } else { total / self.count() as f64 })
    }
}

/// The share of the best `k` that hits with these true `costs` match. A tie with the last counts.
pub(super) fn recall(near: &[Hit], k: usize, costs: impl Iterator<Item = f32>) -> f64 {
    let wanted = near.len().min(k);
    if wanted == 0 {
        return 1.0;
    }
    let most = most_cost(near, k);
    costs.take(wanted).filter(|&cost| cost <= most).count() as f64 / wanted as f64
}

/// What a row may cost to be among the best `k` of at least one `near` row.
fn most_cost(near: &[Hit], k: usize) -> f32 {
    let (last, spread) = (near[near.len().min(k) - 1].cost(), near[near.len() - 1].cost() - near[0].cost());
    last + (1e-6 * last.abs()).min(0.01 * spread)
}
