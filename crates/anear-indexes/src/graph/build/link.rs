//! From near neighbours to edges: prune, add the reverse edges, and prune again.

use anear_vectors::scan::sketch::Sketch;
use anear_vectors::{Hit, Job, Result, Rows};

use super::nearest::{Finder, Scratch};
use crate::graph::prune::Pruner;
use crate::graph::{Edges, NO_NODE, records_of};

const CANDIDATES_PER_EDGE: usize = 2;
/// A hub prunes only the nearest of the nodes that point at it.
const MOST_CANDIDATES_PER_EDGE: usize = 8;
const NODES_PER_TASK: usize = 256;

/// What kind of graph a structure wants.
pub(crate) struct Wiring {
    /// The most edges that a node may have.
    pub degree: usize,
    /// How many of them an inserted node chooses itself. Each level has this many times the nodes of the next.
    pub per_node: usize,
    /// The passes of pruning. Later ones fill the slots that earlier ones left, with ever less distinct edges.
    pub tolerances: Vec<f32>,
    pub has_levels: bool,
}

/// The squared distance to the tenth of a node's `near` rows, which come nearest first.
pub(super) fn spacing(near: &[Hit]) -> f32 {
    near.get(9).or(near.last()).map_or(f32::INFINITY, |hit| hit.cost())
}

/// Each row's edges to its near neighbours, with their lengths.
pub(super) struct Forward {
    pub edges: Vec<Hit>,
    degree: usize,
    pub spacings: Vec<f32>,
}

impl Forward {
    pub fn none(rows: usize, degree: usize) -> Self {
        Self {
            edges: vec![Hit::new(NO_NODE, 0.0); rows * degree],
            degree,
            spacings: vec![f32::INFINITY; rows],
        }
    }

    pub fn prefetch(&self, node: u32) {
        anear_kernels::prefetch(&self.edges[node as usize * self.degree..][..self.degree]);
    }

    pub fn rows(&self) -> usize {
        self.spacings.len()
    }

    /// The squared distance from `node` to its tenth neighbour.
    pub fn spacing(&self, node: u32) -> f32 {
        self.spacings[node as usize]
    }

    pub fn of(&self, node: u32) -> impl Iterator<Item = Hit> {
        self.edges[node as usize * self.degree..][..self.degree]
            .iter()
            .copied()
            .take_while(|hit| hit.row() != NO_NODE)
    }
}

pub(super) fn to_nearest(
    sketch: &Sketch,
    finder: Finder,
    nodes: &[u32],
    &Wiring { degree, ref tolerances, .. }: &Wiring,
    job: &Job,
) -> Result<Forward> {
    let candidates = CANDIDATES_PER_EDGE * degree;
    let (mut forward, block) = (Forward::none(sketch.count(), degree), finder.block_rows(nodes.len()));
    let mut lists = records_of(&mut forward.edges, degree, nodes);
    let start = || (Scratch::default(), Pruner::new(sketch));
    let tasks = nodes.chunks(block).zip(lists.chunks_mut(block));
    let found = job.map(tasks, start, |(scratch, pruner), (nodes, lists)| {
        let mut spacings = Vec::with_capacity(nodes.len());
        finder.for_each(nodes, candidates, scratch, |at, near| {
            let kept = pruner.prune(near, degree, tolerances);
            lists[at].1[..kept.len()].copy_from_slice(kept);
            spacings.push(spacing(near));
        });
        Ok(spacings)
    })?;
    nodes
        .iter()
        .zip(found.into_iter().flatten())
        .for_each(|(&node, spacing)| forward.spacings[node as usize] = spacing);
    Ok(forward)
}

/// Prunes each node's forward edges together with those that point at it.
pub(super) fn both_ways(
    sketch: &Sketch,
    forward: &Forward,
    nodes: &[u32],
    tolerances: &[f32],
    job: &Job,
) -> Result<Edges> {
    let (backward, degree) = (Backward::of(forward, job)?, forward.degree);
    let mut edges = Edges::none(sketch.count(), degree);
    let mut lists = records_of(&mut edges.slots, degree, nodes);
    job.run(
        lists.chunks_mut(NODES_PER_TASK),
        || (Pruner::new(sketch), Vec::new()),
        |(pruner, near), lists| {
            for (node, list) in lists {
                near.clear();
                near.extend(forward.of(*node));
                near.extend_from_slice(backward.to(*node));
                near.sort_unstable();
                near.dedup();
                near.truncate(MOST_CANDIDATES_PER_EDGE * degree);
                list.iter_mut()
                    .zip(pruner.prune(near, degree, tolerances))
                    .for_each(|(slot, hit)| *slot = hit.row());
            }
            Ok(())
        },
    )?;
    Ok(edges)
}

/// The forward edges, sorted by where they lead. Each thread sorts those into one range of rows.
struct Backward {
    ranges: Vec<(Vec<usize>, Vec<Hit>)>,
    range_rows: usize,
}

impl Backward {
    fn of(forward: &Forward, job: &Job) -> Result<Self> {
        let range_rows = forward.rows().div_ceil(job.threads_for(forward.rows() / NODES_PER_TASK));
        let ranges = job.map(
            Job::ranges(forward.rows(), range_rows),
            || (),
            |(), range| {
                let into_range = || {
                    let all = (0..forward.rows() as u32)
                        .flat_map(|node| forward.of(node).map(move |hit| (node, hit)));
                    let place = |(node, hit): (u32, Hit)| {
                        ((hit.row() as usize).wrapping_sub(range.start), Hit::new(node, hit.cost()))
                    };
                    // All other edges go to one spare place, which saves a branch that cannot be predicted.
                    all.map(place).map(|(at, hit)| (at.min(range.len()), hit))
                };
                let mut starts = vec![0; range.len() + 3];
                into_range().for_each(|(at, _)| starts[at + 2] += 1);
                (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
                let mut edges = vec![Hit::new(0, 0.0); starts[range.len() + 1] + 1];
                into_range().for_each(|(at, hit)| {
                    edges[starts[at + 1]] = hit;
                    starts[at + 1] += usize::from(at < range.len());
                });
                Ok((starts, edges))
            },
        )?;
        Ok(Self { ranges, range_rows })
    }

    fn to(&self, node: u32) -> &[Hit] {
        let ((starts, edges), at) =
            (&self.ranges[node as usize / self.range_rows], node as usize % self.range_rows);
        &edges[starts[at]..starts[at + 1]]
    }
}
