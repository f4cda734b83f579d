//! Choosing a node's edges so that they point in different directions.

use anear_vectors::Hit;

/// Distances between stored rows, in a geometry where they are squared Euclidean distances.
pub(crate) trait Distances: Sync {
    /// A row, ready to be compared.
    type Row<'a>: Copy
    where
        Self: 'a;

    fn row(&self, row: u32) -> Self::Row<'_>;

    /// From `row` to each of four others. It is the same in both directions, to the last bit.
    fn four(row: &Self::Row<'_>, others: &[Self::Row<'_>; 4]) -> [f32; 4];

    /// Hints that `row` will soon be compared.
    fn will_compare(&self, row: u32);

    /// Replaces the cost of each of `hits` with its distance from `node`.
    fn measure(&self, node: u32, hits: &mut [Hit]) {
        const AHEAD: usize = 4;
        let node = self.row(node);
        hits.iter().take(AHEAD).for_each(|hit| self.will_compare(hit.row()));
        for start in (0..hits.len()).step_by(4) {
            hits.iter().skip(start + AHEAD).take(4).for_each(|hit| self.will_compare(hit.row()));
            let others = std::array::from_fn(|at| self.row(hits[(start + at).min(hits.len() - 1)].row()));
            for (hit, distance) in hits[start..].iter_mut().zip(Self::four(&node, &others)) {
                *hit = Hit::new(hit.row(), distance);
            }
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Standing {
    /// The most by which a kept edge's end is nearer to the candidate than the node is.
    occlusion: f32,
    /// How many of the kept edges that covers.
    compared: usize,
    kept: bool,
}

/// Scratch for pruning one node after another.
pub(crate) struct Pruner<'a, D: Distances> {
    space: &'a D,
    standings: Vec<Standing>,
    kept: Vec<Hit>,
    /// The kept edges' ends and lengths, and three fillers, so that they can always be taken in fours.
    ends: Vec<D::Row<'a>>,
    lengths: Vec<f32>,
}

impl<'a, D: Distances> Pruner<'a, D> {
    pub fn new(space: &'a D) -> Self {
        Self { space, standings: Vec::new(), kept: Vec::new(), ends: Vec::new(), lengths: Vec::new() }
    }

    /// Keeps at most `degree` of `candidates`, which come nearest first.
    ///
    /// Each of the rising `tolerances` is one pass. It keeps the candidates to which the end of no
    /// shorter edge is nearer than the node is by more than that factor.
    pub fn prune(&mut self, candidates: &[Hit], degree: usize, tolerances: &[f32]) -> &[Hit] {
        const AHEAD: usize = 3;
        self.kept.clear();
        self.standings.clear();
        self.standings.resize(candidates.len(), Standing::default());
        for (pass, &tolerance) in tolerances.iter().enumerate() {
            for (at, &candidate) in candidates.iter().enumerate() {
                if self.kept.len() == degree {
                    return &self.kept;
                }
                if let Some(later) = candidates.get(at + AHEAD).filter(|_| pass == 0) {
                    self.space.will_compare(later.row());
                }
                if !self.standings[at].kept && self.standings[at].occlusion <= tolerance {
                    self.consider(at, candidate, tolerance);
                }
            }
        }
        &self.kept
    }

    /// Compares `candidate` with the kept edges that it has not met, until one occludes it.
    #[inline]
    fn consider(&mut self, at: usize, candidate: Hit, tolerance: f32) {
        let (row, length, standing) =
            (self.space.row(candidate.row()), candidate.cost(), &mut self.standings[at]);
        while standing.compared < self.kept.len()
            && let Some((ends, lengths)) = self.ends[standing.compared..]
                .first_chunk()
                .zip(self.lengths[standing.compared..].first_chunk::<4>())
        {
            let between = D::four(&row, ends);
            let occlusions: [f32; 4] =
                std::array::from_fn(
                    |slot| if lengths[slot] <= length { length / between[slot] } else { 0.0 },
                );
            standing.occlusion = occlusions
                .into_iter()
                .fold(standing.occlusion, |most, next| if next > most { next } else { most });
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
        standing.kept = true;
    }
}
