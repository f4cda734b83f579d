//! `bm25`: the word that says how text is cut up and weighted.

use std::fmt;
use std::sync::Arc;

use super::analyser::{Analyser, LANGUAGES};
use crate::encode::Recipe;
use crate::words::Word;
use crate::{Kind, Result};

/// The options of BM25.
#[derive(Clone, Copy, Debug)]
pub struct Bm25 {
    pub(super) k1: f32,
    pub(super) b: f32,
    stemmer: &'static str,
    stopwords: &'static str,
}

impl Default for Bm25 {
    fn default() -> Self {
        Self { k1: 1.2, b: 0.75, stemmer: "none", stopwords: "none" }
    }
}

impl Bm25 {
    pub(crate) fn read(word: &mut Word) -> Result<Arc<dyn Recipe>> {
        let languages: Vec<_> =
            ["none"].into_iter().chain(LANGUAGES.iter().map(|language| language.0)).collect();
        let usual = Self::default();
        Ok(Arc::new(Self {
            k1: word.real("k1", 0.0..=1000.0)?.unwrap_or(usual.k1),
            b: word.real("b", 0.0..=1.0)?.unwrap_or(usual.b),
            stemmer: word.one_of("stemmer", &languages)?.unwrap_or(usual.stemmer),
            stopwords: word.one_of("stopwords", &languages)?.unwrap_or(usual.stopwords),
        }))
    }

    /// The most that a word adds to a score, if `holders` of all `rows` have it.
    pub fn weight(&self, rows: usize, holders: usize) -> f64 {
        let (rows, holders) = (rows as f64, holders as f64);
        ((rows - holders + 0.5) / (holders + 0.5)).ln_1p() * f64::from(self.k1 + 1.0)
    }

    /// What turns text into terms.
    pub fn analyser(&self) -> Analyser {
        Analyser::new(self.stemmer, self.stopwords)
    }
}

impl fmt::Display for Bm25 {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { k1, b, stemmer, stopwords } = self;
        write!(formatter, "bm25(k1={k1},b={b},stemmer={stemmer},stopwords={stopwords})")
    }
}

impl Recipe for Bm25 {
    fn serves(&self, kind: Kind) -> bool {
        kind == Kind::Text
    }

    fn bm25(&self) -> Option<Bm25> {
        Some(*self)
    }
}
