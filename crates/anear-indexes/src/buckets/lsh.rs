//! `lsh`: tables in which a row's bucket is the side that it has of each of some random planes.
//!
//! A search probes the buckets of all tables in the order of the squared margins that it must cross to get there.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anear_kernels::keys::{cost_of, key_of};
use anear_vectors::scan::sketch::Sketch;
use anear_vectors::{Hit, Job, Random, Result, Rows};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::planes::{Margins, Plane};
use super::{Scheme, Table};

/// A normal is a random mix of this many rows. It so leans to where the rows vary most, along which near ones differ least.
const MIXED_ROWS: usize = 32;
/// A plane lies at the median of this many rows.
const MEDIAN_SAMPLE: usize = 501;

#[derive(Default)]
pub(crate) struct Lsh {
    /// For each table in turn, its bits with their squared margins, the least first.
    flips: Vec<Hit>,
    /// A bucket's cost as a key, its number among all, and the next of its table's flips.
    waiting: BinaryHeap<Reverse<(i32, u32, u32)>>,
}

impl Scheme for Lsh {
    const WORDS: [&str; 3] = ["lsh", "tables", "bits"];

    fn planes(bits: usize) -> usize {
        bits
    }

    fn table(sketch: &Sketch, nodes: &[u32], bits: usize, random: &mut Random, job: &Job) -> Result<Table> {
        let mut draw = |_| {
            let mut direction = sketch.buffer();
            for &row in Vec::from_iter(nodes.sample(random, MIXED_ROWS)) {
                sketch.add_to(row as usize, random.random_range(-1.0..1.0), &mut direction);
            }
            let plane = Plane::across(&direction);
            let mut heights: Vec<f32> =
                nodes.sample(random, MEDIAN_SAMPLE).map(|&row| plane.height(sketch, row)).collect();
            heights.sort_unstable_by(f32::total_cmp);
            (plane, (heights[(heights.len() - 1) / 2] + heights[heights.len() / 2]) / 2.0)
        };
        let drawn: Vec<(Plane, f32)> = (0..bits).map(&mut draw).collect();
        let mut table = Table { planes: Vec::new(), buckets: vec![Vec::new(); 1 << bits] };
        for (at, &row) in nodes.iter().enumerate() {
            job.report_now_and_then(at, nodes.len())?;
            let sides = drawn.iter().map(|(plane, height)| plane.height(sketch, row) > *height);
            table.buckets[sides.rfold(0, |bucket, side| 2 * bucket + usize::from(side))].push(row);
        }
        drawn.iter().for_each(|(plane, height)| plane.write(*height, &mut table.planes));
        Ok(table)
    }

    fn probe(
        &mut self,
        (tables, bits): (usize, usize),
        margins: &mut Margins,
        mut visit: impl FnMut(usize) -> bool,
    ) {
        let Self { flips, waiting } = self;
        flips.clear();
        waiting.clear();
        for table in 0..tables {
            let mut bucket = (table << bits) as u32;
            for bit in 0..bits {
                let margin = margins.of(table * bits + bit);
                bucket |= u32::from(margin > 0.0) << bit;
                flips.push(Hit::new(1 << bit, margin * margin));
            }
            flips[table * bits..].sort_unstable();
            waiting.push(Reverse((0, bucket, 0)));
        }
        // Each set of flips follows from one other: by adding the next flip, or by taking that in place of its last.
        while let Some(Reverse((key, bucket, next))) = waiting.pop()
            && visit(bucket as usize)
        {
            let flips = &flips[(bucket as usize >> bits) * bits..][..bits];
            let Some(flip) = flips.get(next as usize) else { continue };
            let (cost, bucket) = (cost_of(key) + flip.cost(), bucket ^ flip.row());
            waiting.push(Reverse((key_of(cost), bucket, next + 1)));
            if let Some(last) = flips[..next as usize].last() {
                waiting.push(Reverse((key_of(cost - last.cost()), bucket ^ last.row(), next + 1)));
            }
        }
    }
}
