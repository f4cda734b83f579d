//! Choosing a node's edges so that they point in different directions.

use std::hint::select_unpredictable;

use anear_kernels::vectorized;
use anear_vectors::Hit;

/// One thread's way to compare stored rows, in a geometry where distances are squared Euclidean ones.
pub(crate) trait Distances {
    /// A row, ready to be compared.
    type Row: Copy + Send;

    fn row(&self, row: u32) -> Self::Row;

    /// From `row` to each of four others.
    fn four(&mut self, row: &Self::Row, others: &[Self::Row; 4]) -> [f32; 4];

    /// Hints that `row` will soon be compared.
    fn will_compare(&self, row: u32);

    /// Fills `distances` with those from `node` to the first of `others`. Any more are a hint of what comes next.
    #[inline]
    fn measure(&mut self, node: u32, others: &[u32], distances: &mut [f32]) {
        const AHEAD: usize = 8;
        let (node, count) = (self.row(node), distances.len());
        others.iter().take(AHEAD).for_each(|&other| self.will_compare(other));
        vectorized(
            #[inline(always)]
            || {
                for (start, distances) in (0..).step_by(4).zip(distances.chunks_mut(4)) {
                    others.iter().skip(start + AHEAD).take(4).for_each(|&other| self.will_compare(other));
                    let mut four = [node; 4];
                    for (at, row) in four.iter_mut().enumerate() {
                        *row = self.row(others[(start + at).min(count - 1)]);
                    }
                    distances
                        .iter_mut()
                        .zip(self.four(&node, &four))
                        .for_each(|(out, distance)| *out = distance);
                }
            },
        );
    }
}

#[derive(Clone, Copy, Default)]
struct Standing {
    /// The most by which a kept edge's end is nearer to the candidate than the node is. NaN, which no pass admits, once it is kept.
    occlusion: f32,
    /// How many of the kept edges that covers.
    compared: usize,
}

/// Scratch for pruning one node after another.
pub(crate) struct Pruner<D: Distances> {
    pub space: D,
    standings: Vec<Standing>,
    kept: Vec<Hit>,
    /// The kept edges' ends and lengths, and three fillers, so that they can always be taken in fours.
    ends: Vec<D::Row>,
    lengths: Vec<f32>,
}

impl<D: Distances> Pruner<D> {
    pub fn new(space: D) -> Self {
        Self { space, standings: Vec::new(), kept: Vec::new(), ends: Vec::new(), lengths: Vec::new() }
    }

    /// Keeps at most `degree` of `candidates`, which come nearest first.
    ///
    /// Each of the rising `tolerances` is one pass. It keeps the candidates to which the end of no
    /// shorter edge is nearer than the node is by more than that factor.
    pub fn prune(&mut self, candidates: &[Hit], degree: usize, tolerances: &[f32]) -> &[Hit] {
        self.kept.clear();
        self.standings.clear();
        self.standings.resize(candidates.len(), Standing::default());
        for (pass, &tolerance) in tolerances.iter().enumerate() {
            vectorized(
                #[inline(always)]
                || self.pass(candidates, degree, tolerance, pass == 0),
            );
        }
        &self.kept
    }

    #[inline(always)]
    fn pass(&mut self, candidates: &[Hit], degree: usize, tolerance: f32, is_first: bool) {
        const AHEAD: usize = 3;
        for (at, &candidate) in candidates.iter().enumerate() {
            if self.kept.len() == degree {
                return;
            }
            if let Some(later) = candidates.get(at + AHEAD).filter(|_| is_first) {
                self.space.will_compare(later.row());
            }
            if self.standings[at].occlusion <= tolerance {
                self.consider(at, candidate, tolerance);
            }
        }
    }

    /// Compares `candidate` with the kept edges that it has not met, until one occludes it.
    #[inline(always)]
    fn consider(&mut self, at: usize, candidate: Hit, tolerance: f32) {
        let (row, length, standing) =
            (self.space.row(candidate.row()), candidate.cost(), &mut self.standings[at]);
        while standing.compared < self.kept.len()
            && let Some((ends, lengths)) = self.ends[standing.compared..]
                .first_chunk()
                .zip(self.lengths[standing.compared..].first_chunk::<4>())
        {
            let between = self.space.four(&row, ends);
            for (between, &own) in between.into_iter().zip(lengths) {
                let occlusion = select_unpredictable(own <= length, length, 0.0) / between;
                standing.occlusion =
                    select_unpredictable(occlusion > standing.occlusion, occlusion, standing.occlusion);
            }
            standing.compared = self.kept.len().min(standing.compared + 4);
            if standing.occlusion > tolerance {
                return;
            }
        }
        self.ends.truncate(self.kept.len());
        self.ends.extend([row; 4]);
        self.lengths.truncate(self.kept.len());
        self.lengths.extend([length; 4]);
        self.kept.push(candidate);
        standing.occlusion = f32::NAN;
    }
}
