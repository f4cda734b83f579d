from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Final, Literal, Protocol, Self, TypeAlias, final

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

from anear._multi import MultiVectors

__all__ = [
    "MAX_DEPTH",
    "VERSION",
    "Fuse",
    "Hits",
    "Index",
    "Near",
    "Records",
    "Report",
    "Rows",
    "Stage",
    "are_paths",
    "build",
    "check_shape",
    "from_bytes",
    "kmeans",
    "load",
    "read",
    "run_command",
]

_Path: TypeAlias = str | PathLike[str]
_Progress: TypeAlias = bool | Callable[[str, float], object] | None

class _SciPyMatrix(Protocol):
    def tocsr(self) -> Any: ...

_Files: TypeAlias = _Path | Sequence[PathLike[str]] | Records
_Rows: TypeAlias = (
    ArrayLike | _Files | _SciPyMatrix | Sequence[Mapping[Any, float]] | Sequence[str] | MultiVectors
)
_Metric: TypeAlias = Literal["cosine", "ip", "l2", "hamming"]
_Scoring: TypeAlias = Callable[[NDArray[Any]], ArrayLike]
_Query: TypeAlias = Mapping[Any, float] | tuple[ArrayLike, ArrayLike] | str
_Ids: TypeAlias = int | str | Iterable[int] | Iterable[str] | ArrayLike
_Record: TypeAlias = Mapping[str, Any]

class _Table(Protocol):
    @property
    def columns(self) -> Any: ...

_Meta: TypeAlias = _Record | Sequence[_Record | None] | _Table

MAX_DEPTH: Final[int]
VERSION: Final[str]

@final
class Hits:
    @property
    def ids(self) -> NDArray[Any]: ...
    @property
    def meta(self) -> list[Any]: ...
    @property
    def scores(self) -> NDArray[np.float32]: ...
    @property
    def distances(self) -> NDArray[np.float32]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, query: int, /) -> Hits: ...
    @staticmethod
    def _merge(parts: Sequence[Hits], k: int | None) -> Hits: ...

@final
class Rows:
    @property
    def ids(self) -> Any: ...
    @property
    def vectors(self) -> Any: ...
    @property
    def meta(self) -> Any: ...

@final
class Records:
    @property
    def vectors(self) -> Any: ...
    @property
    def ids(self) -> NDArray[Any] | None: ...
    @property
    def meta(self) -> list[dict[str, Any]]: ...
    @property
    def metric(self) -> str | None: ...
    def __len__(self) -> int: ...

@final
class Report:
    @property
    def measurements(self) -> list[dict[str, Any]]: ...
    @property
    def recall(self) -> float: ...
    @property
    def truth_recall(self) -> float: ...
    @property
    def queries_per_second(self) -> float: ...
    def svg(self) -> str: ...

@disjoint_base
class Stage:
    def top(self, count: int) -> Stage: ...
    def rerank(
        self,
        by: Near | _Scoring | Sequence[_Scoring],
        *,
        prune: float | None = None,
        patience: int | None = None,
    ) -> Stage: ...
    def _gather(
        self,
        nearest: Callable[[str | None, Any, int], Hits],
        scores: Callable[[str | None, Any, Hits], Hits],
        k: int,
        min_score: float | None,
    ) -> Hits: ...

@final
class Near(Stage):
    def __new__(cls, field: str | None, queries: _Rows | _Query) -> Self: ...

@final
class Fuse(Stage):
    def __new__(
        cls,
        *stages: Stage,
        method: Literal["rrf", "minmax", "sum"] = "rrf",
        weights: Sequence[float] | None = None,
        constant: float | None = None,
    ) -> Self: ...

@final
class Index:
    def search(
        self,
        queries: _Rows | _Query | Stage | Mapping[str, _Rows | _Query],
        k: int | None = 10,
        *,
        recall: float | None = None,
        effort: float | None = None,
        exact: bool = False,
        where: _Record | None = None,
        allow: _Ids | None = None,
        min_score: float | None = None,
        threads: int | None = None,
        device: str = "cpu",
        **settings: float,
    ) -> Hits: ...
    def add(
        self,
        vectors: _Rows | _Query | Mapping[str, _Rows | _Query],
        *,
        ids: _Ids | None = None,
        meta: _Meta | None = None,
        threads: int | None = None,
        progress: _Progress = None,
    ) -> NDArray[Any]: ...
    def upsert(
        self,
        vectors: _Rows | _Query | Mapping[str, _Rows | _Query],
        *,
        ids: _Ids,
        meta: _Meta | None = None,
        threads: int | None = None,
        progress: _Progress = None,
    ) -> None: ...
    def delete(
        self,
        ids: _Ids | None = None,
        *,
        where: _Record | None = None,
        threads: int | None = None,
        progress: _Progress = None,
    ) -> int: ...
    def compact(self, *, threads: int | None = None, progress: _Progress = None) -> None: ...
    def get(self, ids: _Ids) -> Rows: ...
    def ids(self) -> NDArray[Any]: ...
    def __contains__(self, id: object, /) -> bool: ...
    def rebuild(
        self,
        spec: str | dict[str, str],
        *,
        memory: float | str | None = None,
        working_memory: float | str | None = None,
        sample_queries: _Rows | Mapping[str, _Rows] | None = None,
        seed: int = 0,
        threads: int | None = None,
        progress: _Progress = None,
    ) -> Index: ...
    def tune(
        self,
        queries: _Rows | Mapping[str, _Rows],
        *,
        k: int = 10,
        threads: int | None = None,
        progress: _Progress = None,
    ) -> Report: ...
    def evaluate(
        self,
        queries: _Rows | Mapping[str, _Rows],
        k: int = 10,
        *,
        efforts: Sequence[float] | None = None,
        beside: Index | str | Sequence[Index | str] | dict[str, Index] | None = None,
        truth: _Path | Iterable[_Ids] | None = None,
        qrels: _Path | Sequence[Mapping[Any, float]] | None = None,
        where: _Record | None = None,
        progress: _Progress = None,
        **settings: float,
    ) -> Report: ...
    def save(self, path: _Path | None = None) -> None: ...
    def verify(self) -> None: ...
    def warm(self) -> None: ...
    def info(self) -> dict[str, Any]: ...
    def _scores(
        self,
        near: Stage,
        rows: Hits,
        *,
        threads: int | None = None,
        _word_counts: tuple[int, float, dict[str, int]] | None = None,
    ) -> Hits: ...
    def _word_counts(self, field: str | None, queries: Any) -> tuple[int, float, dict[str, int]] | None: ...
    def __len__(self) -> int: ...

def build(
    vectors: _Rows | Mapping[str, _Rows],
    *,
    metric: _Metric | dict[str, _Metric] | None = None,
    ids: _Ids | None = None,
    meta: _Meta | None = None,
    spec: str | dict[str, str] = "auto",
    memory: float | str | None = None,
    working_memory: float | str | None = None,
    sample_queries: _Rows | Mapping[str, _Rows] | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    progress: _Progress = None,
) -> Index: ...
def kmeans(
    vectors: _Rows,
    k: int,
    *,
    spherical: bool = False,
    rounds: int = 10,
    sample: int = 256,
    assign: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: _Progress = None,
) -> tuple[NDArray[np.float32] | Any, NDArray[np.int64]]: ...
def load(path: _Path, *, mmap: bool = False, verify: bool = True) -> Index: ...
def read(
    paths: _Path | Iterable[_Path],
    *,
    column: str | None = None,
    id_column: str | None = None,
    meta_columns: Sequence[str] | None = None,
    header: bool | None = None,
    doclens: _Path | None = None,
    threads: int | None = None,
) -> Records: ...
def from_bytes(data: bytes) -> Index: ...
def are_paths(value: object, may_be_strings: bool) -> bool: ...
def check_shape(rows: int, dimension: int) -> None: ...
def run_command(arguments: Sequence[str]) -> int: ...
