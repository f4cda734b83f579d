//! The words of a spec, such as `fused(width=128)`, and the tables that give them meaning.

use std::fmt::Display;
use std::ops::RangeInclusive;

use winnow::ascii::multispace0;
use winnow::combinator::{cut_err, delimited, eof, opt, preceded, separated, terminated};
use winnow::error::{ContextError, StrContext, StrContextValue::Description};
use winnow::token::take_while;
use winnow::{LocatingSlice, ModalResult, Parser};

use crate::{Error, Result, ensure};

const MAX_SPEC_BYTES: usize = 4096;

/// Word names, each with the function that reads its options.
pub type Table<T> = [(&'static str, fn(&mut Word) -> Result<T>)];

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

impl Word<'_> {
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

    /// Takes an option that is one of `choices`. The first one asked for may be unnamed.
    pub fn one_of<T: Display + Copy>(&mut self, name: &'static str, choices: &[T]) -> Result<Option<T>> {
        let Some(text) = self.take(name) else { return Ok(None) };
        let names: Vec<_> = choices.iter().map(T::to_string).collect();
        let unknown = || self.error(format_args!("{name} must be one of {}, not {text}", names.join(", ")));
        names.iter().position(|name| *name == text).map(|at| Some(choices[at])).ok_or_else(unknown)
    }

    /// Gives the word its meaning from `table`, whose words are each `a_kind` of thing.
    pub fn resolve<T>(mut self, a_kind: &str, table: &Table<T>) -> Result<T> {
        let Some((_, read)) = table.iter().find(|(name, _)| *name == self.name) else {
            let names: Vec<_> = table.iter().map(|(name, _)| *name).collect();
            return Err(self.error(format_args!(
                "{} is not {a_kind}; expected one of: {}",
                self.name,
                names.join(", ")
            )));
        };
        let meaning = read(&mut self)?;
        self.finish()?;
        Ok(meaning)
    }

    /// Refuses any option that was not read.
    pub fn finish(&self) -> Result<()> {
        let (name, known) = (self.name, self.known_options.join(", "));
        let cause = match self.options.first() {
            None => return Ok(()),
            Some(_) if known.is_empty() => format!("{name} takes no options"),
            Some((None, value)) => format!("the option {value} needs a name; {name} takes: {known}"),
            Some((Some(option), _)) if self.known_options.contains(option) => {
                format!("{option} is given twice")
            }
            Some((Some(option), _)) => format!("{name} has no option {option}; it takes: {known}"),
        };
        Err(self.error(cause))
    }

    fn take(&mut self, name: &'static str) -> Option<String> {
        let by_position = self.known_options.is_empty() && matches!(self.options.first(), Some((None, _)));
        self.known_options.push(name);
        let at = if by_position { 0 } else { self.options.iter().position(|(key, _)| *key == Some(name))? };
        Some(self.options.remove(at).1.to_owned())
    }
}

/// Splits `spec` into stages at `>`, and each stage into words at `/`. Neither list is ever empty.
pub fn parse(spec: &str) -> Result<Vec<Vec<Word<'_>>>> {
    ensure!(spec.len() <= MAX_SPEC_BYTES, Invalid, "a spec may have at most {MAX_SPEC_BYTES} bytes");
    let option = (opt(terminated(name, '=')), name.context(expected("a value")));
    let options =
        preceded('(', cut_err(terminated(separated(1.., option, ','), ')'.context(expected("',' or ')'")))));
    let word =
        (name.with_span(), terminated(opt(options), multispace0)).map(|((name, span), options)| Word {
            name,
            options: options.unwrap_or_default(),
            known_options: Vec::new(),
            spec,
            at: span.end - spec[span].trim_start().len(),
        });
    let stage = separated::<_, _, Vec<_>, _, _, _, _>(1.., cut_err(word.context(expected("a word"))), '/');
    let mut stages = terminated(separated(1.., stage, '>'), eof.context(expected("'/', '>' or the end")));
    stages.parse(LocatingSlice::new(spec)).map_err(|error| {
        let inner: &ContextError = error.inner();
        located(spec, error.offset(), inner.context().next().map(ToString::to_string).unwrap_or_default())
    })
}

fn name<'a>(input: &mut LocatingSlice<&'a str>) -> ModalResult<&'a str> {
    let letters = take_while(1.., |letter: char| letter.is_ascii_alphanumeric() || "_.-".contains(letter));
    delimited(multispace0, letters, multispace0).parse_next(input)
}

fn expected(what: &'static str) -> StrContext {
    StrContext::Expected(Description(what))
}

fn located(spec: &str, at: usize, cause: impl Display) -> Error {
    Error::Invalid(format!("spec {spec:?}, at character {}: {cause}", at + 1))
}
