//! Each command, as calls to the library.

use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anear::{Allow, BuildOptions, Error, Filter, Index, LoadOptions, Result, SearchOptions};
use anear_io::{Records, read_ids, read_truth};

use crate::arguments::{Build, Building, Command, Eval, Info, Queries, Rebuild, Search};
use crate::output::{self, print};
use crate::{ProgressBar, changes};

pub(crate) fn run(command: Command) -> Result<()> {
    match command {
        Command::Build(arguments) => build(&arguments),
        Command::Rebuild(arguments) => rebuild(&arguments),
        Command::Search(arguments) => search(&arguments),
        Command::Add(arguments) => changes::add(&arguments, false),
        Command::Upsert(arguments) => changes::add(&arguments, true),
        Command::Delete(arguments) => changes::delete(&arguments),
        Command::Get(arguments) => changes::get(&arguments),
        Command::Compact(arguments) => changes::compact(&arguments),
        Command::Verify(arguments) => verify(&arguments),
        Command::Info(arguments) => info(&arguments),
        Command::Eval(arguments) => eval(&arguments),
    }
}

fn build(Build { rows, metric, spec, building }: &Build) -> Result<()> {
    let build = |Records { rows, ids, meta }, options: BuildOptions| {
        anear::build(rows.input(&mut Vec::new())?, &options.metric(*metric).ids(ids.as_deref()).meta(&meta))
    };
    write_index(spec, building, &rows.vectors, |_| changes::read_rows(rows, &Default::default()), build)
}

fn rebuild(Rebuild { index, spec, building }: &Rebuild) -> Result<()> {
    let load = |path: &Path| anear::load(path, &LoadOptions::new());
    write_index(spec, building, index, load, |index, options| index.rebuild(&options))
}

/// Checks all that it can, and only then reads the `input`, makes an index of it and saves that.
fn write_index<T>(
    spec: &str,
    arguments: &Building,
    input: &Path,
    read: impl FnOnce(&Path) -> Result<T>,
    make: impl FnOnce(T, BuildOptions) -> Result<Index>,
) -> Result<()> {
    let options = BuildOptions::new().spec(spec).seed(arguments.seed).threads(arguments.threads);
    options.check()?;
    Index::check_destination(&arguments.output)?;
    let (rows, samples) =
        (read(input)?, arguments.sample_queries.as_deref().map(anear_io::read).transpose()?);
    let (start, bar) = (Instant::now(), ProgressBar::default());
    let watcher = bar.watcher();
    let mut texts = Vec::new();
    let options = options
        .sample_queries(samples.as_ref().map(|samples| samples.rows.input(&mut texts)).transpose()?)
        .watcher(&watcher);
    let blame = |error: Error| match &arguments.sample_queries {
        Some(samples) if error.to_string().starts_with("sample") => error.in_file(samples),
        _ => error.in_file(input),
    };
    let index = make(rows, options).map_err(blame)?;
    drop(bar);
    index.save(&arguments.output)?;
    let (info, seconds) = (index.info(), start.elapsed().as_secs_f32());
    let _ = writeln!(
        std::io::stderr(),
        "{} rows as {} in {seconds:.1} s, with recall@10 of {:.3}",
        info.rows,
        info.spec,
        info.recall
    );
    Ok(())
}

fn open(arguments: &Queries) -> Result<(Index, Records)> {
    let index = anear::load(&arguments.index, &LoadOptions::new().mmap(arguments.mmap))?;
    changes::read(&arguments.queries, &index.info()).map(|queries| (index, queries))
}

fn search(arguments: &Search) -> Result<()> {
    if arguments.queries.k == anear::ALL && arguments.min_score.is_none() {
        return Err(Error::Invalid("-k all needs --min-score".into()));
    }
    let filter = arguments.filter.as_deref().map(str::parse::<Filter>).transpose()?;
    let (index, queries) = open(&arguments.queries)?;
    let allow =
        arguments.allow.as_deref().map(|path| read_ids(path, index.id_kind()).map(Allow::ids)).transpose()?;
    let bar = ProgressBar::default();
    let watcher = bar.watcher();
    let options =
        SearchOptions::new().recall(arguments.recall).effort(arguments.effort).exact(arguments.exact);
    let options =
        arguments.settings.iter().fold(options, |options, (name, value)| options.setting(name, *value));
    let options = options.filter(filter.as_ref()).allow(allow.as_ref()).min_score(arguments.min_score);
    let options = options.threads(arguments.threads).watcher(&watcher);
    let hits = index.search_batch(queries.rows.input(&mut Vec::new())?, arguments.queries.k, &options)?;
    drop(bar);
    let names = queries.ids.unwrap_or_else(|| (0..hits.len() as u64).map(Into::into).collect());
    output::hits(&names, &hits, !index.info().meta.is_empty(), arguments.format)
}

fn info(arguments: &Info) -> Result<()> {
    let info = anear::load(&arguments.index, &LoadOptions::new().mmap(true))?.info();
    print(|out| output::info(out, &info, arguments.format))
}

fn verify(arguments: &Info) -> Result<()> {
    let index = anear::load(&arguments.index, &LoadOptions::new().mmap(true))?;
    output::report(&[("whole", true.into()), ("rows", index.len().into())], arguments.format)
}

fn eval(arguments: &Eval) -> Result<()> {
    let truth = arguments.truth.as_deref().map(read_truth).transpose()?;
    let (index, queries) = open(&arguments.queries)?;
    let k = arguments.queries.k;
    let measurements =
        index.evaluate(queries.rows.input(&mut Vec::new())?, k, &arguments.effort, truth.as_deref())?;
    print(|out| output::measurements(out, &measurements, k, arguments.format))
}
