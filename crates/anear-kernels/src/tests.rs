//! Every kernel, at every level that this CPU has, against plain scalar arithmetic.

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
    sparse,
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

fn check_floats<E: floats::Element + Into<f64>>(a: &[f32], b: &[E]) {
    assert_close(floats::dot(a, b), plain_dot(a, b), 1e-3);
    let distance = a.iter().zip(b).map(|(&a, &b)| (f64::from(a) - b.into()).powi(2)).sum();
    assert_close(floats::squared_distance(a, b), distance, 1e-5);
    let mut sums = a.to_vec();
    floats::add_scaled(&mut sums, 0.5, b);
    let mut affine = a.to_vec();
    floats::add_affine(&mut affine, 0.5, b, a);
    for at in 0..a.len() {
        assert_close(affine[at], 2.0 * f64::from(a[at]) + 0.5 * b[at].into(), 1e-6);
        assert_close(sums[at], f64::from(a[at]) + 0.5 * b[at].into(), 1e-6);
    }
}

/// A vector at the edge of what `products` allows, so that partial sums wrap.
fn longest_allowed(random: &mut Random, len: usize) -> Vec<i8> {
    let (mut values, mut room) = (vec![0; len], products::MAX_SQUARED_LENGTH);
    let sign = if random.random() { 1 } else { -1 };
    for value in &mut values {
        *value = sign * random.random_range(-8..=products::MAX_VALUE).min(room.min(63 * 63).isqrt() as i8);
        if i32::from(*value).pow(2) > room {
            *value = 0;
        }
        room -= i32::from(*value).pow(2);
    }
    values
}

fn rounded(values: &[i8]) -> Rounded<'_> {
    Rounded { values, sum: values.iter().map(|&v| i32::from(v)).sum(), step: 0.5 }
}

fn check_token_costs(random: &mut Random, asked: usize, rows: usize, dimension: usize) {
    let (query, values, groups) =
        (uniform(random, asked * dimension), uniform(random, rows * dimension), asked.div_ceil(LANES));
    let (token, row) = (
        |at: usize| &query[at * dimension..][..dimension],
        |at: usize| &values[at * dimension..][..dimension],
    );
    let check = |costs: &[Lanes], wanted: &dyn Fn(usize, usize) -> f64| {
        let mut least = vec![Lanes::INFINITE; groups];
        tokens::keep_least(costs, &mut least);
        for at in 0..asked {
            (0..rows).for_each(|row| {
                assert_close(costs[row * groups + at / LANES].0[at % LANES], wanted(at, row), 1e-3)
            });
            assert_close(
                least[at / LANES].0[at % LANES],
                (0..rows).map(|row| wanted(at, row)).fold(f64::MAX, f64::min),
                1e-3,
            );
        }
    };
    let (mut columns, mut costs) = (Columns::default(), vec![Lanes::INFINITE; rows * groups]);
    columns.fill(&query, dimension);
    tokens::float_costs(&columns, false, row, &mut costs);
    check(&costs, &|a, b| -plain_dot(token(a), row(b)));
    tokens::float_costs(&columns, true, row, &mut costs);
    check(&costs, &|a, b| {
        plain_dot(token(a), token(a)) + plain_dot(row(b), row(b)) - 2.0 * plain_dot(token(a), row(b))
    });

    let (mut held, even) = (ShortQuery::default(), dimension.next_multiple_of(2));
    let shorts: Vec<i16> = (0..asked * even).map(|_| random.random()).collect();
    let bytes: Vec<i8> = (0..rows * even).map(|_| random.random()).collect();
    held.pairs.reset(asked, even / 2);
    held.terms.reset(asked, 3);
    for (at, shorts) in shorts.chunks(even).enumerate() {
        held.pairs.set(at, &bytemuck::pod_collect_to_vec(shorts));
        held.terms.set(at, &[at as f32, 2.0, 1e-6]);
    }
    tokens::byte_costs(&mut held, |at| (&bytes[at * even..], 0.5, at as f32), &mut costs);
    check(&costs, &|a, b| {
        (a + 2 * b) as f64 - 0.5e-6 * plain_dot(&shorts[a * even..][..even], &bytes[b * even..])
    });

    let coordinates: Vec<[f32; 16]> = bytemuck::pod_collect_to_vec(&uniform(random, 16 * dimension));
    let mut tables = [[Lanes([0.0; LANES]); 16]; 8];
    for group in 0..groups {
        tokens::code_table(
            (columns.group(group), &Lanes([1.0; LANES]), &Lanes([3.0; LANES])),
            (&coordinates, &coordinates[0]),
            &mut tables[3],
        );
        (0..rows).for_each(|row| {
            tokens::code_costs(&tables, &[7, (row as u8) << 4, 9, 0], &mut costs[row * groups + group])
        });
    }
    check(&costs, &|a, b| {
        1.0 + 3.0 * f64::from(coordinates[0][b])
            + plain_dot(token(a), &coordinates.iter().map(|all| all[b]).collect::<Vec<_>>())
    });
}

fn check_token_table(random: &mut Random, asked: usize, rows: usize) {
    let all: Vec<_> = (0..asked + rows).map(|_| longest_allowed(random, 32)).collect();
    let (mut panel, groups, row) =
        (Panel::default(), asked.div_ceil(LANES), |at: usize| (rounded(&all[asked + at]), at as f32));
    panel.fill((0..groups * LANES).map(|at| (rounded(&all[at % asked]), 2.0)));
    let cost = |token: usize, row: usize| {
        2.0 * row as f64 - 0.25 * plain_dot(&all[token % asked], &all[asked + row])
    };
    let (mut table, mut least) = (vec![Shorts([0; LANES]); rows * groups], vec![Lanes::INFINITE; groups]);
    panel.tabulate(rows, |at| rows - 1 - at, row, &mut table);
    panel.least(rows, row, &mut least);
    let (entry, mut found) = (
        |token: usize, row: usize| table[row * groups + token / LANES].0[token % LANES],
        vec![Vec::new(); groups * LANES],
    );
    for group in 0..groups {
        tokens::lowest((&table, groups, group), (LANES, 5), &mut Vec::new(), |lane, row, _| {
            found[group * LANES + lane].push(row as usize)
        });
    }
    for token in 0..asked {
        assert!((0..rows).all(|row| entry(token, row) == cost(token, row) as i16));
        assert_close(
            least[token / LANES].0[token % LANES],
            (0..rows).map(|row| cost(token, row)).fold(f64::MAX, f64::min),
            1e-6,
        );
        let limit = found[token].iter().map(|&row| entry(token, row)).max().unwrap();
        assert!(
            (0..rows).filter(|&row| entry(token, row) <= limit).eq(found[token].clone())
                && (5..20).contains(&found[token].len())
        );
    }
    let some: Vec<u32> =
        (0..random.random_range(1..20)).map(|_| random.random_range(0..rows as u32)).collect();
    let wanted = (0..groups * LANES)
        .filter_map(|token| some.iter().map(|&row| i32::from(entry(token, row as usize))).min());
    assert_eq!(tokens::sum_of_least(&table, groups, &some), wanted.sum());
}

fn check_fast_scan<const N: usize>(
    random: &mut Random,
    words: usize,
    rows: std::ops::Range<usize>,
    has_factors: bool,
) {
    let (per_byte, largest) = if N == 16 { (2, 127) } else { (1, 255) };
    // Whole entries that span the largest are rounded exactly.
    let mut entry = |at| {
        if at < 2 { at as f32 * largest as f32 } else { random.random_range(largest - 27..=largest) as f32 }
    };
    let tables: Vec<[f32; N]> = (0..per_byte * 4 * words).map(|_| std::array::from_fn(&mut entry)).collect();
    let size = 4 * words + if has_factors { 8 } else { 0 };
    let (mut blocks, offsets, mut wanted) = (vec![0u32; 24 * size], uniform(random, 96), Vec::new());
    for row in 0..96 {
        let block = &mut bytemuck::cast_slice_mut::<u32, u8>(&mut blocks)[row / 32 * 32 * size..];
        let code: Vec<u8> = (0..4 * words).map(|_| random.random()).collect();
        code.iter().enumerate().for_each(|(at, &byte)| block[32 * at + fast_scan::byte_of(row % 32)] = byte);
        let factors: [f32; 2] = if has_factors { random.random() } else { [1.0, 0.0] };
        for (at, factor) in factors.iter().enumerate().filter(|_| has_factors) {
            block[128 * (words + at) + 4 * (row % 32)..][..4].copy_from_slice(&factor.to_le_bytes());
        }
        let sum: f32 = (0..per_byte * 4 * words)
            .map(|at| tables[at][usize::from(code[at / per_byte] >> (at % per_byte * 4)) % N])
            .sum();
        assert_eq!(codebook::sum(&tables, &code), sum);
        wanted.push(7.0 + offsets[row] + 3.0 * factors[1] + factors[0] * (sum + 2.0));
    }
    let (mut rounded, mut found, cutoff) = (fast_scan::Tables::default(), Vec::new(), wanted[49] * 1.000_01);
    rounded.round(&tables);
    let terms =
        fast_scan::Terms { base: 7.0, offsets: &offsets, pull: has_factors.then_some(3.0), shift: 2.0 };
    rounded.scan(bytemuck::cast_slice(&blocks), rows.clone(), &terms, cutoff, |row, cost| {
        assert_close(cost, wanted[row].into(), 1e-6);
        found.push(row);
        cutoff
    });
    assert_eq!(found, rows.filter(|&row| wanted[row] <= cutoff).collect::<Vec<_>>());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn float_kernels(seed: u64, len in 0..200usize) {
        at_each_level(seed, |random| {
            let (a, b) = (uniform(random, len), uniform(random, len));
            check_floats(&a, &b);
            check_floats(&a, &b.iter().map(|&v| f16::from_f32(v)).collect::<Vec<_>>());
            check_floats(&a, &b.iter().map(|&v| (v * 127.0) as i8).collect::<Vec<_>>());
            check_floats(&a, &b.iter().map(|&v| bf16::from_f32(v)).collect::<Vec<_>>());
            check_floats(&a, &b.iter().map(|&v| (v * 300.0) as i16).collect::<Vec<_>>());
            assert_eq!(floats::largest_magnitude(&a), a.iter().fold(0.0, |m, v| v.abs().max(m)));
            let mut out = vec![0.0; len];
            floats::subtract(&a, 2.0, &b, &mut out);
            assert!((0..len).all(|at| out[at] == a[at] - 2.0 * b[at]));
            floats::scale(&a, 3.0, &mut out);
            assert!((0..len).all(|at| out[at] == 3.0 * a[at]));
            out.insert(random.random_range(0..=len), -f32::NAN);
            assert!(floats::largest_magnitude(&out).is_nan());
        });
    }

    #[test]
    fn token_kernels(seed: u64, asked in 1..40usize, rows in 1..11usize, dimension in 1..70usize) {
        at_each_level(seed, |random| {
            check_token_costs(random, asked, rows, dimension);
            check_token_table(random, asked, 40 * rows);
        });
    }

    #[test]
    fn integer_kernels(seed: u64, len in 0..200usize) {
        at_each_level(seed, |random| {
            let (a, b) = (uniform(random, len), uniform(random, len));
            let (mut shorts, mut bytes) = (vec![0i16; len], vec![0i8; len]);
            integers::round(&a, 32767.0, &mut shorts);
            integers::round(&b, 127.0, &mut bytes);
            for at in 0..len {
                assert_eq!(f32::from(shorts[at]), (a[at] * 32767.0).round_ties_even());
                assert_eq!(f32::from(bytes[at]), (b[at] * 127.0).round_ties_even());
            }
            assert_eq!(f64::from(integers::dot(&shorts, &bytes)), plain_dot(&shorts, &bytes));
            assert_eq!(integers::sum_and_squares(&bytes), (rounded(&bytes).sum, plain_dot(&bytes, &bytes) as i32));
        });
    }

    #[test]
    fn products_are_exact(seed: u64, chunks in 1..6usize, count in 4..150usize) {
        at_each_level(seed, |random| {
            let vectors: Vec<_> = (0..count).map(|_| longest_allowed(random, chunks * products::PADDING)).collect();
            let dot = |a: usize, b: usize| plain_dot(&vectors[a], &vectors[b]) as f32 / 4.0;
            let four = products::four_dots(rounded(&vectors[0]), &std::array::from_fn(|at| rounded(&vectors[at])));
            assert_eq!(four, std::array::from_fn(|at| dot(0, at)));

            let (mut panel, mut tile) = (Panel::default(), Tile::default());
            panel.fill(vectors.iter().enumerate().map(|(at, values)| (rounded(values), at as f32)));
            let limits: [f32; TILE_ROWS] = std::array::from_fn(|row| [f32::INFINITY, 0.0][row % 2]);
            panel.costs(&std::array::from_fn(|row| rounded(&vectors[row % count])), limits, &mut tile);
            for (row, limit) in limits.into_iter().enumerate() {
                let mut found = Vec::new();
                tile.for_each_within(row, |column, cost| found.push((column, cost)));
                let costs = (0..count).map(|column| (column, column as f32 - dot(row % count, column)));
                assert_eq!(found, costs.filter(|&(_, cost)| cost <= limit).collect::<Vec<_>>());
            }
        });
    }

    #[test]
    fn projection_is_exact(seed: u64, steps in 1..12usize, groups in 1..4usize) {
        at_each_level(seed, |random| {
            let (inputs, outputs) = (steps * projection::INPUT_STEP, groups * projection::GROUP);
            let weights: Vec<i8> = (0..inputs * outputs).map(|_| random.random_range(-31..=99).min(projection::MAX_WEIGHT)).collect();
            let input: Vec<i8> = (0..inputs).map(|_| random.random_range(-63..=63)).collect();
            let mut out = vec![0.0; outputs];
            projection::project_raised(&weights, &input, &mut out);
            for (output, &got) in out.iter().enumerate() {
                let weight = |at| f32::from(weights[projection::position(inputs, at, output)]);
                assert_eq!(got, (0..inputs).map(|at| weight(at) * f32::from(input[at] + 64)).sum::<f32>());
            }
        });
    }

    #[test]
    fn sign_estimates_come_out_in_order(seed: u64, steps in 1..=signs::MAX_WIDTH / 16) {
        at_each_level(seed, |random| {
            let width = steps * 16;
            let (query, origin) = (uniform(random, width), uniform(random, width));
            let [offsets, weights] = [(); 2].map(|()| [(); 32].map(|()| f16::from_f32(random.random_range(0.0..65_000.0))));
            let factors = Factors { base: -3.0, offset_step: 1e-4, weight_step: 1e-5, offsets: &offsets, weights: &weights };
            let mut block = vec![0; width * 4];
            let mut wanted = Vec::new();
            for slot in 0..32 {
                let vector = uniform(random, width);
                let rest: Vec<f32> = vector.iter().zip(&origin).map(|(v, o)| 2.0 * v - o).collect();
                let signs: Vec<f32> = rest.iter().map(|r| r.signum()).collect();
                let products = signs::write_signs((&vector, 2.0), &origin, &query, &mut block, slot);
                assert_close(products.squared_length, plain_dot(&rest, &rest), 1e-4);
                assert_close(products.with_vector, plain_dot(&rest, &signs), 1e-4);
                assert_close(products.with_probe, plain_dot(&query, &signs), 1e-4);
                wanted.push(-3.0 + 1e-4 * f32::from(offsets[slot]) - 1e-5 * f32::from(weights[slot]) * products.with_probe);
            }
            let (mut table, mut keys) = (SignTable::default(), KeyBlock::default());
            table.prepare(&query);
            let Filled { least: mut key, below } = table.estimate(&block, &factors, key_of(0.0), &mut keys);
            assert!((0..32).all(|slot| (below >> slot & 1 == 1) == (cost_of(keys.keys()[slot]) < 0.0)));
            let mut retained = keys;
            retained.retain(below);
            assert_eq!(retained.keys(), &keys.keys().map(|key| if key < key_of(0.0) { key } else { KeyBlock::TAKEN }));
            // Five standard deviations of the table's rounding, at the largest weight.
            let tolerance = 5.0 * 0.66 * (4.0 / 31.0) * (width as f32 / 4.0 / 12.0).sqrt();
            for _ in 0..32 {
                let wanted = std::mem::replace(&mut wanted[KeyBlock::slot(key)], f32::NAN);
                assert!((cost_of(key) - wanted).abs() <= tolerance, "{} is not {wanted}", cost_of(key));
                let next = keys.take(key);
                assert!(next > key);
                key = next;
            }
            assert_eq!(key, KeyBlock::TAKEN);
        });
    }

    #[test]
    fn differing_bits_are_counted(seed: u64, groups in 1..12usize) {
        at_each_level(seed, |random| {
            let bytes: Vec<u8> = (0..21 * 16 * groups).map(|_| random.random()).collect();
            let (query, codes) = bytes.split_at(16 * groups);
            let plain = |code: &[u8]| (0..128 * groups).filter(|bit| (code[bit / 8] ^ query[bit / 8]) >> (bit % 8) & 1 == 1).count() as u32;
            let (most, mut offered) = (64 * groups as u32, Vec::new());
            hamming::scan(query, codes, most, &mut |at, count| { offered.push((at, count)); most });
            let all = codes.chunks(query.len()).inspect(|code| assert_eq!(hamming::count(query, code), plain(code)));
            assert_eq!(offered, all.map(plain).enumerate().filter(|(_, count)| *count <= most).collect::<Vec<_>>());
        });
    }

    #[test]
    fn flags_are_packed_and_counted(seed: u64, len in 0..200usize) {
        at_each_level(seed, |random| {
            let flags: Vec<u8> = (0..len).map(|_| random.random::<u8>() * u8::from(random.random::<bool>())).collect();
            let mut words = [0usize; 8];
            packed::pack_flags(&flags, bytemuck::cast_slice_mut(&mut words));
            let bytes: &[u8] = bytemuck::cast_slice(&words);
            assert!((0..len).all(|at| (bytes[at / 8] >> (at % 8) & 1 == 1) == (flags[at] != 0)));
            assert_eq!(packed::count_ones(&words), flags.iter().filter(|&&flag| flag != 0).count());
        });
    }

    #[test]
    fn packed_products_are_exact(seed: u64, groups in 1..9usize, log_bits in 0..3u32) {
        at_each_level(seed, |random| {
            let (bits, mut bytes) = (1 << log_bits, vec![0u8; groups * packed::GROUP_BYTES]);
            let values: Vec<u8> = (0..bytes.len() * 8 / bits).map(|_| random.random_range(0..1 << bits)).collect();
            let query: Vec<i8> = values.iter().map(|_| random.random()).collect();
            packed::pack(values.iter().copied(), bits, &mut bytes);
            assert_eq!(f64::from(packed::dot(&query, &bytes, bits)), plain_dot(&query, &values));
            let mut sums = vec![1.0; values.len()];
            packed::add_unpacked(&bytes, bits, 2.0, &mut sums);
            assert!(sums.iter().zip(&values).all(|(&sum, &value)| sum == 1.0 + 2.0 * f32::from(value)));
        });
    }

    #[test]
    fn planes_join_to_their_numbers(seed: u64, groups in 1..4usize, bits in 1..=8usize) {
        at_each_level(seed, |random| {
            let numbers: Vec<u8> = (0..128 * groups).map(|_| random.random::<u8>() >> (8 - bits)).collect();
            let query: Vec<i16> = numbers.iter().map(|_| random.random::<i16>() / 4).collect();
            let mut shift = bits;
            let planes = [1, (bits - 1) & 4, (bits - 1) & 2, (bits - 1) & 1].map(|width| {
                let mut plane = vec![0; numbers.len() * width / 8];
                shift -= width;
                packed::pack(numbers.iter().map(|number| number >> shift), width.max(1), &mut plane);
                plane
            });
            assert_eq!(f64::from(packed::dot_planes(&query, planes.each_ref().map(Vec::as_slice))), plain_dot(&query, &numbers));
        });
    }

    #[test]
    fn signs_by_counts_and_by_tables(seed: u64, groups in 1..4usize, log_bits in 0..3u32) {
        at_each_level(seed, |random| {
            let (bits, len) = (1usize << log_bits, 128 * groups);
            let (signs, numbers): (Vec<u8>, Vec<u8>) = (0..len).map(|_| (random.random_range(0..2), random.random_range(0..1 << bits))).unzip();
            let query: Vec<i8> = numbers.iter().map(|&number| 2 * number as i8 + 1 - (1 << bits)).collect();
            let words = |values: &[u8], shift: usize| {
                let mut words = vec![0u64; len / 64];
                packed::pack(values.iter().map(|value| value >> shift), 1, bytemuck::cast_slice_mut(&mut words));
                words
            };
            let planes: Vec<u64> = (0..len / 64 * bits).map(|at| words(&numbers, at % bits)[at / bits]).collect();
            let code: Vec<u8> = bytemuck::cast_slice(&words(&signs, 0)).to_vec();
            assert_eq!(f64::from(packed::dot_by_counts(&planes, bits, &code)), plain_dot(&query, &signs));

            let mut tables = vec![[0.0; 16]; len / 4];
            packed::sign_tables(&query, 0.5, &mut tables);
            let centred: Vec<f32> = signs.iter().map(|&sign| f32::from(sign) - 0.5).collect();
            assert_close(codebook::sum(&tables, &code), plain_dot(&query, &centred), 1e-6);
        });
    }

    #[test]
    fn a_fit_rounds_magnitudes_to_half_steps(seed: u64, chunks in 1..9usize) {
        at_each_level(seed, |random| {
            let values = uniform(random, 8 * chunks);
            let magnitudes: Vec<f32> = values.iter().map(|value| value.abs()).collect();
            let numbers: Vec<f32> = magnitudes.iter().map(|magnitude| (magnitude * 8.0).floor().min(5.0) + 0.5).collect();
            let (along, squares) = packed::fit(&values, 0.125, 5.0);
            assert_close(along, plain_dot(&numbers, &magnitudes), 1e-5);
            assert_close(squares, plain_dot(&numbers, &numbers), 1e-5);
        });
    }

    #[test]
    fn fast_scans_report_the_rows_within_the_cutoff(seed: u64, words in 1..80usize, start in 0..50usize, end in 50..=96usize, has_factors: bool) {
        at_each_level(seed, |random| {
            check_fast_scan::<16>(random, words, start..end, has_factors);
            check_fast_scan::<256>(random, words, start..end, has_factors);
        });
    }

    #[test]
    fn hadamard_matches_its_matrix(seed: u64, log_len in 3..9u32) {
        at_each_level(seed, |random| {
            let values = uniform(random, 1 << log_len);
            let (mut transformed, mut mixed, half) = (values.clone(), values.clone(), values.len() / 2);
            hadamard::transform(&mut transformed);
            hadamard::butterfly(&mut mixed);
            for row in 0..values.len() {
                let signs: Vec<i8> = (0..values.len()).map(|column| 1 - 2 * ((row & column).count_ones() % 2) as i8).collect();
                assert_close(transformed[row], plain_dot(&values, &signs) / (values.len() as f64).sqrt(), 1e-5);
                let sum = values[row % half] + f32::from(signs[half]) * values[row % half + half];
                assert_close(mixed[row], f64::from(sum) / 2f64.sqrt(), 1e-6);
            }
        });
    }

    #[test]
    fn codebook_kernels(seed: u64, words in 1..6usize) {
        at_each_level(seed, |random| {
            let len = 4 * words;
            let (vector, mut costs) = (uniform(random, len), [0.0; 256]);
            let tables: Vec<[f32; 256]> = (0..len).map(|_| std::array::from_fn(|_| random.random())).collect();
            let least = codebook::costs((&vector, -2.0), &tables, (&tables[0], 3.0), &mut costs);
            for (at, &cost) in costs.iter().enumerate() {
                let centroid: Vec<f32> = tables.iter().map(|table| table[at]).collect();
                assert_close(cost, 3.0 * f64::from(centroid[0]) - 2.0 * plain_dot(&vector, &centroid), 1e-5);
                assert!(cost >= least);
            }
            assert_eq!(costs[usize::from(codebook::find(&costs, least))], least);
            let code: Vec<u8> = (0..len).map(|_| random.random()).collect();
            let looked_up = tables.iter().zip(&code).map(|(table, &byte)| f64::from(table[usize::from(byte)]));
            assert_close(codebook::sum(&tables, &code), looked_up.sum(), 1e-6);
        });
    }

    #[test]
    fn gaps_unpack_to_their_terms(seed: u64, groups in 0..9usize, bits in 0..26u32) {
        at_each_level(seed, |random| {
            let mut term = random.random::<u32>() >> (random.random_range(1..32));
            let terms: Vec<[u32; 8]> = (0..groups).map(|_| std::array::from_fn(|_| { term += random.random_range(0..1 << bits); term })).collect();
            let (mut bytes, mut unpacked) = (Vec::new(), vec![[0; 8]; groups]);
            sparse::pack(&terms, &mut bytes);
            bytes.extend([0xff; sparse::OVERREAD]);
            sparse::unpack(&bytes, &mut unpacked);
            assert_eq!(unpacked, terms);
        });
    }

    #[test]
    fn sparse_products(seed: u64, blocks in 1..6usize) {
        at_each_level(seed, |random| {
            let mut terms: Vec<u16> = rand::seq::index::sample(random, 256, 16 * blocks).into_iter().map(|term| term as u16).collect();
            terms.sort_unstable();
            let (values, mut table): (Vec<u8>, _) = (terms.iter().map(|_| random.random_range(0..16)).collect(), uniform(random, 256));
            table.iter_mut().for_each(|weight| *weight = if random.random_range(0..4) == 0 { *weight } else { 0.0 });
            let weights: Vec<f32> = terms.iter().map(|&term| table[usize::from(term)]).collect();
            let (wanted, halves) = (plain_dot(&weights, &values), values.iter().map(|&value| f16::from(value).to_bits()).collect::<Vec<_>>());
            let stored: [(sparse::Value, Vec<u8>); 6] = [
                (sparse::Value::F32, values.iter().flat_map(|&value| f32::from(value).to_le_bytes()).collect()),
                (sparse::Value::F16, bytemuck::cast_slice(&halves).to_vec()),
                (sparse::Value::Bf16, values.iter().flat_map(|&value| bf16::from(value).to_le_bytes()).collect()),
                (sparse::Value::I16, values.iter().flat_map(|&value| i16::from(value).to_le_bytes()).collect()),
                (sparse::Value::I8, values.clone()),
                (sparse::Value::U4, values.chunks(2).map(|pair| pair[0] | pair[1] << 4).collect()),
            ];
            for (value, bytes) in stored {
                let shifted = wanted + 2.0 * f64::from(weights.iter().sum::<f32>());
                assert_close(sparse::dot(&table, terms.as_chunks().0, (value, 2.0), &bytes), shifted, 1e-4);
                let mut widened = Vec::new();
                sparse::widen((value, 2.0), &bytes, &mut widened);
                assert!(widened.into_iter().eq(values.iter().map(|&value| f32::from(value + 2))));
            }
            let blocks: Vec<sparse::Block> = terms.as_chunks().0.iter().zip(halves.as_chunks().0).map(|(&terms, &values)| [terms, values]).collect();
            let (query_terms, query): (Vec<u32>, Vec<f32>) = (0..).zip(table.iter().copied()).filter(|entry| entry.1 != 0.0).unzip();
            assert_close(sparse::blocked_dot(&table, &blocks), wanted, 1e-4);
            assert_close(sparse::jump_dot(&query_terms, &query, &blocks), wanted, 1e-4);
        });
    }

    #[test]
    fn keys_sort_as_costs_do(a: f32, b: f32) {
        assert_eq!(key_of(a).cmp(&key_of(b)), a.total_cmp(&b));
        assert_eq!(cost_of(key_of(a)).to_bits(), a.to_bits());
    }
}

#[test]
fn eigenvectors_rebuild_their_matrix() {
    let random = &mut Random::seed_from_u64(0);
    let basis = Matrix { values: uniform(random, 20 * 20), columns: 20 }.orthonormal();
    let stretched =
        Matrix::from_fn(20, 20, |row, column| basis.values[row * 20 + column] * (20 - row) as f32);
    let (values, vectors) = basis.transposed_times(&stretched).eigen().unwrap();
    let aligned = basis.times(&vectors);
    for (at, value) in values.into_iter().enumerate() {
        assert_close(value, (20 - at) as f64, 1e-4);
        assert_close(aligned.values[at * 21].abs(), 1.0, 1e-4);
    }
}
