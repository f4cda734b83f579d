//! A structure finds candidates, and each further stage rescores fewer of them more precisely.

mod order;
mod rescore;
mod search;

use std::sync::{Arc, Mutex};

use anear_vectors::encode::{Encoded, Shape};
use anear_vectors::store::Sections;
use anear_vectors::{Chosen, Job, Kind, Knob, Metric, Result, Rows};

use self::order::{InRowOrder, Order};
pub use self::search::{CANDIDATES, Found, Settings};
use crate::{Built, Dial, Previous, Source, Spec, Structure, Work};

/// A built [`Spec`].
pub struct Cascade {
    structure: Arc<dyn Structure>,
    rescoring: Vec<Encoded>,
    order: Order,
    idle: Mutex<Vec<search::Scratch>>,
}

impl Cascade {
    /// Builds the structure over at least one row, and encodes the rows for every stage. It keeps the edges
    /// or clusters of a `previous` cascade over the same rows if the spec allows.
    pub fn build(
        spec: &Spec,
        rows: &dyn Rows,
        metric: Metric,
        previous: Option<&Self>,
        job: &Job,
    ) -> Result<Self> {
        spec.check(if spec.bm25().is_some() && rows.is_sparse() { Kind::Text } else { Kind::of(rows) })?;
        let old_order = previous.map(|previous| previous.order.rows(rows.count())).transpose()?;
        let previous = previous
            .zip(old_order.as_deref())
            .map(|(old, order)| Previous { structure: &*old.structure, order });
        let Built { structure, order } =
            spec.structure.build(&Source { rows, metric, encoding: &spec.first, previous }, job)?;
        let mut cascade = Self::over(structure, Order::new(order.as_deref()));
        let ordered = order.as_deref().map(|order| Chosen { source: rows, rows: order });
        let rows = ordered.as_ref().map_or(rows, |ordered| ordered);
        for encoding in &spec.rescoring {
            cascade.rescoring.push(Encoded::build(encoding, rows, metric, Some(cascade.last_stage()), job)?);
        }
        Ok(cascade)
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(spec: &Spec, sections: &Sections, shape: Shape) -> Result<Self> {
        spec.check(shape.kind)?;
        let first = Encoded::load(&spec.first, &sections.folder("stage/0"), shape, None)?;
        let structure = spec.structure.load(&sections.folder("structure"), first)?;
        let mut cascade = Self::over(structure, Order::load(sections, shape.count)?);
        for (at, encoding) in (1..).zip(&spec.rescoring) {
            let stage = sections.folder(&format!("stage/{at}"));
            cascade.rescoring.push(Encoded::load(encoding, &stage, shape, Some(cascade.last_stage()))?);
        }
        Ok(cascade)
    }

    fn over(structure: Arc<dyn Structure>, order: Order) -> Self {
        Self { structure, rescoring: Vec::new(), order, idle: Mutex::default() }
    }

    /// All that it holds. Large sections are shared, not copied.
    pub fn save(&self) -> Sections {
        let sections = self.order.save().with_folder("structure", self.structure.save());
        (0..)
            .zip(self.stages())
            .fold(sections, |all, (at, stage)| all.with_folder(&format!("stage/{at}"), stage.save()))
    }

    /// Its spec, with every option resolved.
    pub fn spec(&self) -> Spec {
        Spec {
            structure: self.structure.recipe(),
            first: self.structure.stored().encoding().clone(),
            rescoring: self.rescoring.iter().map(|stage| stage.encoding().clone()).collect(),
        }
    }

    /// How many rows it holds.
    pub fn count(&self) -> usize {
        self.structure.stored().count()
    }

    /// The structure's dial.
    pub fn dial(&self) -> Option<Dial> {
        self.structure.dial()
    }

    /// The structure's settings, the dial's first.
    pub fn structure_knobs(&self) -> impl Iterator<Item = Knob> {
        self.dial().map(|dial| dial.knob).into_iter().chain(self.structure.knobs().iter().copied())
    }

    /// Every setting that a search may override.
    pub fn knobs(&self) -> impl Iterator<Item = Knob> {
        let rescoring =
            [CANDIDATES, rescore::PRUNE, rescore::PATIENCE].into_iter().filter(|_| self.rescores());
        self.structure_knobs().chain(self.structure.stored().knobs().iter().copied()).chain(rescoring)
    }

    /// Whether a search takes more candidates than hits. A first stage in blocks is scanned with rounded
    /// tables, so with no later stage it rescores its own candidates.
    pub fn rescores(&self) -> bool {
        !self.rescoring.is_empty() || self.structure.stored().is_in_blocks() || self.structure.estimates()
    }

    /// Every stage, first to last. Their rows are in the structure's order.
    pub fn stages(&self) -> impl Iterator<Item = &Encoded> {
        std::iter::once(self.structure.stored()).chain(&self.rescoring)
    }

    /// The rows as the last stage holds them, whose costs searches report.
    pub fn most_precise(&self) -> Result<InRowOrder<'_>> {
        InRowOrder::new(self.last_stage(), &self.order)
    }

    /// What scanning the first stage costs one query.
    pub fn scan_work(&self) -> Work {
        (self.count() * self.structure.stored().scan_work(true)) as Work
    }

    /// What an exact search costs one query.
    pub fn exact_work(&self) -> Work {
        (self.count() * self.last_stage().scan_work(false)) as Work
    }

    fn last_stage(&self) -> &Encoded {
        self.rescoring.last().unwrap_or(self.structure.stored())
    }
}
