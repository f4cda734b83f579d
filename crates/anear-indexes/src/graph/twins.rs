//! Rows so alike that one node stands for them all.
//!
//! A crowd of duplicates would fill each other's edge lists and trap every walk that came near. So the
//! graph holds one of them, and a search that finds it scores the others.

use std::sync::Arc;

use anear_vectors::encode::Encoded;
use anear_vectors::scan::RowScorer;
use anear_vectors::store::{Bytes, Sections};
use anear_vectors::{Hit, Job, Metric, Result, Row, Rows, Top};
use bytemuck::{Pod, Zeroable};

use super::MOST_ENTRIES;
use super::beam::DIAL;
use crate::structure::READ_WORK;
use crate::{Request, Structure, Work};

const MOST_ROUNDS: usize = 3;
const MOST_CHECKED: usize = 1 << 16;
const FOUND_AMONG: usize = 64;
const CHECK_BUDGET: Work = 1 << 22;
const CHECK_READS: Work = 256;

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
        let (mut centre, mut values, mut end) = (Row::default(), Row::default(), 0);
        let describe = |pairs: &[(u32, u32)]| {
            let (node, start) = (pairs[0].0, end);
            end += pairs.len() as u32;
            stored.fetch(node as usize, &mut centre);
            let distances = pairs.iter().map(|&(_, twin)| {
                stored.fetch(twin as usize, &mut values);
                let distance = centre.view().squared_distance(values.view()).sqrt();
                // No bound on MaxSim is kept.
                if centre.token_size > 0 && distance > 0.0 { f32::INFINITY } else { distance }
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

    /// The pairs that it was made from.
    pub fn pairs(&self) -> Vec<(u32, u32)> {
        let pairs =
            self.groups().iter().flat_map(|group| self.of(group).iter().map(|&twin| (group.node, twin)));
        pairs.take(self.rows.len()).collect()
    }

    /// Whether `node` stands for other rows.
    pub fn has(&self, node: u32) -> bool {
        self.group(node).is_some()
    }

    /// Offers `top` the twins of `nodes` and of the `hidden` rows, and returns how many it scored. The scorer
    /// is prepared for a query of this `length`.
    pub fn offer(
        &self,
        nodes: &mut Vec<Hit>,
        length: f32,
        (stored, scorer): (&Encoded, &mut dyn RowScorer),
        hidden: &[u32],
        top: &mut Top,
    ) -> usize {
        nodes.extend(hidden.iter().map(|&node| Hit::new(node, f32::NEG_INFINITY)));
        nodes.sort_unstable();
        nodes.dedup();
        nodes.iter().map(|&node| self.offer_of(node, length, (stored, scorer), hidden, top)).sum()
    }

    fn offer_of(
        &self,
        node: Hit,
        length: f32,
        (stored, scorer): (&Encoded, &mut dyn RowScorer),
        hidden: &[u32],
        top: &mut Top,
    ) -> usize {
        const AHEAD: usize = 4;
        let Some(group) = self.group(node.row()) else { return 0 };
        let mut twins = self.of(group);
        if group.radius == 0.0 {
            // Exact copies tie, and ties go to the lowest rows.
            let mut admitted = (0..twins.len()).filter(|&at| top.admits(twins[at]));
            twins = &twins[..admitted.nth(top.keep() + hidden.len()).unwrap_or(twins.len())];
        }
        top.tighten();
        if stored.metric().least_cost_within(node.cost(), group.radius, length) > top.cutoff() {
            return 0;
        }
        let exists = |row: &&u32| (**row as usize) < stored.count();
        for (at, &twin) in twins.iter().enumerate().filter(|(_, twin)| exists(twin) && !hidden.contains(twin))
        {
            twins.get(at + AHEAD).filter(exists).inspect(|&&later| stored.prefetch(later as usize));
            if top.admits(twin) {
                top.offer(twin, scorer.cost(twin as usize));
            }
        }
        twins.len()
    }

    fn groups(&self) -> &[Group] {
        bytemuck::cast_slice(&self.groups)
    }

    fn group(&self, node: u32) -> Option<&Group> {
        let groups = self.groups();
        groups.binary_search_by_key(&node, |group| group.node).ok().map(|at| &groups[at])
    }

    fn of(&self, group: &Group) -> &[u32] {
        bytemuck::cast_slice(&self.rows).get(group.start as usize..group.end as usize).unwrap_or_default()
    }
}

/// Adds to `entries` each node with twins that a walk to it misses. Such a node may be a whole tight cluster,
/// to which nothing nearby leads. `with_entries` makes the structure, and is last called with the final ones.
pub(crate) fn add_entries(
    twins: &Twins,
    stored: &Encoded,
    entries: &mut Vec<u32>,
    job: &Job,
    mut with_entries: impl FnMut(&[u32]) -> Result<Arc<dyn Structure>>,
) -> Result<()> {
    // Under `ip` a row need not be its own nearest.
    let checked = twins.groups().iter().take(if stored.metric() == Metric::Ip { 0 } else { MOST_CHECKED });
    for round in 0..=MOST_ROUNDS {
        let (structure, known) = (with_entries(entries)?, entries.len());
        if round == MOST_ROUNDS || known >= MOST_ENTRIES {
            break;
        }
        let budget = CHECK_BUDGET + if structure.recipe().is_on_disk() { CHECK_READS * READ_WORK } else { 0 };
        let request = Request { budget, ..Request::new(1, DIAL.least_default) };
        let start = || (structure.clone().searcher(), Row::default(), Top::new(1));
        let missed = job.map(checked.clone(), start, |(searcher, query, top), group| {
            stored.fetch(group.node as usize, query);
            top.reset(FOUND_AMONG);
            searcher.search(query.view(), &request, top)?;
            let is_member =
                |hit: &Hit| hit.row() == group.node || twins.of(group).binary_search(&hit.row()).is_ok();
            Ok(Some(group.node)
                .filter(|node| !top.unsorted().iter().any(is_member) && !entries.contains(node)))
        })?;
        entries.extend(missed.into_iter().flatten().take(MOST_ENTRIES - known));
        if entries.len() == known {
            break;
        }
    }
    Ok(())
}
