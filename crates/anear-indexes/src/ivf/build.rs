//! Clustering the rows, and indexing the centroids.

use std::sync::Arc;

use anear_vectors::disk::Arranged;
use anear_vectors::encode::Basis;
use anear_vectors::learn::kmeans::{self, Clustering, KMeans};
use anear_vectors::store::Sections;
use anear_vectors::{Chosen, Job, Metric, Result, Rows, Runs};

use super::spill::Spilled;
use super::{Ivf, IvfRecipe, spread};
use crate::route::{Route, TRIAL_ROWS, router, routing};
use crate::{Built, Cascade, Merged, Previous, Scope, Source};
use anear_kernels::matrix::Matrix;
use anear_vectors::learn::{cells, centre::Centre};
use anear_vectors::scan::sketch::Sketch;

/// By default there are this many lists for each square root of the rows.
const LISTS_PER_ROOT: f64 = 4.0;
/// k-means trains on about this many rows, but on 64 to 256 for each list.
const USUAL_SAMPLE: usize = 1 << 18;
/// Up to this many centroids are scanned by default.
const MOST_SCANNED: usize = 32_768;
/// Beyond this many, rows find their centroid through the router and not by products with all.
const MOST_COMPARED: usize = 16_384;
/// So many of them are searched for at a time.
const MOST_ROUTED: usize = 1 << 16;

pub(super) fn build(recipe: &IvfRecipe, source: &Source, job: &Job) -> Result<Built> {
    let kept = source.previous.and_then(|previous| keep(recipe, previous, source, job));
    let extended = source.merged.map(|merged| extend(recipe, merged, source, job)).transpose()?.flatten();
    // Codes that add to centroids are of no use beside new ones.
    let source = &Source {
        merged: source.merged.filter(|_| extended.is_some() || !source.encoding.residual),
        ..*source
    };
    let (groups, router) =
        kept.or(extended.map(Ok)).unwrap_or_else(|| cluster(recipe, source, &job.step("clustering")))?;
    let ends: Vec<u32> = groups
        .iter()
        .scan(0, |end, group| {
            *end += group.len() as u32;
            Some(*end)
        })
        .collect();
    let order = groups.concat();
    let stored = source.encode_on(Basis { clusters: Some(&ends), ..Basis::default() }, Some(&order), job)?;
    let lists = Runs::new(&ends);
    let spill = || {
        let centroids = k_means(groups.len(), source).centroids(source.rows, &groups, job)?;
        let nearest = self::router(
            &usual_route(source.rows, groups.len())?,
            &*centroids,
            &Source { metric: Metric::L2, ..*source },
            job,
        )?;
        Spilled::build((&stored, &lists, &order), (&*centroids, &nearest), source, job)
    };
    let spilled = recipe.spills.then(spill).transpose()?;
    let ivf = Ivf { stored: stored.for_scans(job)?, lists, router, spilled };
    Ok(Built { structure: Arc::new(ivf), order: Some(order) })
}

type Partition = (Vec<Vec<u32>>, Arc<Cascade>);

/// The clusters of an earlier `ivf`, unless the recipe asks for another number of them.
fn keep(recipe: &IvfRecipe, previous: Previous, source: &Source, job: &Job) -> Option<Result<Partition>> {
    let ivf = previous.structure::<Ivf>()?;
    let fits = recipe.lists.is_none_or(|lists| lists.min(source.rows.count()) == ivf.lists.count());
    fits.then(|| {
        let groups: Vec<Vec<u32>> = ivf.lists.iter().map(|run| previous.order[run].to_vec()).collect();
        let router =
            match recipe.route.as_ref().filter(|route| route.to_string() != ivf.router.spec().to_string()) {
                None => ivf.router.clone(),
                // The old router's copy of the centroids may be coarse.
                Some(route) => router_of_lists(
                    route,
                    &*k_means(groups.len(), source).centroids(source.rows, &groups, job)?,
                    &groups,
                    source,
                    job,
                )?,
            };
        Ok((groups, router))
    })
}

/// The clusters of a `merged` ivf with the new rows in them, if its codes add to their centroids and they still fit.
fn extend(recipe: &IvfRecipe, merged: Merged, source: &Source, job: &Job) -> Result<Option<Partition>> {
    let (rows, wanted) = (source.rows, list_count(recipe, source.rows.count()));
    let fits = |ivf: &&Ivf| {
        source.encoding.residual && wanted.max(ivf.lists.count()) < 2 * wanted.min(ivf.lists.count())
    };
    let Some(ivf) = merged.cascade.structure::<Ivf>().filter(fits) else { return Ok(None) };
    let (all, places): (Vec<u32>, _) = ((0..rows.count() as u32).collect(), merged.places(rows.count())?);
    let mut labels: Vec<u32> =
        places.iter().flatten().map(|&place| ivf.lists.find(place as usize) as u32).collect();
    let centroids = ivf.router.most_precise(None, job)?;
    let means =
        (0..centroids.count()).flat_map(|list| centroids.row(list).values.into_iter().take(rows.dimension()));
    let means = Matrix { values: means.collect(), columns: rows.dimension() };
    labels.extend(kmeans::by_scan(rows, Metric::L2, &job.step("clustering"))(&means, &all[labels.len()..])?);
    let groups = kmeans::grouped(&all, &labels, ivf.lists.count());
    if groups.iter().any(Vec::is_empty) {
        return Ok(None);
    }
    // A copy, since the router may share its memory with all the old rows.
    let copy = ivf
        .router
        .save()
        .iter()
        .fold(Sections::default(), |copy, (name, bytes)| copy.with_values(name, bytes));
    Ok(Some((groups, Cascade::load(&ivf.router.spec(), &copy, ivf.router.shape())?.into())))
}

fn list_count(recipe: &IvfRecipe, rows: usize) -> usize {
    recipe.lists.unwrap_or(usual_lists(rows)).min(rows)
}

/// How many lists `ivf` makes of so many `rows` by default.
pub fn usual_lists(rows: usize) -> usize {
    (LISTS_PER_ROOT * (rows as f64).sqrt()).min(rows as f64 / 64.0).ceil() as usize
}

fn usual_route(rows: &dyn Rows, lists: usize) -> Result<Route> {
    match lists {
        _ if rows.is_sparse() => "postings",
        ..=MOST_SCANNED => "flat",
        _ => "hnsw",
    }
    .parse()
}

fn cluster(recipe: &IvfRecipe, source: &Source, job: &Job) -> Result<Partition> {
    let (rows, lists) = (source.rows, list_count(recipe, source.rows.count()));
    let route = recipe.route.clone().map_or_else(|| usual_route(rows, lists), Ok)?;
    let k_means = k_means(lists, source);
    let assigning = Source {
        metric: if k_means.spherical && rows.is_sparse() { Metric::Ip } else { Metric::L2 },
        ..*source
    };
    let assign_among = |rows: &dyn Rows, centroids: &dyn Rows, members: &[u32]| {
        if lists <= MOST_COMPARED {
            return kmeans::by_scan(rows, assigning.metric, job)(centroids, members);
        }
        let router = router(&route, centroids, &Source { rows, ..assigning }, job)?;
        let mut labels = Vec::with_capacity(members.len());
        for members in members.chunks(MOST_ROUTED) {
            let found = router.search_batch(
                &Chosen { source: rows, rows: members },
                &routing(&router, 1),
                Scope::default(),
                job,
            )?;
            labels.extend(found.iter().map(|found| found.hits.first().map_or(0, |hit| hit.row())));
        }
        Ok(labels)
    };
    let Clustering { centroids, groups } = match source.whitening {
        Some(whitening) => {
            let whitened =
                Sketch::of(rows, &Centre::of(rows, Metric::L2, job), job)?.mapped(&whitening.of_rows, job)?;
            let assign = |centroids: &dyn Rows, members: &[u32]| {
                cells::nearest_centroids(centroids, &whitened, members, job)
            };
            let groups = KMeans { spherical: false, ..k_means }.cluster(&whitened, &assign, job)?.groups;
            Clustering { centroids: k_means.centroids(rows, &groups, job)?, groups }
        }
        None if Arranged::suits(rows, job) => k_means.cluster_in_one_pass(rows, &assign_among, job)?,
        None => k_means.cluster(rows, &|centroids, members| assign_among(rows, centroids, members), job)?,
    };
    router_of_lists(&route, &*centroids, &groups, source, job).map(|router| (groups, router))
}

fn router_of_lists(
    route: &Route,
    centroids: &dyn Rows,
    groups: &[Vec<u32>],
    source: &Source,
    job: &Job,
) -> Result<Arc<Cascade>> {
    let queries = source.whitening.map_or(source.rows, |whitening| &whitening.queries);
    if !spread::counts(queries.kind(), source.metric) {
        return router(route, centroids, &Source { rows: queries, ..*source }, job).map(Arc::new);
    }
    let mut lifted = Matrix::zeros(0, queries.dimension() + 1);
    for query in queries.sample(TRIAL_ROWS, &mut job.random("router")) {
        spread::push_query(&queries.row(query as usize).values, &mut lifted.values);
    }
    router(
        route,
        &spread::of_centroids(centroids, groups, source, job)?,
        &Source { rows: &lifted, ..*source },
        job,
    )
    .map(Arc::new)
}

/// By inner product the longest centroid would take every row, so dense rows go by distance. Sparse rows are all
/// far from every mean, and the shortest would take them, so they go by direction.
fn k_means(lists: usize, source: &Source) -> KMeans {
    let spherical =
        source.metric == Metric::Cosine || (source.rows.is_sparse() && source.metric == Metric::Ip);
    KMeans {
        sample_per_cluster: (USUAL_SAMPLE / lists).clamp(64, 256),
        least_share: 0.1,
        spherical,
        ..KMeans::new(lists)
    }
}
