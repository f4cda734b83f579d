"""Rows with their ids and metadata, dealt out to shards by a hash of the id."""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import anear
from anear import _labels
from anear._errors import ArgumentError

_NO_BATCH = "vectors must be a batch of rows, or one row with ids= its one id"


def checked_ids(given: Any) -> NDArray[Any]:
    """An array of integers, or one of strings."""
    if isinstance(given, np.ndarray) and given.dtype == np.int64 and given.ndim == 1 and (given >= 0).all():
        return given
    ids = [_labels.plain(each) for each in _labels.listed(given)]
    if ids and all(isinstance(each, str) for each in ids):
        return np.array(ids, object)
    for at, each in enumerate(ids):
        if type(each) is not int or not 0 <= each < 2**63:
            raise ArgumentError(
                f"item {at} of ids is {each!r}; ids are all strings, or all integers from 0 to 2**63 - 1"
            )
    return np.array(ids, np.int64)


def places_by_shard(ids: NDArray[Any], shards: int) -> list[NDArray[np.intp]]:
    """The hash is part of the format: SplitMix64's finaliser, of an integer or of a string's CRC-32."""
    if ids.dtype == object:
        ids = np.array([zlib.crc32(name.encode(errors="replace")) for name in ids], np.uint64)
    mixed = ids.astype(np.uint64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    homes = (mixed % np.uint64(shards)).astype(np.intp)
    order = np.argsort(homes, kind="stable")
    return [order[start:end] for start, end in pairwise(np.searchsorted(homes[order], range(shards + 1)))]


@dataclass(frozen=True)
class Batch:
    """`vectors` are a 2-D array, a sparse matrix, a list, or a dict of those."""

    vectors: Any
    count: int
    ids: NDArray[Any] | None
    meta: dict[str, list[Any]] | list[dict[str, Any]]
    # Those of all the rows that it is a part of. Each shard must know the fields that a filter may name.
    meta_names: list[str]
    metric: str | None = None

    @classmethod
    def of(cls, vectors: Any, ids: Any = None, meta: Any = None) -> Self:
        """Takes what `anear.build` does."""
        metric = None
        if isinstance(vectors, anear.Records):
            if ids is not None and vectors.ids is not None:
                raise ArgumentError("the file has a column of ids, so ids cannot be given too")
            ids, meta = vectors.ids if ids is None else ids, vectors.meta if meta is None else meta
            vectors, metric = vectors.vectors, vectors.metric
        vectors = _indexable(vectors)
        count, ids = _count(vectors), None if ids is None else checked_ids(_labels.ordered(ids))
        columns = {} if meta is None else _labels.meta(meta, count, False)
        if isinstance(columns, list):
            _check_length("meta", columns, count)
        else:
            for name, values in columns.items():
                _check_length(f"the column {name!r} of meta", values, count)
        if ids is not None:
            _check_length("ids", ids, count)
        names = _union(columns if isinstance(columns, list) else [columns])
        return cls(vectors, count, ids, columns, names, metric)

    def named(self, first: int) -> Self:
        """With ids that count from `first`, if it has none."""
        if self.ids is not None:
            return self
        if first + self.count > 2**63:
            raise ArgumentError("no ids are left to count up to; give ids")
        return replace(self, ids=np.fromiter(range(first, first + self.count), np.int64, self.count))

    def next_id(self) -> int:
        return 0 if self.ids is None or self.ids.dtype == object else int(self.ids.max(initial=-1)) + 1

    def split(self, shards: int, first: int) -> list["Batch"]:
        ids = self.named(first).ids
        assert ids is not None
        return [replace(self, ids=ids).at(places) for places in places_by_shard(ids, shards)]

    def at(self, places: NDArray[np.intp]) -> "Batch":
        ids = None if self.ids is None else self.ids[places]
        vectors, meta = take(self.vectors, places), take(self.meta, places)
        return replace(self, vectors=vectors, count=len(places), ids=ids, meta=meta)

    @classmethod
    def join(cls, parts: Sequence["Batch"]) -> Self:
        names = _union(part.meta_names for part in parts)
        parts = [part for part in parts if part.count] or parts[:1]
        are_columns = all(isinstance(part.meta, dict) and list(part.meta) == names for part in parts)
        meta = join([part.meta if are_columns else part.records() for part in parts])
        ids = np.concatenate([part.ids for part in parts if part.ids is not None])
        return cls(join([part.vectors for part in parts]), len(ids), ids, meta, names, parts[0].metric)

    def records(self) -> list[dict[str, Any]]:
        if isinstance(self.meta, list):
            return self.meta
        return [{name: values[row] for name, values in self.meta.items()} for row in range(self.count)]

    def build(self, options: Mapping[str, Any]) -> anear.Index:
        settings: dict[str, Any] = {"metric": self.metric, "progress": False, **options}
        # `build` could take a list of texts for the names of files.
        is_text = isinstance(self.vectors, list) and all(isinstance(row, str) for row in self.vectors)
        vectors = np.array(self.vectors, object) if is_text and self.count else self.vectors
        with self._blaming_ids():
            index = anear.build(vectors, ids=self.ids, meta=self.meta, **settings)
        self._announce(index)
        return index

    def write(self, method: str, threads: int | None, index: anear.Index) -> None:
        if self.count:
            with self._blaming_ids():
                getattr(index, method)(
                    self.vectors, ids=self.ids, meta=self.meta, threads=threads, progress=False
                )
        self._announce(index)

    def _announce(self, index: anear.Index) -> None:
        info = index.info()
        if new := [name for name in self.meta_names if name not in info["meta"]]:
            nothing: Any = {name: [] for name in info["fields"]} if "fields" in info else []
            index.upsert(nothing, ids=[], meta={name: [] for name in new}, progress=False)

    @contextmanager
    def _blaming_ids(self) -> Iterator[None]:
        """A row's number within its shard would tell the user nothing."""
        try:
            yield
        except ArgumentError as error:
            ids = [] if self.ids is None else self.ids.tolist()
            if (row := re.search(r"\brow (\d+)", str(error))) and int(row[1]) < len(ids):
                error.args = (str(error).replace(row[0], f"the row with id {ids[int(row[1])]!r}", 1),)
            raise


def take(rows: Any, places: NDArray[np.intp]) -> Any:
    if isinstance(rows, Mapping):
        return {name: take(own, places) for name, own in rows.items()}
    return [rows[place] for place in places.tolist()] if isinstance(rows, list) else rows[places]


def join(parts: Sequence[Any]) -> Any:
    first = parts[0]
    if isinstance(first, Mapping):
        return {name: join([part[name] for part in parts]) for name in first}
    if any(isinstance(part, list) for part in parts):
        return list(chain.from_iterable(parts))
    if len(shapes := {part.shape[1:] for part in parts}) > 1:
        raise ArgumentError(f"the rows have several shapes: {sorted(shapes)}")
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    import scipy.sparse  # It is there if the rows are its matrices.

    return scipy.sparse.vstack(parts, "csr")


def _indexable(rows: Any) -> Any:
    if isinstance(rows, Mapping):
        return {name: _indexable(own) for name, own in rows.items()}
    if isinstance(rows, anear.MultiVectors) and rows.token_ids is not None:
        raise ArgumentError("shards take no token_ids")
    if hasattr(rows, "tocsr"):
        return rows.tocsr()
    if len(getattr(rows, "shape", ())) > 1:
        return np.asarray(rows)
    if isinstance(rows, str) or not isinstance(rows, Iterable):
        raise ArgumentError(_NO_BATCH)
    are_batches, rows = isinstance(rows, Iterator), list(rows)
    if are_batches and rows and all(getattr(batch, "ndim", 0) == 2 for batch in rows):
        return join([_indexable(batch) for batch in rows])
    if rows and isinstance(rows[0], int | float | np.number):
        raise ArgumentError(_NO_BATCH)
    return rows


def _count(rows: Any) -> int:
    if not isinstance(rows, Mapping):
        return len(rows) if isinstance(rows, list) else int(rows.shape[0])
    counts = {name: _count(own) for name, own in rows.items()}
    if len(set(counts.values())) != 1:
        raise ArgumentError(f"the fields must have equally many rows, not {counts}")
    return counts.popitem()[1]


def _union(names: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(names)))


def _check_length(name: str, values: Any, count: int) -> None:
    if len(values) != count:
        raise ArgumentError(f"{name} has {len(values)} rows, but there are {count} vectors")
