//! Numbering nodes by recursive bisection, so that neighbours lie near each other in memory.
//!
//! Each part is cut in two, and nodes move to the side that holds more of their neighbours.

use anear_vectors::{Job, Result};

use super::Graph;

const ROUNDS: usize = 5;
const LEAST_NODES: usize = 8;
/// Neither side may fall below this many twentieths of a part.
const LEAST_TWENTIETHS: usize = 8;
/// Smaller parts are finished by one thread.
const TASK_NODES: usize = 1 << 14;

/// A job with less memory than this for each edge orders a run of the nodes at a time.
const EDGE_BYTES: usize = 32;

/// Some nodes and the edges among them, which lead to positions in `nodes`.
#[derive(Default)]
struct Part {
    nodes: Vec<u32>,
    ends: Vec<usize>,
    targets: Vec<u32>,
}

/// The row for each new number. Rows that are not nodes come last.
pub(super) fn order(graph: &Graph, job: &Job) -> Result<Vec<u32>> {
    // The nodes come with near ones together, which makes a good first cut.
    let mut positions = vec![0u32; graph.edges.rows()];
    (0..).zip(&graph.nodes).for_each(|(position, &node)| positions[node as usize] = position);
    let fitting =
        job.memory.map_or(usize::MAX, |memory| memory / (EDGE_BYTES * graph.edges.degree)).max(TASK_NODES);
    let mut order = Vec::with_capacity(positions.len());
    for run in Job::ranges(graph.nodes.len(), fitting.min(graph.nodes.len())) {
        let mut whole = Part::default();
        for (at, &node) in graph.nodes[run.clone()].iter().enumerate() {
            job.report_now_and_then(at, 2 * run.len())?;
            let targets = graph
                .edges
                .of(node)
                .iter()
                .map(|&target| positions[target as usize].wrapping_sub(run.start as u32));
            whole.push(node, targets.filter(|&position| (position as usize) < run.len()));
        }
        let mut parts = vec![whole];
        while parts.iter().any(|part| part.nodes.len() > TASK_NODES) {
            parts = job
                .map(parts.into_iter(), || (), |(), part| Ok(part.halves()))?
                .into_iter()
                .flatten()
                .collect();
        }
        order.extend(job.map(parts.into_iter(), || (), |(), part| Ok(part.into_order()))?.concat());
    }
    order.extend(graph.twins.iter().map(|&(_, twin)| twin));
    Ok(order)
}

impl Part {
    fn push(&mut self, node: u32, targets: impl Iterator<Item = u32>) {
        self.nodes.push(node);
        self.targets.extend(targets);
        self.ends.push(self.targets.len());
    }

    fn edges(&self, position: usize) -> &[u32] {
        &self.targets[position.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[position]]
    }

    fn into_order(self) -> Vec<u32> {
        if self.nodes.len() <= LEAST_NODES {
            self.nodes
        } else {
            self.halves().map(Self::into_order).concat()
        }
    }

    fn halves(self) -> [Self; 2] {
        let (sides, mut counts) = (self.cut(), [0, 0]);
        let next_position = |&side: &u8| {
            counts[usize::from(side)] += 1;
            counts[usize::from(side)] - 1
        };
        let (positions, mut halves): (Vec<u32>, [Self; 2]) =
            (sides.iter().map(next_position).collect(), Default::default());
        for (position, (&node, &side)) in self.nodes.iter().zip(&sides).enumerate() {
            let within = self.edges(position).iter().filter(|&&target| sides[target as usize] == side);
            halves[usize::from(side)].push(node, within.map(|&target| positions[target as usize]));
        }
        halves
    }

    /// Each node's side: 0 or 1.
    fn cut(&self) -> Vec<u8> {
        let count = self.nodes.len();
        let mut sides: Vec<u8> = (0..count).map(|position| u8::from(position >= count / 2)).collect();
        let (mut sizes, least) = ([count / 2, count - count / 2], (count * LEAST_TWENTIETHS / 20).max(1));
        for _ in 0..ROUNDS {
            for position in 0..count {
                let (edges, side) = (self.edges(position), usize::from(sides[position]));
                let second: usize = edges.iter().map(|&target| usize::from(sides[target as usize])).sum();
                let (neighbours, other) = ([edges.len() - second, second], 1 - side);
                // A tie goes to the smaller side, which keeps room for the moves that gain.
                if (neighbours[other], sizes[side]) > (neighbours[side], sizes[other] + 1)
                    && sizes[side] > least
                {
                    (sides[position], sizes[side], sizes[other]) =
                        (other as u8, sizes[side] - 1, sizes[other] + 1);
                }
            }
        }
        sides
    }
}
