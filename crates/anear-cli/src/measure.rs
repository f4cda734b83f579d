//! `anear eval`, `anear tune` and `anear truth`.

use anear::{
    BuildOptions, Error, EvalOptions, Filter, Index, Kind, LoadOptions, Result, Rival, SearchOptions,
    WriteOptions,
};
use anear_io::{Records, Role, read_qrels, read_truth};

use crate::arguments::{Eval, Files, Rows, Truth, Tune};
use crate::{ProgressBar, output, reading, search};

pub(crate) fn eval(arguments: &Eval) -> Result<()> {
    if let Some(plot) = arguments
        .plot
        .as_ref()
        .filter(|plot| plot.extension().is_none_or(|kind| !kind.eq_ignore_ascii_case("svg")))
    {
        return Err(Error::Invalid("a plot's name must end in .svg".into()).in_file(plot));
    }
    let truth = arguments.truth.as_deref().map(read_truth).transpose()?;
    let filter = arguments.filter.as_deref().map(str::parse::<Filter>).transpose()?;
    let (index, info, queries) = search::open(&arguments.queries)?;
    let names = search::names(&queries)?;
    let qrels = arguments.qrels.as_deref().map(|path| read_qrels(path, &names, info.ids)).transpose()?;
    let load = |path: &std::path::PathBuf| {
        Ok((path.display().to_string(), anear::load(path, &LoadOptions::new().mmap(arguments.queries.mmap))?))
    };
    let others = arguments.beside.iter().map(load).collect::<Result<Vec<_>>>()?;
    let beside: Vec<_> = others
        .iter()
        .map(|(name, index)| Rival::Index(name, index))
        .chain(arguments.spec.iter().map(|spec| Rival::Spec(spec)))
        .collect();

    let (bar, name) = (ProgressBar::default(), arguments.queries.index.display().to_string());
    let watcher = bar.watcher();
    let search = SearchOptions::new().filter(filter.as_ref()).watcher(&watcher);
    let search = arguments.settings.iter().fold(search, |search, (name, value)| search.setting(name, *value));
    let options =
        EvalOptions::new().name(&*name).efforts(arguments.effort.as_deref()).beside(&beside).search(search);
    let options = options.truth(truth.as_deref()).qrels(qrels.as_deref());
    let report = queries.rows.with_input(|queries| index.evaluate(queries, arguments.queries.k, &options))?;
    drop(bar);
    let (printed, svg) = (output::measurements(&report, arguments.format), report.svg()?);
    arguments
        .plot
        .iter()
        .try_for_each(|plot| anear_io::write_atomically(plot, |out| out.write_all(svg.as_bytes())))
        .and(printed)
}

pub(crate) fn tune(Tune { changing, files, k }: &Tune) -> Result<()> {
    let index = anear::load(&changing.index, &LoadOptions::new())?;
    let (queries, bar) = (reading::read(files, Role::Queries, &index.info())?, ProgressBar::default());
    let watcher = bar.watcher();
    let report = queries.rows.with_input(|queries| {
        index.tune(queries, *k, &WriteOptions::new().threads(changing.threads).watcher(&watcher))
    })?;
    drop(bar);
    index.save_changes().and_then(|()| output::measurements(&report, changing.format))
}

pub(crate) fn truth(arguments: &Truth) -> Result<()> {
    let (output, files) = (&arguments.output, &arguments.files);
    anear_io::check_truth_path(output)?;
    reading::check_apart(output, files.all().chain([&arguments.rows]).chain(&arguments.ids))?;
    let bar = ProgressBar::default();
    let watcher = bar.watcher();
    let index = exact_index(arguments, BuildOptions::new().threads(arguments.threads).watcher(&watcher))?;
    let options = SearchOptions::new().exact(true).threads(arguments.threads).watcher(&watcher);
    let all = reading::read(files, Role::Queries, &index.info())?
        .rows
        .with_input(|queries| index.search_batch(queries, arguments.k, &options))?;
    anear_io::write_truth(output, &all.into_iter().map(|hits| hits.ids).collect::<Vec<_>>())
}

fn exact_index(Truth { rows, metric, ids, .. }: &Truth, options: BuildOptions) -> Result<Index> {
    if crate::convert::is_index(rows) {
        if metric.is_some() || ids.is_some() {
            return Err(Error::Invalid("an index has its own metric and ids".into()).in_file(rows));
        }
        return anear::load(rows, &LoadOptions::new().mmap(true));
    }
    let files = Files { paths: vec![rows.clone()], ..Files::default() };
    let Records { rows: all, ids, metric: own, .. } =
        reading::read_rows(&Rows { files, ids: ids.clone(), meta: None }, &Default::default())?;
    let spec = |kind| if kind == Some(Kind::Text) { "auto" } else { "flat/f32" };
    all.with_input(|all| {
        anear::build(all, &options.spec(spec(all.kind())).metric(own.unless(*metric)?).ids(ids.as_deref()))
    })
    .map_err(|error| error.in_file(rows))
}
