//! Gives libFuzzer's inputs to the parser that `ANEAR_PARSER` names. Any of them may be refused, but none may
//! panic, hang or take much memory. The seeds are in the working folder.
#![cfg_attr(feature = "link", no_main)]
#![cfg_attr(not(feature = "link"), allow(dead_code))]

mod forge;

use std::sync::{LazyLock, Once};

use anear::{BuildOptions, Collection, Filter, Index, LoadOptions, SearchOptions, WriteOptions};
use anear_io::ReadOptions;

use self::forge::Sections;

const QUERIES: usize = 3;

/// A saved index, and some of its rows.
struct Seed {
    sections: Sections,
    index: Index,
    rows: Collection,
}

static SEEDS: LazyLock<Vec<Seed>> = LazyLock::new(|| {
    let mut paths: Vec<_> =
        std::fs::read_dir("indexes").unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let seed = |path| {
        let index = anear::load(path, &LoadOptions::new()).unwrap();
        let rows = index.get(&index.ids()[..QUERIES]).unwrap().vectors;
        Seed { sections: Sections::of(&index.to_bytes().unwrap()), index, rows }
    };
    paths.iter().map(seed).collect()
});

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("ANEAR_PARSER").unwrap());

#[cfg(feature = "link")]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    run(input);
});

#[cfg(not(feature = "link"))]
fn main() {
    eprintln!("run scripts/fuzz");
}

fn run(input: &[u8]) -> Option<()> {
    // libFuzzer's own hook would abort at a panic of another library's reader, which anear catches.
    static HOOK: Once = Once::new();
    HOOK.call_once(|| drop(std::panic::take_hook()));
    match &**PARSER {
        "index" => index(input),
        "spec" => spec(input),
        "filter" => filter(str::from_utf8(input).ok()?),
        _ => file(input),
    }
}

fn searching() -> SearchOptions<'static> {
    SearchOptions::new().threads(1)
}

fn index(input: &[u8]) -> Option<()> {
    let [seed, use_of_it, edits @ ..] = input else { return None };
    let Seed { sections, rows, .. } = &SEEDS[usize::from(*seed) % SEEDS.len()];
    let index = Index::from_bytes(&sections.edited(edits)).ok()?;
    let (writing, filter) =
        (WriteOptions::new().threads(1), r#"{"n": {"$gt": 9}, "tags": {"$contains": "a"}}"#.parse().ok());
    index.info();
    rows.with_input(|rows| {
        _ = index.search_batch(rows, 10, &searching());
        match use_of_it % 8 {
            0 => _ = index.search_batch(rows, 100, &searching().exact(true)),
            1 => {
                _ = index
                    .search_batch(rows, 10, &searching().filter(filter.as_ref()))
                    .map(|hits| hits[0].meta())
            }
            2 => _ = index.search_batch(rows, 1, &searching().recall(0.9)),
            3 => _ = index.get(&index.ids()),
            4 => _ = index.add(rows, &writing).and_then(|_| index.to_bytes()),
            5 => _ = index.delete(None, filter.as_ref(), &writing),
            6 if *use_of_it == 6 => _ = index.compact(&writing),
            _ => _ = index.search_batch(rows, 50, &searching().effort(4.0)),
        }
        Ok(())
    })
    .ok()
}

/// A spec that builds must give a file that opens.
fn spec(input: &[u8]) -> Option<()> {
    let (seed, spec) = input.split_first()?;
    let options = BuildOptions::new().spec(str::from_utf8(spec).ok()?).threads(1);
    let rows = &SEEDS[usize::from(*seed) % SEEDS.len()].rows;
    let index = rows.with_input(|rows| anear::build(rows, &options)).ok()?;
    let index = Index::from_bytes(&index.to_bytes().unwrap()).unwrap();
    rows.with_input(|rows| index.search_batch(rows, 2, &searching().exact(true))).unwrap();
    Some(())
}

/// A filter and its negation must share the rows out between them.
fn filter(text: &str) -> Option<()> {
    let Seed { index, rows, .. } = &SEEDS[0];
    let count = |text: &str| {
        let filter = text.parse::<Filter>().ok()?;
        let hits =
            rows.with_input(|rows| index.search_batch(rows, index.len(), &searching().filter(&filter)));
        Some(hits.ok()?[0].ids.len())
    };
    assert_eq!(count(text)? + count(&format!(r#"{{"$not": {text}}}"#))?, index.len());
    Some(())
}

/// The input is an extension, a line feed and the contents.
fn file(input: &[u8]) -> Option<()> {
    let (extension, contents) = input.split_at(input.iter().position(|&byte| byte == b'\n')?);
    let is_known = anear_io::is_data_file(format!("a.{}", str::from_utf8(extension).ok()?).as_ref())
        || extension == b"txt";
    let extension = str::from_utf8(extension)
        .ok()
        .filter(|extension| is_known && extension.len() < 12 && !extension.contains('/'))?;
    let path = std::env::temp_dir().join(format!("anear-fuzz-{}.{extension}", std::process::id()));
    std::fs::write(&path, &contents[1..]).ok()?;
    let options = ReadOptions { threads: Some(1), ..ReadOptions::default() };
    _ = anear_io::read(&[&path, &path], &options).map(|records| records.rows.count());
    _ = (
        anear_io::read_meta(&path, 3, &options),
        anear_io::read_ids(&path, None),
        anear_io::read_truth(&path),
    );
    std::fs::remove_file(path).ok()
}
