//! A structure finds candidates, and each further stage rescores fewer of them more precisely.

mod exact;
mod familiar;
mod held;
mod order;
mod quest;
mod rescore;
mod rows;
mod scope;
mod scratch;
mod screen;
mod search;
mod views;

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock};

use anear_vectors::disk::{OnDisk, Pages};
use anear_vectors::encode::{Basis, Encoded, Shape};
use anear_vectors::store::Sections;
use anear_vectors::{Job, Knob, Knobs, Metric, Result, Rows, Whitening};

pub use self::familiar::Strangeness;
use self::held::Held;
use self::order::Order;
pub use self::rescore::{PATIENCE, PRUNE, Patience, unpruned};
pub use self::scope::Scope;
use self::screen::Screen;
pub use self::search::{CANDIDATES, Expected, Found, Settings};
use crate::{Built, Dial, Merged, Previous, Source, Spec, Structure, Work};

/// A built [`Spec`].
pub struct Cascade {
    structure: Arc<dyn Structure>,
    /// First to last. Only a structure that is never searched has its first on disk.
    stages: Vec<Held>,
    order: Order,
    screen: Option<Screen>,
    /// About the mean of the rows, once it was needed.
    centre: OnceLock<Vec<f32>>,
    /// How far the first copy of a row can lie from the last, likewise.
    gap: OnceLock<f32>,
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

/// What a build may know besides its rows.
#[derive(Clone, Copy, Default)]
pub struct Hints<'a> {
    /// Where the rows come from.
    pub earlier: Option<Earlier<'a>>,
    /// What is known of queries that are unlike them.
    pub whitening: Option<&'a Whitening>,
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
        Hints { earlier, whitening }: Hints,
        job: &Job,
    ) -> Result<Self> {
        spec.check(rows.kind())?;
        let (same, merged) = match earlier {
            Some(Earlier::SameRows(old)) => (Some((old, old.order.rows(rows.count())?)), None),
            Some(Earlier::Merged(merged)) => (None, Some(merged)),
            None => (None, None),
        };
        let previous = same.as_ref().map(|(old, order)| Previous { structure: &*old.structure, order });
        let (encoding, second, arranged) = (&spec.first, spec.rescoring.first(), &OnceLock::new());
        let source = Source { rows, metric, encoding, whitening, previous, merged, second, arranged };
        let Built { mut structure, order } = spec.structure.build(&source, job)?;
        let mut stages = vec![Held::new(structure.stored().clone(), job)?];
        if let Held::Disk(first) = &stages[0] {
            structure = spec.structure.load(&structure.save(), first.hollow().clone())?;
        }
        stages.extend(structure.second_stage().cloned().map(Held::Disk));
        for (number, encoding) in spec.encodings().enumerate().skip(stages.len()) {
            let basis = Basis { previous: stages[number - 1].in_memory(), ..Basis::default() };
            stages
                .push(Held::new(source.encode_stage(number, encoding, order.as_deref(), basis, job)?, job)?);
        }
        Ok(Self::over(structure, stages, Order::new(order.as_deref())))
    }

    /// Adds signs of the rows that spare a scan most of them, unless they would take over `most` bytes, or the footprint beyond `room`.
    pub fn with_screen(self, most: usize, room: usize, job: &Job) -> Result<Self> {
        let most = most.min(room.saturating_sub(self.footprint()) / (1 + screen::COPIES));
        Ok(Self { screen: Screen::build(self.structure.stored(), self.dial().is_none(), most, job)?, ..self })
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(spec: &Spec, sections: &Sections, shape: Shape) -> Result<Self> {
        spec.check(shape.kind)?;
        let mut stages: Vec<Held> = Vec::new();
        for (at, encoding) in spec.encodings().enumerate() {
            stages.push(Held::load(
                encoding,
                &sections.folder(&format!("stage/{at}")),
                shape,
                stages.last(),
            )?);
        }
        let (own, first) = (sections.folder("structure"), stages[0].outline().clone());
        let structure = match stages.get(1).and_then(Held::on_disk) {
            Some(second) => spec.structure.load_beside(&own, first, second)?,
            None => spec.structure.load(&own, first)?,
        };
        let screen = Screen::load(&sections.folder("screen"), shape)?;
        Ok(Self { screen, ..Self::over(structure, stages, Order::load(sections, shape.count)?) })
    }

    fn over(structure: Arc<dyn Structure>, stages: Vec<Held>, order: Order) -> Self {
        Self {
            structure,
            stages,
            order,
            screen: None,
            centre: OnceLock::new(),
            gap: OnceLock::new(),
            idle: Mutex::default(),
        }
    }

    /// All that it holds. Large sections are shared, not copied.
    pub fn save(&self) -> Sections {
        let sections = self.order.save().with_folder("structure", self.structure.save());
        let sections =
            sections.with_folder("screen", self.screen.as_ref().map(Screen::save).unwrap_or_default());
        (0..)
            .zip(&self.stages)
            .fold(sections, |all, (at, stage)| all.with_folder(&format!("stage/{at}"), stage.save()))
    }

    /// The most bytes that it takes, with what searches make when they first need it and then keep.
    pub fn footprint(&self) -> usize {
        let screen =
            self.screen.as_ref().filter(|_| self.dial().is_some()).map_or(0, |screen| screen.save().size());
        let caches: usize = self.pages().map(Pages::cache_size).sum();
        self.save().size() + self.order.save().size() + screen * screen::COPIES + caches
    }

    /// Reads and checks every page that stays on disk.
    pub fn verify(&self, job: &Job) -> Result<()> {
        self.pages().try_for_each(|pages| pages.for_each(job, |_, _| Ok(())))
    }

    fn pages(&self) -> impl Iterator<Item = &Pages> {
        self.stages.iter().filter_map(Held::on_disk).map(OnDisk::pages).chain(self.structure.own_pages())
    }

    /// Its spec, with every option resolved.
    pub fn spec(&self) -> Spec {
        Spec {
            structure: self.structure.recipe(),
            first: self.structure.stored().encoding().clone(),
            rescoring: self.stages[1..].iter().map(|stage| stage.outline().encoding().clone()).collect(),
        }
    }

    /// What its rows are.
    pub fn shape(&self) -> Shape {
        self.structure.stored().shape()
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
        self.stages.len() > 1 || self.structure.stored().is_rough_in_haste() || self.structure.estimates()
    }

    /// Whether its last stage holds the very values that it was given.
    pub fn is_lossless(&self) -> bool {
        self.last_stage().outline().is_lossless()
    }

    /// Whether it has kept a dense encoder of an `earlier` cascade.
    pub fn shares_encoders_with(&self, earlier: &Self) -> bool {
        let stages = self.stages.iter().zip(&earlier.stages);
        let mut dense = stages.filter_map(|(new, old)| new.outline().dense().zip(old.outline().dense()));
        dense.any(|(new, old)| Arc::ptr_eq(new.encoder(), old.encoder()))
    }

    /// The stages that are in memory, first to last. Their rows are in the structure's order.
    pub fn stages_in_memory(&self) -> impl Iterator<Item = &Encoded> {
        self.stages.iter().filter_map(Held::in_memory)
    }

    /// What scanning the first stage costs one query.
    pub fn scan_work(&self) -> Work {
        (self.count() * self.structure.stored().scan_work(true)) as Work
    }

    /// What an exact search costs one query.
    pub fn exact_work(&self) -> Work {
        self.last_stage().exact_work()
    }

    /// The structure, if it is an `S`.
    pub(crate) fn structure<S: Structure>(&self) -> Option<&S> {
        (&*self.structure as &dyn Any).downcast_ref()
    }

    /// Sparse rows are shared out among the stages anew, and only the last must not cut them again. None of their codes is read.
    pub(crate) fn stage_to_carry(&self, number: usize, job: &Job) -> Option<Result<Encoded>> {
        let stage = self.stages.get(number)?;
        match stage.outline().is_sparse() {
            true => (number + 1 == self.stages.len()).then(|| Ok(stage.outline().clone())),
            false => Some(stage.whole(job)),
        }
    }

    fn last_stage(&self) -> &Held {
        &self.stages[self.stages.len() - 1]
    }
}
