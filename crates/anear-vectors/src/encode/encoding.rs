//! One stage of a spec: any transforms, and an encoder.

use std::fmt;
use std::mem::discriminant;
use std::str::FromStr;
use std::sync::Arc;

use anear_kernels::matrix::Matrix;

use super::mapped::{MappedRecipe, Mapping};
use super::{ENCODERS, Recipe};
use crate::learn::pca::MAX_COMPONENTS;
use crate::words::{self, Lexicon, Word};
use crate::{Error, Job, Kind, MAX_DIMENSION, MAX_ROWS, Metric, Result, ensure};

enum Transform {
    Disk,
    Residual,
    Mass(f32),
    Centroid(Option<usize>),
    Map(Mapping),
}

static TRANSFORMS: Lexicon<Transform> = Lexicon::new(
    "a transform",
    &[
        ("disk", |_| Ok(Transform::Disk)),
        ("residual", |_| Ok(Transform::Residual)),
        ("mass", |word| Ok(Transform::Mass(word.real("share", 0.01..=1.0)?.unwrap_or(0.7)))),
        ("centroid", |word| Ok(Transform::Centroid(word.number("count", 1..=MAX_ROWS, 1)?))),
        ("prefix", |word| Ok(Transform::Map(Mapping::Prefix(width(word, MAX_DIMENSION)?)))),
        ("pca", |word| Ok(Transform::Map(Mapping::Pca(width(word, MAX_COMPONENTS)?)))),
        ("opq", |_| Ok(Transform::Map(Mapping::Opq))),
    ],
);

fn width(word: &mut Word, most: usize) -> Result<usize> {
    word.number("d", 1..=most, 1)?
        .ok_or_else(|| word.error(format_args!("{0} needs a width, as in {0}(64)", word.name)))
}

/// One stage of a spec, such as `residual/i8`.
#[derive(Clone)]
pub struct Encoding {
    /// Whether its codes stay on disk.
    pub is_on_disk: bool,
    /// Whether it stores only what the stage before it, or a centroid, leaves out.
    pub residual: bool,
    /// If given, each row or token has the nearest of so many centroids, or of a number that is yet to be chosen.
    pub centroids: Option<Option<usize>>,
    /// If given, it stores only a sparse row's heaviest entries, up to this share of their summed magnitudes.
    pub mass: Option<f32>,
    /// The encoder.
    pub recipe: Arc<dyn Recipe>,
}

impl Encoding {
    /// Reads parsed `stages`, of which there must be one.
    pub fn from_stages(stages: &[Vec<Word>]) -> Result<Self> {
        if let Some(second) = stages.get(1) {
            return Err(second[0].error("an encoding has one stage"));
        }
        let (transforms, encoder) = stages[0].split_at(stages[0].len() - 1);
        Self::from_words(transforms, &encoder[0])
    }

    /// Reads the words of a stage: any `transforms`, then the `encoder`.
    pub fn from_words(transforms: &[Word], encoder: &Word) -> Result<Self> {
        if TRANSFORMS.resolve(encoder).is_ok() {
            return Err(encoder.error(format_args!("an encoder must follow, as in {}/f16", encoder.name)));
        }
        let (mut residual, mut mass, mut centroids, mut mappings) = (false, None, None, Vec::new());
        let mut is_on_disk = false;
        for transform in transforms {
            let is_repeated = match TRANSFORMS.resolve(transform)? {
                Transform::Disk => std::mem::replace(&mut is_on_disk, true),
                Transform::Map(mapping) => {
                    let is_repeated =
                        mappings.iter().any(|earlier| discriminant(earlier) == discriminant(&mapping));
                    mappings.push(mapping);
                    is_repeated
                }
                _ if !mappings.is_empty() => {
                    return Err(transform
                        .error(format_args!("{} must come before prefix, pca and opq", transform.name)));
                }
                Transform::Residual if mass.is_some() => {
                    return Err(transform.error("residual must come before mass"));
                }
                Transform::Residual => std::mem::replace(&mut residual, true),
                Transform::Mass(share) => mass.replace(share).is_some(),
                Transform::Centroid(_) if residual => {
                    return Err(transform.error("centroid must come before residual"));
                }
                Transform::Centroid(count) => centroids.replace(count).is_some(),
            };
            if is_repeated {
                return Err(transform.error(format_args!("{} is given twice", transform.name)));
            }
        }
        if centroids.is_some() && !residual {
            return Err(encoder.error("residual must follow centroid, as in centroid/residual/pq"));
        }
        let around = |inner, mapping| Arc::new(MappedRecipe(mapping, inner)) as Arc<dyn Recipe>;
        Ok(Self {
            is_on_disk,
            residual,
            centroids,
            mass,
            recipe: mappings.into_iter().rfold(ENCODERS.resolve(encoder)?, around),
        })
    }

    /// The size of the code of a dense row of this `dimension`.
    pub fn code_bytes(&self, dimension: usize) -> Result<usize> {
        let recipe = self.recipe.resolved(dimension).unwrap_or_else(|| self.recipe.clone());
        Ok(recipe.train(&Matrix::zeros(0, dimension), Metric::L2.into(), &Job::default())?.code_bytes())
    }

    /// Whether it needs an earlier stage, or a structure's centroids.
    pub fn adds_to_earlier(&self) -> bool {
        self.residual && self.centroids.is_none()
    }

    /// Refuses rows of a `kind` that it cannot store.
    pub fn check(&self, kind: Kind) -> Result<()> {
        let (recipe, name) = (&self.recipe, kind.name());
        let fitting = || ENCODERS.listed(|recipe| recipe.serves(kind));
        ensure!(recipe.serves(kind), Invalid, "{recipe} cannot store {name} rows; use {}", fitting());
        ensure!(
            !self.is_on_disk || kind != Kind::Text,
            Invalid,
            "text stays in memory, so {recipe} takes no disk"
        );
        ensure!(
            self.mass.is_none() || kind == Kind::Sparse,
            Invalid,
            "mass is for sparse rows, not {name} ones"
        );
        ensure!(
            self.centroids.is_none() || matches!(kind, Kind::Dense | Kind::Multi),
            Invalid,
            "centroid is for dense rows and tokens, not {name} rows"
        );
        Ok(())
    }
}

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_stages(&words::parse(text)?)
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if self.is_on_disk { "disk/" } else { "" })?;
        if let Some(count) = self.centroids {
            words::print(formatter, "centroid", &[words::option("count", count)])?;
            formatter.write_str("/")?;
        }
        let mass = self.mass.map(|share| format!("mass(share={share})/")).unwrap_or_default();
        write!(formatter, "{}{mass}{}", if self.residual { "residual/" } else { "" }, self.recipe)
    }
}
