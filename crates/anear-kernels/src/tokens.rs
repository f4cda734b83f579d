//! The costs of a document's tokens for all tokens of a query at once.
//!
//! The query's tokens lie across the lanes of a register, so no sum crosses one and a least cost is one `min`.
//! Costs come as [`Lanes`]: for each row in turn, one for each group of the query's tokens.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x8, i16x16, i32x8, prelude::*};

use crate::isa::Isa;
use crate::prefetch;

/// How many tokens of a query make a group.
pub const LANES: usize = 16;
/// Rows are taken this many at a time, which keeps eight sums going.
const TILE_ROWS: usize = 4;

/// A number for each token of a group.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Lanes(pub [f32; LANES]);

type Pair<S> = [f32x8<S>; 2];

impl Lanes {
    /// Above every cost.
    pub const INFINITE: Self = Self([f32::INFINITY; LANES]);

    #[inline(always)]
    pub(crate) fn load<S: Isa>(&self, isa: S) -> Pair<S> {
        [f32x8::from_slice(isa, &self.0[..8]), f32x8::from_slice(isa, &self.0[8..])]
    }

    #[inline(always)]
    pub(crate) fn store<S: Isa>(&mut self, [low, high]: Pair<S>) {
        low.store_slice(&mut self.0[..8]);
        high.store_slice(&mut self.0[8..]);
    }
}

/// Words of 4 bytes, equally many for each token of a query.
#[derive(Default)]
pub struct Columns {
    lines: Vec<Lanes>,
    depth: usize,
    groups: usize,
}

impl Columns {
    /// Makes room for so many `tokens`, each of `depth` zeros.
    pub fn reset(&mut self, tokens: usize, depth: usize) {
        (self.groups, self.depth) = (tokens.div_ceil(LANES), depth);
        self.lines.clear();
        self.lines.resize(self.groups * depth, Lanes::zeroed());
    }

    /// Sets one token's words.
    pub fn set(&mut self, token: usize, words: &[f32]) {
        let lines = &mut self.lines[token / LANES * self.depth..][..self.depth];
        lines.iter_mut().zip(words).for_each(|(line, &word)| line.0[token % LANES] = word);
    }

    /// Holds `values`, which are tokens of `dimension` values each.
    pub fn fill(&mut self, values: &[f32], dimension: usize) {
        self.reset(values.len() / dimension, dimension);
        values.chunks_exact(dimension).enumerate().for_each(|(token, values)| self.set(token, values));
    }

    /// How many groups the tokens make.
    #[inline]
    pub fn groups(&self) -> usize {
        self.groups
    }

    /// One group's words.
    #[inline(always)]
    pub fn group(&self, group: usize) -> &[Lanes] {
        &self.lines[group * self.depth..][..self.depth]
    }
}

/// The squared `distances`, or else the negated products, of each `row` that `out` has room for.
pub fn float_costs<'a>(
    query: &Columns,
    distances: bool,
    row: impl Fn(usize) -> &'a [f32],
    out: &mut [Lanes],
) {
    dispatch!(isa => if distances {
        float_costs_with::<_, true>(isa, query, row, out)
    } else {
        float_costs_with::<_, false>(isa, query, row, out)
    })
}

#[inline(always)]
fn float_costs_with<'a, S: Isa, const DISTANCES: bool>(
    isa: S,
    query: &Columns,
    row: impl Fn(usize) -> &'a [f32],
    out: &mut [Lanes],
) {
    let (groups, depth) = (query.groups, query.depth);
    let count = out.len() / groups.max(1);
    for first in (0..count).step_by(TILE_ROWS) {
        let last = count - 1;
        let rows = [row(first), row(last.min(first + 1)), row(last.min(first + 2)), row(last.min(first + 3))];
        // Otherwise the compiler works each row's address out again for every column.
        let [a, b, c, d] = std::hint::black_box(rows);
        for group in 0..groups {
            let mut sums = [[f32x8::splat(isa, 0.0); 2]; TILE_ROWS];
            let (lines, [a, b, c, d]) =
                (&query.group(group)[..depth], [&a[..depth], &b[..depth], &c[..depth], &d[..depth]]);
            for (column, line) in lines.iter().enumerate() {
                // The next tile most likely follows. Asking for it all at once would stall.
                prefetch::past(&a[0], size_of::<f32>() * TILE_ROWS * (depth + column));
                let (line, values) = (line.load(isa), [a[column], b[column], c[column], d[column]]);
                for at in 0..TILE_ROWS {
                    let value = f32x8::splat(isa, values[at]);
                    for half in 0..2 {
                        let (x, y) = if DISTANCES {
                            (line[half] - value, line[half] - value)
                        } else {
                            (-line[half], value)
                        };
                        sums[at][half] = x.mul_add(y, sums[at][half]);
                    }
                }
            }
            for (at, sums) in sums.into_iter().enumerate() {
                out[(first + at).min(count - 1) * groups + group].store(sums);
            }
        }
    }
}

/// A query for [`byte_costs`].
#[derive(Default)]
pub struct ShortQuery {
    /// Each word is two values of 16 bits.
    pub pairs: Columns,
    /// A token's `base`, `pull` and `weight`.
    pub terms: Columns,
    wide: Vec<[i16; 16]>,
}

/// `base + pull * bias - weight * step * ⟨token, values⟩`, where each `row` gives its values, step and bias.
/// The products wrap around unless they fit in 32 bits.
pub fn byte_costs<'a>(
    query: &mut ShortQuery,
    row: impl Fn(usize) -> (&'a [i8], f32, f32),
    out: &mut [Lanes],
) {
    let ShortQuery { pairs, terms, wide } = query;
    let (groups, depth) = (pairs.groups, pairs.depth);
    let (count, stride) = (out.len() / groups.max(1), depth.div_ceil(8));
    wide.resize(TILE_ROWS * stride, [0; 16]);
    dispatch!(isa => for first in (0..count).step_by(TILE_ROWS) {
        let mut factors = [(0.0, 0.0); TILE_ROWS];
        for (at, wide) in wide.chunks_exact_mut(stride).enumerate() {
            let (values, step, bias) = row((first + at).min(count - 1));
            let (chunks, tail) = values[..2 * depth].as_chunks::<16>();
            for (wide, chunk) in wide.iter_mut().zip(chunks) {
                isa.shorts_of_bytes(chunk).store_array(wide);
            }
            for (wide, &value) in wide[stride - 1].iter_mut().zip(tail) {
                *wide = value.into();
            }
            factors[at] = (step, bias);
        }
        let mut rows: [&[[u8; 4]]; TILE_ROWS] = [&[]; TILE_ROWS];
        for (at, words) in rows.iter_mut().enumerate() {
            *words = &bytemuck::cast_slice(&wide[at * stride..])[..depth];
        }
        for group in 0..groups {
            let (lines, mut sums) = (&pairs.group(group)[..depth], [[i32x8::splat(isa, 0); 2]; TILE_ROWS]);
            for (column, line) in lines.iter().enumerate() {
                let line = line.load(isa);
                for at in 0..TILE_ROWS {
                    let pair = i32x8::splat(isa, i32::from_ne_bytes(rows[at][column])).bitcast();
                    for half in 0..2 {
                        sums[at][half] += isa.pairwise_dot_product_i16x16(line[half].bitcast(), pair);
                    }
                }
            }
            let terms = terms.group(group);
            let (base, pull, weight) = (terms[0].load(isa), terms[1].load(isa), terms[2].load(isa));
            for (at, (step, bias)) in factors.into_iter().enumerate() {
                let mut costs = base;
                for half in 0..2 {
                    costs[half] += pull[half] * bias - weight[half] * isa.cvt_f32_i32x8(sums[at][half]) * step;
                }
                out[(first + at).min(count - 1) * groups + group].store(costs);
            }
        }
    })
}

/// For each of `N` centroids, `base + share * bias + ⟨token, centroid⟩`. `coordinates` holds every centroid's first
/// value, then every second.
pub fn code_table<const N: usize>(
    (tokens, base, share): (&[Lanes], &Lanes, &Lanes),
    (coordinates, biases): (&[[f32; N]], &[f32; N]),
    out: &mut [Lanes; N],
) {
    dispatch!(isa => for (first, out) in (0..N).step_by(TILE_ROWS).zip(out.as_chunks_mut::<TILE_ROWS>().0) {
        let (mut sums, share) = ([base.load(isa); TILE_ROWS], share.load(isa));
        for at in 0..TILE_ROWS {
            add_scaled(&mut sums[at], share, biases[first + at]);
        }
        for (line, coordinates) in tokens.iter().zip(coordinates) {
            for at in 0..TILE_ROWS {
                add_scaled(&mut sums[at], line.load(isa), coordinates[first + at]);
            }
        }
        for (out, sums) in out.iter_mut().zip(sums) {
            out.store(sums);
        }
    })
}

#[inline(always)]
fn add_scaled<S: Isa>(sums: &mut Pair<S>, values: Pair<S>, scale: f32) {
    *sums = [values[0].mul_add(scale, sums[0]), values[1].mul_add(scale, sums[1])];
}

/// The sum of each table's entry for its byte of `code`, or for its half of a byte if `N` is 16.
#[inline(always)]
pub fn code_costs<const N: usize>(tables: &[[Lanes; N]], code: &[u8], out: &mut Lanes) {
    dispatch!(isa => {
        let mut sums = [[f32x8::splat(isa, 0.0); 2]; 4];
        for (tables, word) in tables.chunks_exact(32 / N.ilog2() as usize).zip(code.as_chunks::<4>().0) {
            let word = u32::from_le_bytes(*word) as usize;
            for (at, table) in tables.iter().enumerate() {
                let entry = table[(word >> (at * N.ilog2() as usize)) % N].load(isa);
                sums[at % 4] = [sums[at % 4][0] + entry[0], sums[at % 4][1] + entry[1]];
            }
        }
        let [a, b, c, d] = sums;
        out.store([(a[0] + b[0]) + (c[0] + d[0]), (a[1] + b[1]) + (c[1] + d[1])]);
    })
}

/// Lowers `least`, which has one entry for each group, to the least of each lane's `costs`.
#[inline(always)]
pub fn keep_least(costs: &[Lanes], least: &mut [Lanes]) {
    let groups = least.len();
    dispatch!(isa => for (group, least) in least.iter_mut().enumerate() {
        let mut kept = least.load(isa);
        for row in costs.chunks_exact(groups) {
            let row = row[group].load(isa);
            kept = [kept[0].min(row[0]), kept[1].min(row[1])];
        }
        least.store(kept);
    })
}

/// A rounded cost for each token of a group.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(32))]
pub struct Shorts(pub [i16; LANES]);

/// The sum over all lanes of the least entry that `rows` have in `table`, which has so many `groups` for each.
/// Rows that it lacks count as its last.
#[inline(always)]
pub fn sum_of_least(table: &[Shorts], groups: usize, rows: &[u32]) -> i32 {
    dispatch!(isa => {
        let mut sums = i32x8::splat(isa, 0);
        for group in 0..groups {
            let (table, mut least) = (&table[group..], i16x16::splat(isa, i16::MAX));
            // Taking eight at a time, the last of them again, leaves fewer branches to guess.
            let ((parts, _), last) = (rows.as_chunks::<8>(), table.len() - 1);
            let rest = rows.last_chunk::<8>().map_or(rows, |rest| rest);
            for part in parts {
                for &row in part {
                    least = least.min(i16x16::load_array_ref(isa, &table[last.min(row as usize * groups)].0));
                }
            }
            for &row in rest {
                least = least.min(i16x16::load_array_ref(isa, &table[last.min(row as usize * groups)].0));
            }
            sums += isa.pairwise_widening_add_i16x16(least);
        }
        sums.reduce_sum()
    })
}

/// Calls `found` with each lane, row and entry of one `group` of `table` that lies at or below that lane's limit. The
/// limits are the lowest that leave at least `wanted` runs of rows with such an entry.
pub fn lowest(
    (table, groups, group): (&[Shorts], usize, usize),
    (lanes, wanted): (usize, usize),
    minima: &mut Vec<Shorts>,
    mut found: impl FnMut(usize, u32, i16),
) {
    let rows = table.len() / groups;
    // With many more runs than are wanted, few of them hold two of the lowest.
    let run = (rows / wanted.saturating_mul(8).max(128)).max(rows.div_ceil(i16::MAX as usize)).max(1);
    minima.resize(rows.div_ceil(run), Shorts::zeroed());
    dispatch!(isa => {
            for (least, entries) in minima.iter_mut().zip(table.chunks(run * groups)) {
                let mut kept = i16x16::splat(isa, i16::MAX);
                for row in entries.chunks_exact(groups) {
                    kept = kept.min(i16x16::load_array_ref(isa, &row[group].0));
                }
                kept.store_array(&mut least.0);
            }
            let (mut limits, wanted) = (i16x16::splat(isa, i16::MAX), wanted.min(minima.len()) as i16);
            for bit in (0..16).rev() {
                let (tried, mut counts) = (limits - (1u16 << bit).cast_signed(), i16x16::splat(isa, 0));
                for least in minima.iter() {
                    counts = i16x16::load_array_ref(isa, &least.0).simd_le(tried).select(counts + 1, counts);
                }
                limits = counts.simd_ge(wanted).select(tried, limits);
            }
            let used = (1 << lanes) - 1;
            for (first, (least, entries)) in (0..).step_by(run).zip(minima.iter().zip(table.chunks(run * groups))) {
                if i16x16::load_array_ref(isa, &least.0).simd_le(limits).to_bitmask() & used == 0 {
                    continue;
                }
                for (row, entry) in (first..).zip(entries.chunks_exact(groups)) {
                    let mut within = i16x16::load_array_ref(isa, &entry[group].0).simd_le(limits).to_bitmask() & used;
                    while within != 0 {
                        let lane = within.trailing_zeros() as usize % LANES;
                        found(lane, row, entry[group].0[lane]);
                        within &= within - 1;
                    }
                }
            }
    })
}
