"""Queries of several stages, beside the same stages put together in Python."""

from collections import Counter
from typing import Any

import numpy as np

import anear
from anear import Fuse, Near
from sweeps import data
from sweeps.peers import top
from sweeps.table import Table, best_of

K, DEPTH = 10, 100


def stages(count: int, table: Table) -> None:
    dense, text = data.make("dense", count, 16), data.make("text", count, data.DIMENSIONS["text"])
    tokens = data.embeddings(count, 16, data.TOKENS).reshape(count, data.TOKENS, -1)
    fields = {"vector": dense.rows, "text": text.rows, "tokens": tokens}
    index = anear.build(fields, metric={"vector": "l2"}, spec={"tokens": "none/f32"}, progress=False)
    queries = [
        (Near("vector", vector), Near("text", words), tokens[at])
        for at, (vector, words) in enumerate(zip(dense.queries, text.queries, strict=True))
    ]

    def fused(near: Near, words: Near) -> Any:
        sums: Counter[int] = Counter()
        for stage in (near, words):
            for rank, row in enumerate(index.search(stage, DEPTH).ids.tolist()):
                sums[row] += 1 / (60 + rank)  # type: ignore[assignment]
        return sums.most_common(K)

    def reranked(near: Near, query: data.Array) -> Any:
        ids = index.search(near, DEPTH).ids
        return ids[top(data.max_sim(query, np.take(tokens, ids, axis=0)), K)]

    for feature, (ours, theirs) in {
        "fuse": best_of(
            lambda: [
                index.search(Fuse(near.top(DEPTH), words.top(DEPTH)), K).ids for near, words, _ in queries
            ],
            lambda: [fused(near, words) for near, words, _ in queries],
        ),
        "rerank": best_of(
            lambda: [
                index.search(near.top(DEPTH).rerank(Near("tokens", query)), K).ids
                for near, _, query in queries
            ],
            lambda: [reranked(near, query) for near, _, query in queries],
        ),
    }.items():
        beside = theirs / len(queries), "anear's searches, then Python"
        table.add(f"{count:,} of three fields", "Python", feature, ours / len(queries), beside)
