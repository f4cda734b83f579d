//! `prefix`, `pca` and `opq`: any encoder, of the rows in other coordinates.

mod map;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use anear_kernels::matrix::Matrix;

use self::map::Map;
use super::{Codes, Encoder, Head, Offsets, Recipe, Scorer, Training};
use crate::learn::pca::MAX_COMPONENTS;
use crate::store::Sections;
use crate::{Job, Knob, Knobs, Metric, Result, Rows, Top, ensure};

/// Which coordinates.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mapping {
    /// The first so many.
    Prefix(usize),
    /// Those along so many principal axes.
    Pca(usize),
    /// Those along all of them, dealt out evenly among a product code's runs.
    Opq,
}

impl Mapping {
    fn width(self, dimension: usize) -> usize {
        if let Self::Prefix(width) | Self::Pca(width) = self { width } else { dimension }
    }
}

impl fmt::Display for Mapping {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Prefix(width) => write!(formatter, "prefix(d={width})"),
            Self::Pca(width) => write!(formatter, "pca(d={width})"),
            Self::Opq => formatter.write_str("opq"),
        }
    }
}

/// Around the recipe for the new coordinates.
pub(super) struct MappedRecipe(pub Mapping, pub Arc<dyn Recipe>);

impl fmt::Display for MappedRecipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.0, self.1)
    }
}

impl Recipe for MappedRecipe {
    fn resolved(&self, dimension: usize) -> Option<Arc<dyn Recipe>> {
        Some(Arc::new(Self(self.0, self.1.resolved(self.0.width(dimension))?)))
    }

    fn check(&self, dimension: usize) -> Result<()> {
        let (word, width) = (self.0, self.0.width(dimension));
        ensure!(width <= dimension, Invalid, "{word} is wider than the rows; d may be at most {dimension}");
        ensure!(
            word != Mapping::Opq || width <= MAX_COMPONENTS,
            Invalid,
            "opq takes at most {MAX_COMPONENTS} dimensions, not {width}; put pca({MAX_COMPONENTS}) before it"
        );
        self.1.check(width)
    }

    fn runs(&self, dimension: usize) -> Vec<Range<usize>> {
        self.1.runs(dimension)
    }

    fn train(
        &self,
        rows: &dyn Rows,
        Training { metric, whitening }: Training,
        job: &Job,
    ) -> Result<Arc<dyn Encoder>> {
        self.check(rows.dimension())?;
        let map = Map::train(self.0, &self.1.runs(rows.dimension()), whitening, rows, metric, job)?;
        let inner = self.1.train(&Through(rows, &map), map.inner_metric().into(), job)?;
        Ok(Arc::new(Mapped { map, inner }))
    }

    fn load(&self, sections: &Sections, dimension: usize, metric: Metric) -> Result<Arc<dyn Encoder>> {
        self.check(dimension)?;
        let map = Map::load(self.0, sections, dimension, metric)?;
        let inner = self.1.load(&sections.folder("inner"), map.width(), map.inner_metric())?;
        Ok(Arc::new(Mapped { map, inner }))
    }
}

struct Through<'a>(&'a dyn Rows, &'a Map);

impl Rows for Through<'_> {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn dimension(&self) -> usize {
        self.1.width()
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        let Matrix { mut values, .. } = self.0.block(row..row + 1);
        self.1.row(&mut values, out);
    }
}

struct Mapped {
    map: Map,
    inner: Arc<dyn Encoder>,
}

impl Encoder for Mapped {
    fn code_bytes(&self) -> usize {
        self.inner.code_bytes()
    }

    fn head(&self) -> Option<Head> {
        self.inner.head()
    }

    fn is_rough_in_haste(&self) -> bool {
        self.inner.is_rough_in_haste()
    }

    fn knobs(&self) -> &[Knob] {
        self.inner.knobs()
    }

    fn encode(&self, row: &mut [f32], code: &mut [u8]) {
        let mut mapped = vec![0.0; self.map.width()];
        self.map.row(row, &mut mapped);
        self.inner.encode(&mut mapped, code);
    }

    fn add_decoded(&self, code: &[u8], sums: &mut [f32]) {
        let mut mapped = vec![0.0; self.map.width()];
        self.inner.add_decoded(code, &mut mapped);
        self.map.add_unmapped(&mapped, sums);
    }

    fn scorer(self: Arc<Self>) -> Box<dyn Scorer> {
        let (inner, query) = (self.inner.clone().scorer(), vec![0.0; self.map.width()]);
        Box::new(MappedScorer { mapped: self, inner, query, spare: Vec::new(), base: 0.0 })
    }

    fn save(&self) -> Sections {
        self.map.save().with_folder("inner", self.inner.save())
    }
}

struct MappedScorer {
    mapped: Arc<Mapped>,
    inner: Box<dyn Scorer>,
    query: Vec<f32>,
    spare: Vec<f32>,
    /// What the map's part of the query leaves out of every cost.
    base: f32,
}

impl Scorer for MappedScorer {
    fn hasten(&mut self, knobs: Knobs) {
        self.inner.hasten(knobs);
    }

    fn prepare(&mut self, query: &[f32]) {
        query.clone_into(&mut self.spare);
        self.base = self.mapped.map.query(&mut self.spare, &mut self.query);
        self.inner.prepare(&self.query);
    }

    fn cost(&self, code: &[u8]) -> f32 {
        self.base + self.inner.cost(code)
    }

    fn gather(&mut self, codes: &Codes, rows: &[u32], cutoff: f32, costs: &mut [f32]) {
        self.inner.gather(codes, rows, cutoff - self.base, costs);
        costs.iter_mut().for_each(|cost| *cost += self.base);
    }

    fn scan(&mut self, codes: &Codes, rows: Range<usize>, offsets: Offsets, top: &mut Top) {
        self.inner.scan(codes, rows, Offsets { base: offsets.base + self.base, ..offsets }, top);
    }
}
