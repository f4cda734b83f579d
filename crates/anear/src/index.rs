//! What users hold.

use anear_indexes::Cascade;
use anear_vectors::{MIN_MAGNITUDE, Rows, ensure};

use crate::calibration::Calibration;
use crate::{BuildOptions, Metric, Result, Vectors, plan};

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
    let samples = options.sample_queries.filter(|samples| samples.count() > 0);
    if let Some(given) = samples.map(|samples| samples.dimension()).filter(|_| dimension > 0) {
        ensure!(
            given == dimension,
            Invalid,
            "sample_queries have dimension {given}, but the rows have {dimension}"
        );
    }
    let samples = samples.map(|samples| samples.checked(metric, "sample query", &job)).transpose()?;
    let rows = vectors.checked(metric, "row", &job)?;
    let largest = rows.largest_magnitude();
    ensure!(
        metric == Metric::Cosine || largest == 0.0 || largest >= MIN_MAGNITUDE,
        Invalid,
        "the largest value is {largest:e}; under {metric} it must reach {MIN_MAGNITUDE:e}, or every score would be 0"
    );
    let samples = samples.as_ref().map(|samples| samples as &dyn Rows);
    let segment =
        (rows.count() > 0).then(|| plan::segment(&rows, metric, spec.as_ref(), samples, &job)).transpose()?;
    Ok(Index {
        metric,
        dimension,
        spec: spec.map_or_else(|| "auto".into(), |spec| spec.to_string()),
        segment,
    })
}

impl Index {
    /// How many rows it holds.
    pub fn len(&self) -> usize {
        self.segment.as_ref().map_or(0, |segment| segment.cascade.most_precise().count())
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
