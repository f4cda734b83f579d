//! Construction by products: each row is compared with the cells nearest to it.
//!
//! There are no locks, so the result is the same at any thread count. And unlike a search of the graph
//! so far, a comparison with whole cells finds the neighbours that no short path leads to yet.

mod cells;
mod collapse;
mod connect;
mod geometry;
mod islands;
mod link;
mod nearest;

use anear_vectors::encode::Encoded;
use anear_vectors::{Job, Result, Rows};

use self::nearest::Finder;
use super::Graph;
use super::twins::Twins;

/// More entries shorten a walk by less than it costs to score them.
const ENTRIES: usize = 128;

/// Links `rows`, which are also `stored`, with at most `degree` edges each.
pub(crate) fn by_products(rows: &dyn Rows, stored: &Encoded, degree: usize, job: &Job) -> Result<Graph> {
    let clustering = job.step("clustering");
    let sketch = geometry::sketch(rows, stored.metric(), &clustering)?;
    let (partition, twins) = collapse::into_cells(&sketch, &clustering)?;
    let finder = Finder::new(&sketch, partition, &clustering)?;
    let (nodes, mut entries) = (finder.cells().members(), finder.cells().representatives(&sketch, ENTRIES));
    let forward = link::to_nearest(&sketch, finder, &nodes, degree, &job.step("linking"))?;
    islands::add_entries(&forward, &nodes, &mut entries, &job.step("connecting"))?;
    let edges = link::both_ways(&sketch, &forward, &nodes, &job.step("pruning"))?;
    let mut graph =
        Graph { edges, entries, nodes, spacings: forward.spacings, twins: Twins::new(twins, stored) };
    connect::every_node(&mut graph, &job.step("connecting"))?;
    Ok(graph)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use anear_kernels::matrix::Matrix;
    use anear_vectors::Metric;
    use rand::RngExt;

    use super::*;

    #[test]
    fn every_node_is_reached_from_the_entries() {
        // More far clusters than entries, and so few edges that pruning strands many nodes.
        let (job, clusters, size) = (Job::default(), 400, 50);
        let mut random = job.random("test");
        let centres = Matrix::from_fn(clusters, 24, |_, _| random.random_range(-1.0..1.0));
        let near =
            |row: usize, column| centres.values[row / size * 24 + column] + random.random_range(-0.1..0.1);
        let rows = Matrix::from_fn(clusters * size, 24, near);
        let stored = Encoded::build(&"f32".parse().unwrap(), &rows, Metric::L2, None, &job).unwrap();
        let graph = by_products(&rows, &stored, 3, &job).unwrap();

        let (mut reached, mut waiting) = (BTreeSet::new(), graph.entries.clone());
        while let Some(node) = waiting.pop() {
            if reached.insert(node) {
                assert!(!graph.edges.of(node).contains(&node));
                waiting.extend(graph.edges.of(node));
            }
        }
        assert_eq!(reached.len(), clusters * size);
        assert!(graph.entries.len() <= 2 * clusters);
    }
}
