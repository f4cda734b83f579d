"""Seeded collections, and brute force in 64 bits to judge searches by."""

import numpy as np
import scipy.sparse as sp

METRICS = ["cosine", "ip", "l2"]


def embeddings(rows, dimension=48, seed=0, rank=10):
    """Rows near a curved surface of few dimensions, as a model's are. All seeds share the surface."""
    surface, random = np.random.default_rng(99), np.random.default_rng(seed)
    hidden = np.tanh(random.normal(size=(rows, rank)) @ surface.normal(size=(rank, 32)) / 2)
    vectors = hidden @ surface.normal(size=(32, dimension)) / 4 + 0.05 * random.normal(size=(rows, dimension))
    return vectors.astype(np.float32)


def true_scores(rows, queries, metric):
    rows, queries = np.asarray(rows, np.float64), np.asarray(queries, np.float64)
    if metric == "l2":
        centre = np.median(rows, axis=0)
        rows, queries = rows - centre, queries - centre
        return 2 * queries @ rows.T - (rows**2).sum(axis=1) - (queries**2).sum(axis=1, keepdims=True)
    if metric == "cosine":
        rows, queries = (
            x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-300) for x in (rows, queries)
        )
    return queries @ rows.T


def recall(hits, scores):
    """The share of `hits` that are among the true best, given all true `scores`. Ties count."""
    k = hits.ids.shape[1]
    assert all(len(set(ids)) == k for ids in hits.ids.tolist()), "a row was returned twice"
    last = np.partition(scores, -k, axis=1)[:, -k, None]
    return (np.take_along_axis(scores, hits.ids, axis=1) >= last - 1e-6 * np.abs(last)).mean()


def assert_scores_right(hits, scores, tolerance=1e-4):
    """Scores are sorted, and true to within `tolerance` of the spread of each query's scores."""
    assert (np.diff(hits.scores, axis=1) <= 0).all()
    true = np.take_along_axis(scores, hits.ids, axis=1)
    allowed = tolerance * np.ptp(scores, axis=1, keepdims=True) + 1e-6 * np.abs(true)
    assert (np.abs(hits.scores - true) <= allowed).all()


def assert_same(hits, other):
    np.testing.assert_array_equal(hits.ids, other.ids)
    np.testing.assert_array_equal(hits.scores, other.scores)


def documents(rows, entries=40, seed=0, terms=3000):
    """Sparse rows that each mix two topics, as a model's do. All seeds share the topics."""
    topics, random = np.random.default_rng(99).integers(terms, size=(300, 150)), np.random.default_rng(seed)
    mixed = np.take_along_axis(
        random.integers(300, size=(rows, 2)), random.integers(2, size=(rows, entries)), 1
    )
    chosen = topics[mixed, (150 * random.random((rows, entries)) ** 2).astype(int)] ** 2 // terms
    weights = np.log1p(random.exponential(size=(rows, entries)) * (0.2 + chosen / terms)).astype(np.float32)
    matrix = sp.csr_matrix((weights.ravel(), chosen.ravel(), np.arange(rows + 1) * entries), (rows, terms))
    matrix.sum_duplicates()
    return matrix


def sparse_scores(rows, queries, metric):
    rows, queries = rows.astype(np.float64), queries.astype(np.float64)
    products = (queries @ rows.T).toarray()
    of_queries, of_rows = (np.asarray(x.multiply(x).sum(axis=1)).reshape(-1, 1) for x in (queries, rows))
    if metric == "l2":
        return 2 * products - of_queries - of_rows.T
    return products / np.maximum(np.sqrt(of_queries * of_rows.T), 1e-300) if metric == "cosine" else products


def sparse_recall(hits, scores, k=10, skip=None):
    """Like `recall`, where rows that score 0 are no hits."""
    found = wanted = 0
    for at, (each, true) in enumerate(zip(hits, scores, strict=True)):
        assert len(set(each.ids)) == len(each), "a row was returned twice"
        best = np.partition(true, -k)[-k:]
        if skip is None or not skip[at]:
            found += min(
                (true[each.ids] >= best.min() - 1e-6 * abs(best.min())).sum(), np.count_nonzero(best)
            )
            wanted += np.count_nonzero(best)
    return found / wanted


def passages(rows, tokens=12, seed=0, dimension=24):
    """Rows of 1 to twice so many tokens, each near a word of the row's topic. All seeds share the words."""
    shared, random = np.random.default_rng(99), np.random.default_rng(seed)
    words, topics = shared.normal(size=(600, dimension)), shared.integers(600, size=(80, 30))
    chosen = (random.choice(topics[random.integers(80)], random.integers(1, 2 * tokens)) for _ in range(rows))
    return [
        (words[each] + 0.4 * random.normal(size=(len(each), dimension))).astype(np.float32) for each in chosen
    ]


def max_sim(rows, queries, metric):
    """Each query's score of each row. One with no tokens has -inf."""
    lengths, tokens = np.array([len(row) for row in rows]), np.concatenate(rows)
    starts, scores = (np.cumsum(lengths) - lengths)[lengths > 0], np.full((len(queries), len(rows)), -np.inf)
    for own, query in zip(scores, queries, strict=True):
        own[lengths > 0] = np.maximum.reduceat(true_scores(tokens, query, metric), starts, axis=1).sum(axis=0)
    return scores
