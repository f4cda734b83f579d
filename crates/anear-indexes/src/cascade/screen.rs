//! Scanning by a bit for each value first.
//!
//! The signs of a row give a bound that its cost is very likely to exceed. Only the rows whose bounds are within
//! the cutoff are scored by the first stage, so how much is spared depends on the data, and the recall does not.

use std::sync::OnceLock;

use anear_vectors::encode::{BOUND, Codes, DenseCodes, Encoded, Encoding, Offsets, Scorer, Shape, Stage};
use anear_vectors::scan::RowScorer;
use anear_vectors::store::Sections;
use anear_vectors::{Hit, Job, Kind, Knobs, Result, Rows, Top, Vector};

use super::scope::Allowed;
use super::views::Views;
use crate::Work;

/// Searches keep views and blocks of up to this many times its size.
pub(super) const COPIES: usize = super::views::MOST_COPIES + 2;
const ENCODING: &str = "rabitq(1)";
/// A screen pays only where the first stage's codes are this many times as long as its own.
const LEAST_SAVING: usize = 4;
/// For fewer rows, preparing the query takes longer than scoring them all.
const LEAST_ROWS: usize = 96;
/// Likewise for a filter's rows, whose view must be found first.
const LEAST_IN_VIEW: usize = 384;
/// The cutoff is renewed after this many rows at first, and then after ever more.
const FIRST_ROWS: usize = 512;
const MOST_ROWS: usize = 8192;

pub(super) struct Screen {
    /// In blocks, if all rows are scanned. Otherwise a filter's rows are gathered into a view.
    signs: DenseCodes,
    views: Views,
    /// All of them in blocks, once a scan has needed that.
    whole: OnceLock<Codes>,
}

impl Screen {
    /// `None` if it would not pay, or take more than `room` bytes. It serves scans of all rows best `in_blocks`.
    pub fn build(first: &Encoded, in_blocks: bool, room: usize, job: &Job) -> Result<Option<Self>> {
        let (kept, encoding) = (first.encoding(), ENCODING.parse::<Encoding>()?);
        let suits =
            first.kind() == Kind::Dense && kept.recipe.is_fine() && !kept.residual && !kept.is_on_disk;
        if !suits || first.count() < LEAST_ROWS {
            return Ok(None);
        }
        let bytes = encoding.code_bytes(first.dimension())?;
        if first.bytes_read() < LEAST_SAVING * bytes || first.count() * bytes > room {
            return Ok(None);
        }
        let signs = Encoded::build(&encoding, first, first.metric(), None, job)?;
        Ok(Self::of(&if in_blocks { signs.for_scans(job)? } else { signs }))
    }

    pub fn load(sections: &Sections, shape: Shape) -> Result<Option<Self>> {
        let signs = (!sections.is_empty() && shape.kind == Kind::Dense)
            .then(|| Encoded::load(&ENCODING.parse()?, sections, shape, None));
        Ok(signs.transpose()?.as_ref().and_then(Self::of))
    }

    fn of(signs: &Encoded) -> Option<Self> {
        Some(Self {
            signs: signs.get::<DenseCodes>()?.clone(),
            views: Views::new(signs.count()),
            whole: OnceLock::new(),
        })
    }

    pub fn save(&self) -> Sections {
        self.signs.save()
    }

    /// What a scan of the `allowed` rows through it costs.
    pub fn work(&self, allowed: &Allowed) -> Work {
        let rows = if self.signs.codes().blocks().is_some() { self.signs.count() } else { allowed.count() };
        (rows * self.signs.bytes_read() / 2) as Work
    }

    pub fn screener(&self, first: &Encoded) -> Screener {
        Screener {
            signs: self.signs.encoder().clone().scorer(),
            first: first.scorer(),

            bound: [(BOUND.name.into(), 0.0)],
            within: Top::new(1),
            hopeful: Vec::new(),
            places: Vec::new(),
            costs: Vec::new(),
        }
    }
}

/// One thread's state.
pub(super) struct Screener {
    signs: Box<dyn Scorer>,
    first: Box<dyn RowScorer>,
    bound: [(String, f64); 1],
    within: Top,
    hopeful: Vec<Hit>,
    places: Vec<u32>,
    costs: Vec<f32>,
}

impl Screener {
    /// Offers `top` the `allowed` rows that may be among its best. It misses at most about that share of them.
    pub fn scan(
        &mut self,
        Screen { signs, views, whole }: &Screen,
        query: Vector,
        allowed: &Allowed,
        missed: f32,
        top: &mut Top,
    ) -> Result<()> {
        self.first.prepare(query);
        let least = if signs.codes().blocks().is_some() { LEAST_ROWS } else { LEAST_IN_VIEW };
        if allowed.count() < least && allowed.list().len() < least {
            offer(&mut *self.first, allowed.list(), &mut self.costs, top);
            return Ok(());
        }
        let head = signs.encoder().head().filter(|_| signs.codes().blocks().is_none());
        let gather = |head| signs.codes().chosen_in_blocks(head, allowed.list());
        if let Some(head) = head.filter(|_| allowed.among.is_none() && whole.get().is_none()) {
            _ = whole.set(gather(head)?);
        }
        let gathered = head.filter(|_| allowed.among.is_some()).map(|head| (head, allowed.list()));
        let view = gathered.map(|(head, places)| views.of(places, || gather(head))).transpose()?;
        let codes = view.as_ref().map(|view| &view.codes).or(whole.get()).unwrap_or(signs.codes());
        let place = |row: u32| match gathered {
            Some((_, places)) => Some(places[row as usize]),
            None => Some(row).filter(|&row| allowed.among.as_ref().is_none_or(|among| among.has(row))),
        };
        // This is near the normal quantile.
        self.bound[0].1 = f64::from((-2.0 * missed.clamp(1e-6, 0.3).ln()).sqrt() - 0.75);
        self.signs.hasten(Knobs(&self.bound));
        self.signs.prepare(query.values);
        let (count, mut start) = (gathered.map_or(signs.count(), |(_, places)| places.len()), 0);
        while start < count {
            let rows = if top.cutoff() < f32::INFINITY {
                (3 * start).clamp(4 * FIRST_ROWS, MOST_ROWS)
            } else {
                FIRST_ROWS
            };
            let part = start..count.min(start + rows);
            start = part.end;
            self.within.reset(part.len());
            self.within.limit(top.cutoff());
            self.signs.scan(codes, part, Offsets::default(), &mut self.within);
            self.hopeful.clear();
            self.hopeful.extend(
                self.within.unsorted().iter().filter_map(|hit| Some(Hit::new(place(hit.row())?, hit.cost()))),
            );
            self.score_hopeful(top);
        }
        Ok(())
    }

    /// The most promising rows go first, so that the cutoff soon rules the others out.
    fn score_hopeful(&mut self, top: &mut Top) {
        let first = (top.keep() + top.keep() / 2).min(self.hopeful.len());
        if first < self.hopeful.len() {
            self.hopeful.select_nth_unstable(first);
        }
        for hits in <[_; 2]>::from(self.hopeful.split_at(first)) {
            self.places.clear();
            self.places.extend(hits.iter().filter(|hit| hit.cost() <= top.cutoff()).map(|hit| hit.row()));
            offer(&mut *self.first, &self.places, &mut self.costs, top);
            top.tighten();
        }
    }
}

fn offer(first: &mut dyn RowScorer, places: &[u32], costs: &mut Vec<f32>, top: &mut Top) {
    costs.resize(places.len(), 0.0);
    first.gather(places, f32::INFINITY, costs);
    places.iter().zip(costs).for_each(|(&place, cost)| top.offer(place, *cost));
}
