//! Best-first search, and when it stops.

use std::collections::{BinaryHeap, VecDeque};

use anear_kernels::keys::{Filled, KeyBlock, SLOTS, cost_of, key_of};
use anear_vectors::Result;

use super::frontier::Frontier;
use super::visited::Visited;

/// The first hops each move far, so a node chosen before the previous one is expanded would be wasted.
const HOPS_ALONE: usize = 2;
const IN_FLIGHT: usize = 2;
/// Slack beyond this fades as a walk goes on, since a long walk finds ever less per hop. The firm part is
/// what makes a query that is unlike the rows work harder.
const FIRM_SLACK: f32 = 0.1;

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
    pub most_hops: usize,
}

/// The state of one walk. It keeps its memory from one to the next.
#[derive(Default)]
pub(crate) struct Walk {
    frontier: Frontier,
    visited: Visited,
    in_flight: VecDeque<u32>,
    /// The keys of the best costs so far, the worst on top.
    beam: BinaryHeap<i32>,
    stop: Stop,
    /// The cost of a perfect match, from which distances are measured.
    floor: f32,
    limit: i32,
}

impl Walk {
    pub fn begin(&mut self, stop: Stop) {
        self.frontier.clear();
        self.visited.clear();
        self.in_flight.clear();
        self.beam.clear();
        (self.stop, self.floor, self.limit) = (stop, f32::INFINITY, KeyBlock::TAKEN);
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

    /// Counts a node's cost towards stopping. `floor` is the least that a vector of its length can cost.
    #[inline]
    pub fn record(&mut self, cost: f32, floor: f32) {
        let key = key_of(cost);
        if self.beam.len() < self.stop.beam {
            self.beam.push(key);
        } else {
            match self.beam.peek_mut() {
                Some(mut worst) if key < *worst => *worst = key,
                _ => return,
            }
        }
        self.floor = self.floor.min(floor);
    }

    /// Walks until the rule stops it, and returns the number of hops. That is `most_hops` if it gave up.
    pub fn run(&mut self, layout: &mut impl Layout) -> Result<usize> {
        for hops in 0..self.stop.most_hops {
            self.update_limit(hops);
            // Memory is the bottleneck, so the next node loads while this one is scored.
            while self.in_flight.len() < if hops < HOPS_ALONE { 1 } else { IN_FLIGHT } {
                let Some(node) = self.next() else { break };
                layout.prefetch(node);
                self.in_flight.push_back(node);
            }
            let Some(node) = self.in_flight.pop_front() else { return Ok(hops) };
            layout.expand(node, self)?;
        }
        Ok(self.stop.most_hops)
    }

    #[inline]
    fn update_limit(&mut self, hops: usize) {
        let Stop { beam, slack, .. } = self.stop;
        if let Some(&worst) = self.beam.peek().filter(|_| self.beam.len() == beam) {
            let fading = (slack - FIRM_SLACK).max(0.0) / (1.0 + hops as f32 / (2 * beam) as f32).sqrt();
            let worst = cost_of(worst);
            self.limit = key_of(worst + (slack.min(FIRM_SLACK) + fading) * (worst - self.floor));
        }
    }

    #[inline]
    fn next(&mut self) -> Option<u32> {
        std::iter::from_fn(|| self.frontier.pop(self.limit)).find(|&node| self.visited.insert(node))
    }
}
