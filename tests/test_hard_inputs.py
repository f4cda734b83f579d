"""Collections that break other libraries, under default settings and under every structure."""

import numpy as np
import pytest

import anear
from oracle import METRICS, assert_same, assert_scores_right, embeddings, recall, true_scores

ROWS, QUERIES = 12_000, 300
SPECS = ["auto", "fused/f32", "fused/i8 > f32", "hnsw(order=bisect)/f32", "ivf/residual/f32"]
FAMILIES = ["nsg/f32", "forest(8)/f32", "lsh(16)/f32"]


def everyday(random):
    return embeddings(ROWS + QUERIES)


def a_third_are_one_row(random):
    vectors = everyday(random)
    vectors[QUERIES::3] = vectors[QUERIES]
    return vectors


def most_are_one_row(random):
    vectors = everyday(random)
    vectors[QUERIES:][random.random(ROWS) < 0.8] = vectors[-1]
    return vectors


def near_duplicates(random):
    vectors = everyday(random)
    vectors[QUERIES::3] = vectors[QUERIES] + 1e-3 * random.normal(size=(ROWS // 3, 48))
    return vectors


def every_row_twelve_times(random):
    vectors = everyday(random)
    vectors[QUERIES:] = np.tile(vectors[-ROWS // 12 :], (12, 1))
    return vectors


def clusters(count, radius):
    def make(random):
        labels = np.concatenate([random.integers(count, size=QUERIES), np.arange(ROWS) * count // ROWS])
        vectors = random.normal(size=(count, 48))[labels] + radius * everyday(random)
        vectors[-1] = 1000  # a lone outlier
        return vectors

    return make


COLLECTIONS = {
    "a third are one row": (a_third_are_one_row, METRICS),
    "most are one row": (most_are_one_row, ["cosine"]),
    "near duplicates": (near_duplicates, ["cosine", "l2"]),
    "every row twelve times": (every_row_twelve_times, ["l2"]),
    "few tight clusters": (clusters(10, 1e-3), ["l2"]),
    "few clusters": (clusters(10, 0.05), METRICS),
    "many clusters": (clusters(300, 0.05), ["cosine", "l2"]),
    "wide norms": (
        lambda random: everyday(random) * 10 ** random.uniform(-2, 2, (ROWS + QUERIES, 1)),
        METRICS,
    ),
    "large values": (lambda random: everyday(random) * 1e5, METRICS),
    "largest values": (lambda random: everyday(random) * 1e14, METRICS),
    "small values": (lambda random: everyday(random) * 1e-7, METRICS),
    "smallest values": (lambda random: everyday(random) * 1e-14, METRICS),
    "shared offset": (lambda random: everyday(random) + 1e3, ["l2"]),
    "one huge dimension": (lambda random: everyday(random) * np.r_[1000, np.ones(47)], ["l2", "ip"]),
    "constant dimensions": (lambda random: everyday(random) * (np.arange(48) % 2) + 7, METRICS),
    "uniform": (lambda random: random.uniform(size=(ROWS + QUERIES, 64)), METRICS),
    "rank two": (
        lambda random: random.normal(size=(ROWS + QUERIES, 2)) @ random.normal(size=(2, 512)),
        ["l2", "ip"],
    ),
    "one dimension": (lambda random: random.normal(size=(ROWS + QUERIES, 1)), METRICS),
    "all alike": (lambda random: np.ones((ROWS + QUERIES, 32)), METRICS),
    "all zero": (lambda random: np.zeros((ROWS + QUERIES, 32)), METRICS),
}


def collection(name):
    vectors = COLLECTIONS[name][0](np.random.default_rng(0)).astype(np.float32)
    return vectors[QUERIES:], vectors[:QUERIES]


@pytest.mark.parametrize("spec", SPECS + FAMILIES)
@pytest.mark.parametrize(
    ("name", "metric"), [(name, metric) for name in COLLECTIONS for metric in COLLECTIONS[name][1]]
)
@pytest.mark.cross_product(apart=("name", "spec"))
def test_recall_and_scores(name, metric, spec):
    rows, queries = collection(name)
    index, scores = anear.build(rows, metric=metric, spec=spec), true_scores(rows, queries, metric)
    hits = index.search(queries)
    assert recall(hits, scores) >= 0.94
    assert_scores_right(hits, scores)
    assert recall(index.search(queries, exact=True), scores) >= 0.99


@pytest.mark.parametrize("spec", FAMILIES[1:])
def test_duplicates_do_not_swell_a_bucket(spec):
    health = anear.build(collection("most are one row")[0], spec=spec).info()["health"]
    assert health["most_list"] < 5 * health["mean_list"]


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("name", ["few tight clusters", "few clusters", "many clusters", "rank two"])
@pytest.mark.cross_product(apart=("name", "spec"))
def test_every_row_finds_itself(name, spec):
    rows, _ = collection(name)
    ids = anear.build(rows, metric="l2", spec=spec).search(rows).ids
    assert (ids == np.arange(ROWS)[:, None]).any(axis=1).all()


@pytest.mark.parametrize("spec", SPECS + FAMILIES)
@pytest.mark.parametrize("name", ["a third are one row", "near duplicates"])
@pytest.mark.cross_product(apart=("name", "spec"))
def test_all_copies_can_be_found(name, spec):
    rows, _ = collection(name)
    index = anear.build(rows, metric="l2", spec=spec)
    assert sorted(index.search(rows[0], k=ROWS // 3).ids) == list(range(0, ROWS, 3))
    assert (index.search(rows[0], k=30).ids % 3 == 0).all()


@pytest.mark.parametrize("spec", [*SPECS[:3], "flat/i8 > residual/i8"])
@pytest.mark.parametrize("metric", ["cosine", "l2"])
@pytest.mark.parametrize("noise", [0.005, 0.02])
@pytest.mark.cross_product
def test_queries_within_a_crowd_of_near_duplicates(noise, metric, spec):
    vectors = embeddings(ROWS)
    vectors[:1600] = vectors[0] + noise * np.random.default_rng(0).normal(size=(1600, 48))
    rows, queries = vectors[100:], vectors[:100]
    index = anear.build(rows, metric=metric, spec=spec)
    hits = index.search(queries)
    assert (hits.scores >= index.search(queries, exact=True).scores[:, -1:]).mean() >= 0.94
    if (noise, metric) != (0.005, "cosine"):  # those cosines differ by less than 16 bits a value can tell
        assert recall(hits, true_scores(rows, queries, metric)) >= 0.94
    assert_same(hits[3], index.search(queries[3]))
    assert (index.search(rows[:200]).ids == np.arange(200)[:, None]).any(axis=1).all()


@pytest.mark.parametrize(("metric", "spec"), [("l2", "auto"), ("cosine", "hnsw(edges=products)/f32")])
def test_more_neighbours_than_a_cluster_has(metric, spec):
    random = np.random.default_rng(0)
    vectors = 0.3 * random.normal(size=(30_040, 24)) @ random.normal(size=(24, 64))
    vectors += 3 * random.normal(size=(60, 64))[random.integers(60, size=len(vectors))]
    rows, queries, allowed = vectors[40:], vectors[:40], np.arange(30_000) % 4 == 0
    index, scores = anear.build(rows, metric=metric, spec=spec), true_scores(rows, queries, metric)
    for k in (600, 800):
        assert recall(index.search(queries, k, recall=0.99), scores) >= 0.98
        assert recall(index.search(queries, k), scores) >= 0.94
        assert (
            recall(index.search(queries, k // 4, allow=allowed), np.where(allowed, scores, -np.inf)) >= 0.94
        )
    leasts = np.sort(scores)[:, -800]
    found = [
        len(index.search(query, None, min_score=least)) for query, least in zip(queries, leasts, strict=True)
    ]
    assert np.mean(found) >= 0.94 * 800


def test_a_large_offset_under_cosine_is_not_taken_for_ties(rows, queries):
    index = anear.build(rows + 200)
    found, exact = (index.search(queries + 200, exact=exact).scores for exact in (False, True))
    assert index.info()["spec"].endswith("/f32")
    assert (found >= exact[:, -1:]).mean() >= 0.94


def test_rows_that_all_have_many_copies(queries):
    rows = np.repeat(embeddings(200), 60, axis=0)
    index = anear.build(rows)
    assert recall(index.search(queries), true_scores(rows, queries, "cosine")) >= 0.99
    assert index.info()["recall"] == 1 and "many copies" in index.info()["reason"]


@pytest.mark.parametrize("spec", SPECS)
def test_zero_vectors_score_zero_under_cosine(spec, queries):
    rows = embeddings(ROWS)
    rows[::50] = 0
    index = anear.build(rows, spec=spec)
    assert recall(index.search(queries), true_scores(rows, queries, "cosine")) >= 0.94
    assert index.search(np.zeros(48)).scores.tolist() == [0] * 10
    everything = index.search(queries[0], k=ROWS)
    assert np.abs(everything.scores[everything.ids % 50 == 0]).max() < 1e-5


def test_cosine_ignores_any_scale():
    rows = embeddings(200)
    scaled = rows * np.float32(10) ** np.linspace(-36, 37, 200, dtype=np.float32)[:, None]
    hits = anear.build(scaled).search(scaled)
    assert recall(hits, true_scores(rows, rows, "cosine")) == 1


@pytest.mark.parametrize(
    "spec",
    [
        *SPECS,
        "flat/f16",
        "flat/pq(5) > f32",
        "fused/rabitq > residual/f16",
        "ivf(50)/residual/pq(5,bits=4) > f32",
    ],
)
@pytest.mark.parametrize("dimension", [1, 2, 7, 33, 1100])
@pytest.mark.parametrize("count", [1, 2, 11, 300])
@pytest.mark.cross_product
def test_few_rows_of_any_dimension(count, dimension, spec):
    rows, queries = embeddings(count, dimension), embeddings(200, dimension, seed=1)
    index, scores = anear.build(rows, metric="l2", spec=spec), true_scores(rows, queries, "l2")
    assert recall(index.search(queries, min(count, 10)), scores) >= 0.94
    assert sorted(index.search(queries[0], k=count + 5).ids) == list(range(count))


@pytest.mark.parametrize("nothing", [[], np.empty((0, 4))])
@pytest.mark.parametrize("spec", ["auto", "fused/i8"])
def test_no_rows(nothing, spec, tmp_path):
    anear.build(nothing, spec=spec).save(tmp_path / "index")
    index = anear.load(tmp_path / "index")
    assert len(index) == len(index.search([1, 2, 3, 4]).ids) == index.info()["rows"] == 0
    assert index.search(np.ones((2, 4)), k=3).ids.tolist() == [[-1] * 3] * 2


def test_no_queries(index):
    assert index.search(np.empty((0, 48))).ids.shape == index.search([]).ids.shape == (0, 10)


def test_the_largest_dimension():
    rows = embeddings(300, 65_536)
    hits = anear.build(rows, metric="ip").search(rows[:20])
    assert recall(hits, true_scores(rows, rows[:20], "ip")) >= 0.99


@pytest.mark.parametrize("spec", ["ivf/residual/pq(bits=4)", "ivf/residual/rabitq(4)", "flat/pq"])
def test_an_outlier_does_not_harm_coarse_codes(spec, queries):
    rows, recalls = embeddings(4000), []
    for scale in (1, 1e4):
        rows[0] *= scale
        index, scores = anear.build(rows, metric="l2", spec=spec), true_scores(rows, queries, "l2")
        recalls.append([recall(index.search(queries, exact=exact), scores) for exact in (False, True)])
    np.testing.assert_allclose(*recalls, atol=0.03)


@pytest.mark.parametrize(("encoder", "least"), [("i4", 0.9), ("rabitq(1)", 0.55), ("rabitq(8)", 0.97)])
def test_residual_codes_tell_rows_of_tight_clusters_apart(encoder, least):
    vectors = clusters(10, 0.01)(np.random.default_rng(0))[:-1]
    rows, queries = vectors[QUERIES::3], vectors[:100]
    index = anear.build(rows, metric="l2", spec=f"ivf/residual/{encoder}")
    assert recall(index.search(queries, exact=True), true_scores(rows, queries, "l2")) >= least
