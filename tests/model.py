"""A plain dictionary that does what an index should, and random things to ask of both."""

import datetime
import math
import operator
from collections import Counter

import numpy as np

from oracle import max_sim

ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
DAY = datetime.date(2024, 1, 1)
VALUES = {
    "tenant": ["acme", "acme corp", "zenith", "Ünal", "007", ""],
    "size": [-1, 0, 0.5, 2, 2.0, 2**53, 2**53 + 1, float(2**53), 1e300],
    "flag": [True, False],
    "day": [DAY + datetime.timedelta(days) for days in range(0, 90, 20)],
    "tags": ["a", "ab", "b", "c"],
    "rare": [1, 2, 3],
}


WORDS = [f"w{number}" for number in range(120)]


def dense(random):
    return np.array([random.gauss(0.3, 1) for _ in range(24)], np.float32) * np.float32(
        random.uniform(0.5, 2)
    )


def sparse(random):
    return {
        int(random.random() ** 2 * 90) * 40_000_003: random.randrange(1, 400) / 64
        for _ in range(random.randrange(1, 9))
    }


def named(random):
    return {f"t{term}": weight for term, weight in sparse(random).items()}


def text(random):
    return " ".join(
        WORDS[int(random.random() ** 3 * 120)] for _ in range(random.randrange(random.choice([5, 30])))
    )


def tokens(random):
    count = random.choice([0, 1, 2, 3, 3, 5, 5, 8])
    return np.array([random.gauss(0.3, 1) for _ in range(8 * count)], np.float32).reshape(count, 8)


MAKERS = {"dense": dense, "sparse": sparse, "text": text, "tokens": tokens}


def passes(record, where):
    def holds(name, condition):
        if name == "$not":
            return not passes(record, condition)
        if name in ("$and", "$or"):
            return (all if name == "$and" else any)(passes(record, each) for each in condition)
        return _tests(record.get(name), condition)

    return all(holds(*entry) for entry in where.items())


def _tests(value, condition):
    items = value if isinstance(value, list) else [value]

    def holds(test, given):
        if test in ORDERS:
            return any(item is not None and ORDERS[test](item, given) for item in items)
        if test in ("$eq", "$ne"):
            return (given in items) == (test == "$eq")
        if test in ("$in", "$nin"):
            return any(item in given for item in items) == (test == "$in")
        if test == "$exists":
            return (value is not None) == given
        if test == "$contains":
            return isinstance(value, list | str) and given in value
        return not _tests(value, given)

    tests = condition if isinstance(condition, dict) else {"$eq": condition}
    return all(holds(*entry) for entry in tests.items())


def random_record(random):
    record = {name: random.choice([*values, None]) for name, values in VALUES.items()}
    if random.random() < 0.8:
        record["tags"] = random.choices(VALUES["tags"], k=random.randrange(4))
    return {
        name: value for name, value in record.items() if random.random() < (0.1 if name == "rare" else 0.9)
    }


def random_filter(random, depth=2):
    if depth and random.random() < 0.4:
        parts = [random_filter(random, depth - 1) for _ in range(random.randrange(1, 4))]
        return random.choice([{"$and": parts}, {"$or": parts}, {"$not": parts[0]}])
    return {
        name: _random_tests(random, VALUES[name])
        for name in random.sample(list(VALUES), random.choice([1, 1, 2]))
    }


def _random_tests(random, values):
    def given(test):
        if test in ("$in", "$nin"):
            return random.choices([*values, None], k=random.randrange(4))
        if test == "$not":
            return _random_tests(random, values)
        return random.choice(
            [True, False] if test == "$exists" else [*values, None] if test in ("$eq", "$ne") else values
        )

    tests = random.sample(
        [*ORDERS, "$eq", "$ne", "$in", "$nin", "$exists", "$contains", "$not"], random.choice([0, 1, 1, 2])
    )
    return {test: given(test) for test in tests} if tests else given("$eq")


def scores(rows, query, metric):
    """Each row's true score by its id. Sparse rows and texts that score 0, and rows with no tokens, are no hits."""
    if isinstance(query, str):
        return bm25(rows, query)
    if isinstance(query, dict):
        found = {id: _sparse_score(row, query, metric) for id, row in rows.items()}
        return {id: score for id, score in found.items() if score or metric == "l2"}
    if query.ndim == 2:
        found = max_sim([*rows.values(), np.ones((1, 8))], [query], metric)[0] if len(query) else []
        return {id: score for id, score in zip(rows, found, strict=False) if score > -np.inf}
    matrix = np.array(list(rows.values()), np.float64).reshape(len(rows), len(query))
    found = -((matrix - query) ** 2).sum(axis=1) if metric == "l2" else matrix @ query
    if metric == "cosine":
        found /= np.linalg.norm(matrix, axis=1) * np.linalg.norm(query)
    return dict(zip(rows, found.tolist(), strict=True))


def _sparse_score(row, query, metric):
    if metric == "l2":
        return -sum((row.get(term, 0) - query.get(term, 0)) ** 2 for term in row.keys() | query.keys())
    product = sum(row[term] * query[term] for term in row.keys() & query.keys())
    return product / (math.hypot(*row.values()) * math.hypot(*query.values()) if metric == "cosine" else 1)


def bm25(texts, query, k1=1.2, b=0.75):
    counts = {id: Counter(text.split()) for id, text in texts.items()}
    mean, found = sum(row.total() for row in counts.values()) / max(len(counts), 1), Counter()
    for word in query.split():
        holders = {id: row for id, row in counts.items() if word in row}
        weight = math.log(1 + (len(counts) - len(holders) + 0.5) / (len(holders) + 0.5))
        for id, row in holders.items():
            found[id] += weight * row[word] * (k1 + 1) / (row[word] + k1 * (1 - b + b * row.total() / mean))
    return found
