//! Rows from users and from segments, on their way into a new segment or back to the user.

use anear_vectors::multi::Flattened;
use anear_vectors::sparse::{SparseTable, Vocabulary};
use anear_vectors::store::Ragged;
use anear_vectors::{Job, Joined, Row, Rows, Runs};

use super::factors::Factors;
use crate::input::nested_fields;
use crate::plan::Fidelity;
use crate::{Collection, Input, Kind, Metric, Result};

/// All rows of one source.
#[expect(clippy::large_enum_variant, reason = "there are only as many as segments")]
pub(crate) enum Part<'a> {
    Vectors(VectorPart<'a>),
    Texts(Ragged<u8>),
}

pub(crate) struct VectorPart<'a> {
    /// Of length 1 under cosine.
    pub rows: Box<dyn Rows + 'a>,
    /// For sparse rows.
    pub vocabulary: Option<Vocabulary>,
    pub factors: Factors,
    pub fidelity: Fidelity,
}

impl<'a> Part<'a> {
    /// Checks `input` for use under `metric`. An error calls the row at fault `noun`.
    pub fn of(input: Input<'a>, metric: Metric, noun: &str, job: &Job) -> Result<Self> {
        let (factors, vocabulary, rows): (_, _, Box<dyn Rows>) = match input {
            Input::Dense(vectors) => {
                let rows = vectors.checked(metric, noun, job)?;
                (Factors::new(rows.factors(), None), None, Box::new(rows))
            }
            Input::Bytes(vectors) => {
                let (rows, factors) = vectors.checked(metric, job)?;
                (Factors::new(&factors, None), None, Box::new(rows))
            }
            Input::Sparse(vectors) => {
                let (vocabulary, rows, factors) = vectors.indexed(metric, noun, job)?;
                (Factors::new(&factors, None), Some(vocabulary), Box::new(rows))
            }
            Input::Multi(rows) => {
                let (rows, factors) = rows.checked(metric, noun, job)?;
                (Factors::new(&factors, Some(&rows.runs)), None, Box::new(rows))
            }
            Input::Fields(_) => return Err(nested_fields()),
            Input::Text(texts) => return Ok(Self::Texts(texts.iter().collect())),
        };
        Ok(Self::Vectors(VectorPart { rows, vocabulary, factors, fidelity: Fidelity::WHOLE }))
    }

    pub fn vectors(&self) -> Option<&VectorPart<'a>> {
        if let Self::Vectors(part) = self { Some(part) } else { None }
    }
}

/// Some rows of at least one part, all of one kind.
pub(crate) struct Sources<'a> {
    pub parts: Vec<Part<'a>>,
    /// For each row, its part and its number there.
    pub picks: Vec<(u32, u32)>,
}

impl<'a> Sources<'a> {
    /// Some `rows` of one `part`.
    pub fn of(part: Part<'a>, rows: impl IntoIterator<Item = u32>) -> Self {
        Self { parts: vec![part], picks: rows.into_iter().map(|row| (0, row)).collect() }
    }

    /// The rows' texts, if they are texts.
    pub fn texts(&self) -> Option<Vec<&str>> {
        let texts =
            self.parts.iter().map(|part| if let Part::Texts(texts) = part { Some(texts) } else { None });
        let texts: Vec<_> = texts.collect::<Option<_>>()?;
        Some(self.picks.iter().map(|&(part, row)| texts[part as usize].text(row as usize)).collect())
    }

    /// About how many values a row has.
    pub fn usual_values(&self) -> f64 {
        let (parts, sample) = (self.vectors(), self.picks.iter().step_by(self.picks.len() / 256 + 1));
        let values = sample
            .clone()
            .filter_map(|&(part, row)| Some(parts.get(part as usize)?.rows.row(row as usize).values.len()));
        values.sum::<usize>().max(1) as f64 / sample.len() as f64
    }

    /// Calls `work` with the rows, which are vectors, as one part.
    pub fn joined<T>(&self, job: &Job, work: impl FnOnce(&VectorPart) -> Result<T>) -> Result<T> {
        let parts = self.vectors();
        if let [whole] = parts[..]
            && self.picks.iter().map(|pick| pick.1).eq(0..whole.rows.count() as u32)
        {
            return work(whole);
        }
        let (factors, runs) = self.factors()?;
        let (rows, vocabulary): (Box<dyn Rows>, _) = if parts[0].vocabulary.is_some() {
            // Under cosine they have been scaled already.
            let (vocabulary, rows, _) =
                self.sparse(false, job)?.vectors()?.indexed(Metric::Ip, "row", job)?;
            (Box::new(rows), Some(vocabulary))
        } else {
            (Box::new(self.dense()), None)
        };
        let fidelity = Fidelity::mean(self.picks.iter().map(|&(part, _)| parts[part as usize].fidelity));
        work(&VectorPart { rows, vocabulary, factors: Factors::new(&factors, runs.as_ref()), fidelity })
    }

    /// A copy of the rows as users gave them, but for what storing them has lost.
    pub fn collection(&self, job: &Job) -> Result<Collection> {
        if let Some(texts) = self.texts() {
            return Ok(Collection::Text(texts.into_iter().map(String::from).collect()));
        }
        if self.vectors()[0].vocabulary.is_some() {
            return self.sparse(true, job).map(Collection::Sparse);
        }
        let (rows, (factors, runs)) = (self.dense(), self.factors()?);
        let tokens = runs.as_ref().map(|_| Flattened::new(&rows)).transpose()?;
        let mut block = tokens.as_ref().map_or(&rows as &dyn Rows, |tokens| tokens).block(0..factors.len());
        block.rows_mut().zip(factors).for_each(|(values, factor)| unscale(values, factor));
        let (dimension, values) = (block.columns, block.values);
        Ok(match runs {
            Some(runs) => Collection::Multi {
                values,
                dimension,
                offsets: [0].into_iter().chain(runs.iter().map(|run| run.end)).collect(),
            },
            None => Collection::Dense { values, dimension },
        })
    }

    /// The rows, if they are dense or multi-vector.
    fn dense(&self) -> Joined<'_> {
        Joined { sources: self.vectors().into_iter().map(|part| &*part.rows).collect(), rows: &self.picks }
    }

    /// The factor of each row, or else that of each token and which tokens each row has.
    fn factors(&self) -> Result<(Vec<f64>, Option<Runs>)> {
        let (parts, rows) = (self.vectors(), self.dense());
        let length = |at: usize| rows.tokens(at).map_or(1, |tokens| tokens.run.len());
        let runs = (rows.kind() == Kind::Multi)
            .then(|| Runs::of_lengths((0..rows.count()).map(length), "tokens"))
            .transpose()?;
        let of_row = |(at, &(part, row)): (usize, &(u32, u32))| {
            let factors = &parts[part as usize].factors;
            (0..length(at)).map(move |token| factors.get(row, token))
        };
        Ok((self.picks.iter().enumerate().flat_map(of_row).collect(), runs))
    }

    /// Sparse rows in users' terms, and if asked at their own lengths.
    fn sparse(&self, unscaled: bool, job: &Job) -> Result<SparseTable> {
        let (parts, mut table, mut entries) = (self.vectors(), SparseTable::default(), Row::default());
        for (at, &(part, row)) in self.picks.iter().enumerate() {
            job.report_now_and_then(at, self.picks.len())?;
            let VectorPart { rows, vocabulary, factors, .. } = parts[part as usize];
            rows.fetch(row as usize, &mut entries);
            unscale(&mut entries.values, if unscaled { factors.get(row, 0) } else { 1.0 });
            vocabulary.iter().try_for_each(|vocabulary| table.push_row(entries.view(), vocabulary))?;
        }
        Ok(table)
    }

    fn vectors(&self) -> Vec<&VectorPart<'a>> {
        self.parts.iter().filter_map(Part::vectors).collect()
    }
}

fn unscale(values: &mut [f32], factor: f64) {
    if factor != 1.0 {
        values
            .iter_mut()
            .for_each(|value| *value = ((f64::from(*value) / factor) as f32).clamp(f32::MIN, f32::MAX));
        // Whole numbers come back whole.
        if values.iter().all(|value| (value - value.round()).abs() <= 16.0 * f32::EPSILON * value.abs()) {
            values.iter_mut().for_each(|value| *value = value.round());
        }
    }
}
