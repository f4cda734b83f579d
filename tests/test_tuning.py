"""The promise of `recall=`, queries unlike the rows, `tune`, and what `info` says of an index's health."""

import pickle

import numpy as np
import pytest

import anear
from oracle import (
    assert_same,
    documents,
    embeddings,
    max_sim,
    passages,
    recall,
    sparse_recall,
    sparse_scores,
    true_scores,
)

ROWS, QUERIES = embeddings(8000, 64, rank=24), embeddings(1000, 64, seed=1, rank=24)
SCORES = true_scores(ROWS, QUERIES, "cosine")


def attention(rows, seed):
    """Keys and queries that two different maps make of the same kind of tokens."""
    maps = np.random.default_rng(7).normal(size=(2, 48, 48)) * np.geomspace(1, 0.05, 48)
    maps[1] = maps[1, :, ::-1]
    return [(embeddings(rows, seed=seed, rank=24) + 0.5) @ each for each in maps]


KEYS, SAMPLES, ASKED = attention(20_000, 0)[0], attention(1200, 1)[1], attention(500, 2)[1]
ATTENTION = true_scores(KEYS, ASKED, "ip")


@pytest.mark.parametrize("spec", ["auto", "hnsw/f16", "ivf/pq(bits=4) > f16", "flat/rabitq(1) > f16"])
def test_recall_is_kept_at_any_k(spec):
    index = anear.build(ROWS, spec=spec)
    for k in (1, 3, 10, 40, 100):
        for asked in (0.8, 0.9, 0.95, 0.99):
            # With one neighbour, these queries measure a recall only to about a point.
            allowed = 0.02 if k == 1 else 0.01
            assert recall(index.search(QUERIES, k, recall=asked), SCORES) >= asked - allowed, (k, asked)


def test_a_lower_recall_takes_less():
    index = anear.build(ROWS, spec="ivf/f16")
    assert recall(index.search(QUERIES, recall=0.7), SCORES) < 0.8
    assert recall(index.search(QUERIES, 100, recall=0.7), SCORES) < 0.8


def test_recall_is_kept_after_changes_and_under_filters():
    index = anear.build(ROWS[:6000], meta={"part": np.arange(6000) % 10})
    index.add(ROWS[6000:], meta={"part": np.arange(2000) % 10})
    index.delete(where={"part": 9})
    for parts in (range(9), range(5), [3]):
        scores = np.where(np.isin(np.arange(8000) % 10, parts), SCORES, -np.inf)
        for k in (1, 10, 100):
            hits = index.search(QUERIES, k, recall=0.99, where={"part": {"$in": list(parts)}})
            assert recall(hits, scores) >= 0.98


def test_recall_is_kept_for_sparse_and_multi_vector_rows():
    rows, queries = documents(8000), documents(400, entries=12, seed=1)
    index, scores = anear.build(rows), sparse_scores(rows, queries, "ip")
    for k in (1, 10, 100):
        assert sparse_recall(index.search(queries, k, recall=0.99), scores, k) >= 0.98

    rows, queries = passages(1500), passages(150, tokens=4, seed=1)
    index, scores = anear.build(rows), max_sim(rows, queries, "ip")
    for k in (1, 10, 100):
        assert recall(index.search(queries, k, recall=0.99), scores) >= 0.98


def test_a_recall_that_the_codes_cannot_give_is_refused():
    index = anear.build(ROWS, spec="flat/rabitq(2)")
    best = index.info()["best_recall"]
    assert best == pytest.approx(recall(index.search(QUERIES, exact=True), SCORES), abs=0.03)
    with pytest.raises(anear.ArgumentError, match=f"the stored precision allows {best:.1f}"[:-1]):
        index.search(QUERIES, recall=0.95)
    assert recall(index.search(QUERIES, recall=0.5), SCORES) >= 0.49


@pytest.mark.parametrize("spec", ["auto", "fused/i8 > residual/i8", "hnsw/f16", "ivf/pq(bits=4) > f16"])
def test_the_default_is_right_for_queries_unlike_the_rows(spec):
    index = anear.build(KEYS, metric="ip", spec=spec)
    hits = index.search(ASKED)
    assert recall(hits, ATTENTION) >= 0.93
    assert_same(hits[3], index.search(ASKED[3]))


@pytest.mark.parametrize("metric", ["cosine", "l2"])
@pytest.mark.parametrize("spec", ["auto", "ivf/pq(bits=4) > f16"])
def test_queries_far_from_the_rows_get_more_work(spec, metric):
    queries = np.random.default_rng(0).normal(size=(300, 64)) * ROWS.std()
    hits = anear.build(ROWS, metric=metric, spec=spec).search(queries)
    assert recall(hits, true_scores(ROWS, queries, metric)) >= 0.93


@pytest.mark.parametrize("spec", ["flat/binary > f32", "forest(8)/f16", "ivf/pq(16,bits=4) > f32"])
def test_queries_near_the_centre_get_more_work(spec):
    queries = 0.3 * QUERIES[:200]
    hits = anear.build(ROWS, metric="l2", spec=spec).search(queries)
    assert recall(hits, true_scores(ROWS, queries, "l2")) >= 0.93


def test_an_index_built_for_its_queries_scores_fewer_rows():
    spec = "ivf/residual/opq/pq(bits=4) > f16"
    built_for = anear.build(KEYS, metric="ip", spec=spec, sample_queries=SAMPLES)
    only_tuned = anear.build(KEYS, metric="ip", spec=spec)
    only_tuned.tune(SAMPLES)
    assert recall(built_for.search(ASKED), ATTENTION) >= 0.94
    [first, second] = built_for.evaluate(ASKED, efforts=[1], beside=only_tuned).measurements
    assert first["distances"] < 0.8 * second["distances"]


def test_tune_calibrates_on_the_queries_and_keeps_them(tmp_path):
    index = anear.build(KEYS, metric="ip", spec="ivf/f16")
    index.save(tmp_path / "index")
    report = index.tune(SAMPLES[:500])
    assert index.info()["calibration_queries"] == 500
    assert 0.95 <= report.recall < 0.985
    assert report.recall == pytest.approx(index.info()["recall"], abs=0.01)
    assert recall(index.search(ASKED), ATTENTION) >= 0.94

    index.save()
    loaded = anear.load(tmp_path / "index")
    assert_same(loaded.search(ASKED), index.search(ASKED))
    loaded.delete([0])
    loaded.compact()
    assert loaded.info()["calibration_queries"] == 500


@pytest.mark.parametrize(
    "queries", [np.zeros((0, 64)), np.ones((5, 63)), np.full((5, 64), np.nan), ["words"], [{1: 2.0}]]
)
def test_unfit_queries_change_nothing(queries):
    index = anear.build(ROWS[:2000])
    before = pickle.dumps(index)
    with pytest.raises(anear.ArgumentError):
        index.tune(queries)
    assert pickle.dumps(index) == before


@pytest.mark.parametrize("count", [1, 5, 30])
def test_few_queries_tune_cautiously(count):
    index = anear.build(ROWS, spec="ivf/f16")
    index.tune(QUERIES[:count])
    assert recall(index.search(QUERIES), SCORES) >= 0.95


def test_health():
    graph = anear.build(np.concatenate([ROWS[:3000], ROWS[:1000]]), spec="hnsw(m=8)/f16")
    graph.delete(range(400))
    health = graph.info()["health"]
    assert 1 <= health["least_degree"] < health["mean_degree"] < health["most_degree"] == 16
    assert (health["reachable"], health["duplicates"], health["deleted"]) == (1, 0.25, 0.1)
    assert health["finds_itself"] >= 0.98

    health = anear.build([[0, 0]] * 30 + [[9, 9]] * 10, metric="l2", spec="ivf(2)/f32").info()["health"]
    assert [health[key] for key in ("least_list", "mean_list", "most_list")] == [10, 20, 30]
    assert health["imbalance"] == (10**2 + 30**2) * 2 / 40**2
