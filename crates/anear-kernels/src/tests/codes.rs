//! Kernels over bits and short codes.

use super::*;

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
    #![proptest_config(config())]

    #[test]
    fn sign_estimates_come_out_in_order(seed: u64, steps in 1..=signs::MAX_WIDTH / 16) {
        at_each_level(seed, |random| {
            let width = steps * 16;
            let (query, origin) = (uniform(random, width), uniform(random, width));
            let (offsets, mut stored) = ([(); 32].map(|()| f16::from_f32(random.random_range(0.0..65_000.0))), bytemuck::Zeroable::zeroed());
            let weights: [f32; 32] = std::array::from_fn(|slot| {
                let given = random.random_range(0.0..1f32).powi(if slot < 16 { 1 } else { 3 }).max(1e-9);
                let weight = signs::Weights::set(&mut stored, slot, given);
                assert!((weight / given - 1.0).abs() <= 1.0 / 16.0);
                weight
            });
            let factors = Factors { base: -3.0, offset_step: 1e-4, weight_step: 0.65, offsets: &offsets, weights: &stored };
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
                wanted.push(-3.0 + 1e-4 * f32::from(offsets[slot]) - 0.65 * weights[slot] * products.with_probe);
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
}
