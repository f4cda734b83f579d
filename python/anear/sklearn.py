"""scikit-learn's `KNeighborsTransformer`, by an index. It needs the extra `sklearn`."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

import anear

_METRICS: dict[str, Any] = {"euclidean": "l2", "l2": "l2", "sqeuclidean": "l2", "cosine": "cosine"}


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns rows into the sparse graph of their nearest fitted rows, for estimators with `metric="precomputed"`.

    `mode` is "distance" or "connectivity". As in scikit-learn, a row of distances has one more neighbour than
    `n_neighbors`, since a fitted row finds itself. `metric` is "euclidean", "sqeuclidean" or "cosine". `spec` is that of
    `anear.build`, and `recall` that of `Index.search`. `n_jobs` is at most so many threads, by default one per core.
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        mode: str = "distance",
        metric: str = "euclidean",
        spec: str = "auto",
        recall: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.mode, self.metric = n_neighbors, mode, metric
        self.spec, self.recall, self.n_jobs = spec, recall, n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        if self.metric not in _METRICS or self.mode not in ("distance", "connectivity"):
            raise anear.ArgumentError(
                f"metric must be one of {', '.join(_METRICS)} and mode distance or connectivity, "
                f"not {self.metric!r} and {self.mode!r}"
            )
        rows = validate_data(self, X, dtype=[np.float64, np.float32])
        metric = _METRICS[self.metric]
        self.index_ = anear.build(
            rows, metric=metric, spec=self.spec, threads=self._threads(), progress=False
        )
        self.n_samples_fit_ = self._n_features_out = len(rows)
        return self

    def kneighbors(self, X: ArrayLike, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances to each row's nearest fitted rows, if wanted, and their numbers."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if not isinstance(k, Integral) or not 0 < k <= self.n_samples_fit_:
            raise anear.ArgumentError(
                f"{k!r} neighbours are sought, but n_samples = {self.n_samples_fit_} were fitted"
            )
        hits = self.index_.search(rows, k, recall=self.recall, threads=self._threads())
        distances: NDArray[Any] = 0 - hits.scores if self.metric == "sqeuclidean" else hits.distances
        return (distances.astype(rows.dtype), hits.ids) if return_distance else hits.ids

    def transform(self, X: ArrayLike) -> csr_matrix:
        distances, ids = self.kneighbors(X, self.n_neighbors + (self.mode == "distance"))
        values = distances if self.mode == "distance" else np.ones_like(distances)
        starts = np.arange(0, ids.size + 1, ids.shape[1])
        return csr_matrix((values.ravel(), ids.ravel(), starts), shape=(len(ids), self.n_samples_fit_))

    def _threads(self) -> int | None:
        return self.n_jobs if self.n_jobs is not None and self.n_jobs > 0 else None
