//! Turning text into terms.

use std::borrow::Cow;

use caseless::Caseless;
use foldhash::{HashMap, HashSet};
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

use crate::sparse::SparseVectors;
use crate::{Job, Result};

/// Each language's word in a spec, its stemmer, and the code of its stop words.
pub(super) const LANGUAGES: [(&str, Algorithm, &str); 17] = [
    ("arabic", Algorithm::Arabic, "ar"),
    ("danish", Algorithm::Danish, "da"),
    ("dutch", Algorithm::Dutch, "nl"),
    ("english", Algorithm::English, "en"),
    ("finnish", Algorithm::Finnish, "fi"),
    ("french", Algorithm::French, "fr"),
    ("german", Algorithm::German, "de"),
    ("greek", Algorithm::Greek, "el"),
    ("hungarian", Algorithm::Hungarian, "hu"),
    ("italian", Algorithm::Italian, "it"),
    ("norwegian", Algorithm::Norwegian, "no"),
    ("portuguese", Algorithm::Portuguese, "pt"),
    ("romanian", Algorithm::Romanian, "ro"),
    ("russian", Algorithm::Russian, "ru"),
    ("spanish", Algorithm::Spanish, "es"),
    ("swedish", Algorithm::Swedish, "sv"),
    ("turkish", Algorithm::Turkish, "tr"),
];
/// Stemming takes the square of a word's length, and nothing longer is a word of any language.
const MOST_STEMMED_BYTES: usize = 255;
const TEXTS_PER_TASK: usize = 4096;

/// Cuts text at Unicode's word boundaries, after making the ways to type a word the same.
pub struct Analyser {
    stemmer: Option<Stemmer>,
    /// Letters that its language reads otherwise, each with what it stands for.
    letters: &'static [(char, &'static str)],
    stopwords: HashSet<String>,
}

/// Texts as their terms, each as often as it occurs.
#[derive(Default)]
pub struct Words {
    offsets: Vec<usize>,
    terms: Vec<u32>,
    ones: Vec<f32>,
    names: Vec<String>,
}

impl Words {
    /// Every term that some text has.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The texts as vectors of counts.
    pub fn vectors(&self) -> Result<SparseVectors<'_>> {
        SparseVectors::new(&self.offsets, &self.terms, &self.ones)?.named(&self.names)
    }
}

impl Analyser {
    pub(super) fn new(stemmer: &str, stopwords: &str) -> Self {
        let language = |name| LANGUAGES.iter().find(|language| language.0 == name);
        let stopwords =
            language(stopwords).and_then(|language| stop_words::lookup(language.2)).unwrap_or_default();
        Self {
            letters: match stemmer {
                "turkish" => &[('I', "ı")],
                "french" | "italian" => &[('\'', " "), ('’', " ")],
                _ => &[],
            },
            stemmer: language(stemmer).map(|language| Stemmer::create(language.1)),
            stopwords: stopwords.iter().map(|word| folded(word)).collect(),
        }
    }

    fn folded(&self, text: &str) -> String {
        folded(
            &self
                .letters
                .iter()
                .fold(Cow::from(text), |text, &(letter, meant)| text.replace(letter, meant).into()),
        )
    }

    /// The terms of all `texts`.
    pub fn words(&self, texts: &[&str], job: &Job) -> Result<Words> {
        let parts = job.map(
            texts.chunks(TEXTS_PER_TASK),
            || (),
            |(), texts| Ok(unstemmed(&texts.iter().map(|text| self.folded(text)).collect::<Vec<_>>())),
        )?;
        let mut all = Words { offsets: vec![0], ..Words::default() };
        // Each distinct word is stemmed once.
        let (mut of_word, mut of_stem) = (HashMap::<String, Option<u32>>::default(), HashMap::default());
        for (at, (ends, terms, words)) in parts.into_iter().enumerate() {
            job.report((at * TEXTS_PER_TASK) as f32 / texts.len() as f32)?;
            let mut number = |word: &String| {
                let stem = self
                    .stemmer
                    .as_ref()
                    .filter(|_| word.len() <= MOST_STEMMED_BYTES)
                    .map_or(Cow::from(word), |stemmer| stemmer.stem(word));
                (!self.stopwords.contains(word)).then(|| {
                    *of_stem.entry(stem.into_owned()).or_insert_with_key(|stem: &String| {
                        all.names.push(stem.clone());
                        all.names.len() as u32 - 1
                    })
                })
            };
            let numbers: Vec<_> =
                words.into_iter().map(|word| *of_word.entry(word).or_insert_with_key(&mut number)).collect();
            for span in ends.windows(2) {
                all.terms.extend(terms[span[0]..span[1]].iter().filter_map(|&term| numbers[term as usize]));
                all.offsets.push(all.terms.len());
            }
        }
        all.ones = vec![1.0; all.terms.len()];
        Ok(all)
    }
}

/// Where each text's words start and end, their numbers, and the word of each number.
fn unstemmed(texts: &[String]) -> (Vec<usize>, Vec<u32>, Vec<String>) {
    let (mut offsets, mut terms, mut words, mut numbers) =
        (vec![0], Vec::new(), Vec::new(), HashMap::default());
    for text in texts {
        terms.extend(text.unicode_words().map(|word| {
            *numbers.entry(word).or_insert_with(|| {
                words.push(word.to_owned());
                words.len() as u32 - 1
            })
        }));
        offsets.push(terms.len());
    }
    (offsets, terms, words)
}

/// Compatibility forms, case, typographic apostrophes and invisible marks do not make another word, and a colon
/// or a trade mark sign ends one.
fn folded(text: &str) -> String {
    let text = text.replace([':', '™', '℠'], " ");
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let is_invisible = |letter: &char| matches!(letter, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{e0000}'..='\u{e0fff}');
    let letters = text.nfkd().default_case_fold().filter(|letter| !is_invisible(letter));
    letters.nfkc().collect::<String>().replace('’', "'").replace("i\u{307}", "i")
}
