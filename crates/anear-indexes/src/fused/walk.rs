//! Best-first search by estimates: a node is scored only when its turn comes.

use std::collections::VecDeque;

use anear_kernels::keys::{Filled, KeyBlock, SLOTS};
use anear_vectors::Result;

use super::frontier::Frontier;
use crate::graph::beam::{Beam, Stop};
use crate::graph::visited::Visited;

/// At each of these hops one more node is kept in flight. The first hops each move far, so a node chosen
/// before the previous one is expanded would be wasted.
const WIDENING_HOPS: [usize; 3] = [0, 2, 10];

/// The state of one walk. It keeps its memory from one to the next.
pub(super) struct Walk {
    pub beam: Beam,
    frontier: Frontier,
    visited: Visited,
    in_flight: VecDeque<u32>,
}

impl Walk {
    pub fn new(nodes: usize) -> Self {
        let (beam, frontier, in_flight) = Default::default();
        Self { beam, frontier, visited: Visited::new(nodes), in_flight }
    }

    /// The walk never comes to the `hidden` nodes.
    pub fn begin(&mut self, stop: Stop, hidden: &[u32]) -> Result<()> {
        self.beam.begin(stop);
        self.frontier.clear();
        self.in_flight.clear();
        self.visited.clear();
        self.visited.extend(hidden)
    }

    /// Adds `nodes` to the frontier. `fill` writes their keys and compares them with a limit.
    #[inline(always)]
    pub fn offer(&mut self, nodes: &[u32; SLOTS], fill: impl FnOnce(i32, &mut KeyBlock) -> Filled) {
        self.frontier.add(nodes, self.beam.key_limit(), fill);
    }

    /// The node to expand after so many `hops`, unless the walk is over. Memory is slow, so later nodes are
    /// chosen early, and `prefetch` starts to load them.
    #[inline(always)]
    pub fn next(&mut self, hops: usize, prefetch: impl Fn(u32)) -> Result<Option<u32>> {
        self.beam.hop(hops);
        while self.in_flight.len() < WIDENING_HOPS.iter().filter(|&&from| hops >= from).count() {
            let Some(node) = self.frontier.pop(self.beam.key_limit()) else { break };
            if self.visited.insert(node)? {
                prefetch(node);
                self.in_flight.push_back(node);
            }
        }
        Ok(self.in_flight.pop_front())
    }
}
