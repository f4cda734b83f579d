"""Rows that come as bytes or as packed bits, against integer arithmetic."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import anear
from oracle import METRICS, assert_same, embeddings, recall, true_scores

FLOATS, ASKED = embeddings(4000, 200), embeddings(150, 200, seed=1)
BITS, ASKED_BITS = (np.packbits(each > 0, axis=1) for each in (FLOATS, ASKED))
COUNTS = np.unpackbits(ASKED_BITS[:, None] ^ BITS, axis=2).sum(axis=2, dtype=np.int64)


def quantised(floats, dtype):
    limits = np.iinfo(dtype)
    return np.clip(floats * 60 + (limits.min + 128), limits.min, limits.max).astype(dtype)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_bytes_are_kept_exactly(dtype, metric):
    rows, queries = quantised(FLOATS, dtype), quantised(ASKED, dtype)
    rows[7] = 0
    index = anear.build(rows[:3500], metric=metric)
    index.add(rows[3500:])
    for _ in range(2):
        assert all(segment["spec"].endswith("/bytes") for segment in index.info()["segments"])
        np.testing.assert_array_equal(index.get(range(4000)).vectors, rows)
        scores, hits = true_scores(rows, queries, metric), index.search(queries)
        assert recall(hits, scores) >= 0.94
        true = np.take_along_axis(scores, hits.ids, axis=1)
        np.testing.assert_allclose(hits.scores, true, rtol=2e-5 if metric == "cosine" else 0)
        assert_same(index.search(queries[0]), index.search(queries[0].astype(np.float32)))
        index.compact()


def test_bytes_need_no_float_copy():
    rows = quantised(FLOATS, np.int8)
    tracemalloc.start()
    index = anear.build(rows, spec="flat/bytes", metric="l2")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes and index.info()["bytes"] < 1.1 * rows.nbytes


def test_floats_after_bytes_lose_nothing():
    index = anear.build(quantised(FLOATS, np.int8)[:2000], metric="l2")
    index.add(FLOATS[2000:2100] * 60)
    index.compact()
    np.testing.assert_allclose(index.get(range(2000, 2100)).vectors, FLOATS[2000:2100] * 60, atol=0.02)


@pytest.mark.parametrize(
    "spec", ["auto", *(f"{head}/binary" for head in ("flat", "hnsw", "nsg", "fused", "ivf", "lsh", "forest"))]
)
def test_hamming(spec):
    index = pickle.loads(pickle.dumps(anear.build(BITS, metric="hamming", spec=spec)))
    hits = index.search(ASKED_BITS)
    assert recall(hits, -COUNTS) >= 0.94
    np.testing.assert_array_equal(hits.distances, np.take_along_axis(COUNTS, hits.ids, axis=1))
    np.testing.assert_array_equal(hits.scores, -hits.distances)
    assert_same(hits[4], index.search(ASKED_BITS[4]))
    assert recall(index.search(ASKED_BITS, exact=True), -COUNTS) == 1
    assert (index.info()["metric"], index.info()["dimension"]) == ("hamming", 200)


@pytest.mark.parametrize("width", [1, 25])
def test_bits_through_changes(width):
    bits, asked = BITS[:, :width], ASKED_BITS[:, :width]
    index = anear.build([], metric="hamming", sample_queries=asked)
    for part in np.split(bits, [1, 300, 3000]):
        index.add(part)
    index.delete(range(10))
    for _ in range(2):
        np.testing.assert_array_equal(index.get(range(10, 4000)).vectors, bits[10:], strict=True)
        counts = np.unpackbits(asked[0] ^ bits[10:], axis=1).sum(axis=1)
        radius = np.sort(counts)[30]
        within = index.search(asked[0].tolist(), None, min_score=-int(radius), exact=True)
        assert sorted(within.ids) == list(np.flatnonzero(counts <= radius) + 10)
        index.compact()


def test_hamming_refuses_what_is_not_bits():
    index = anear.build(BITS[:50], metric="hamming")
    for refused in (
        lambda: anear.build(FLOATS, metric="hamming"),
        lambda: anear.build([{1: 1.0}], metric="hamming"),
        lambda: anear.build([FLOATS[:3], FLOATS[:2]], metric="hamming"),
        lambda: index.search(ASKED[0]),
        lambda: index.search(ASKED_BITS.astype(np.float32)),
        lambda: index.add([[300] * 25]),
    ):
        with pytest.raises(anear.ArgumentError, match="packed bits"):
            refused()


def test_binary_codes_are_rescored_by_the_float_query():
    signs = np.where(FLOATS > 0, 1.0, -1.0)
    hits, scores = anear.build(FLOATS, spec="flat/binary").search(ASKED), true_scores(signs, ASKED, "cosine")
    np.testing.assert_allclose(hits.scores, np.take_along_axis(scores, hits.ids, axis=1), atol=1e-4)
    assert recall(hits, scores) >= 0.8


def test_a_prefix_is_normalised_again():
    hits, scores = (
        anear.build(FLOATS, spec="flat/prefix(40)/f32").search(ASKED),
        true_scores(FLOATS[:, :40], ASKED[:, :40], "cosine"),
    )
    np.testing.assert_allclose(hits.scores, np.sort(scores)[:, :-11:-1], atol=1e-5)


def test_bits_on_the_command_line(tmp_path):
    def command(*arguments):
        return subprocess.check_output([sys.executable, "-m", "anear", *arguments], cwd=tmp_path, text=True)

    np.save(tmp_path / "bits.npy", BITS[:500])
    command("build", "bits.npy", "-o", "i.anear", "--metric", "hamming")
    (tmp_path / "row.jsonl").write_text(command("get", "i.anear", "7"))
    command("upsert", "i.anear", "row.jsonl")
    assert '"ids":[7],"scores":[0.0]' in command("search", "i.anear", "row.jsonl", "-k", "1")
    np.testing.assert_array_equal(anear.load(tmp_path / "i.anear").get(7).vectors, BITS[7])
