//! One query's walk over the records.

use std::sync::Arc;

use anear_kernels::keys::SLOTS;
use anear_kernels::signs::SignTable;
use anear_kernels::{floats, vectorized};
use anear_vectors::encode::Scorer;
use anear_vectors::scan::RowScorer;
use anear_vectors::{Error, Hit, Metric, Result, Rows, Top, Vector};

use super::Fused;
use super::records::Records;
use super::walk::Walk;
use crate::graph::beam::Stop;
use crate::{Outcome, Request, Searcher, Work};

/// What a hop costs beyond its bytes, which come at half the rate of a scan's.
const HOP_OVERHEAD: Work = 1024;

pub(super) struct FusedSearcher {
    fused: Arc<Fused>,
    scorer: Box<dyn Scorer>,
    twin_scorer: Box<dyn RowScorer>,
    walk: Walk,
    table: SignTable,
    shifted: Vec<f32>,
    rounded: Vec<i8>,
    projected: Vec<f32>,
    with_twins: Vec<Hit>,
    ids: Vec<u32>,
}

impl FusedSearcher {
    pub fn new(fused: Arc<Fused>) -> Self {
        Self {
            scorer: fused.codes.encoder().clone().scorer(),
            twin_scorer: fused.stored.scorer(),
            walk: Walk::new(fused.stored.count()),
            table: SignTable::default(),
            shifted: fused.stored.buffer(),
            rounded: Vec::new(),
            projected: vec![0.0; fused.shape.width],
            with_twins: Vec::new(),
            ids: Vec::new(),
            fused,
        }
    }

    /// Builds the table for `query`, and returns the factor that undoes its scaling.
    fn prepare_table(&mut self, query: &[f32], length: f32) -> f32 {
        let fused = &*self.fused;
        let shrink = Some(length / fused.query_length)
            .filter(|ratio| fused.stored.metric() == Metric::Ip && ratio.is_normal());
        floats::scale(query, shrink.map_or(1.0, f32::recip), &mut self.shifted);
        floats::add_scaled(&mut self.shifted, -1.0, fused.centre.point());
        fused.projection.apply(&self.shifted, &mut self.rounded, &mut self.projected);
        self.table.prepare(&self.projected);
        shrink.unwrap_or(1.0)
    }

    /// Scores the twins of the nodes that the walk met, and returns how many.
    fn offer_twins(&mut self, query: &[f32], length: f32, hidden: &[u32], top: &mut Top) -> usize {
        if self.with_twins.is_empty() && hidden.is_empty() {
            return 0;
        }
        self.twin_scorer.prepare(Vector::dense(query));
        self.fused.twins.offer(
            &mut self.with_twins,
            length,
            (&self.fused.stored, &mut *self.twin_scorer),
            hidden,
            top,
        )
    }
}

impl Searcher for FusedSearcher {
    fn search(
        &mut self,
        Vector { values: query, .. }: Vector,
        request: &Request,
        top: &mut Top,
    ) -> Result<Outcome> {
        let shape = self.fused.shape;
        // The last term is for keeping the best in order.
        let hop_work = 2 * shape.stride() as Work + HOP_OVERHEAD + top.keep() as Work;
        let most_hops = (request.budget / hop_work) as usize;
        let stop = Stop::of(request, top.keep());
        if stop.width.min(self.fused.stored.count()) > most_hops / 2 {
            return Ok(Outcome::DECLINED);
        }
        let length = floats::dot(query, query).sqrt();
        let scale = self.prepare_table(query, length);
        self.scorer.prepare(query);
        self.with_twins.clear();
        self.walk.begin(stop, request.hidden)?;

        let fused = &*self.fused;
        let mut records = Records {
            records: fused.codes.codes().records(),
            spare: &mut self.ids,
            links: fused.links.as_ref().map(|links| links.view()),
            shape,
            stride: shape.stride(),
            scorer: &*self.scorer,
            table: &self.table,
            at_centre: fused.centre.cost(query),
            scale,
            floor_per_length: if fused.stored.metric() == Metric::L2 { 0.0 } else { -length },
            with_twins: &mut self.with_twins,
        };
        let walk = &mut self.walk;
        let hops = vectorized(
            #[inline(always)]
            || {
                records.enter(&fused.entries, walk);
                let mut hops = 0;
                while walk.beam.allows(hops, most_hops)
                    && let Some(node) = walk.next(
                        hops,
                        #[inline(always)]
                        |node| records.prefetch(node),
                    )?
                {
                    records.expand(node, top.admits(node), walk);
                    hops += 1;
                }
                Ok::<_, Error>(hops)
            },
        )?;
        self.walk.beam.best().iter().for_each(|hit| top.offer(hit.row(), hit.cost()));

        let setup = (2 * fused.entries.len() + shape.width * query.len() / 4) as Work;
        let twin_work = (2 * shape.code_bytes) as Work + HOP_OVERHEAD / 4;
        let answered = self.walk.beam.allows(hops, most_hops);
        let estimates = fused.entries.len() / shape.of_entries().stride() * SLOTS + hops * shape.degree;
        let twins = if answered { self.offer_twins(query, length, request.hidden, top) } else { 0 };
        Ok(Outcome::new(setup + hops as Work * hop_work + twins as Work * twin_work, answered)
            .scoring(estimates + hops + twins))
    }
}
