//! Coding each edge by what is not already known when a walk stands at its node.
//!
//! All vectors are taken from the centre. With `c` the node and `p` a mean of it and its neighbours, which is
//! where a query that gets here is expected to be, a neighbour `n` is `γc + r` for `γ = ⟨p,c⟩ / ‖c‖²`. With
//! `s` the signs of the projected `r`, and `a` the factor that makes `a·s` exact along `r`:
//!
//! `⟨q,n⟩ ≈ γ⟨q,c⟩ + ⟨p,r⟩ + a⟨q − p, s⟩`
//!
//! The node's own cost gives `⟨q,c⟩`, and a table gives `⟨q,s⟩`. All else folds into an offset per edge.

use anear_kernels::keys::SLOTS;
use anear_kernels::{floats, prefetch, signs};
use anear_vectors::encode::DenseCodes;
use anear_vectors::learn::centre::Centre;
use anear_vectors::store::Bytes;
use anear_vectors::{Job, Result, Rows};
use half::f16;

use super::projected::Projected;
use super::projection::Projection;
use super::record::{Header, Shape};
use crate::graph::twins::Twins;
use crate::graph::{Graph, records_of};

/// Factors are floats, so that one edge to a far outlier does not take the precision of the others.
const LARGEST_OFFSET: f32 = 32_768.0;
const NODES_PER_TASK: usize = 128;
/// How much the node itself counts in `p`.
const NODE_SHARE: f32 = 0.2;
/// An edge counts in `p` up to this many times the squared length that a quarter of the edges stay within.
const LONGEST_IN_MEAN: f32 = 8.0;

/// How edges are coded.
#[derive(Clone, Copy)]
pub(super) struct EdgeCode<'a> {
    pub centre: &'a Centre,
    pub projection: &'a Projection,
    pub stretch: f32,
    pub shape: Shape,
}

/// Lays `stored` and `graph` out as records. Also returns the length that nearly all rows stay within.
pub(super) fn encode(
    rows: &dyn Rows,
    stored: DenseCodes,
    (graph, twins): (&Graph, &Twins),
    code: EdgeCode,
    job: &Job,
) -> Result<(DenseCodes, f32)> {
    let EdgeCode { centre, projection, shape, .. } = code;
    let stride = shape.stride();
    let mut records = stored.codes().records_of(0, stride, rows.count(), job)?;
    // Letting go of the packed codes before the projected rows are made lowers the peak of memory.
    let stored = stored.moved_to(shape.codes(Bytes::copy_of::<u8>(&[])));
    let projected = Projected::of(rows, centre, projection, job)?;
    let start = || Coder::new(rows, code, &projected);

    job.run(
        records_of(&mut records, stride, &graph.nodes).chunks_mut(NODES_PER_TASK),
        start,
        |coder, records| {
            for (node, record) in records {
                coder.write(Some(*node), graph.edges.of(*node), shape, record);
                shape.header_mut(record).has_twins = twins.has(*node).into();
            }
            Ok(())
        },
    )?;
    Ok((stored.moved_to(shape.codes(records.freeze())), projected.near_longest()))
}

/// One thread's scratch.
pub(super) struct Coder<'a> {
    rows: &'a dyn Rows,
    centre: &'a Centre,
    projected: &'a Projected,
    neighbours: Vec<f32>,
    lengths: Vec<f32>,
    shortest: Vec<f32>,
    values: Vec<f32>,
    node: Vec<f32>,
    mean: Vec<f32>,
    projected_origin: Vec<f32>,
    projected_mean: Vec<f32>,
    offsets: Vec<f32>,
    /// For each edge, its weight and `⟨p,s⟩`.
    weights: Vec<[f32; 2]>,
    stretch: f32,
}

impl<'a> Coder<'a> {
    pub fn new(rows: &'a dyn Rows, code: EdgeCode<'a>, projected: &'a Projected) -> Self {
        Self {
            rows,
            centre: code.centre,
            projected,
            neighbours: Vec::new(),
            lengths: Vec::new(),
            shortest: Vec::new(),
            values: rows.buffer(),
            node: rows.buffer(),
            mean: rows.buffer(),
            projected_origin: vec![0.0; projected.width],
            projected_mean: vec![0.0; projected.width],
            offsets: Vec::new(),
            weights: Vec::new(),
            stretch: code.stretch,
        }
    }

    /// Writes the header and the blocks for the edges from `node` to `targets`.
    pub fn write(&mut self, node: Option<u32>, targets: &[u32], shape: Shape, record: &mut [u8]) {
        let targets = if targets.is_empty() { node.as_slice() } else { targets };
        self.gather(node, targets);
        let (mut header, weight) = (Header::default(), self.centre.weight());
        let mut shared = 0.0;
        self.projected_origin.fill(0.0);
        if let Some(node) = node {
            let summary = self.projected.get(node).1;
            let along = floats::dot(&self.mean, &self.node);
            // The bound keeps a node near the centre from magnifying the error of its own cost.
            header.carry =
                (along / floats::dot(&self.node, &self.node).max(f32::MIN_POSITIVE)).clamp(-2.0, 2.0);
            header.length = summary.length;
            shared = header.carry * (weight * along - summary.bias);
            self.projected.add_to(node, header.carry, &mut self.projected_origin);
        }

        self.offsets.clear();
        self.weights.clear();
        for (slot, (&target, neighbour)) in
            targets.iter().zip(self.neighbours.chunks(self.mean.len())).enumerate()
        {
            let ((values, summary), block) =
                (self.projected.get(target), shape.block_mut(record, slot / SLOTS).0);
            let signs = signs::write_signs(
                (values, summary.step),
                &self.projected_origin,
                &self.projected_mean,
                block,
                slot,
            );
            let factor =
                self.stretch * weight * signs.squared_length / signs.with_vector.max(f32::MIN_POSITIVE);
            self.offsets.push(summary.bias + shared - weight * floats::dot(&self.mean, neighbour));
            self.weights.push([factor, signs.with_probe]);
        }
        self.write_factors(header, node.unwrap_or(targets[0]), targets, shape, record);
    }

    /// Reads `node` and `targets`, and takes their mean, both whole and projected.
    fn gather(&mut self, node: Option<u32>, targets: &[u32]) {
        let dimension = self.mean.len();
        self.neighbours.resize(targets.len() * dimension, 0.0);
        self.lengths.clear();
        self.mean.fill(0.0);
        self.projected_mean.fill(0.0);
        if let Some(node) = node {
            self.rows.read(node as usize, &mut self.values);
            self.centre.shift(&self.values, &mut self.node);
            floats::scale(&self.node, NODE_SHARE, &mut self.mean);
            self.projected.add_to(node, NODE_SHARE, &mut self.projected_mean);
        }
        for (at, (&target, neighbour)) in
            targets.iter().zip(self.neighbours.chunks_mut(dimension)).enumerate()
        {
            if let Some(&next) = targets.get(at + 1) {
                self.rows.prefetch(next as usize);
                prefetch(self.projected.get(next).0);
            }
            self.rows.read(target as usize, &mut self.values);
            self.centre.shift(&self.values, neighbour);
            self.lengths.push(floats::squared_distance(&self.node, neighbour));
        }

        // An edge that leaves the node's cluster would drag the mean away from the queries that get here.
        // Entries have no node, and expect queries around the centre.
        if node.is_none() {
            return;
        }
        self.shortest.clone_from(&self.lengths);
        let spacing = *self.shortest.select_nth_unstable_by(targets.len() / 4, f32::total_cmp).1;
        let is_near = |length: &f32| *length <= LONGEST_IN_MEAN * spacing;
        let share =
            (1.0 - NODE_SHARE) / self.lengths.iter().filter(|length| is_near(length)).count().max(1) as f32;
        for ((&target, neighbour), length) in
            targets.iter().zip(self.neighbours.chunks(dimension)).zip(&self.lengths)
        {
            if is_near(length) {
                floats::add_scaled(&mut self.mean, share, neighbour);
                self.projected.add_to(target, share, &mut self.projected_mean);
            }
        }
    }

    /// Rounds the weights, and then the offsets that go with them. Unused slots get the highest offset and lead to `filler`.
    fn write_factors(
        &mut self,
        mut header: Header,
        filler: u32,
        targets: &[u32],
        shape: Shape,
        record: &mut [u8],
    ) {
        header.weight_step = self.weights.iter().fold(f32::MIN_POSITIVE, |most, edge| most.max(edge[0]));
        for (at, (offset, [weight, with_mean])) in self.offsets.iter_mut().zip(&self.weights).enumerate() {
            let weights = &mut shape.block_mut(record, at / SLOTS).1.weights;
            *offset += weights.set(at % SLOTS, weight / header.weight_step) * header.weight_step * with_mean;
        }
        header.base = self.offsets.iter().copied().fold(f32::INFINITY, f32::min);
        let range = self.offsets.iter().map(|offset| offset - header.base).fold(0.0, f32::max);
        header.offset_step = (range / LARGEST_OFFSET).max(f32::MIN_POSITIVE);
        *shape.header_mut(record) = header;
        for number in 0..shape.degree / SLOTS {
            let (_, factors, ids) = shape.block_mut(record, number);
            factors.offsets = [f16::MAX; SLOTS];
            for (slot, at) in (0..SLOTS).zip(number * SLOTS..targets.len()) {
                factors.offsets[slot] = f16::from_f32((self.offsets[at] - header.base) / header.offset_step);
            }
            (number * SLOTS..).zip(ids).for_each(|(at, id)| *id = targets.get(at).copied().unwrap_or(filler));
        }
    }
}
