//! Every kernel, at every level that this CPU has, against plain scalar arithmetic.

mod arithmetic;
mod codes;
mod matrices;
mod sparse_rows;

use std::cell::Cell;

use half::{bf16, f16};
use proptest::prelude::{ProptestConfig, proptest};
use proptest::test_runner::RngSeed;
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};

use crate::keys::{Filled, KeyBlock, cost_of, key_of};
use crate::matrix::Matrix;
use crate::products::{Panel, Rounded, TILE_ROWS, Tile};
use crate::signs::{Factors, SignTable};
use crate::tokens::{self, Columns, LANES, Lanes, ShortQuery, Shorts};
use crate::{
    Level, codebook, fast_scan, floats, hadamard, hamming, integers, packed, products, projection, signs,
    sparse, totals,
};

thread_local! {
    pub(crate) static FORCED: Cell<Option<Level>> = const { Cell::new(None) };
}

fn at_each_level(seed: u64, check: impl Fn(&mut Random)) {
    for level in Level::available() {
        FORCED.set(Some(level));
        check(&mut Random::seed_from_u64(seed));
    }
}

fn uniform(random: &mut Random, len: usize) -> Vec<f32> {
    (0..len).map(|_| random.random_range(-1.0..1.0)).collect()
}

fn plain_dot<A: Copy + Into<f64>, B: Copy + Into<f64>>(a: &[A], b: &[B]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| a.into() * b.into()).sum()
}

#[track_caller]
fn assert_close(got: f32, wanted: f64, tolerance: f64) {
    assert!((f64::from(got) - wanted).abs() <= tolerance * (1.0 + wanted.abs()), "{got} is not {wanted}");
}

fn config() -> ProptestConfig {
    ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

fn rounded(values: &[i8]) -> Rounded<'_> {
    Rounded { values, sum: values.iter().map(|&v| i32::from(v)).sum(), step: 0.5 }
}
