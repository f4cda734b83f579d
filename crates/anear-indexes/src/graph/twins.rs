//! Rows so alike that one node stands for them all.
//!
//! A crowd of duplicates would fill each other's edge lists and trap every walk that came near. So the
//! graph holds one of them, and a search that finds it scores the others.

use anear_kernels::floats;
use anear_vectors::encode::Encoded;
use anear_vectors::scan::RowScorer;
use anear_vectors::store::{Bytes, Sections};
use anear_vectors::{Result, Rows, Top};
use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Group {
    node: u32,
    /// Where the node's twins lie in the list of all.
    start: u32,
    end: u32,
    /// No twin is farther than this from the node.
    radius: f32,
}

/// For some nodes, the rows that they stand for.
#[derive(Clone)]
pub(crate) struct Twins {
    /// Sorted by node.
    groups: Bytes,
    rows: Bytes,
}

impl Twins {
    /// From `(node, twin)` pairs. Distances are those between the rows as `stored`.
    pub fn new(mut pairs: Vec<(u32, u32)>, stored: &Encoded) -> Self {
        pairs.sort_unstable();
        let (mut centre, mut values, mut end) = (stored.buffer(), stored.buffer(), 0);
        let describe = |pairs: &[(u32, u32)]| {
            let (node, start) = (pairs[0].0, end);
            end += pairs.len() as u32;
            stored.read(node as usize, &mut centre);
            let distances = pairs.iter().map(|&(_, twin)| {
                stored.read(twin as usize, &mut values);
                floats::squared_distance(&centre, &values).sqrt()
            });
            Group { node, start, end, radius: distances.fold(0.0, f32::max) }
        };
        let groups: Vec<Group> = pairs.chunk_by(|a, b| a.0 == b.0).map(describe).collect();
        let rows: Vec<u32> = pairs.iter().map(|pair| pair.1).collect();
        Self { groups: Bytes::copy_of(&groups), rows: Bytes::copy_of(&rows) }
    }

    pub fn load(sections: &Sections) -> Result<Self> {
        Ok(Self {
            groups: sections.records("groups", size_of::<Group>())?,
            rows: sections.records("rows", 4)?,
        })
    }

    pub fn save(&self) -> Sections {
        Sections::default().with("groups", self.groups.clone()).with("rows", self.rows.clone())
    }

    /// The nodes that stand for other rows.
    pub fn nodes(&self) -> impl Iterator<Item = u32> {
        bytemuck::cast_slice::<u8, Group>(&self.groups).iter().map(|group| group.node)
    }

    /// Whether `node` stands for other rows.
    pub fn has(&self, node: u32) -> bool {
        self.group(node).is_some()
    }

    /// Offers `top` the twins of `node` that are not `hidden`, and returns how many it scored.
    /// `least_cost` bounds the cost of any row within a radius of the node.
    pub fn offer(
        &self,
        node: u32,
        least_cost: impl FnOnce(f32) -> f32,
        (stored, scorer): (&Encoded, &mut dyn RowScorer),
        hidden: &[u32],
        top: &mut Top,
    ) -> usize {
        const AHEAD: usize = 4;
        let Some(group) = self.group(node) else { return 0 };
        let all: &[u32] = bytemuck::cast_slice(&self.rows);
        let mut twins = all.get(group.start as usize..group.end as usize).unwrap_or_default();
        if group.radius == 0.0 {
            // Exact copies tie, and ties go to the lowest rows.
            twins = &twins[..twins.len().min(top.keep() + hidden.len())];
        }
        top.tighten();
        if least_cost(group.radius) > top.cutoff() {
            return 0;
        }
        let exists = |row: &&u32| (**row as usize) < stored.count();
        for (at, &twin) in twins.iter().enumerate().filter(|(_, twin)| exists(twin) && !hidden.contains(twin))
        {
            twins.get(at + AHEAD).filter(exists).inspect(|&&later| stored.prefetch(later as usize));
            top.offer(twin, scorer.cost(twin as usize));
        }
        twins.len()
    }

    fn group(&self, node: u32) -> Option<Group> {
        let groups: &[Group] = bytemuck::cast_slice(&self.groups);
        groups.binary_search_by_key(&node, |group| group.node).ok().map(|at| groups[at])
    }
}
