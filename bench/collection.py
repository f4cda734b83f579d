"""Rows, queries and exact answers from a user's file."""

import argparse
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

HDF5_METRICS = {
    "euclidean": "l2",
    "angular": "cosine",
    "cosine": "cosine",
    "normalized": "cosine",
    "ip": "ip",
    "dot": "ip",
}


@dataclass
class Collection:
    rows: Floats
    queries: Floats
    metric: str
    k: int
    last_scores: NDArray[np.float64] = field(init=False)

    def __post_init__(self) -> None:
        if self.metric == "cosine":  # the peers need rows of length 1
            for vectors in (self.rows, self.queries):
                vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
        if self.metric == "hamming":  # the products of signs rank as their bits do
            self.rows, self.queries = (
                (2 * (each > 0) - 1).astype(np.float32) for each in (self.rows, self.queries)
            )
        bias = -0.5 * np.einsum("ij,ij->i", self.rows, self.rows) if self.metric == "l2" else 0
        depth = min(4 * self.k, len(self.rows))
        parts = np.array_split(self.queries, max(1, len(self.queries) // 50))
        near = [np.argpartition(part @ self.rows.T + bias, -depth)[:, -depth:].copy() for part in parts]
        self.last_scores = np.sort(self.scores(np.concatenate(near)))[:, -self.k, None]

    def given(self, vectors: Floats) -> NDArray[Any]:
        """Rows or queries as an index takes them."""
        return np.packbits(vectors > 0, axis=1) if self.metric == "hamming" else vectors

    def scores(self, ids: NDArray[Any]) -> NDArray[np.float64]:
        rows, queries = self.rows[ids].astype(np.float64), self.queries[:, None]
        scores: NDArray[np.float64] = (
            -((rows - queries) ** 2) if self.metric == "l2" else rows * queries
        ).sum(axis=2)
        return scores

    def recall(self, ids: NDArray[Any]) -> float:
        """The share of the true top k that `ids` hold. A row that ties with the k-th counts."""
        exists = (ids >= 0) & (ids < len(self.rows))
        good = self.scores(np.where(exists, ids, 0)) >= self.last_scores - 1e-9 * np.abs(self.last_scores)
        return float((good & exists).mean())


def load(arguments: argparse.Namespace) -> Collection:
    metric = arguments.metric
    if arguments.file.suffix in (".hdf5", ".h5"):
        import h5py

        with h5py.File(arguments.file) as file:
            rows, queries = file["train"][: arguments.rows], file["test"][: arguments.count]
            stated = np.array(file.attrs.get("distance", "")).astype(str).item()
            metric = (
                metric or HDF5_METRICS.get(stated) or sys.exit(f"unknown distance {stated!r}; give --metric")
            )
    elif arguments.queries:
        rows, queries = (
            np.load(arguments.file, "r")[: arguments.rows],
            np.load(arguments.queries)[: arguments.count],
        )
    else:
        everything = np.load(arguments.file, "r")[: arguments.rows]
        held_out = np.random.default_rng(0).permutation(len(everything))[
            : min(arguments.count, len(everything) // 10)
        ]
        rows, queries = np.delete(everything, held_out, axis=0), everything[held_out]
    if len(rows) < arguments.k or not len(queries):
        sys.exit(f"{len(rows)} rows and {len(queries)} queries are too few")
    return Collection(
        np.array(rows, np.float32, order="C"),
        np.array(queries, np.float32, order="C"),
        metric or "cosine",
        arguments.k,
    )


def parser_for(description: str | None) -> argparse.ArgumentParser:
    """A parser with the arguments that `load` reads."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, help="rows as .npy, or an ann-benchmarks or VIBE .hdf5 file")
    parser.add_argument("--queries", type=Path, help="a .npy file; by default some rows are held out")
    parser.add_argument(
        "--metric",
        choices=["cosine", "ip", "l2", "hamming"],
        help="by default the file's own, or cosine; hamming takes the signs",
    )
    parser.add_argument("--rows", type=int, help="use only this many")
    parser.add_argument("--count", type=int, default=1000, help="use at most this many queries")
    parser.add_argument("-k", type=int, default=10)
    return parser
