//! A structure finds candidates, and each further stage rescores fewer of them more precisely.

mod familiar;
mod order;
mod quest;
mod rescore;
mod scope;
mod scratch;
mod screen;
mod search;
mod views;

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock};

use anear_vectors::encode::{Basis, Encoded, Shape};
use anear_vectors::store::Sections;
use anear_vectors::{Job, Knob, Knobs, Metric, Result, Rows, Whitening};

pub use self::familiar::Strangeness;
pub use self::order::InRowOrder;
use self::order::Order;
pub use self::rescore::{PATIENCE, PRUNE, Patience, unpruned};
pub use self::scope::Scope;
use self::screen::Screen;
pub use self::search::{CANDIDATES, Expected, Found, Settings};
use crate::{Built, Dial, Merged, Previous, Source, Spec, Structure, Work};

/// A built [`Spec`].
pub struct Cascade {
    structure: Arc<dyn Structure>,
    rescoring: Vec<Encoded>,
    order: Order,
    screen: Option<Screen>,
    /// About the mean of the rows, once it was needed.
    centre: OnceLock<Vec<f32>>,
    idle: Mutex<Vec<scratch::Scratch>>,
}

/// A cascade that a new one's rows were decoded from.
#[derive(Clone, Copy)]
pub enum Earlier<'a> {
    /// It has the same rows. Its edges or clusters are kept if the spec allows.
    SameRows(&'a Cascade),
    /// It has some of them. Its encoders and their codes are kept if the spec allows.
    Merged(Merged<'a>),
}

impl Merged<'_> {
    /// Where the old cascade has each of `count` new rows.
    pub(crate) fn places(&self, count: usize) -> Result<Vec<Option<u32>>> {
        let places = self.cascade.order.places()?;
        Ok((0..count).map(|row| self.rows.get(row).map(|&old| places.of(old))).collect())
    }
}

impl Cascade {
    /// Builds the structure over at least one row, and encodes the rows for every stage.
    pub fn build(
        spec: &Spec,
        rows: &dyn Rows,
        metric: Metric,
        earlier: Option<Earlier>,
        job: &Job,
    ) -> Result<Self> {
        Self::build_for(None, spec, rows, metric, earlier, job)
    }

    /// Like [`build`](Self::build), for queries of which a `whitening` may be known.
    pub fn build_for(
        whitening: Option<&Whitening>,
        spec: &Spec,
        rows: &dyn Rows,
        metric: Metric,
        earlier: Option<Earlier>,
        job: &Job,
    ) -> Result<Self> {
        spec.check(rows.kind())?;
        let (same, merged) = match earlier {
            Some(Earlier::SameRows(old)) => (Some((old, old.order.rows(rows.count())?)), None),
            Some(Earlier::Merged(merged)) => (None, Some(merged)),
            None => (None, None),
        };
        let previous = same.as_ref().map(|(old, order)| Previous { structure: &*old.structure, order });
        let source = Source { rows, metric, encoding: &spec.first, whitening, previous, merged };
        let Built { structure, order } = spec.structure.build(&source, job)?;
        let mut cascade = Self::over(structure, Order::new(order.as_deref()));
        for (number, encoding) in (1..).zip(&spec.rescoring) {
            let basis = Basis { previous: Some(cascade.last_stage()), ..Basis::default() };
            cascade.rescoring.push(source.encode_stage(number, encoding, order.as_deref(), basis, job)?);
        }
        Ok(cascade)
    }

    /// Adds signs of the rows that spare a scan most of them, unless they would take over `room` bytes.
    pub fn with_screen(self, room: usize, job: &Job) -> Result<Self> {
        Ok(Self { screen: Screen::build(self.structure.stored(), self.dial().is_none(), room, job)?, ..self })
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(spec: &Spec, sections: &Sections, shape: Shape) -> Result<Self> {
        spec.check(shape.kind)?;
        let first = Encoded::load(&spec.first, &sections.folder("stage/0"), shape, None)?;
        let structure = spec.structure.load(&sections.folder("structure"), first)?;
        let mut cascade = Self::over(structure, Order::load(sections, shape.count)?);
        cascade.screen = Screen::load(&sections.folder("screen"), shape)?;
        for (at, encoding) in (1..).zip(&spec.rescoring) {
            let stage = sections.folder(&format!("stage/{at}"));
            cascade.rescoring.push(Encoded::load(encoding, &stage, shape, Some(cascade.last_stage()))?);
        }
        Ok(cascade)
    }

    fn over(structure: Arc<dyn Structure>, order: Order) -> Self {
        Self {
            structure,
            rescoring: Vec::new(),
            order,
            screen: None,
            centre: OnceLock::new(),
            idle: Mutex::default(),
        }
    }

    /// All that it holds. Large sections are shared, not copied.
    pub fn save(&self) -> Sections {
        let sections = self.order.save().with_folder("structure", self.structure.save());
        let sections =
            sections.with_folder("screen", self.screen.as_ref().map(Screen::save).unwrap_or_default());
        (0..)
            .zip(self.stages())
            .fold(sections, |all, (at, stage)| all.with_folder(&format!("stage/{at}"), stage.save()))
    }

    /// The most bytes that it takes, with what searches make when they first need it and then keep.
    pub fn footprint(&self) -> usize {
        let screen =
            self.screen.as_ref().filter(|_| self.dial().is_some()).map_or(0, |screen| screen.save().size());
        self.save().size() + self.order.save().size() + screen * (views::MOST_COPIES + 2)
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

    /// See [`Structure::health`].
    pub fn health(&self) -> Result<crate::Health> {
        self.structure.health()
    }

    /// Whether `knobs` hold a setting of the structure's own, so that the user wants to see what it does.
    pub fn is_forced_by(&self, knobs: Knobs) -> bool {
        !knobs.0.is_empty() && self.structure_knobs().any(|knob| knobs.get(knob).is_some())
    }

    fn structure_knobs(&self) -> impl Iterator<Item = Knob> {
        self.dial().map(|dial| dial.knob).into_iter().chain(self.structure.knobs().iter().copied())
    }

    /// Every setting that a search may override.
    pub fn knobs(&self) -> impl Iterator<Item = Knob> {
        let rescoring = [CANDIDATES, PRUNE, PATIENCE].into_iter().filter(|_| self.rescores());
        self.structure_knobs().chain(self.structure.stored().knobs().iter().copied()).chain(rescoring)
    }

    /// Whether a search takes more candidates than hits. A first stage that is rough in haste
    /// rescores its own candidates if no later one does.
    pub fn rescores(&self) -> bool {
        !self.rescoring.is_empty()
            || self.structure.stored().is_rough_in_haste()
            || self.structure.estimates()
    }

    /// Whether its last stage holds the very values that it was given.
    pub fn is_lossless(&self) -> bool {
        self.last_stage().is_lossless()
    }

    /// Whether it has kept a dense encoder of an `earlier` cascade.
    pub fn shares_encoders_with(&self, earlier: &Self) -> bool {
        let stages = self.stages().zip(earlier.stages());
        let mut dense = stages.filter_map(|(new, old)| new.dense().zip(old.dense()));
        dense.any(|(new, old)| Arc::ptr_eq(new.encoder(), old.encoder()))
    }

    /// Every stage, first to last. Their rows are in the structure's order.
    pub fn stages(&self) -> impl Iterator<Item = &Encoded> {
        std::iter::once(self.structure.stored()).chain(&self.rescoring)
    }

    /// The rows as the last stage holds them, whose costs searches report.
    pub fn most_precise(&self) -> Result<InRowOrder<'_>> {
        self.in_row_order(self.last_stage())
    }

    /// The rows as one of its stages holds them.
    pub fn in_row_order<'a>(&'a self, stage: &'a Encoded) -> Result<InRowOrder<'a>> {
        InRowOrder::new(stage, &self.order)
    }

    /// What scanning the first stage costs one query.
    pub fn scan_work(&self) -> Work {
        (self.count() * self.structure.stored().scan_work(true)) as Work
    }

    /// What an exact search costs one query.
    pub fn exact_work(&self) -> Work {
        (self.count() * self.last_stage().scan_work(false)) as Work
    }

    /// The structure, if it is an `S`.
    pub(crate) fn structure<S: Structure>(&self) -> Option<&S> {
        (&*self.structure as &dyn Any).downcast_ref()
    }

    /// Sparse rows are shared out among the stages anew, and only the last must not cut them again.
    pub(crate) fn stage_to_carry(&self, number: usize) -> Option<&Encoded> {
        self.stages().nth(number).filter(|stage| !stage.is_sparse() || number == self.rescoring.len())
    }

    fn last_stage(&self) -> &Encoded {
        self.rescoring.last().unwrap_or(self.structure.stored())
    }
}
