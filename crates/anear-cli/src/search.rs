//! `anear search`.

use anear::{
    Allow, Error, Filter, Fuse, Index, Info, Input, LoadOptions, Near, QueryTree, Result, SearchOptions,
};
use anear_io::{Records, read_ids};

use crate::arguments::{Queries, Search, Stages};
use crate::{ProgressBar, output, reading};

pub(crate) fn open(arguments: &Queries) -> Result<(Index, Info, Records)> {
    let index = anear::load(&arguments.index, &LoadOptions::new().mmap(arguments.mmap))?;
    let info = index.info();
    reading::read(&arguments.files, &info).map(|queries| (index, info, queries))
}

pub(crate) fn search(arguments: &Search) -> Result<()> {
    let (k, stages) = (arguments.queries.k, &arguments.stages);
    if k == anear::ALL && arguments.min_score.is_none() {
        return Err(Error::Invalid("-k all needs --min-score".into()));
    }
    let filter = arguments.filter.as_deref().map(str::parse::<Filter>).transpose()?;
    let (index, info, queries) = open(&arguments.queries)?;
    let rerank = stages
        .rerank
        .as_ref()
        .map(|(field, path)| reading::read_each(&[(Some(field.clone()), path.clone())], &[], &info))
        .transpose()?;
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
    let hits = queries.rows.with_input(|queries| {
        let (nears, weights) = (nears(queries), weights(stages, queries)?);
        let tree = fused(stages, &nears, &weights);
        let Some(rerank) = &rerank else { return index.search_tree(tree, k, &options) };
        let tree = stages.top.filter(|_| nears.len() == 1).into_iter().fold(tree, QueryTree::top);
        rerank.rows.with_input(|by| {
            index.search_tree(self::nears(by).into_iter().fold(tree, QueryTree::rerank), k, &options)
        })
    })?;
    drop(bar);
    let names = queries.ids.unwrap_or_else(|| (0..hits.len() as u64).map(Into::into).collect());
    output::hits(&names, &hits, !info.meta.is_empty(), arguments.format)
}

fn nears(queries: Input) -> Vec<Near> {
    match queries {
        Input::Fields(fields) => fields.iter().map(|&(name, queries)| Near::each(name, queries)).collect(),
        _ => vec![Near::each(None, queries)],
    }
}

/// One for each field of the `queries`.
fn weights(stages: &Stages, queries: Input) -> Result<Vec<f64>> {
    let fields = if let Input::Fields(fields) = queries { fields } else { &[] };
    if fields.len() < 2
        && (stages.fusion.is_some()
            || !stages.weights.is_empty()
            || (stages.top.is_some() && stages.rerank.is_none()))
    {
        return Err(Error::Invalid(
            "--fusion and --weight need queries for several fields, and --top needs those or --rerank".into(),
        ));
    }
    if let Some((stray, _)) =
        stages.weights.iter().find(|(name, _)| fields.iter().all(|(field, _)| field != name))
    {
        return Err(Error::Invalid(format!("the field {stray:?} has a weight, but no queries")));
    }
    Ok(fields
        .iter()
        .map(|(field, _)| stages.weights.iter().rfind(|(name, _)| name == field).map_or(1.0, |given| given.1))
        .collect())
}

fn fused<'a>(stages: &Stages, nears: &[Near<'a>], weights: &'a [f64]) -> QueryTree<'a> {
    if let [only] = nears {
        return (*only).into();
    }
    let cut = nears.iter().map(|&near| stages.top.map_or(near.into(), |top| near.top(top)));
    Fuse::new(cut).method(stages.fusion.unwrap_or_default()).weights(weights).into()
}
