//! The nodes that a walk has seen. Its cost follows the walk, not the size of the graph.

use anear_vectors::{Error, Result};

/// A bit for each node, and a list of those that are set, by which to clear them.
pub(crate) struct Visited {
    words: Vec<u64>,
    nodes: usize,
    seen: Vec<u32>,
}

impl Visited {
    pub fn new(nodes: usize) -> Self {
        Self { words: vec![0; nodes.div_ceil(64)], nodes, seen: Vec::new() }
    }

    pub fn clear(&mut self) {
        self.seen.drain(..).for_each(|node| self.words[node as usize / 64] = 0);
    }

    /// Every visited node, in the order of their visits.
    #[inline]
    pub fn seen(&self) -> &[u32] {
        &self.seen
    }

    pub fn contains(&self, node: u32) -> bool {
        self.words.get(node as usize / 64).is_some_and(|word| word >> (node % 64) & 1 == 1)
    }

    /// Returns whether `node` is new.
    #[inline]
    pub fn insert(&mut self, node: u32) -> Result<bool> {
        self.check(node)?;
        let is_new = set(&mut self.words, node);
        if is_new {
            self.seen.push(node);
        }
        Ok(is_new)
    }

    /// Inserts `nodes`, which are distinct, with no branch on whether each is new.
    #[inline]
    pub fn extend(&mut self, nodes: &[u32]) -> Result<()> {
        let (start, mut new) = (self.seen.len(), 0);
        self.seen.extend_from_slice(nodes);
        let (added, words) = (&mut self.seen[start..], &mut self.words[..]);
        // Near nodes share words, so setting each bit at once would make every test wait for the last.
        for &node in nodes {
            added[new] = node;
            new += (!words.get(node as usize / 64).copied().unwrap_or(0) >> (node % 64) & 1) as usize;
        }
        self.seen.truncate(start + new);
        for at in start..start + new {
            let node = self.seen[at];
            self.check(node).inspect_err(|_| self.seen.truncate(at))?;
            set(&mut self.words, node);
        }
        Ok(())
    }

    #[inline]
    fn check(&self, node: u32) -> Result<()> {
        if (node as usize) < self.nodes { Ok(()) } else { Err(no_such_row(node)) }
    }
}

#[inline(always)]
fn set(words: &mut [u64], node: u32) -> bool {
    let (word, bit) = (&mut words[node as usize / 64], 1 << (node % 64));
    let is_new = *word & bit == 0;
    *word |= bit;
    is_new
}

#[cold]
pub(crate) fn no_such_row(node: u32) -> Error {
    Error::Format(format!("an edge leads to row {node}, which does not exist"))
}
