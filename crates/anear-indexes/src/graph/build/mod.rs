//! Construction by products: each row is compared with the cells nearest to it, with no searches and
//! no locks, so the result is the same at any thread count.

mod cells;
mod collapse;
mod connect;
mod geometry;

use anear_kernels::products::Tile;
use anear_vectors::encode::Encoded;
use anear_vectors::sketch::Sketch;
use anear_vectors::{Hit, Job, Result, Rows, Top};

use self::cells::Cells;
use super::prune::Pruner;
use super::twins::Twins;
use super::{Graph, NO_NODE, records_of};
use crate::knob;

const NODES_PER_TASK: usize = 256;
const MOST_ENTRIES: usize = 512;

/// Links `rows`, which are also `stored`, with at most `degree` edges each.
pub(crate) fn by_products(rows: &dyn Rows, stored: &Encoded, degree: usize, job: &Job) -> Result<Graph> {
    let t = std::time::Instant::now();
    let lap = |n: &str| if knob("LAPS", 0.0) > 0.0 { eprintln!("  {n} {:.2}", t.elapsed().as_secs_f32()) };
    let sketch = geometry::sketch(rows, stored.metric(), &job.step("clustering"))?;
    lap("sketch");
    let (groups, twins) = collapse::into_cells(&sketch, &job.step("clustering"))?;
    lap("collapse");
    let cells = Cells::from_groups(&sketch, groups, &job.step("clustering"))?;
    lap("cells");
    let (nodes, entries) = (cells.members(), cells.representatives(knob("ENTRIES", MOST_ENTRIES as f32) as usize));
    let forward = link_nearest(&sketch, cells, &nodes, degree, &job.step("linking"))?;
    lap("forward");
    let edges = link_both_ways(&sketch, &forward, &nodes, degree, &job.step("pruning"))?;
    lap("both");
    if knob("LAPS", 0.0) > 0.0 { eprintln!("  twins {}", twins.len()) };
    let mut graph = Graph { edges, degree, entries, nodes, twins: Twins::new(twins, stored) };
    connect::every_node(&mut graph, job)?;
    lap("connect");
    Ok(graph)
}

fn tolerances() -> Vec<f32> {
    let a = knob("ALPHA", 1.2);
    let a0 = knob("ALPHA0", 1.0);
    vec![a0, (a0 + a) / 2.0, a, a * 1.15, a * 1.5, f32::INFINITY]
}

/// Each row's edges to its near neighbours, with their lengths, in lists of one size.
struct Forward {
    edges: Vec<Hit>,
    size: usize,
}

impl Forward {
    fn of(&self, node: u32) -> impl Iterator<Item = Hit> {
        self.edges[node as usize * self.size..][..self.size].iter().copied().take_while(|hit| hit.row() != NO_NODE)
    }
}

fn link_nearest(sketch: &Sketch, cells: Cells, nodes: &[u32], degree: usize, job: &Job) -> Result<Forward> {
    let size = (degree as f32 * knob("FORWARD", 0.75)) as usize;
    let candidates = knob("CANDS", 120.0) as usize;
    let budget = knob("BUDGET", 8192.0) as usize;
    let tolerances = tolerances();
    let mut edges = vec![Hit::new(NO_NODE, 0.0); sketch.count() * size];
    let mut lists = records_of(&mut edges, size, nodes);
    let block = cells::block_rows(nodes.len(), sketch.dimension());
    let start = || (Tile::default(), Pruner::default(), Vec::new(), Vec::new());
    job.run(nodes.chunks(block).zip(lists.chunks_mut(block)), start, |(tile, pruner, tops, near), (nodes, lists)| {
        tops.resize(nodes.len(), Top::new(1));
        tops.iter_mut().for_each(|top| top.reset(candidates + 1));
        cells.search(sketch, nodes, budget, tops, tile);
        for ((node, list), top) in lists.iter_mut().zip(tops) {
            let own = sketch.squared_length(*node as usize);
            let others = top.sorted().iter().filter(|hit| hit.row() != *node);
            near.clear();
            near.extend(others.map(|hit| Hit::new(hit.row(), (own + 2.0 * hit.cost()).max(0.0))));
            let kept = pruner.prune(sketch, near, size, &tolerances);
            list[..kept.len()].copy_from_slice(kept);
        }
        Ok(())
    })?;
    Ok(Forward { edges, size })
}

/// Prunes each node's forward edges together with those that point at it.
fn link_both_ways(sketch: &Sketch, forward: &Forward, nodes: &[u32], degree: usize, job: &Job) -> Result<Vec<u32>> {
    let mut starts = vec![0; sketch.count() + 2];
    nodes.iter().flat_map(|&node| forward.of(node)).for_each(|hit| starts[hit.row() as usize + 2] += 1);
    (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
    let mut backward = vec![Hit::new(0, 0.0); starts[starts.len() - 1]];
    for (node, hit) in nodes.iter().flat_map(|&node| forward.of(node).map(move |hit| (node, hit))) {
        let next = &mut starts[hit.row() as usize + 1];
        backward[*next] = Hit::new(node, hit.cost());
        *next += 1;
    }
    let tolerances = tolerances();
    let mut edges = vec![NO_NODE; sketch.count() * degree];
    let mut lists = records_of(&mut edges, degree, nodes);
    job.run(lists.chunks_mut(NODES_PER_TASK), || (Pruner::default(), Vec::new()), |(pruner, near), lists| {
        for (node, list) in lists {
            near.clear();
            near.extend(forward.of(*node));
            let incoming = &backward[starts[*node as usize]..starts[*node as usize + 1]];
            near.extend(incoming.iter().filter(|hit| forward.of(*node).all(|own| own.row() != hit.row())));
            near.sort_unstable();
            near.truncate(8 * degree);
            list.iter_mut().zip(pruner.prune(sketch, near, degree, &tolerances)).for_each(|(slot, hit)| *slot = hit.row());
        }
        Ok(())
    })?;
    Ok(edges)
}
