//! Times an index's features through Rust, for `bench/sweep.py`. It prints a feature and its seconds on each line.
//!
//! `timed EFFORT INDEX QUERIES MORE_ROWS IDS [ROWS]`

use std::path::Path;
use std::time::Instant;

use anear::{BuildOptions, Error, Filter, Input, LoadOptions, Result, SearchOptions, WriteOptions};
use anear_io::{ReadOptions, read, read_ids};

/// Prints the least time of some `rounds` of `work`, for each of so many `calls`.
fn time<T>(
    feature: &str,
    (rounds, calls): (usize, usize),
    mut work: impl FnMut() -> Result<T>,
) -> Result<()> {
    let mut least = f64::INFINITY;
    for _ in 0..rounds {
        let start = Instant::now();
        std::hint::black_box(work()?);
        least = least.min(start.elapsed().as_secs_f64());
    }
    println!("{feature}\t{}", least / calls as f64);
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let usage = || Error::Invalid("usage: timed EFFORT INDEX QUERIES MORE_ROWS IDS [ROWS]".into());
    let [effort, path, queries, more, ids, rows @ ..] = &arguments[..] else { return Err(usage()) };
    let options = SearchOptions::new().effort(effort.parse::<f64>().map_err(|_| usage())?).threads(1);
    let rows_of = |path| read(&[path], &ReadOptions::default()).map(|records| records.rows);
    let (load, ids) = (|| anear::load(path, &LoadOptions::new()), read_ids(Path::new(ids), None)?);
    let (index, write) = (load()?, WriteOptions::new());

    time("load", (2, 1), load)?;
    rows_of(queries)?.with_input(|queries: Input| {
        let (each, passes) =
            (|| (0..queries.count()).filter_map(|row| queries.row(row)), (3, queries.count()));
        let search =
            |options: &SearchOptions| each().try_for_each(|query| index.search(query, 10, options).map(drop));
        time("search, k = 10", passes, || search(&options))?;
        time("batch, k = 10", passes, || index.search_batch(queries, 10, &options))?;
        for (feature, filter) in [("filter, 1%", r#"{"rare": true}"#), ("filter, 50%", r#"{"common": true}"#)]
        {
            let filter: Filter = filter.parse()?;
            time(feature, passes, || search(&options.clone().filter(&filter)))?;
        }
        Ok(())
    })?;
    time("get 100", (3, 1), || index.get(&ids))?;
    time("save", (1, 1), || index.save(format!("{path}.copy")))?;
    rows_of(more)?.with_input(|more| time("add 1,000", (1, 1), || index.add(more, &write)))?;
    time("delete 100", (1, 1), || index.delete(Some(&ids), None, &write))?;
    for rows in rows {
        time("compact", (1, 1), || index.compact(&write))?;
        let options = BuildOptions::new().metric(index.kind_and_metric(None)?.1);
        rows_of(rows)?.with_input(|rows| time("build", (2, 1), || anear::build(rows, &options)))?;
    }
    Ok(())
}
