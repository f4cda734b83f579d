//! The words of a spec, such as `fused(width=128)`, and the tables that give them meaning.

use std::fmt::{self, Display, Formatter};
use std::ops::RangeInclusive;
use std::sync::{PoisonError, RwLock};

use winnow::ascii::multispace0;
use winnow::combinator::{alt, cut_err, delimited, eof, opt, preceded, repeat, separated, terminated};
use winnow::error::{ContextError, StrContext, StrContextValue::Description};
use winnow::token::{one_of, take_till, take_while};
use winnow::{LocatingSlice, ModalResult, Parser};

use crate::{Error, Result, ensure};

const MAX_SPEC_BYTES: usize = 4096;
/// Other libraries take these when an index is made.
const SEARCH_SETTINGS: [&str; 5] = ["ef", "slack", "nprobe", "query_bits", "candidates"];
const MAX_DEPTH: usize = 6;

/// Reads a word's options, and gives its meaning.
pub type Reader<T> = fn(&mut Word) -> Result<T>;

/// The words for one kind of thing: those built in, and those that a program has added.
pub struct Lexicon<T: 'static> {
    a_kind: &'static str,
    built_in: &'static [(&'static str, Reader<T>)],
    added: RwLock<Vec<(&'static str, Reader<T>)>>,
}

impl<T> Lexicon<T> {
    /// Messages call each word `a_kind`, such as "an encoder".
    pub const fn new(a_kind: &'static str, built_in: &'static [(&'static str, Reader<T>)]) -> Self {
        Self { a_kind, built_in, added: RwLock::new(Vec::new()) }
    }

    /// Adds a word that is not yet taken.
    pub fn add(&self, name: &'static str, read: Reader<T>) -> Result<()> {
        let mut added = self.added.write().unwrap_or_else(PoisonError::into_inner);
        let is_word = !name.is_empty() && name.chars().all(is_letter);
        ensure!(is_word, Invalid, "{name:?} cannot be a word: use letters, digits, '_', '.' and '-'");
        let is_taken = self.built_in.iter().chain(&*added).any(|(known, _)| *known == name);
        ensure!(!is_taken, Invalid, "{name} is {} already", self.a_kind);
        added.push((name, read));
        Ok(())
    }

    /// The words whose meaning with no options `suits`, for a message.
    pub fn listed(&self, suits: impl Fn(&T) -> bool) -> String {
        let means = |name: &&str| {
            parse(name).and_then(|words| self.resolve(&words[0][0])).is_ok_and(|meaning| suits(&meaning))
        };
        Vec::from_iter(self.all().into_iter().map(|(name, _)| name).filter(means)).join(", ")
    }

    fn all(&self) -> Vec<(&'static str, Reader<T>)> {
        [self.built_in, &self.added.read().unwrap_or_else(PoisonError::into_inner)].concat()
    }

    /// The meaning of `word`.
    pub fn resolve(&self, word: &Word) -> Result<T> {
        let all = self.all();
        let Some((_, read)) = all.iter().find(|(name, _)| *name == word.name) else {
            let names = all.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
            return Err(
                word.error(format_args!("{} is not {}; expected one of: {names}", word.name, self.a_kind))
            );
        };
        let mut word = word.clone();
        let meaning = read(&mut word)?;
        word.finish()?;
        Ok(meaning)
    }
}

/// One word and the options that are yet to be read.
#[derive(Clone, Debug)]
pub struct Word<'a> {
    /// The word without its options.
    pub name: &'a str,
    options: Vec<(Option<&'a str>, &'a str)>,
    known_options: Vec<&'static str>,
    spec: &'a str,
    at: usize,
}

impl<'a> Word<'a> {
    /// An error that points at this word.
    pub fn error(&self, cause: impl Display) -> Error {
        located(self.spec, self.at, cause)
    }

    /// Takes an option that is a multiple of `step` within `range`. The first one asked for may be unnamed.
    pub fn number(
        &mut self,
        name: &'static str,
        range: RangeInclusive<usize>,
        step: usize,
    ) -> Result<Option<usize>> {
        let Some(text) = self.take(name) else { return Ok(None) };
        let number =
            text.parse().ok().filter(|number: &usize| range.contains(number) && number.is_multiple_of(step));
        number.map(Some).ok_or_else(|| {
            let kind = if step == 1 { "a whole number".to_owned() } else { format!("a multiple of {step}") };
            self.error(format_args!(
                "{name} must be {kind} from {} to {}, not {text}",
                range.start(),
                range.end()
            ))
        })
    }

    /// Takes an option that is a number within `range`. The first one asked for may be unnamed.
    pub fn real(&mut self, name: &'static str, range: RangeInclusive<f32>) -> Result<Option<f32>> {
        let Some(text) = self.take(name) else { return Ok(None) };
        let unfit = || {
            self.error(format_args!(
                "{name} must be a number from {} to {}, not {text}",
                range.start(),
                range.end()
            ))
        };
        text.parse().ok().filter(|number| range.contains(number)).map(Some).ok_or_else(unfit)
    }

    /// Takes an option that is one of `choices`. The first one asked for may be unnamed.
    pub fn one_of<T: Display + Copy>(&mut self, name: &'static str, choices: &[T]) -> Result<Option<T>> {
        let Some(text) = self.take(name) else { return Ok(None) };
        let names: Vec<_> = choices.iter().map(T::to_string).collect();
        let unknown = || self.error(format_args!("{name} must be one of {}, not {text}", names.join(", ")));
        names.iter().position(|name| *name == text).map(|at| Some(choices[at])).ok_or_else(unknown)
    }

    /// Takes an option that is itself a spec, or part of one, as its stages.
    pub fn nested(&mut self, name: &'static str) -> Result<Option<Vec<Vec<Word<'a>>>>> {
        self.take(name).map(|text| parse_within(self.spec, text)).transpose()
    }

    /// Refuses any option that was not read.
    pub fn finish(&self) -> Result<()> {
        let (name, known) = (self.name, self.known_options.join(", "));
        let cause = match self.options.first() {
            None => return Ok(()),
            Some((Some(option), _)) if SEARCH_SETTINGS.contains(option) => {
                format!("{option} is given to a search, not in a spec")
            }
            Some(_) if known.is_empty() => format!("{name} takes no options"),
            Some((None, value)) => format!("the option {value} needs a name; {name} takes: {known}"),
            Some((Some(option), _)) if self.known_options.contains(option) => {
                format!("{option} is given twice")
            }
            Some((Some(option), _)) => format!("{name} has no option {option}; it takes: {known}"),
        };
        Err(self.error(cause))
    }

    fn take(&mut self, name: &'static str) -> Option<&'a str> {
        let by_position = self.known_options.is_empty() && matches!(self.options.first(), Some((None, _)));
        self.known_options.push(name);
        let at = if by_position { 0 } else { self.options.iter().position(|(key, _)| *key == Some(name))? };
        Some(self.options.remove(at).1)
    }
}

/// Splits `spec` into stages at `>`, and each stage into words at `/`. Neither list is ever empty.
pub fn parse(spec: &str) -> Result<Vec<Vec<Word<'_>>>> {
    ensure!(spec.len() <= MAX_SPEC_BYTES, Invalid, "a spec may have at most {MAX_SPEC_BYTES} bytes");
    let mut depth = 0usize;
    for (at, letter) in spec.char_indices() {
        depth = (depth + usize::from(letter == '(')).saturating_sub(usize::from(letter == ')'));
        if depth > MAX_DEPTH {
            return Err(located(spec, at, format_args!("brackets may nest at most {MAX_DEPTH} deep")));
        }
    }
    parse_within(spec, spec)
}

/// Parses `part`, a slice of `spec`, and counts places from the start of the whole.
fn parse_within<'a>(spec: &'a str, part: &'a str) -> Result<Vec<Vec<Word<'a>>>> {
    let start = part.as_ptr().addr() - spec.as_ptr().addr();
    let option = (opt(terminated(name, '=')), value.context(expected("a value")));
    let options =
        preceded('(', cut_err(terminated(separated(1.., option, ','), ')'.context(expected("',' or ')'")))));
    let word =
        (name.with_span(), terminated(opt(options), multispace0)).map(|((name, span), options)| Word {
            name,
            options: options.unwrap_or_default(),
            known_options: Vec::new(),
            spec,
            at: start + span.end - part[span].trim_start().len(),
        });
    let stage = separated::<_, _, Vec<_>, _, _, _, _>(1.., cut_err(word.context(expected("a word"))), '/');
    let mut stages = terminated(separated(1.., stage, '>'), eof.context(expected("'/', '>' or the end")));
    stages.parse(LocatingSlice::new(part)).map_err(|error| {
        let inner: &ContextError = error.inner();
        located(
            spec,
            start + error.offset(),
            inner.context().next().map(ToString::to_string).unwrap_or_default(),
        )
    })
}

fn name<'a>(input: &mut LocatingSlice<&'a str>) -> ModalResult<&'a str> {
    delimited(multispace0, take_while(1.., is_letter), multispace0).parse_next(input)
}

/// Words joined by `/` and `>`, with any brackets whole. Whoever takes the option reads it further.
fn value<'a>(input: &mut LocatingSlice<&'a str>) -> ModalResult<&'a str> {
    let word = (name, opt(terminated(brackets, multispace0)));
    separated::<_, _, (), _, _, _, _>(1.., word, one_of(['/', '>'])).take().map(str::trim).parse_next(input)
}

fn brackets(input: &mut LocatingSlice<&str>) -> ModalResult<()> {
    delimited('(', repeat(0.., alt((take_till(1.., ['(', ')']).void(), brackets))), ')').parse_next(input)
}

fn is_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "_.-".contains(letter)
}

/// Prints a word with those of its `options` that have a value.
pub fn print(formatter: &mut Formatter, name: &str, options: &[(&str, Option<String>)]) -> fmt::Result {
    let given: Vec<_> =
        options.iter().filter_map(|(name, value)| Some(format!("{name}={}", value.as_ref()?))).collect();
    if given.is_empty() {
        formatter.write_str(name)
    } else {
        write!(formatter, "{name}({})", given.join(","))
    }
}

/// An option for [`print()`].
pub fn option(name: &str, value: Option<impl Display>) -> (&str, Option<String>) {
    (name, value.map(|value| value.to_string()))
}

fn expected(what: &'static str) -> StrContext {
    StrContext::Expected(Description(what))
}

fn located(spec: &str, at: usize, cause: impl Display) -> Error {
    Error::Invalid(format!("spec {spec:?}, at character {}: {cause}", at + 1))
}
