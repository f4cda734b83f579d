//! What users hold.

use anear_indexes::{Cascade, Spec};
use anear_vectors::text::Bm25Lists;
use anear_vectors::{Job, Rows, Unit, ensure};

use crate::calibration::Calibration;
use crate::input::Space;
use crate::plan::{Planner, TEXT_SPEC};
use crate::{BuildOptions, Input, Kind, Metric, Result};

/// A searchable collection of vectors or texts. Any number of threads may search it at once.
pub struct Index {
    pub(crate) metric: Metric,
    pub(crate) space: Space,
    /// The spec as it was asked for.
    pub(crate) spec: String,
    /// `None` if there are no rows.
    pub(crate) segment: Option<Segment>,
}

/// Rows under one immutable structure.
pub(crate) struct Segment {
    pub cascade: Cascade,
    pub calibration: Calibration,
    /// Why it has this spec.
    pub reason: String,
}

/// Builds and calibrates an index over `rows`. Their ids count up from 0.
pub fn build<'a>(rows: impl Into<Input<'a>>, options: &BuildOptions) -> Result<Index> {
    build_from(rows.into(), options)
}

fn build_from(input: Input, options: &BuildOptions) -> Result<Index> {
    let (spec, job) = (checked_spec(options, input.kind())?, options.job()?);
    let metric =
        options.metric.unwrap_or(if matches!(input, Input::Dense(_)) { Metric::Cosine } else { Metric::Ip });
    let (space, rows) = Space::of(input, metric, spec.as_ref().and_then(Spec::bm25), &job)?;
    let samples = samples(options, &space, metric, &job)?;
    let planner = Planner::new(&*rows, metric, samples.as_deref(), &job);
    let segment = (rows.count() > 0).then(|| planner.segment(spec.as_ref())).transpose()?;
    Ok(Index { metric, space, spec: as_asked(spec), segment })
}

/// The spec, or `None` if one is to be chosen from the rows.
fn checked_spec(options: &BuildOptions, kind: Option<Kind>) -> Result<Option<Spec>> {
    let spec =
        options.parsed_spec()?.or((kind == Some(Kind::Text)).then(|| TEXT_SPEC.parse()).transpose()?);
    spec.as_ref().zip(kind).map_or(Ok(()), |(spec, kind)| spec.check(kind))?;
    Ok(spec)
}

fn as_asked(spec: Option<Spec>) -> String {
    spec.map_or_else(|| "auto".into(), |spec| spec.to_string())
}

fn samples<'a>(
    options: &BuildOptions<'a>,
    space: &Space,
    metric: Metric,
    job: &Job,
) -> Result<Option<Box<dyn Rows + 'a>>> {
    let given = options.sample_queries.filter(|samples| samples.count() > 0);
    given.map(|samples| space.queries(samples, metric, "sample query", job)).transpose()
}

impl Index {
    /// A new index over this one's most precise stored copy, under this one's metric whatever `options` say.
    ///
    /// It keeps the edges or clusters if the spec names the same structure, with no option that would change
    /// them. Its stated recall and error allow for what the stored copy had lost already.
    pub fn rebuild(&self, options: &BuildOptions) -> Result<Self> {
        let (metric, spec, job) = (self.metric, checked_spec(options, self.kind())?, options.job()?);
        let (old_spec, samples) =
            (self.spec.parse::<Spec>().ok(), samples(options, &self.space, metric, &job)?);
        if let Some((new, old)) =
            spec.as_ref().and_then(Spec::bm25).zip(old_spec.as_ref().and_then(Spec::bm25))
        {
            ensure!(
                new.analyses_like(&old),
                Invalid,
                "the text is not kept, so the stemmer and stopwords must stay as in {old}"
            );
        }
        let segment = self.segment.as_ref().map(|old| {
            let stored = old.cascade.most_precise()?;
            let counts = stored.stage().get::<Bm25Lists>().map(|lists| lists.counts(&job)).transpose()?;
            let unit = Unit(&stored);
            let rows: &dyn Rows = if metric == Metric::Cosine { &unit } else { &stored };
            let rows = counts.as_ref().map_or(rows, |counts| counts);
            Planner::new(rows, metric, samples.as_deref(), &job).after(old).segment(spec.as_ref())
        });
        Ok(Self { metric, space: self.space.clone(), segment: segment.transpose()?, spec: as_asked(spec) })
    }

    /// What its rows are, unless it was built from none of no known shape.
    pub fn kind(&self) -> Option<Kind> {
        self.space.kind()
    }

    /// How many rows it holds.
    pub fn len(&self) -> usize {
        self.segment.as_ref().map_or(0, |segment| segment.cascade.count())
    }

    /// Whether it holds no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many values a dense row has, or how many distinct terms the rows have; 0 if no rows have told it.
    pub fn dimension(&self) -> usize {
        self.space.dimension()
    }

    /// How vectors are compared.
    pub fn metric(&self) -> Metric {
        self.metric
    }
}

impl std::fmt::Debug for Index {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (rows, dimension, metric, spec) =
            (self.len(), self.dimension(), self.metric, self.resolved_spec());
        write!(formatter, "Index(rows={rows}, dimension={dimension}, metric='{metric}', spec='{spec}')")
    }
}
