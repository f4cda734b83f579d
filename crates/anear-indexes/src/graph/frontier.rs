//! The nodes that a walk may visit next.
//!
//! Each hop's estimates stay together as a block, and a small heap orders the blocks by their least.
//! Adding a hop's neighbours so takes no branch per neighbour.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use anear_kernels::keys::{KeyBlock, SLOTS};

#[derive(Clone, Copy, Default)]
struct Block {
    keys: KeyBlock,
    nodes: [u32; SLOTS],
}

#[derive(Default)]
pub(super) struct Frontier {
    blocks: Vec<Block>,
    used: usize,
    /// A block's least key in the high half, and its number in the low.
    heap: BinaryHeap<Reverse<i64>>,
}

impl Frontier {
    pub fn clear(&mut self) {
        self.used = 0;
        self.heap.clear();
    }

    /// Adds `nodes`, unless all their keys reach `limit`. `fill` writes the keys and returns the least.
    #[inline]
    pub fn add(&mut self, nodes: &[u32; SLOTS], limit: i32, fill: impl FnOnce(&mut KeyBlock) -> i32) {
        if self.used == self.blocks.len() {
            self.blocks.push(Block::default());
        }
        let block = &mut self.blocks[self.used];
        let least = fill(&mut block.keys);
        if least < limit {
            block.nodes = *nodes;
            self.heap.push(entry(least, self.used));
            self.used += 1;
        }
    }

    /// Takes the node with the least key, if that is below `limit`. A node may come up more than once.
    #[inline]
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
        Some(block.nodes[KeyBlock::slot(key)])
    }
}

#[inline]
fn entry(key: i32, block: usize) -> Reverse<i64> {
    Reverse(i64::from(key) << 32 | block as i64)
}
