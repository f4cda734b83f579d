//! A graph of more rows than there is memory to link at once.
//!
//! Each row joins the two nearest of some parts that have room. The parts are linked one after another, and a node takes its
//! edges from both of its own by turns. Where a row's neighbours lie across the border of one, the other has them.

use anear_vectors::disk::Arranged;
use anear_vectors::learn::kmeans::{self, KMeans};
use anear_vectors::scan::{self, Unencoded, Wanted};
use anear_vectors::{Chosen, Job, Kind, Metric, Result, Rows};
use rand::seq::IndexedRandom;

use super::insertion::Growing;
use super::{LEVEL_BEAM, Wiring, collapse, connect, geometry, whole};
use crate::Source;
use crate::graph::levels::Levels;
use crate::graph::options::GraphOptions;
use crate::graph::{Edges, Graph, MOST_ENTRIES, NO_NODE};

/// What linking takes for each value of a row, for each of its edges, and besides.
const VALUE_BYTES: usize = 2;
const EDGE_BYTES: usize = 20;
const ROW_BYTES: usize = 128;
const LEAST_PART_ROWS: usize = 4096;
/// The parts have room for this many times the rows, twice each.
const SPARE_ROOM: f64 = 1.3;
const NEAREST_PARTS: usize = 8;
const ROWS_AT_ONCE: usize = 1 << 15;

/// How many of `rows` the job can link at once, unless that is all.
pub(super) fn part_rows(rows: &dyn Rows, wiring: &Wiring, job: &Job) -> Option<usize> {
    let (memory, count) = (job.memory.filter(|_| rows.kind() == Kind::Dense)?, rows.count());
    let row = VALUE_BYTES * rows.dimension() + EDGE_BYTES * wiring.degree + ROW_BYTES;
    let room = memory.saturating_sub(4 * wiring.degree * count).max(memory / 2);
    Some((room / row).max(LEAST_PART_ROWS)).filter(|&size| count > size.max(memory / row))
}

/// Links the rows in parts of at most `size`, with about so many entries `spread` over them.
pub(super) fn graph(
    source: &Source,
    options: &GraphOptions,
    wiring: &Wiring,
    (size, spread): (usize, usize),
    job: &Job,
) -> Result<Graph> {
    let count = source.rows.count();
    let (parts, homes) = divide(source.rows, size, &job.step("clustering"))?;
    let arranged = Arranged::new(source.rows, &parts.concat(), job)?;
    let (mut edges, mut leaders) = (Edges::none(count, wiring.degree), Vec::from_iter(0..count as u32));
    let (mut nodes, mut entries, mut start) = (Vec::new(), Vec::new(), 0);
    let flat = Wiring { has_levels: false, tolerances: wiring.tolerances.clone(), ..*wiring };
    for (number, members) in (0..).zip(&parts).filter(|(_, members)| !members.is_empty()) {
        let (places, linking) = (start..start + members.len(), job.step("linking"));
        linking.report(start as f32 / arranged.count() as f32)?;
        start = places.end;
        let rows = Chosen { source: &arranged, rows: &Vec::from_iter(places.map(|place| place as u32)) };
        let part = whole(
            &Source { rows: &rows, ..*source },
            options,
            &flat,
            spread.div_ceil(parts.len()).max(1),
            &linking.muted(),
        )?;
        let row = |node: &u32| members[*node as usize];
        let is_home = |row: &u32| homes[*row as usize] == number;
        part.nodes
            .iter()
            .for_each(|node| take_by_turns(&mut edges, row(node), part.edges.of(*node).iter().map(row)));
        nodes.extend(part.nodes.iter().map(row).filter(is_home));
        entries.extend(part.entries.iter().map(row).filter(is_home));
        for (node, twin) in part.twins.iter().filter(|(_, twin)| is_home(&row(twin))) {
            leaders[row(twin) as usize] = row(node);
        }
    }
    drop((arranged, parts, homes));
    let twins = collapse::twins_of(&mut leaders);
    lead_past_twins(&mut edges, leaders);
    let (levels, first) =
        if wiring.has_levels { levels(source, &nodes, wiring, job)? } else { (Levels::none(), nodes[0]) };
    entries.retain(|&entry| entry != first);
    entries.truncate(MOST_ENTRIES - 1);
    entries.push(first);
    let mut graph = Graph { edges, entries, levels, nodes, twins };
    connect::every_node(&mut graph, &job.step("connecting"))?;
    Ok(graph)
}

/// Each part's rows in rising order, and the nearer of each row's parts.
fn divide(rows: &dyn Rows, size: usize, job: &Job) -> Result<(Vec<Vec<u32>>, Vec<u32>)> {
    let k_means = KMeans {
        least_share: 0.5,
        ..KMeans::new((2.0 * SPARE_ROOM * rows.count() as f64 / size as f64) as usize + 1)
    };
    let assign = |rows: &dyn Rows, centroids: &dyn Rows, members: &[u32]| {
        kmeans::by_scan(rows, Metric::L2, job)(centroids, members)
    };
    let centroids = k_means.train_on_copy(rows, &assign, job)?;
    let (mut parts, mut homes) = (vec![Vec::new(); k_means.clusters], Vec::with_capacity(rows.count()));
    let last = parts.len() as u32;
    for run in Job::ranges(rows.count(), ROWS_AT_ONCE) {
        let (members, job) = (Vec::from_iter(run.clone().map(|row| row as u32)), job.part(run, rows.count()));
        let found = scan::nearest(
            &Unencoded(&*centroids, Metric::L2),
            &Chosen { source: rows, rows: &members },
            Wanted::best(NEAREST_PARTS),
            &job,
        )?;
        for (row, hits) in members.into_iter().zip(found) {
            let near = hits.iter().map(|hit| hit.row()).chain(0..last);
            let mut with_room = near.filter(|&part| parts[part as usize].len() < size);
            let home = with_room.next().unwrap_or(0);
            let other = with_room.find(|&part| part != home);
            other.into_iter().chain([home]).for_each(|part| parts[part as usize].push(row));
            homes.push(home);
        }
    }
    Ok((parts, homes))
}

/// Gives `node` the first of its edges and of some `more` by turns, as far as it has slots.
fn take_by_turns(edges: &mut Edges, node: u32, mut more: impl Iterator<Item = u32>) {
    let (mut own, mut all) = (edges.of(node).iter().copied(), Vec::with_capacity(2 * edges.degree));
    for _ in 0..edges.degree {
        all.extend(own.next().into_iter().chain(more.next()));
    }
    set_distinct(edges, node, all);
}

fn set_distinct(edges: &mut Edges, node: u32, targets: Vec<u32>) {
    let (slots, mut used) = (&mut edges.slots[node as usize * edges.degree..][..edges.degree], 0);
    for target in targets {
        if used < slots.len() && target != node && !slots[..used].contains(&target) {
            (slots[used], used) = (target, used + 1);
        }
    }
    slots[used..].fill(NO_NODE);
}

/// A row may be a node in one part and a twin in its home. Has such edges lead to the node that stands for it.
fn lead_past_twins(edges: &mut Edges, leaders: Vec<u32>) {
    for (row, &leader) in (0..).zip(&leaders) {
        let targets = edges.of(row).iter().filter(|_| leader == row).map(|&target| leaders[target as usize]);
        let targets: Vec<u32> = targets.collect();
        if targets != edges.of(row) {
            set_distinct(edges, row, targets);
        }
    }
}

/// The levels above some `nodes`, and the node that they start at.
fn levels(source: &Source, nodes: &[u32], wiring: &Wiring, job: &Job) -> Result<(Levels, u32)> {
    let job = &job.step("adding levels");
    let mut drawn: Vec<u32> =
        nodes.sample(&mut job.random("levels"), nodes.len() / wiring.per_node).copied().collect();
    if drawn.len() < 2 {
        return Ok((Levels::none(), nodes[0]));
    }
    drawn.sort_unstable();
    let (sketch, ..) = geometry::of(&Chosen { source: source.rows, rows: &drawn }, source.metric, None, job)?;
    let all = Vec::from_iter(0..drawn.len() as u32);
    let mut upper = Growing::grow(|| &sketch, (&all, all.len()), wiring, LEVEL_BEAM, true, job)?;
    upper.add_level(all.len(), job)?;
    let first = drawn[upper.first() as usize];
    Ok((upper.levels.renumbered(&drawn), first))
}
