//! The bytes of a node: its code, a header, then one block for every 32 edges.
//!
//! A block is the sign codes (`4 × width` bytes) and then [`Factors`]. With `links=fixed` the 32 ids follow.
//! Other layouts keep those apart, and the slots are then in their order.

use anear_kernels::keys::SLOTS;
use anear_kernels::signs::Weights;
use anear_vectors::encode::Codes;
use anear_vectors::store::Bytes;
use bytemuck::{Pod, Zeroable};
use half::f16;

/// Blocks start on a boundary of one SIMD register.
const BLOCK_ALIGNMENT: usize = 32;

/// What all edges of a node share. See `edges.rs` for how they make an estimate.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    /// How much of the node's own cost carries over to its neighbours.
    pub carry: f32,
    pub base: f32,
    pub offset_step: f32,
    pub weight_step: f32,
    /// The length of the node's vector.
    pub length: f32,
    pub has_twins: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Factors {
    pub offsets: [f16; SLOTS],
    pub weights: Weights,
}

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub code_bytes: usize,
    pub width: usize,
    pub degree: usize,
    pub has_ids: bool,
}

impl Shape {
    /// The shape of the records that lead to the entries.
    pub fn of_entries(self) -> Self {
        Self { code_bytes: 0, degree: SLOTS, has_ids: true, ..self }
    }

    #[inline(always)]
    pub fn stride(self) -> usize {
        self.blocks_start() + self.degree / SLOTS * self.block_bytes()
    }

    pub fn codes(self, records: Bytes) -> Codes {
        Codes::new(records, self.stride(), self.code_bytes)
    }

    #[inline(always)]
    pub fn header(self, record: &[u8]) -> &Header {
        bytemuck::from_bytes(&record[self.code_bytes..][..size_of::<Header>()])
    }

    pub fn header_mut(self, record: &mut [u8]) -> &mut Header {
        bytemuck::from_bytes_mut(&mut record[self.code_bytes..][..size_of::<Header>()])
    }

    /// The sign codes, the factors and any ids of the block with this `number`.
    #[inline(always)]
    pub fn block(self, record: &[u8], number: usize) -> (&[u8], &Factors, &[u32]) {
        let block = &record[self.blocks_start() + number * self.block_bytes()..][..self.block_bytes()];
        let (signs, rest) = block.split_at(self.sign_bytes());
        let (factors, ids) = rest.split_at(size_of::<Factors>());
        (signs, bytemuck::from_bytes(factors), bytemuck::cast_slice(ids))
    }

    pub fn block_mut(self, record: &mut [u8], number: usize) -> (&mut [u8], &mut Factors, &mut [u32]) {
        let block = &mut record[self.blocks_start() + number * self.block_bytes()..][..self.block_bytes()];
        let (signs, rest) = block.split_at_mut(self.sign_bytes());
        let (factors, ids) = rest.split_at_mut(size_of::<Factors>());
        (signs, bytemuck::from_bytes_mut(factors), bytemuck::cast_slice_mut(ids))
    }

    #[inline(always)]
    fn blocks_start(self) -> usize {
        (self.code_bytes + size_of::<Header>()).next_multiple_of(BLOCK_ALIGNMENT)
    }

    #[inline(always)]
    fn block_bytes(self) -> usize {
        self.sign_bytes() + size_of::<Factors>() + if self.has_ids { size_of::<[u32; SLOTS]>() } else { 0 }
    }

    #[inline(always)]
    fn sign_bytes(self) -> usize {
        self.width / 8 * SLOTS
    }
}
