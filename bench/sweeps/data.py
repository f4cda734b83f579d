"""Synthetic rows of each kind, with queries like them and every exact score."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

KINDS = ["dense", "bits", "sparse", "text", "multi"]
DIMENSIONS = {"bits": 256, "sparse": 30_000, "text": 30_000, "multi": 64}
METRICS = {"dense": "l2", "bits": "hamming", "sparse": "ip", "text": "ip", "multi": "ip"}
QUERIES, SPARE, TOKENS, LATENT = 100, 1100, 8, 20

Array = NDArray[Any]


@dataclass
class Data:
    kind: str
    dimension: int
    rows: Any
    queries: Any
    spare: Any
    """More rows, to add."""
    scores: Array | None
    """Of each query and row. Texts have none, since every system searches them exactly."""

    @property
    def count(self) -> int:
        return count_of(self.rows)

    @property
    def name(self) -> str:
        return f"{self.count:,} {self.kind}" + (f" × {self.dimension}" if self.kind == "dense" else "")

    def least_scores(self, k: int) -> Array | None:
        return None if self.scores is None else np.partition(self.scores, -k, axis=1)[:, -k].copy()

    def recall(self, found: Any, least: Array | None, k: int) -> float:
        """Ties with the `least` score of the true top k count. Sparse rows that score 0 need not be found."""
        if self.scores is None or least is None:
            return 1.0
        right = wanted = 0
        for scores, floor, ids in zip(self.scores, least, found, strict=False):
            floor = max(floor, 1e-30) if self.kind == "sparse" else floor - 1e-5 * abs(floor)
            ids = np.asarray(ids, np.int64).ravel()
            right += int((scores[ids[(ids >= 0) & (ids < len(scores))]] >= floor).sum())
            wanted += min(k, int(np.count_nonzero(scores))) if floor == 1e-30 else k
        return right / max(wanted, 1)

    def saved(self, rows: Any, stem: Path) -> Path:
        path = stem.with_suffix({"sparse": ".npz", "text": ".txt"}.get(self.kind, ".npy"))
        if self.kind == "text":
            path.write_text("".join(f"{text}\n" for text in rows))
        elif self.kind == "sparse":
            sp.save_npz(path, rows, compressed=False)
        else:
            np.save(path, rows)
        return path


def count_of(rows: Any) -> int:
    return len(rows) if isinstance(rows, list) else int(rows.shape[0])


def chosen(rows: Any, numbers: Array) -> Any:
    return [rows[number] for number in numbers] if isinstance(rows, list) else rows[numbers]


def embeddings(count: int, dimension: int, each: int = 1) -> Array:
    """Points of a curved surface of few dimensions, around centres that `each` in a row share."""
    random = np.random.default_rng(0)
    centres, mixing = random.standard_normal((300, LATENT), "f4"), random.standard_normal((LATENT, 96), "f4")
    spreading = random.standard_normal((96, dimension), "f4")
    rows = np.empty((count * each, dimension), "f4")
    labels = np.repeat(random.integers(len(centres), size=count), each)
    for start in range(0, len(rows), 20_000):
        own = centres[labels[start : start + 20_000]]
        rows[start : start + 20_000] = (
            np.tanh((own + random.standard_normal(own.shape, "f4")) @ mixing / 5) @ spreading
        )
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).mean() if each > 1 else rows


def terms(count: int, each: int, vocabulary: int, seed: int) -> Array:
    """Half of a row's terms are common, and half are those of its topic. Both follow Zipf's law."""
    random = np.random.default_rng(seed)
    ranks = (vocabulary ** random.random((count, each), "f4")).astype(np.int32)
    ranks[:, each // 2 :] += 29 * random.integers(1000, size=(count, 1), dtype=np.int32)
    return ranks % vocabulary


def weighted(count: int, each: int, vocabulary: int, seed: int) -> Any:
    own = terms(count, each, vocabulary, seed).ravel()
    # Models weigh the commonest terms down.
    weights = np.log1p(own, dtype="f4") * np.random.default_rng(seed).standard_exponential(len(own), "f4") / 8
    rows = sp.csr_matrix((weights, own, np.arange(0, len(own) + 1, each)), (count, vocabulary))
    rows.sum_duplicates()
    rows.data = np.log1p(rows.data)
    return rows


def texts(count: int, each: int, vocabulary: int, seed: int) -> list[str]:
    words = np.array([f"w{number}x" for number in range(vocabulary)], object)
    return list(map(" ".join, words[terms(count, each, vocabulary, seed)]))


def max_sim(query: Array, rows: Array) -> Array:
    products = query @ rows.reshape(-1, rows.shape[-1]).T
    scores: Array = np.maximum.reduce([products[:, at::TOKENS] for at in range(TOKENS)]).sum(axis=0)
    return scores


def make(kind: str, count: int, dimension: int) -> Data:
    if kind in ("sparse", "text"):
        rows_of, size, asked = (weighted, 80, 24) if kind == "sparse" else (texts, 30, 5)
        rows, queries = rows_of(count, size, dimension, 0), rows_of(QUERIES, asked, dimension, 1)
        scores = None if isinstance(queries, list) else (rows @ queries.T.toarray()).T.copy()
        return Data(kind, dimension, rows, queries, rows_of(SPARE, size, dimension, 2), scores)
    every = embeddings(count + QUERIES + SPARE, dimension, TOKENS if kind == "multi" else 1)
    if kind == "multi":
        every = every.reshape(-1, TOKENS, dimension)
    elif kind == "bits":
        every = np.sign(every)
    rows, queries, spare = np.split(every, [count, count + QUERIES])
    if kind == "multi":
        queries = queries[: QUERIES // 5]
        return Data(
            kind, dimension, rows, queries, spare, np.stack([max_sim(query, rows) for query in queries])
        )
    scores = 2 * queries @ rows.T - np.einsum("ij,ij->i", rows, rows)
    scores -= np.einsum("ij,ij->i", queries, queries)[:, None]
    if kind == "bits":
        rows, queries, spare = (np.packbits(each > 0, axis=1) for each in (rows, queries, spare))
    return Data(kind, dimension, rows, queries, spare, scores)
