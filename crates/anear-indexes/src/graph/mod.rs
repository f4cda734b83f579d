//! What all graphs share: finding edges, pruning them, and walking them.

pub(crate) mod build;
mod frontier;
mod prune;
pub(crate) mod twins;
mod visited;
pub(crate) mod walk;

use twins::Twins;

/// Every query scores every entry, which stops paying beyond this many.
pub(crate) const MOST_ENTRIES: usize = 8192;
/// Fills the unused end of a node's edge list.
const NO_NODE: u32 = u32::MAX;

/// Edges between rows, before a layout stores them. Every node can be reached from the entries.
pub(crate) struct Graph {
    pub edges: Edges,
    /// Where walks start.
    pub entries: Vec<u32>,
    /// The rows that are nodes, near ones together, so that work in this order stays in the cache.
    pub nodes: Vec<u32>,
    /// The squared distance from each node to its tenth neighbour.
    pub spacings: Vec<f32>,
    /// The rows that are not nodes, each under the node that stands for it.
    pub twins: Twins,
}

/// The same number of slots for each row, its most useful edge first.
pub(crate) struct Edges {
    slots: Vec<u32>,
    degree: usize,
}

impl Edges {
    fn none(rows: usize, degree: usize) -> Self {
        Self { slots: vec![NO_NODE; rows * degree], degree }
    }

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

/// The records of `size` items that belong to `nodes`, in their order, for threads to fill.
pub(crate) fn records_of<'a, T>(records: &'a mut [T], size: usize, nodes: &[u32]) -> Vec<(u32, &'a mut [T])> {
    let mut all: Vec<&mut [T]> = records.chunks_mut(size).collect();
    nodes.iter().map(|&node| (node, std::mem::take(&mut all[node as usize]))).collect()
}
