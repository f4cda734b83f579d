//! `f16`, `bf16`, `i8` and `fixed`: values taken from the rows' centre, and scaled to each row's own range
//! or, for `fixed`, to one range for all.
//!
//! A code is the values, padded to 4 bytes, then the row's step and its bias as `f32`.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use anear_kernels::floats::{self, Element};
use anear_kernels::tokens::{self, Lanes, ShortQuery};
use anear_kernels::{integers, sparse};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::{Codes, Encoder, Recipe, Scorer, SparseFormat, TokenScorer, Training};
use crate::learn::centre::Centre;
use crate::store::Sections;
use crate::words::Word;
use crate::{Job, Metric, Result, Rows};

pub(super) const TRAILER_BYTES: usize = 2 * size_of::<f32>();

/// A type that values are stored in.
pub(super) trait Value: Element + Send + Sync {
    /// What a row's largest magnitude is scaled to.
    const LARGEST: f32;
    const SPARSE: sparse::Value;
    /// The type that a query is held in.
    type Query: Copy + Default + Send;

    /// `out = scale * values`. It may use `values` as scratch.
    fn round(values: &mut [f32], scale: f32, out: &mut [Self]);
    /// Returns what one unit of `out` stands for.
    fn hold_query(query: &[f32], out: &mut [Self::Query]) -> f32;
    fn dot(query: &[Self::Query], values: &[Self]) -> f32;

    #[inline(always)]
    fn eight_dots(query: &[Self::Query], values: &[&[Self]; 8]) -> [f32; 8] {
        let mut dots = [0.0; 8];
        for (dot, values) in dots.iter_mut().zip(values) {
            *dot = Self::dot(query, values);
        }
        dots
    }

    fn token_scorer(_encoder: Arc<Scaled<Self>>) -> Option<Box<dyn TokenScorer>> {
        None
    }
}

/// Values of 16 bits meet the query as floats.
macro_rules! wide_value {
    ($type:ty, $name:ident, $largest:expr, $round:path) => {
        impl Value for $type {
            const LARGEST: f32 = $largest;
            const SPARSE: sparse::Value = sparse::Value::$name;
            type Query = f32;

            fn round(values: &mut [f32], scale: f32, out: &mut [Self]) {
                $round(values, scale, out);
            }

            fn hold_query(query: &[f32], out: &mut [f32]) -> f32 {
                out.copy_from_slice(query);
                1.0
            }

            #[inline(always)]
            fn dot(query: &[f32], values: &[Self]) -> f32 {
                floats::dot(query, values)
            }
        }
    };
}

wide_value!(f16, F16, 1024.0, narrow);
wide_value!(bf16, Bf16, 1024.0, narrow);
wide_value!(i16, I16, 32_767.0, integers::round);

fn narrow<T>(values: &mut [f32], scale: f32, out: &mut [T])
where
    [T]: HalfFloatSliceExt,
{
    values.iter_mut().for_each(|value| *value *= scale);
    out.convert_from_f32_slice(values);
}

/// The finest step at which a `query` can meet bytes in 16 bits.
fn short_step(query: &[f32]) -> f32 {
    // By Cauchy–Schwarz, a step of this size keeps every product within 32 bits.
    let longest_code = i8::LARGEST * (query.len() as f32).sqrt();
    let by_length = floats::dot(query, query).sqrt() * longest_code / (0.99 * i32::MAX as f32);
    (floats::largest_magnitude(query) / f32::from(i16::MAX)).max(by_length).max(f32::MIN_POSITIVE)
}

/// A query in 16 bits, at a step that keeps whole numbers exact.
#[derive(Default)]
pub(super) struct Shorts {
    pub values: Vec<i16>,
    pub step: f32,
    pub sum: i32,
}

impl Shorts {
    pub fn set(&mut self, query: &[f32]) {
        self.step = short_step(query).log2().ceil().exp2();
        self.values.resize(query.len(), 0);
        integers::round(query, self.step.recip(), &mut self.values);
        // This makes the product with the query itself exact.
        self.step = Some(floats::dot(query, query) / floats::dot(query, &self.values))
            .filter(|step| (step / self.step - 1.0).abs() < 0.01)
            .unwrap_or(self.step);
        self.sum = self.values.iter().fold(0, |sum: i32, &value| sum.wrapping_add(value.into()));
    }
}

impl Value for i8 {
    const LARGEST: f32 = 127.0;
    const SPARSE: sparse::Value = sparse::Value::I8;
    type Query = i16;

    fn round(values: &mut [f32], scale: f32, out: &mut [Self]) {
        integers::round(values, scale, out);
    }

    fn hold_query(query: &[f32], out: &mut [i16]) -> f32 {
        let step = short_step(query);
        integers::round(query, step.recip(), out);
        step
    }

    #[inline(always)]
    fn dot(query: &[i16], values: &[Self]) -> f32 {
        integers::dot(query, values) as f32
    }

    #[inline(always)]
    fn eight_dots(query: &[i16], values: &[&[Self]; 8]) -> [f32; 8] {
        integers::eight_dots(query, values).map(|dot| dot as f32)
    }

    fn token_scorer(encoder: Arc<Scaled<Self>>) -> Option<Box<dyn TokenScorer>> {
        Some(Box::new(ByteTokens { one: ScaledScorer::new(encoder), query: ShortQuery::default() }))
    }
}

pub(super) struct ScaledRecipe<V> {
    word: &'static str,
    one_range: bool,
    value: PhantomData<V>,
}

pub(super) fn fixed(word: &mut Word) -> Result<Arc<dyn Recipe>> {
    Ok(match word.one_of("bits", &[8, 16])? {
        Some(16) => {
            Arc::new(ScaledRecipe::<i16> { word: "fixed(bits=16)", one_range: true, value: PhantomData })
        }
        _ => Arc::new(ScaledRecipe::<i8> { word: "fixed(bits=8)", one_range: true, value: PhantomData }),
    })
}

impl<V: Value> ScaledRecipe<V> {
    pub fn per_row(word: &'static str) -> Arc<dyn Recipe> {
        Arc::new(Self { word, one_range: false, value: PhantomData })
    }
}

impl<V: Value> fmt::Display for ScaledRecipe<V> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.word)
    }
}

impl<V: Value> Recipe for ScaledRecipe<V> {
    fn is_fine(&self) -> bool {
        true
    }

    fn sparse(&self) -> Option<SparseFormat> {
        Some(SparseFormat::scalar(V::SPARSE, self.one_range))
    }

    fn train(
        &self,
        rows: &dyn Rows,
        Training { metric, .. }: Training,
        job: &Job,
    ) -> Result<Arc<dyn Encoder>> {
        let centre = Centre::of(rows, metric, job);
        let tasks =
            Job::ranges(if self.one_range { rows.count() } else { 0 }, Job::rows_per_task(rows.dimension()));
        let ranges = job.map(
            tasks,
            || rows.buffer(),
            |values, task| {
                let range = |row| {
                    rows.read(row, values);
                    floats::add_scaled(values, -1.0, centre.point());
                    floats::largest_magnitude(values)
                };
                Ok(task.map(range).fold(0.0, f32::max))
            },
        )?;
        Ok(Arc::new(Scaled::<V> {
            centre,
            least_range: floats::largest_magnitude(&ranges),
            value: PhantomData,
        }))
    }

    fn load(&self, sections: &Sections, dimension: usize, metric: Metric) -> Result<Arc<dyn Encoder>> {
        let (centre, least_range) =
            (Centre::load(sections, dimension, metric)?, sections.values("least_range", 1)?[0]);
        Ok(Arc::new(Scaled::<V> { centre, least_range, value: PhantomData }))
    }
}

pub(super) struct Scaled<V> {
    centre: Centre,
    /// No row is scaled to a smaller range than this, so none is ever clipped.
    least_range: f32,
    value: PhantomData<V>,
}

/// The padded values, the step and the bias.
#[inline]
pub(super) fn split<V: bytemuck::Pod>(code: &[u8]) -> (&[V], f32, f32) {
    let (values, trailer) = code.split_at(code.len() - TRAILER_BYTES);
    let [step, bias] = bytemuck::pod_read_unaligned::<[f32; 2]>(trailer);
    (bytemuck::cast_slice(values), step, bias)
}

/// Likewise for eight.
#[inline(always)]
pub(super) fn split_eight<'a, V: bytemuck::Pod>(codes: &[&'a [u8]; 8]) -> ([&'a [V]; 8], [f32; 8], [f32; 8]) {
    let (mut values, mut steps, mut biases) = ([&[][..]; 8], [0.0; 8], [0.0; 8]);
    for at in 0..8 {
        (values[at], steps[at], biases[at]) = split(codes[at]);
    }
    (values, steps, biases)
}

impl<V: Value> Encoder for Scaled<V> {
    fn code_bytes(&self) -> usize {
        (self.centre.point().len() * size_of::<V>()).next_multiple_of(4) + TRAILER_BYTES
    }

    fn byte_centre(&self) -> Option<&[f32]> {
        (V::SPARSE == sparse::Value::I8).then(|| self.centre.point())
    }

    fn encode(&self, row: &mut [f32], code: &mut [u8]) {
        let (values, trailer) = code.split_at_mut(code.len() - TRAILER_BYTES);
        let values = &mut bytemuck::cast_slice_mut(values)[..row.len()];
        floats::add_scaled(row, -1.0, self.centre.point());
        let step = (floats::largest_magnitude(row).max(self.least_range) / V::LARGEST).max(f32::MIN_POSITIVE);
        V::round(row, step.recip(), values);
        row.fill(0.0);
        floats::add_scaled(row, step, values);
        trailer.copy_from_slice(bytemuck::cast_slice(&[step, self.centre.bias(row)]));
    }

    fn add_decoded(&self, code: &[u8], sums: &mut [f32]) {
        let (values, step, _) = split::<V>(code);
        floats::add_affine(sums, step, values, self.centre.point());
    }

    fn scorer(self: Arc<Self>) -> Box<dyn Scorer> {
        Box::new(ScaledScorer::new(self))
    }

    fn token_scorer(self: Arc<Self>) -> Option<Box<dyn TokenScorer>> {
        V::token_scorer(self)
    }

    fn save(&self) -> Sections {
        self.centre.save().with_values("least_range", &[self.least_range])
    }
}

struct ScaledScorer<V: Value> {
    encoder: Arc<Scaled<V>>,
    shifted: Vec<f32>,
    query: Vec<V::Query>,
    pull: f32,
    weight: f32,
    at_centre: f32,
}

impl<V: Value> ScaledScorer<V> {
    fn new(encoder: Arc<Scaled<V>>) -> Self {
        let dimension = encoder.centre.point().len();
        let (shifted, query) = (vec![0.0; dimension], vec![V::Query::default(); dimension]);
        Self { encoder, shifted, query, pull: 0.0, weight: 0.0, at_centre: 0.0 }
    }

    #[inline(always)]
    fn cost_of(&self, dot: f32, step: f32, bias: f32) -> f32 {
        self.at_centre + (self.pull * bias - self.weight * dot * step)
    }
}

impl<V: Value> Scorer for ScaledScorer<V> {
    fn prepare(&mut self, query: &[f32]) {
        let centre = &self.encoder.centre;
        self.pull = centre.pull(query);
        centre.shift_query(query, self.pull, &mut self.shifted);
        self.weight = centre.weight() * V::hold_query(&self.shifted, &mut self.query);
        self.at_centre = centre.cost(query);
    }

    #[inline(always)]
    fn cost(&self, code: &[u8]) -> f32 {
        let (values, step, bias) = split::<V>(code);
        self.cost_of(V::dot(&self.query, values), step, bias)
    }

    #[inline(always)]
    fn eight_costs(&self, codes: &[&[u8]; 8]) -> [f32; 8] {
        let (values, steps, biases) = split_eight::<V>(codes);
        let mut costs = V::eight_dots(&self.query, &values);
        for at in 0..8 {
            costs[at] = self.cost_of(costs[at], steps[at], biases[at]);
        }
        costs
    }
}

struct ByteTokens {
    one: ScaledScorer<i8>,
    query: ShortQuery,
}

impl TokenScorer for ByteTokens {
    fn prepare(&mut self, query: &[f32]) {
        let Self { one, query: held } = self;
        let dimension = one.query.len();
        let mut pairs = vec![0.0; dimension.div_ceil(2)];
        held.pairs.reset(query.len() / dimension, pairs.len());
        held.terms.reset(query.len() / dimension, 3);
        for (token, values) in query.chunks_exact(dimension).enumerate() {
            one.prepare(values);
            bytemuck::cast_slice_mut(&mut pairs)[..dimension].copy_from_slice(&one.query);
            held.pairs.set(token, &pairs);
            held.terms.set(token, &[one.at_centre, one.pull, one.weight]);
        }
    }

    fn costs(&mut self, codes: &Codes, run: Range<usize>, costs: &mut [Lanes]) {
        let code = codes.streamed(run.start);
        tokens::byte_costs(
            &mut self.query,
            #[inline(always)]
            |at| split(code(at)),
            costs,
        );
    }
}
