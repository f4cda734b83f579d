"""Multi-vector rows, against MaxSim by brute force."""

import functools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import anear
from oracle import METRICS, assert_same, assert_scores_right, max_sim, passages, recall

ROWS, QUERIES = passages(900), passages(60, tokens=10, seed=1)
LENGTHS = [len(row) for row in ROWS]
# Each encoder, and the recall that it must give with no rescoring.
ENCODERS = {
    "f32": 0.94, "f16": 0.94, "bf16": 0.93, "fixed(16)": 0.94, "fixed(8)": 0.92, "i8": 0.93, "i4": 0.75, "rabitq(4)": 0.75,
    "pq(11)": 0.7, "pq(11,norms=true)": 0.7, "pq(24,bits=4)": 0.7,
}  # fmt: skip


@functools.cache
def scores(metric):
    return max_sim(ROWS, QUERIES, metric)


@pytest.fixture(scope="module")
def index():
    return anear.build(ROWS)


def test_the_default(index):
    info, hits = index.info(), index.search(QUERIES)
    assert (info["kind"], info["metric"], info["dimension"]) == ("multi-vector", "ip", 24)
    assert info["spec"].startswith("late(")
    assert recall(hits, scores("ip")) >= 0.94
    assert recall(index.search(QUERIES, recall=0.99), scores("ip")) >= 0.98
    assert recall(index.search(QUERIES, exact=True), scores("ip")) >= 0.999
    assert recall(index.search(QUERIES, 60), scores("ip")) >= 0.94
    assert_scores_right(hits, scores("ip"))
    assert pickle.dumps(anear.build(ROWS, threads=1)) == pickle.dumps(index)
    with pytest.raises(ValueError, match="no distances"):
        _ = hits.distances


def test_a_thousand_rows_are_calibrated_for_deep_searches_too():
    rows = np.random.default_rng(0).normal(size=(1000, 3, 8))
    assert recall(anear.build(rows).search(rows[:20], 100), max_sim(list(rows), rows[:20], "ip")) >= 0.94


@pytest.mark.parametrize("noise", [1, 1e-3])
def test_exact_search_is_that_of_the_last_stage_however_little_the_first_tells_apart(noise):
    random = np.random.default_rng(0)
    rows = random.normal(size=(3, 4, 16))[np.arange(600) % 3] + noise * random.normal(size=(600, 4, 16))
    queries = list(random.normal(size=(5, 6, 16)).astype(np.float32))
    index = anear.build(list(rows.astype(np.float32)), spec="flat/i8 > f32")
    assert recall(index.search(queries, exact=True), max_sim(list(rows), queries, "ip")) == 1


@pytest.mark.parametrize("rescoring", ["", " > f16"])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize(
    "structure", ["late", "late/residual", "hnsw(8,ef_construction=40)", "flat/centroid(50)/residual"]
)
@pytest.mark.cross_product(apart=("structure", "encoder"))
def test_composition(structure, encoder, metric, rescoring):
    rows, true = ROWS[:300], scores(metric)[:, :300]
    index = anear.build(rows, metric=metric, spec=f"{structure}/{encoder}{rescoring}")
    hits = index.search(QUERIES)
    assert recall(hits, true) >= (0.93 if rescoring else ENCODERS[encoder])
    assert_same(hits[5], index.search(QUERIES[5]))
    assert_same(pickle.loads(pickle.dumps(index)).search(QUERIES), hits)
    # Whatever the codes have lost, a score is that of the tokens that they decode to.
    if metric != "cosine":
        stored = max_sim(index.get(range(300)).vectors, QUERIES, metric)
        exact = index.search(QUERIES, exact=True)
        assert_scores_right(exact, stored, tolerance=1e-3)
        assert recall(exact, stored) >= 0.995


@pytest.mark.parametrize(
    "structure",
    [
        "flat",
        "late(1)",
        "late(100000)",
        "late(200,route=fused)",
        "late(route=ivf(9)/f16)",
        "hnsw(edges=products,order=bisect,build=i8)",
    ],
)
def test_options_of_structures(structure):
    index = pickle.loads(
        pickle.dumps(anear.build(ROWS[:500], metric="cosine", spec=f"{structure}/i8 > residual/i8"))
    )
    hits = index.search(QUERIES)
    assert recall(hits, scores("cosine")[:, :500]) >= 0.94
    assert_scores_right(hits, scores("cosine")[:, :500])
    for got, row in zip(index.get([499, 3]).vectors, [ROWS[499], ROWS[3]], strict=True):
        assert got == pytest.approx(row, abs=1e-3)
    assert recall(index.rebuild("flat/f32").search(QUERIES), scores("cosine")[:, :500]) >= 0.999


def test_the_centroids_find_most_neighbours_among_few_rows(index):
    assert recall(index.search(QUERIES, depth=60, shortlist=120, nprobe=8), scores("ip")) >= 0.9
    assert recall(index.search(QUERIES, depth=11, shortlist=11, nprobe=1), scores("ip")) < 0.8


def test_token_ids_guide_the_clustering():
    tokens = np.concatenate(ROWS)
    words = (tokens @ np.random.default_rng(99).normal(size=(600, 24)).T).argmax(axis=1)
    good, bad = (
        anear.build(anear.MultiVectors(tokens, LENGTHS, ids), spec="none/centroid(700)/residual/rabitq(1)")
        for ids in (words, np.arange(len(words)) % 600)
    )
    assert good.info()["stored_error"] < 0.6 * bad.info()["stored_error"]


def test_every_form_gives_the_same_index():
    rows = [*ROWS[:40], np.zeros((0, 24), np.float32)]
    lengths, padded = [len(row) for row in rows], np.zeros((41, 30, 24))
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    dirty = np.where(padded == 0, 7, padded)
    forms = [
        anear.MultiVectors(np.asfortranarray(np.concatenate(rows)), lengths), padded, anear.MultiVectors(dirty, lengths), tuple(rows),
        [row.tolist() for row in rows], pd.Series(rows), list(anear.MultiVectors(dirty, lengths)),
        np.stack([np.roll(target, 30 - length, axis=0) for target, length in zip(padded, lengths, strict=True)]),
        pa.array([row.tolist() for row in rows]), pl.Series([row.tolist() for row in rows]), anear.MultiVectors(dirty, lengths)[:],
        pa.chunked_array([pa.FixedShapeTensorArray.from_numpy_ndarray(padded)]),
    ]  # fmt: skip
    index = anear.build(rows, metric="l2")
    for form in forms:
        assert pickle.dumps(anear.build(form, metric="l2")) == pickle.dumps(index)
        assert_same(index.search(form), index.search(rows))


@pytest.mark.parametrize("spec", ["auto", "late/residual/pq(24) > f16", "hnsw(8,ef_construction=30)/f16"])
def test_padding_never_scores_and_rows_with_no_tokens_are_no_hits(spec):
    rows = [np.abs(row) if at % 3 else row[:0] for at, row in enumerate(ROWS[:450])]
    queries = [-np.abs(query) for query in QUERIES]
    index, true = anear.build(rows, spec=spec), max_sim(rows, queries, "ip")
    hits = index.search(queries)
    assert true.max() < 0 and recall(hits, true) >= 0.9
    assert_scores_right(hits, np.nan_to_num(true, neginf=true[true > -np.inf].min()), tolerance=1e-3)
    for options in ({}, {"exact": True}):
        assert sorted(index.search(queries[0], 450, **options).ids) == [at for at in range(450) if at % 3]
        assert (
            len(index.search(queries[0], allow=[0, 3], **options))
            == len(index.search(queries[0][:0], **options))
            == 0
        )
    empty = anear.build([ROWS[0][:0]] * 300, spec=spec)
    assert len(empty.search(queries[0])) == 0
    assert empty.add([[], ROWS[0]]).tolist() == [300, 301] and empty.search(ROWS[0]).ids.tolist() == [301]


@pytest.mark.parametrize("spec", ["auto", "late/residual/pq(24)"])
@pytest.mark.parametrize("tokens", [1, 17, 200, 1100])
def test_queries_of_any_length(spec, tokens):
    index, pool = anear.build(ROWS[:300], spec=spec), np.concatenate(passages(400, seed=2))
    queries = [pool[start : start + tokens] for start in range(0, 2000, 100 if tokens < 100 else 500)]
    hits, true = index.search(queries), max_sim(index.get(range(300)).vectors, queries, "ip")
    assert recall(hits, true) >= 0.9
    assert_scores_right(hits, true, tolerance=1e-3)


@pytest.mark.parametrize(
    ("metric", "change"),
    [
        ("l2", lambda row, at: row + 1e3),
        ("ip", lambda row, at: row * 1e5),
        ("ip", lambda row, at: row * 1e-7),
        ("ip", lambda row, at: row * 10 ** (at % 97 / 24)),
        ("l2", lambda row, at: row * (1e6 if at == 70 else 1)),
        ("cosine", lambda row, at: ROWS[1] if at % 3 == 0 else row),
        ("cosine", lambda row, at: row * (np.arange(len(row)) % 5 > 0)[:, None] if at > 60 else row),
        ("ip", lambda row, at: row[:, :1]),
    ],
)
def test_hard_inputs(metric, change):
    rows, queries = (
        [np.float32(change(row, at)) for at, row in enumerate(each)] for each in (ROWS[:600], QUERIES)
    )
    assert recall(anear.build(rows, metric=metric).search(queries), max_sim(rows, queries, metric)) >= 0.93


@pytest.mark.parametrize("share", [0.02, 0.3, 0.7])
def test_a_filter_that_allows_only_far_rows(index, share):
    hits = []
    for query, true in zip(QUERIES[:30], scores("ip"), strict=False):
        far = np.argsort(true)[: int(share * len(true))]
        found = index.search(query, allow=far).ids
        assert len(found) == 10 and set(found) <= set(far)
        hits.append(np.isin(found, far[-10:]).mean())
    assert np.mean(hits) >= 0.93


def test_merges_keep_the_codes_of_old_rows():
    index = anear.build(ROWS[:500], spec="late/residual/pq(6,norms=true)")
    before = index.get(range(100, 500)).vectors
    index.add(ROWS[500:700])
    index.delete(range(100))
    index.compact()
    np.testing.assert_array_equal(np.concatenate(index.get(range(100, 500)).vectors), np.concatenate(before))
    errors = [
        np.concatenate(index.get(range(*part)).vectors) - np.concatenate(ROWS[slice(*part)])
        for part in ((100, 500), (500, 700))
    ]
    assert errors[1].std() < 1.5 * errors[0].std()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: index.search(np.ones(24)), "query is dense, but .* multi-vector"),
        (lambda index: index.search(np.ones((3, 5))), "dimension 5, but .* 24"),
        (lambda index: index.add([ROWS[0], np.full((2, 24), np.nan)]), "token 0 of row 1 has NaN"),
        (lambda index: index.add([ROWS[0], np.ones((2, 5))]), r"row 1 of vectors must .* \[tokens, 24\]"),
        (lambda index: index.add([ROWS[0], np.ones(24)]), "row 1 of vectors must"),
        (lambda _: anear.MultiVectors(np.ones((5, 2)), [2, 2]), "come to 4 tokens, but there are 5"),
        (lambda _: anear.MultiVectors(np.ones((5, 2)), [6, -1]), "lengths must be integers"),
        (lambda _: anear.MultiVectors(np.ones((2, 3, 4)), [1, 4]), "2 numbers of at most 3"),
        (lambda _: anear.MultiVectors(np.ones((5, 2)), [5], [1, 2]), "token_ids must have shape"),
        (lambda _: anear.build(ROWS, spec="ivf/f16"), "use flat, hnsw, late, nsg, vamana"),
        (lambda _: anear.build(ROWS, spec="postings/f16"), "use flat, hnsw, late, nsg, vamana"),
        (lambda _: anear.build(np.ones((9, 4)), spec="late/f16"), "cannot index dense"),
        (lambda _: anear.build(ROWS, spec="late/centroid/pq"), "residual must follow centroid"),
        (lambda _: anear.kmeans(ROWS, 3), "not text or tokens"),
    ],
)
def test_bad_input(index, call, message):
    with pytest.raises(anear.ArgumentError, match=message):
        call(index)
    assert len(index) == len(ROWS)
