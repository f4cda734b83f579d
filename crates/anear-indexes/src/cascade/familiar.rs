//! Telling a dense query that is unlike those that a search was measured on.

use anear_kernels::floats;
use anear_vectors::{Metric, Rows, Vector};

use super::Cascade;

const CENTRE_ROWS: usize = 64;

/// How unusual a query is, or the most that is usual.
#[derive(Clone, Copy, Debug)]
pub struct Strangeness {
    /// The cost of its best hit, as it can be compared between queries.
    pub remoteness: f32,
    /// Its negated squared distance from the rows' centre, where all of them are nearly as near. Under `ip` it is 0.
    pub centrality: f32,
}

impl Strangeness {
    pub(super) fn exceeds(self, usual: Self) -> bool {
        self.remoteness > usual.remoteness || self.centrality > usual.centrality
    }
}

impl Cascade {
    /// That of a dense `query` whose best hit has this `cost`.
    pub fn strangeness(&self, query: Vector, cost: f32) -> Strangeness {
        let stored = self.structure.stored();
        if stored.metric() == Metric::Ip || self.stages[0].in_memory().is_none() {
            return Strangeness {
                remoteness: cost / query.squared_length().sqrt().max(1e-30),
                centrality: 0.0,
            };
        }
        // No search waits for another, so two may both work it out.
        let centre = self.centre.get().unwrap_or_else(|| {
            let (mut sum, rows) =
                (stored.buffer(), (0..stored.count()).step_by(stored.count().div_ceil(CENTRE_ROWS)));
            rows.clone().for_each(|row| {
                floats::add_scaled(&mut sum, 1.0 / rows.len() as f32, &stored.row(row).values)
            });
            self.centre.get_or_init(|| sum)
        });
        Strangeness { remoteness: cost, centrality: -floats::squared_distance(query.values, centre) }
    }

    /// Whether a hard query works harder by itself.
    pub fn adapts(&self) -> bool {
        self.structure.adapts()
    }
}
