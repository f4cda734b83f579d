//! The nodes that a walk has seen. Its cost follows the walk, not the size of the graph.

const EMPTY: u32 = u32::MAX;
const FIRST_SLOTS: usize = 512;

/// An open-addressed set that starts within the first-level cache.
#[derive(Default)]
pub(super) struct Visited {
    slots: Vec<u32>,
    spare: Vec<u32>,
    len: usize,
}

impl Visited {
    pub fn clear(&mut self) {
        self.slots.clear();
        self.slots.resize(FIRST_SLOTS, EMPTY);
        self.len = 0;
    }

    /// Returns whether `node` is new.
    #[inline]
    pub fn insert(&mut self, node: u32) -> bool {
        let slot = self.slot_for(node);
        if self.slots[slot] == node {
            return false;
        }
        self.slots[slot] = node;
        self.len += 1;
        if self.len * 3 > self.slots.len() {
            self.grow();
        }
        true
    }

    #[inline]
    fn slot_for(&self, node: u32) -> usize {
        let mask = self.slots.len() - 1;
        let mut slot = (u64::from(node).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize & mask;
        while self.slots[slot] != node && self.slots[slot] != EMPTY {
            slot = (slot + 1) & mask;
        }
        slot
    }

    #[cold]
    fn grow(&mut self) {
        self.spare.clear();
        self.spare.resize(self.slots.len() * 4, EMPTY);
        std::mem::swap(&mut self.slots, &mut self.spare);
        for &node in self.spare.iter().filter(|&&node| node != EMPTY) {
            let slot = self.slot_for(node);
            self.slots[slot] = node;
        }
    }
}
