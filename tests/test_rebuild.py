import pickle

import numpy as np
import pytest

import anear
from oracle import assert_same, assert_scores_right, embeddings, recall, true_scores

ROWS, QUERIES = embeddings(5000), embeddings(200, seed=1)
ROWS[::50] = ROWS[0]
SCORES = true_scores(ROWS, QUERIES, "l2")


@pytest.mark.parametrize(
    ("first", "again", "settings"),
    [
        ("hnsw(8,ef_construction=40)", "hnsw(links=packed,order=bisect)", {"ef": 12}),
        ("hnsw(order=bisect,edges=products)", "hnsw(16,order=none,links=fixed)", {"ef": 12}),
        ("vamana(1.1,degree=12,ef_construction=30)", "vamana(links=packed,order=bisect)", {"ef": 12}),
        ("ivf(40,route=hnsw)", "ivf", {"nprobe": 1}),
        ("ivf(40,route=flat/f32)", "ivf(40,route=flat/f32)", {"nprobe": 1}),
    ],
)
def test_edges_and_clusters_are_kept(first, again, settings):
    index = anear.build(ROWS, metric="l2", spec=f"{first}/f32")
    saved = pickle.dumps(index)
    # Another seed would give other edges and clusters, and so other misses.
    rebuilt = index.rebuild(f"{again}/pq > f32", seed=1).rebuild(f"{again}/f32", seed=2)
    hits = index.search(QUERIES, **settings)
    assert recall(hits, SCORES) < 1
    assert_same(rebuilt.search(QUERIES, **settings), hits)
    fresh = anear.build(ROWS, metric="l2", spec=f"{first}/f32", seed=2)
    assert (fresh.search(QUERIES, **settings).ids != hits.ids).any()
    assert pickle.dumps(index) == saved


@pytest.mark.parametrize(
    "first",
    ["fused(degree=64,edges=insertion)", "fused(degree=64,edges=insertion,links=packed,order=bisect)"],
)
def test_a_fused_graph_is_kept(first):
    rebuilt = anear.build(ROWS, metric="l2", spec=f"{first}/f16").rebuild("fused(32,links=fixed)/i8 > f16")
    assert "width=32,degree=64,ef_construction=150,edges=insertion" in rebuilt.info()["spec"]
    assert recall(rebuilt.search(QUERIES), SCORES) >= 0.94
    assert sorted(rebuilt.search(ROWS[0], k=100).ids) == list(range(0, 5000, 50))


@pytest.mark.parametrize("spec", ["auto", "flat/f32", "hnsw(4)/f16", "ivf(7)/residual/f16"])
@pytest.mark.parametrize("first", ["auto", "hnsw(order=bisect)/f16", "ivf/residual/i8 > residual/i8"])
@pytest.mark.cross_product(apart=("first", "spec"))
def test_any_spec_can_follow_any_other(first, spec):
    rebuilt = anear.build(ROWS, metric="l2", spec=first).rebuild(spec)
    hits = rebuilt.search(QUERIES)
    assert recall(hits, SCORES) >= 0.94
    assert_scores_right(hits, SCORES, tolerance=1e-3)
    for typed, resolved in [("hnsw(4)", "m=4,"), ("ivf(7)", "lists=7,")]:
        assert (resolved in rebuilt.info()["spec"]) == spec.startswith(typed)


def test_what_was_lost_stays_in_the_figures():
    coarse = anear.build(ROWS, metric="l2", spec="flat/pq(8)")
    rebuilt = coarse.rebuild("flat/f32")
    assert rebuilt.info()["recall"] == pytest.approx(recall(rebuilt.search(QUERIES), SCORES), abs=0.04)
    assert rebuilt.info()["stored_error"] == pytest.approx(coarse.info()["stored_error"])


def test_an_empty_index_and_a_bad_spec():
    assert len(anear.build(np.empty((0, 4))).rebuild("hnsw/f16")) == 0
    with pytest.raises(anear.ArgumentError, match="f17 is not an encoder"):
        anear.build(ROWS[:9]).rebuild("hnsw/f17")


def test_a_coarse_copy_keeps_its_recall_under_cosine():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(20, 48))[random.integers(20, size=4200)] + 0.1 * embeddings(4200)
    rows, queries = vectors[200:], vectors[:200]
    rebuilt = anear.build(rows, spec="ivf/residual/pq(bits=4)").rebuild("flat/f32")
    assert (
        recall(rebuilt.search(queries), true_scores(rows, queries, "cosine"))
        >= rebuilt.info()["recall"] - 0.04
    )


def test_a_finer_route_routes_better():
    coarse = anear.build(ROWS, metric="l2", spec="ivf(200,route=flat/pq(2,bits=4))/f32")
    before, after = (
        recall(index.search(QUERIES, nprobe=4), SCORES)
        for index in (coarse, coarse.rebuild("ivf(route=flat/f32)/f32"))
    )
    assert after > before + 0.2
