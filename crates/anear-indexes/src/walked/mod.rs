//! `hnsw`, `vamana` and `nsg`: graphs that are walked by scoring each neighbour's own code.

mod disk;
mod family;
mod search;

use std::fmt;
use std::sync::Arc;

use anear_vectors::disk::{OnDisk, Pages};
use anear_vectors::encode::Encoded;
use anear_vectors::store::{Bytes, Sections};
use anear_vectors::words::{self, Word};
use anear_vectors::{Error, Job, Kind, Knob, Result, Row, Rows};

use self::disk::DiskLinks;
pub(crate) use self::family::Family;
use crate::graph::beam::{DIAL, EF};
use crate::graph::build::Wiring;
use crate::graph::levels::Levels;
use crate::graph::links::{Layout, Links};
use crate::graph::options::GraphOptions;
use crate::graph::twins::{self, Twins};
use crate::graph::{Graph, build};
use crate::postings::leads::Leads;
use crate::{Built, Dial, Health, Searcher, Source, Structure, StructureRecipe};

const LENGTH_SAMPLE: usize = 1024;

#[derive(Clone)]
pub(crate) struct WalkedRecipe {
    family: Family,
    graph: GraphOptions,
}

impl WalkedRecipe {
    /// Reads the options that follow those of the `family`.
    pub fn read(family: Family, word: &mut Word) -> Result<Self> {
        Ok(Self { family, graph: GraphOptions::read(word)? })
    }
}

impl fmt::Display for WalkedRecipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (name, own) = self.family.printed();
        words::print(formatter, name, &[own, self.graph.printed()].concat())
    }
}

impl StructureRecipe for WalkedRecipe {
    fn serves(&self, kind: Kind) -> bool {
        kind != Kind::Text
    }

    fn check(&self, kind: Kind) -> Result<()> {
        self.graph.check(kind)
    }

    fn is_on_disk(&self) -> bool {
        self.graph.is_on_disk()
    }

    fn takes_centroid(&self) -> bool {
        true
    }

    fn build(&self, source: &Source, job: &Job) -> Result<Built> {
        let fits =
            |old: &&Walked| self.graph.allow(&old.recipe.graph) && self.family.allows(old.recipe.family);
        let kept =
            source.previous.and_then(|previous| Some((previous.structure().filter(fits)?, previous.order)));
        let family = kept.map_or(self.family, |(old, _)| old.recipe.family).resolved();
        let options = self.graph.resolved(
            source,
            kept.map(|(old, _)| &old.recipe.graph),
            family.usual_edges(),
            Layout::Plain,
        );
        // Each hop that levels in memory save is a wait for the disk.
        let wiring =
            Wiring { has_levels: family.wiring().has_levels || options.is_on_disk(), ..family.wiring() };
        let graph = kept
            .map_or_else(|| build::graph(source, &options, &wiring, job), |(old, order)| old.graph(order))?;
        let (graph, order) = graph.ordered(&options, job)?;

        let stored = source.encode(order.as_deref(), job)?.for_gathers(job)?;
        let links = match options.links.unwrap_or(Layout::Plain) {
            Layout::Disk => {
                Kept::Disk(DiskLinks::write(&graph.edges, &stored, source, order.as_deref(), job)?)
            }
            layout => Kept::Memory(Links::new(&graph.edges, layout, job)?),
        };
        let mut walked = Walked {
            leads: stored
                .is_sparse()
                .then(|| Leads::build(&stored, &graph.nodes, &job.step("inverting")))
                .transpose()?,
            links,
            entries: Bytes::copy_of(&graph.entries),
            levels: graph.levels,
            twins: Twins::new(graph.twins, &stored),
            longest: longest(source.rows, job),
            recipe: Self { family, graph: options },
            stored,
        };
        let mut entries = graph.entries;
        twins::add_entries(&walked.twins.clone(), &walked.stored.clone(), &mut entries, job, |entries| {
            walked.entries = Bytes::copy_of(entries);
            Ok(Arc::new(walked.clone()))
        })?;
        Ok(Built { structure: Arc::new(walked), order })
    }

    fn load(&self, sections: &Sections, stored: Encoded) -> Result<Arc<dyn Structure>> {
        self.restore(sections, stored, None)
    }

    fn load_beside(
        &self,
        sections: &Sections,
        stored: Encoded,
        second: &OnDisk,
    ) -> Result<Arc<dyn Structure>> {
        self.restore(sections, stored, Some(second))
    }
}

impl WalkedRecipe {
    fn restore(
        &self,
        sections: &Sections,
        stored: Encoded,
        second: Option<&OnDisk>,
    ) -> Result<Arc<dyn Structure>> {
        let layout = self
            .graph
            .links
            .ok_or_else(|| Error::Format("the saved spec lacks the graph's options".into()))?;
        let wiring = self.family.wiring();
        Ok(Arc::new(Walked {
            recipe: self.clone(),
            leads: stored
                .is_sparse()
                .then(|| Leads::load(&sections.folder("leads"), stored.dimension()))
                .transpose()?,
            links: match layout {
                Layout::Disk => {
                    Kept::Disk(DiskLinks::load(&sections.folder("links"), stored.count(), second)?)
                }
                _ => Kept::Memory(Links::load(&sections.folder("links"), layout, wiring.degree)?),
            },
            stored,
            entries: sections.records("entries", size_of::<u32>())?,
            levels: Levels::load(&sections.folder("levels"), wiring.per_node)?,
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

/// Where the edges are.
#[derive(Clone)]
enum Kept {
    Memory(Links),
    Disk(DiskLinks),
}

#[derive(Clone)]
struct Walked {
    recipe: WalkedRecipe,
    stored: Encoded,
    links: Kept,
    entries: Bytes,
    levels: Levels,
    leads: Option<Leads>,
    twins: Twins,
    /// Under `ip` and `cosine`, a perfect match is a row of this length along the query.
    longest: f32,
}

impl Walked {
    fn disk(&self) -> Option<&DiskLinks> {
        if let Kept::Disk(links) = &self.links { Some(links) } else { None }
    }

    fn graph(&self, order: &[u32]) -> Result<Graph> {
        let entries = bytemuck::cast_slice(&self.entries).to_vec();
        let edges = match &self.links {
            Kept::Memory(links) => links.to_edges(&self.stored),
            Kept::Disk(links) => links.to_edges(self.stored.count(), self.recipe.family.wiring().degree)?,
        };
        Graph::restored(edges, entries, self.levels.clone(), self.twins.pairs(), order)
    }
}

impl Structure for Walked {
    fn recipe(&self) -> Arc<dyn StructureRecipe> {
        Arc::new(self.recipe.clone())
    }

    fn stored(&self) -> &Encoded {
        &self.stored
    }

    fn dial(&self) -> Option<Dial> {
        // Only slack makes a hard query work harder, so there is some even where most rows are easy.
        // On disk, more would cost many reads.
        Some(Dial { least_default: if self.disk().is_some() { 0.04 } else { 0.12 }, ..DIAL })
    }

    fn knobs(&self) -> &[Knob] {
        if self.disk().is_some() { &[EF, disk::BEAM] } else { &[EF] }
    }

    fn second_stage(&self) -> Option<&OnDisk> {
        self.disk()?.stage()
    }

    fn own_pages(&self) -> Option<&Pages> {
        self.disk()?.alone()
    }

    fn adapts(&self) -> bool {
        self.stored.encoding().recipe.is_fine() || self.second_stage().is_some()
    }

    fn health(&self) -> Result<Health> {
        Ok(self.graph(&Vec::from_iter(0..self.stored.count() as u32))?.health())
    }

    fn searcher(self: Arc<Self>) -> Box<dyn Searcher> {
        Box::new(search::WalkedSearcher::new(self))
    }

    fn save(&self) -> Sections {
        let links = match &self.links {
            Kept::Memory(links) => links.save(),
            Kept::Disk(links) => links.save(),
        };
        Sections::default()
            .with("entries", self.entries.clone())
            .with_values("longest", &[self.longest])
            .with_folder("links", links)
            .with_folder("levels", self.levels.save())
            .with_folder("twins", self.twins.save())
            .with_folder("leads", self.leads.as_ref().map(Leads::save).unwrap_or_default())
    }
}
