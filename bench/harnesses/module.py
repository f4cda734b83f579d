"""anear for VIBE and ann-benchmarks. Both load it from their own tree, as `algorithms/anear/module.py`."""

import importlib
from typing import Any

from numpy.typing import NDArray

import anear

# Either harness has its own beside this folder.
BaseANN: Any = importlib.import_module("..base.module", __package__).BaseANN
METRICS: dict[str, Any] = {
    "euclidean": "l2",
    "angular": "cosine",
    "cosine": "cosine",
    "normalized": "cosine",
    "ip": "ip",
}


class Anear(BaseANN):  # type: ignore[misc]
    def __init__(self, metric: str, spec: str = "auto") -> None:
        self.metric, self.spec, self.effort = METRICS[metric], spec, 1.0

    def fit(self, rows: NDArray[Any]) -> None:
        self.fit_ood(rows, None, None)

    def fit_ood(self, rows: NDArray[Any], queries: NDArray[Any] | None, _neighbours: object) -> None:
        self.index = anear.build(
            rows, metric=self.metric, spec=self.spec, sample_queries=queries, progress=False
        )

    def set_query_arguments(self, effort: float) -> None:
        self.effort = effort

    def query(self, query: NDArray[Any], k: int) -> NDArray[Any]:
        return self.index.search(query, k, effort=self.effort).ids

    def batch_query(self, queries: NDArray[Any], k: int) -> None:
        self.found = self.index.search(queries, k, effort=self.effort).ids

    def get_batch_results(self) -> NDArray[Any]:
        return self.found

    def __str__(self) -> str:
        return f"Anear(spec={self.spec}, effort={self.effort})"
