//! `anear search`.

use anear::{
    Allow, Error, Filter, Fuse, Index, Info, Input, LoadOptions, Near, QueryTree, Result, SearchOptions,
};
use anear_io::{Records, Role, read_ids};

use crate::arguments::{Files, Queries, Search, Stages};
use crate::{ProgressBar, output, reading};

pub(crate) fn open(arguments: &Queries) -> Result<(Index, Info, Records)> {
    let index = anear::load(&arguments.index, &LoadOptions::new().mmap(arguments.mmap))?;
    let info = index.info();
    reading::read(&arguments.files, Role::Queries, &info).map(|queries| (index, info, queries))
}

/// The queries' own ids, or else their numbers.
pub(crate) fn names(queries: &Records) -> Result<Vec<anear::Id>> {
    queries.ids.clone().map_or_else(|| Ok((0..queries.rows.count()? as u64).map(Into::into).collect()), Ok)
}

pub(crate) fn search(arguments: &Search) -> Result<()> {
    let (k, stages) = (arguments.queries.k, &arguments.stages);
    if k == anear::ALL && arguments.min_score.is_none() {
        return Err(Error::Invalid("-k all needs --min-score".into()));
    }
    let filter = arguments.filter.as_deref().map(str::parse::<Filter>).transpose()?;
    let (rerank, mut files) =
        (stages.rerank.clone().map(|(field, path)| (Some(field), path)), arguments.queries.files.clone());
    let is_reranks = |field: &Option<String>| {
        rerank.as_ref().is_some_and(|rerank| rerank.0 == *field)
            && arguments.queries.files.fields.iter().all(|(searched, _)| Some(searched) != field.as_ref())
    };
    let doclens = files.doclens.extract_if(.., |(field, _)| is_reranks(field)).collect();
    let column = files.column.extract_if(.., |(field, _)| is_reranks(field)).collect();
    let (index, info, queries) = open(&Queries { files, ..arguments.queries.clone() })?;
    let rerank = rerank
        .map(|file| reading::read(&Files { doclens, column, ..Files::of(&[file]) }, Role::Queries, &info))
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
    output::hits(&names(&queries)?, &hits, !info.meta.is_empty(), arguments.format)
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
