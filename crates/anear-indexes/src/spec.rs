//! The string that names a composition.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use anear_vectors::encode::Encoding;
use anear_vectors::text::Bm25;
use anear_vectors::words::{self, Lexicon, Reader, Word};
use anear_vectors::{Error, Kind, Result, ensure};

use crate::StructureRecipe;
use crate::buckets::{BucketsRecipe, Forest, Lsh};
use crate::flat::FlatRecipe;
use crate::fused::FusedRecipe;
use crate::ivf::IvfRecipe;
use crate::late::LateRecipe;
use crate::postings::PostingsRecipe;
use crate::walked::{Family, WalkedRecipe};

const MAX_STAGES: usize = 16;

pub(crate) static STRUCTURES: Lexicon<Arc<dyn StructureRecipe>> = Lexicon::new(
    "a structure",
    &[
        ("flat", |_| Ok(Arc::new(FlatRecipe::Scanned))),
        ("fused", |word| Ok(Arc::new(FusedRecipe::read(word)?))),
        ("forest", |word| Ok(Arc::new(BucketsRecipe::<Forest>::read(word)?))),
        ("hnsw", |word| Ok(Arc::new(WalkedRecipe::read(Family::hnsw(word)?, word)?))),
        ("ivf", |word| Ok(Arc::new(IvfRecipe::read(word)?))),
        ("late", |word| Ok(Arc::new(LateRecipe::read(word)?))),
        ("lsh", |word| Ok(Arc::new(BucketsRecipe::<Lsh>::read(word)?))),
        ("nsg", |word| Ok(Arc::new(WalkedRecipe::read(Family::nsg(word)?, word)?))),
        ("none", |_| Ok(Arc::new(FlatRecipe::Unsearched))),
        ("postings", |word| Ok(Arc::new(PostingsRecipe::read(word)?))),
        ("vamana", |word| Ok(Arc::new(WalkedRecipe::read(Family::vamana(word)?, word)?))),
    ],
);

/// Makes `name` a word of every spec that this process reads, those in files included.
pub fn register(name: &'static str, read: Reader<Arc<dyn StructureRecipe>>) -> Result<()> {
    STRUCTURES.add(name, read)
}

/// A structure over a first stage, then any stages that rescore: `fused/i8 > residual/i8`.
#[derive(Clone)]
pub struct Spec {
    pub(crate) structure: Arc<dyn StructureRecipe>,
    pub(crate) first: Encoding,
    pub(crate) rescoring: Vec<Encoding>,
}

impl FromStr for Spec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_stages(&words::parse(text)?)
    }
}

impl Spec {
    /// Refuses a `kind` of rows that it cannot index.
    pub fn check(&self, kind: Kind) -> Result<()> {
        let checks = || {
            check_structure(&*self.structure, kind)?;
            self.encodings().try_for_each(|stage| stage.check(kind))?;
            ensure!(
                kind != Kind::Sparse || !self.first.residual,
                Invalid,
                "sparse rows cannot be residuals of centroids"
            );
            ensure!(
                self.first.centroids.is_none() || self.structure.takes_centroid(),
                Invalid,
                "{} cannot take centroid in its first stage",
                self.structure
            );
            ensure!(
                kind != Kind::Text || self.rescoring.is_empty(),
                Invalid,
                "bm25 is exact, so no stage can follow it"
            );
            Ok(())
        };
        checks().map_err(|cause| Error::Invalid(format!("spec \"{self}\": {cause}")))
    }

    /// Refuses a `dimension` of dense rows or of tokens that it cannot index.
    pub fn check_dimension(&self, dimension: usize) -> Result<()> {
        self.encodings()
            .try_for_each(|stage| stage.recipe.check(dimension))
            .map_err(|cause| Error::Invalid(format!("spec \"{self}\": {cause}")))
    }

    /// Whether it is meant to find rows, and not only to rescore them.
    pub fn is_searched(&self) -> bool {
        self.structure.is_searched()
    }

    /// Whether any part of it stays on disk.
    pub fn uses_disk(&self) -> bool {
        self.structure.is_on_disk() || self.encodings().any(|stage| stage.is_on_disk)
    }

    /// How each stage stores the rows, first to last.
    pub fn encodings(&self) -> impl Iterator<Item = &Encoding> {
        std::iter::once(&self.first).chain(&self.rescoring)
    }

    /// How it reads and ranks text, if it is for text.
    pub fn bm25(&self) -> Option<Bm25> {
        self.first.recipe.bm25()
    }

    pub(crate) fn from_stages(stages: &[Vec<Word>]) -> Result<Self> {
        if let Some(extra) = stages.get(MAX_STAGES) {
            return Err(extra[0].error(format_args!("a spec may have at most {MAX_STAGES} stages")));
        }
        let (head, first) = (&stages[0][0], &stages[0][1..]);
        let structure = STRUCTURES.resolve(head)?;
        let lacks_encoder = || head.error(format_args!("an encoder must follow, as in {}/f16", head.name));
        let encoding = |words: &[Word]| {
            let (encoder, transforms) = words.split_last().ok_or_else(lacks_encoder)?;
            Encoding::from_words(transforms, encoder)
        };
        let spec = Self {
            structure,
            first: encoding(first)?,
            rescoring: stages[1..].iter().map(|words| encoding(words)).collect::<Result<_>>()?,
        };
        if spec.first.adds_to_earlier() && !spec.structure.has_centroids() {
            return Err(first[0].error("residual needs an earlier stage or centroids, as in flat/i8 > residual/i8 or ivf/residual/pq"));
        }
        if spec.first.is_on_disk && spec.is_searched() {
            return Err(first[0].error(
                "a first stage is searched in memory; disk is for a later one, as in ivf/pq > disk/f16",
            ));
        }
        let adds_to_disk =
            |((before, stage), _): &((&Encoding, &Encoding), _)| before.is_on_disk && stage.adds_to_earlier();
        if let Some((_, words)) = spec.encodings().zip(&spec.rescoring).zip(&stages[1..]).find(adds_to_disk) {
            return Err(words[0]
                .error("residual cannot add to a stage on disk; store the whole there, as in disk/f16"));
        }
        Ok(spec)
    }
}

pub(crate) fn check_structure(structure: &dyn StructureRecipe, kind: Kind) -> Result<()> {
    let fitting = || STRUCTURES.listed(|structure| structure.serves(kind) && structure.is_searched());
    ensure!(
        structure.serves(kind),
        Invalid,
        "{structure} cannot index {} rows; use {}",
        kind.name(),
        fitting()
    );
    structure.check(kind)
}

impl fmt::Display for Spec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.structure, self.first)?;
        self.rescoring.iter().try_for_each(|stage| write!(formatter, " > {stage}"))
    }
}

impl fmt::Debug for Spec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
