//! Kernels on one vector at a time.

use super::*;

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

proptest! {
    #![proptest_config(config())]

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
    fn keys_sort_as_costs_do(a: f32, b: f32) {
        assert_eq!(key_of(a).cmp(&key_of(b)), a.total_cmp(&b));
        assert_eq!(cost_of(key_of(a)).to_bits(), a.to_bits());
    }

    #[test]
    fn eight_dots_are_exact(seed: u64, len in 0..70usize) {
        at_each_level(seed, |random| {
            let query: Vec<i16> = (0..len).map(|_| random.random()).collect();
            let rows: [Vec<i8>; 8] = std::array::from_fn(|_| (0..len + 3).map(|_| random.random()).collect());
            let dots = integers::eight_dots(&query, &rows.each_ref().map(Vec::as_slice));
            assert_eq!(dots.map(f64::from), rows.each_ref().map(|row| plain_dot(&query, row)));
        });
    }

    #[test]
    fn distances_from_sums(seed: u64, len in 0..70usize) {
        at_each_level(seed, |random| {
            let (point, [a, b]) = (uniform(random, len), [(); 2].map(|()| Vec::<i8>::from_iter((0..len + 3).map(|_| random.random()))));
            let rest = Vec::from_iter((0..len).map(|at| point[at] - 0.01 * f32::from(a[at]) - 1e-3 * f32::from(b[at])));
            assert_close(floats::squared_distance_from_sum(&point, (0.01, &a), (1e-3, &b)), plain_dot(&rest, &rest), 1e-5);
        });
    }

    #[test]
    fn the_largest_totals_are_found(seed: u64, len in 0..700usize, wanted in 1..40usize) {
        at_each_level(seed, |random| {
            let all: Vec<u8> = (0..len).map(|_| random.random::<u8>() >> random.random_range(0..8)).collect();
            let mut sorted = all.clone();
            sorted.sort_unstable_by(|a, b| b.cmp(a));
            let (least, mut found) = (totals::least_of_best(&all, wanted), Vec::new());
            assert_eq!(least, sorted.get(wanted - 1).copied().unwrap_or(0).max(1));
            totals::for_each_reaching(&all, least, |at| found.push(at));
            assert_eq!(found, Vec::from_iter((0..len).filter(|&at| all[at] >= least)));
        });
    }
}
