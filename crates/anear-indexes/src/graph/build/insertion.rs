//! Construction by insertion: each node searches the graph so far, and links both ways with what it finds.
//!
//! Nodes come in random order and in batches. A batch searches a graph that stands still, and then each
//! node that gained edges is pruned once, so there are no locks and any thread count gives the same graph.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use anear_vectors::{Hit, Job, Result};
use rand::seq::SliceRandom;

use super::link::{Forward, Wiring, spacing};
use crate::graph::beam::Stop;
use crate::graph::levels::Levels;
use crate::graph::prune::{Distances, Pruner};
use crate::graph::walk::Walk;
use crate::graph::{Edges, NO_NODE};

/// A batch is a 200th of the nodes so far, or this many as long as that is at most a twentieth.
const USUAL_BATCH: usize = 512;
const NODES_PER_TASK: usize = 16;
const TARGETS_PER_TASK: usize = 256;

/// A graph that nodes are inserted into.
pub(super) struct Growing<'a, F> {
    /// Makes one thread's way to compare rows.
    distances: F,
    wiring: &'a Wiring,
    beam: usize,
    /// The nodes in the order of their insertion.
    ranked: Vec<u32>,
    /// The edges twice: with their lengths for pruning, and in half the bytes for searches.
    pub forward: Forward,
    pub edges: Edges,
    pub levels: Levels,
    idle: Mutex<Vec<Walk>>,
}

impl<'a, D: Distances + Send, F: Fn() -> D + Sync> Growing<'a, F> {
    /// Inserts `nodes`, which are among so many `rows`. Without a `ground`, it stops once the levels are made.
    pub fn grow(
        distances: F,
        (nodes, rows): (&[u32], usize),
        wiring: &'a Wiring,
        beam: usize,
        ground: bool,
        job: &Job,
    ) -> Result<Self> {
        let mut ranked = nodes.to_vec();
        ranked.shuffle(&mut job.random("insertion"));
        let (forward, edges) = (Forward::none(rows, wiring.degree), Edges::none(rows, wiring.degree));
        let mut graph = Self {
            distances,
            wiring,
            beam,
            ranked,
            forward,
            edges,
            levels: Levels::none(),
            idle: Mutex::default(),
        };

        let smaller = |size: &usize| Some(size / wiring.per_node).filter(|&size| size > 1);
        let sizes: Vec<usize> =
            std::iter::successors(Some(nodes.len()), smaller).skip(usize::from(!ground)).collect();
        let mut done = 1;
        for &size in sizes.iter().rev() {
            while done < size {
                let end = size.min(done + (done / 200).max(USUAL_BATCH).min(done / 20).max(1));
                graph.insert(done..end, &job.part(done..end, sizes[0]))?;
                done = end;
            }
            // The graph of the first so many nodes is a level as it stands.
            if size < nodes.len() {
                graph.add_level(size, &job.part(size..size, sizes[0]))?;
            }
        }
        Ok(graph)
    }

    /// The node that every search can start from.
    pub fn first(&self) -> u32 {
        self.ranked[0]
    }

    fn insert(&mut self, ranks: Range<usize>, job: &Job) -> Result<()> {
        let found = self.search(&self.ranked[ranks], job)?;
        let mut backward = Vec::new();
        for (node, edges, spacing) in found {
            self.set(node, &edges);
            self.forward.spacings[node as usize] = spacing;
            for edge in edges {
                // An early node's neighbours were far when it came.
                let theirs = &mut self.forward.spacings[edge.row() as usize];
                *theirs = theirs.min(spacing.max(edge.cost()));
                backward.push((edge.row(), Hit::new(node, edge.cost())));
            }
        }
        backward.sort_unstable();
        let targets: Vec<_> = backward.chunk_by(|a, b| a.0 == b.0).collect();
        let (&Wiring { degree, ref tolerances, .. }, forward) = (self.wiring, &self.forward);
        let start = || (Pruner::new((self.distances)()), Vec::new());
        let lists =
            job.part(1..1, 1).map(targets.chunks(TARGETS_PER_TASK), start, |(pruner, near), targets| {
                let mut lists = Vec::with_capacity(targets.len() * degree);
                for (at, edges) in targets.iter().enumerate() {
                    targets.get(at + 2).inspect(|later| forward.prefetch(later[0].0));
                    near.clear();
                    near.extend(forward.of(edges[0].0).chain(edges.iter().map(|edge| edge.1)));
                    near.sort_unstable();
                    lists.extend_from_slice(if near.len() > degree {
                        pruner.prune(near, degree, tolerances)
                    } else {
                        near
                    });
                    lists.resize((at + 1) * degree, Hit::new(NO_NODE, 0.0));
                }
                Ok(lists)
            })?;
        let lists = lists.iter().flat_map(|lists| lists.chunks(degree));
        targets.iter().zip(lists).for_each(|(edges, list)| self.set(edges[0].0, list));
        Ok(())
    }

    /// Each of `nodes` with its edges and its spacing.
    fn search(&self, nodes: &[u32], job: &Job) -> Result<Vec<(u32, Vec<Hit>, f32)>> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let stop = Stop { width: self.beam, slack: 0.0, keep: self.beam, cutoff: f32::INFINITY };
        let start = || {
            (idle().pop().unwrap_or_else(|| Walk::new(self.edges.rows())), Pruner::new((self.distances)()))
        };
        let mut found: Vec<_> = nodes.iter().map(|&node| (node, Vec::new(), 0.0)).collect();
        let states = job.run(found.chunks_mut(NODES_PER_TASK), start, |(walk, pruner), found| {
            for (node, edges, apart) in found {
                let mut gather =
                    |others: &[u32], _, distances: &mut [f32]| pruner.space.measure(*node, others, distances);
                walk.begin(stop, 0.0, &[], None)?;
                walk.descend(&self.levels, &mut gather)?;
                walk.enter(&[self.first()], &mut gather)?;
                walk.run(&self.edges, &mut gather, usize::MAX)?;
                *edges = pruner.prune(walk.best(), self.wiring.per_node, &self.wiring.tolerances).to_vec();
                *apart = spacing(walk.best());
            }
            Ok(())
        })?;
        idle().extend(states.into_iter().map(|(walk, _)| walk));
        Ok(found)
    }

    fn set(&mut self, node: u32, edges: &[Hit]) {
        let slots = node as usize * self.wiring.degree..node as usize * self.wiring.degree + edges.len();
        self.forward.edges[slots.clone()].copy_from_slice(edges);
        self.edges.slots[slots].iter_mut().zip(edges).for_each(|(slot, edge)| *slot = edge.row());
    }

    /// Makes a level of the first so many nodes.
    pub fn add_level(&mut self, size: usize, job: &Job) -> Result<()> {
        let (nodes, degree, mut ranks) =
            (&self.ranked[..size], self.wiring.per_node, vec![0; self.edges.rows()]);
        (0..).zip(nodes).for_each(|(rank, &node)| ranks[node as usize] = rank);
        let mut level = Edges::none(size, degree);
        let tasks = level.slots.chunks_mut(TARGETS_PER_TASK * degree).zip(nodes.chunks(TARGETS_PER_TASK));
        job.run(
            tasks,
            || Pruner::new((self.distances)()),
            |pruner, (lists, nodes)| {
                for (list, &node) in lists.chunks_mut(degree).zip(nodes) {
                    let mut near: Vec<Hit> = self.forward.of(node).collect();
                    near.sort_unstable();
                    let kept = pruner.prune(&near, degree, &[1.0]);
                    list.iter_mut().zip(kept).for_each(|(slot, edge)| *slot = ranks[edge.row() as usize]);
                }
                Ok(())
            },
        )?;
        self.levels.add(nodes, &level);
        Ok(())
    }
}
