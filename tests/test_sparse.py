"""Sparse rows, against SciPy's own products."""

import pickle
from collections import OrderedDict

import numpy as np
import pytest
import scipy.sparse as sp

import anear
from oracle import METRICS, assert_same, documents, sparse_recall, sparse_scores

ROWS, QUERIES = documents(3000), documents(150, entries=12, seed=1)
SCORES = {metric: sparse_scores(ROWS, QUERIES, metric) for metric in METRICS}
STRUCTURES = [
    "flat",
    "postings",
    "postings(1)",
    "postings(neighbours=4)",
    "hnsw(8,ef_construction=30)",
    "ivf",
]
# Each encoder, and how far its scores may be off, as a share of the best.
ENCODERS = {
    "f32": 1e-5,
    "f16": 2e-3,
    "bf16": 1e-2,
    "fixed(16)": 1e-3,
    "fixed(8)": 5e-2,
    "i8": 2e-2,
    "i4": 0.3,
    "blocked": 2e-3,
    "packed": 2e-3,
    "packed(fixed)": 5e-2,
    "packed(4)": 0.3,
    "packed(8)": 2e-2,
    "packed(16)": 1e-3,
}


def assert_scores_right(hits, scores, tolerance=2e-3):
    for found, true in zip(hits, scores, strict=True):
        assert (np.diff(found.scores) <= 0).all()
        assert (np.abs(found.scores - true[found.ids]) <= tolerance * np.abs(true).max()).all()


def as_dicts(rows, name=int):
    return [{name(term): value for term, value in zip(row.indices, row.data, strict=True)} for row in rows]


def through_a_file(index, tmp_path):
    index.save(tmp_path / "index")
    loaded = anear.load(tmp_path / "index", mmap=True)
    assert loaded.info() == index.info()
    return loaded


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.cross_product
def test_encoders(encoder, metric, signed, tmp_path):
    rows, queries = ROWS[:1000], sp.vstack([QUERIES[:20], documents(20, entries=90, seed=2)]).tocsr()
    if signed:
        rows.data *= np.random.default_rng(0).choice([-1, 1], rows.nnz)
    index = through_a_file(anear.build(rows, metric=metric, spec=f"flat/{encoder}"), tmp_path)
    hits = index.search(queries, k=20)
    assert_scores_right(hits, sparse_scores(rows, queries, metric), ENCODERS[encoder])
    for at in range(0, 40, 7):
        assert_same(hits[at], index.search(as_dicts(queries[at])[0], k=20))


@pytest.mark.parametrize("stages", ["f16", "packed(4) > blocked", "mass(0.7)/f16 > residual/packed"])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.cross_product
def test_composition(structure, metric, stages, tmp_path):
    index = anear.build(ROWS, metric=metric, spec=f"{structure}/{stages}")
    hits = index.search(QUERIES)
    assert sparse_recall(hits, SCORES[metric]) >= 0.94
    assert sparse_recall(index.search(QUERIES, exact=True), SCORES[metric]) >= 0.995
    assert_scores_right(hits, SCORES[metric])
    assert_same(hits[5], index.search(as_dicts(QUERIES[5])[0]))
    assert_same(through_a_file(index, tmp_path).search(QUERIES), hits)


@pytest.mark.parametrize(
    "spec",
    [
        "auto",
        "postings(1,neighbours=3)/packed",
        "hnsw(edges=products,order=bisect)/f16",
        "ivf(route=hnsw)/i8",
    ],
)
def test_same_bytes_at_any_thread_count_and_a_rebuild(spec):
    index = anear.build(ROWS, spec=spec)
    assert pickle.dumps(anear.build(ROWS, spec=spec, threads=1)) == pickle.dumps(index)
    assert sparse_recall(index.rebuild(spec).search(QUERIES), SCORES["ip"]) >= 0.93


@pytest.fixture(scope="module")
def large():
    rows = documents(60_000)
    return rows, anear.build(rows)


@pytest.mark.parametrize("entries", [1, 2, 6, 20, 200])
@pytest.mark.parametrize("k", [1, 10, 100])
def test_default_recall_at_any_length_of_query(large, entries, k):
    rows, index = large
    queries = documents(200, entries=entries, seed=1)
    assert index.info()["spec"].startswith("postings") and index.info()["metric"] == "ip"
    assert sparse_recall(index.search(queries, k), sparse_scores(rows, queries, "ip"), k) >= 0.94


@pytest.mark.parametrize("weights", ["tf-idf", "binary"])
@pytest.mark.parametrize("entries", [4, 1500])
def test_queries_of_common_terms_and_very_long_ones(weights, entries):
    def counts(rows, entries, seed):
        terms = np.random.default_rng(seed).zipf(1.15, rows * entries) % 10_000
        return sp.csr_matrix((np.ones(len(terms)), (np.arange(len(terms)) // entries, terms)), (rows, 10_000))

    rows, queries = counts(15_000, 40, 0).sign(), counts(150, entries, 1).sign()
    if weights == "tf-idf":
        rows, queries = (x @ sp.diags(np.log(15_001 / (1 + rows.getnnz(axis=0)))) for x in (rows, queries))
    hits = anear.build(rows, metric="cosine").search(queries)
    assert sparse_recall(hits, sparse_scores(rows, queries, "cosine")) >= 0.9


def test_small_distances_between_long_rows():
    rows = sp.csr_matrix(
        np.c_[np.full(500, 2000.0), np.random.default_rng(0).random((500, 5))].astype(np.float32)
    )
    index = anear.build(rows, metric="l2", spec="flat/f32")
    hits = index.search(rows[:50])
    assert sparse_recall(hits, sparse_scores(rows, rows[:50], "l2") - 1) >= 0.99
    assert_same(hits[7], index.search(as_dicts(rows[7])[0]))


FORMS = {
    "csc": lambda rows: rows.tocsc(),
    "coo array": sp.coo_array,
    "lil": lambda rows: rows.tolil(),
    "float64": lambda rows: rows.astype(np.float64),
    "dicts": as_dicts,
    "dicts with NumPy keys": lambda rows: tuple(as_dicts(rows, np.int64)),
    "other mappings": lambda rows: [OrderedDict(row) for row in as_dicts(rows)],
    "strings": lambda rows: as_dicts(rows, lambda term: f"é{term:06}"),
    "hashed": lambda rows: as_dicts(rows, lambda term: 2**32 - 3000 + int(term)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same(form):
    plain, index = anear.build(ROWS[:600]), anear.build(form(ROWS[:600]))
    assert_same(index.search(form(QUERIES)), plain.search(QUERIES))
    assert index.info()["bytes"] < 2 * plain.info()["bytes"]


def test_one_query_in_every_form():
    index, row = anear.build(ROWS), QUERIES[3]
    wanted = index.search(QUERIES)[3]
    halves = np.tile(row.indices, 2)[::-1], np.tile(row.data / 2, 2)[::-1]
    for query in [
        (row.indices, row.data),
        (row.indices.tolist(), row.data.tolist()),
        halves,
        sp.csr_array(QUERIES)[3],
    ]:
        assert_same(index.search(query), wanted)
    named = anear.build([{"a": 1}, {"b": 2, "a": 0.5}])
    assert named.search((["b", "a", "b"], [1, 1, 2])).scores.tolist() == [6.5, 1]


def test_repeated_terms_add():
    rows = sp.csr_matrix(([1.0, 2, 3, 4, -4], [7, 2, 7, 5, 5], [0, 3, 5]), (2, 9))
    hits = anear.build(rows).search({7: 1, 5: 1})
    assert (hits.ids.tolist(), hits.scores.tolist()) == ([0], [4])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("spec", ["auto", "hnsw/f16", "ivf/f16"])
def test_unknown_terms_count_only_in_the_length(metric, spec):
    rows = sp.hstack([ROWS[:600], sp.csr_matrix((600, 2))]).tocsr()
    queries = sp.hstack([QUERIES, np.ones((150, 2))]).tocsr()
    index = anear.build(rows, metric=metric, spec=spec)
    assert_scores_right(index.search(queries), sparse_scores(rows, queries, metric))
    for nothing in [{}, {10**6: 1.0}, {0: 0}, ([], [])]:
        assert len(index.search(nothing)) == 0
    assert index.search([{}, {10**6: 1}], k=2).ids.tolist() == [[-1, -1]] * 2


@pytest.mark.parametrize("structure", STRUCTURES)
def test_only_rows_that_share_a_term_are_hits(structure):
    rows = [*as_dicts(ROWS[:1000]), {}, {9999: 2.0}, {9999: 1.0, 5: 1}, {9999: -3.0}]
    index = anear.build(rows, spec=f"{structure}/f16")
    for options in [{}, {"exact": True}]:
        assert index.search({9999: 1}, **options).ids.tolist() == [1001, 1002]
        assert index.search({9999: -1}, **options).ids.tolist() == [1003]
        assert index.search({9999: 1}, k=2000, **options).ids.tolist() == [1001, 1002, 1003]


def changed(rows, change):
    rows = rows.copy()
    rows.data = change(rows.data, np.random.default_rng(0)).astype(np.float32)
    return rows


HARD = {
    "negative weights": lambda rows: changed(
        rows, lambda data, random: data * random.choice([-1, 1], len(data))
    ),
    "all negative": lambda rows: -rows,
    "equal weights": lambda rows: rows.sign(),
    "large values": lambda rows: rows * 1e12,
    "small values": lambda rows: rows * 1e-12,
    "wide norms": lambda rows: (
        sp.diags(10 ** np.random.default_rng(0).uniform(-2, 2, rows.shape[0])) @ rows
    ).tocsr(),
    "a third are one row": lambda rows: rows[
        np.where(np.arange(rows.shape[0]) % 3, np.arange(rows.shape[0]), 0)
    ],
    "half are empty": lambda rows: (sp.diags(np.arange(rows.shape[0]) % 2.0) @ rows).tocsr(),
    "a term in every row": lambda rows: sp.hstack([rows[:, 1:], np.ones((rows.shape[0], 1))]).tocsr(),
}


@pytest.mark.parametrize("spec", ["auto", "hnsw(8,ef_construction=30)/f32"])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("change", HARD.values(), ids=HARD)
@pytest.mark.cross_product
def test_hard_collections(change, metric, spec):
    rows, queries = change(ROWS), change(documents(400, seed=1))[np.arange(400) % 3 > 0]
    hits, scores = (
        anear.build(rows, metric=metric, spec=spec).search(queries),
        sparse_scores(rows, queries, metric),
    )
    assert sparse_recall(hits, scores, skip=np.diff(queries.indptr) == 0) >= 0.94
    assert_scores_right(hits, scores)


@pytest.mark.parametrize("encoder", ["f16", "blocked", "packed"])
def test_more_terms_than_two_bytes_hold(encoder):
    random = np.random.default_rng(0)
    rows = sp.random(4000, 400_000, 1e-4, "csr", np.float32, random)
    index = anear.build(rows, spec=f"postings/{encoder}")
    assert index.info()["dimension"] > 2**17
    assert_scores_right(index.search(rows[:50]), sparse_scores(rows, rows[:50], "ip"))
    assert index.search(rows[:50]).ids[:, 0].tolist() == list(range(50))


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("rows", [[{}], [{}] * 300, [{3: 1.0}], [{3: 1.0}] * 300, sp.csr_matrix((0, 5))])
def test_next_to_nothing(rows, structure):
    index = pickle.loads(pickle.dumps(anear.build(rows, spec=f"{structure}/f16")))
    assert len(index.search({3: 2})) == min(10, sum(len(row) for row in rows))


@pytest.mark.parametrize("spherical", [False, True])
def test_kmeans(spherical):
    rows = [
        {f"t{10 * (row % 3) + term}": 1 + (row * term) % 3 / 10 for term in range(4)} for row in range(90)
    ]
    centroids, labels = anear.kmeans(rows, 3, spherical=spherical, seed=1)
    dense = np.array([[row.get(f"t{term}", 0) for term in range(30)] for row in [*rows, *centroids]])
    metric = "cosine" if spherical else "l2"
    scores = sparse_scores(sp.csr_matrix(dense[90:]), sp.csr_matrix(dense[:90]), metric)
    assert set(labels) == {0, 1, 2} and (scores[np.arange(90), labels] >= scores.max(axis=1) - 1e-6).all()


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([{1: 1}, {2: np.nan}], {}, "row 1 has NaN at term 2"),
        ([{"a": 1}, {"b": 1e300}], {}, 'row 1 has infinity.* at term "b"'),
        ([{1: 1}, {"a": 1}], {}, 'row 1 of vectors has the string term "a", but earlier terms are integers'),
        ([{-1: 1}], {}, "has the term -1; terms are strings, or integers from 0"),
        ([{2**32: 1}], {}, "has the term 4294967296"),
        ([{1: "much"}], {}, "which is not a number"),
        ([{1: 1}, [1]], {}, "row 1 of vectors is .*list.*, but row 0 is a dict"),
        ({1: 1}, {}, "a list of rows, not one dict"),
        (ROWS * 1j, {}, "real numbers"),
        (sp.csr_matrix(([1], [2**32], [0, 1]), (1, 2**33)), {}, "integers from 0 to 2..32 - 1"),
        (ROWS, {"spec": "fused/f16"}, "fused cannot index sparse rows; use flat, hnsw, ivf, nsg, postings"),
        (ROWS, {"spec": "flat/f16 > pq"}, "cannot store sparse rows; use f32"),
        (ROWS, {"spec": "ivf(route=fused)/f16"}, "fused cannot index sparse rows"),
        (ROWS, {"spec": "hnsw(build=rabitq)/f16"}, "cannot store sparse rows"),
        (ROWS, {"spec": "ivf/residual/f16"}, "sparse rows cannot be residuals of centroids"),
        (ROWS, {"spec": "postings/bm25"}, "cannot store sparse rows"),
        (np.eye(3), {"spec": "postings/f16"}, "cannot index dense rows"),
        (np.eye(3), {"spec": "flat/packed"}, "cannot store dense rows"),
        (np.eye(3), {"spec": "flat/mass/f16"}, "mass is for sparse rows"),
    ],
)
def test_build_refuses(rows, options, message):
    with pytest.raises(anear.ArgumentError, match=message):
        anear.build(rows, **options)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"a": 1}, "a query has strings for terms, but the index has integers"),
        ({1: np.inf}, "query 0 has infinity"),
        (([1, 2], [1.0]), "as many values"),
        ((np.int32([1, 2]), np.float32([1])), "2 terms, but 1 values"),
        ((np.int32([-1]), np.float32([1])), "integers from 0"),
        (([0.5], [1]), "integers from 0"),
        (np.ones(3), "a query is dense, but the index is sparse"),
        ("words", "a query is text, but the index is sparse"),
    ],
)
def test_search_refuses(query, message):
    with pytest.raises(anear.ArgumentError, match=message):
        anear.build(ROWS[:20]).search(query)
