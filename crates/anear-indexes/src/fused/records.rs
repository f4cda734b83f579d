//! The graph as one query sees it.

use anear_kernels::keys::SLOTS;
use anear_kernels::prefetch;
use anear_kernels::signs::{Factors, SignTable};
use anear_vectors::Hit;
use anear_vectors::encode::Scorer;

use super::MAX_DEGREE;
use super::record::Shape;
use super::walk::Walk;
use crate::graph::links::View;
use crate::graph::walk::Neighbours;

pub(super) struct Records<'a> {
    pub records: &'a [u8],
    pub links: Option<View<'a>>,
    pub shape: Shape,
    pub stride: usize,
    pub scorer: &'a dyn Scorer,
    pub table: &'a SignTable,
    pub at_centre: f32,
    pub scale: f32,
    pub floor_per_length: f32,
    pub with_twins: &'a mut Vec<Hit>,
    /// Room to unpack ids in.
    pub spare: &'a mut Vec<u32>,
}

impl<'a> Records<'a> {
    #[inline(always)]
    fn record(&self, node: u32) -> &'a [u8] {
        &self.records[node as usize * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn prefetch(&self, node: u32) {
        prefetch(self.record(node));
        self.links.inspect(|links| links.prefetch(node));
    }

    /// Tells `walk` of the cost of `node`, if it `is_admitted`, and of its neighbours.
    #[inline(always)]
    pub fn expand(&mut self, node: u32, is_admitted: bool, walk: &mut Walk) {
        let record = self.record(node);
        let (cost, header) = (self.scorer.cost(&record[..self.shape.code_bytes]), self.shape.header(record));
        if header.has_twins != 0 {
            self.with_twins.push(Hit::new(node, cost));
        }
        if is_admitted {
            walk.beam.record(Hit::new(node, cost), self.floor_per_length * header.length);
        }
        let mut ids;
        let ids = match self.links {
            None => &[][..],
            Some(links) => {
                ids = [node; MAX_DEGREE];
                ids.iter_mut().zip(links.of(node, self.spare)).for_each(|(id, &target)| *id = target);
                ids.as_chunks().0
            }
        };
        self.offer_edges(self.shape, record, ids, cost, walk);
    }

    /// Tells `walk` of the nodes that these records of entries lead to.
    #[inline(always)]
    pub fn enter(&self, entries: &[u8], walk: &mut Walk) {
        let shape = self.shape.of_entries();
        for record in entries.chunks_exact(shape.stride()) {
            self.offer_edges(shape, record, &[], 0.0, walk);
        }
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
            walk.offer(
                ids,
                #[inline(always)]
                |limit, keys| self.table.estimate(signs, &factors, limit, keys),
            );
        }
    }
}
