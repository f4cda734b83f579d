//! Clusters that lie far from all others. Nothing outside one leads towards it, so each needs an entry.

use anear_vectors::{Job, Result};

use super::link::Forward;
use crate::graph::MOST_ENTRIES;

/// An edge joins its ends if its squared length is within such a factor of the spacing at both.
const APART: f32 = 3.0;
const FAR_APART: f32 = 30.0;
/// Walks find the odd tight group in a sea of other rows. Where this share of the rows is in such
/// groups there is no sea, and being merely apart is enough to be missed.
const NO_SEA_SHARE: f32 = 0.3;
/// A node's first edges are its shortest in each direction, so they tell what is joined.
const FIRST_EDGES: usize = 8;
/// A smaller group has so many edges outwards that it is found as a single row would be.
const LEAST_ROWS: u32 = 8;

/// Adds an entry for each island that has none.
pub(super) fn add_entries(forward: &Forward, nodes: &[u32], entries: &mut Vec<u32>, job: &Job) -> Result<()> {
    let (apart, rows) = without_entry(forward, nodes, entries, APART, job)?;
    let is_sea = (rows as f32) < NO_SEA_SHARE * nodes.len() as f32;
    let islands =
        if is_sea && rows > 0 { without_entry(forward, nodes, entries, FAR_APART, job)?.0 } else { apart };
    entries.extend(islands.into_iter().take(MOST_ENTRIES));
    Ok(())
}

/// A node of each island that lacks an entry, the largest first, and how many nodes those islands have.
fn without_entry(
    forward: &Forward,
    nodes: &[u32],
    entries: &[u32],
    joining: f32,
    job: &Job,
) -> Result<(Vec<u32>, u32)> {
    let mut sets = Sets((0..forward.rows() as u32).collect());
    for (at, &node) in nodes.iter().enumerate() {
        job.report_now_and_then(at, nodes.len())?;
        for edge in forward.of(node).take(FIRST_EDGES) {
            if edge.cost() <= joining * forward.spacing(node).min(forward.spacing(edge.row())) {
                sets.join(node, edge.row());
            }
        }
    }
    let mut sizes = vec![0; forward.rows()];
    nodes.iter().for_each(|&node| sizes[sets.root(node) as usize] += 1);
    entries.iter().for_each(|&entry| sizes[sets.root(entry) as usize] = 0);
    let mut islands: Vec<u32> =
        nodes.iter().copied().filter(|&root| sizes[root as usize] >= LEAST_ROWS).collect();
    islands.sort_by_key(|&root| std::cmp::Reverse(sizes[root as usize]));
    let rows = islands.iter().map(|&root| sizes[root as usize]).sum();
    Ok((islands, rows))
}

/// Disjoint sets: each row's parent.
struct Sets(Vec<u32>);

impl Sets {
    fn root(&mut self, mut row: u32) -> u32 {
        while self.0[row as usize] != row {
            let above = self.0[self.0[row as usize] as usize];
            (self.0[row as usize], row) = (above, above);
        }
        row
    }

    fn join(&mut self, a: u32, b: u32) {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a.max(b) as usize] = a.min(b);
    }
}
