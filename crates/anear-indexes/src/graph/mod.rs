//! What all graphs share: finding edges, pruning them, storing them, and walking them.

pub(crate) mod beam;
mod bisect;
pub(crate) mod build;
mod health;
pub(crate) mod levels;
pub(crate) mod links;
pub(crate) mod options;
mod prune;
pub(crate) mod twins;
pub(crate) mod visited;
pub(crate) mod walk;

use anear_kernels::prefetch;
use anear_vectors::{Job, Result, ensure};

use self::levels::Levels;
use self::options::GraphOptions;
use self::walk::Neighbours;

/// Every query scores every entry, which stops paying beyond this many.
pub(crate) const MOST_ENTRIES: usize = 8192;
/// Fills the unused end of a node's edge list.
const NO_NODE: u32 = u32::MAX;

/// Edges between rows, before a layout stores them. Every node can be reached from the entries.
pub(crate) struct Graph {
    pub edges: Edges,
    /// Where walks start, besides where the levels lead.
    pub entries: Vec<u32>,
    pub levels: Levels,
    /// The rows that are nodes, near ones together, so that work in this order stays in the cache.
    pub nodes: Vec<u32>,
    /// Each other row, after the node that stands for it.
    pub twins: Vec<(u32, u32)>,
}

impl Graph {
    /// A graph that a layout has given back, which may come from a file. `order` has the row at each place.
    pub fn restored(
        edges: Edges,
        entries: Vec<u32>,
        levels: Levels,
        twins: Vec<(u32, u32)>,
        order: &[u32],
    ) -> Result<Self> {
        let mut is_node = vec![true; order.len()];
        let are_distinct =
            twins.iter().all(|&(_, twin)| is_node.get_mut(twin as usize).is_some_and(std::mem::take));
        let nodes: Vec<u32> = (0..order.len() as u32).filter(|&row| is_node[row as usize]).collect();
        let targets = nodes.iter().flat_map(|&node| edges.of(node));
        let mut named =
            targets.chain(&entries).chain(levels.nodes()).chain(twins.iter().map(|(node, _)| node));
        let is_whole = are_distinct
            && !entries.is_empty()
            && named.all(|&node| is_node.get(node as usize) == Some(&true));
        ensure!(is_whole, Format, "the graph names a node that does not exist");
        Ok(Self { edges, entries, levels, nodes, twins }.renumbered(order))
    }

    /// The graph as `options` order it. If that is not the rows' own order, also the row at each place.
    pub fn ordered(self, options: &GraphOptions, job: &Job) -> Result<(Self, Option<Vec<u32>>)> {
        if !options.bisects() {
            return Ok((self, None));
        }
        let (order, mut places) = (bisect::order(&self, &job.step("ordering"))?, vec![0; self.edges.rows()]);
        (0..).zip(&order).for_each(|(place, &row)| places[row as usize] = place);
        let mut graph = self.renumbered(&places);
        graph.nodes.sort_unstable();
        Ok((graph, Some(order)))
    }

    fn renumbered(self, numbers: &[u32]) -> Self {
        let (new, mut edges) = (|row: &u32| numbers[*row as usize], self.edges);
        edges.renumber(numbers);
        Self {
            edges,
            entries: self.entries.iter().map(new).collect(),
            levels: self.levels.renumbered(numbers),
            nodes: self.nodes.iter().map(new).collect(),
            twins: self.twins.iter().map(|(node, twin)| (new(node), new(twin))).collect(),
        }
    }
}

/// The same number of slots for each row, its most useful edge first.
pub(crate) struct Edges {
    pub slots: Vec<u32>,
    pub degree: usize,
}

impl Edges {
    pub fn none(rows: usize, degree: usize) -> Self {
        Self { slots: vec![NO_NODE; rows * degree], degree }
    }

    /// Gives each row its new number in place, since there may be no memory for a copy.
    fn renumber(&mut self, numbers: &[u32]) {
        self.slots
            .iter_mut()
            .for_each(|target| *target = numbers.get(*target as usize).copied().unwrap_or(NO_NODE));
        let (mut is_placed, mut carried) = (vec![false; numbers.len()], Vec::new());
        for mut row in 0..numbers.len() {
            carried.clear();
            carried.extend_from_slice(self.slots(row as u32));
            while !std::mem::replace(&mut is_placed[row], true) {
                row = numbers[row] as usize;
                prefetch(self.slots(numbers[row]));
                carried.swap_with_slice(&mut self.slots[row * self.degree..][..self.degree]);
            }
        }
    }

    fn rows(&self) -> usize {
        self.slots.len() / self.degree
    }

    #[inline]
    fn slots(&self, node: u32) -> &[u32] {
        &self.slots[node as usize * self.degree..][..self.degree]
    }

    /// Where the edges of `node` lead.
    #[inline]
    pub fn of(&self, node: u32) -> &[u32] {
        let slots = self.slots(node);
        if slots.last() == Some(&NO_NODE) {
            &slots[..slots.partition_point(|&target| target != NO_NODE)]
        } else {
            slots
        }
    }
}

impl Neighbours for Edges {
    #[inline]
    fn prefetch(&self, node: u32) {
        prefetch(self.slots(node));
    }

    #[inline]
    fn of<'a>(&'a self, node: u32, _: &'a mut Vec<u32>) -> &'a [u32] {
        self.of(node)
    }
}

/// The records of `size` items that belong to `nodes`, in their order, for threads to fill.
pub(crate) fn records_of<'a, T>(records: &'a mut [T], size: usize, nodes: &[u32]) -> Vec<(u32, &'a mut [T])> {
    let mut all: Vec<&mut [T]> = records.chunks_mut(size).collect();
    nodes.iter().map(|&node| (node, std::mem::take(&mut all[node as usize]))).collect()
}
