//! Figures that show whether a graph is well built.

use super::Graph;
use crate::Health;

impl Graph {
    pub fn health(&self) -> Health {
        let (mut is_met, mut met) = (vec![false; self.edges.rows()], Vec::new());
        let mut meet = |nodes: &[u32], met: &mut Vec<u32>| {
            met.extend(nodes.iter().filter(|&&node| !std::mem::replace(&mut is_met[node as usize], true)))
        };
        meet(&self.entries, &mut met);
        let mut next = 0;
        while let Some(&node) = met.get(next) {
            met.get(next + 8).inspect(|&&later| anear_kernels::prefetch(self.edges.slots(later)));
            meet(self.edges.of(node), &mut met);
            next += 1;
        }
        let (degrees, nodes) =
            (self.nodes.iter().map(|&node| self.edges.of(node).len() as f64), self.nodes.len() as f64);
        Health::from([
            ("least_degree".into(), degrees.clone().fold(nodes, f64::min)),
            ("mean_degree".into(), degrees.clone().sum::<f64>() / nodes),
            ("most_degree".into(), degrees.fold(0.0, f64::max)),
            ("reachable".into(), met.len() as f64 / nodes),
            ("duplicates".into(), self.twins.len() as f64 / self.edges.rows() as f64),
        ])
    }
}
