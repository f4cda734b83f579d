//! `fused`: a graph in which one record holds all that a hop needs.
//!
//! A record has the node's own code, and for each edge a short sign code with two factors. A hop scores
//! the node and estimates all its neighbours without touching their records.

mod edges;
mod entries;
mod projected;
mod projection;
mod record;
mod search;

use std::fmt;
use std::sync::Arc;

use anear_kernels::keys::SLOTS;
use anear_vectors::centre::Centre;
use anear_vectors::encode::{Codes, Encoded};
use anear_vectors::store::{Bytes, Sections};
use anear_vectors::words::Word;
use anear_vectors::{Error, Job, Result, Rows};

use self::projection::{MAX_WIDTH, Projection, WIDTH_STEP};
use self::record::Shape;
use crate::graph::twins::Twins;
use crate::{Dial, Searcher, Structure, StructureRecipe, graph};

const MAX_DEGREE: usize = 4 * SLOTS;
const LEAST_DEFAULT_SLACK: f32 = 0.0;

#[derive(Clone, Copy)]
pub(crate) struct FusedRecipe {
    /// Bits in an edge's code. By default it is chosen from the data.
    width: Option<usize>,
    degree: usize,
}

impl FusedRecipe {
    pub fn read(word: &mut Word) -> Result<Self> {
        Ok(Self {
            width: word.number("width", WIDTH_STEP..=MAX_WIDTH, WIDTH_STEP)?,
            degree: word.number("degree", SLOTS..=MAX_DEGREE, SLOTS)?.unwrap_or(SLOTS),
        })
    }

    fn saved_shape(&self, code_bytes: usize) -> Result<Shape> {
        let width = self.width.ok_or_else(|| Error::Format("the saved spec lacks fused's width".into()))?;
        Ok(Shape { code_bytes, width, degree: self.degree })
    }
}

impl fmt::Display for FusedRecipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let width = self.width.map(|width| format!("width={width},")).unwrap_or_default();
        write!(formatter, "fused({width}degree={})", self.degree)
    }
}

impl StructureRecipe for FusedRecipe {
    fn build(&self, rows: &dyn Rows, stored: Encoded, job: &Job) -> Result<Arc<dyn Structure>> {
        let graph = graph::build::by_products(rows, &stored, self.degree, job)?;
        let job = job.step("coding edges");
        let centre = Centre::of(rows, stored.metric(), &job);
        let (projection, stretch) = Projection::train(rows, &graph, self.width, &job)?;
        let shape = Shape {
            code_bytes: stored.encoder().code_bytes(),
            width: projection.width(),
            degree: self.degree,
        };
        let code = edges::EdgeCode { centre: &centre, projection: &projection, stretch, shape };
        let (stored, query_length) = edges::encode(rows, stored, &graph, code, &job)?;
        let (centre, projection, twins) = (centre.clone(), projection.clone(), graph.twins.clone());
        let fused = Fused {
            stored,
            shape,
            entries: Bytes::copy_of::<u8>(&[]),
            twins,
            centre,
            projection,
            query_length,
        };
        Ok(Arc::new(entries::add(fused, rows, &graph, code, &job)?))
    }

    fn codes(&self, sections: &Sections, count: usize, code_bytes: usize) -> Result<Codes> {
        let shape = self.saved_shape(code_bytes)?;
        Ok(shape.codes(sections.bytes("rows", count, shape.stride())?))
    }

    fn load(&self, sections: &Sections, stored: Encoded) -> Result<Arc<dyn Structure>> {
        let shape = self.saved_shape(stored.encoder().code_bytes())?;
        Ok(Arc::new(Fused {
            entries: sections.records("entries", shape.of_entries().stride())?,
            twins: Twins::load(&sections.folder("twins"))?,
            centre: Centre::load(sections, stored.dimension(), stored.metric())?,
            projection: Projection::load(&sections.folder("projection"), stored.dimension(), shape.width)?,
            query_length: sections.values("query_length", 1)?[0],
            stored,
            shape,
        }))
    }
}

#[derive(Clone)]
struct Fused {
    /// Its codes lie within the records.
    stored: Encoded,
    shape: Shape,
    /// Records with edges alone, to the nodes where walks start.
    entries: Bytes,
    twins: Twins,
    centre: Centre,
    projection: Projection,
    /// Under `ip`, estimates are best for a query as long as the rows that win, so it is scaled to this.
    query_length: f32,
}

impl Structure for Fused {
    fn recipe(&self) -> Arc<dyn StructureRecipe> {
        Arc::new(FusedRecipe { width: Some(self.shape.width), degree: self.shape.degree })
    }

    fn stored(&self) -> &Encoded {
        &self.stored
    }

    fn dial(&self) -> Option<Dial> {
        Some(Dial { name: "slack", least: -0.2, least_default: LEAST_DEFAULT_SLACK, step: 0.06 })
    }

    fn searcher(self: Arc<Self>) -> Box<dyn Searcher> {
        Box::new(search::FusedSearcher::new(self))
    }

    fn save(&self) -> Sections {
        self.centre
            .save()
            .with("entries", self.entries.clone())
            .with_values("query_length", &[self.query_length])
            .with_folder("twins", self.twins.save())
            .with_folder("projection", self.projection.save())
    }
}
