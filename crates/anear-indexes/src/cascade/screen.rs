//! Scanning by a bit for each value first.
//!
//! The signs of a row give a bound that its cost is very likely to exceed. Only the rows whose bounds are within
//! the cutoff are scored by the first stage, so how much is spared depends on the data, and the recall does not.

use anear_vectors::encode::{BOUND, Encoded, Shape};
use anear_vectors::scan::RowScorer;
use anear_vectors::store::Sections;
use anear_vectors::{Hit, Job, Knobs, Result, Rows, Top, Vector};

use super::scope::Allowed;
use crate::Work;

const ENCODING: &str = "rabitq(1)";
/// A screen pays only where the first stage's codes are this many times as long as its own.
const LEAST_SAVING: usize = 4;
/// For fewer rows, preparing the query takes longer than scoring them all.
const LEAST_ROWS: usize = 96;
/// What a row costs beyond its bytes, unless it lies in a block.
const ROW_OVERHEAD: Work = 96;
/// The cutoff is renewed after this many rows at first, and then after ever more.
const FIRST_ROWS: usize = 512;
const MOST_ROWS: usize = 8192;

pub(super) struct Screen(Encoded);

impl Screen {
    /// `None` if it would not pay, or take more than `room` bytes. It serves scans of all rows best `in_blocks`.
    pub fn build(first: &Encoded, in_blocks: bool, room: usize, job: &Job) -> Result<Option<Self>> {
        let bytes = first.dimension().next_multiple_of(128) / 8 + 8;
        let pays = first.count() >= LEAST_ROWS && first.bytes_read() >= LEAST_SAVING * bytes;
        if first.is_sparse()
            || !first.encoding().recipe.is_fine()
            || first.encoding().residual
            || !pays
            || first.count() * bytes > room
        {
            return Ok(None);
        }
        let signs = Encoded::build(&ENCODING.parse()?, first, first.metric(), None, job)?;
        Ok(Some(Self(if in_blocks { signs.for_scans(job) } else { signs.for_gathers(job) }?)))
    }

    pub fn load(sections: &Sections, shape: Shape) -> Result<Option<Self>> {
        (!sections.is_empty())
            .then(|| Encoded::load(&ENCODING.parse()?, sections, shape, None).map(Self))
            .transpose()
    }

    pub fn save(&self) -> Sections {
        self.0.save()
    }

    /// What a scan through it costs, unless there are too few `allowed` rows.
    pub fn work(&self, allowed: &Allowed) -> Option<Work> {
        let (rows, overhead) =
            if self.0.is_in_blocks() { (self.0.count(), 0) } else { (allowed.count(), ROW_OVERHEAD) };
        (allowed.count() >= LEAST_ROWS).then(|| rows as Work * (self.0.bytes_read() as Work + overhead))
    }

    pub fn screener(&self, first: &Encoded) -> Screener {
        Screener {
            signs: self.0.scorer(),
            first: first.scorer(),
            blocks: self.0.is_in_blocks().then(|| self.0.count()),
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
    signs: Box<dyn RowScorer>,
    first: Box<dyn RowScorer>,
    /// How many rows there are, if they lie in blocks.
    blocks: Option<usize>,
    bound: [(String, f64); 1],
    within: Top,
    hopeful: Vec<Hit>,
    places: Vec<u32>,
    costs: Vec<f32>,
}

impl Screener {
    /// Offers `top` the `allowed` rows that may be among its best. It misses at most about that share of them.
    pub fn scan(&mut self, query: Vector, allowed: &Allowed, missed: f32, top: &mut Top) {
        // This is near the normal quantile.
        self.bound[0].1 = f64::from((-2.0 * missed.clamp(1e-6, 0.3).ln()).sqrt() - 0.75);
        self.signs.hasten(Knobs(&self.bound));
        self.signs.prepare(query);
        self.first.prepare(query);
        let (count, mut start) = (self.blocks.unwrap_or_else(|| allowed.list().len()), 0);
        while start < count {
            let (part, cutoff) =
                (start..count.min(start + (3 * start).clamp(FIRST_ROWS, MOST_ROWS)), top.cutoff());
            start = part.end;
            self.hopeful.clear();
            if self.blocks.is_some() {
                self.within.reset(part.len());
                self.within.limit(cutoff);
                self.signs.scan(part, &mut self.within);
                let is_allowed = |hit: &&Hit| allowed.among.as_ref().is_none_or(|among| among.has(hit.row()));
                self.hopeful.extend(self.within.unsorted().iter().filter(is_allowed));
            } else {
                let places = &allowed.list()[part];
                self.costs.resize(places.len(), 0.0);
                self.signs.gather(places, cutoff, &mut self.costs);
                let within = places.iter().zip(&self.costs).filter(|(_, bound)| **bound <= cutoff);
                self.hopeful.extend(within.map(|(&place, &bound)| Hit::new(place, bound)));
            }
            self.score_hopeful(top);
        }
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
            self.costs.resize(self.places.len(), 0.0);
            self.first.gather(&self.places, f32::INFINITY, &mut self.costs);
            self.places.iter().zip(&self.costs).for_each(|(&place, &cost)| top.offer(place, cost));
            top.tighten();
        }
    }
}
