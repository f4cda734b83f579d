//! From what users ask of a search to a cascade's settings.

use anear_indexes::{CANDIDATES, Expected, Settings, Work};
use anear_vectors::{Knobs, ensure};

use crate::calibration::Plan;
use crate::plan::Tuned;
use crate::snapshot::Snapshot;
use crate::{Error, Result, SearchOptions};

/// The share of neighbours that a scan's shortcut may miss at the default effort: half of what a search may.
const SCAN_MISSED: f64 = 0.025;

/// Refuses settings that the main segment does not have. Later segments take those that they have too.
pub(super) fn check(snapshot: &Snapshot, options: &SearchOptions) -> Result<()> {
    let knobs = || snapshot.main().into_iter().flat_map(|main| main.cascade.knobs());
    // With no rows there is no structure to ask.
    let can_tell = |value: &f64| !snapshot.segments.is_empty() || value.is_nan();
    for (name, value) in options.settings.iter().filter(|(_, value)| can_tell(value)) {
        let unknown = || {
            let known: Vec<_> = knobs().map(|knob| knob.name).collect();
            let (spec, known) =
                (snapshot.resolved_spec(), if known.is_empty() { "none".into() } else { known.join(", ") });
            Error::Invalid(format!("unknown search option {name:?}; the settings of {spec} are: {known}"))
        };
        knobs().find(|knob| knob.name == name).ok_or_else(unknown)?.check(*value)?;
    }
    Ok(())
}

impl Tuned {
    /// What `options` come to under a `plan`, or `None` for an exact search.
    pub(super) fn settings<'a>(
        &self,
        plan: Plan,
        k: usize,
        options: &'a SearchOptions,
    ) -> Result<Option<Settings<'a>>> {
        let (curve, exact_work) = (&self.calibration.curves[plan.curve], self.cascade.exact_work());
        let point = match options.recall {
            _ if options.exact => None,
            Some(recall) => curve.at_recall(recall),
            None => curve.at_effort(options.effort.unwrap_or(1.0), exact_work),
        };
        let missed = options.recall.map_or_else(
            || SCAN_MISSED / options.effort.map_or(1.0, |effort| effort * effort),
            |recall| (1.0 - recall) / 2.0,
        );
        let usual =
            point.and_then(|point| curve.lengthened(point, plan.doublings, exact_work)).map(|point| {
                Settings {
                    expected: Some(Expected { work: point.work as Work, missed: missed as f32 })
                        .filter(|_| missed > 0.0),
                    is_wary: (options.filter.is_some() || options.allow.is_some())
                        && options.settings.is_empty(),
                    ..point.settings(k)
                }
            });
        if options.settings.is_empty() {
            return Ok(usual);
        }
        let (knobs, dial) = (Knobs(&options.settings), self.cascade.dial());
        let usual = usual.unwrap_or(Settings { k, candidates: usize::MAX, ..Settings::default() });
        let candidates = knobs.get(CANDIDATES).map_or(usual.candidates, |candidates| candidates as usize);
        ensure!(
            candidates >= k || options.min_score.is_some(),
            Invalid,
            "candidates must be a whole number from k up"
        );
        // A setting of the structure's own means that the structure is used, even where calibration would scan.
        let given = dial.and_then(|dial| knobs.get(dial.knob)).map(|reach| reach as f32);
        let reach = given
            .or(usual.reach)
            .or(dial.filter(|_| self.cascade.is_forced_by(knobs)).map(|dial| dial.ample));
        Ok(Some(Settings { reach, candidates, knobs, ..usual }))
    }
}
