//! Encoders: the ways to store a vector.
//!
//! To add one, write a file beside this one with a [`Recipe`], an [`Encoder`] and a [`Scorer`], and add
//! its word to the table here; from another crate, call [`register`]. Every structure and every stage of a cascade can then use it.

mod binary;
mod clustered;
mod codes;
mod dense;
mod encoded;
mod exact;
mod float32;
mod grid;
mod labelled;
mod mapped;
mod multi;
mod normed;
mod pq;
mod row_scorers;
mod scaled;
mod sparse;
mod whole;

use std::fmt;
use std::mem::discriminant;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use anear_kernels::tokens::Lanes;

use self::mapped::{MappedRecipe, Mapping};
use crate::pca::MAX_COMPONENTS;
use crate::{MAX_DIMENSION, Whitening};
pub use codes::{Codes, Head};
pub use dense::DenseCodes;
pub use encoded::{Basis, Carried, Encoded, Shape, Stage};
pub use exact::exact_word;
pub use grid::BOUND;
pub use labelled::Labelled;
pub use multi::TokenCodes;
pub use sparse::SparseFormat;

use self::scaled::ScaledRecipe;
use crate::store::Sections;
use crate::text::Bm25;
use crate::words::{self, Reader, Vocabulary, Word};
use crate::{Error, Job, Kind, Knob, Knobs, MAX_ROWS, Metric, Result, Rows, Top, ensure};

static ENCODERS: Vocabulary<Arc<dyn Recipe>> = Vocabulary::new(
    "an encoder",
    &[
        ("f32", |_| Ok(Arc::new(float32::Float32Recipe))),
        ("f16", |_| Ok(ScaledRecipe::<half::f16>::per_row("f16"))),
        ("bf16", |_| Ok(ScaledRecipe::<half::bf16>::per_row("bf16"))),
        ("fixed", scaled::fixed),
        ("i8", |_| Ok(ScaledRecipe::<i8>::per_row("i8"))),
        ("i4", |_| Ok(Arc::new(grid::GridRecipe::I4))),
        ("rabitq", |word| Ok(Arc::new(grid::GridRecipe::rabitq(word)?))),
        ("pq", pq::read),
        ("bytes", |_| Ok(Arc::new(whole::WholeRecipe))),
        ("binary", |_| Ok(Arc::new(binary::BinaryRecipe))),
        ("blocked", sparse::SparseRecipe::blocked),
        ("packed", sparse::SparseRecipe::packed),
        ("bm25", Bm25::read),
    ],
);

enum Transform {
    Disk,
    Residual,
    Mass(f32),
    Centroid(Option<usize>),
    Map(Mapping),
}

static TRANSFORMS: Vocabulary<Transform> = Vocabulary::new(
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

/// Makes `name` a word of every spec that this process reads, those in files included.
pub fn register(name: &'static str, read: Reader<Arc<dyn Recipe>>) -> Result<()> {
    ENCODERS.add(name, read)
}

/// An encoder's word with its options: what to train. It prints as that word.
pub trait Recipe: fmt::Display + Send + Sync {
    /// This recipe with the options filled in that depend on the `dimension`, if it has such.
    fn resolved(&self, _dimension: usize) -> Option<Arc<dyn Recipe>> {
        None
    }

    /// Refuses options that cannot work on dense rows of this `dimension`.
    fn check(&self, _dimension: usize) -> Result<()> {
        Ok(())
    }

    /// The runs of dimensions that it encodes each on its own, if it does.
    fn runs(&self, _dimension: usize) -> Vec<Range<usize>> {
        Vec::new()
    }

    /// Whether its scorers are quick to prepare, and their costs those of the decoded vectors to about 14 bits.
    /// Batches can then be scanned by products, and a residual stage can add to the costs.
    fn is_fine(&self) -> bool {
        false
    }

    /// Whether it can store rows of this `kind`.
    fn serves(&self, kind: Kind) -> bool {
        matches!(kind, Kind::Dense | Kind::Multi) || (kind == Kind::Sparse && self.sparse().is_some())
    }

    /// Learns what the encoder needs from dense `rows`, of which there may be none.
    fn train(&self, _rows: &dyn Rows, _metric: Metric, _job: &Job) -> Result<Arc<dyn Encoder>> {
        Err(Error::Invalid(format!("{self} cannot store dense rows")))
    }

    /// Like [`train`](Self::train), for queries of which a `whitening` may be known.
    fn train_for(
        &self,
        _whitening: Option<&Whitening>,
        rows: &dyn Rows,
        metric: Metric,
        job: &Job,
    ) -> Result<Arc<dyn Encoder>> {
        self.train(rows, metric, job)
    }

    /// Reads what [`Encoder::save`] wrote.
    fn load(&self, _sections: &Sections, _dimension: usize, _metric: Metric) -> Result<Arc<dyn Encoder>> {
        Err(Error::Format(format!("{self} cannot store dense rows")))
    }

    /// How it stores sparse rows, if it can.
    fn sparse(&self) -> Option<SparseFormat> {
        None
    }

    /// How it stores text, if it can.
    fn bm25(&self) -> Option<Bm25> {
        None
    }
}

/// Turns rows into codes of one size. It owns no vectors.
///
/// Codes start at multiples of 4 bytes. Any bytes at all must decode and score without a panic.
pub trait Encoder: Send + Sync {
    /// The size of a code: a multiple of 4.
    fn code_bytes(&self) -> usize;

    /// Whether codes decode to the very values that were encoded.
    fn is_lossless(&self) -> bool {
        false
    }

    /// The start of a code, if its scorer can [`scan`](Scorer::scan) that in [blocks](Codes::blocks).
    fn head(&self) -> Option<Head> {
        None
    }

    /// Whether a [hastened](Scorer::hasten) scorer's costs are so rough that its hits must be scored again.
    fn is_rough_in_haste(&self) -> bool {
        false
    }

    /// The settings that [`Scorer::hasten`] reads.
    fn knobs(&self) -> &[Knob] {
        &[]
    }

    /// Writes the code of `row` over zeros. It may use `row` as scratch.
    fn encode(&self, row: &mut [f32], code: &mut [u8]);

    /// Adds the vector that `code` stands for to `sums`.
    fn add_decoded(&self, code: &[u8], sums: &mut [f32]);

    /// State for one query at a time.
    fn scorer(self: Arc<Self>) -> Box<dyn Scorer>;

    /// The same for all tokens of a query at once, if it has a faster way than decoding a document's tokens.
    fn token_scorer(self: Arc<Self>) -> Option<Box<dyn TokenScorer>> {
        None
    }

    /// What training learnt.
    fn save(&self) -> Sections;
}

/// Scores codes for one query.
pub trait Scorer: Send {
    /// Allows shortcuts that make the costs of later queries a little rougher. A first stage takes them.
    fn hasten(&mut self, _knobs: Knobs) {}

    /// Turns to a new query.
    fn prepare(&mut self, query: &[f32]);

    /// The cost of the vector that `code` stands for.
    fn cost(&self, code: &[u8]) -> f32;

    /// See [`RowScorer::gather`](crate::scan::RowScorer::gather). The codes are whole.
    fn gather(&mut self, codes: &Codes, rows: &[u32], _cutoff: f32, costs: &mut [f32]) {
        codes.gather(
            rows,
            costs.len(),
            0..codes.get(0).len(),
            #[inline(always)]
            |at, code| costs[at] = self.cost(code),
        );
    }

    /// Offers a run of rows to `top`, for one dynamic call.
    fn scan(&mut self, codes: &Codes, rows: Range<usize>, offsets: Offsets, top: &mut Top) {
        codes.for_each(
            rows,
            #[inline(always)]
            |row, code| top.offer(row as u32, offsets.add_to(row, self.cost(code))),
        );
    }
}

/// Scores the codes of tokens for all tokens of one query.
pub trait TokenScorer: Send {
    /// Turns to a new query, whose tokens lie back to back.
    fn prepare(&mut self, query: &[f32]);

    /// Fills `costs` for a run of `tokens`, as [`anear_kernels::tokens`] lays them out.
    fn costs(&mut self, codes: &Codes, tokens: Range<usize>, costs: &mut [Lanes]);
}

/// What a cluster adds to the costs of its rows' codes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offsets<'a> {
    /// For all of them.
    pub base: f32,
    /// For each row of the index, if there are any.
    pub per_row: &'a [f32],
}

impl Offsets<'_> {
    /// The whole cost of `row`.
    #[inline]
    pub fn add_to(&self, row: usize, cost: f32) -> f32 {
        self.base + self.per_row.get(row).map_or(cost, |offset| offset + cost)
    }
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

    /// Whether it needs an earlier stage, or a structure's centroids.
    pub fn adds_to_earlier(&self) -> bool {
        self.residual && self.centroids.is_none()
    }

    /// Refuses rows of a `kind` that it cannot store.
    pub fn check(&self, kind: Kind) -> Result<()> {
        let fitting = match kind {
            Kind::Dense | Kind::Multi => "f32, f16, bf16, fixed, i8, i4, rabitq, pq, bytes or binary",
            Kind::Sparse => "f32, f16, bf16, fixed, i8, i4, blocked or packed",
            Kind::Text => "bm25",
        };
        let (recipe, name) = (&self.recipe, kind.name());
        ensure!(recipe.serves(kind), Invalid, "{recipe} cannot store {name} rows; use {fitting}");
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
