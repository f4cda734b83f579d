//! Users' vectors, and the checks that they pass on the way in.

use std::borrow::Cow;

use anear_kernels::{floats, prefetch};

use crate::{Error, Job, Metric, Result, Rows, ensure};

/// The most values that a vector may have.
pub const MAX_DIMENSION: usize = 65_536;
/// The most rows that an index may have.
pub const MAX_ROWS: usize = 4_000_000_000;
/// Above this magnitude, `l2` and `ip` scores can overflow 32 bits. Cosine has no such limit.
pub(crate) const MAX_MAGNITUDE: f32 = 1e15;
/// If no value of a collection reaches this magnitude, its `l2` and `ip` scores vanish in 32 bits.
pub const MIN_MAGNITUDE: f32 = 1e-15;

/// Dense vectors that lie one after another in a slice.
#[derive(Clone, Copy, Debug)]
pub struct Vectors<'a> {
    values: &'a [f32],
    dimension: usize,
}

impl<'a> Vectors<'a> {
    /// Views `values` as rows of `dimension`. With no values, the dimension may be 0 for "not known".
    pub fn new(values: &'a [f32], dimension: usize) -> Result<Self> {
        let count = values.len();
        ensure!(
            count.is_multiple_of(dimension),
            Invalid,
            "{count} values do not make rows of dimension {dimension}"
        );
        let vectors = Self { values, dimension };
        Self::check_shape(vectors.count(), dimension)?;
        Ok(vectors)
    }

    /// Refuses a shape that is past the limits, so that readers can ask before they allocate.
    pub fn check_shape(rows: usize, dimension: usize) -> Result<()> {
        ensure!(dimension > 0 || rows == 0, Invalid, "vectors need at least one dimension");
        ensure!(
            dimension <= MAX_DIMENSION,
            Invalid,
            "dimension {dimension} is above the limit of {MAX_DIMENSION}"
        );
        ensure!(rows <= MAX_ROWS, Invalid, "{rows} rows are above the limit of {MAX_ROWS}");
        Ok(())
    }

    /// How many rows there are.
    pub fn count(&self) -> usize {
        self.values.len().checked_div(self.dimension).unwrap_or(0)
    }

    /// How many values each row has.
    pub fn dimension(&self) -> usize {
        self.dimension
    }

    /// One row's values.
    pub fn row(&self, row: usize) -> &'a [f32] {
        &self.values[row * self.dimension..][..self.dimension]
    }

    /// A run of the rows.
    pub fn run(&self, rows: std::ops::Range<usize>) -> Self {
        Self { values: &self.values[rows.start * self.dimension..rows.end * self.dimension], ..*self }
    }

    /// All values, row after row.
    pub fn values(&self) -> &'a [f32] {
        self.values
    }

    /// Checks every row for use under `metric`. An error calls the row at fault `noun`.
    pub fn checked(self, metric: Metric, noun: &str, job: &Job) -> Result<Checked<'a>> {
        self.checked_as(metric, |row| format!("{noun} {row}"), job)
    }

    pub(crate) fn checked_as(
        self,
        metric: Metric,
        name: impl Fn(usize) -> String + Sync,
        job: &Job,
    ) -> Result<Checked<'a>> {
        let mut factors = vec![0.0; self.count()];
        let size = Job::rows_per_task(self.dimension);
        let tasks = factors.chunks_mut(size).enumerate();
        job.run(
            tasks,
            || (),
            |(), (task, factors)| {
                for (row, factor) in (task * size..).zip(factors) {
                    let values = self.row(row);
                    let magnitude = magnitude(values, metric, in_column)
                        .map_err(|fault| Error::Invalid(format!("{} {fault}", name(row))))?;
                    *factor = unit_factor(values, magnitude, metric);
                }
                Ok(())
            },
        )?;
        Ok(Checked { vectors: self, factors })
    }
}

/// Vectors that passed the checks. Under cosine they read as rows of length 1.
pub struct Checked<'a> {
    vectors: Vectors<'a>,
    factors: Vec<f64>,
}

impl Checked<'_> {
    /// What each row is multiplied by as it is read.
    pub fn factors(&self) -> &[f64] {
        &self.factors
    }
}

impl Rows for Checked<'_> {
    fn count(&self) -> usize {
        self.factors.len()
    }

    fn dimension(&self) -> usize {
        self.vectors.dimension
    }

    fn read(&self, row: usize, out: &mut [f32]) {
        rescale(self.vectors.row(row), self.factors[row], out);
    }

    fn prefetch(&self, row: usize) {
        prefetch(self.vectors.row(row));
    }
}

/// What [`Vectors::checked`] and [`Rows::read`] do, for one query. It is copied only if it must be scaled.
pub fn prepare_query(query: &[f32], metric: Metric) -> Result<Cow<'_, [f32]>> {
    let magnitude =
        magnitude(query, metric, in_column).map_err(|fault| Error::Invalid(format!("the query {fault}")))?;
    let (factor, mut prepared) = (unit_factor(query, magnitude, metric), Cow::from(query));
    if factor != 1.0 {
        rescale(query, factor, prepared.to_mut());
    }
    Ok(prepared)
}

fn in_column(column: usize) -> String {
    format!("in column {column}")
}

/// The largest magnitude in `values`, or what is wrong with them and at what `place`.
pub(crate) fn magnitude(
    values: &[f32],
    metric: Metric,
    place: impl FnOnce(usize) -> String,
) -> Result<f32, String> {
    let limit = if metric == Metric::Cosine { f32::MAX } else { MAX_MAGNITUDE };
    let largest = floats::largest_magnitude(values);
    if largest <= limit {
        return Ok(largest);
    }
    let column = values.iter().take_while(|value| value.abs() <= limit).count();
    let place = place(column);
    Err(match values.get(column).copied().unwrap_or(largest) {
        value if value.is_nan() => format!("has NaN {place}"),
        value if value.is_infinite() => {
            format!("has infinity, or a value beyond 32-bit floats, {place}")
        }
        value => format!("has {value:e} {place}; under {metric} the limit is ±{MAX_MAGNITUDE:e}"),
    })
}

pub(crate) fn unit_factor(values: &[f32], magnitude: f32, metric: Metric) -> f64 {
    if metric != Metric::Cosine || magnitude == 0.0 {
        1.0
    } else if (MIN_MAGNITUDE..=MAX_MAGNITUDE).contains(&magnitude) {
        // A row that has length 1 but for rounding keeps its very values.
        let length = f64::from(floats::dot(values, values)).sqrt();
        if (length - 1.0).abs() <= f64::from(2.0 * f32::EPSILON) { 1.0 } else { length.recip() }
    } else {
        values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt().recip()
    }
}

fn rescale(values: &[f32], factor: f64, out: &mut [f32]) {
    if (factor as f32).is_normal() {
        floats::scale(values, factor as f32, out);
    } else {
        out.iter_mut().zip(values).for_each(|(out, &value)| *out = (f64::from(value) * factor) as f32);
    }
}

/// Scales `values`, of which this is the largest `magnitude`, as `metric` needs them. Returns the factor.
pub(crate) fn rescale_in_place(values: &mut [f32], magnitude: f32, metric: Metric) -> f64 {
    let factor = unit_factor(values, magnitude, metric);
    if factor != 1.0 {
        values.iter_mut().for_each(|value| *value = (f64::from(*value) * factor) as f32);
    }
    factor
}
