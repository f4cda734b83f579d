//! `hnsw`: a graph that is entered through its levels, and walked by scoring each neighbour's own code.

use std::fmt;
use std::sync::Arc;

use anear_vectors::encode::{DenseCodes, Encoded};
use anear_vectors::scan::RowScorer;
use anear_vectors::store::{Bytes, Sections};
use anear_vectors::words::{self, Word, option};
use anear_vectors::{Error, Hit, Job, Kind, Knob, Metric, Result, Row, Rows, Top, Vector};

use crate::Health;
use crate::graph::Graph;
use crate::graph::beam::{DIAL, EF, Stop};
use crate::graph::build::{self, Wiring};
use crate::graph::levels::Levels;
use crate::graph::links::{Layout, Links, MOST_EDGES};
use crate::graph::options::{GraphOptions, Method};
use crate::graph::twins::{self, Twins};
use crate::graph::walk::Walk;
use crate::postings::leads::{LeadFinder, Leads};
use crate::{Built, Dial, Outcome, Request, Searcher, Source, Structure, StructureRecipe, Work};

const DEFAULT_M: usize = 16;
const TOLERANCES: [f32; 2] = [1.0, 1.1];
/// What scoring a node costs beyond its bytes, and what following its edges does.
const NODE_OVERHEAD: Work = 128;
const HOP_OVERHEAD: Work = 1024;
const LENGTH_SAMPLE: usize = 1024;

#[derive(Clone)]
pub(crate) struct HnswRecipe {
    /// Edges of a node on each level. On the ground it may have twice as many.
    m: Option<usize>,
    graph: GraphOptions,
}

impl HnswRecipe {
    pub fn read(word: &mut Word) -> Result<Self> {
        Ok(Self { m: word.number("m", 2..=MOST_EDGES / 2, 1)?, graph: GraphOptions::read(word)? })
    }
}

impl fmt::Display for HnswRecipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        words::print(formatter, "hnsw", &[vec![option("m", self.m)], self.graph.printed()].concat())
    }
}

impl StructureRecipe for HnswRecipe {
    fn serves(&self, kind: Kind) -> bool {
        kind != Kind::Text
    }

    fn check(&self, kind: Kind) -> Result<()> {
        self.graph.check(kind)
    }

    fn takes_centroid(&self) -> bool {
        true
    }

    fn build(&self, source: &Source, job: &Job) -> Result<Built> {
        let fits = |old: &&Hnsw| {
            self.graph.allow(&old.recipe.graph) && self.m.is_none_or(|m| Some(m) == old.recipe.m)
        };
        let kept =
            source.previous.and_then(|previous| Some((previous.structure().filter(fits)?, previous.order)));
        let m = kept.map_or(self.m, |(old, _)| old.recipe.m).unwrap_or(DEFAULT_M);
        let options = self.graph.resolved(
            source,
            kept.map(|(old, _)| &old.recipe.graph),
            Method::Insertion,
            Layout::Plain,
        );
        let wiring = Wiring { degree: 2 * m, per_node: m, tolerances: &TOLERANCES, has_levels: true };
        let graph = kept
            .map_or_else(|| build::graph(source, &options, &wiring, job), |(old, order)| old.graph(order))?;
        let (graph, order) = graph.ordered(&options, job)?;

        let stored = source.encode(order.as_deref(), job)?.for_gathers(job)?;
        let mut hnsw = Hnsw {
            leads: stored
                .is_sparse()
                .then(|| Leads::build(&stored, &graph.nodes, &job.step("inverting")))
                .transpose()?,
            links: Links::new(&graph.edges, options.links.unwrap_or(Layout::Plain), job)?,
            entries: Bytes::copy_of(&graph.entries),
            levels: graph.levels,
            twins: Twins::new(graph.twins, &stored),
            longest: longest(source.rows, job),
            recipe: Self { m: Some(m), graph: options },
            stored,
        };
        let mut entries = graph.entries;
        twins::add_entries(&hnsw.twins.clone(), &hnsw.stored.clone(), &mut entries, job, |entries| {
            hnsw.entries = Bytes::copy_of(entries);
            Ok(Arc::new(hnsw.clone()))
        })?;
        Ok(Built { structure: Arc::new(hnsw), order })
    }

    fn load(&self, sections: &Sections, stored: Encoded) -> Result<Arc<dyn Structure>> {
        let (m, layout) = self
            .m
            .zip(self.graph.links)
            .ok_or_else(|| Error::Format("the saved spec lacks hnsw's options".into()))?;
        Ok(Arc::new(Hnsw {
            recipe: self.clone(),
            leads: stored
                .is_sparse()
                .then(|| Leads::load(&sections.folder("leads"), stored.dimension()))
                .transpose()?,
            stored,
            links: Links::load(&sections.folder("links"), layout, 2 * m)?,
            entries: sections.records("entries", size_of::<u32>())?,
            levels: Levels::load(&sections.folder("levels"), m)?,
            twins: Twins::load(&sections.folder("twins"))?,
            longest: sections.values("longest", 1)?[0],
        }))
    }
}

/// The length of the longest of a sample of `rows`. Other kinds than dense come nowhere near a perfect match, so their slack
/// is a share of the score itself, as a length of 0 makes it.
fn longest(rows: &dyn Rows, job: &Job) -> f32 {
    let mut values = Row::default();
    let sample =
        rows.sample(if rows.kind() == Kind::Dense { LENGTH_SAMPLE } else { 0 }, &mut job.random("lengths"));
    let lengths = sample.into_iter().map(|row| {
        rows.fetch(row as usize, &mut values);
        values.view().squared_length().sqrt()
    });
    lengths.fold(0.0, f32::max)
}

#[derive(Clone)]
struct Hnsw {
    recipe: HnswRecipe,
    stored: Encoded,
    links: Links,
    entries: Bytes,
    levels: Levels,
    leads: Option<Leads>,
    twins: Twins,
    /// Under `ip` and `cosine`, a perfect match is a row of this length along the query.
    longest: f32,
}

impl Hnsw {
    fn graph(&self, order: &[u32]) -> Result<Graph> {
        let entries = bytemuck::cast_slice(&self.entries).to_vec();
        Graph::restored(
            self.links.to_edges(&self.stored),
            entries,
            self.levels.clone(),
            self.twins.pairs(),
            order,
        )
    }
}

impl Structure for Hnsw {
    fn recipe(&self) -> Arc<dyn StructureRecipe> {
        Arc::new(self.recipe.clone())
    }

    fn stored(&self) -> &Encoded {
        &self.stored
    }

    fn dial(&self) -> Option<Dial> {
        // Only slack makes a hard query work harder, so there is some even where most rows are easy.
        Some(Dial { least_default: 0.12, ..DIAL })
    }

    fn knobs(&self) -> &[Knob] {
        &[EF]
    }

    fn health(&self) -> Result<Health> {
        Ok(self.graph(&Vec::from_iter(0..self.stored.count() as u32))?.health())
    }

    fn searcher(self: Arc<Self>) -> Box<dyn Searcher> {
        let (scorer, walk) = (self.stored.scorer(), Walk::new(self.stored.count()));
        let leads = self.leads.as_ref().map(|leads| leads.finder(self.stored.count()));
        Box::new(HnswSearcher { hnsw: self, leads, scorer, walk, with_twins: Vec::new() })
    }

    fn save(&self) -> Sections {
        Sections::default()
            .with("entries", self.entries.clone())
            .with_values("longest", &[self.longest])
            .with_folder("links", self.links.save())
            .with_folder("levels", self.levels.save())
            .with_folder("twins", self.twins.save())
            .with_folder("leads", self.leads.as_ref().map(Leads::save).unwrap_or_default())
    }
}

struct HnswSearcher {
    hnsw: Arc<Hnsw>,
    scorer: Box<dyn RowScorer>,
    walk: Walk,
    leads: Option<LeadFinder>,
    with_twins: Vec<Hit>,
}

impl Searcher for HnswSearcher {
    fn search(&mut self, query: Vector, request: &Request, top: &mut Top) -> Result<Outcome> {
        let Self { hnsw, scorer, walk, leads, with_twins } = self;
        let (stored, stop) = (&hnsw.stored, Stop::of(request, top.keep()));
        let read = stored
            .get::<DenseCodes>()
            .and_then(|dense| dense.encoder().head())
            .map_or(stored.bytes_read(), |head| head.size());
        let node_work = (read + stop.width.min(stored.count()) / 8) as Work + NODE_OVERHEAD;
        let most = (request.budget / node_work) as usize;
        if stop.keep.min(stored.count()) > most / 4 {
            return Ok(Outcome::DECLINED);
        }
        let length = query.squared_length().sqrt();
        scorer.hasten(request.knobs);
        scorer.prepare(query);
        walk.begin(
            stop,
            if stored.metric() == Metric::L2 { 0.0 } else { -length * hnsw.longest },
            request.hidden,
            top.among(),
        )?;
        let mut gather = |nodes: &[u32], cutoff, costs: &mut [f32]| scorer.gather(nodes, cutoff, costs);
        let (leads, lead_work) = leads.as_mut().map_or((&[][..], 0), |leads| leads.find(query, stop));
        walk.enter(leads, &mut gather)?;
        // Under `l2` a row can be near with no term in common.
        if leads.len() < stop.width || stored.metric() == Metric::L2 {
            walk.descend(&hnsw.levels, &mut gather)?;
            walk.enter(bytemuck::cast_slice(&hnsw.entries), &mut gather)?;
        }
        let answered = walk.run(&hnsw.links.view(), &mut gather, most)?;
        walk.kept().iter().for_each(|hit| top.offer(hit.row(), hit.cost()));

        with_twins.clear();
        with_twins.extend(
            walk.expanded().iter().chain(walk.best()).filter(|hit| answered && hnsw.twins.has(hit.row())),
        );
        let twins = hnsw.twins.offer(with_twins, length, (stored, &mut **scorer), request.hidden, top);
        let work =
            (walk.seen().len() + twins) as Work * node_work + walk.expanded().len() as Work * HOP_OVERHEAD;
        Ok(Outcome::new(lead_work + work, answered).scoring(walk.seen().len() + twins))
    }
}
