//! Products of many rows, and of tokens.

use super::*;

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

proptest! {
    #![proptest_config(config())]

    #[test]
    fn token_kernels(seed: u64, asked in 1..40usize, rows in 1..11usize, dimension in 1..70usize) {
        at_each_level(seed, |random| {
            check_token_costs(random, asked, rows, dimension);
            check_token_table(random, asked, 40 * rows);
        });
    }

    #[test]
    fn products_are_exact(seed: u64, chunks in 1..6usize, count in 4..150usize) {
        at_each_level(seed, |random| {
            let vectors: Vec<_> = (0..count).map(|_| longest_allowed(random, chunks * products::PADDING)).collect();
            let dot = |a: usize, b: usize| plain_dot(&vectors[a], &vectors[b]) as f32 / 4.0;
            let four = products::four_dots(&rounded(&vectors[0]), std::array::from_fn(|at| rounded(&vectors[at])).each_ref());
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
