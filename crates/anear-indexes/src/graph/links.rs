//! The ways to store a graph's edges.

use std::fmt;
use std::ops::Range;

use anear_kernels::prefetch;
use anear_vectors::store::{Bytes, BytesMut, Sections};
use anear_vectors::{Job, Result, Rows};
use bytemuck::{Pod, Zeroable};

use super::walk::Neighbours;
use super::{Edges, NO_NODE};

/// How many lists one cache line of offsets serves.
const GROUP: usize = 28;
/// The longest lists whose ends fit 16 bits for a whole group.
pub(crate) const MOST_EDGES: usize = 512;
const NODES_PER_TASK: usize = 256 * GROUP;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// Lists of ids, back to back.
    Plain,
    /// The same number of slots for each node, so that no offsets are needed.
    Fixed,
    /// Sorted lists as gaps: a byte with four lengths of two bits, then those gaps in 1 to 4 bytes each.
    Packed,
    /// In pages, which only the graphs that are walked by their nodes' codes can read.
    Disk,
}

impl fmt::Display for Layout {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(["plain", "fixed", "packed", "disk"][*self as usize])
    }
}

/// Where a group's lists start, and how far from there each ends.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Offsets {
    start: u64,
    ends: [u16; GROUP],
}

#[derive(Clone)]
pub(crate) struct Links {
    layout: Layout,
    degree: usize,
    lists: Bytes,
    offsets: Bytes,
}

impl Links {
    pub fn new(edges: &Edges, layout: Layout, job: &Job) -> Result<Self> {
        let parts = job.map(Job::ranges(edges.rows(), NODES_PER_TASK), Vec::new, |sorted, nodes| {
            let (mut bytes, mut ends) = (Vec::new(), Vec::new());
            for node in nodes.map(|node| node as u32) {
                sorted.clear();
                sorted.extend_from_slice(if layout == Layout::Fixed {
                    edges.slots(node)
                } else {
                    edges.of(node)
                });
                sorted.sort_unstable();
                if layout == Layout::Packed {
                    pack(sorted, &mut bytes)
                } else {
                    bytes.extend_from_slice(bytemuck::cast_slice(sorted))
                }
                ends.push(bytes.len());
            }
            Ok((bytes, ends))
        })?;
        // Unpacking reads whole words, so the last list is followed by one.
        let mut lists = BytesMut::zeros(parts.iter().map(|part| part.0.len()).sum::<usize>() + 4)?;
        let (mut offsets, mut written) = (Vec::new(), 0);
        for (bytes, ends) in parts {
            lists[written..][..bytes.len()].copy_from_slice(&bytes);
            let mut start = 0;
            for ends in ends.chunks(GROUP).filter(|_| layout != Layout::Fixed) {
                let end = |at: usize| (ends[at.min(ends.len() - 1)] - start) as u16;
                offsets.push(Offsets { start: (written + start) as u64, ends: std::array::from_fn(end) });
                start = ends[ends.len() - 1];
            }
            written += bytes.len();
        }
        Ok(Self { layout, degree: edges.degree, lists: lists.freeze(), offsets: Bytes::copy_of(&offsets) })
    }

    pub fn load(sections: &Sections, layout: Layout, degree: usize) -> Result<Self> {
        let offsets = sections.records("offsets", size_of::<Offsets>())?;
        Ok(Self { layout, degree, lists: sections.records("lists", 1)?, offsets })
    }

    pub fn save(&self) -> Sections {
        Sections::default().with("lists", self.lists.clone()).with("offsets", self.offsets.clone())
    }

    /// The links, borrowed for a walk. Each node's edges come in rising order.
    #[inline]
    pub fn view(&self) -> View<'_> {
        let Self { layout, degree, .. } = *self;
        View { layout, degree, lists: &self.lists, offsets: bytemuck::cast_slice(&self.offsets) }
    }

    /// The edges of all `rows`.
    pub fn to_edges(&self, rows: &dyn Rows) -> Edges {
        let (mut edges, mut spare, view) = (Edges::none(rows.count(), self.degree), Vec::new(), self.view());
        for (node, slots) in (0..).zip(edges.slots.chunks_mut(self.degree)) {
            slots.iter_mut().zip(view.of(node, &mut spare)).for_each(|(slot, &target)| *slot = target);
        }
        edges
    }
}

#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    layout: Layout,
    degree: usize,
    lists: &'a [u8],
    offsets: &'a [Offsets],
}

impl View<'_> {
    /// Where a node's list lies. Damaged offsets give some other range.
    #[inline]
    fn span(&self, node: u32) -> Range<usize> {
        let node = node as usize;
        if self.layout == Layout::Fixed {
            return 4 * node * self.degree..4 * (node + 1) * self.degree;
        }
        let Some(Offsets { start, ends }) = self.offsets.get(node / GROUP) else { return 0..0 };
        let from = (node % GROUP).checked_sub(1).map_or(0, |before| ends[before]);
        (*start as usize).wrapping_add(from.into())..(*start as usize).wrapping_add(ends[node % GROUP].into())
    }
}

impl Neighbours for View<'_> {
    #[inline]
    fn locate(&self, node: u32) {
        self.offsets
            .get(node as usize / GROUP)
            .inspect(|offsets| prefetch(std::slice::from_ref(&offsets.start)));
    }

    #[inline]
    fn prefetch(&self, node: u32) {
        prefetch(self.lists.get(self.span(node)).unwrap_or_default());
    }

    #[inline]
    fn of<'a>(&'a self, node: u32, spare: &'a mut Vec<u32>) -> &'a [u32] {
        let span = self.span(node);
        if self.layout == Layout::Packed {
            return unpack(self.lists.get(span.start..span.end.wrapping_add(4)).unwrap_or_default(), spare);
        }
        let slots: &[u32] =
            bytemuck::try_cast_slice(self.lists.get(span).unwrap_or_default()).unwrap_or_default();
        if self.layout == Layout::Fixed {
            &slots[..slots.partition_point(|&target| target != NO_NODE)]
        } else {
            slots
        }
    }
}

fn pack(sorted: &[u32], bytes: &mut Vec<u8>) {
    let mut before = 0;
    for group in sorted.chunks(4) {
        let lengths = bytes.len();
        bytes.push(0);
        for (at, &target) in group.iter().enumerate() {
            let gap = target - std::mem::replace(&mut before, target);
            let extra_bytes = gap.max(1).ilog2() as usize / 8;
            bytes[lengths] |= (extra_bytes as u8) << (2 * at);
            bytes.extend_from_slice(&gap.to_le_bytes()[..=extra_bytes]);
        }
    }
}

/// `bytes` are a list and the four that follow it.
#[inline]
fn unpack<'a>(bytes: &[u8], targets: &'a mut Vec<u32>) -> &'a [u32] {
    targets.resize(targets.len().max(bytes.len()), 0);
    let (mut at, mut count, mut target) = (0, 0, 0u32);
    'list: while let Some(&lengths) = bytes.get(at) {
        at += 1;
        for shift in [0, 2, 4, 6] {
            let Some(&[a, b, c, d, _]) = bytes.get(at..).and_then(<[u8]>::first_chunk) else { break 'list };
            let extra_bytes = usize::from(lengths >> shift & 3);
            target =
                target.wrapping_add(u32::from_le_bytes([a, b, c, d]) & (u32::MAX >> (24 - 8 * extra_bytes)));
            targets[count] = target;
            (at, count) = (at + extra_bytes + 1, count + 1);
        }
    }
    &targets[..count]
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn every_layout_gives_back_the_edges() {
        let job = Job::default();
        let mut random = job.random("test");
        for (rows, degree) in [(1, 1), (NODES_PER_TASK + 30, 9), (60, MOST_EDGES)] {
            let mut edges = Edges::none(rows, degree);
            for slots in edges.slots.chunks_mut(degree) {
                let (used, bits) = (random.random_range(0..=degree), random.random_range(0..32));
                slots[..used].iter_mut().for_each(|slot| *slot = random.random_range(0..NO_NODE) >> bits);
            }
            for layout in [Layout::Plain, Layout::Fixed, Layout::Packed] {
                let links =
                    Links::load(&Links::new(&edges, layout, &job).unwrap().save(), layout, degree).unwrap();
                for node in 0..rows as u32 {
                    let mut sorted = edges.of(node).to_vec();
                    sorted.sort_unstable();
                    assert_eq!(links.view().of(node, &mut Vec::new()), sorted);
                }
            }
        }
    }
}
