//! Finding all hits that reach a least score, by ever deeper searches.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use smallvec::smallvec;

use super::Each;
use super::field::FieldSearch;
use crate::plan::Tuned;
use crate::{Hits, Kind, Result};

/// How many hits the first search may ask for.
const FIRST_DEPTHS: RangeInclusive<usize> = 16..=1024;
/// By what factor each later one may ask for more.
const DEEPENING: RangeInclusive<f32> = 2.0..=24.0;
/// Beside this much work of a scan, one more hit costs little.
const WORK_PER_SPARE_HIT: u64 = 8192;
/// Depths are rounded up to powers of this, so that a batch shares few.
const DEPTH_STEP: f32 = 1.3;
/// A walk that stops at the least score is asked for this many times the likely hits, so that it is the last.
const WALK_ROOM: usize = 3;
/// It goes past that score by this share of the hits' spread, since its own costs are rounded.
const WALK_MARGIN: f32 = 0.02;

impl FieldSearch<'_> {
    /// Each query's best `k` that reach the `least` score.
    pub(super) fn within(&self, least: f32, k: usize) -> Result<Each<Hits>> {
        let is_dense = self.field.space.kind() == Some(Kind::Dense);
        let walks = is_dense
            && !self.search.options.exact
            && self.field.main().is_some_and(|main| main.cascade.adapts());
        let mut all: Each<_> = smallvec![Hits::default(); self.count];
        let everyone = (Vec::from_iter(0..self.count as u32), Vec::new());
        let mut open = BTreeMap::from([(k.min(self.first_depth()), everyone)]);
        while let Some((depth, (queries, limits))) = open.pop_first() {
            for (&query, mut ranked) in queries.iter().zip(self.nearest(&queries, depth, &limits)?) {
                let score = |at: usize| self.field.space.score(ranked[at].1.cost());
                if ranked.len() == depth && depth < k && score(depth - 1) >= least {
                    let likely = likely_hits(depth, [score(depth / 4 - 1), score(depth - 1), least]);
                    let (queries, limits) =
                        open.entry(k.min(likely * if walks { WALK_ROOM } else { 1 })).or_default();
                    queries.push(query);
                    limits
                        .extend(walks.then(|| ranked[0].1.cost() + (1.0 + WALK_MARGIN) * (score(0) - least)));
                    continue;
                }
                ranked.truncate(
                    ranked.partition_point(|ranked| self.field.space.score(ranked.1.cost()) >= least),
                );
                self.finish(&mut ranked);
                all[query as usize] = self.search.describe(&ranked);
            }
        }
        Ok(all)
    }

    /// A second exact scan costs far more than a deeper first one. A batch's scan gains by shallow ones, whose cutoffs rule out more.
    fn first_depth(&self) -> usize {
        let is_exact = |main: &&Tuned| self.search.options.exact || main.calibration.is_exact();
        let work = self
            .field
            .main()
            .filter(|main| self.count == 1 && is_exact(main))
            .map_or(0, |main| main.cascade.exact_work());
        ((work / WORK_PER_SPARE_HIT) as usize).clamp(*FIRST_DEPTHS.start(), *FIRST_DEPTHS.end())
    }
}

/// How many hits are likely to reach the `least` score, from the scores at a `quarter` of a `depth` and at its `end`. Scores fall
/// about as the logarithm of the rank does.
fn likely_hits(depth: usize, [quarter, end, least]: [f32; 3]) -> usize {
    let growth = 4f32.powf((end - least) / (quarter - end)).max(*DEEPENING.start()).min(*DEEPENING.end());
    DEPTH_STEP.powf((depth as f32 * growth).log(DEPTH_STEP).ceil()) as usize
}
