//! Best-first search, and when it stops.

use std::collections::VecDeque;

use anear_kernels::keys::{Filled, KeyBlock, SLOTS, key_of};
use anear_vectors::{Hit, Result};

use super::frontier::Frontier;
use super::visited::Visited;

/// At each of these hops one more node is kept in flight. The first hops each move far, so a node chosen
/// before the previous one is expanded would be wasted.
const WIDENING_HOPS: [usize; 3] = [0, 2, 10];
/// Slack beyond this fades as a walk goes on, since a long walk finds ever less per hop. The firm part is
/// what makes a query that is unlike the rows work harder.
const FIRM_SLACK: f32 = 0.1;
const HOPS_PER_FADING: usize = 16;

/// How a graph is stored, as one query sees it.
pub(crate) trait Layout {
    /// Starts to load what [`expand`](Self::expand) will read.
    fn prefetch(&self, node: u32);

    /// Tells `walk` of the costs that `node` reveals, and of its neighbours.
    fn expand(&mut self, node: u32, walk: &mut Walk) -> Result<()>;
}

/// A walk ends when no node is within `slack` of the `beam`-th best, as a share of that one's distance.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stop {
    pub beam: usize,
    pub slack: f32,
    /// How many of the best nodes to keep: at least `beam`.
    pub keep: usize,
    pub most_hops: usize,
}

/// The state of one walk. It keeps its memory from one to the next.
#[derive(Default)]
pub(crate) struct Walk {
    frontier: Frontier,
    visited: Visited,
    in_flight: VecDeque<u32>,
    best: Vec<Hit>,
    stop: Stop,
    slack: f32,
    /// The cost of a perfect match, from which distances are measured.
    floor: f32,
    limit: i32,
}

impl Walk {
    pub fn begin(&mut self, stop: Stop) {
        self.frontier.clear();
        self.visited.clear();
        self.in_flight.clear();
        self.best.clear();
        (self.stop, self.slack, self.floor, self.limit) = (stop, stop.slack, f32::INFINITY, KeyBlock::TAKEN);
    }

    /// Marks `node` as visited, and returns whether it was new.
    #[inline]
    pub fn visit(&mut self, node: u32) -> bool {
        self.visited.insert(node)
    }

    /// Adds `nodes` to the frontier. `fill` writes their keys and compares them with a limit.
    #[inline]
    pub fn offer(&mut self, nodes: &[u32; SLOTS], fill: impl FnOnce(i32, &mut KeyBlock) -> Filled) {
        self.frontier.add(nodes, self.limit, fill);
    }

    /// The best nodes that were scored, best first.
    pub fn best(&self) -> &[Hit] {
        &self.best
    }

    /// Walks until the rule stops it, and returns the number of hops. That is `most_hops` if it gave up.
    pub fn run(&mut self, layout: &mut impl Layout) -> Result<usize> {
        for hops in 0..self.stop.most_hops {
            if hops % HOPS_PER_FADING == 0 {
                self.fade(hops);
            }
            // Memory is slow, so the next node loads while this one is scored.
            while self.in_flight.len() < WIDENING_HOPS.iter().filter(|&&from| hops >= from).count() {
                let Some(node) = self.next() else { break };
                layout.prefetch(node);
                self.in_flight.push_back(node);
            }
            let Some(node) = self.in_flight.pop_front() else { return Ok(hops) };
            layout.expand(node, self)?;
        }
        Ok(self.stop.most_hops)
    }

    /// Notes a node's cost. `floor` is the least that a vector of its length can cost.
    #[inline]
    pub fn record(&mut self, hit: Hit, floor: f32) {
        if self.best.len() == self.stop.keep && self.best.pop_if(|worst| hit < *worst).is_none() {
            return;
        }
        self.best.insert(self.best.partition_point(|better| *better < hit), hit);
        self.floor = self.floor.min(floor);
        self.update_limit();
    }

    fn fade(&mut self, hops: usize) {
        let Stop { beam, slack, .. } = self.stop;
        self.slack = slack.min(FIRM_SLACK)
            + (slack - FIRM_SLACK).max(0.0) / (1.0 + hops as f32 / (2 * beam) as f32).sqrt();
        self.update_limit();
    }

    #[inline]
    fn update_limit(&mut self) {
        if let Some(last) = self.best.get(self.stop.beam - 1) {
            self.limit = key_of(last.cost() + self.slack * (last.cost() - self.floor));
        }
    }

    #[inline]
    fn next(&mut self) -> Option<u32> {
        std::iter::from_fn(|| self.frontier.pop(self.limit)).find(|&node| self.visited.insert(node))
    }
}
