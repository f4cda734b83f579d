//! The best nodes that a walk has scored, and the rule by which it stops.

use anear_kernels::keys::key_of;
use anear_vectors::{Hit, Knob, Values};

use crate::{CALIBRATED_K, Dial, Request};

const SLACK: Knob = Knob { name: "slack", values: Values::From(-1.0) };
pub(crate) const EF: Knob = Knob { name: "ef", values: Values::Count };
pub(crate) const DIAL: Dial = Dial { knob: SLACK, least: -0.2, least_default: 0.0, step: 0.06, ample: 0.1 };

/// Slack is calibrated for ten neighbours, and a walk for fewer would stop too early.
const LEAST_WIDTH: usize = CALIBRATED_K;
/// Where no node is within the cutoff, a beam this many times narrower, and at most so wide, still finds the way to those that are.
const SCOUTED: usize = 4;
const MOST_SCOUTS: usize = 32;
/// Slack beyond this fades as a walk goes on, since a long walk finds ever less per hop. The firm part is
/// what makes a query that is unlike the rows work harder.
const FIRM_SLACK: f32 = 0.1;
/// A walk whose best have long stayed the same is likely done. It loses this much slack for each e-fold of that time, down to the least.
const IDLE_LOSS: f32 = 0.025;
const LEAST_IDLE_SLACK: f32 = 0.05;
const MOST_SWEPT: usize = 20;
const HOPS_PER_FADING: usize = 8;

/// A walk ends when no node is within `slack` of the `width`-th best, as a share of that one's distance.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stop {
    pub width: usize,
    pub slack: f32,
    /// How many of the best nodes to keep: at least `width`.
    pub keep: usize,
    /// Hits that cost more are of no use, so the beam need not be filled with such.
    pub cutoff: f32,
}

impl Stop {
    /// For a search that keeps `keep` hits. An `ef` without a `slack` is a plain beam search.
    pub fn of(request: &Request, keep: usize) -> Self {
        let ef = request.knobs.get(EF).map(|ef| ef as usize);
        let slack = if ef.is_some() && request.knobs.get(SLACK).is_none() { 0.0 } else { request.reach };
        let width = request.k.max(ef.unwrap_or(LEAST_WIDTH));
        Self { width, slack, keep: width.max(keep), cutoff: request.cutoff }
    }
}

#[derive(Default)]
pub(crate) struct Beam {
    best: Vec<Hit>,
    stop: Stop,
    slack: f32,
    /// The cost of a perfect match, from which distances are measured.
    floor: f32,
    limit: f32,
    /// The cost of the `width`-th best when slack last faded, and the hop since which it has been that.
    settled: (f32, usize),
}

impl Beam {
    pub fn begin(&mut self, stop: Stop) {
        self.best.clear();
        self.settled = (f32::INFINITY, 0);
        (self.stop, self.slack, self.floor, self.limit) = (stop, stop.slack, f32::INFINITY, f32::INFINITY);
    }

    /// Best first.
    pub fn best(&self) -> &[Hit] {
        &self.best
    }

    /// Only nodes that cost less than this are worth expanding.
    #[inline]
    pub fn limit(&self) -> f32 {
        self.limit
    }

    /// The [`limit`](Self::limit) as a key.
    #[inline]
    pub fn key_limit(&self) -> i32 {
        key_of(self.limit)
    }

    /// A node that costs more than this is worth neither expanding nor keeping.
    #[inline]
    pub fn cutoff(&self) -> f32 {
        self.best.get(self.stop.keep - 1).map_or(f32::INFINITY, |worst| worst.cost().max(self.limit))
    }

    /// Notes a node's cost. `floor` is the least that a vector of its length can cost.
    #[inline(always)]
    pub fn record(&mut self, hit: Hit, floor: f32) {
        if self.best.len() < self.stop.keep || self.best.last().is_some_and(|worst| hit < *worst) {
            self.insert(hit, floor);
        }
    }

    fn insert(&mut self, hit: Hit, floor: f32) {
        if self.best.len() < self.stop.keep {
            self.best.push(hit);
        }
        if let [better @ .., last] = &mut self.best[..]
            && better.len() < MOST_SWEPT
        {
            // Where the hit belongs cannot be predicted, and this takes no branch on it.
            *last = better
                .iter_mut()
                .fold(hit, |carried, kept| std::mem::replace(kept, carried.min(*kept)).max(carried));
        } else {
            self.best.pop();
            self.best.insert(self.best.partition_point(|better| *better < hit), hit);
        }
        self.floor = self.floor.min(floor);
        self.update_limit();
    }

    /// Whether a walk should go on, having taken so many `steps` of the `most` that it may. One that admits too few
    /// nodes to fill the beam in time has come to the wrong region.
    #[inline]
    pub fn allows(&self, steps: usize, most: usize) -> bool {
        let (kept, width) = (self.best.len(), self.stop.width);
        steps < most && (kept >= width || steps / (kept + 1) <= most / width.saturating_add(1))
    }

    /// To be called before each hop, with the number of those before it.
    #[inline]
    pub fn hop(&mut self, hops: usize) {
        if hops.is_multiple_of(HOPS_PER_FADING) {
            self.fade(hops);
        }
    }

    fn fade(&mut self, hops: usize) {
        let Stop { width, slack, .. } = self.stop;
        let last = self.best.get(width - 1).map(|last| last.cost());
        if last != Some(self.settled.0) {
            self.settled = (last.unwrap_or(f32::INFINITY), hops);
        }
        let fading = (1.0 + hops as f32 / (2.0 * width as f32)).sqrt();
        let faded = slack.min(FIRM_SLACK) + (slack - FIRM_SLACK).max(0.0) / fading;
        let idle = (hops - self.settled.1) as f32 / width as f32;
        self.slack = (faded - IDLE_LOSS * idle.ln_1p()).max(faded.min(LEAST_IDLE_SLACK));
        self.update_limit();
    }

    #[inline]
    fn update_limit(&mut self) {
        if let Some(last) = self.best.get(self.stop.width - 1) {
            self.limit = self.beyond(last.cost());
        }
        if self.stop.cutoff < f32::INFINITY {
            self.narrow();
        }
    }

    #[inline(never)]
    fn narrow(&mut self) {
        if let Some(scout) = self.best.get(((self.stop.width - 1) / SCOUTED).min(MOST_SCOUTS - 1)) {
            let last = self.best.get(self.stop.width - 1).map_or(f32::INFINITY, |last| last.cost());
            self.limit = self.beyond(scout.cost().max(self.stop.cutoff).min(last));
        }
    }

    #[inline]
    fn beyond(&self, cost: f32) -> f32 {
        cost + self.slack * (cost - self.floor).abs()
    }
}
