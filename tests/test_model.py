"""Random changes, saves, loads and searches, beside a plain dictionary."""

import pickle
from random import Random

import numpy as np
import pytest

import anear
from model import (
    MAKERS,
    VALUES,
    dense,
    named,
    passes,
    random_filter,
    random_record,
    scores,
    sparse,
    text,
    tokens,
)


def fields(random):
    return {name: make(random) for name, make in MAKERS.items()}


def assert_kept(got, row):
    assert got == (row if isinstance(row, str) else pytest.approx(row, rel=1e-3, abs=1e-3))


class Both:
    def __init__(self, make, metric, spec, id_of, path):
        self.make, self.metric, self.id_of, self.path, self.random = (
            make,
            metric,
            id_of,
            path,
            Random(str(spec)),
        )
        # Only its kind tells an index that a 2-D array is one query.
        no_tokens = anear.MultiVectors(np.zeros((0, 8)), [])
        start = {tokens: no_tokens, fields: {name: [] for name in MAKERS} | {"tokens": no_tokens}}.get(
            make, []
        )
        self.index = anear.build(start, metric=metric, spec=spec, meta={name: [] for name in VALUES})
        self.rows, self.records, self.next_id = {}, {}, 0
        self.index.save(path)
        self.saved = {}, {}, 0
        self.found = self.wanted = 0

    def some_ids(self, count):
        return [self.id_of(number) for number in self.random.sample(range(3000), count)]

    def put(self):
        random, count = self.random, self.random.choice([1, 1, 2, 7, 40, 150, 600])
        rows, records = (
            [self.make(random) for _ in range(count)],
            [random_record(random) for _ in range(count)],
        )
        given = {name: [row[name] for row in rows] for name in MAKERS} if self.make is fields else rows
        if self.id_of is int and random.random() < 0.4:
            ids = self.index.add(given, meta=records).tolist()
            assert ids == list(range(self.next_id, self.next_id + count))
        elif set(ids := self.some_ids(count)) & set(self.rows):
            with pytest.raises(ValueError, match="in the index already"):
                self.index.add(given, ids=ids, meta=records)
            self.index.upsert(given, ids=ids, meta=records)
        else:
            assert self.index.add(given, ids=ids, meta=records).tolist() == ids
        self.rows = {id: row for id, row in self.rows.items() if id not in set(ids)} | dict(
            zip(ids, rows, strict=True)
        )
        self.records.update(zip(ids, records, strict=True))
        self.next_id = max(self.next_id, max(ids) + 1) if self.id_of is int else 0

    def delete(self):
        ids = self.random.choice([None, self.some_ids(20), self.some_ids(300), self.some_ids(300)])
        where = random_filter(self.random) if ids is None or self.random.random() < 0.3 else None
        gone = self.matches(where, ids)
        assert self.index.delete(ids, where=where) == len(gone)
        self.rows = {id: row for id, row in self.rows.items() if id not in gone}

    def save(self):
        if self.random.random() < 0.2:
            self.index.compact()
            assert self.index.info()["deleted"] == 0 and len(self.index.info()["segments"]) <= 1
        self.index.save()
        self.saved = dict(self.rows), dict(self.records), self.next_id

    def load(self):
        self.index = anear.load(self.path, mmap=self.random.random() < 0.5)
        self.rows, self.records, self.next_id = dict(self.saved[0]), dict(self.saved[1]), self.saved[2]

    def matches(self, where, ids):
        allowed = set(self.rows if ids is None else ids)
        return {id for id in self.rows if id in allowed and passes(self.records[id], where or {})}

    def check_rows(self):
        assert len(self.index) == len(self.rows) and self.index.ids().tolist() == list(self.rows)
        assert all((id in self.index) == (id in self.rows) for id in self.some_ids(20))
        ids = self.random.choices(list(self.rows), k=min(len(self.rows), 20))
        got = self.index.get(ids)
        assert repr(got.meta) == repr([dict(sorted(self.records[id].items())) for id in ids])
        for name, rows in got.vectors.items() if self.make is fields else [(None, got.vectors)]:
            for id, row in zip(ids, rows, strict=True):
                assert_kept(row, self.rows[id][name] if name else self.rows[id])

    def check_search(self):
        random, query, rows, metric = self.random, self.make(self.random), self.rows, self.metric
        if name := self.make is fields and random.choice(list(MAKERS)):
            query, rows, metric = query[name], {id: row[name] for id, row in rows.items()}, metric.get(name)
        where, k = (
            random.choice([None, random_filter(random), random_filter(random)]),
            random.choice([1, 10, 10, 50]),
        )
        allow = self.some_ids(random.choice([30, 2000])) if random.random() < 0.3 else None
        true, matches = scores(rows, query, metric), self.matches(where, allow)
        best = sorted((score for id, score in true.items() if id in matches), reverse=True)[:k]
        if isinstance(query, dict) and not any(term in row for row in rows.values() for term in query):
            return
        # 16 bits err by a share of the largest scores.
        close = {"rel": 1e-3, "abs": 1e-3 * max(map(abs, true.values()), default=0)}
        for exact in (True, False):
            hits = self.index.search(
                anear.Near(name, query) if name else query, k, where=where, allow=allow, exact=exact
            )
            assert len(set(hits.ids)) == len(hits) == len(best) and set(hits.ids) <= matches, where
            assert hits.scores.tolist() == pytest.approx([true[id] for id in hits.ids], **close)
            assert hits.meta == [self.records[id] for id in hits.ids]
            assert not exact or hits.scores.tolist() == pytest.approx(best, **close)
        self.found += sum(true[id] >= best[-1] - 1e-3 * abs(best[-1]) for id in hits.ids)
        self.wanted += len(best)


@pytest.mark.parametrize(
    ("make", "metric", "spec", "id_of"),
    [
        (dense, "cosine", "auto", int),
        (dense, "l2", "fused/i8 > residual/i8", str),
        (dense, "ip", "hnsw(8,ef_construction=40,order=bisect)/f16", int),
        (dense, "l2", "ivf/residual/pq(12,bits=4) > f32", int),
        (sparse, "ip", "auto", int),
        (named, "cosine", "hnsw(8,ef_construction=30)/mass/f16 > residual/f16", str),
        (sparse, "l2", "flat/f32", str),
        (tokens, "cosine", "auto", int),
        (
            fields,
            {"dense": "l2", "sparse": "cosine", "tokens": "ip"},
            {"tokens": "late/residual/pq(4) > f32"},
            str,
        ),
        (text, None, "auto", str),
        (text, None, "postings/bm25", int),
    ],
)
def test_an_index_does_what_a_dictionary_does(make, metric, spec, id_of, tmp_path):
    both = Both(make, metric, spec, id_of, tmp_path / "index")
    for step in both.random.choices([both.put, both.delete, both.save, both.load], [10, 3, 4, 1], k=60):
        step()
        both.check_rows()
        for _ in range(3):
            both.check_search()
    assert both.found >= 0.94 * both.wanted > 500
    both.index = pickle.loads(pickle.dumps(both.index))
    both.check_rows()
