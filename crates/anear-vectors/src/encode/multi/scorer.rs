//! Scoring tokens by their codes, and by the centroids that those add to.

use std::sync::Arc;

use anear_kernels::tokens::{self, Columns, LANES, Lanes};
use anear_kernels::{floats, prefetch};

use crate::encode::{DenseCodes, Labelled, Stage, TokenScorer};
use crate::multi::{Decoding, TokenCosts, Tokens};
use crate::scan::Scored;
use crate::{Metric, Vector};

/// A coarse encoder's tables grow with the query, so for a longer one the tokens are decoded.
const MOST_TOKENS: usize = 8 * LANES;
const UNKNOWN: u32 = u32::MAX;

pub(super) struct ByTokenCodes {
    tokens: Arc<DenseCodes>,
    scorer: Box<dyn TokenScorer>,
    centroids: Option<CentroidCosts>,
    /// For a very long query.
    decoding: Option<Decoding>,
}

impl ByTokenCodes {
    /// `None` if the tokens must be decoded. Distances do not add, so only products are split between a centroid and
    /// what it leaves out.
    pub fn new(tokens: &Arc<DenseCodes>) -> Option<Self> {
        let labelled = tokens.labelled().filter(|_| tokens.metric() != Metric::L2);
        let scorer = tokens
            .encoder()
            .clone()
            .token_scorer()
            .filter(|_| !tokens.encoding().residual || labelled.is_some())?;
        Some(Self {
            tokens: tokens.clone(),
            scorer,
            centroids: labelled.map(CentroidCosts::new),
            decoding: None,
        })
    }
}

impl TokenCosts for ByTokenCodes {
    fn prepare(&mut self, query: Vector) {
        let is_long = query.parts() > MOST_TOKENS && !self.tokens.encoding().recipe.is_fine();
        self.decoding = is_long.then(|| Decoding::new(self.tokens.metric()));
        if let Some(decoding) = &mut self.decoding {
            return decoding.prepare(query);
        }
        self.scorer.prepare(query.values);
        self.centroids.iter_mut().for_each(|centroids| centroids.prepare(query));
    }

    fn costs(&mut self, tokens: Tokens, costs: &mut [Lanes]) {
        if let Some(decoding) = &mut self.decoding {
            return decoding.costs(tokens, costs);
        }
        self.centroids.iter_mut().for_each(|centroids| centroids.ask(&tokens));
        self.scorer.costs(self.tokens.codes(), tokens.run.clone(), costs);
        self.centroids.iter_mut().for_each(|centroids| centroids.add_to(&tokens, costs));
    }
}

/// A centroid's costs are worked out when the query first meets it.
struct CentroidCosts {
    labelled: Arc<Labelled>,
    query: Columns,
    /// The centroids that were met, and where each centroid is among those.
    met: Vec<u32>,
    places: Vec<u32>,
    costs: Vec<Lanes>,
}

impl CentroidCosts {
    fn new(labelled: &Arc<Labelled>) -> Self {
        Self {
            labelled: labelled.clone(),
            query: Columns::default(),
            met: Vec::new(),
            places: Vec::new(),
            costs: Vec::new(),
        }
    }

    fn prepare(&mut self, query: Vector) {
        self.places.resize(self.labelled.centroids(), UNKNOWN);
        self.met.drain(..).for_each(|label| self.places[label as usize] = UNKNOWN);
        self.costs.clear();
        self.query.fill(query.values, query.token_size);
    }

    fn ask(&mut self, tokens: &Tokens) {
        for label in tokens.run.clone().map(|token| self.labelled.label(token)) {
            if self.places[label] == UNKNOWN {
                self.places[label] = self.met.len() as u32;
                self.met.push(label as u32);
                prefetch(self.labelled.centroid(label));
            }
        }
    }

    fn add_to(&mut self, tokens: &Tokens, costs: &mut [Lanes]) {
        let (groups, known) = (self.query.groups(), self.costs.len());
        self.costs.resize(self.met.len() * groups, Lanes::INFINITE);
        let fresh = &self.met[known / groups..];
        tokens::float_costs(
            &self.query,
            false,
            |at| self.labelled.centroid(fresh[at] as usize),
            &mut self.costs[known..],
        );
        for (token, costs) in tokens.run.clone().zip(costs.chunks_exact_mut(groups)) {
            let own = &self.costs[self.places[self.labelled.label(token)] as usize * groups..][..groups];
            floats::add_scaled::<f32>(bytemuck::cast_slice_mut(costs), 1.0, bytemuck::cast_slice(own));
        }
    }
}
