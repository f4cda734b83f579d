//! Each command, as calls to the library.

use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anear::{BuildOptions, Error, Index, Input, LoadOptions, Result, SearchOptions};
use anear_io::{Collection, read_ids};

use crate::arguments::{Build, Building, Command, Eval, Info, Queries, Rebuild, Search};
use crate::{ProgressBar, output};

pub(crate) fn run(command: Command) -> Result<()> {
    match command {
        Command::Build(arguments) => build(&arguments),
        Command::Rebuild(arguments) => rebuild(&arguments),
        Command::Search(arguments) => search(&arguments),
        Command::Info(arguments) => info(&arguments),
        Command::Eval(arguments) => eval(&arguments),
    }
}

fn build(Build { vectors, metric, spec, building }: &Build) -> Result<()> {
    let build = |rows: Collection, options: BuildOptions| {
        anear::build(input(&rows, &mut Vec::new())?, &options.metric(*metric))
    };
    write_index(spec, building, vectors, anear_io::read, build)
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
        .sample_queries(samples.as_ref().map(|samples| self::input(samples, &mut texts)).transpose()?)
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

/// `texts` is room for the strings of a collection of text.
fn input<'a: 'b, 'b>(collection: &'a Collection, texts: &'b mut Vec<&'a str>) -> Result<Input<'b>> {
    Ok(match collection {
        Collection::Dense(table) => table.vectors()?.into(),
        Collection::Sparse(table) => table.vectors()?.into(),
        Collection::Text(all) => {
            texts.extend(all.iter().map(String::as_str));
            Input::Text(texts)
        }
    })
}

fn open(arguments: &Queries) -> Result<(Index, Collection)> {
    let queries = anear_io::read(&arguments.queries)?;
    Ok((anear::load(&arguments.index, &LoadOptions::new().mmap(arguments.mmap))?, queries))
}

fn search(arguments: &Search) -> Result<()> {
    let (index, queries) = open(&arguments.queries)?;
    let bar = ProgressBar::default();
    let watcher = bar.watcher();
    let options =
        SearchOptions::new().recall(arguments.recall).effort(arguments.effort).exact(arguments.exact);
    let options =
        arguments.settings.iter().fold(options, |options, (name, value)| options.setting(name, *value));
    let options = options.threads(arguments.threads).watcher(&watcher);
    let hits = index.search_batch(input(&queries, &mut Vec::new())?, arguments.queries.k, &options)?;
    drop(bar);
    print(|out| output::hits(out, &hits, arguments.format))
}

fn info(arguments: &Info) -> Result<()> {
    let info = anear::load(&arguments.index, &LoadOptions::new().mmap(true))?.info();
    print(|out| output::info(out, &info, arguments.format))
}

fn eval(arguments: &Eval) -> Result<()> {
    let truth = arguments.truth.as_deref().map(read_ids).transpose()?;
    let (index, queries) = open(&arguments.queries)?;
    let k = arguments.queries.k;
    let measurements =
        index.evaluate(input(&queries, &mut Vec::new())?, k, &arguments.effort, truth.as_deref())?;
    print(|out| output::measurements(out, &measurements, k, arguments.format))
}

fn print(write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    write(&mut out).and_then(|()| out.flush()).map_err(Error::io("standard output".as_ref()))
}
