"""Named fields, and trees of queries over them beside plain Python."""

import pickle
import threading
from random import Random

import numpy as np
import pytest

import anear
from anear import Fuse, Near
from model import MAKERS, scores
from oracle import assert_same

RANDOM = Random(0)
ROWS = {name: [make(RANDOM) for _ in range(700)] for name, make in MAKERS.items()}
QUERIES = {name: [make(RANDOM) for _ in range(6)] for name, make in MAKERS.items()}
METRICS = {"dense": "l2", "sparse": "ip", "tokens": "cosine"}
ALLOWED = [id for id in range(700) if id % 3 and id % 50 != 1]


@pytest.fixture(scope="module")
def index():
    """Two segments, with deleted rows."""
    parts = [
        ({name: rows[part] for name, rows in ROWS.items()}, {"kept": (np.arange(700) % 3 > 0)[part]})
        for part in (slice(600), slice(600, 700))
    ]
    spec = {"dense": "hnsw(order=bisect)/i8 > f32", "sparse": "postings/f32", "tokens": "late/i8 > f32"}
    index = anear.build(parts[0][0], meta=parts[0][1], metric=METRICS, spec=spec)
    index.add(parts[1][0], meta=parts[1][1])
    index.delete(range(1, 700, 50))
    assert len(index.info()["segments"]) == 2
    return index


def best(scored):
    return sorted(scored, key=lambda hit: -hit[1])


def plain(tree, query, k=None):
    """What a tree, written as nested tuples, gives one query."""
    match tree:
        case str(name):
            rows = {id: row for id, row in enumerate(ROWS[name]) if id % 50 != 1}
            true = scores(rows, QUERIES[name][query], METRICS.get(name))
            return best((id, true[id]) for id in ALLOWED if id in true)[: k or 100]
        case ("top", source, count):
            return plain(source, query, count)[:count][:k]
        case ("rerank", source, str(name)):
            true = scores(
                {id: row for id, row in enumerate(ROWS[name]) if id % 50 != 1},
                QUERIES[name][query],
                METRICS.get(name),
            )
            return best(
                (id, true.get(id, 0)) for id, _ in plain(source, query) if name != "tokens" or id in true
            )[:k]
        case ("rerank", source, function):
            ids = np.array([id for id, _ in plain(source, query)], int)
            return best(zip(ids, function(ids), strict=True))[:k]
    _, method, weights, *sources = tree
    lists = [dict(plain(source, query)) for source in sources]
    sums = {id: 0 for each in lists for id in each}
    for weight, each in zip(weights, lists, strict=True):
        low, high = min(each.values(), default=0), max(each.values(), default=0)
        shares = {
            id: {
                "rrf": 1 / (60 + rank),
                "sum": score,
                "minmax": (score - low) / (high - low) if high > low else 1,
            }[method]
            for rank, (id, score) in enumerate(each.items(), 1)
        }
        for id in sums:
            sums[id] += weight * shares.get(id, min(low, 0) if method == "sum" else 0)
    return best(sums.items())[:k]


def staged(tree, query):
    match tree:
        case str(name):
            return Near(name, QUERIES[name][query])
        case ("top", source, count):
            return staged(source, query).top(count)
        case ("rerank", source, by):
            return staged(source, query).rerank(staged(by, query) if isinstance(by, str) else by)
    _, method, weights, *sources = tree
    return Fuse(*(staged(source, query) for source in sources), method=method, weights=weights)


def scrambled(ids):
    return ids * 37 % 101


@pytest.mark.parametrize(
    "tree",
    [
        *MAKERS,
        *(("rerank", ("top", first, 40), then) for first in MAKERS for then in MAKERS if first != then),
        *(
            ("fuse", method, [1, 0.5, 2], ("top", "dense", 30), "text", "tokens")
            for method in ("rrf", "minmax", "sum")
        ),
        ("fuse", "rrf", [1, 1], "dense", "sparse"),
        ("rerank", ("top", "dense", 5), scrambled),
        (
            "rerank",
            (
                "top",
                (
                    "fuse",
                    "rrf",
                    [1, 1],
                    ("top", ("rerank", "sparse", "tokens"), 15),
                    ("fuse", "minmax", [1, 3], "text", "dense"),
                ),
                40,
            ),
            scrambled,
        ),
    ],
    ids=lambda tree: str(tree)[:60].partition("<")[0],
)
def test_a_tree_equals_plain_python(index, tree):
    batch = index.search(staged(tree, slice(None)), 12, exact=True, where={"kept": True})
    for query in range(6):
        hits, wanted = (
            index.search(staged(tree, query), 12, exact=True, where={"kept": True}),
            plain(tree, query, 12),
        )
        assert hits.ids.tolist() == [id for id, _ in wanted]
        assert hits.scores.tolist() == pytest.approx([score for _, score in wanted], rel=1e-4, abs=1e-5)
        assert hits.meta == [{"kept": True}] * len(hits)
        assert_same(batch[query], hits)


def test_reranking_by_stages_loses_nothing(index):
    tree = Near("sparse", QUERIES["sparse"]).top(300).rerank(Near("tokens", QUERIES["tokens"]))
    found, exact = index.search(tree, effort=100), index.search(tree, exact=True)
    assert_same(found, exact)
    least = float(exact.scores[0, 4])
    assert index.search(tree, None, min_score=least, exact=True)[0].ids.tolist() == exact.ids[0, :5].tolist()


def test_a_dict_of_queries_is_fused(index):
    queries = {"dense": QUERIES["dense"][0], "text": QUERIES["text"][0]}
    assert_same(index.search(queries), index.search(Fuse(*map(Near, queries, queries.values()))))
    assert index.search({"dense": queries["dense"]}).distances.shape == (10,)


def test_prune_and_patience(index):
    first, asked = Near("dense", QUERIES["dense"][0]).top(200), []
    hits = index.search(first, 200)

    def noted(ids):
        asked.extend(ids)
        return scrambled(ids)

    index.search(first.rerank(noted, prune=0.2), 5)
    assert asked == hits.ids[hits.scores >= 1.2 * hits.scores[4]].tolist() and 5 < len(asked) < 200
    asked.clear()
    found, values, misses, count = index.search(first.rerank(noted), 5, patience=7), scrambled(hits.ids), 0, 5
    while misses < 7:
        misses, count = 0 if values[count] > np.sort(values[:count])[-5] else misses + 1, count + 1
    assert asked == hits.ids[:count].tolist() and found.scores.tolist() == sorted(values[:count])[:-6:-1]
    by_field = first.rerank(Near("dense", QUERIES["dense"][0]), patience=1)
    assert index.search(by_field, 5).ids.tolist() == hits.ids[:5].tolist()


def test_the_callers_function(index):
    tree, raised, threads = Near("dense", QUERIES["dense"]).top(20), KeyError("mine"), set()

    def fails(ids):
        raise raised

    def reenters(ids):
        threads.add(threading.get_ident())
        return [[len(text)] for text in index.get(ids).vectors["text"]]

    with pytest.raises(KeyError) as caught:
        index.search(tree.rerank(fails))
    assert caught.value is raised
    hits = index.search(tree.rerank(reenters))
    assert hits.scores[0].tolist() == [len(ROWS["text"][id]) for id in hits.ids[0]] and threads == {
        threading.get_ident()
    }
    each = index.search(tree.rerank([lambda ids, at=at: np.full(len(ids), at) for at in range(6)]))
    assert each.scores[:, 0].tolist() == list(range(6)) and (each.ids == index.search(tree).ids).all()
    newest = index.search(tree.rerank(lambda ids: 1.7e12 + ids), 20).ids
    assert (newest == -np.sort(-index.search(tree, 20).ids)).all()


def test_a_field_kept_only_to_rerank():
    rows = {name: ROWS[name] for name in ("text", "tokens", "dense")}
    index = anear.build(
        rows, spec={"tokens": "none/centroid(64)/residual/pq(8)", "dense": "none/centroid(9)/residual/i8"}
    )
    index.add({name: each[0] for name, each in rows.items()})
    for name in ("tokens", "dense"):
        near, first = Near(name, QUERIES[name][0]), Near("text", "w0 w1").top(50)
        assert_same(
            index.search(first.rerank(near)),
            index.search(near, allow=index.search(first, 50).ids, exact=True),
        )
        with pytest.raises(ValueError, match=f'field "{name}": .* only to rerank'):
            index.search(near)


def test_rebuilding_one_field_leaves_the_others(index):
    rebuilt = pickle.loads(
        pickle.dumps(index.rebuild({"dense": "flat/i8"}).rebuild({"text": "postings/bm25(k1=2)"}))
    )
    specs = {name: field["spec"] for name, field in rebuilt.info()["fields"].items()}
    assert specs["dense"] == "flat/i8" and "k1=2" in specs["text"] and specs["sparse"].endswith("/f32")
    assert_same(*(each.search(Near("tokens", QUERIES["tokens"]), exact=True) for each in (index, rebuilt)))


def test_the_first_rows_settle_the_fields():
    index = anear.build([], metric="l2")
    index.add(
        {"title": "a fig", "vector": [1, 2], "terms": {"fig": 2}, "tokens": [[[1, 0], [0, 1]]]}, ids=["one"]
    )
    assert [field["kind"] for field in index.info()["fields"].values()] == [
        "sparse",
        "text",
        "multi-vector",
        "dense",
    ]
    assert index.get("one").vectors["title"] == "a fig" and index.search(Near("vector", [1, 4])).scores == [
        -4
    ]


def chain(stage, count):
    for _ in range(count):
        stage = Fuse(stage, stage)


ONE = {name: rows[0] for name, rows in ROWS.items()}
WORDS = Near("text", "w0")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda index: index.search(Near("body", "w0")),
            'unknown field "body"; the index has the fields "dense"',
        ),
        (lambda index: index.search("w0"), "a field must be named"),
        (lambda index: index.search(Near("dense", "w0")), 'field "dense": a query is text, but'),
        (
            lambda index: index.search(WORDS.rerank(Near("tokens", ONE["dense"]))),
            'field "tokens": a query is dense',
        ),
        (
            lambda index: index.search(Fuse(WORDS, Near("dense", QUERIES["dense"]))),
            '"text" is a single one, but another',
        ),
        (
            lambda index: index.search(
                Fuse(*(Near(name, QUERIES[name][:count]) for name, count in (("text", 2), ("dense", 3))))
            ),
            '"dense" has 3 queries, but the field "text" has 2',
        ),
        (lambda index: index.search(Fuse()), "at least one"),
        (lambda index: index.search([WORDS, WORDS]), "list of stages"),
        (lambda index: index.search(Fuse(WORDS, WORDS.top(5)), None, min_score=0), "needs a top"),
        (lambda index: index.search(Fuse(WORDS, weights=[1, 2])), "1 queries has 2 weights"),
        (lambda index: index.search(Fuse(WORDS, weights=[np.nan])), "weights must be"),
        (lambda index: index.search(WORDS.top(0)), "at least 1"),
        (lambda index: index.search(WORDS.rerank(lambda ids: [1])), "gave 1 scores for"),
        (lambda index: index.search(WORDS.rerank(lambda ids: ids * np.nan)), "gave NaN"),
        (lambda index: index.search(WORDS.rerank(lambda ids: None)), "must be a number for each id"),
        (lambda index: index.search(WORDS.rerank([len, len])), "one for each of the 1 queries"),
        (lambda index: index.search(WORDS, slack=1), 'unknown search option "slack"'),
        (lambda index: index.add({**ONE, "text": ["a", "b"]}), '"text" has 2 rows, but "dense" has 1'),
        (lambda index: index.add({**ONE, "more": "a"}), 'unknown field "more"'),
        (lambda index: index.add({"dense": ONE["dense"]}), 'lack the field "sparse"'),
        (lambda index: index.add({**ONE, "dense": ONE["dense"] * np.nan}), 'field "dense": row 0 has NaN'),
        (lambda index: index.rebuild({"body": "flat/f32"}), 'unknown field "body"'),
        (lambda _: anear.build({"a": ["x"]}, spec={"a": "flat/f32"}), 'field "a": spec'),
        (lambda _: anear.build({"a": ["x"]}, metric={"a": "l2"}), 'field "a": text is ranked by BM25'),
        (lambda _: anear.build(["x"], metric={"a": "l2"}), "no named fields"),
        (lambda _: Fuse([WORDS, WORDS]), "each as an argument"),
        (lambda _: Fuse(WORDS, method="max"), "rrf, minmax, sum"),
        (lambda _: WORDS.rerank(WORDS.top(1)), "rerank takes a Near"),
        (lambda _: chain(WORDS, 60), "at most 1024 stages"),
    ],
)
def test_bad_input(index, call, message):
    with pytest.raises(anear.ArgumentError, match=message):
        call(index)
    assert len(index) == 686 and len(index.search(WORDS)) == 10
