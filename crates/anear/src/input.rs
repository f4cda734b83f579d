//! Users' rows and queries, of any kind, on their way in.

use anear_vectors::sparse::{SparseMatrix, Vocabulary};
use anear_vectors::store::Sections;
use anear_vectors::text::{Analyser, Bm25};
use anear_vectors::{Job, MIN_MAGNITUDE, Row, Rows, ensure, prepare_query};

use crate::{Error, Kind, Metric, Result, SparseVectors, Vectors};

/// Rows to index, or a batch of queries.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Input<'a> {
    /// Vectors with a value in every dimension.
    Dense(Vectors<'a>),
    /// Vectors of terms with weights.
    Sparse(SparseVectors<'a>),
    /// Strings, which are ranked by BM25.
    Text(&'a [&'a str]),
}

/// One query.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Query<'a> {
    /// A value for every dimension.
    Dense(&'a [f32]),
    /// Sparse vectors of one row.
    Sparse(SparseVectors<'a>),
    /// A string.
    Text(&'a str),
}

macro_rules! conversions {
    ($($from:ty => $to:ident::$variant:ident $(where $size:ident)?),+ $(,)?) => {
        $(impl<'a $(, const $size: usize)?> From<$from> for $to<'a> {
            fn from(given: $from) -> Self {
                Self::$variant(given)
            }
        })+
    };
}

conversions! {
    Vectors<'a> => Input::Dense,
    SparseVectors<'a> => Input::Sparse,
    &'a [&'a str] => Input::Text,
    &'a Vec<&'a str> => Input::Text,
    &'a [&'a str; N] => Input::Text where N,
    &'a [f32] => Query::Dense,
    &'a Vec<f32> => Query::Dense,
    &'a [f32; N] => Query::Dense where N,
    SparseVectors<'a> => Query::Sparse,
    &'a str => Query::Text,
}

impl<'a> Input<'a> {
    /// How many rows there are.
    pub fn count(&self) -> usize {
        match self {
            Self::Dense(vectors) => vectors.count(),
            Self::Sparse(vectors) => vectors.count(),
            Self::Text(texts) => texts.len(),
        }
    }

    /// One row, as a query.
    pub fn row(&self, row: usize) -> Query<'a> {
        match self {
            Self::Dense(vectors) => Query::Dense(vectors.row(row)),
            Self::Sparse(vectors) => Query::Sparse(vectors.row(row)),
            Self::Text(texts) => Query::Text(texts[row]),
        }
    }

    /// Its kind, unless it has no rows and no shape to tell by.
    pub fn kind(&self) -> Option<Kind> {
        match self {
            Self::Dense(vectors) => Some(Kind::Dense).filter(|_| vectors.dimension() > 0),
            Self::Sparse(_) => Some(Kind::Sparse),
            Self::Text(_) => Some(Kind::Text),
        }
    }
}

/// What an index needs to read a query.
#[derive(Clone)]
pub(crate) enum Space {
    /// There were no rows to tell.
    Unknown,
    Dense(usize),
    Sparse(Vocabulary),
    Text(Vocabulary, std::sync::Arc<Analyser>),
}

impl Space {
    /// Checks `input` for use under `metric`. Text needs its `bm25`, and gives rows of counts.
    pub fn of<'a>(
        input: Input<'a>,
        metric: Metric,
        bm25: Option<Bm25>,
        job: &Job,
    ) -> Result<(Self, Box<dyn Rows + 'a>)> {
        let (space, rows, largest): (_, Box<dyn Rows>, _) = match input {
            Input::Dense(vectors) => {
                let (rows, space) = (
                    vectors.checked(metric, "row", job)?,
                    input.kind().map(|_| Self::Dense(vectors.dimension())),
                );
                let largest = rows.largest_magnitude();
                (space.unwrap_or(Self::Unknown), Box::new(rows), largest)
            }
            Input::Sparse(vectors) => {
                let (vocabulary, rows) = vectors.indexed(metric, job)?;
                (Self::Sparse(vocabulary), Box::new(rows), vectors.largest_magnitude())
            }
            Input::Text(texts) => {
                ensure!(
                    metric == Metric::Ip,
                    Invalid,
                    "text is ranked by BM25, so it takes no metric such as {metric}"
                );
                let analyser = analyser(bm25)?;
                let (vocabulary, rows) =
                    analyser.words(texts, &job.step("reading text"))?.vectors()?.indexed(metric, job)?;
                (Self::Text(vocabulary, analyser.into()), Box::new(rows), 1.0)
            }
        };
        ensure!(
            metric == Metric::Cosine || largest == 0.0 || largest >= MIN_MAGNITUDE,
            Invalid,
            "the largest value is {largest:e}; under {metric} it must reach {MIN_MAGNITUDE:e}, or every score would be 0"
        );
        Ok((space, rows))
    }

    pub fn load(
        kind: Option<Kind>,
        dimension: usize,
        bm25: Option<Bm25>,
        sections: &Sections,
    ) -> Result<Self> {
        Ok(match kind {
            None => Self::Unknown,
            Some(Kind::Dense) => Vectors::check_shape(1, dimension).map(|()| Self::Dense(dimension))?,
            Some(Kind::Sparse) => Self::Sparse(Vocabulary::load(sections)?),
            Some(Kind::Text) => Self::Text(Vocabulary::load(sections)?, analyser(bm25)?.into()),
        })
    }

    pub fn kind(&self) -> Option<Kind> {
        match self {
            Self::Unknown => None,
            Self::Dense(_) => Some(Kind::Dense),
            Self::Sparse(_) => Some(Kind::Sparse),
            Self::Text(..) => Some(Kind::Text),
        }
    }

    pub fn vocabulary(&self) -> Option<&Vocabulary> {
        if let Self::Sparse(vocabulary) | Self::Text(vocabulary, _) = self { Some(vocabulary) } else { None }
    }

    /// How many values a dense row has, or how many distinct terms the rows have.
    pub fn dimension(&self) -> usize {
        if let Self::Dense(dimension) = self {
            *dimension
        } else {
            self.vocabulary().map_or(0, |terms| terms.dimension() - 1)
        }
    }

    /// Checks `queries`. An error calls the one at fault `noun`.
    pub fn queries<'a>(
        &self,
        queries: Input<'a>,
        metric: Metric,
        noun: &str,
        job: &Job,
    ) -> Result<Box<dyn Rows + 'a>> {
        let sparse = |vectors: SparseVectors, vocabulary| -> Result<Box<SparseMatrix>> {
            vectors.as_queries(vocabulary, metric, noun, job).map(Box::new)
        };
        Ok(match (self, queries) {
            (Self::Unknown, Input::Text(_)) => Self::of(queries, Metric::Ip, Some(Bm25::default()), job)?.1,
            (Self::Unknown, Input::Sparse(_)) => Self::of(queries, metric, None, job)?.1,
            (_, Input::Dense(vectors))
                if queries.kind().is_none() || matches!(self, Self::Dense(_) | Self::Unknown) =>
            {
                self.check_dimension(Some(vectors.dimension()).filter(|&given| given > 0), noun)?;
                Box::new(vectors.checked(metric, noun, job)?)
            }
            (Self::Sparse(vocabulary), Input::Sparse(vectors)) => sparse(vectors, vocabulary)?,
            (Self::Text(vocabulary, analyser), Input::Text(texts)) => {
                sparse(analyser.words(texts, job)?.vectors()?, vocabulary)?
            }
            _ => {
                let [given, held] = [queries.kind(), self.kind()].map(|kind| kind.map_or("", Kind::name));
                return Err(Error::Invalid(format!("a {noun} is {given}, but the index is {held}")));
            }
        })
    }

    /// Checks one query.
    pub fn query(&self, query: Query, metric: Metric, job: &Job) -> Result<Row> {
        let input = match &query {
            Query::Dense(values) if matches!(self, Self::Dense(_) | Self::Unknown) => {
                self.check_dimension(Some(values.len()), "query")?;
                let mut row = Row { values: vec![0.0; values.len()], terms: Vec::new() };
                return prepare_query(values, metric, &mut row.values).map(|()| row);
            }
            Query::Dense([]) => return Ok(Row::default()),
            Query::Dense(values) => Input::Dense(Vectors::new(&values[..1], 1)?),
            Query::Sparse(vectors) => Input::Sparse(*vectors),
            Query::Text(text) => Input::Text(std::slice::from_ref(text)),
        };
        ensure!(input.count() == 1, Invalid, "one query was expected, not {}", input.count());
        Ok(self.queries(input, metric, "query", job)?.row(0))
    }

    fn check_dimension(&self, given: Option<usize>, noun: &str) -> Result<()> {
        if let (Self::Dense(wanted), Some(given)) = (self, given) {
            ensure!(given == *wanted, Invalid, "a {noun} has dimension {given}, but the index has {wanted}");
        }
        Ok(())
    }
}

fn analyser(bm25: Option<Bm25>) -> Result<Analyser> {
    bm25.map(|bm25| bm25.analyser()).ok_or_else(|| Error::Invalid("text needs a spec with bm25".into()))
}
