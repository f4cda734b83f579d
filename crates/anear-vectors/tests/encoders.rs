//! Every encoder under every metric, against plain arithmetic.

use anear_vectors::encode::Encoded;
use anear_vectors::{Hit, Job, Metric, Random, Rows, Top, Vector, Vectors, scan};
use proptest::prelude::{ProptestConfig, proptest};
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rand::{RngExt, SeedableRng};

/// Stages, and the most that decoding may be off, as a share of the rows' spread.
const STAGES: &[(&[&str], f64)] = &[
    (&["f32"], 0.0),
    (&["f16"], 1e-3),
    (&["bf16"], 5e-3),
    (&["fixed(16)"], 1e-4),
    (&["fixed(8)"], 3e-2),
    (&["i8"], 1e-2),
    (&["bytes"], 1e-2),
    (&["binary", "residual/f16"], 2e-3),
    (&["pq(7,bits=4,loss=anisotropic)", "residual/f16"], 1e-3),
    (&["pq(7)"], 1e-3),
    (&["pq(7,bits=4)", "residual/f16"], 1e-3),
    (&["i4", "residual/rabitq(4)", "residual/i8"], 5e-4),
    (&["rabitq(1)", "residual/f16"], 1e-3),
    (&["i8", "residual/i8"], 1e-4),
    (&["f16", "residual/i8", "residual/f32"], 1e-6),
];

fn values(random: &mut Random, len: usize, scale: f32, offset: f32) -> Vec<f32> {
    (0..len).map(|_| scale * (offset + random.random_range(-1.0..1.0))).collect()
}

fn encode(stages: &[&str], rows: &dyn Rows, metric: Metric) -> Encoded {
    let next = |previous: Option<Encoded>, stage: &&str| {
        Some(
            Encoded::build(&stage.parse().unwrap(), rows, metric, previous.as_ref(), &Job::default())
                .unwrap(),
        )
    };
    stages.iter().fold(None, next).unwrap()
}

fn read(rows: &dyn Rows, row: usize) -> Vec<f32> {
    rows.block(row..row + 1).values
}

fn plain_cost(metric: Metric, a: &[f32], b: &[f32]) -> f64 {
    let pairs = a.iter().zip(b).map(|(&a, &b)| (f64::from(a), f64::from(b)));
    pairs.map(|(a, b)| if metric == Metric::L2 { (a - b).powi(2) } else { -a * b }).sum()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn codes_decode_near_their_rows_and_score_as_decoded(
        seed: u64,
        (stages, error) in select(STAGES),
        metric in select(&Metric::ALL[..3]),
        dimension in 1..100usize,
        scale in select(&[1e-7f32, 1.0, 1e5][..]),
    ) {
        let (random, job) = (&mut Random::seed_from_u64(seed), Job::default());
        let values = values(random, 40 * dimension, scale, 0.5);
        let rows = Vectors::new(&values, dimension)?.checked(metric, "row", &job)?;
        let (encoded, query, zero) = (encode(stages, &rows, metric), read(&rows, 0), vec![0.0; dimension]);
        let size = (0..40).map(|row| plain_cost(Metric::L2, &read(&rows, row), &zero)).fold(0.0, f64::max);
        let mut scorer = encoded.scorer();
        scorer.prepare(Vector::dense(&query));
        for row in 0..40 {
            let decoded = read(&encoded, row);
            assert!(plain_cost(Metric::L2, &decoded, &read(&rows, row)) <= error * error * size);
            assert!((f64::from(scorer.cost(row)) - plain_cost(metric, &query, &decoded)).abs() <= 2e-4 * size);
        }
    }

    #[test]
    fn grid_estimates_are_as_good_as_their_bits_allow(
        seed: u64,
        (stage, error) in select(&[("rabitq(1)", 0.76), ("rabitq(2)", 0.37), ("rabitq(3)", 0.2), ("rabitq(4)", 0.11), ("rabitq(6)", 0.035), ("rabitq(7)", 0.018), ("rabitq(8)", 0.01), ("i4", 0.09)][..]),
        metric in select(&Metric::ALL[..3]),
        dimension in 50..400usize,
    ) {
        // The error of a product of two vectors of length 1, times the root of the dimension.
        let (random, job) = (&mut Random::seed_from_u64(seed), Job::default());
        let values = values(random, 201 * dimension, (3.0 / dimension as f32).sqrt(), 0.0);
        let rows = Vectors::new(&values, dimension)?.checked(metric, "row", &job)?;
        let (encoded, query) = (encode(&[stage], &rows, metric), read(&rows, 200));
        let mut scorer = encoded.scorer();
        scorer.prepare(Vector::dense(&query));
        let errors = (0..200).map(|row| f64::from(scorer.cost(row)) - plain_cost(metric, &query, &read(&rows, row)));
        let weight = if metric == Metric::L2 { 2.0 } else { 1.0 };
        let found = (errors.map(|error| error * error).sum::<f64>() / 200.0 * dimension as f64).sqrt() / weight;
        assert!(found < 1.3 * error, "{found}");
    }

    #[test]
    fn a_batch_scan_gives_the_best_that_the_scorer_knows(
        seed: u64,
        (stages, _) in select(STAGES),
        metric in select(&Metric::ALL[..3]),
        dimension in 1..70usize,
        offset in select(&[0.0f32, 3.0, 1e3][..]),
        keep in 1..30usize,
    ) {
        let (random, job) = (&mut Random::seed_from_u64(seed), Job::default());
        let (rows, queries) = (values(random, 1500 * dimension, 1.0, offset), values(random, 23 * dimension, 1.0, offset));
        let encoded = encode(stages, &Vectors::new(&rows, dimension)?.checked(metric, "row", &job)?, metric);
        let queries = Vectors::new(&queries, dimension)?.checked(metric, "query", &job)?;
        let mut scorer = encoded.scorer();
        for (query, found) in scan::nearest(&encoded, &queries, scan::Wanted::best(keep), &job)?.into_iter().enumerate() {
            scorer.prepare(queries.row(query).view());
            let mut all: Vec<Hit> = (0..1500).map(|row| Hit::new(row, scorer.cost(row as usize))).collect();
            all.sort();
            assert_eq!(found, all[..keep]);
        }
    }

    #[test]
    fn a_top_keeps_the_least_costs_and_then_the_least_rows(seed: u64, keep in 1..90usize, count in 0..900u32, spread in 1..120i8, falls: bool) {
        let (mut random, mut top) = (Random::seed_from_u64(seed), Top::new(keep));
        let mut all: Vec<(i8, u32)> = (0..count).rev().map(|row| (random.random_range(-spread..spread), row)).collect();
        all.sort_by_key(|&(cost, _)| if falls { -cost } else { 0 });
        all.iter().for_each(|&(cost, row)| top.offer(row, cost.into()));
        all.sort();
        all.truncate(keep);
        assert_eq!(top.sorted().iter().map(|hit| (hit.cost() as i8, hit.row())).collect::<Vec<_>>(), all);
    }
}
