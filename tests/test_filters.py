import functools
import re

import numpy as np
import pytest

import anear
from oracle import assert_same, documents, embeddings, recall, sparse_recall, sparse_scores, true_scores

ROWS = embeddings(12_000, 128)
LUCK = np.random.default_rng(0).permutation(len(ROWS))
# The queries lie at one end of a direction, and `far` counts from the other.
ALONG = ROWS @ ROWS[0]
QUERIES = np.array(sorted(embeddings(1000, 128, seed=1), key=ROWS[0].dot)[-100:])
META = {"luck": LUCK, "far": np.argsort(np.argsort(ALONG))}


@functools.cache
def built(spec, metric):
    return anear.build(ROWS, metric=metric, spec=spec, meta=META)


@pytest.mark.parametrize(
    ("spec", "metric"),
    [
        ("auto", "cosine"),
        ("fused(order=bisect)/i8 > residual/i8", "ip"),
        ("hnsw(ef_construction=60)/f16", "l2"),
        ("ivf(spill=1)/pq(bits=4) > f16", "cosine"),
        ("forest(8)/f16", "ip"),
        ("ivf/residual/pq(bits=4) > f16", "l2"),
        ("ivf/f32", "cosine"),
        ("flat/rabitq > f16", "cosine"),
    ],
)
def test_recall_at_every_selectivity(spec, metric):
    index, scores = built(spec, metric), true_scores(ROWS, QUERIES, metric)
    for field, ranks in META.items():
        for share in (0.001, 0.01, 0.1, 0.3, 0.5, 0.9):
            where, mask = {field: {"$lt": share * len(ROWS)}}, ranks < share * len(ROWS)
            hits = index.search(QUERIES, where=where)
            assert mask[hits.ids].all() and (hits.ids >= 0).all()
            assert recall(hits, np.where(mask, scores, -np.inf)) >= 0.94, (field, share)
            assert_same(hits[3], index.search(QUERIES[3], where=where))
            exact = index.search(QUERIES[:20], where=where, exact=True)
            assert recall(exact, np.where(mask, scores, -np.inf)[:20]) >= 0.99
            for allow in (mask, np.flatnonzero(mask)):
                assert_same(index.search(QUERIES[:20], allow=allow, exact=True), exact)


@pytest.mark.parametrize(
    "spec", ["auto", "postings(1,neighbours=4)/f16", "hnsw(ef_construction=40)/f16", "ivf/f16"]
)
def test_sparse_recall_at_every_selectivity(spec):
    rows, queries = documents(6000), documents(100, entries=12, seed=1)
    index, scores = anear.build(rows, spec=spec), sparse_scores(rows, queries, "ip")
    for ranks in (LUCK[LUCK < 6000], np.argsort(np.argsort(scores.sum(axis=0)))):
        for share in (0.003, 0.1, 0.5, 0.9):
            mask = ranks < share * 6000
            assert sparse_recall(index.search(queries, allow=mask), scores * mask) >= 0.94, share


@pytest.mark.parametrize(
    "spec", ["hnsw(edges=products)/rabitq(1) > f16", "flat/rabitq(1) > f16", "ivf/pq(bits=4) > f16"]
)
def test_a_filter_that_leaves_only_other_clusters(spec):
    random, clusters = np.random.default_rng(0), np.arange(12_000) % 30
    centres = random.normal(size=(30, 64))
    rows, queries = (
        centres[each] + 0.35 * random.normal(size=(len(each), 64)) for each in (clusters, clusters[:200] % 3)
    )
    hits = anear.build(rows, spec=spec, meta={"cluster": clusters}).search(
        queries, where={"cluster": {"$gte": 6}}
    )
    assert recall(hits, np.where(clusters >= 6, true_scores(rows, queries, "cosine"), -2)) >= 0.94


def test_copies_that_pass_are_found_behind_those_that_do_not(rows):
    rows = rows[:4000].copy()
    rows[::4] = rows[0]
    index = anear.build(rows, spec="fused/i8 > residual/i8")
    assert index.search(rows[0], allow=np.arange(4000) >= 400).ids.tolist() == list(range(400, 440, 4))


def test_fewer_matches_than_k():
    index = built("auto", "cosine")
    assert sorted(index.search(QUERIES[0], where={"luck": {"$lt": 3}}).ids) == sorted(
        np.flatnonzero(LUCK < 3)
    )
    for nothing in ({"where": {"luck": -1}}, {"allow": []}, {"allow": [10**9]}, {"where": {"$or": []}}):
        assert len(index.search(QUERIES[0], **nothing)) == 0
        assert (index.search(QUERIES, **nothing).ids == -1).all()
    assert_same(index.search(QUERIES, where={}), index.search(QUERIES))


def test_forms_of_allow():
    index, mask = built("auto", "cosine"), np.isin(np.arange(100), [3, 50, 99])
    forms = [
        [99, 3, 50, 3],
        {3, 50, 99},
        np.uint8([3, 50, 99]),
        iter([3, 50, 99]),
        mask,
        mask.tolist(),
        [flag or None for flag in mask],
        np.repeat(mask, 2)[::2],
    ]
    for allow in forms:
        assert sorted(index.search(QUERIES[0], allow=allow).ids) == [3, 50, 99]
    assert index.search(
        QUERIES[0], allow=mask, where={"luck": {"$ne": LUCK[3]}, "far": {"$ne": META["far"][99]}}
    ).ids.tolist() == [50]


@pytest.mark.parametrize("count", [1, 20, 150, 1500])
def test_a_radius_of_any_size(count):
    index, scores = built("auto", "cosine"), true_scores(ROWS, QUERIES[:20], "cosine")
    found = 0
    for query, own in zip(QUERIES, scores, strict=False):
        order = np.argsort(-own)
        least = own[order[count - 1 : count + 1]].mean()
        assert len(set(index.search(query, None, min_score=least, exact=True).ids) ^ set(order[:count])) <= 1
        found += np.isin(index.search(query, None, min_score=least).ids, order[:count]).sum()
    assert found >= 0.95 * count * len(scores)


@pytest.mark.parametrize(("metric", "least"), [("cosine", 0.8), ("l2", -70)])
def test_radius(metric, least):
    index, scores = built("auto", metric), true_scores(ROWS, QUERIES, metric)
    for where, mask in ((None, True), ({"luck": {"$lt": 4000}}, LUCK < 4000)):
        within = (scores >= least) & mask
        assert within.sum(axis=1).max() > 40
        hits = index.search(QUERIES, None, min_score=least, where=where)
        assert hits.ids.shape[1] == max(map(len, hits)) and all((each.scores >= least).all() for each in hits)
        assert sum(row[each.ids].sum() for row, each in zip(within, hits, strict=True)) >= 0.95 * within.sum()
        assert_same(hits[7], index.search(QUERIES[7], None, min_score=least, where=where))
        exact = index.search(QUERIES, None, min_score=least, where=where, exact=True)
        assert abs(sum(map(len, exact)) - within.sum()) <= 0.002 * within.sum()
    assert [len(each) for each in index.search(QUERIES, 5, min_score=least, exact=True)] == np.minimum(
        (scores >= least).sum(axis=1), 5
    ).tolist()
    assert len(index.search(QUERIES[0], None, min_score=-np.inf)) == len(ROWS)
    assert index.search(QUERIES, None, min_score=2).ids.shape == (len(QUERIES), 0)


def nested(depth):
    return functools.reduce(lambda inner, _: {"$not": inner}, range(depth), {"luck": 1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"lucky": 1}}, 'unknown field "lucky"; its fields are "far", "luck"'),
        ({"where": {"$or": [{"luck": 1}, {"x": {"$exists": False}}]}}, 'unknown field "x"'),
        ({"where": {"luck": "1"}}, '"luck" cannot be used: "1" is text, but the field holds numbers'),
        ({"where": {"luck": {"$in": [1, True]}}}, "true is a boolean"),
        ({"where": {"luck": {"$gt": None}}}, "takes a value"),
        ({"where": {"luck": {"gt": 1}}}, 'unknown operator "gt"'),
        ({"where": {"luck": [1, 2]}}, "use $in"),
        ({"where": {"luck": {"$in": 1}}}, "takes a list"),
        ({"where": {"luck": {}}}, "has no operator"),
        ({"where": {"$and": {"luck": 1}}}, "takes a list of conditions"),
        ({"where": {"$gt": 1}}, "a field, $and, $or or $not is needed"),
        ({"where": {1: 1}}, "must be a string"),
        ({"where": "luck = 1"}, "an object of fields is needed"),
        ({"where": {"luck": object()}}, "is not a string, a number"),
        ({"where": nested(100_000 // 100)}, "nested more than 64 levels"),
        ({"wher": {"luck": 1}}, 'unknown search option "wher"'),
        ({"allow": ["a"]}, 'the id "a" is a string'),
        ({"allow": [1.5]}, "item 0 of allow is 1.5"),
        ({"allow": np.array([-1])}, "item 0 of allow is -1"),
        ({"allow": np.ones((2, 2), bool)}, "one dimension"),
        ({"min_score": float("nan")}, "min_score"),
        ({"k": None}, "None needs min_score"),
    ],
)
def test_bad_filters(options, message):
    with pytest.raises(anear.ArgumentError, match=re.escape(message)):
        built("auto", "cosine").search(QUERIES[0], **options)


def test_filters_are_checked_with_no_rows():
    for options in ({"where": {"tenant": "acme"}}, {"wher": {"tenant": "acme"}}):
        with pytest.raises(anear.ArgumentError, match="unknown"):
            anear.build([]).search([1.0], **options)
    assert len(built("auto", "cosine").search(QUERIES[0], where=nested(62))) == 1
