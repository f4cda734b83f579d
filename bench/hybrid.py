"""Time MaxSim rescoring beside NumPy, and trees of queries beside their stages, on one thread.

The other fields are made of the tokens: their mean, and as text the signs of each one's first values.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import anear
from anear import Fuse, Near

ROUNDS = 5


def as_text(tokens: NDArray[Any]) -> str:
    return " ".join(f"w{word}" for word in (tokens[:, :14] > 0) @ (1 << np.arange(14)))


def timed(calls: dict[str, Callable[[int], object]], count: int) -> dict[str, float]:
    """Microseconds a query, at the best of some passes that take turns."""
    best = dict.fromkeys(calls, np.inf)
    for name, call in list(calls.items()) * ROUNDS:
        start = time.perf_counter()
        for query in range(count):
            call(query)
        best[name] = min(best[name], (time.perf_counter() - start) / count * 1e6)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("documents", "doclens", "queries"):
        parser.add_argument(name, type=Path, help="a .npy file")
    arguments = parser.parse_args()
    rows, queries = (
        anear.MultiVectors(np.load(arguments.documents), np.load(arguments.doclens)),
        np.load(arguments.queries),
    )
    fields: dict[str, Any] = {
        "mean": [row.mean(axis=0) for row in rows],
        "text": [as_text(row) for row in rows],
        "f32": rows,
        "i8": rows,
    }
    index = anear.build(fields, spec={"f32": "none/f32", "i8": "none/i8 > residual/i8"})
    means, texts = queries.mean(axis=1), [as_text(query) for query in queries]
    found = index.search(Near("mean", means), 100).ids
    starts = np.cumsum(rows.lengths, dtype=np.int64) - rows.lengths

    def by_numpy(query: int) -> Any:
        lengths = rows.lengths[found[query]].astype(np.int64)
        firsts = np.cumsum(lengths) - lengths
        tokens = rows.tokens.take(
            np.repeat(starts[found[query]] - firsts, lengths) + np.arange(lengths.sum()), axis=0
        )
        return np.maximum.reduceat(queries[query] @ tokens.T, firsts, axis=1).sum(axis=0)

    def dense(query: int) -> anear.Stage:
        return Near("mean", means[query]).top(100)

    calls: dict[str, Callable[[int], object]] = {
        "NumPy's MaxSim of 100 rows": by_numpy,
        "MaxSim of 100 rows, f32": lambda at: (
            index.search(Near("f32", queries[at]), allow=found[at], exact=True).ids
        ),
        "Dense top 100": lambda at: index.search(Near("mean", means[at]), 100).ids,
        "BM25 top 100": lambda at: index.search(Near("text", texts[at]), 100).ids,
        "Both, fused": lambda at: index.search(Fuse(dense(at), Near("text", texts[at]).top(100))).ids,
        "Dense, reranked by f32": lambda at: index.search(dense(at).rerank(Near("f32", queries[at]))).ids,
        "Dense, reranked by i8 > residual/i8": lambda at: (
            index.search(dense(at).rerank(Near("i8", queries[at]))).ids
        ),
    }
    with threadpool_limits(1):
        for name, microseconds in timed(calls, len(queries)).items():
            print(f"{name:40}{microseconds:8.1f} µs")


if __name__ == "__main__":
    main()
