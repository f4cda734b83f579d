"""What merges must keep, and threads that change an index."""

import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import anear
from oracle import assert_same, assert_scores_right, documents, embeddings, recall, true_scores


@pytest.mark.parametrize(
    "spec",
    ["auto", "hnsw(ef_construction=40)/rabitq(4)", "ivf(12)/residual/pq(48,bits=4)", "flat/pq(bits=4)"],
)
def test_replacing_every_row_three_times(spec, queries):
    count, step = 3000, 250
    index = anear.build(embeddings(count), spec=spec)
    for turn in (2, 3, 4):
        rows = embeddings(count, seed=turn)
        for start in range(0, count, step):
            index.upsert(rows[start : start + step], ids=range(start, start + step))
            assert index.info()["deleted"] <= count / 4
    fresh, scores = anear.build(rows, spec=spec), true_scores(rows, queries, "cosine")
    assert index.ids().tolist() == list(range(count))
    assert recall(index.search(queries), scores) >= min(recall(fresh.search(queries), scores) - 0.02, 0.95)
    assert index.info()["bytes"] <= 1.3 * fresh.info()["bytes"]


@pytest.mark.parametrize(
    ("rows", "spec"),
    [
        *(
            (embeddings(3200), spec)
            for spec in ("auto", "flat/rabitq", "hnsw(4)/i4", "ivf(20)/residual/pq(bits=4) > residual/i8")
        ),
        (documents(3200), "flat/mass(0.7)/f16"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_merges_add_no_error(rows, spec):
    index = anear.build(rows[:3000], metric="l2", spec=spec)
    before, error = index.get(range(100, 200)).vectors, index.info()["stored_error"]
    for start in range(3000, 3200, 50):
        index.add(rows[start : start + 50])
        index.delete([start % 100])
        index.compact()
    np.testing.assert_equal(index.get(range(100, 200)).vectors, before)
    assert index.info()["stored_error"] == pytest.approx(error, rel=0.1)


@pytest.mark.parametrize("spec", ["flat/i4", "ivf/residual/pq(24)"])
def test_the_stated_recall_holds_through_merges(spec, rows, queries):
    index = anear.build(rows[:2000], spec=spec)
    for start in range(0, 200, 20):
        index.upsert(rows[start : start + 20], ids=range(start, start + 20))
        index.compact()
    true = recall(index.search(queries), true_scores(rows[:2000], queries, "cosine"))
    assert index.info()["recall"] == pytest.approx(true, abs=0.03)


@pytest.mark.parametrize("spec", ["auto", "flat/fixed(8) > f16", "ivf/residual/pq > f16"])
def test_rows_far_from_the_first_ones(spec, rows, queries):
    index, all_rows = (
        anear.build(rows[:3000], metric="l2", spec=spec),
        np.vstack([rows[:3000], 20 * rows[3000:4000] + 300]),
    )
    index.add(all_rows[3000:])
    queries = np.vstack([queries[:100], 20 * queries[100:200] + 300])
    scores = true_scores(all_rows, queries, "l2")
    for _ in range(2):
        hits = index.search(queries)
        assert recall(hits, scores) >= 0.94
        assert_scores_right(hits, scores)
        index.compact()


def test_a_coarse_encoder_is_trained_again_when_the_rows_drift(rows):
    index, moved = anear.build(rows[:2000], metric="l2", spec="flat/pq(24)"), rows[2000:4000, ::-1] + 5
    index.add(moved)
    assert np.linalg.norm(index.get(range(2000, 4000)).vectors - moved) < 0.25 * np.linalg.norm(moved - 5)


def test_growing_from_nothing_through_every_kind_of_segment():
    rows, queries = embeddings(29_000, 64), embeddings(200, 64, seed=1)
    index = anear.build([])
    for part in np.split(
        rows, [*range(1, 300), 10_000, 20_000, *range(21_000, 28_900, 1000), 28_900, 28_990]
    ):
        index.add(part)
    index.delete(range(0, len(rows), 10))
    assert [each["spec"][:4] for each in index.info()["segments"]][:3] == ["fuse", "fuse", "flat"]
    hits, scores = index.search(queries), true_scores(rows, queries, "cosine")
    scores[:, ::10] = -2
    assert recall(hits, scores) >= 0.95
    assert_scores_right(hits, scores)
    for at in range(20):
        assert_same(hits[at], index.search(queries[at]))
    assert recall(index.search(queries, recall=0.99), scores) >= 0.985
    assert recall(index.rebuild("ivf/f16").search(queries), scores) >= 0.94


def test_recent_rows_find_themselves_where_signs_tell_little(index, rows):
    index = pickle.loads(pickle.dumps(index))
    crowd = rows[0] + 0.02 * embeddings(500, seed=5)
    ids = index.add(crowd)
    assert (index.search(crowd, 1).ids[:, 0] == ids).all()


def test_the_same_calls_give_the_same_bytes(rows):
    def changed(threads):
        index = anear.build(rows[:3000], sample_queries=rows[-300:], threads=threads)
        index.upsert(rows[3000:4000], ids=range(0, 2000, 2), meta={"name": [*"abcd"] * 250}, threads=threads)
        assert index.info()["calibration_queries"] == 300 and index.info()["deleted"] == 0
        return pickle.dumps(index)

    assert changed(1) == changed(2)


def test_the_first_rows_settle_what_the_index_is():
    for row, metric in ((np.ones(3), "cosine"), ({"a": 1.0}, "ip"), ("some words", "ip")):
        index = anear.build([])
        index.add(row, ids="only")
        assert index.search(row).ids.tolist() == ["only"] and index.info()["metric"] == metric
        assert index.delete("only") == 1 and len(index.search(row)) == 0
        with pytest.raises(ValueError, match="strings, so new rows need ids"):
            index.add(row)
    with pytest.raises(ValueError, match="a row has integers for terms"):
        anear.build([{"a": 1.0}]).add([{1: 1.0}])


def test_searches_do_not_wait_for_a_writer(rows, queries):
    index = anear.build(rows[:2000])
    before, merging, searched = index.search(queries), threading.Event(), threading.Event()

    def progress(step, fraction):
        merging.set()
        assert searched.wait(60)

    with ThreadPoolExecutor() as pool:
        adding = pool.submit(index.add, rows[2000:5000], progress=progress)
        assert merging.wait(60)
        assert_same(index.search(queries), before)
        assert len(pickle.loads(pickle.dumps(index))) == 2000
        searched.set()
        assert len(adding.result()) == 3000


def test_every_search_sees_whole_changes(rows):
    index, done = anear.build(rows[:400], meta={"turn": -1}), threading.Event()

    def read():
        while not done.is_set():
            hits = index.search(rows[0], 1000, allow=range(50))
            assert len(hits) == 50 and len({record["turn"] for record in hits.meta}) == 1

    def write(first):
        for turn in range(first, 60, 2):
            index.upsert(rows[turn : turn + 50], ids=range(50), meta={"turn": turn})
            index.add(rows[turn])

    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            list(pool.map(write, (0, 1)))
        finally:
            done.set()
        assert [reader.result() for reader in readers] == [None, None] and len(index) == 460


def test_a_change_that_is_stopped_changes_nothing(rows):
    index = anear.build(rows[:2000])
    before = pickle.dumps(index)
    with pytest.raises(ZeroDivisionError):
        index.upsert(rows[:3000], ids=range(3000), progress=lambda step, fraction: 1 / 0)
    with pytest.raises(anear.Error, match="its own progress function"):
        index.add(rows[:3000], progress=lambda step, fraction: index.delete([0]))
    assert pickle.dumps(index) == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_during_a_change_can_make_its_own(rows):
    index, codes = anear.build(rows[:100]), []

    def fork(step, fraction):
        child = multiprocessing.get_context("fork").Process(target=index.add, args=[rows[:5]], daemon=True)
        child.start()
        child.join(60)
        codes.append(child.exitcode)

    index.add(rows[:5], progress=fork)
    assert set(codes) == {0}
