//! Exact inner products of short integer vectors, at four times the rate of floats.
//!
//! Every value lies within ±[`MAX_VALUE`] and every squared length within [`MAX_SQUARED_LENGTH`].
//! Each product then fits in 16 bits, so sums may wrap on the way and need no widening.

use fearless_simd::{f32x4, f32x16, i8x32, i32x4, i32x8, i32x16, prelude::*, u8x64};

use crate::isa::{Isa, Quads};
use crate::tokens::{LANES, Lanes, Shorts};

/// The bound on a value's magnitude.
pub const MAX_VALUE: i8 = 63;
/// The bound on a vector's squared length.
pub const MAX_SQUARED_LENGTH: i32 = i16::MAX as i32;
/// Vectors are padded with zeros to a multiple of this many values.
pub const PADDING: usize = 32;
/// How many rows [`Panel::costs`] takes at a time.
pub const TILE_ROWS: usize = 5;

/// One side of a byte product must be unsigned, so it is raised by this much.
const RAISE: i8 = 64;
const TILE_COLUMNS: usize = LANES;

/// The vector `step * values`.
#[derive(Clone, Copy, Debug)]
pub struct Rounded<'a> {
    /// Bounded as the module says, and padded.
    pub values: &'a [i8],
    /// The sum of `values`.
    pub sum: i32,
    /// What one unit of `values` stands for.
    pub step: f32,
}

impl Rounded<'_> {
    /// What raising the other side adds to a product with this one.
    #[inline(always)]
    fn excess(&self) -> i32 {
        self.sum * i32::from(RAISE)
    }
}

/// The inner products of `a` with four `others` of its length.
#[inline(always)]
pub fn four_dots(a: &Rounded, others: [&Rounded; 4]) -> [f32; 4] {
    dispatch!(isa => {
        let chunks = a.values.as_chunks::<PADDING>().0;
        let mut rows = [chunks; 4];
        for (row, other) in rows.iter_mut().zip(others) {
            *row = &other.values.as_chunks().0[..chunks.len()];
        }
        let sums = Quads::with(isa, #[inline(always)] |quads| {
            let mut sums = [i32x8::splat(isa, 0); 4];
            for (at, chunk) in chunks.iter().enumerate() {
                let raised = (i8x32::load_array_ref(isa, chunk) + RAISE).bitcast();
                for i in 0..4 {
                    sums[i] = quads.add(sums[i], raised, i8x32::load_array_ref(isa, &rows[i][at]));
                }
            }
            [quads.totals(sums[0]), quads.totals(sums[1]), quads.totals(sums[2]), quads.totals(sums[3])]
        });
        let mut halves = [i32x4::splat(isa, 0); 4];
        for i in 0..4 {
            let (low, high) = isa.split_i32x8(sums[i]);
            halves[i] = low + high;
        }
        let totals = sum_pairs(sum_pairs(halves[0], halves[1]), sum_pairs(halves[2], halves[3]));
        let [p, q, r, s] = others;
        let dots = ((totals - i32x4::load_array(isa, [p.excess(), q.excess(), r.excess(), s.excess()])) << 16) >> 16;
        (isa.cvt_f32_i32x4(dots) * (f32x4::load_array(isa, [p.step, q.step, r.step, s.step]) * a.step)).into()
    })
}

/// The sums of adjacent lanes of `a`, and then of `b`.
#[inline(always)]
fn sum_pairs<S: Isa>(a: i32x4<S>, b: i32x4<S>) -> i32x4<S> {
    a.unzip_low(b) + a.unzip_high(b)
}

/// Four values of each of 16 columns.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([u8; 64]);

/// Vectors interleaved for products with many others.
#[derive(Default)]
pub struct Panel {
    lines: Vec<Line>,
    steps: Vec<[f32; TILE_COLUMNS]>,
    biases: Vec<[f32; TILE_COLUMNS]>,
    len: usize,
}

/// The costs of [`TILE_ROWS`] rows against every column of a panel.
#[derive(Default)]
pub struct Tile {
    costs: [Vec<[f32; TILE_COLUMNS]>; TILE_ROWS],
    within: [Vec<u64>; TILE_ROWS],
}

impl Panel {
    /// Replaces the columns, each of which comes with a bias. All have one length.
    pub fn fill<'a>(&mut self, columns: impl ExactSizeIterator<Item = (Rounded<'a>, f32)>) {
        self.lines.clear();
        self.steps.clear();
        self.biases.clear();
        self.len = columns.len();
        let groups = self.len.div_ceil(TILE_COLUMNS);
        self.steps.resize(groups, [0.0; TILE_COLUMNS]);
        // NaN is within no limit, so the padding is never reported.
        self.biases.resize(groups, [f32::NAN; TILE_COLUMNS]);
        for (at, (column, bias)) in columns.enumerate() {
            let (group, slot) = (at / TILE_COLUMNS, at % TILE_COLUMNS);
            let quads: &[[u8; 4]] = bytemuck::cast_slice(column.values);
            self.lines.resize(groups * quads.len(), Line([0; 64]));
            for (line, quad) in self.lines[group * quads.len()..].iter_mut().zip(quads) {
                let raised = (u32::from_ne_bytes(*quad) ^ 0x4040_4040) & 0x7f7f_7f7f;
                line.0.as_chunks_mut().0[slot] = raised.to_ne_bytes();
            }
            (self.steps[group][slot], self.biases[group][slot]) = (column.step, bias);
        }
    }

    /// Computes `bias - ⟨row, column⟩` for every pair, and marks the costs at or below their row's limit.
    pub fn costs(&self, rows: &[Rounded; TILE_ROWS], limits: [f32; TILE_ROWS], tile: &mut Tile) {
        for (costs, within) in tile.costs.iter_mut().zip(&mut tile.within) {
            costs.resize(self.steps.len(), [0.0; TILE_COLUMNS]);
            within.clear();
            within.resize(self.len.div_ceil(64), 0);
        }
        dispatch!(wide isa => self.costs_with(isa, rows, limits, tile))
    }

    #[inline(always)]
    fn costs_with<S: Isa>(
        &self,
        isa: S,
        rows: &[Rounded; TILE_ROWS],
        limits: [f32; TILE_ROWS],
        tile: &mut Tile,
    ) {
        for (group, biases) in self.biases.iter().enumerate() {
            let dots = self.dots(isa, group, rows);
            for row in 0..TILE_ROWS {
                let steps = f32x16::load_array_ref(isa, &self.steps[group]) * -rows[row].step;
                let costs = dots[row].mul_add(steps, f32x16::load_array_ref(isa, biases));
                costs.store_array(&mut tile.costs[row][group]);
                let within = costs.simd_le(limits[row]).to_bitmask();
                tile.within[row][group / 4] |= within << (group % 4 * TILE_COLUMNS);
            }
        }
    }

    /// For each column, the least of `bias of row * bias of column - ⟨row, column⟩` over `count` rows.
    pub fn least<'a>(&self, count: usize, row: impl Fn(usize) -> (Rounded<'a>, f32), out: &mut [Lanes]) {
        out.fill(Lanes::INFINITE);
        dispatch!(wide isa => for first in (0..count).step_by(TILE_ROWS) {
                    let rows = tile_of(first, count, &row);
                    for (group, out) in out.iter_mut().enumerate() {
                        let mut least = f32x16::load_array_ref(isa, &out.0);
                        for costs in self.biased(isa, group, &rows) {
                            least = least.min(costs);
                        }
                        least.store_array(&mut out.0);
        }
                })
    }

    /// Writes those same costs, cut to 16 bits, to the `place` that each row has in a `table` of groups of columns.
    pub fn tabulate<'a>(
        &self,
        count: usize,
        place: impl Fn(usize) -> usize,
        row: impl Fn(usize) -> (Rounded<'a>, f32),
        table: &mut [Shorts],
    ) {
        let groups = self.steps.len();
        dispatch!(wide isa => for first in (0..count).step_by(TILE_ROWS) {
            let rows = tile_of(first, count, &|at| row(place(at)));
            for group in 0..groups {
                for (at, costs) in self.biased(isa, group, &rows).into_iter().enumerate() {
                    let (low, high) = isa.split_i32x16(isa.cvt_i32_f32x16(costs.min(1e6)));
                    let entry = &mut table[place((first + at).min(count - 1)) * groups + group];
                    isa.saturating_narrow_i32x8(low, high).store_array(&mut entry.0);
                }
            }
        })
    }

    #[inline(always)]
    fn biased<S: Isa>(
        &self,
        isa: S,
        group: usize,
        (rows, biases): &([Rounded; TILE_ROWS], [f32; TILE_ROWS]),
    ) -> [f32x16<S>; TILE_ROWS] {
        let mut costs = self.dots(isa, group, rows);
        let (steps, shares) = (
            f32x16::load_array_ref(isa, &self.steps[group]),
            f32x16::load_array_ref(isa, &self.biases[group]),
        );
        for row in 0..TILE_ROWS {
            costs[row] = costs[row].mul_add(steps * -rows[row].step, shares * biases[row]);
        }
        costs
    }

    /// The products of the whole numbers.
    #[inline(always)]
    fn dots<S: Isa>(&self, isa: S, group: usize, rows: &[Rounded; TILE_ROWS]) -> [f32x16<S>; TILE_ROWS] {
        let depth = rows[0].values.len() / 4;
        let mut quads: [&[[u8; 4]]; TILE_ROWS] = [&[]; TILE_ROWS];
        for (quads, row) in quads.iter_mut().zip(rows) {
            *quads = &bytemuck::cast_slice(row.values)[..depth];
        }
        let lines = &self.lines[group * depth..][..depth];
        Quads::with(
            isa,
            #[inline(always)]
            |by| {
                let mut sums = [i32x16::splat(isa, 0); TILE_ROWS];
                for at in 0..depth {
                    let columns = u8x64::load_array_ref(isa, &lines[at].0);
                    for row in 0..TILE_ROWS {
                        let quad = i32x16::splat(isa, i32::from_ne_bytes(quads[row][at])).bitcast();
                        sums[row] = by.add_wide(sums[row], columns, quad);
                    }
                }
                let mut dots = [f32x16::splat(isa, 0.0); TILE_ROWS];
                for row in 0..TILE_ROWS {
                    dots[row] =
                        isa.cvt_f32_i32x16((by.raised_totals(sums[row]) - (rows[row].excess() << 16)) >> 16);
                }
                dots
            },
        )
    }
}

/// The rows from `first` on, with their biases. The last of `count` fills the tile up.
#[inline(always)]
fn tile_of<'a>(
    first: usize,
    count: usize,
    row: &impl Fn(usize) -> (Rounded<'a>, f32),
) -> ([Rounded<'a>; TILE_ROWS], [f32; TILE_ROWS]) {
    let (mut rows, mut biases) = ([Rounded { values: &[], sum: 0, step: 0.0 }; TILE_ROWS], [0.0; TILE_ROWS]);
    for at in 0..TILE_ROWS {
        (rows[at], biases[at]) = row((first + at).min(count - 1));
    }
    (rows, biases)
}

impl Tile {
    /// Calls `found` with each column, in order, whose cost for `row` was within the limit.
    #[inline]
    pub fn for_each_within(&self, row: usize, mut found: impl FnMut(usize, f32)) {
        let costs = self.costs[row].as_flattened();
        for (word, &bits) in self.within[row].iter().enumerate() {
            let mut bits = bits;
            while bits != 0 {
                let column = word * 64 + bits.trailing_zeros() as usize;
                found(column, costs[column]);
                bits &= bits - 1;
            }
        }
    }
}
