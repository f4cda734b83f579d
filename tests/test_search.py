import pickle

import numpy as np
import pytest

import anear
from oracle import METRICS, assert_same, assert_scores_right, embeddings, recall, true_scores


@pytest.mark.parametrize("metric", METRICS)
def test_default_search_keeps_its_promise(rows, queries, metric):
    index, scores = anear.build(rows, metric=metric), true_scores(rows, queries, metric)
    hits = index.search(queries)
    assert index.info()["spec"].startswith(("fused", "ivf") if metric == "ip" else "fused")
    assert recall(hits, scores) >= 0.94
    assert_scores_right(hits, scores)
    assert recall(index.search(queries, recall=0.99), scores) >= 0.98
    assert recall(index.search(queries, exact=True), scores) >= 0.999


def test_recall_rises_with_effort(index, rows, queries):
    scores = true_scores(rows, queries, "cosine")
    recalls = [recall(index.search(queries, effort=effort), scores) for effort in (0.01, 0.7, 1, 2, 30, 1e9)]
    assert recalls == sorted(recalls)
    assert recalls[0] < 0.94 <= recalls[2] and recalls[-1] >= 0.999


@pytest.mark.parametrize("k", [1, 3, 100, 1000, 20_000])
def test_any_k(index, rows, queries, k):
    assert recall(index.search(queries[:100], k), true_scores(rows, queries[:100], "cosine")) >= 0.94


@pytest.mark.parametrize("options", [{}, {"exact": True}, {"effort": 3}, {"k": 700}])
def test_alone_and_in_a_batch_at_any_thread_count(index, queries, options):
    batch = index.search(queries[:60], **options)
    assert_same(batch, index.search(queries[:60], threads=1, **options))
    for at, query in enumerate(queries[:60]):
        assert_same(batch[at], index.search(query, **options))


def test_same_bytes_at_any_thread_count(rows, index):
    assert pickle.dumps(anear.build(rows, threads=1)) == pickle.dumps(index)
    assert pickle.dumps(anear.build(rows, seed=1)) != pickle.dumps(index)


def test_settings_override_the_calibration(index, rows, queries):
    scores = true_scores(rows, queries, "cosine")
    assert recall(index.search(queries, slack=-0.3), scores) < 0.9
    assert recall(index.search(queries, slack=1, candidates=50), scores) > 0.995


def test_asking_for_more_never_gives_less(index, rows, queries):
    assert (index.search(queries, recall=0.96).scores >= index.search(queries).scores).all()
    assert_same(index.search(queries, recall=1, candidates=100), index.search(queries, exact=True))


def test_sample_queries_calibrate_for_queries_unlike_the_rows(rows):
    random = np.random.default_rng(0)
    samples, queries = random.normal(size=(2, 400, 48))
    index = anear.build(rows, metric="ip", sample_queries=samples)
    assert index.info()["calibration_queries"] == 400
    assert recall(index.search(queries), true_scores(rows, queries, "ip")) >= 0.94


def test_a_few_sample_queries_make_it_cautious(rows, queries):
    index = anear.build(rows, sample_queries=queries[:3])
    assert recall(index.search(queries), true_scores(rows, queries, "cosine")) >= 0.95


def test_auto_keeps_a_tiny_collection_as_it_is_and_searches_it_exactly():
    rows, queries = embeddings(2000, 16), embeddings(50, 16, seed=1)
    for given, asked, spec in (
        (rows, queries, "flat/f32"),
        (1.0 * (rows > 0), 1.0 * (queries > 0), "flat/binary"),
    ):
        index = anear.build(given, metric="l2")
        assert (index.info()["spec"], index.info()["calibration_queries"]) == (spec, 0)
        assert recall(index.search(asked), true_scores(given, asked, "l2")) == 1


def test_auto_scans_small_and_structureless_data():
    assert anear.build(embeddings(1000)).info()["spec"].startswith("flat")
    noise = np.random.default_rng(0).uniform(size=(8000, 256))
    assert anear.build(noise, metric="l2").info()["spec"].startswith("flat")


def test_hits_are_padded_only_in_a_batch():
    index = anear.build([[3, 0], [0, 4]], metric="l2")
    one, batch = index.search([0, 0], k=3), index.search([[0, 0], [0, 4]], k=3)
    assert (one.ids.tolist(), one.scores.tolist(), one.distances.tolist()) == ([0, 1], [-9, -16], [3, 4])
    assert batch.ids.tolist() == [[0, 1, -1], [1, 0, -1]]
    assert batch.scores.tolist() == [[-9, -16, -np.inf], [0, -25, -np.inf]]
    assert batch.distances.tolist() == [[3, 4, np.inf], [0, 5, np.inf]]
    assert (batch.ids.dtype, batch.scores.dtype) == (np.int64, np.float32)
    assert [hits.ids.tolist() for hits in batch] == [[0, 1], [1, 0]]
    assert (len(one), len(batch), batch[-1].ids[0]) == (2, 2, 1)
    assert_same(pickle.loads(pickle.dumps(batch)), batch)
    assert_same(pickle.loads(pickle.dumps(one)), one)


def test_distances_follow_the_metric():
    assert anear.build([[1, 0], [0, 2]]).search([5, 0]).distances.tolist() == [0, 1]
    with pytest.raises(anear.Error, match="no distances"):
        _ = anear.build([[1, 0]], metric="ip").search([1, 0]).distances


def test_info(index, tmp_path):
    info = index.info()
    assert (info["rows"], info["dimension"], info["metric"], len(index)) == (20_000, 48, "cosine", 20_000)
    assert 0.95 <= info["recall"] < 0.99
    assert 0 < info["stored_error"] < 1e-4
    assert sum(info["bytes_per_row"].values()) == pytest.approx(
        info["bytes"] / 20_000, abs=0.2
    )  # the manifest
    index.save(tmp_path / "index")
    assert (tmp_path / "index").stat().st_size == pytest.approx(info["bytes"], rel=0.01)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("spec", ["flat/i8 > f32", "fused/i8 > f32"])
def test_an_exact_search_by_the_first_stage_misses_nothing(spec, metric):
    rows, queries = embeddings(2000, 21), embeddings(40, 21, seed=1)
    # The first stage cannot order these, so no scan of it proves anything.
    rows[:300] = queries[0] + 1e-3 * embeddings(300, 21, seed=2)
    index, plain = (anear.build(rows, metric=metric, spec=each) for each in (spec, "flat/f32"))
    assert_same(index.search(queries, exact=True), plain.search(queries))
    for query in queries[:3]:
        assert_same(index.search(query, exact=True), plain.search(query))
