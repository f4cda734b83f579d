//! One query's walk over the records.

use std::sync::Arc;

use anear_kernels::keys::SLOTS;
use anear_kernels::signs::{Factors, SignTable};
use anear_kernels::{floats, prefetch};
use anear_vectors::encode::Scorer;
use anear_vectors::scan::RowScorer;
use anear_vectors::{Hit, Metric, Result, Rows, Top, Vector};

use super::Fused;
use super::record::Shape;
use super::walk::Walk;
use crate::graph::beam::Stop;
use crate::graph::links::View;
use crate::graph::walk::Neighbours;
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
        for record in fused.entries.chunks_exact(shape.of_entries().stride()) {
            records.offer_edges(shape.of_entries(), record, &[], 0.0, &mut self.walk);
        }
        let mut hops = 0;
        while self.walk.beam.allows(hops, most_hops)
            && let Some(node) = self.walk.next(hops, |node| records.prefetch(node))?
        {
            records.expand(node, top.admits(node), &mut self.ids, &mut self.walk);
            hops += 1;
        }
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

/// The graph as one query sees it.
struct Records<'a> {
    records: &'a [u8],
    links: Option<View<'a>>,
    shape: Shape,
    stride: usize,
    scorer: &'a dyn Scorer,
    table: &'a SignTable,
    at_centre: f32,
    scale: f32,
    floor_per_length: f32,
    with_twins: &'a mut Vec<Hit>,
}

impl<'a> Records<'a> {
    #[inline]
    fn record(&self, node: u32) -> &'a [u8] {
        &self.records[node as usize * self.stride..][..self.stride]
    }

    #[inline]
    fn prefetch(&self, node: u32) {
        prefetch(self.record(node));
        self.links.inspect(|links| links.prefetch(node));
    }

    /// Tells `walk` of the cost of `node`, and of its neighbours. `spare` is room to unpack their ids in.
    #[inline]
    fn expand(&mut self, node: u32, is_admitted: bool, spare: &mut Vec<u32>, walk: &mut Walk) {
        let record = self.record(node);
        let (cost, header) = (self.scorer.cost(&record[..self.shape.code_bytes]), self.shape.header(record));
        if header.has_twins != 0 {
            self.with_twins.push(Hit::new(node, cost));
        }
        if is_admitted {
            walk.beam.record(Hit::new(node, cost), self.floor_per_length * header.length);
        }
        let Some(links) = self.links else { return self.offer_edges(self.shape, record, &[], cost, walk) };
        let mut ids = [node; super::MAX_DEGREE];
        ids.iter_mut().zip(links.of(node, spare)).for_each(|(id, &target)| *id = target);
        self.offer_edges(self.shape, record, ids.as_chunks().0, cost, walk);
    }

    /// `ids` serve for blocks that have none.
    #[inline(always)]
    fn offer_edges(
        &self,
        shape: Shape,
        record: &[u8],
        ids: &[[u32; SLOTS]],
        node_cost: f32,
        walk: &mut Walk,
    ) {
        let header = shape.header(record);
        for number in 0..shape.degree / SLOTS {
            let (signs, tail, own_ids) = shape.block(record, number);
            let factors = Factors {
                base: self.at_centre + header.carry * (node_cost - self.at_centre) + self.scale * header.base,
                offset_step: self.scale * header.offset_step,
                weight_step: self.scale * header.weight_step,
                offsets: &tail.offsets,
                weights: &tail.weights,
            };
            let ids = own_ids.first_chunk().unwrap_or_else(|| &ids[number]);
            walk.offer(ids, |limit, keys| self.table.estimate(signs, &factors, limit, keys));
        }
    }
}
