//! Finding the nearest centroids, which `ivf` and `late` both do by a cascade of their own.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use anear_vectors::scan::{self, Unencoded};
use anear_vectors::words::{self, Word};
use anear_vectors::{Chosen, Error, Job, Kind, Knob, Result, Rows, Values};

use crate::spec::{STRUCTURES, check_structure};
use crate::{Cascade, Hints, Scope, Settings, Source, Spec, StructureRecipe};

pub(crate) const NPROBE: Knob = Knob { name: "nprobe", values: Values::Count };
/// A scan of centroids with more values than this goes by 4-bit codes first.
const MOST_SCANNED_BYTES: usize = 1 << 16;
/// Centroids get the coarsest codes that find the nearest for this share of some rows.
const CODES_SUFFICE: f64 = 0.9;
pub(crate) const TRIAL_ROWS: usize = 256;
const MANY_PROBES: usize = 4;

/// A spec for a structure's centroids, which may leave their encoder to be chosen.
#[derive(Clone)]
pub(crate) enum Route {
    Structure(Arc<dyn StructureRecipe>),
    Whole(Spec),
}

impl Route {
    pub fn check(&self, kind: Kind) -> Result<()> {
        match self {
            Self::Structure(structure) => check_structure(&**structure, kind),
            Self::Whole(spec) => spec.check(kind),
        }
    }

    pub fn from_stages(stages: &[Vec<Word>]) -> Result<Self> {
        let route = match stages {
            [words] if words.len() == 1 => Self::Structure(STRUCTURES.resolve(&words[0])?),
            _ => Self::Whole(Spec::from_stages(stages)?),
        };
        let uses_disk = match &route {
            Self::Structure(structure) => structure.is_on_disk(),
            Self::Whole(spec) => spec.uses_disk(),
        };
        if uses_disk {
            Err(stages[0][0].error("a route stays in memory, so it takes no disk"))
        } else {
            Ok(route)
        }
    }
}

impl FromStr for Route {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_stages(&words::parse(text)?)
    }
}

impl fmt::Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Structure(structure) => structure.fmt(formatter),
            Self::Whole(spec) => spec.fmt(formatter),
        }
    }
}

/// An index of `centroids`, in which the rows of `source` find their nearest.
pub(crate) fn router(route: &Route, centroids: &dyn Rows, source: &Source, job: &Job) -> Result<Cascade> {
    let build = |spec: &Spec| Cascade::build(spec, centroids, source.metric, Hints::default(), job);
    let structure = match route {
        Route::Whole(spec) => return build(spec),
        Route::Structure(structure) => structure.to_string(),
    };
    if centroids.is_sparse() {
        return build(&format!("{structure}/f16").parse()?);
    }
    let drawn = source.rows.sample(TRIAL_ROWS, &mut job.random("router"));
    let queries = Chosen { source: source.rows, rows: &drawn };
    let exact =
        scan::nearest(&Unencoded(centroids, source.metric), &queries, scan::Wanted::best(1), job)?.concat();
    let is_long_scan = structure == "flat" && centroids.count() * centroids.dimension() > MOST_SCANNED_BYTES;
    // Queries that are unlike the rows probe so many lists that a rough order of those will do.
    let (short, probed) = match source.whitening {
        Some(_) => (format!("pq({},bits=4)", centroids.dimension()), MANY_PROBES),
        None => ("pq(bits=4) > i8".into(), 1),
    };
    for stages in &[&short, "i8"][usize::from(!is_long_scan)..] {
        let router = build(&format!("{structure}/{stages}").parse()?)?;
        let found = router.search_batch(&queries, &routing(&router, probed), Scope::default(), job)?;
        let same = found
            .iter()
            .zip(&exact)
            .filter(|(found, exact)| found.hits.iter().any(|hit| hit.row() == exact.row()));
        if same.count() as f64 >= CODES_SUFFICE * drawn.len() as f64 {
            return Ok(router);
        }
    }
    build(&format!("{structure}/f32").parse()?)
}

/// Settings that find nearly all of the `lists` nearest centroids.
pub(crate) fn routing(router: &Cascade, lists: usize) -> Settings<'static> {
    let reach = router.dial().map(|dial| dial.ample);
    let is_rough =
        router.stages_in_memory().count() == 1 && router.stages_in_memory().all(|stage| stage.is_in_blocks());
    Settings {
        k: lists,
        reach,
        candidates: if is_rough { lists } else { lists + lists / 4 + 12 },
        is_rough,
        ..Settings::default()
    }
}
