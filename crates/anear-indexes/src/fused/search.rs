//! One query's walk over the records.

use std::sync::Arc;

use anear_kernels::keys::SLOTS;
use anear_kernels::signs::{Factors, SignTable};
use anear_kernels::{floats, prefetch};
use anear_vectors::encode::Scorer;
use anear_vectors::scan::RowScorer;
use anear_vectors::{Error, Hit, Metric, Result, Rows, Top};

use super::Fused;
use super::record::Shape;
use crate::graph::walk::{Layout, Stop, Walk};
use crate::{Outcome, Request, Searcher, Work};

/// Slack is calibrated for ten neighbours, and a walk for fewer would stop too early.
const LEAST_BEAM: usize = 10;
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
}

impl FusedSearcher {
    pub fn new(fused: Arc<Fused>) -> Self {
        Self {
            scorer: fused.stored.encoder().clone().scorer(),
            twin_scorer: fused.stored.scorer(),
            walk: Walk::default(),
            table: SignTable::default(),
            shifted: fused.stored.buffer(),
            rounded: Vec::new(),
            projected: vec![0.0; fused.shape.width],
            with_twins: Vec::new(),
            fused,
        }
    }

    /// Whether the last search scored `node`.
    pub fn came_by(&mut self, node: u32) -> bool {
        !self.walk.visit(node)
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
        let (stored, twins) = (&self.fused.stored, &self.fused.twins);
        self.with_twins.extend(hidden.iter().map(|&node| Hit::new(node, f32::NEG_INFINITY)));
        if self.with_twins.is_empty() {
            return 0;
        }
        self.with_twins.sort_unstable();
        self.twin_scorer.prepare(query);
        let offer = |node: &Hit| {
            let least_cost = |radius| stored.metric().least_cost_within(node.cost(), radius, length);
            twins.offer(node.row(), least_cost, (stored, &mut *self.twin_scorer), hidden, top)
        };
        self.with_twins.iter().map(offer).sum()
    }
}

impl Searcher for FusedSearcher {
    fn search(&mut self, query: &[f32], request: &Request, top: &mut Top) -> Result<Outcome> {
        let shape = self.fused.shape;
        // The last term is for keeping the best in order.
        let hop_work = 2 * shape.stride() as Work + HOP_OVERHEAD + top.keep() as Work;
        let most_hops = (request.budget / hop_work) as usize;
        let beam = request.k.max(LEAST_BEAM);
        if 2 * beam > most_hops {
            return Ok(Outcome { work: 0, answered: false });
        }
        let length = floats::dot(query, query).sqrt();
        let scale = self.prepare_table(query, length);
        self.scorer.prepare(query);
        self.with_twins.clear();
        self.walk.begin(Stop { beam, slack: request.reach, keep: beam.max(top.keep()), most_hops });
        request.hidden.iter().for_each(|&node| _ = self.walk.visit(node));

        let fused = &*self.fused;
        let mut hops = Hops {
            records: fused.stored.codes().records(),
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
            hops.offer_edges(shape.of_entries(), record, 0.0, &mut self.walk);
        }
        let hops = self.walk.run(&mut hops)?;

        self.walk.best().iter().for_each(|hit| top.offer(hit.row(), hit.cost()));

        let setup = (2 * fused.entries.len() + shape.width * query.len() / 4) as Work;
        let twin_work = (2 * shape.code_bytes) as Work + HOP_OVERHEAD / 4;
        let answered = hops < most_hops;
        let twins = if answered { self.offer_twins(query, length, request.hidden, top) } else { 0 };
        Ok(Outcome { work: setup + hops as Work * hop_work + twins as Work * twin_work, answered })
    }
}

struct Hops<'a> {
    records: &'a [u8],
    shape: Shape,
    stride: usize,
    scorer: &'a dyn Scorer,
    table: &'a SignTable,
    at_centre: f32,
    scale: f32,
    floor_per_length: f32,
    with_twins: &'a mut Vec<Hit>,
}

impl<'a> Hops<'a> {
    #[inline]
    fn record(&self, node: u32) -> Result<&'a [u8]> {
        let record = self.records.get(node as usize * self.stride..(node as usize + 1) * self.stride);
        record.ok_or_else(|| Error::Format(format!("an edge leads to row {node}, which does not exist")))
    }

    #[inline]
    fn offer_edges(&self, shape: Shape, record: &[u8], node_cost: f32, walk: &mut Walk) {
        let header = shape.header(record);
        for number in 0..shape.degree / SLOTS {
            let (signs, tail) = shape.block(record, number);
            let factors = Factors {
                base: self.at_centre + header.carry * (node_cost - self.at_centre) + self.scale * header.base,
                offset_step: self.scale * header.offset_step,
                weight_step: self.scale * header.weight_step,
                offsets: &tail.offsets,
                weights: &tail.weights,
            };
            walk.offer(&tail.nodes, |limit, keys| self.table.estimate(signs, &factors, limit, keys));
        }
    }
}

impl Layout for Hops<'_> {
    #[inline]
    fn prefetch(&self, node: u32) {
        prefetch(self.record(node).unwrap_or_default());
    }

    #[inline]
    fn expand(&mut self, node: u32, walk: &mut Walk) -> Result<()> {
        let record = self.record(node)?;
        let (cost, header) = (self.scorer.cost(&record[..self.shape.code_bytes]), self.shape.header(record));
        if header.has_twins != 0 {
            self.with_twins.push(Hit::new(node, cost));
        }
        walk.record(Hit::new(node, cost), self.floor_per_length * header.length);
        self.offer_edges(self.shape, record, cost, walk);
        Ok(())
    }
}
