//! `forest` and `lsh`: several tables, each of which cuts all rows into buckets by planes.
//!
//! A search reads the nearest buckets of all tables, and scores the rows that come up most often and soonest.

mod forest;
mod lsh;
mod planes;
mod search;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use anear_vectors::encode::Encoded;
use anear_vectors::scan::sketch::Sketch;
use anear_vectors::store::{Bytes, Ragged, Sections};
use anear_vectors::words::{self, Word, option};
use anear_vectors::{Error, Job, Knob, Random, Result, Rows, ensure};

pub(crate) use self::forest::Forest;
pub(crate) use self::lsh::Lsh;
use self::planes::{Margins, record_bytes};
use self::search::{BucketSearcher, DEPTH, POSTINGS};
use crate::graph::build::{Distinct, Frame};
use crate::graph::twins::Twins;
use crate::{Built, Dial, Health, Searcher, Source, Structure, StructureRecipe, balance};

/// With these, a bucket's number and a tree's node fit 32 bits.
const MOST_TABLES: usize = 512;
const MOST_BITS: usize = 22;
const USUAL_TABLES: usize = 64;
/// By default a bucket has from this many rows to twice as many.
const USUAL_ROWS: usize = 96;

/// A way to cut rows into `2^bits` buckets, and one thread's state for finding the near ones.
pub(crate) trait Scheme: Default + Send + Sync + 'static {
    /// What it calls itself, its tables and its bits.
    const WORDS: [&str; 3];

    /// How many planes a table has.
    fn planes(bits: usize) -> usize;

    /// A table of at least `2^bits` of the rows.
    fn table(sketch: &Sketch, nodes: &[u32], bits: usize, random: &mut Random, job: &Job) -> Result<Table>;

    /// Calls `visit` with the buckets of so many tables and bits, the nearest first, for as long as it returns true.
    fn probe(&mut self, size: (usize, usize), margins: &mut Margins, visit: impl FnMut(usize) -> bool);
}

pub(crate) struct Table {
    /// Their records.
    planes: Vec<u8>,
    buckets: Vec<Vec<u32>>,
}

pub(crate) struct BucketsRecipe<S> {
    tables: Option<usize>,
    bits: Option<usize>,
    scheme: PhantomData<S>,
}

impl<S: Scheme> BucketsRecipe<S> {
    pub fn read(word: &mut Word) -> Result<Self> {
        let tables = word.number(S::WORDS[1], 1..=MOST_TABLES, 1)?;
        Ok(Self { tables, bits: word.number(S::WORDS[2], 1..=MOST_BITS, 1)?, scheme: PhantomData })
    }
}

impl<S: Scheme> fmt::Display for BucketsRecipe<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [name, tables, bits] = S::WORDS;
        words::print(formatter, name, &[option(tables, self.tables), option(bits, self.bits)])
    }
}

impl<S: Scheme> StructureRecipe for BucketsRecipe<S> {
    fn takes_centroid(&self) -> bool {
        true
    }

    fn build(&self, source: &Source, job: &Job) -> Result<Built> {
        let Distinct { sketch, frame, mut nodes, twins } = Distinct::of(source, &job.step("clustering"))?;
        // One row alone still gets two buckets.
        nodes.resize(nodes.len().max(2), nodes[0]);
        let usual = (nodes.len() / USUAL_ROWS).max(2).ilog2() as usize;
        let bits = self.bits.unwrap_or(usual).min(nodes.len().ilog2() as usize).min(MOST_BITS);
        let (tables, splitting) = (self.tables.unwrap_or(USUAL_TABLES), job.step("splitting"));
        let table = |(): &mut (), table: usize| {
            S::table(&sketch, &nodes, bits, &mut job.random(&format!("table {table}")), &splitting.alone())
        };
        let all = splitting.map(0..tables, || (), table)?;
        drop(sketch);
        let planes = Bytes::copy_of(&all.iter().map(|table| &table.planes[..]).collect::<Vec<_>>().concat());
        let lists = all.into_iter().flat_map(|table| table.buckets).collect();
        let stored = source.encode(None, job)?.for_gathers(job)?;
        let (twins, size) = (Twins::new(twins, &stored), (tables, bits));
        Ok(Built {
            structure: Arc::new(Buckets::<S> {
                stored,
                size,
                frame,
                planes,
                lists,
                twins,
                scheme: PhantomData,
            }),
            order: None,
        })
    }

    fn load(&self, sections: &Sections, stored: Encoded) -> Result<Arc<dyn Structure>> {
        let size = self
            .tables
            .zip(self.bits)
            .ok_or_else(|| Error::Format(format!("the saved spec lacks the options of {self}")))?;
        let dimension = sections.records("centre", size_of::<f32>())?.len() / size_of::<f32>();
        ensure!(
            (stored.dimension()..=stored.dimension() + 1).contains(&dimension),
            Format,
            "the planes do not fit the rows"
        );
        let lists = Ragged::load(&sections.folder("buckets"))?;
        ensure!(lists.count() == size.0 << size.1, Format, "the buckets do not fit the spec");
        Ok(Arc::new(Buckets::<S> {
            frame: Frame {
                centre: sections.values("centre", dimension)?,
                length: sections.values("length", 1)?[0],
            },
            planes: sections.bytes("planes", size.0 * S::planes(size.1), record_bytes(dimension))?,
            twins: Twins::load(&sections.folder("twins"))?,
            lists,
            stored,
            size,
            scheme: PhantomData,
        }))
    }
}

struct Buckets<S> {
    stored: Encoded,
    /// The tables, and the bits of each.
    size: (usize, usize),
    frame: Frame,
    planes: Bytes,
    /// The buckets of one table after another's.
    lists: Ragged<u32>,
    twins: Twins,
    scheme: PhantomData<S>,
}

impl<S: Scheme> Structure for Buckets<S> {
    fn recipe(&self) -> Arc<dyn StructureRecipe> {
        Arc::new(BucketsRecipe { tables: Some(self.size.0), bits: Some(self.size.1), scheme: self.scheme })
    }

    fn stored(&self) -> &Encoded {
        &self.stored
    }

    fn dial(&self) -> Option<Dial> {
        let ample = 64.0 * (self.stored.count() as f32).sqrt();
        Some(Dial {
            knob: POSTINGS,
            least: ample / 32.0,
            least_default: ample / 16.0,
            step: ample / 32.0,
            ample,
        })
    }

    fn knobs(&self) -> &[Knob] {
        &[DEPTH]
    }

    fn health(&self) -> Result<Health> {
        Ok(balance::of_lists((0..self.lists.count()).map(|list| self.lists.get(list).len())))
    }

    fn searcher(self: Arc<Self>) -> Box<dyn Searcher> {
        Box::new(BucketSearcher::new(self))
    }

    fn save(&self) -> Sections {
        Sections::default()
            .with_values("centre", &self.frame.centre)
            .with_values("length", &[self.frame.length])
            .with("planes", self.planes.clone())
            .with_folder("buckets", self.lists.save())
            .with_folder("twins", self.twins.save())
    }
}
