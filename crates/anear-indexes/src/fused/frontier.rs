//! The nodes that a walk may visit next.
//!
//! Each hop's estimates stay together as a block, and a small heap orders the blocks by their least.
//! Adding a hop's neighbours so takes no branch per neighbour.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::hint::select_unpredictable;

use anear_kernels::keys::{Filled, KeyBlock, SLOTS};

#[derive(Clone, Copy, Default)]
struct Block {
    keys: KeyBlock,
    nodes: [u32; SLOTS],
}

/// The least key with which a node was lately added.
#[derive(Clone, Copy)]
struct Memo {
    node: u32,
    key: i32,
}

/// A block with more keys below the limit is from early in a walk, when few nodes come up twice.
const MOST_TO_SIFT: u32 = 24;
const MEMOS: usize = 512;
const NO_MEMO: Memo = Memo { node: u32::MAX, key: -1 };

pub(super) struct Frontier {
    blocks: Vec<Block>,
    used: usize,
    /// A block's least key in the high half, and its number in the low.
    heap: BinaryHeap<Reverse<i64>>,
    /// Near the end of a walk most edges lead to nodes that are visited or waiting. Dropping those as
    /// they come is far cheaper than popping them. A memo that is overwritten only costs such a pop.
    memos: Box<[Memo; MEMOS]>,
}

impl Default for Frontier {
    fn default() -> Self {
        Self { blocks: Vec::new(), used: 0, heap: BinaryHeap::new(), memos: Box::new([NO_MEMO; MEMOS]) }
    }
}

impl Frontier {
    pub fn clear(&mut self) {
        self.used = 0;
        self.heap.clear();
        self.memos.fill(NO_MEMO);
    }

    /// Adds those of `nodes` whose keys, which `fill` writes, are below `limit`.
    #[inline(always)]
    pub fn add(&mut self, nodes: &[u32; SLOTS], limit: i32, fill: impl FnOnce(i32, &mut KeyBlock) -> Filled) {
        if self.used == self.blocks.len() {
            self.blocks.push(Block::default());
        }
        let block = &mut self.blocks[self.used];
        let Filled { mut least, mut below } = fill(limit, &mut block.keys);
        if below.count_ones() < MOST_TO_SIFT {
            let mut kept = 0;
            least = KeyBlock::TAKEN;
            while below != 0 {
                let slot = below.trailing_zeros() as usize % SLOTS;
                let (node, key) = (nodes[slot], block.keys.keys()[slot]);
                let memo = &mut self.memos[memo_of(node)];
                let known = select_unpredictable(memo.node == node, memo.key, KeyBlock::TAKEN);
                *memo = Memo { node, key: key.min(known) };
                kept |= u32::from(key < known) << slot;
                least = least.min(select_unpredictable(key < known, key, KeyBlock::TAKEN));
                below &= below - 1;
            }
            block.keys.retain(kept);
        }
        if least < limit {
            block.nodes = *nodes;
            self.heap.push(entry(least, self.used));
            self.used += 1;
        }
    }

    /// Takes the node with the least key, if that is below `limit`. A node may come up more than once.
    #[inline(always)]
    pub fn pop(&mut self, limit: i32) -> Option<u32> {
        let mut first = self.heap.peek_mut()?;
        let (key, number) = ((first.0 >> 32) as i32, first.0 as u32 as usize);
        if key >= limit {
            return None;
        }
        let block = &mut self.blocks[number];
        let least = block.keys.take(key);
        if least < limit {
            *first = entry(least, number);
        } else {
            PeekMut::pop(first);
        }
        let node = block.nodes[KeyBlock::slot(key)];
        self.memos[memo_of(node)] = Memo { node, key: i32::MIN };
        Some(node)
    }
}

#[inline]
fn memo_of(node: u32) -> usize {
    (node.wrapping_mul(0x9e37_79b9) >> (u32::BITS - MEMOS.ilog2())) as usize
}

#[inline]
fn entry(key: i32, block: usize) -> Reverse<i64> {
    Reverse(i64::from(key) << 32 | block as i64)
}
