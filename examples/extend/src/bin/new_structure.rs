//! A new structure, `slab`: rows sorted by their first value, of which a search scans those around the query's.
//! It works with every encoder, and is rescored, calibrated and saved like the rest.
//!
//! Run it with `cargo run --release --bin new_structure`.

use std::fmt;
use std::sync::Arc;

use anear::{BuildOptions, Metric, Result, SearchOptions, Vectors};
use anear_indexes::{Built, Dial, Outcome, Request, Searcher, Source, Structure, StructureRecipe, Work};
use anear_vectors::encode::Encoded;
use anear_vectors::scan::RowScorer;
use anear_vectors::store::Sections;
use anear_vectors::{Job, Knob, Rows, Top, Values, Vector};

struct SlabRecipe;

impl fmt::Display for SlabRecipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("slab")
    }
}

impl StructureRecipe for SlabRecipe {
    fn build(&self, source: &Source, job: &Job) -> Result<Built> {
        let first_value = |row: usize| (source.rows.block(row..row + 1).values[0], row as u32);
        let mut sorted: Vec<_> = (0..source.rows.count()).map(first_value).collect();
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (keys, order): (Vec<f32>, Vec<u32>) = sorted.into_iter().unzip();
        let stored = source.encode(Some(&order), job)?;
        Ok(Built { structure: Arc::new(Slab { stored, keys }), order: Some(order) })
    }

    fn load(&self, sections: &Sections, stored: Encoded) -> Result<Arc<dyn Structure>> {
        Ok(Arc::new(Slab { keys: sections.values("keys", stored.count())?, stored }))
    }
}

struct Slab {
    stored: Encoded,
    keys: Vec<f32>,
}

impl Structure for Slab {
    fn recipe(&self) -> Arc<dyn StructureRecipe> {
        Arc::new(SlabRecipe)
    }

    fn stored(&self) -> &Encoded {
        &self.stored
    }

    /// How many rows to scan on each side of the query. Calibration finds the right number.
    fn dial(&self) -> Option<Dial> {
        let knob = Knob { name: "each_side", values: Values::Count };
        Some(Dial { knob, least: 16.0, least_default: 16.0, step: 8.0, ample: 1000.0 })
    }

    fn searcher(self: Arc<Self>) -> Box<dyn Searcher> {
        Box::new(SlabSearcher { scorer: self.stored.scorer(), slab: self })
    }

    fn save(&self) -> Sections {
        Sections::default().with_values("keys", &self.keys)
    }
}

struct SlabSearcher {
    slab: Arc<Slab>,
    scorer: Box<dyn RowScorer>,
}

impl Searcher for SlabSearcher {
    fn search(&mut self, query: Vector, request: &Request, top: &mut Top) -> Result<Outcome> {
        let (Slab { stored, keys }, reach) = (&*self.slab, request.reach as usize);
        let middle = keys.partition_point(|&key| key < query.values[0]);
        let places = middle.saturating_sub(reach)..middle.saturating_add(reach).min(keys.len());
        self.scorer.prepare(query);
        for place in places.clone().filter(|&place| !request.hidden.contains(&(place as u32))) {
            top.offer(place as u32, self.scorer.cost(place));
        }
        Ok(Outcome::new((places.len() * stored.scan_work(false)) as Work, true))
    }
}

fn main() -> Result<()> {
    anear_indexes::register("slab", |_| Ok(Arc::new(SlabRecipe)))?;

    let values: Vec<f32> =
        (0..5000 * 3).map(|at| (f64::from(at).powi(2).sin() * 1e3).fract() as f32).collect();
    let rows = Vectors::new(&values, 3)?;
    for spec in ["slab/f16", "slab/i8 > residual/i8"] {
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
