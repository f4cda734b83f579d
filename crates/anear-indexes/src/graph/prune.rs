//! Choosing a node's edges so that they point in different directions.

use anear_vectors::Hit;

/// Distances between stored rows, in a geometry where they are squared Euclidean distances.
pub(crate) trait Distances: Sync {
    /// From `row` to each of four others.
    fn four(&self, row: u32, others: [u32; 4]) -> [f32; 4];

    /// Hints that `row` will soon be compared.
    fn prefetch(&self, row: u32);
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
#[derive(Default)]
pub(crate) struct Pruner {
    standings: Vec<Standing>,
    kept: Vec<Hit>,
}

impl Pruner {
    /// Keeps at most `degree` of `candidates`, which come nearest first.
    ///
    /// Each of the rising `tolerances` is one pass. It keeps the candidates to which no nearer kept edge
    /// is closer than the node is by more than that factor.
    pub fn prune(&mut self, space: &impl Distances, candidates: &[Hit], degree: usize, tolerances: &[f32]) -> &[Hit] {
        const AHEAD: usize = 3;
        self.kept.clear();
        self.standings.clear();
        self.standings.resize(candidates.len(), Standing::default());
        for (pass, &tolerance) in tolerances.iter().enumerate() {
            for (at, (&candidate, standing)) in candidates.iter().zip(&mut self.standings).enumerate() {
                if self.kept.len() == degree {
                    return &self.kept;
                }
                if let Some(later) = candidates.get(at + AHEAD).filter(|_| pass == 0) {
                    space.prefetch(later.row());
                }
                while !standing.kept && standing.occlusion <= tolerance {
                    let unseen = &self.kept[standing.compared..];
                    if unseen.is_empty() {
                        standing.kept = true;
                        self.kept.push(candidate);
                        break;
                    }
                    let others: [Hit; 4] = std::array::from_fn(|slot| unseen[slot.min(unseen.len() - 1)]);
                    for (other, between) in others.into_iter().zip(space.four(candidate.row(), others.map(Hit::row))) {
                        let occlusion = if other < candidate { candidate.cost() / between.max(0.0) } else { 0.0 };
                        standing.occlusion = standing.occlusion.max(occlusion);
                    }
                    standing.compared += unseen.len().min(4);
                }
            }
        }
        &self.kept
    }
}
