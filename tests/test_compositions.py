"""Every structure, encoder, metric and way of rescoring, against brute force and through a file."""

import pytest

import anear
from oracle import METRICS, assert_same, assert_scores_right, embeddings, recall, true_scores

ROWS, QUERIES = embeddings(3000, 50), embeddings(200, 50, seed=1)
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
}


@pytest.mark.parametrize("rescoring", ["", " > f16", " > residual/rabitq(4) > residual/i8"])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("structure", ["flat", "fused"])
def test_composition(structure, encoder, metric, rescoring, tmp_path):
    index = anear.build(ROWS, metric=metric, spec=f"{structure}/{encoder}{rescoring}")
    hits, scores = index.search(QUERIES), true_scores(ROWS, QUERIES, metric)
    assert recall(hits, scores) >= (0.94 if rescoring else ENCODERS[encoder])
    assert recall(hits, scores) >= index.info()["recall"] - 0.04
    if rescoring:
        assert_scores_right(hits, scores, tolerance=1e-3)
    assert_same(hits[5], index.search(QUERIES[5]))

    index.save(tmp_path / "index")
    loaded = anear.load(tmp_path / "index", mmap=True)
    assert_same(loaded.search(QUERIES), hits)
    assert loaded.info() == index.info()
