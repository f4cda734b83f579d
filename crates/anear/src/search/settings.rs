//! Checking the settings that users name.

use std::collections::BTreeSet;

use anear_vectors::Knob;

use crate::schema::definition::FieldView;
use crate::{Error, Result, SearchOptions};

/// Refuses settings that are not among the `others`, and that no main segment of the `fields` has. Every segment takes
/// those that it has.
pub(super) fn check(fields: &[FieldView], others: &[Knob], options: &SearchOptions) -> Result<()> {
    let mains = || fields.iter().filter_map(|field| field.main());
    let knobs = || mains().flat_map(|main| main.cascade.knobs()).chain(others.iter().copied());
    // With no rows there is no structure to ask.
    let can_tell = |value: &f64| fields.iter().any(|field| field.parts().next().is_some()) || value.is_nan();
    for (name, value) in options.settings.iter().filter(|(_, value)| can_tell(value)) {
        let unknown = || {
            let known: BTreeSet<_> = knobs().map(|knob| knob.name).collect();
            let known = if known.is_empty() { "none".into() } else { Vec::from_iter(known).join(", ") };
            let specs: Vec<_> = fields.iter().map(|field| field.resolved_spec()).collect();
            Error::Invalid(format!(
                "unknown search option {name:?}; the settings of {} are: {known}",
                specs.join(" and ")
            ))
        };
        knobs().find(|knob| knob.name == name).ok_or_else(unknown)?.check(*value)?;
    }
    Ok(())
}
