//! Measuring recall against work at the end of a build, and choosing each search's settings by that.

mod curve;
mod exam;
mod form;
mod ladder;
mod marks;
mod probes;
mod survey;

use anear_indexes::{Cascade, Work};
use anear_vectors::{Job, Rows, Vector, ensure};
use serde::{Deserialize, Serialize};

use self::curve::{Curve, Point, Recall, log_share};
pub(crate) use self::probes::{MOST_PROBES, Probes, Thoroughness};
use crate::Result;

/// Recall is measured for these many neighbours, and for the nearest alone.
pub(crate) const K: usize = anear_indexes::CALIBRATED_K;
const DEEP_K: usize = 100;
/// A recall is refused if an exact search would fall more than this short of it.
const MOST_SHORT: f64 = 0.008;
const ERROR_SAMPLE: usize = 256;

/// What a build measured of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Calibration {
    /// One, or for sparse and multi-vector rows one for each of several forms of query: by rising length, and the
    /// typed ones last.
    pub lengths: Vec<Curves>,
    /// How many queries they were measured on.
    pub queries: usize,
    /// See [`Settings::familiar`](anear_indexes::Settings::familiar).
    pub familiar: Option<[f32; 2]>,
    /// The most precise copy's root mean square error, as a share of the rows' length.
    pub stored_error: f64,
}

/// For queries of one length.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Curves {
    /// How many entries or tokens they had, or 0 if these serve all.
    entries: usize,
    is_typed: bool,
    /// For [`K`] neighbours and fewer.
    pub usual: Curve,
    /// For [`DEEP_K`] and more, unless that is a good part of all rows.
    deep: Option<Curve>,
}

/// Which curves serve a query, and how often its work is to be doubled for a length that was not measured.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Plan {
    length: usize,
    doublings: u8,
}

/// What a search is asked for.
#[derive(Clone, Copy)]
pub(crate) enum Aim {
    Recall(f64),
    Effort(f64),
}

impl Calibration {
    /// For a scan of the original values, which needs no measuring.
    pub fn exact() -> Self {
        let whole = Recall { mean: 1.0, assured: 1.0, ceiling: 1.0 };
        let default = Point { recall: whole, first: whole, ..Point::default() };
        let usual = Curve { points: vec![default], default };
        Self {
            lengths: vec![Curves { entries: 0, is_typed: false, usual, deep: None }],
            queries: 0,
            familiar: None,
            stored_error: 0.0,
        }
    }

    /// Whether every search is exact, so that nothing was measured.
    pub fn is_exact(&self) -> bool {
        self.queries == 0
    }

    /// For rows that are never searched but exactly.
    pub fn unsearched(cascade: &Cascade, rows: &dyn Rows, job: &Job) -> Result<Self> {
        Ok(Self { stored_error: relative_error(rows, cascade, job)?, ..Self::exact() })
    }

    /// If the `rows` are a stored copy, `fidelity` is the share of true neighbours that they give.
    pub fn measure(
        cascade: &Cascade,
        rows: &dyn Rows,
        probes: &[Probes],
        fidelity: f64,
        familiar: Option<[f32; 2]>,
        job: &Job,
    ) -> Result<Self> {
        let parts = 2 * probes.len();
        let curves = |(at, each): (usize, &Probes)| {
            let climb = |probes, half| {
                ladder::climb(
                    cascade,
                    rows,
                    probes,
                    fidelity,
                    &job.part(2 * at + half..2 * at + half + 1, parts),
                )
            };
            Ok(Curves {
                entries: each.entries,
                is_typed: each.is_typed,
                usual: climb(each, 0)?,
                deep: each.deep.as_deref().map(|deep| climb(deep, 1)).transpose()?,
            })
        };
        Ok(Self {
            lengths: probes.iter().enumerate().map(curves).collect::<Result<_>>()?,
            queries: probes.iter().map(Probes::count).sum(),
            familiar,
            stored_error: relative_error(rows, cascade, job)?,
        })
    }

    /// Refuses what a damaged file may hold.
    pub fn checked(self) -> Result<Self> {
        ensure!(!self.lengths.is_empty(), Format, "the manifest has no calibration");
        Ok(self)
    }

    /// How to search for a `query`. A dense one has the default plan.
    pub fn plan_for(&self, query: Vector) -> Plan {
        if query.token_size > 0 {
            return self.plan_for_tokens(query.parts());
        }
        self.plan(query.parts(), form::are_typed(&query.values[..query.terms.len()]))
    }

    /// Likewise for so many `tokens`. Very few tell rows apart badly.
    pub fn plan_for_tokens(&self, tokens: usize) -> Plan {
        let (plan, shortest) = (self.plan(tokens, false), self.lengths[0].entries);
        if tokens >= shortest || self.lengths.len() == 1 {
            return plan;
        }
        Plan { doublings: (shortest as f32 / tokens.max(1) as f32).log2().round() as u8, ..plan }
    }

    fn plan(&self, entries: usize, is_typed: bool) -> Plan {
        let (typed, all) = (self.lengths.partition_point(|curves| !curves.is_typed), self.lengths.len());
        let (first, end) = if typed == 0 || (is_typed && typed < all) { (typed, all) } else { (0, typed) };
        let longer = first + self.lengths[first..end].partition_point(|curves| curves.entries < entries);
        if longer == end {
            let longest = self.lengths[end - 1].entries;
            return Plan {
                length: end - 1,
                doublings: if longest == 0 {
                    0
                } else {
                    (entries as f32 / longest as f32).log2().round() as u8
                },
            };
        }
        // Longer queries are harder for postings, and shorter ones for graphs.
        let shorter = longer.saturating_sub(usize::from(self.lengths[longer].entries > entries)).max(first);
        let is_dearer = self.lengths[shorter].usual.default.work > self.lengths[longer].usual.default.work;
        Plan { length: if is_dearer { shorter } else { longer }, doublings: 0 }
    }

    /// The search for `k` that meets an `aim`, or `None` for an exact one.
    pub fn point(&self, plan: Plan, k: usize, aim: Aim, exact_work: Work) -> Result<Option<Point>> {
        let Curves { usual, deep, .. } = &self.lengths[plan.length];
        let deep = deep
            .as_ref()
            .filter(|_| k > K)
            .map(|deep| (deep, log_share(K as f64, DEEP_K as f64, k.min(DEEP_K) as f64)));
        if let Aim::Recall(recall) = aim {
            let ceiling = deep
                .iter()
                .fold(usual.ceiling(k), |usual, (deep, share)| usual + share * (deep.ceiling(k) - usual));
            ensure!(
                recall <= ceiling + MOST_SHORT,
                Invalid,
                "recall {recall} is out of reach: the stored precision allows {ceiling:.3} at k = {k}, even with exact=True; \
                 for more, build with a finer last stage or more memory"
            );
        }
        let on = |curve: &Curve| {
            let point = match aim {
                Aim::Recall(recall) => {
                    curve.at_recall(recall, k).or_else(|| curve.at_recall(recall, k.max(K)))
                }
                Aim::Effort(effort) => curve.at_effort(effort, exact_work),
            };
            curve.lengthened(point?, plan.doublings, exact_work)
        };
        Ok(match deep {
            None => on(usual),
            Some((deep, _)) if k >= DEEP_K => on(deep),
            Some((deep, share)) => on(usual).zip(on(deep)).map(|(usual, deep)| usual.towards(&deep, share)),
        })
    }

    /// The curve with the lowest default recall, which speaks for all.
    pub fn weakest(&self) -> &Curve {
        let curves = self.lengths.iter().map(|curves| &curves.usual);
        curves.fold(&self.lengths[0].usual, |weakest, curve| {
            if curve.default.recall.mean < weakest.default.recall.mean { curve } else { weakest }
        })
    }

    /// The most that a default search costs.
    pub fn default_work(&self) -> Work {
        self.lengths.iter().map(|curves| curves.usual.default.work as Work).max().unwrap_or(0)
    }
}

fn relative_error(rows: &dyn Rows, cascade: &Cascade, job: &Job) -> Result<f64> {
    let (drawn, last) =
        (rows.sample(ERROR_SAMPLE, &mut job.random("error")), cascade.spec().encodings().count() - 1);
    let lengths = drawn.iter().map(|&row| f64::from(rows.row(row as usize).view().squared_length()));
    Ok((cascade.squared_errors(last, rows, &drawn, job)?
        / lengths.fold(f64::MIN_POSITIVE, |sum, length| sum + length))
    .sqrt())
}
