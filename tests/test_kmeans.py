import numpy as np
import pytest

import anear
from oracle import embeddings, true_scores

ROWS = embeddings(6000)


def error(rows, centroids, labels):
    return ((rows - centroids[labels]) ** 2).sum(axis=1).mean()


def lloyd(rows, k, rounds):
    centroids = rows[:k]
    for _ in range(rounds):
        labels = true_scores(centroids, rows, "l2").argmax(axis=1)
        centroids = np.array([rows[labels == label].mean(axis=0) for label in range(k)])
    return centroids, true_scores(centroids, rows, "l2").argmax(axis=1)


@pytest.mark.parametrize("assign", [None, "auto", "hnsw/f16", "ivf/i8 > f32"])
def test_as_good_as_plain_lloyd(assign):
    centroids, labels = anear.kmeans(ROWS, 100, assign=assign)
    assert (centroids.shape, centroids.dtype, labels.dtype) == ((100, 48), np.float32, np.int64)
    assert error(ROWS, centroids, labels) <= 1.02 * error(ROWS, *lloyd(ROWS, 100, 10))
    nearest = true_scores(centroids, ROWS, "l2").argmax(axis=1)
    assert (labels == nearest).mean() >= (0.98 if assign else 0.9999)


def test_spherical_goes_by_direction():
    scaled = ROWS * 2.0 ** np.random.default_rng(0).integers(-9, 9, (len(ROWS), 1))
    centroids, labels = anear.kmeans(scaled, 30, spherical=True)
    np.testing.assert_allclose(np.linalg.norm(centroids, axis=1), 1, rtol=1e-5)
    assert (labels == true_scores(centroids, ROWS, "cosine").argmax(axis=1)).mean() >= 0.9999


def test_more_rounds_and_a_larger_sample_do_better():
    errors = [
        error(ROWS, *anear.kmeans(ROWS, 50, rounds=rounds, sample=sample))
        for rounds, sample in [(0, 99), (9, 4), (9, 99)]
    ]
    assert errors == sorted(errors, reverse=True)


@pytest.mark.parametrize(
    "rows", [np.ones((40, 3)), np.zeros((40, 3)), ROWS[:40], np.repeat(ROWS[:5], 8, axis=0)]
)
@pytest.mark.parametrize("k", [1, 7, 40])
@pytest.mark.parametrize("spherical", [False, True])
def test_no_cluster_is_empty(rows, k, spherical):
    centroids, labels = anear.kmeans(rows, k, spherical=spherical)
    assert set(labels) == set(range(k)) and np.isfinite(centroids).all()


def test_copies_take_one_cluster():
    rows = ROWS[:3000] * (np.arange(3000) % 2)[:, None]
    centroids, labels = anear.kmeans(rows, 50)
    assert (labels == true_scores(centroids, rows, "l2").argmax(axis=1)).all()


def test_the_same_at_any_thread_count():
    rows = embeddings(30_000)
    one, many, other = (anear.kmeans(rows, 200, **given) for given in ({"threads": 1}, {}, {"seed": 1}))
    assert all((a == b).all() for a, b in zip(one, many, strict=True))
    assert (one[1] != other[1]).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be from 1 to the number of rows, 9, not 0"),
        ({"k": 10}, "not 10"),
        ({"k": 2, "sample": 0}, "sample must be at least 1"),
        ({"k": 2, "assign": "hnsw"}, "an encoder must follow"),
        ({"k": 2, "niter": 5}, "unknown kmeans option 'niter'"),
    ],
)
def test_refuses(options, message):
    with pytest.raises(anear.ArgumentError, match=message):
        anear.kmeans(ROWS[:9], **options)
