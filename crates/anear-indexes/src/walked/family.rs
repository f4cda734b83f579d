//! What sets `hnsw`, `vamana` and `nsg` apart: their degrees, their pruning and their levels.

use anear_vectors::Result;
use anear_vectors::words::{Word, option};

use crate::graph::build::Wiring;
use crate::graph::links::MOST_EDGES;
use crate::graph::options::Method;

const DEFAULT_M: usize = 16;
const DEFAULT_DEGREE: usize = 32;
const DEFAULT_ALPHA: f32 = 1.2;

#[derive(Clone, Copy)]
pub(crate) enum Family {
    /// A node has `m` edges on each level, and on the ground up to twice as many.
    Hnsw { m: Option<usize> },
    /// One level, whose edges may be `alpha` times as long, squared, as a way round by a shorter one.
    Vamana { alpha: Option<f32>, degree: Option<usize> },
    /// One level, pruned strictly from each row's nearest neighbours.
    Nsg { degree: Option<usize> },
}

impl Family {
    pub fn hnsw(word: &mut Word) -> Result<Self> {
        Ok(Self::Hnsw { m: word.number("m", 2..=MOST_EDGES / 2, 1)? })
    }

    pub fn vamana(word: &mut Word) -> Result<Self> {
        Ok(Self::Vamana {
            alpha: word.real("alpha", 1.0..=4.0)?,
            degree: word.number("degree", 4..=MOST_EDGES, 1)?,
        })
    }

    pub fn nsg(word: &mut Word) -> Result<Self> {
        Ok(Self::Nsg { degree: word.number("degree", 4..=MOST_EDGES, 1)? })
    }

    /// Its word and its options.
    pub fn printed(self) -> (&'static str, Vec<(&'static str, Option<String>)>) {
        match self {
            Self::Hnsw { m } => ("hnsw", vec![option("m", m)]),
            Self::Vamana { alpha, degree } => {
                ("vamana", vec![option("alpha", alpha), option("degree", degree)])
            }
            Self::Nsg { degree } => ("nsg", vec![option("degree", degree)]),
        }
    }

    /// Whether a graph that was `built` so is what this asks for.
    pub fn allows(self, built: Self) -> bool {
        let (asked, had) = (self.printed(), built.printed());
        asked.0 == had.0 && asked.1.iter().zip(had.1).all(|(asked, had)| asked.1.is_none() || *asked == had)
    }

    pub fn resolved(self) -> Self {
        match self {
            Self::Hnsw { m } => Self::Hnsw { m: m.or(Some(DEFAULT_M)) },
            Self::Vamana { alpha, degree } => {
                Self::Vamana { alpha: alpha.or(Some(DEFAULT_ALPHA)), degree: degree.or(Some(DEFAULT_DEGREE)) }
            }
            Self::Nsg { degree } => Self::Nsg { degree: degree.or(Some(DEFAULT_DEGREE)) },
        }
    }

    /// How its authors find edges.
    pub fn usual_edges(self) -> Method {
        if let Self::Nsg { .. } = self { Method::Products } else { Method::Insertion }
    }

    pub fn wiring(self) -> Wiring {
        let flat = |degree: Option<usize>, tolerances| {
            let degree = degree.unwrap_or(DEFAULT_DEGREE);
            Wiring { degree, per_node: degree / 2, tolerances, has_levels: false }
        };
        match self {
            Self::Hnsw { m } => {
                let m = m.unwrap_or(DEFAULT_M);
                Wiring { degree: 2 * m, per_node: m, tolerances: vec![1.0, 1.1], has_levels: true }
            }
            Self::Vamana { alpha, degree } => flat(degree, vec![1.0, alpha.unwrap_or(DEFAULT_ALPHA)]),
            Self::Nsg { degree } => flat(degree, vec![1.0]),
        }
    }
}
