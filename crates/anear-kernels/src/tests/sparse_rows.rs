//! Sparse kernels.

use super::*;

proptest! {
    #![proptest_config(config())]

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
}
