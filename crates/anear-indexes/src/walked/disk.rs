//! `links=disk`: the codes that steer a walk are in memory, and it reads the edges a round of pages at a time.
//!
//! If the second stage is on disk, a node's edges and its code there share a page. Every node of a page that is read is then scored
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
const USUAL_BEAM: usize = 16;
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
    /// Those of the last round, each with its cost and where its edges end.
    nodes: Vec<(u32, f32, usize)>,
    edges: Vec<u32>,
}

impl Rounds {
    pub fn new(nodes: usize) -> Self {
        Self {
            reads: Reads::default(),
            read: Visited::new(nodes),
            asked: Vec::new(),
            nodes: Vec::new(),
            edges: Vec::new(),
        }
    }

    /// Like [`Walk::run`]. If the pages hold a stage, `top` is offered every node in them at its cost there.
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
            width = beam.min(2 * width);
            self.read_asked(links, query, top)?;
            let mut start = 0;
            for &(node, cost, end) in &self.nodes {
                if walk.is_promising(cost) || self.asked.contains(&node) {
                    walk.enter(&self.edges[start..end], gather)?;
                }
                start = end;
            }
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
        self.read_asked(links, query, top)
    }

    /// How many nodes were read.
    pub fn count(&self) -> usize {
        self.read.seen().len()
    }

    fn read_asked(&mut self, links: &DiskLinks, query: Vector, top: &mut Top) -> Result<()> {
        let (Self { reads, read, asked, nodes, edges }, mut decoded) = (self, Vec::new());
        nodes.clear();
        edges.clear();
        *reads += links.pages().read(asked, |node, record| {
            if read.insert(node)? {
                edges.extend_from_slice(record.edges);
                nodes.push((node, f32::NEG_INFINITY, edges.len()));
                decoded.extend(links.stage().map(|stage| stage.decode(node, record.code)).transpose()?);
            }
            Ok(())
        })?;
        if let Some(stage) = links.stage() {
            for ((node, cost, _), own) in
                nodes.iter_mut().zip(stage.costs(query, &OwnedRows::new(decoded, stage.hollow())))
            {
                top.offer(*node, own);
                *cost = own;
            }
        }
        Ok(())
    }
}
