//! The named settings that one search may override.

use crate::{Result, ensure};

/// A setting that a structure, an encoder or a cascade offers.
#[derive(Clone, Copy, Debug)]
pub struct Knob {
    /// What users call it.
    pub name: &'static str,
    /// What it can be.
    pub values: Values,
}

/// What a [`Knob`] can be.
#[derive(Clone, Copy, Debug)]
pub enum Values {
    /// A whole number from 1 up.
    Count,
    /// A finite number from this one up.
    From(f64),
    /// One of these.
    OneOf(&'static [f64]),
}

impl Knob {
    /// Refuses a value that it cannot take.
    pub fn check(&self, value: f64) -> Result<()> {
        let name = self.name;
        match self.values {
            Values::Count => {
                ensure!(
                    value >= 1.0 && value.fract() == 0.0,
                    Invalid,
                    "{name} must be a whole number from 1 up"
                );
            }
            Values::From(least) => {
                let fits = value >= least && (value as f32).is_finite();
                ensure!(fits, Invalid, "{name} must be a finite number from {least} up");
            }
            Values::OneOf(choices) => {
                let names = || choices.iter().map(f64::to_string).collect::<Vec<_>>().join(", ");
                ensure!(choices.contains(&value), Invalid, "{name} must be one of {}", names());
            }
        }
        Ok(())
    }
}

/// The settings that a search was given, each of them checked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Knobs<'a>(pub &'a [(String, f64)]);

impl Knobs<'_> {
    /// The value of `knob`, if it was given.
    #[inline]
    pub fn get(&self, knob: Knob) -> Option<f64> {
        self.0.iter().rfind(|(name, _)| name == knob.name).map(|setting| setting.1)
    }
}
