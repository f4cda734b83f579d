//! What users hold.

use anear_indexes::{Cascade, Spec};
use anear_vectors::{Checked, Job, MIN_MAGNITUDE, Rows, ensure};

use crate::calibration::Calibration;
use crate::plan::Planner;
use crate::{BuildOptions, Metric, Result, Vectors};

/// A searchable collection of vectors. Any number of threads may search it at once.
pub struct Index {
    pub(crate) metric: Metric,
    /// 0 if no rows have told it.
    pub(crate) dimension: usize,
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

/// Builds and calibrates an index over `vectors`. Their ids count up from 0.
pub fn build(vectors: Vectors, options: &BuildOptions) -> Result<Index> {
    let (metric, dimension, spec, job) =
        (options.metric, vectors.dimension(), options.parsed_spec()?, options.job()?);
    let samples = checked_samples(options, dimension, metric, &job)?;
    let rows = checked_rows(vectors, metric, &job)?;
    let planner = Planner::new(&rows, metric, samples.as_ref().map(|samples| samples as &dyn Rows), &job);
    let segment = (rows.count() > 0).then(|| planner.segment(spec.as_ref())).transpose()?;
    Ok(Index { metric, dimension, spec: as_asked(spec), segment })
}

fn as_asked(spec: Option<Spec>) -> String {
    spec.map_or_else(|| "auto".into(), |spec| spec.to_string())
}

pub(crate) fn checked_rows<'a>(vectors: Vectors<'a>, metric: Metric, job: &Job) -> Result<Checked<'a>> {
    let rows = vectors.checked(metric, "row", job)?;
    let largest = rows.largest_magnitude();
    ensure!(
        metric == Metric::Cosine || largest == 0.0 || largest >= MIN_MAGNITUDE,
        Invalid,
        "the largest value is {largest:e}; under {metric} it must reach {MIN_MAGNITUDE:e}, or every score would be 0"
    );
    Ok(rows)
}

fn checked_samples<'a>(
    options: &BuildOptions<'a>,
    dimension: usize,
    metric: Metric,
    job: &Job,
) -> Result<Option<Checked<'a>>> {
    let Some(samples) = options.sample_queries.filter(|samples| samples.count() > 0) else { return Ok(None) };
    let given = samples.dimension();
    ensure!(
        given == dimension || dimension == 0,
        Invalid,
        "sample_queries have dimension {given}, but the rows have {dimension}"
    );
    samples.checked(metric, "sample query", job).map(Some)
}

impl Index {
    /// A new index over this one's most precise stored copy, under this one's metric whatever `options` say.
    ///
    /// It keeps the edges or clusters if the spec names the same structure, with no option that would change
    /// them. Its stated recall and error allow for what the stored copy had lost already.
    pub fn rebuild(&self, options: &BuildOptions) -> Result<Self> {
        let (metric, dimension, spec, job) =
            (self.metric, self.dimension, options.parsed_spec()?, options.job()?);
        let samples = checked_samples(options, dimension, metric, &job)?;
        let segment = self.segment.as_ref().map(|old| {
            let (rows, samples) =
                (old.cascade.most_precise()?, samples.as_ref().map(|samples| samples as &dyn Rows));
            Planner::new(&rows, metric, samples, &job).after(old).segment(spec.as_ref())
        });
        Ok(Self { metric, dimension, segment: segment.transpose()?, spec: as_asked(spec) })
    }

    /// How many rows it holds.
    pub fn len(&self) -> usize {
        self.segment.as_ref().map_or(0, |segment| segment.cascade.count())
    }

    /// Whether it holds no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many values a vector has. It is 0 if the index was built from no rows of no known shape.
    pub fn dimension(&self) -> usize {
        self.dimension
    }

    /// How vectors are compared.
    pub fn metric(&self) -> Metric {
        self.metric
    }
}

impl std::fmt::Debug for Index {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (rows, dimension, metric, spec) = (self.len(), self.dimension, self.metric, self.resolved_spec());
        write!(formatter, "Index(rows={rows}, dimension={dimension}, metric='{metric}', spec='{spec}')")
    }
}
