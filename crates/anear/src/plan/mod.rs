//! Building a cascade for some rows, and measuring it.

mod auto;
mod candidates;
mod drift;
mod health;
mod planner;
mod settings;

use std::sync::Arc;

use anear_indexes::{Cascade, Health, Hints};
use anear_vectors::encode::exact_word;
use anear_vectors::{Job, Rows};
use serde::{Deserialize, Serialize};

pub(crate) use self::planner::Planner;
use crate::calibration::Calibration;
use crate::{Metric, Result};

/// A cascade, with what was measured of it.
pub(crate) struct Tuned {
    pub cascade: Arc<Cascade>,
    pub calibration: Calibration,
    /// Why it has this spec.
    pub reason: String,
    pub trained: Trained,
    pub health: Health,
}

/// What a cascade's encoders did with their rows when they were trained. Later merges have only decoded rows to measure by.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Trained {
    /// Each stage's mean squared error.
    errors: Vec<f64>,
    /// The share of the true neighbours that an exact search finds.
    recall: f64,
    /// The most rows that this holds for.
    rows: usize,
}

impl Trained {
    /// More rows lie closer together, so the same codes tell them apart less well.
    fn recall_among(&self, rows: usize) -> f64 {
        let odds = self.recall * (self.rows as f64 / rows as f64).min(1.0).powf(0.25);
        odds / (odds + 1.0 - self.recall).max(f64::MIN_POSITIVE)
    }
}

/// How to keep rows that have no structure.
#[derive(Clone, Copy)]
pub(crate) struct Buffering {
    /// Scans may take a shortcut.
    pub screened: bool,
    /// Rows that came quantised may stay so, and meet queries in 16 bits.
    pub packed: bool,
}

impl Tuned {
    /// Keeps `rows` as they are, to be scanned.
    pub fn buffer(
        rows: &dyn Rows,
        metric: Metric,
        fidelity: Fidelity,
        Buffering { screened, packed }: Buffering,
        job: &Job,
    ) -> Result<Self> {
        let spec = format!("flat/{}", if packed { exact_word(rows, job)? } else { None }.unwrap_or("f32"));
        let cascade = Cascade::build(&spec.parse()?, rows, metric, Hints::default(), job)?;
        Ok(Self {
            cascade: Arc::new(if screened {
                cascade.with_screen(usize::MAX, usize::MAX, job)?
            } else {
                cascade
            }),
            health: Health::new(),
            calibration: Calibration { stored_error: fidelity.error, ..Calibration::exact() },
            reason: "the rows are recent".into(),
            trained: Trained { errors: Vec::new(), recall: fidelity.recall, rows: rows.count() },
        })
    }

    /// That of its most precise copy.
    pub fn fidelity(&self) -> Fidelity {
        Fidelity { error: self.calibration.stored_error, recall: self.trained.recall }
    }
}

/// How much of the originals some rows have.
#[derive(Clone, Copy)]
pub(crate) struct Fidelity {
    /// Their root mean square error, as a share of their length.
    pub error: f64,
    /// The share of the true neighbours that an exact search of them finds.
    pub recall: f64,
}

impl Fidelity {
    pub const WHOLE: Self = Self { error: 0.0, recall: 1.0 };

    /// That of at least one row, given each one's.
    pub fn mean(rows: impl ExactSizeIterator<Item = Self>) -> Self {
        let count = rows.len() as f64;
        let (squares, recall) =
            rows.fold((0.0, 0.0), |sums, row| (sums.0 + row.error * row.error, sums.1 + row.recall));
        Self { error: (squares / count).sqrt(), recall: recall / count }
    }
}

/// Where a new cascade's rows come from.
#[derive(Clone, Copy)]
pub(crate) enum Descent<'a> {
    /// From users.
    New,
    /// From what came after the main segment.
    Later,
    /// The first so many from those rows of the main segment, whose codes are kept unless the rest have drifted.
    Merged(&'a Tuned, &'a [u32]),
    /// From another index, which is given if they are the very rows of its one segment.
    Rebuilt(Option<&'a Tuned>),
}
