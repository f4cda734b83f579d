//! Graphs over ever smaller random shares of the nodes, which lead a walk to the right region.
//!
//! Nodes are ranked at random, and each level holds the first so many. Edges lead to ranks.

use anear_vectors::store::{Bytes, Sections};
use anear_vectors::{Result, ensure};

use super::visited::no_such_row;
use super::{Edges, NO_NODE};

const MOST_LEVELS: usize = 32;

#[derive(Clone)]
pub(crate) struct Levels {
    /// The node of each rank.
    nodes: Bytes,
    /// From the lowest level up, `degree` slots for each rank.
    slots: Vec<Bytes>,
    degree: usize,
}

impl Levels {
    pub fn none() -> Self {
        Self { nodes: Bytes::copy_of::<u32>(&[]), slots: Vec::new(), degree: 1 }
    }

    /// Adds a level below the others. `nodes` start with theirs.
    pub(super) fn add(&mut self, nodes: &[u32], edges: &Edges) {
        (self.nodes, self.degree) = (Bytes::copy_of(nodes), edges.degree);
        self.slots.insert(0, Bytes::copy_of(&edges.slots));
    }

    pub fn load(sections: &Sections, degree: usize) -> Result<Self> {
        let count = sections.values::<u32>("count", 1)?[0] as usize;
        ensure!(count <= MOST_LEVELS, Format, "a graph cannot have {count} levels");
        let slots = (0..count)
            .map(|level| sections.records(&level.to_string(), 4 * degree))
            .collect::<Result<_>>()?;
        Ok(Self { nodes: sections.records("nodes", 4)?, slots, degree })
    }

    pub fn save(&self) -> Sections {
        let sections = Sections::default()
            .with("nodes", self.nodes.clone())
            .with_values("count", &[self.count() as u32]);
        (0..)
            .zip(&self.slots)
            .fold(sections, |all, (level, slots): (u32, _)| all.with(&level.to_string(), slots.clone()))
    }

    pub fn count(&self) -> usize {
        self.slots.len()
    }

    /// The ranks at which a descent starts: two, in case one is hidden.
    pub fn top(&self) -> &'static [u32] {
        &[0, 1]
    }

    /// The ranks to which `rank` leads on a `level`.
    pub fn edges(&self, level: usize, rank: u32) -> &[u32] {
        let slots: &[u32] = bytemuck::cast_slice(&self.slots[level]);
        let slots =
            slots.get(rank as usize * self.degree..(rank as usize + 1) * self.degree).unwrap_or_default();
        &slots[..slots.partition_point(|&rank| rank != NO_NODE)]
    }

    pub fn nodes_of(&self, ranks: &[u32], nodes: &mut Vec<u32>) -> Result<()> {
        nodes.clear();
        for &rank in ranks {
            nodes.push(*self.nodes().get(rank as usize).ok_or_else(|| no_such_row(rank))?);
        }
        Ok(())
    }

    /// The node of each rank.
    pub fn nodes(&self) -> &[u32] {
        bytemuck::cast_slice(&self.nodes)
    }

    pub(super) fn renumbered(self, numbers: &[u32]) -> Self {
        let nodes: Vec<u32> = self.nodes().iter().map(|&node| numbers[node as usize]).collect();
        Self { nodes: Bytes::copy_of(&nodes), ..self }
    }
}
