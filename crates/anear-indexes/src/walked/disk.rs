//! `links=disk`: the codes that steer a walk are in memory, and it reads the edges a round of pages at a time.
//!
//! If the second stage is on disk, a node's edges and its code there share a page. A node that is read is then scored
//! by that code, so nothing is read again to rescore it.

use anear_vectors::disk::{OnDisk, Pages, Reads, Record};
use anear_vectors::encode::{Basis, Encoded};
use anear_vectors::store::Sections;
use anear_vectors::{Job, Knob, OwnedRows, Result, Top, Values, Vector};

use crate::graph::Edges;
use crate::graph::visited::Visited;
use crate::graph::walk::{Gather, Walk};
use crate::structure::READ_WORK;
use crate::{Request, Source};

/// The most nodes that a round reads.
pub(super) const BEAM: Knob = Knob { name: "beam", values: Values::Count };
const USUAL_BEAM: usize = 8;
/// The first rounds each move far, so they read few nodes, and each twice as many as the last.
const FIRST_BEAM: usize = 2;

#[derive(Clone)]
pub(super) enum DiskLinks {
    Alone(Pages),
    Shared(OnDisk),
}

impl DiskLinks {
    /// The rows of `source` go in this `order`, as they do in `edges` and in the `first` stage.
    pub fn write(
        edges: &Edges,
        first: &Encoded,
        source: &Source,
        order: Option<&[u32]>,
        job: &Job,
    ) -> Result<Self> {
        let of = |node: usize| edges.of(node as u32);
        let Some(second) = source.second.filter(|second| second.is_on_disk) else {
            let record = |node| Record { edges: of(node), ..Record::default() };
            return Pages::write(source.rows.count(), record, &job.step("writing pages")).map(Self::Alone);
        };
        let stage = source.encode_stage(
            1,
            second,
            order,
            Basis { previous: Some(first), ..Basis::default() },
            job,
        )?;
        OnDisk::write(&stage, of, job).map(Self::Shared)
    }

    pub fn load(sections: &Sections, count: usize, second: Option<&OnDisk>) -> Result<Self> {
        second.map_or_else(
            || Pages::load(sections, count).map(Self::Alone),
            |second| Ok(Self::Shared(second.clone())),
        )
    }

    pub fn save(&self) -> Sections {
        self.alone().map(Pages::save).unwrap_or_default()
    }

    pub fn alone(&self) -> Option<&Pages> {
        if let Self::Alone(pages) = self { Some(pages) } else { None }
    }

    pub fn stage(&self) -> Option<&OnDisk> {
        if let Self::Shared(stage) = self { Some(stage) } else { None }
    }

    /// The edges of all `count` rows.
    pub fn to_edges(&self, count: usize, degree: usize) -> Result<Edges> {
        let mut all = Edges::none(count, degree);
        self.pages().for_each(&Job::default(), |node, Record { edges, .. }| {
            all.slots[node as usize * degree..][..degree]
                .iter_mut()
                .zip(edges)
                .for_each(|(slot, &target)| *slot = target);
            Ok(())
        })?;
        Ok(all)
    }

    fn pages(&self) -> &Pages {
        match self {
            Self::Alone(pages) => pages,
            Self::Shared(stage) => stage.pages(),
        }
    }
}

/// The state of one walk's reading.
pub(super) struct Rounds {
    pub reads: Reads,
    /// The nodes whose pages were read.
    read: Visited,
    asked: Vec<u32>,
    /// Where the edges of the last round's nodes lead, and where each one's end.
    ends: Vec<usize>,
    edges: Vec<u32>,
}

impl Rounds {
    pub fn new(nodes: usize) -> Self {
        Self {
            reads: Reads::default(),
            read: Visited::new(nodes),
            asked: Vec::new(),
            ends: Vec::new(),
            edges: Vec::new(),
        }
    }

    /// Like [`Walk::run`]. If the pages hold a stage, `top` is offered the nodes that are read at their costs there.
    pub fn run(
        &mut self,
        links: &DiskLinks,
        (walk, gather): (&mut Walk, &mut impl Gather),
        (query, request): (Vector, &Request),
        top: &mut Top,
    ) -> Result<bool> {
        self.read.clear();
        self.read.extend(request.hidden)?;
        self.reads = Reads::default();
        let usual = || USUAL_BEAM.max((request.k as f32 * request.dilution) as usize / 3);
        let beam = request.knobs.get(BEAM).map_or_else(usual, |beam| beam as usize);
        let mut width = FIRST_BEAM.min(beam);
        while walk.allows(self.reads.pages, (request.budget / READ_WORK) as usize) {
            self.asked.clear();
            let unread = std::iter::from_fn(|| walk.next()).filter(|&node| !self.read.contains(node));
            self.asked.extend(unread.take(width));
            if self.asked.is_empty() {
                return Ok(true);
            }
            width = beam.min(width.saturating_mul(2));
            // The other nodes of a page come free, but most are too far to be worth decoding.
            let is_promising = |node| {
                let mut cost = [0.0];
                gather(&[node], f32::INFINITY, &mut cost);
                walk.is_promising(cost[0])
            };
            self.read_asked(links, is_promising, query, top)?;
            let starts = std::iter::once(&0).chain(&self.ends);
            starts
                .zip(&self.ends)
                .try_for_each(|(&start, &end)| walk.enter(&self.edges[start..end], gather))?;
        }
        Ok(false)
    }

    /// Offers `top` some more `rows` at their costs in the pages' stage.
    pub fn rescore(
        &mut self,
        links: &DiskLinks,
        rows: impl Iterator<Item = u32>,
        query: Vector,
        top: &mut Top,
    ) -> Result<()> {
        self.asked.clear();
        self.asked.extend(rows.filter(|&row| !self.read.contains(row)));
        self.read_asked(links, |_| false, query, top)
    }

    /// How many nodes were read.
    pub fn count(&self) -> usize {
        self.read.seen().len()
    }

    /// Takes the nodes that were asked for, and those beside them that it `also` wants.
    fn read_asked(
        &mut self,
        links: &DiskLinks,
        mut also: impl FnMut(u32) -> bool,
        query: Vector,
        top: &mut Top,
    ) -> Result<()> {
        let (Self { reads, read, asked, ends, edges }, mut decoded) = (self, Vec::new());
        let known = read.seen().len();
        ends.clear();
        edges.clear();
        asked.sort_unstable();
        *reads += links.pages().read(asked, |node, record| {
            if (asked.binary_search(&node).is_ok() || also(node)) && read.insert(node)? {
                edges.extend_from_slice(record.edges);
                ends.push(edges.len());
                decoded.extend(links.stage().map(|stage| stage.decode(node, record.code)).transpose()?);
            }
            Ok(())
        })?;
        if let Some(stage) = links.stage() {
            let costs = stage.costs(query, &OwnedRows::new(decoded, stage.hollow()));
            read.seen()[known..].iter().zip(costs).for_each(|(&node, cost)| top.offer(node, cost));
        }
        Ok(())
    }
}
