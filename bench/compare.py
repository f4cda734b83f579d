"""Compare anear with its peers on your vectors: speed at equal recall, build time and size.

    python bench/compare.py rows.npy --metric cosine
    python bench/compare.py glove-100-angular.hdf5 auto flat/f32 symphonyqg faiss-hnsw

Builds use every core. Searches use one thread, and the systems take turns so that a drift in the
machine's speed touches all alike.
"""

import argparse
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import anear
from systems import PEERS, Built, Floats, named

RECALLS = (0.9, 0.95, 0.99)
ROUNDS = 3
SLOWEST_PASS_S = 10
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
        bias = -0.5 * np.einsum("ij,ij->i", self.rows, self.rows) if self.metric == "l2" else 0
        depth = min(4 * self.k, len(self.rows))
        parts = np.array_split(self.queries, max(1, len(self.queries) // 50))
        near = [np.argpartition(part @ self.rows.T + bias, -depth)[:, -depth:].copy() for part in parts]
        self.last_scores = np.sort(self.scores(np.concatenate(near)))[:, -self.k, None]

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


def timed_pass(built: Built, setting: Any, data: Collection, batch: bool) -> tuple[float, float]:
    """Recall and queries per second."""
    search = built.searcher(setting)
    calls = (
        [data.queries] if batch else list(data.queries if built.takes_one_vector else data.queries[:, None])
    )
    start = time.perf_counter()
    found = [search(queries) for queries in calls]
    speed = len(data.queries) / (time.perf_counter() - start)
    return data.recall(np.vstack(found)), speed


def useful_settings(built: Built, data: Collection) -> list[Any]:
    """The settings on either side of each recall that is reported."""
    recalls = []
    for setting in built.settings:
        recall, speed = timed_pass(built, setting, data, batch=True)
        recalls.append(recall)
        if recall >= RECALLS[-1] or len(data.queries) / speed > SLOWEST_PASS_S:
            break
    above = {next((at for at, recall in enumerate(recalls) if recall >= target), 0) for target in RECALLS}
    return [built.settings[at] for at in sorted(above | {max(at - 1, 0) for at in above})]


def speed_at(points: list[tuple[float, float]], recall: float) -> str:
    front = sorted(point for point in points if not any(r >= point[0] and s > point[1] for r, s in points))
    recalls, speeds = zip(*front, strict=True)
    return f"{np.exp(np.interp(recall, recalls, np.log(speeds))):,.0f}" if recalls[-1] >= recall else "-"


def build(name: str, data: Collection) -> tuple[Built, list[str]]:
    start = time.perf_counter()
    built = named(name)(data.rows, data.metric, data.k)
    seconds = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as folder:
        built.save(f"{folder}/index")
        return built, [name, f"{seconds:.1f}", f"{Path(folder, 'index').stat().st_size / 2**20:,.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, help="rows as .npy, or an ann-benchmarks or VIBE .hdf5 file")
    parser.add_argument(
        "systems", nargs="*", default=["auto", "symphonyqg"], help=f"specs, or: {', '.join(PEERS)}"
    )
    parser.add_argument("--queries", type=Path, help="a .npy file; by default some rows are held out")
    parser.add_argument(
        "--metric", choices=["cosine", "ip", "l2"], help="by default the file's own, or cosine"
    )
    parser.add_argument("--rows", type=int, help="use only this many")
    parser.add_argument("--count", type=int, default=1000, help="use at most this many queries")
    parser.add_argument("-k", type=int, default=10)
    arguments = parser.parse_intermixed_args()

    for name in set(arguments.systems) - set(PEERS):
        try:
            anear.build([], spec=name)
        except anear.Error as cause:
            parser.error(f"{name} is neither a peer ({', '.join(PEERS)}) nor a valid spec: {cause}")
    data = load(arguments)
    systems = [build(name, data) for name in arguments.systems]
    with threadpool_limits(1):
        settings = [useful_settings(built, data) for built, _ in systems]
        points: dict[tuple[int, bool], list[tuple[float, float]]] = {}
        for _ in range(ROUNDS):
            for at, (built, _) in enumerate(systems):
                for batch in (False, True):
                    points.setdefault((at, batch), []).extend(
                        timed_pass(built, each, data, batch) for each in settings[at]
                    )

    header = [
        "System",
        "Build, s",
        "MiB",
        *(f"{mode} {recall:.0%}" for mode in ("Single", "Batch") for recall in RECALLS),
    ]
    print("|", " | ".join(header), "|\n|---" + "|--:" * (len(header) - 1) + "|")
    for at, (_, cells) in enumerate(systems):
        speeds = [speed_at(points[at, batch], recall) for batch in (False, True) for recall in RECALLS]
        print("|", " | ".join(cells + speeds), "|")


if __name__ == "__main__":
    main()
