//! `forest`: trees that halve the rows again and again, each time between two centres of them.
//!
//! A split is at the median, so a tree is balanced whatever the rows. Its planes lie level by level.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use anear_kernels::floats;
use anear_vectors::scan::sketch::Sketch;
use anear_vectors::{Hit, Job, Random, Result, Rows};
use rand::seq::IndexedRandom;

use super::planes::{Margins, Plane};
use super::{Scheme, Table};

/// How many rows move the two centres of a split.
const SPLIT_SAMPLE: usize = 64;
/// So many nodes load while one is measured.
const IN_FLIGHT: usize = 4;

#[derive(Default)]
pub(crate) struct Forest {
    /// Nodes by the sum of the squared margins that lie between the query and them. A node is its tree's number and then
    /// its own, in which the root is 1 and each child adds a bit.
    waiting: BinaryHeap<Reverse<Hit>>,
    loading: VecDeque<Hit>,
}

impl Scheme for Forest {
    const WORDS: [&str; 3] = ["forest", "trees", "levels"];

    fn planes(bits: usize) -> usize {
        (1 << bits) - 1
    }

    fn table(sketch: &Sketch, nodes: &[u32], bits: usize, random: &mut Random, job: &Job) -> Result<Table> {
        let (mut planes, mut rows, mut heights) = (Vec::new(), nodes.to_vec(), Vec::new());
        let start = |part: usize, level: usize| (part * nodes.len()) >> level;
        for (level, part) in (0..bits).flat_map(|level| (0..1 << level).map(move |part| (level, part))) {
            job.report(0.0)?;
            let (rows, middle) = (
                &mut rows[start(part, level)..start(part + 1, level)],
                start(2 * part + 1, level + 1) - start(part, level),
            );
            let plane = Plane::across(&between_centres(sketch, rows, random));
            heights.clear();
            heights.extend(rows.iter().enumerate().map(|(at, &row)| {
                rows.get(at + 8).inspect(|&&later| sketch.prefetch(later as usize));
                Hit::new(row, plane.height(sketch, row))
            }));
            let (below, above, _) = heights.select_nth_unstable(middle);
            plane.write((above.cost() + below.iter().max().unwrap_or(above).cost()) / 2.0, &mut planes);
            rows.iter_mut().zip(&heights).for_each(|(row, hit)| *row = hit.row());
        }
        let leaves = (0..1 << bits).map(|leaf| rows[start(leaf, bits)..start(leaf + 1, bits)].to_vec());
        Ok(Table { planes, buckets: leaves.collect() })
    }

    fn probe(
        &mut self,
        (trees, bits): (usize, usize),
        margins: &mut Margins,
        mut visit: impl FnMut(usize) -> bool,
    ) {
        let split = |node: Hit| (node.row() as usize >> (bits + 1), node.row() as usize % (2 << bits));
        self.loading.clear();
        self.waiting.clear();
        self.waiting.extend((0..trees as u32).map(|tree| Reverse(Hit::new(tree << (bits + 1) | 1, 0.0))));
        loop {
            while self.loading.len() < IN_FLIGHT
                && let Some(Reverse(node)) = self.waiting.pop()
            {
                self.loading.push_back(node);
                let (tree, inner) = split(node);
                if inner >> bits == 0 {
                    margins.prefetch(tree * Self::planes(bits) + inner - 1);
                }
            }
            let Some(node) = self.loading.pop_front() else { return };
            let (tree, own) = split(node);
            if own >> bits == 1 {
                if visit((tree << bits) + own - (1 << bits)) {
                    continue;
                }
                return;
            }
            let margin = margins.of(tree * Self::planes(bits) + own - 1);
            let (near, child) =
                (2 * own + usize::from(margin > 0.0), |own: usize| (tree << (bits + 1) | own) as u32);
            self.waiting.push(Reverse(Hit::new(child(near ^ 1), node.cost() + margin * margin)));
            // The near child is as near as its parent, so it need not wait.
            self.loading.push_back(Hit::new(child(near), node.cost()));
            if near >> bits == 0 {
                margins.prefetch(tree * Self::planes(bits) + near - 1);
            }
        }
    }
}

/// The line between two centres that some of `rows` draw towards themselves, each the nearer.
fn between_centres(sketch: &Sketch, rows: &[u32], random: &mut Random) -> Vec<f32> {
    let (mut centres, mut counts, mut row) =
        ([sketch.buffer(), sketch.buffer()], [0.0f32; 2], sketch.buffer());
    let drawn: Vec<u32> = rows.sample(random, SPLIT_SAMPLE).copied().collect();
    drawn.iter().for_each(|&row| sketch.prefetch(row as usize));
    for (at, &drawn) in drawn.iter().enumerate() {
        sketch.read(drawn as usize, &mut row);
        // Weighing by the counts keeps one centre from taking all rows.
        let [first, second] =
            [0, 1].map(|side| counts[side] * floats::squared_distance(&centres[side], &row));
        let side = if at < 2 { at } else { usize::from(second < first) };
        counts[side] += 1.0;
        floats::add_scaled(&mut row, -1.0, &centres[side]);
        floats::add_scaled(&mut centres[side], counts[side].recip(), &row);
    }
    floats::subtract(&centres[0], 1.0, &centres[1], &mut row);
    row
}
