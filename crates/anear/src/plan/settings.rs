//! From what users ask of a search to a cascade's settings.

use anear_indexes::{CANDIDATES, Expected, Settings, Strangeness, Work};
use anear_vectors::{Knobs, ensure};

use super::Tuned;
use crate::calibration::{Aim, K, Plan};
use crate::{Result, SearchOptions};

/// The share of neighbours that a scan's shortcut may miss at the default effort: half of what a search may.
const SCAN_MISSED: f64 = 0.025;

impl Tuned {
    /// What `options` come to under a `plan`, or `None` for an exact search.
    pub(crate) fn settings<'a>(
        &self,
        plan: Plan,
        k: usize,
        options: &'a SearchOptions,
    ) -> Result<Option<Settings<'a>>> {
        if options.exact {
            return Ok(None);
        }
        let aim = options.recall.map_or(Aim::Effort(options.effort.unwrap_or(1.0)), Aim::Recall);
        let point = self.calibration.point(plan, k, aim, self.cascade.exact_work())?;
        let missed = options.recall.map_or_else(
            || SCAN_MISSED / options.effort.map_or(1.0, |effort| effort * effort),
            |recall| (1.0 - recall) / 2.0,
        );
        let usual = point.map(|point| Settings {
            expected: Some(Expected { work: point.work as Work, missed: missed as f32 })
                .filter(|_| missed > 0.0),
            is_traced: options.trace.is_some(),
            ..point.settings(k)
        });
        if options.settings.is_empty() {
            return Ok(usual.map(|usual| Settings {
                // A structure is measured for no fewer.
                k: if usual.reach.is_some() { k.max(K) } else { k },
                is_wary: options.filter.is_some() || options.allow.is_some(),
                familiar: self
                    .calibration
                    .familiar
                    .map(|[remoteness, centrality]| Strangeness { remoteness, centrality }),
                ..usual
            }));
        }
        let (knobs, dial) = (Knobs(&options.settings), self.cascade.dial());
        let usual = usual.unwrap_or(Settings { k, candidates: usize::MAX, ..Settings::default() });
        let candidates = knobs.get(CANDIDATES).map_or(usual.candidates, |candidates| candidates as usize);
        ensure!(
            candidates >= k || options.min_score.is_some(),
            Invalid,
            "candidates must be a whole number from k up, and here {k} hits are sought"
        );
        // A setting of the structure's own means that the structure is used, even where calibration would scan.
        let given = dial.and_then(|dial| knobs.get(dial.knob)).map(|reach| reach as f32);
        let reach = given
            .or(usual.reach)
            .or(dial.filter(|_| self.cascade.is_forced_by(knobs)).map(|dial| dial.ample));
        Ok(Some(Settings { reach, candidates, knobs, ..usual }))
    }
}
