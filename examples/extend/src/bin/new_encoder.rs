//! A new encoder, `top24`, which keeps the three highest bytes of each float. Every structure can then use it.
//!
//! Run it with `cargo run --release --bin new_encoder`.

use std::fmt;
use std::sync::Arc;

use anear::{BuildOptions, Metric, Result, SearchOptions, Vectors};
use anear_vectors::encode::{self, Encoder, Recipe, Scorer, Training};
use anear_vectors::store::Sections;
use anear_vectors::{Job, Rows};

struct Top24Recipe;

impl fmt::Display for Top24Recipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("top24")
    }
}

impl Recipe for Top24Recipe {
    fn train(&self, rows: &dyn Rows, Training { metric, .. }: Training, _: &Job) -> Result<Arc<dyn Encoder>> {
        Ok(Arc::new(Top24 { dimension: rows.dimension(), metric }))
    }

    fn load(&self, _: &Sections, dimension: usize, metric: Metric) -> Result<Arc<dyn Encoder>> {
        Ok(Arc::new(Top24 { dimension, metric }))
    }
}

struct Top24 {
    dimension: usize,
    metric: Metric,
}

fn values(code: &[u8]) -> impl Iterator<Item = f32> {
    code.as_chunks().0.iter().map(|&[a, b, c]| f32::from_le_bytes([0, a, b, c]))
}

impl Encoder for Top24 {
    fn code_bytes(&self) -> usize {
        (3 * self.dimension).next_multiple_of(4)
    }

    fn encode(&self, row: &mut [f32], code: &mut [u8]) {
        code.chunks_mut(3)
            .zip(row)
            .for_each(|(bytes, value)| bytes.copy_from_slice(&value.to_le_bytes()[1..]));
    }

    fn add_decoded(&self, code: &[u8], sums: &mut [f32]) {
        sums.iter_mut().zip(values(code)).for_each(|(sum, value)| *sum += value);
    }

    fn scorer(self: Arc<Self>) -> Box<dyn Scorer> {
        Box::new(Top24Scorer { query: vec![0.0; self.dimension], metric: self.metric })
    }

    fn save(&self) -> Sections {
        Sections::default()
    }
}

struct Top24Scorer {
    query: Vec<f32>,
    metric: Metric,
}

impl Scorer for Top24Scorer {
    fn prepare(&mut self, query: &[f32]) {
        self.query.copy_from_slice(query);
    }

    /// Smaller is better. Under cosine, rows and queries come with length 1.
    fn cost(&self, code: &[u8]) -> f32 {
        let term = |(q, x): (&f32, f32)| if self.metric == Metric::L2 { (q - x).powi(2) } else { -q * x };
        self.query.iter().zip(values(code)).map(term).sum()
    }
}

fn main() -> Result<()> {
    encode::register("top24", |_| Ok(Arc::new(Top24Recipe)))?;

    let values: Vec<f32> =
        (0..5000 * 12).map(|at| (f64::from(at).powi(2).sin() * 1e3).fract() as f32).collect();
    let rows = Vectors::new(&values, 12)?;
    for spec in ["hnsw/top24", "ivf/residual/top24", "flat/rabitq(2) > top24"] {
        let built = anear::build(rows, &BuildOptions::new().spec(spec).metric(Metric::L2))?;
        let index = anear::Index::from_bytes(&built.to_bytes()?)?;
        let nearest = &index.search(rows.row(42), 1, &SearchOptions::new())?.ids[0];
        println!(
            "{spec}: recall {:.3}, and row 42 finds row {nearest}",
            index.info().field.and_then(|field| field.recall).unwrap_or_default()
        );
    }
    Ok(())
}
