//! `fused`: a graph in which one record holds all that a hop needs.
//!
//! A record has the node's own code, and for each edge a short sign code with two factors. A hop scores
//! the node and estimates all its neighbours without touching their records.

mod edges;
mod entries;
mod frontier;
mod projected;
mod projection;
mod record;
mod records;
mod search;
mod sizes;
mod walk;

use std::fmt;
use std::sync::Arc;

use anear_kernels::keys::SLOTS;
use anear_vectors::encode::{DenseCodes, Encoded};
use anear_vectors::learn::centre::Centre;
use anear_vectors::store::{Bytes, Sections};
use anear_vectors::words::{self, Word, option};
use anear_vectors::{Chosen, Error, Job, Kind, Knob, Result, Rows, ensure};

use self::projection::{MAX_WIDTH, Projection, WIDTH_STEP};
use self::record::Shape;
pub use self::sizes::FusedSizes;
use crate::Health;
use crate::graph::beam::{DIAL, EF};
use crate::graph::build::{self, Wiring};
use crate::graph::levels::Levels;
use crate::graph::links::{Layout, Links};
use crate::graph::options::{GraphOptions, Method};
use crate::graph::twins::{self, Twins};
use crate::graph::{Edges, Graph};
use crate::{Built, Dial, Searcher, Source, Structure, StructureRecipe};

const MAX_DEGREE: usize = 4 * SLOTS;
/// An unused slot costs as much as an edge, so pruning goes on until all are filled.
const TOLERANCES: [f32; 6] = [1.0, 1.05, 1.1, 1.25, 1.6, f32::INFINITY];

#[derive(Clone)]
pub(crate) struct FusedRecipe {
    /// Bits in an edge's code. By default it is chosen from the data.
    width: Option<usize>,
    degree: Option<usize>,
    graph: GraphOptions,
}

impl FusedRecipe {
    pub fn read(word: &mut Word) -> Result<Self> {
        let recipe = Self {
            width: word.number("width", WIDTH_STEP..=MAX_WIDTH, WIDTH_STEP)?,
            degree: word.number("degree", SLOTS..=MAX_DEGREE, SLOTS)?,
            graph: GraphOptions::read(word)?,
        };
        if recipe.graph.is_on_disk() {
            return Err(word.error(
                "fused holds a code for every edge in memory; links=disk is for vamana, hnsw and nsg",
            ));
        }
        Ok(recipe)
    }

    /// The graph, either kept or new, with the options that describe it.
    fn graph(&self, source: &Source, job: &Job) -> Result<(Graph, GraphOptions)> {
        let fits = |old: &&Fused| {
            self.graph.allow(&old.options) && self.degree.is_none_or(|degree| degree == old.shape.degree)
        };
        let kept =
            source.previous.and_then(|previous| Some((previous.structure().filter(fits)?, previous.order)));
        let options =
            self.graph.resolved(source, kept.map(|(old, _)| &old.options), Method::Products, Layout::Fixed);
        let degree = self.degree.unwrap_or(SLOTS);
        let wiring = Wiring { degree, per_node: degree, tolerances: TOLERANCES.into(), has_levels: false };
        let graph = kept
            .map_or_else(|| build::graph(source, &options, &wiring, job), |(old, order)| old.graph(order))?;
        Ok((graph, options))
    }
}

impl fmt::Display for FusedRecipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let own = vec![option("width", self.width), option("degree", self.degree)];
        words::print(formatter, "fused", &[own, self.graph.printed()].concat())
    }
}

impl StructureRecipe for FusedRecipe {
    fn check(&self, kind: Kind) -> Result<()> {
        self.graph.check(kind)
    }

    fn build(&self, source: &Source, job: &Job) -> Result<Built> {
        let (graph, options) = self.graph(source, job)?;
        let (mut graph, order) = graph.ordered(&options, job)?;
        let ordered = order.as_deref().map(|rows| Chosen { source: source.rows, rows });
        let rows = ordered.as_ref().map_or(source.rows, |ordered| ordered);
        let (stored, degree) = (source.encode(order.as_deref(), job)?, graph.edges.degree);
        let twins = Twins::new(std::mem::take(&mut graph.twins), &stored);

        let job = job.step("coding edges");
        let apart = options.links.filter(|&layout| layout != Layout::Fixed);
        let links = apart.map(|layout| Links::new(&graph.edges, layout, &job)).transpose()?;
        if links.is_some() {
            graph.edges.slots.chunks_mut(degree).for_each(<[u32]>::sort_unstable);
        }
        let centre = Centre::of(rows, source.metric, &job);
        let (projection, stretch) = Projection::train(rows, &graph, self.width, &job)?;
        let stored = dense({ stored }.get())?;
        let code_bytes = stored.encoder().code_bytes();
        let shape = Shape { code_bytes, width: projection.width(), degree, has_ids: links.is_none() };
        let code = edges::EdgeCode { centre: &centre, projection: &projection, stretch, shape };
        let (stored, query_length) = edges::encode(rows, stored, (&graph, &twins), code, &job)?;
        let (codes, stored) = (stored.clone(), Encoded::from(stored));
        let mut fused = Fused {
            codes,
            options,
            stored: stored.clone(),
            shape,
            links,
            entries: Bytes::copy_of::<u8>(&[]),
            twins: twins.clone(),
            centre: centre.clone(),
            projection: projection.clone(),
            query_length,
        };
        twins::add_entries(&twins, &stored, &mut graph.entries, &job, |nodes| {
            fused.entries = entries::encode(rows, nodes, code, &job)?;
            Ok(Arc::new(fused.clone()))
        })?;
        Ok(Built { structure: Arc::new(fused), order })
    }

    fn load(&self, sections: &Sections, stored: Encoded) -> Result<Arc<dyn Structure>> {
        let (Some(width), Some(degree), Some(layout)) = (self.width, self.degree, self.graph.links) else {
            return Err(Error::Format("the saved spec lacks fused's options".into()));
        };
        let dense = dense(stored.get())?;
        let (code_bytes, codes) = (dense.encoder().code_bytes(), dense.codes());
        let shape = Shape { code_bytes, width, degree, has_ids: layout == Layout::Fixed };
        ensure!(
            codes.stride() == shape.stride() && codes.blocks().is_none(),
            Format,
            "the records do not fit the spec"
        );
        Ok(Arc::new(Fused {
            options: self.graph.clone(),
            links: (!shape.has_ids)
                .then(|| Links::load(&sections.folder("links"), layout, degree))
                .transpose()?,
            entries: sections.records("entries", shape.of_entries().stride())?,
            twins: Twins::load(&sections.folder("twins"))?,
            centre: Centre::load(sections, stored.dimension(), stored.metric())?,
            projection: Projection::load(&sections.folder("projection"), stored.dimension(), shape.width)?,
            query_length: sections.values("query_length", 1)?[0],
            stored,
            codes: dense,
            shape,
        }))
    }
}

fn dense(codes: Option<&DenseCodes>) -> Result<DenseCodes> {
    codes.cloned().ok_or_else(|| Error::Invalid("fused needs dense rows".into()))
}

#[derive(Clone)]
struct Fused {
    options: GraphOptions,
    stored: Encoded,
    /// The same, whose codes lie within the records.
    codes: DenseCodes,
    shape: Shape,
    /// The ids, unless the records hold them.
    links: Option<Links>,
    /// Records with edges alone, to the nodes where walks start.
    entries: Bytes,
    twins: Twins,
    centre: Centre,
    projection: Projection,
    /// Under `ip`, estimates are best for a query as long as the rows that win, so it is scaled to this.
    query_length: f32,
}

impl Fused {
    fn graph(&self, order: &[u32]) -> Result<Graph> {
        let ids = |shape: Shape, record| {
            (0..shape.degree / SLOTS).flat_map(move |number| shape.block(record, number).2)
        };
        let edges = self.links.as_ref().map(|links| links.to_edges(&self.stored)).unwrap_or_else(|| {
            let (mut edges, records) =
                (Edges::none(order.len(), self.shape.degree), self.codes.codes().records());
            for ((node, slots), record) in
                (0..).zip(edges.slots.chunks_mut(self.shape.degree)).zip(records.chunks(self.shape.stride()))
            {
                let targets = ids(self.shape, record).filter(|&&target| target != node);
                slots.iter_mut().zip(targets).for_each(|(slot, &target)| *slot = target);
            }
            edges
        });
        let shape = self.shape.of_entries();
        let mut entries: Vec<u32> =
            self.entries.chunks(shape.stride()).flat_map(|record| ids(shape, record)).copied().collect();
        entries.sort_unstable();
        entries.dedup();
        Graph::restored(edges, entries, Levels::none(), self.twins.pairs(), order)
    }
}

impl Structure for Fused {
    fn recipe(&self) -> Arc<dyn StructureRecipe> {
        Arc::new(FusedRecipe {
            width: Some(self.shape.width),
            degree: Some(self.shape.degree),
            graph: self.options.clone(),
        })
    }

    fn stored(&self) -> &Encoded {
        &self.stored
    }

    fn dial(&self) -> Option<Dial> {
        Some(DIAL)
    }

    fn knobs(&self) -> &[Knob] {
        &[EF]
    }

    fn adapts(&self) -> bool {
        self.stored.encoding().recipe.is_fine()
    }

    fn health(&self) -> Result<Health> {
        Ok(self.graph(&Vec::from_iter(0..self.stored.count() as u32))?.health())
    }

    fn searcher(self: Arc<Self>) -> Box<dyn Searcher> {
        Box::new(search::FusedSearcher::new(self))
    }

    fn save(&self) -> Sections {
        self.centre
            .save()
            .with("entries", self.entries.clone())
            .with_values("query_length", &[self.query_length])
            .with_folder("links", self.links.as_ref().map(Links::save).unwrap_or_default())
            .with_folder("twins", self.twins.save())
            .with_folder("projection", self.projection.save())
    }
}
