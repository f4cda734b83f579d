"""Every structure, encoder, metric and way of rescoring, against brute force and through a file."""

import pickle

import pytest

import anear
from oracle import METRICS, assert_same, assert_scores_right, embeddings, recall, true_scores

ROWS, QUERIES = embeddings(3000, 50), embeddings(200, 50, seed=1)
SCORES = {metric: true_scores(ROWS, QUERIES, metric) for metric in METRICS}
STRUCTURES = [
    "flat",
    "fused",
    "hnsw(ef_construction=60)",
    "vamana(ef_construction=40)",
    "nsg",
    "ivf",
    "ivf/residual",
    "ivf(spill=1)",
    "ivf(spill=1)/residual",
    "lsh(16)",
    "forest(8)",
    "flat/centroid/residual",
]
# Each encoder, and the recall that it must give with no rescoring.
ENCODERS = {
    "f32": 0.94,
    "f16": 0.94,
    "bf16": 0.94,
    "fixed(16)": 0.94,
    "fixed(8)": 0.93,
    "i8": 0.93,
    "i4": 0.75,
    "rabitq(8)": 0.93,
    "rabitq(4)": 0.75,
    "rabitq(2)": 0.55,
    "rabitq(1)": 0.5,
    "pq(13)": 0.6,
    "pq(13,norms=true)": 0.55,
    "pq(23,bits=4)": 0.5,
    "pq(25,bits=4,loss=anisotropic)": 0.45,
    "opq/pq(13)": 0.6,
    "pca(32)/i8": 0.8,
    "prefix(48)/f16": 0.7,
    "bytes": 0.93,
    "binary": 0.3,
}


def check(spec, metric, least_recall, tmp_path):
    index = anear.build(ROWS, metric=metric, spec=spec)
    hits = index.search(QUERIES)
    assert recall(hits, SCORES[metric]) >= max(least_recall, index.info()["recall"] - 0.04)
    assert_same(hits[5], index.search(QUERIES[5]))

    index.save(tmp_path / "index")
    loaded = anear.load(tmp_path / "index", mmap=True)
    assert_same(loaded.search(QUERIES), hits)
    assert loaded.info() == index.info()
    return index, hits


@pytest.mark.parametrize("rescoring", ["", " > f16", " > residual/rabitq(4) > residual/i8"])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.cross_product(apart=("structure", "encoder"))
def test_composition(structure, encoder, metric, rescoring, tmp_path):
    _, hits = check(
        f"{structure}/{encoder}{rescoring}", metric, 0.94 if rescoring else ENCODERS[encoder], tmp_path
    )
    if rescoring:
        assert_scores_right(hits, SCORES[metric], tolerance=1e-3)


GRAPH_OPTIONS = [
    *(
        f"links={links},order={order}"
        for links in ("plain", "fixed", "packed")
        for order in ("none", "bisect")
    ),
    *(
        f"edges={edges},build={build}"
        for edges in ("insertion,ef_construction=50", "products")
        for build in ("f16", "i4")
    ),
]
ROUTES = ["flat/f32", "hnsw", "fused", "ivf(5)", "ivf(9,route=ivf(2))/residual/pq > f16"]


@pytest.mark.parametrize("graph", ["hnsw", "fused"])
@pytest.mark.parametrize("options", GRAPH_OPTIONS)
@pytest.mark.cross_product(apart=("graph", "options"))
def test_options_of_graphs(graph, options, tmp_path):
    test_options_of_structures(f"{graph}({options})", tmp_path)


@pytest.mark.parametrize(
    "structure",
    [
        *(f"ivf(100,route={route})" for route in ROUTES),
        "hnsw(ef_construction=30,build=pq(25))",
        "ivf(1)",
        "ivf(100000)",
        "hnsw(2)",
        "hnsw(256)",
    ],
)
def test_options_of_structures(structure, tmp_path):
    spec = f"{structure}/i8 > residual/i8"
    index, hits = check(spec, "l2", 0.94, tmp_path)
    assert_scores_right(hits, SCORES["l2"])
    assert recall(index.search(QUERIES, exact=True), SCORES["l2"]) >= 0.999
    assert pickle.dumps(anear.build(ROWS, metric="l2", spec=spec, threads=1)) == pickle.dumps(index)


def test_layouts_hold_the_same_graph(rows, queries):
    plain = anear.build(rows, spec="hnsw/f32")
    size = plain.info()["bytes_per_row"]["structure"]
    for options, share in [("links=fixed", 1.5), ("links=packed", 0.7), ("links=packed,order=bisect", 0.6)]:
        other = anear.build(rows, spec=f"hnsw({options})/f32")
        assert_same(other.search(queries, ef=20), plain.search(queries, ef=20))
        assert other.info()["bytes_per_row"]["structure"] <= share * size


@pytest.mark.parametrize("spec", ["flat/rabitq(4)", "flat/pq(bits=4)", "flat/pq", "flat/rabitq > i8"])
def test_scans_agree_at_any_thread_count(spec):
    rows, queries = embeddings(60_000, 100), embeddings(30, 100, seed=1)
    index = anear.build(rows, spec=spec, sample_queries=queries)
    batch = index.search(queries)
    assert_same(batch, index.search(queries, threads=1))
    for at, query in enumerate(queries):
        assert_same(batch[at], index.search(query))


@pytest.mark.parametrize(
    ("plain", "improved", "settings"),
    [
        ("flat/pq(10)", "flat/opq/pq(10)", {}),
        ("ivf(50)/f32", "ivf(50,spill=1)/f32", {"nprobe": 2}),
    ],
)
def test_refinements_find_more(plain, improved, settings):
    before, after = (
        recall(anear.build(ROWS, spec=spec).search(QUERIES, **settings), SCORES["cosine"])
        for spec in (plain, improved)
    )
    assert after > before + 0.03


def test_anisotropic_codes_err_less_along_their_rows():
    def error_along(loss):
        decoded = (
            anear.build(ROWS, metric="ip", spec=f"flat/pq(25,bits=4,loss={loss})").get(range(3000)).vectors
        )
        return (((decoded - ROWS) * ROWS).sum(axis=1) ** 2).mean()

    assert error_along("anisotropic") < 0.8 * error_along("squared")


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("flat/prefix(51)/f32", "at most 50"),
        ("flat/i8 > pca(64)/f32", "at most 50"),
        ("vamana(0.9)/f16", "from 1 to 4"),
        ("forest(0)/f16", "from 1 to 512"),
        ("lsh(bits=40)/f16", "from 1 to 22"),
        ("ivf(spill=2)/f16", "one of 0, 1"),
        ("flat/pq(loss=other)", "one of squared, anisotropic"),
    ],
)
def test_unfit_options_are_refused_with_what_fits(spec, cause):
    with pytest.raises(anear.ArgumentError, match=cause):
        anear.build(ROWS, spec=spec)
