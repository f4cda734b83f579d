//! No damage to a file may give a panic or a silently different index.

use std::ops::Range;

use anear::{
    BuildOptions, Error, Filter, Id, Index, Input, Meta, Metric, MultiVectors, SearchOptions, SparseVectors,
    Vectors, WriteOptions,
};
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

const DIMENSION: usize = 6;
const ROOTS: [usize; 2] = [64, 4096];

fn saved(spec: &str, metric: Metric, rows: usize) -> (Vec<f32>, Vec<u8>) {
    let mut random = Random::seed_from_u64(0);
    let mut values: Vec<f32> = (0..rows * DIMENSION).map(|_| random.random()).collect();
    values.copy_within(..5 * DIMENSION, 5 * DIMENSION);
    let index = anear::build(
        Vectors::new(&values, DIMENSION).unwrap(),
        &BuildOptions::new().spec(spec).metric(metric),
    );
    (values, index.unwrap().to_bytes().unwrap())
}

#[test]
fn a_flipped_byte_gives_an_error_or_the_same_index() {
    let (_, whole) = saved("fused(32)/i8 > residual/i8", Metric::Cosine, 20);
    let mut refused = 0;
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 1 << (at % 8);
        match Index::from_bytes(&damaged) {
            Ok(index) => assert_eq!(index.to_bytes().unwrap(), whole, "byte {at}"),
            Err(Error::Format(_)) => refused += 1,
            Err(other) => panic!("byte {at} gave {other}"),
        }
    }
    assert!(refused > whole.len() / 2);
}

#[test]
fn a_cut_file_is_refused() {
    let (_, whole) = saved("flat/f16", Metric::L2, 20);
    assert!((0..whole.len()).all(|len| matches!(Index::from_bytes(&whole[..len]), Err(Error::Format(_)))));
}

#[test]
fn either_root_alone_opens_the_file() {
    let (_, whole) = saved("flat/f16", Metric::L2, 20);
    for root in ROOTS {
        let mut damaged = whole.clone();
        damaged[root..root + 40].fill(0);
        assert_eq!(Index::from_bytes(&damaged).unwrap().to_bytes().unwrap(), whole);
    }
}

/// Damages one section and makes every checksum valid again, by the layout that the manual gives.
fn forged(whole: &[u8], random: &mut Random) -> Vec<u8> {
    let table_offset = bytemuck::pod_read_unaligned::<u64>(&whole[ROOTS[0] + 8..][..8]) as usize;
    let (mut file, mut table) =
        (whole[..table_offset].to_vec(), serde_json::from_slice::<Value>(&whole[table_offset..]).unwrap());
    let mut entries: Vec<_> =
        table.as_object_mut().unwrap().iter_mut().filter(|(_, entry)| entry["bytes"] != 0).collect();
    let (name, entry) = entries.swap_remove(random.random_range(0..entries.len()));
    let [offset, len] = ["offset", "bytes"].map(|key| entry[key].as_u64().unwrap() as usize);
    let section = &mut file[offset..offset + len];
    for _ in 0..random.random_range(1..2 + len / 8) {
        let byte = &mut section[random.random_range(0..len)];
        *byte = match name.rsplit('/').next().unwrap() {
            "manifest" if byte.is_ascii_digit() => random.random_range(b'0'..=b'9'),
            "manifest" => *byte,
            _ => [0, 0x7f, 0xff, random.random()][random.random_range(0..4)],
        };
    }
    if !entry["checksums"].is_null() {
        entry["checksums"] = [crc32fast::hash(section)].into();
    } else {
        let checksums: Vec<u32> = section.chunks(4096).map(crc32fast::hash).collect();
        let (name, checksums) = (name.replace("/pages", "/checksums"), bytemuck::cast_slice(&checksums));
        file[table[&name]["offset"].as_u64().unwrap() as usize..][..checksums.len()]
            .copy_from_slice(checksums);
        table[&name]["checksums"] = [crc32fast::hash(checksums)].into();
    }

    let table = serde_json::to_vec(&table).unwrap();
    let mut root = [1, table_offset as u64, table.len() as u64, 0].map(u64::to_le_bytes).concat();
    root.extend(crc32fast::hash(&table).to_le_bytes());
    root.extend(crc32fast::hash(&root).to_le_bytes());
    ROOTS.iter().for_each(|&at| file[at..at + root.len()].copy_from_slice(&root));
    [file, table].concat()
}

#[test]
fn nonsense_under_valid_checksums_never_panics() {
    let mut random = Random::seed_from_u64(1);
    for (spec, metric) in [
        ("fused(32)/i8 > residual/f16", Metric::Ip),
        ("fused(32)/f32", Metric::L2),
        ("flat/i8 > f32", Metric::Cosine),
        ("fused(32)/rabitq(2) > residual/pq(3) > i4", Metric::Ip),
        ("fused(32,links=packed,order=bisect)/i8", Metric::L2),
        ("hnsw(4,order=bisect,links=packed)/rabitq(7) > f16", Metric::L2),
        ("hnsw(4,links=fixed)/pq(3,bits=4)", Metric::Cosine),
        ("hnsw(4)/i8", Metric::Ip),
        ("ivf(9,route=hnsw)/residual/pq(3,bits=4) > residual/i8", Metric::L2),
        ("ivf(9)/residual/rabitq(3)", Metric::Cosine),
        ("ivf(9,spill=1)/opq/pq(5,loss=anisotropic)", Metric::Ip),
        ("ivf(9,spill=1)/residual/f16", Metric::L2),
        ("forest(2,levels=3)/bytes", Metric::Ip),
        ("lsh(2)/binary > pca(3)/i8", Metric::L2),
        ("nsg(4)/prefix(3)/binary", Metric::Cosine),
        ("nsg(4,links=disk)/i8 > disk/residual/i8", Metric::L2),
        ("nsg(4,links=disk)/i8 > f16 > disk/rabitq(3)", Metric::Ip),
    ] {
        let (values, whole) = saved(spec, metric, 600);
        forge_and_search(
            &whole,
            spec,
            Vectors::new(&values[..16 * DIMENSION], DIMENSION).unwrap().into(),
            &mut random,
        );
    }
}

#[test]
fn nonsense_in_sparse_and_text_files_never_panics() {
    let mut random = Random::seed_from_u64(2);
    let terms: Vec<u32> = (0..600 * 9).map(|_| random.random_range(0..50)).collect();
    let (offsets, values): (Vec<usize>, Vec<f32>) = (
        (0..=600).map(|row| 9 * row).collect(),
        terms.iter().map(|_| random.random_range(-0.2..1.0)).collect(),
    );
    let sparse = |rows: usize| {
        Input::from(SparseVectors::new(&offsets[..=rows], &terms[..9 * rows], &values[..9 * rows]).unwrap())
    };
    let texts: Vec<String> = terms.chunks(9).map(|terms| format!("{terms:?}")).collect();
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    for (spec, metric) in [
        ("postings/packed(8) > residual/blocked", Metric::Ip),
        ("postings(1,neighbours=2)/mass/i4 > f32", Metric::L2),
        ("hnsw(4)/blocked", Metric::Cosine),
        ("ivf(9)/packed", Metric::Ip),
        ("flat/i4 > disk/residual/packed", Metric::L2),
        ("postings/bm25", Metric::Ip),
    ] {
        let [rows, queries] = [600, 16]
            .map(|count| if spec.ends_with("bm25") { Input::Text(&texts[..count]) } else { sparse(count) });
        let whole =
            anear::build(rows, &BuildOptions::new().spec(spec).metric(metric)).unwrap().to_bytes().unwrap();
        forge_and_search(&whole, spec, queries, &mut random);
    }
}

#[test]
fn nonsense_among_tokens_never_panics() {
    let mut random = Random::seed_from_u64(4);
    let offsets: Vec<usize> = (0..=600).map(|row| row * 2 - row % 3).collect();
    let values: Vec<f32> = (0..1200 * 6).map(|_| random.random()).collect();
    let tokens = |rows: usize| {
        Input::from(
            MultiVectors::new(Vectors::new(&values[..6 * offsets[rows]], 6).unwrap(), &offsets[..=rows])
                .unwrap(),
        )
    };
    for (spec, metric) in [
        ("late/i8 > residual/i8", Metric::Cosine),
        ("late(route=hnsw)/residual/pq(3,bits=4,norms=true)", Metric::Ip),
        ("hnsw(4,ef_construction=9)/centroid/residual/f16", Metric::L2),
    ] {
        let options = BuildOptions::new().spec(spec).metric(metric).sample_queries(tokens(60));
        let whole = anear::build(&[("only", tokens(600))], &options).unwrap().to_bytes().unwrap();
        forge_and_search(&whole, spec, tokens(13), &mut random);
    }
}

#[test]
fn nonsense_in_a_changed_index_never_panics() {
    let mut random = Random::seed_from_u64(3);
    let values: Vec<f32> = (0..600 * 32).map(|_| random.random()).collect();
    let texts: Vec<String> = values.chunks(32).map(|values| format!("{:.1?}", &values[..5])).collect();
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    for spec in ["hnsw(4,order=bisect)/f32", "postings/bm25"] {
        let rows = |rows: Range<usize>| match spec {
            "postings/bm25" => Input::Text(&texts[rows]),
            _ => Vectors::new(&values[32 * rows.start..32 * rows.end], 32).unwrap().into(),
        };
        let index = anear::build(rows(0..0), &BuildOptions::new().spec(spec)).unwrap();
        for part in [0..450, 450..600] {
            let id = |row: usize| {
                if spec == "postings/bm25" {
                    Id::from(row.to_string())
                } else {
                    Id::from(row as u64 * 7 % 600)
                }
            };
            let (ids, mut meta): (Vec<Id>, _) = (part.clone().map(id).collect(), Meta::default());
            for row in part.clone().map(|row| row as u32) {
                let fields = [
                    ("year", (row % 9).into()),
                    ("tags", vec![row.to_string(), "all".into()].into()),
                    ("rare", 0.5.into()),
                ];
                meta.push(fields.into_iter().take(if row % 10 == 0 { 3 } else { 2 })).unwrap();
            }
            index.add(rows(part), &WriteOptions::new().ids(&ids[..]).meta(&meta)).unwrap();
        }
        index.delete(None, Some(&r#"{"year": 8}"#.parse().unwrap()), &WriteOptions::new()).unwrap();
        let filters = [r#"{"year": 3}"#, r#"{"tags": {"$contains": "all"}, "rare": {"$ne": 0.5}}"#]
            .map(|json| json.parse::<Filter>().unwrap());
        let (whole, mut answered) = (index.to_bytes().unwrap(), 0);
        for round in 0..500 {
            let Ok(index) = Index::from_bytes(&forged(&whole, &mut random)) else { continue };
            for filter in [None, Some(&filters[0]), Some(&filters[1])] {
                for hits in index
                    .search_batch(rows(0..5), 10, &SearchOptions::new().filter(filter))
                    .into_iter()
                    .flatten()
                {
                    assert_eq!(hits.meta().len(), hits.ids.len());
                    answered += usize::from(index.get(&hits.ids).is_ok());
                }
            }
            if round % 10 == 0 && index.delete(None, Some(&filters[0]), &WriteOptions::new()).is_ok() {
                assert!(index.len() <= 600);
            }
        }
        assert!(answered > 3000, "the forgeries of {spec} did not reach the search");
    }
}

fn forge_and_search(whole: &[u8], spec: &str, queries: Input, random: &mut Random) {
    let mut answered = 0;
    for round in 0..300 {
        let Ok(index) = Index::from_bytes(&forged(whole, random)) else { continue };
        assert!(index.info().bytes > 0);
        if round % 20 == 0
            && let Ok(rebuilt) = index.rebuild(&BuildOptions::new().spec(spec))
        {
            assert_eq!(rebuilt.len(), 600);
        }
        for options in [
            SearchOptions::new(),
            SearchOptions::new().effort(0.5),
            SearchOptions::new().exact(true),
            SearchOptions::new().setting("beam", 4.0),
        ] {
            if let Ok(all) = index.search_batch(queries, 10, &options) {
                assert!(all.iter().flat_map(|hits| &hits.ids).all(|id| index.contains(id.clone())));
                answered += 1;
            }
        }
    }
    assert!(answered > 300, "the forgeries of {spec} did not reach the search");
}
