//! Finding a graph's edges, by products or by insertion.
//!
//! By products, each row is compared with the cells nearest to it. Unlike a search of the graph so far, that
//! finds the neighbours that no short path leads to yet. Neither way takes locks, so each gives the same
//! graph at any thread count. Both set copies aside first, and make sure afterwards that every node is reached.

mod collapse;
mod connect;
mod geometry;
mod insertion;
mod islands;
mod link;
mod nearest;
mod parts;

use anear_vectors::learn::cells::Cells;
use anear_vectors::scan::Unencoded;
use anear_vectors::scan::sketch::Sketch;
use anear_vectors::{Job, Metric, Result};

use self::geometry::ByCodes;
pub(crate) use self::geometry::Frame;
use self::insertion::Growing;
use self::link::Forward;
pub(crate) use self::link::Wiring;
use self::nearest::Finder;
use super::levels::Levels;
use super::options::GraphOptions;
use super::prune::Distances;
use super::{Edges, Graph};
use crate::Source;

/// Without levels, more entries shorten a walk by less than it costs to score them.
const ENTRIES: usize = 128;
/// The beam that finds the levels' edges, where the ground's come from products.
const LEVEL_BEAM: usize = 48;

/// Dense rows in the space where graphs are built, less those that others stand for.
pub(crate) struct Distinct {
    pub sketch: Sketch,
    pub frame: Frame,
    pub nodes: Vec<u32>,
    /// Each other row, after the node that stands for it.
    pub twins: Vec<(u32, u32)>,
}

impl Distinct {
    pub fn of(source: &Source, job: &Job) -> Result<Self> {
        let (sketch, _, frame) = geometry::of(source.rows, source.metric, None, job)?;
        let (partition, twins) = collapse::into_cells(&sketch, job)?;
        let mut nodes = partition.groups.concat();
        nodes.sort_unstable();
        Ok(Self { sketch, frame, nodes, twins })
    }
}

/// Links the rows as the resolved `options` say.
pub(crate) fn graph(source: &Source, options: &GraphOptions, wiring: &Wiring, job: &Job) -> Result<Graph> {
    let spread = if wiring.has_levels { 0 } else { ENTRIES };
    match parts::part_rows(source.rows, wiring, job) {
        Some(size) => parts::graph(source, options, wiring, (size, spread), job),
        None => whole(source, options, wiring, spread, job),
    }
}

/// Likewise with all rows at hand, and so many entries `spread` over them.
fn whole(
    source: &Source,
    options: &GraphOptions,
    wiring: &Wiring,
    spread: usize,
    job: &Job,
) -> Result<Graph> {
    let (clustering, linking, rows) = (job.step("clustering"), job.step("linking"), source.rows.count());
    let (sketch, codes, _) = geometry::of(source.rows, source.metric, options.build.as_ref(), &clustering)?;
    let (partition, twins) = collapse::into_cells(&sketch, &clustering)?;
    let start = |cells: &Cells| (cells.members(), cells.representatives(&sketch, spread));
    let (nodes, mut entries);
    let (forward, edges, mut levels, first) = if let Some(beam) = options.ef_construction {
        (nodes, entries) = start(&Cells::new(partition, &sketch, &clustering)?);
        let beam = Some(beam.max(wiring.per_node));
        match &codes {
            None => insert(|| &sketch, (&nodes, rows), wiring, beam, &linking)?,
            Some(codes) => {
                let decoded = Unencoded(codes, Metric::L2);
                insert(|| ByCodes::new(codes, &decoded), (&nodes, rows), wiring, beam, &linking)?
            }
        }
    } else {
        let finder = Finder::new(&sketch, partition, &clustering)?;
        (nodes, entries) = start(finder.cells());
        let forward = link::to_nearest(&sketch, finder, &nodes, wiring, &linking)?;
        let edges = link::both_ways(&sketch, &forward, &nodes, &wiring.tolerances, &job.step("pruning"))?;
        let upper = wiring
            .has_levels
            .then(|| insert(|| &sketch, (&nodes, rows), wiring, None, &job.step("adding levels")));
        let (levels, first) =
            upper.transpose()?.map_or((Levels::none(), 0), |(_, _, levels, first)| (levels, first));
        (forward, edges, levels, first)
    };
    if wiring.has_levels {
        entries.push(first);
    } else {
        levels = Levels::none();
    }
    islands::add_entries(&forward, &nodes, &mut entries, &job.step("connecting"))?;
    let mut graph = Graph { edges, entries, levels, nodes, twins };
    connect::every_node(&mut graph, &job.step("connecting"))?;
    Ok(graph)
}

/// The edges with and without their lengths, the levels, and the first node. With no `beam`, only levels are made.
fn insert<D: Distances + Send>(
    distances: impl Fn() -> D + Sync,
    nodes: (&[u32], usize),
    wiring: &Wiring,
    beam: Option<usize>,
    job: &Job,
) -> Result<(Forward, Edges, Levels, u32)> {
    let graph = Growing::grow(distances, nodes, wiring, beam.unwrap_or(LEVEL_BEAM), beam.is_some(), job)?;
    let first = graph.first();
    Ok((graph.forward, graph.edges, graph.levels, first))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use anear_kernels::matrix::Matrix;
    use anear_vectors::words;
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
        let source = Source {
            rows: &rows,
            metric: Metric::L2,
            encoding: &"f32".parse().unwrap(),
            previous: None,
            merged: None,
            whitening: None,
            second: None,
            arranged: &Default::default(),
        };
        for (word, degree, has_levels) in
            [("any(edges=products)", 3, false), ("any(ef_construction=60)", 8, true)]
        {
            let options = GraphOptions::read(&mut words::parse(word).unwrap()[0][0]).unwrap();
            let wiring = Wiring {
                degree,
                per_node: 4,
                tolerances: vec![1.0, 1.05, 1.1, 1.25, 1.6, f32::INFINITY],
                has_levels,
            };
            let graph = graph(&source, &options, &wiring, &job).unwrap();

            let (mut reached, mut waiting) = (BTreeSet::new(), graph.entries.clone());
            while let Some(node) = waiting.pop() {
                if reached.insert(node) {
                    assert!(!graph.edges.of(node).contains(&node));
                    waiting.extend(graph.edges.of(node));
                }
            }
            assert_eq!(reached.len(), clusters * size);
            assert!(graph.entries.len() <= 2 * clusters, "{word}: {}", graph.entries.len());
        }
    }
}
