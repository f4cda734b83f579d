//! An index's fields: one that has no name, or any number of named ones.

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::Arc;

use anear_indexes::Spec;
use anear_vectors::sparse::Vocabulary;
use anear_vectors::{Job, ensure};
use smallvec::{SmallVec, smallvec};

use crate::index::snapshot::Snapshot;
use crate::plan::Tuned;
use crate::schema::space::Space;
use crate::segment::{Field, Live, Sources};
use crate::{Collection, Error, Input, Kind, Metric, Result};

/// The most fields of vectors or texts that an index may have.
pub const MAX_NAMED_FIELDS: usize = 64;
const MAX_NAME_BYTES: usize = 256;

/// What all segments have in common for one field.
#[derive(Clone)]
pub(crate) struct Definition {
    pub name: Option<String>,
    pub space: Space,
    /// The spec as it was asked for, or `None` for `auto`.
    pub spec: Option<Spec>,
    /// How many sample queries are kept for calibrating after merges, and those.
    pub samples: Option<(usize, Arc<Field>)>,
}

impl Definition {
    /// A field of which no row has told anything yet.
    pub fn open(name: Option<&str>, metric: Option<Metric>, spec: Option<Spec>) -> Self {
        Self { name: name.map(String::from), space: Space::Unknown(metric), spec, samples: None }
    }

    /// For `map_err`: names the field that is at fault, if it has a name.
    pub fn blame(&self) -> impl Fn(Error) -> Error {
        |error| self.name.iter().fold(error, |error, name| error.within(format_args!("field {name:?}")))
    }

    pub fn is_searched(&self) -> bool {
        self.spec.as_ref().is_none_or(Spec::is_searched)
    }

    pub fn sample_queries(&self, job: &Job) -> Result<Option<Collection>> {
        self.samples
            .as_ref()
            .map(|(count, field)| {
                Sources::of(field.part(None, job)?, 0..*count as u32)
                    .collection(job)
                    .map(|rows| self.space.as_given(rows))
            })
            .transpose()
    }

    pub fn spec_as_asked(&self) -> String {
        self.spec.as_ref().map_or_else(|| "auto".into(), Spec::to_string)
    }

    /// Lets `input` settle what the rows are, if that is open.
    fn settle(&mut self, input: Input) -> Result<()> {
        if let Space::Unknown(metric) = self.space {
            // One metric may be given for all fields, and it is meant for those of vectors.
            let metric = metric.filter(|_| self.name.is_none() || input.kind() != Some(Kind::Text));
            let input = input.under(metric).map_err(self.blame())?;
            self.space =
                Space::new(input.kind(), input.dimension(), metric, &mut self.spec).map_err(self.blame())?;
        }
        Ok(())
    }
}

/// Refuses `names` that the fields of one index cannot have.
pub(crate) fn check_names<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> Result<()> {
    let (count, mut seen) = (names.len(), HashSet::new());
    ensure!(
        (1..=MAX_NAMED_FIELDS).contains(&count),
        Invalid,
        "there must be 1 to {MAX_NAMED_FIELDS} fields, not {count}"
    );
    for name in names {
        ensure!(
            (1..=MAX_NAME_BYTES).contains(&name.len()),
            Invalid,
            "a field's name must have 1 to {MAX_NAME_BYTES} bytes"
        );
        ensure!(seen.insert(name), Invalid, "the field {name:?} is given twice");
    }
    Ok(())
}

/// One field of a snapshot, in all segments.
#[derive(Clone, Copy)]
pub(crate) struct FieldView<'a> {
    snapshot: &'a Snapshot,
    pub number: usize,
}

impl Deref for FieldView<'_> {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        &self.snapshot.fields[self.number]
    }
}

impl<'a> FieldView<'a> {
    pub fn of(self, live: &Live) -> &Field {
        &live.segment.fields[self.number]
    }

    /// Its part of each segment.
    pub fn parts(self) -> impl Iterator<Item = &'a Field> {
        self.snapshot.segments.iter().map(move |live| self.of(live))
    }

    /// The main segment's vectors, if there are any.
    pub fn main(self) -> Option<&'a Tuned> {
        self.parts().next()?.tuned()
    }

    pub fn vocabularies(self) -> impl Iterator<Item = &'a Vocabulary> {
        self.parts().filter_map(Field::vocabulary)
    }

    /// How many values a dense row or a token has, or how many distinct terms are stored.
    pub fn dimension(self) -> usize {
        let mut vocabularies = self.vocabularies();
        let Some(main) = vocabularies.next() else { return self.space.dimension() };
        let later = vocabularies.flat_map(Vocabulary::terms).filter(|&term| main.number(term).is_none());
        main.dimension() - 1 + later.collect::<HashSet<_>>().len()
    }

    pub fn resolved_spec(self) -> String {
        self.main().map_or_else(|| self.spec_as_asked(), |main| main.cascade.spec().to_string())
    }

    fn check(self, input: Input, noun: &str) -> Result<()> {
        self.space.check(input, noun)?;
        let Input::Sparse(vectors) = input else { return Ok(()) };
        let samples = self.samples.as_ref().and_then(|(_, field)| field.vocabulary());
        self.vocabularies().chain(samples).try_for_each(|vocabulary| vectors.check_terms(vocabulary, noun))
    }
}

/// Rows for some of the fields, each after its field's number, in the order of those.
pub(crate) type Split<'a> = SmallVec<[(usize, Input<'a>); 1]>;

impl Snapshot {
    pub(crate) fn field(&self, number: usize) -> FieldView<'_> {
        FieldView { snapshot: self, number }
    }

    pub(crate) fn each_field(&self) -> impl Iterator<Item = FieldView<'_>> + Clone {
        (0..self.fields.len()).map(|number| self.field(number))
    }

    /// The field with this `name`, or with none the only one.
    #[inline]
    pub(crate) fn named(&self, name: Option<&str>) -> Result<FieldView<'_>> {
        let number = match name {
            None => Some(0).filter(|_| self.fields.len() == 1),
            _ => self.fields.iter().position(|field| field.name.as_deref() == name),
        };
        number.map(|number| self.field(number)).ok_or_else(|| self.no_field(name))
    }

    #[cold]
    fn no_field(&self, name: Option<&str>) -> Error {
        let known: Vec<_> =
            self.fields.iter().flat_map(|field| &field.name).map(|name| format!("{name:?}")).collect();
        let known = if known.is_empty() {
            "the index has no named fields".into()
        } else {
            format!("the index has the fields {}", known.join(", "))
        };
        Error::Invalid(name.map_or_else(
            || format!("a field must be named, since {known}"),
            |name| format!("unknown field {name:?}; {known}"),
        ))
    }

    /// Refuses `input` that does not fit the index, or lets it settle what the fields and their rows are.
    pub(crate) fn admit<'a>(&mut self, input: Input<'a>, noun: &str) -> Result<Split<'a>> {
        let mut split: Split = match input {
            Input::Fields(given) => {
                check_names(given.iter().map(|(name, _)| *name))?;
                if let [Definition { name: None, space: Space::Unknown(metric), spec, .. }] = &self.fields[..]
                {
                    self.fields = given
                        .iter()
                        .map(|(name, _)| Definition::open(Some(name), *metric, spec.clone()))
                        .collect();
                }
                given
                    .iter()
                    .map(|&(name, input)| Ok((self.named(Some(name))?.number, input)))
                    .collect::<Result<_>>()?
            }
            _ if input.kind().is_none() && self.fields.len() > 1 => {
                (0..self.fields.len()).map(|number| (number, input)).collect()
            }
            _ => smallvec![(self.named(None)?.number, input)],
        };
        split.sort_by_key(|(number, _)| *number);
        for (number, input) in &mut split {
            self.fields[*number].settle(*input)?;
            let field = self.field(*number);
            field.check(*input, noun).map_err(field.blame())?;
            *input = field.space.shaped(*input)?;
        }
        Ok(split)
    }

    /// Likewise for new rows, which must have every field. Also returns how many there are.
    pub(crate) fn admit_rows<'a>(&mut self, input: Input<'a>) -> Result<(Split<'a>, usize)> {
        let split = self.admit(input, "row")?;
        let (name, count) =
            (|number: usize| self.fields[number].name.as_deref().unwrap_or_default(), split[0].1.count());
        for number in 0..self.fields.len() {
            let given = split.get(number).filter(|given| given.0 == number).map(|given| given.1.count());
            let given =
                given.ok_or_else(|| Error::Invalid(format!("the rows lack the field {:?}", name(number))))?;
            ensure!(
                given == count,
                Invalid,
                "the field {:?} has {given} rows, but {:?} has {count}",
                name(number),
                name(0)
            );
        }
        Ok((split, count))
    }
}
