//! Each command, as calls to the library.

use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anear::{BuildOptions, Error, Index, Input, LoadOptions, Result};
use anear_io::{Records, Role};
use clap::CommandFactory;
use clap_complete::Generator;

use crate::arguments::{Build, Building, Command, Files, Info, PerField, Rebuild};
use crate::output::{self, print};
use crate::{ProgressBar, changes, convert, measure, reading, search};

pub(crate) fn run(command: Command) -> Result<()> {
    match command {
        Command::Build(arguments) => build(&arguments),
        Command::Rebuild(arguments) => rebuild(&arguments),
        Command::Search(arguments) => search::search(&arguments),
        Command::Add(arguments) => changes::add(&arguments, false),
        Command::Upsert(arguments) => changes::add(&arguments, true),
        Command::Delete(arguments) => changes::delete(&arguments),
        Command::Get(arguments) => changes::get(&arguments),
        Command::Compact(arguments) => changes::compact(&arguments),
        Command::Verify(arguments) => verify(&arguments),
        Command::Info(arguments) => info(&arguments),
        Command::Eval(arguments) => measure::eval(&arguments),
        Command::Tune(arguments) => measure::tune(&arguments),
        Command::Truth(arguments) => measure::truth(&arguments),
        Command::Convert(arguments) => convert::convert(&arguments),
        Command::Completions { shell } => print(|out| shell.try_generate(&built(), out)),
    }
}

fn built() -> clap::Command {
    let mut command = Command::command();
    command.build();
    command
}

fn build(Build { rows, metric, spec, building }: &Build) -> Result<()> {
    let build = |Records { rows, ids, meta, metric: own }, options: BuildOptions| {
        let own = own.unless(metric.iter().find(|(field, _)| field.is_none()).map(|(_, metric)| *metric))?;
        let options = metric.iter().fold(options.metric(own), |options, (field, metric)| match field {
            Some(field) => options.field_metric(field, *metric),
            None => options.metric(*metric),
        });
        rows.with_input(|rows| anear::build(rows, &options.ids(ids.as_deref()).meta(&meta)))
    };
    let read = |options: &BuildOptions| {
        let mut unbuilt = anear::Info::default();
        unbuilt.working_memory = options.memory_to_work_in();
        reading::read_rows(rows, &unbuilt)
    };
    write_index(spec, building, rows.files.only(), read, build)
}

fn rebuild(Rebuild { index, spec, building }: &Rebuild) -> Result<()> {
    write_index(
        spec,
        building,
        Some(index),
        |_| anear::load(index, &LoadOptions::new()),
        |index, options| index.rebuild(&options),
    )
}

/// Checks all that it can, and only then reads the `input`, makes an index of it and saves that.
fn write_index<T>(
    specs: &[PerField<String>],
    arguments: &Building,
    input: Option<&Path>,
    read: impl FnOnce(&BuildOptions) -> Result<T>,
    make: impl FnOnce(T, BuildOptions) -> Result<Index>,
) -> Result<()> {
    let options = specs.iter().fold(BuildOptions::new(), |options, (field, spec)| match field {
        Some(field) => options.field_spec(field, spec),
        None => options.spec(spec.as_str()),
    });
    let options = options
        .memory(arguments.memory)
        .working_memory(arguments.working_memory)
        .seed(arguments.seed)
        .threads(arguments.threads);
    options.check()?;
    Index::check_destination(&arguments.output)?;
    let sample_files = &arguments.sample_queries[..];
    let (rows, samples) = (
        read(&options)?,
        (!sample_files.is_empty())
            .then(|| reading::read(&Files::of(sample_files), Role::SampleQueries, &Default::default()))
            .transpose()?,
    );
    let (start, bar) = (Instant::now(), ProgressBar::default());
    let watcher = bar.watcher();
    let make = |samples: Option<Input>| make(rows, options.sample_queries(samples).watcher(&watcher));
    let blame = |error: Error| match sample_files {
        [(None, samples)] if error.to_string().contains("sample query") => error.in_file(samples),
        _ => input.into_iter().fold(error, Error::in_file),
    };
    let index = match samples {
        Some(samples) => samples.rows.with_input(|samples| make(Some(samples))),
        None => make(None),
    }
    .map_err(blame)?;
    drop(bar);
    index.save(&arguments.output)?;
    let (info, seconds) = (index.info(), start.elapsed().as_secs_f32());
    for (name, field) in output::fields(&info) {
        let _ = writeln!(
            std::io::stderr(),
            "{}{} rows as {} in {seconds:.1} s{}",
            name.map(|name| format!("{name:?}: ")).unwrap_or_default(),
            info.rows,
            field.spec,
            field.recall.map(|recall| format!(", with recall@10 of {recall:.3}")).unwrap_or_default()
        );
    }
    Ok(())
}

fn info(arguments: &Info) -> Result<()> {
    let info = anear::load(&arguments.index, &LoadOptions::new().mmap(true))?.info();
    print(|out| output::info(out, &info, arguments.format))
}

fn verify(arguments: &Info) -> Result<()> {
    let index = anear::load(&arguments.index, &LoadOptions::new().mmap(true))?;
    index.verify(Some(&ProgressBar::default().watcher()))?;
    output::report(&[("whole", true.into()), ("rows", index.len().into())], arguments.format)
}
