//! Making sure that a walk can reach every node.

use anear_vectors::{Job, Result};

use crate::graph::{Graph, NO_NODE};

/// Gives each node that the entries do not reach an edge from a near one that they do, or else makes
/// it an entry.
pub(super) fn every_node(graph: &mut Graph, job: &Job) -> Result<()> {
    let mut tree = Tree { parents: vec![NO_NODE; graph.edges.rows()], queue: Vec::new() };
    for &entry in &graph.entries {
        tree.grow(graph, entry, entry, job)?;
    }
    // The first pass adds no entries, since a node's neighbours may yet be reached.
    for may_enter in [false, true] {
        for at in 0..graph.nodes.len() {
            let node = graph.nodes[at];
            if tree.reaches(node) {
                continue;
            }
            if let Some((host, slot)) =
                graph.edges.of(node).iter().find_map(|&host| Some((host, tree.spare_slot(graph, host)?)))
            {
                graph.edges.slots[host as usize * graph.edges.degree + slot] = node;
                tree.grow(graph, host, node, job)?;
            } else if may_enter {
                graph.entries.push(node);
                tree.grow(graph, node, node, job)?;
            }
        }
    }
    Ok(())
}

/// For each reached node, the one whose edge reached it. Such edges are never replaced.
struct Tree {
    parents: Vec<u32>,
    queue: Vec<u32>,
}

impl Tree {
    fn reaches(&self, node: u32) -> bool {
        self.parents[node as usize] != NO_NODE
    }

    fn grow(&mut self, graph: &Graph, parent: u32, root: u32, job: &Job) -> Result<()> {
        self.parents[root as usize] = parent;
        self.queue.clear();
        self.queue.push(root);
        let mut done = 0;
        while let Some(&node) = self.queue.get(done) {
            if let Some(&later) = self.queue.get(done + 8) {
                anear_kernels::prefetch(graph.edges.slots(later));
            }
            for &next in graph.edges.of(node) {
                if !self.reaches(next) {
                    self.parents[next as usize] = node;
                    self.queue.push(next);
                }
            }
            done += 1;
            job.report_now_and_then(done, graph.nodes.len())?;
        }
        Ok(())
    }

    /// An empty slot of a reached `host`, or that of its least useful edge that nothing depends on.
    fn spare_slot(&self, graph: &Graph, host: u32) -> Option<usize> {
        let edges = Some(graph.edges.of(host)).filter(|_| self.reaches(host))?;
        let empty = Some(edges.len()).filter(|&used| used < graph.edges.degree);
        empty.or_else(|| edges.iter().rposition(|&target| self.parents[target as usize] != host))
    }
}
