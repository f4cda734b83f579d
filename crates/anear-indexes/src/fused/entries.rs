//! Where walks start: records that have edges and no node.

use std::sync::Arc;

use anear_kernels::keys::SLOTS;
use anear_vectors::store::{Bytes, BytesMut};
use anear_vectors::{Chosen, Job, Metric, Result, Rows, Top};

use super::edges::{Coder, EdgeCode};
use super::projected::Projected;
use super::search::FusedSearcher;
use super::{Fused, LEAST_DEFAULT_SLACK};
use crate::graph::{Graph, MOST_ENTRIES};
use crate::{Request, Searcher, Work};

const MOST_ROUNDS: usize = 3;
const MOST_CHECKED: usize = 1 << 16;
const CHECK_BUDGET: Work = 1 << 22;

/// Gives `fused` the graph's entries, and then one for each node with twins that a walk to it misses.
/// Such a node may be a whole tight cluster, to which nothing nearby leads.
pub(super) fn add(
    mut fused: Fused,
    rows: &dyn Rows,
    graph: &Graph,
    code: EdgeCode,
    job: &Job,
) -> Result<Fused> {
    let mut entries = graph.entries.clone();
    // Under `ip` a row need not be its own nearest.
    let checked =
        fused.twins.nodes().take(if fused.stored.metric() == Metric::Ip { 0 } else { MOST_CHECKED });
    let checked: Vec<u32> = checked.collect();
    for round in 0..=MOST_ROUNDS {
        fused.entries = encode(rows, &entries, code, job)?;
        let room = if round < MOST_ROUNDS { MOST_ENTRIES.saturating_sub(entries.len()) } else { 0 };
        let missed =
            if room > 0 { missed(&Arc::new(fused.clone()), rows, &checked, job)? } else { Vec::new() };
        if missed.is_empty() {
            break;
        }
        entries.extend(missed.into_iter().take(room));
    }
    Ok(fused)
}

fn missed(fused: &Arc<Fused>, rows: &dyn Rows, nodes: &[u32], job: &Job) -> Result<Vec<u32>> {
    let request = Request { k: 1, reach: LEAST_DEFAULT_SLACK, budget: CHECK_BUDGET, hidden: &[] };
    let start = || (FusedSearcher::new(fused.clone()), rows.buffer(), Top::new(1));
    let missed = job.map(nodes.iter(), start, |(searcher, query, top), &node| {
        rows.read(node as usize, query);
        top.reset(1);
        searcher.search(query, &request, top)?;
        Ok(Some(node).filter(|&node| !searcher.came_by(node)))
    })?;
    Ok(missed.into_iter().flatten().collect())
}

fn encode(rows: &dyn Rows, nodes: &[u32], code: EdgeCode, job: &Job) -> Result<Bytes> {
    let (rows, shape) = (Chosen { source: rows, rows: nodes }, code.shape.of_entries());
    let projected = Projected::of(&rows, code.centre, code.projection, job)?;
    let mut coder = Coder::new(&rows, code, &projected, &[]);
    let mut records = BytesMut::zeros(nodes.len().div_ceil(SLOTS) * shape.stride())?;
    for (record, part) in records.chunks_mut(shape.stride()).zip(Job::ranges(nodes.len(), SLOTS)) {
        coder.write(None, &part.map(|at| at as u32).collect::<Vec<_>>(), shape, record);
        shape.block_mut(record, 0).1.nodes.iter_mut().for_each(|node| *node = nodes[*node as usize]);
    }
    Ok(records.freeze())
}
