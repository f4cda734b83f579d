//! Best-first search that scores a node's neighbours by their own codes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use anear_vectors::{Among, Hit, Result, Top};

use super::beam::{Beam, Stop};
use super::levels::Levels;
use super::visited::Visited;

/// From this hop on, the next node's neighbours load while this one's are scored. The first hops each move
/// far, so a node chosen before the previous one's neighbours are known would be wasted.
const OVERLAPPING_HOPS: usize = 12;

/// How edges are stored.
pub(crate) trait Neighbours {
    /// Starts to load what tells where the edges of `node` are.
    fn locate(&self, _node: u32) {}

    /// Starts to load the edges of `node`.
    fn prefetch(&self, node: u32);

    /// Where the edges of `node` lead. `spare` is room to unpack them in.
    fn of<'a>(&'a self, node: u32, spare: &'a mut Vec<u32>) -> &'a [u32];
}

/// Scores nodes as [`RowScorer::gather`](anear_vectors::scan::RowScorer::gather) does.
pub(crate) trait Gather: FnMut(&[u32], f32, &mut [f32]) {}

impl<F: FnMut(&[u32], f32, &mut [f32])> Gather for F {}

/// The state of one walk. It keeps its memory from one to the next.
pub(crate) struct Walk {
    beam: Beam,
    /// The best nodes, if more are wanted than the beam is wide.
    more: Option<Top>,
    visited: Visited,
    /// How many of the visited nodes were scored. The others are loading.
    scored: usize,
    frontier: BinaryHeap<Reverse<Hit>>,
    expanded: Vec<Hit>,
    costs: Vec<f32>,
    hopeful: Vec<Hit>,
    spare: Vec<u32>,
    floor: f32,
    /// Other nodes are walked through, but not kept.
    among: Option<Arc<dyn Among>>,
    nearest: Option<Hit>,
}

impl Walk {
    pub fn new(nodes: usize) -> Self {
        Self {
            beam: Beam::default(),
            more: None,
            visited: Visited::new(nodes),
            scored: 0,
            frontier: BinaryHeap::new(),
            expanded: Vec::new(),
            costs: Vec::new(),
            hopeful: Vec::new(),
            spare: Vec::new(),
            floor: 0.0,
            among: None,
            nearest: None,
        }
    }

    /// `floor` is the cost of a perfect match. The walk never comes to the `hidden` nodes.
    pub fn begin(
        &mut self,
        stop: Stop,
        floor: f32,
        hidden: &[u32],
        among: Option<&Arc<dyn Among>>,
    ) -> Result<()> {
        (self.among, self.nearest) = (among.cloned(), None);
        self.beam.begin(Stop { keep: stop.width, ..stop });
        self.more = (stop.keep > stop.width).then(|| self.more.take().unwrap_or_else(|| Top::new(1)));
        self.more.iter_mut().for_each(|more| more.reset(stop.keep));
        self.visited.clear();
        self.visited.extend(hidden)?;
        self.frontier.clear();
        self.expanded.clear();
        (self.scored, self.floor) = (self.visited.seen().len(), floor);
        Ok(())
    }

    /// As many of the best nodes as were wanted, in no order.
    pub fn kept(&mut self) -> &[Hit] {
        self.more.as_mut().map_or(self.beam.best(), Top::unsorted)
    }

    /// The nodes in the beam, best first.
    pub fn best(&self) -> &[Hit] {
        self.beam.best()
    }

    /// The nodes whose edges were followed.
    pub fn expanded(&self) -> &[Hit] {
        &self.expanded
    }

    /// The nodes that were scored or hidden.
    pub fn seen(&self) -> &[u32] {
        self.visited.seen()
    }

    /// Scores those of `nodes` that are new.
    pub fn enter(&mut self, nodes: &[u32], gather: &mut impl Gather) -> Result<()> {
        self.visited.extend(nodes)?;
        self.score(self.visited.seen().len(), gather, |_| {});
        Ok(())
    }

    /// Goes down the `levels`, on each from the best node so far to its neighbours until none is better.
    pub fn descend(&mut self, levels: &Levels, gather: &mut impl Gather) -> Result<()> {
        let (mut ranks, mut nodes) = (levels.top(), std::mem::take(&mut self.spare));
        let (mut best, mut remaining) = (None, levels.count());
        while remaining > 0 {
            levels.nodes_of(ranks, &mut nodes)?;
            self.enter(&nodes, gather)?;
            let leader = self.nearest.and_then(|hit| nodes.iter().position(|&node| node == hit.row()));
            let leader = leader.map(|at| ranks[at]).filter(|&rank| Some(rank) != best);
            remaining -= usize::from(leader.is_none());
            best = leader.or(best);
            ranks = best.zip(remaining.checked_sub(1)).map_or(&[], |(rank, level)| levels.edges(level, rank));
        }
        self.spare = nodes;
        Ok(())
    }

    /// Walks until the rule stops it. Returns false if it gave up, having scored `most` nodes.
    pub fn run(&mut self, edges: &impl Neighbours, gather: &mut impl Gather, most: usize) -> Result<bool> {
        self.frontier.peek().inspect(|first| edges.prefetch(first.0.row()));
        while self.beam.allows(self.scored, most) {
            let (hops, loading) = (self.expanded.len(), self.visited.seen().len());
            self.beam.hop(hops);
            let next =
                self.frontier.peek().map(|next| next.0).filter(|next| next.cost() <= self.beam.limit());
            if let Some(next) = next {
                self.frontier.pop();
                self.frontier.peek().inspect(|later| edges.prefetch(later.0.row()));
                self.expanded.push(next);
                self.visited.extend(edges.of(next.row(), &mut self.spare))?;
            } else if self.scored == loading {
                return Ok(true);
            }
            let until = if hops < OVERLAPPING_HOPS { self.visited.seen().len() } else { loading };
            self.score(until, gather, |node| edges.locate(node));
            self.frontier.peek().inspect(|first| edges.prefetch(first.0.row()));
        }
        Ok(false)
    }

    /// For a caller that fetches edges itself: takes the best node whose edges are worth following, to [`enter`](Self::enter) them.
    pub fn next(&mut self) -> Option<u32> {
        self.beam.hop(self.expanded.len());
        let next = self.frontier.peek().map(|next| next.0).filter(|next| self.is_promising(next.cost()))?;
        self.frontier.pop();
        self.expanded.push(next);
        Some(next.row())
    }

    /// Whether the edges of a node at this `cost` are worth following.
    pub fn is_promising(&self, cost: f32) -> bool {
        cost <= self.beam.limit()
    }

    /// See [`Beam::allows`].
    pub fn allows(&self, steps: usize, most: usize) -> bool {
        self.beam.allows(steps, most)
    }

    /// Scores the visited nodes before `until`, and tells `waits` of each that joins the frontier.
    #[inline]
    fn score(&mut self, until: usize, gather: &mut impl Gather, waits: impl Fn(u32)) {
        let nodes = &self.visited.seen()[self.scored..];
        let cutoff = self.more.as_ref().map_or(f32::NEG_INFINITY, Top::cutoff).max(self.beam.cutoff());
        self.costs.resize(until - self.scored, 0.0);
        gather(nodes, cutoff, &mut self.costs);
        self.scored = until;

        let mut hopeful = 0;
        self.hopeful.resize(self.hopeful.len().max(self.costs.len()), Hit::new(0, 0.0));
        for (&node, &cost) in nodes.iter().zip(&self.costs) {
            self.hopeful[hopeful] = Hit::new(node, cost);
            hopeful += usize::from(cost <= cutoff);
        }
        for &hit in &self.hopeful[..hopeful] {
            if hit.cost() < self.beam.limit() {
                waits(hit.row());
                self.frontier.push(Reverse(hit));
            }
            self.nearest = Some(self.nearest.map_or(hit, |nearest| nearest.min(hit)));
            if self.among.as_ref().is_none_or(|among| among.has(hit.row())) {
                self.beam.record(hit, self.floor);
                self.more.iter_mut().for_each(|more| more.offer(hit.row(), hit.cost()));
            }
        }
    }
}
