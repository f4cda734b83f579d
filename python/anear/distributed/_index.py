"""`ShardedIndex`: the calls of an index, each as work for its shards."""

import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from distributed import Client
from numpy.typing import NDArray

import anear
from anear._errors import ArgumentError
from anear.distributed._batch import Batch, checked_ids, join, places_by_shard, take
from anear.distributed._cluster import Serving
from anear.distributed._manifest import Manifest, new_name
from anear.distributed._outline import check_agreement, fields, has_named_fields
from anear.distributed._router import Order, Router
from anear.distributed._worker import Change, Work

_T = TypeVar("_T")
_info = methodcaller("info")


@dataclass(frozen=True)
class Rows:
    """What `ShardedIndex.get` returns, in the forms of `anear.Rows`."""

    ids: Any
    vectors: Any
    meta: Any


@dataclass(frozen=True)
class _State:
    """The saved files, and what has changed since. A call keeps the state that it began with."""

    folder: Path
    manifest: Manifest
    changes: list[tuple[Change, ...]]
    infos: list[dict[str, Any]]
    next_id: int
    # The shards whose changes did anything.
    unsaved: frozenset[int] = frozenset()

    def order(self, shard: int, work: Work | None) -> Order:
        return Order(self.folder / self.manifest.shards[shard], self.changes[shard], work)

    def searched(self) -> list[int]:
        """An empty shard may not know the kind of its rows and ids, and so not how to read a query."""
        filled = [shard for shard, info in enumerate(self.infos) if info["rows"]]
        return filled or [next((shard for shard, info in enumerate(self.infos) if info["ids"]), 0)]


def load(
    folder: str | PathLike[str],
    *,
    client: Client | None = None,
    replicas: int = 2,
    hedge: float | None = 0.05,
) -> "ShardedIndex":
    """Open the shards in `folder`, each on `replicas` workers. With no `client`, a local cluster is started.

    A search that is late, and has taken `hedge` seconds, goes to another replica too.
    """
    serving, folder = Serving(client, replicas, hedge), Path(folder).absolute()
    return ShardedIndex(folder, Manifest.read(folder), serving, ExitStack())


class ShardedIndex:
    """A collection on a cluster, made by `build` or `load`. Close it, or use it in a `with`."""

    def __init__(self, folder: Path, manifest: Manifest, serving: Serving, resources: ExitStack) -> None:
        self._writing, self._shards = threading.Lock(), range(len(manifest.shards))
        self._is_open = True
        with resources:
            self._router = Router(
                serving.connect(resources), len(self._shards), serving.replicas, serving.hedge
            )
            resources.callback(self._router.close)
            self._state = _State(folder, manifest, [()] * len(self._shards), [], manifest.next_id)
            self._state = replace(
                self._state, infos=self._run(self._state, dict.fromkeys(self._shards, _info))
            )
            check_agreement(self._state.infos)
            self._warm()
            self._resources = resources.pop_all()

    def search(self, queries: Any, k: int | None = 10, **options: Any) -> anear.Hits:
        """As `Index.search`, over all shards."""
        if isinstance(options.get("allow"), Iterator):
            options["allow"] = list(options["allow"])
        return self._read(lambda state: self._search(state, queries, k, dict(options)))

    def add(
        self, vectors: Any, *, ids: Any = None, meta: Any = None, threads: int | None = None
    ) -> NDArray[Any] | None:
        """Add a batch of rows, or one row with its id, and return their ids. An id that exists is an error."""
        return self._write("add", vectors, ids, meta, threads)

    def upsert(self, vectors: Any, *, ids: Any, meta: Any = None, threads: int | None = None) -> None:
        """Add rows. A row that has one of the `ids` is replaced, with all its metadata."""
        if ids is None:
            raise ArgumentError("upsert needs ids")
        self._write("upsert", vectors, ids, meta, threads)

    def delete(self, ids: Any = None, *, where: Mapping[str, Any] | None = None) -> int:
        """Delete the rows that have one of the `ids` and pass `where`, and return how many there were."""
        each: dict[int, Any] = dict.fromkeys(self._shards)
        if ids is not None:
            asked = checked_ids(ids)
            # Only a shard that has had rows can refuse ids of the wrong kind.
            each = {self._state.searched()[0]: asked[:1]} | self._dealt(asked)
        works = {
            shard: methodcaller("delete", own, where=where, progress=False) for shard, own in each.items()
        }
        with self._writing:
            return sum(self._change(works))

    def compact(self) -> None:
        """Merge each shard's rows into one segment."""
        with self._writing:
            self._change(dict.fromkeys(self._shards, methodcaller("compact", progress=False)))

    def get(self, ids: Any) -> Rows:
        """The `vectors` and `meta` of the rows with these ids, in that order, or those of one id."""
        asked = checked_ids(ids)
        places = places_by_shard(asked, len(self._shards))
        shards = [shard for shard in self._shards if len(places[shard])] or [0]
        works = {shard: partial(_get, asked[places[shard]]) for shard in shards}
        found = self._read(lambda state: self._run(state, works))
        order = np.argsort(np.concatenate(places))
        vectors, meta = (take(join(parts), order) for parts in zip(*found, strict=True))
        if not _is_one(ids):
            return Rows(asked, vectors, meta)
        first = {name: own[0] for name, own in vectors.items()} if isinstance(vectors, dict) else vectors[0]
        return Rows(asked[0], first, meta[0])

    def save(self) -> None:
        """Write a new file for each shard that has changed, and then replace the manifest."""
        with self._writing:
            state = self._state
            names = {shard: new_name(shard) for shard in state.unsaved}
            if not names:
                return
            manifest = Manifest([names.get(*old) for old in enumerate(state.manifest.shards)], state.next_id)
            with manifest.written(state.folder, state.manifest):
                saves = {shard: methodcaller("save", state.folder / name) for shard, name in names.items()}
                self._run(state, saves)
            self._state = replace(
                state, manifest=manifest, changes=[()] * len(self._shards), unsaved=frozenset()
            )
            self._warm()

    def info(self) -> dict[str, Any]:
        """The count of `rows`, and for each of the `shards` its own `info` with its `path` and `workers`."""
        state = self._state
        shards = [
            {**info, "path": state.folder / name, "workers": list(workers)}
            for info, name, workers in zip(
                state.infos, state.manifest.shards, self._router.holders, strict=True
            )
        ]
        return {"rows": sum(info["rows"] for info in state.infos), "shards": shards}

    def close(self) -> None:
        """Free the workers' memory, and stop the cluster if it was started for this index. Nothing is saved."""
        self._is_open = False
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return sum(info["rows"] for info in self._state.infos)

    def __contains__(self, id: object) -> bool:
        try:
            shards = self._dealt(checked_ids([id]))
        except ArgumentError:
            return False
        works = dict.fromkeys(shards, methodcaller("__contains__", id))
        return any(self._read(lambda state: self._run(state, works)))

    def __repr__(self) -> str:
        return (
            f"ShardedIndex(rows={len(self)}, shards={len(self._shards)}, folder={str(self._state.folder)!r})"
        )

    def _read(self, work: Callable[[_State], _T]) -> _T:
        """Starts again if this object's own `save` has removed a file meanwhile."""
        while True:
            state = self._state
            try:
                return work(state)
            except FileNotFoundError:
                with self._writing:
                    if self._state.manifest == state.manifest:
                        raise

    def _search(self, state: _State, queries: Any, k: int | None, options: dict[str, Any]) -> anear.Hits:
        if isinstance(queries, Mapping) and has_named_fields(state.infos):
            stages = [anear.Near(field, own) for field, own in queries.items()]
            queries = stages[0] if len(stages) == 1 else anear.Fuse(*stages)
        if not isinstance(queries, anear.Stage):
            return self._nearest(state, options, None, queries, k)
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
            raise ArgumentError(f"k must be a positive integer for a tree of queries over shards, not {k!r}")
        least = options.pop("min_score", None)
        scores = partial(self._scores, state, {"threads": options.get("threads")})
        return queries._gather(partial(self._nearest, state, options), scores, k, least)

    def _nearest(
        self, state: _State, options: dict[str, Any], field: str | None, queries: Any, k: int | None
    ) -> anear.Hits:
        queries, options = self._with_counts(state, options, field, queries)
        return anear.Hits._merge(self._ask(state, partial(_search, field, queries, k, options)), k)

    def _scores(
        self, state: _State, options: dict[str, Any], field: str | None, queries: Any, rows: anear.Hits
    ) -> anear.Hits:
        queries, options = self._with_counts(state, options, field, queries)
        return anear.Hits._merge(self._ask(state, partial(_scores, field, queries, rows, options)), None)

    def _with_counts(
        self, state: _State, options: dict[str, Any], field: str | None, queries: Any
    ) -> tuple[Any, dict[str, Any]]:
        """The queries as workers can read them, and for texts the options with the whole collection's counts."""
        if isinstance(queries, PathLike):
            queries = Path(queries).absolute()
        known = fields(state.infos[state.searched()[0]])
        own = next(iter(known.values())) if field is None else known.get(field)
        if not own or own["kind"] != "text":
            return queries, options
        queries = anear.read(queries).vectors if isinstance(queries, Path) else queries
        rows, words, holders = zip(
            *self._ask(state, methodcaller("_word_counts", field, queries)), strict=True
        )
        return queries, options | {
            "_word_counts": (sum(rows), sum(words), sum(map(Counter, holders), Counter()))
        }

    def _ask(self, state: _State, work: Work) -> list[Any]:
        return self._run(state, dict.fromkeys(state.searched(), work), may_hedge=True)

    def _write(
        self, method: str, vectors: Any, ids: Any, meta: Any, threads: int | None
    ) -> NDArray[Any] | None:
        if _is_one(ids):
            is_named = isinstance(vectors, Mapping) and has_named_fields(self._state.infos)
            vectors = {name: [own] for name, own in vectors.items()} if is_named else [vectors]
            meta = [meta]
        batch = Batch.of(anear.read(vectors) if isinstance(vectors, PathLike) else vectors, ids, meta)
        with self._writing:
            state = self._state
            if batch.ids is None and any(info["ids"] == "string" for info in state.infos):
                raise ArgumentError("the index has string ids, so new rows need ids")
            batch = batch.named(state.next_id)
            works = {
                shard: partial(part.write, method, threads)
                for shard, part in enumerate(batch.split(len(self._shards), 0))
                if part.count or part.meta_names - state.infos[shard]["meta"].keys()
            }
            self._change(works, batch.next_id())
        return batch.ids

    def _change(self, works: Mapping[int, Work], next_id: int = 0) -> list[Any]:
        """A change counts only once all its shards have taken it. A worker that is ahead starts again from its file."""
        changes, infos = list(self._state.changes), list(self._state.infos)
        for shard, work in works.items():
            # It may be replayed after the caller has reused its arguments.
            changes[shard] += (Change(uuid.uuid4().hex, partial(_changed, deepcopy(work))),)
        state = replace(self._state, changes=changes, infos=infos, next_id=max(self._state.next_id, next_id))
        answers = self._run(state, dict.fromkeys(works))
        for shard, (_, info) in zip(works, answers, strict=True):
            infos[shard] = info
        check_agreement(infos)
        # Only a delete gives a number.
        changed = {shard for shard, (result, _) in zip(works, answers, strict=True) if result != 0}
        self._state = replace(state, unsaved=state.unsaved | changed)
        self._warm()
        return [result for result, _ in answers]

    def _dealt(self, ids: NDArray[Any]) -> dict[int, Any]:
        places = places_by_shard(ids, len(self._shards))
        return {shard: ids[own] for shard, own in enumerate(places) if len(own)}

    def _warm(self) -> None:
        self._router.warm({shard: self._state.order(shard, len) for shard in self._shards})

    def _run(self, state: _State, works: Mapping[int, Work | None], *, may_hedge: bool = False) -> list[Any]:
        if not self._is_open:
            raise ArgumentError("the index is closed")
        orders = {shard: state.order(shard, work) for shard, work in works.items()}
        answers = self._router.run(orders, may_hedge=may_hedge)
        return [answers[shard] for shard in works]


def _is_one(ids: object) -> bool:
    return isinstance(ids, str | int | np.integer)


def _search(
    field: str | None, queries: Any, k: int | None, options: dict[str, Any], index: anear.Index
) -> Any:
    return index.search(queries if field is None else anear.Near(field, queries), k, **options)


def _scores(
    field: str | None, queries: Any, rows: anear.Hits, options: dict[str, Any], index: anear.Index
) -> anear.Hits:
    return index._scores(anear.Near(field, queries), rows, **options)


def _get(ids: NDArray[Any], index: anear.Index) -> tuple[Any, Any]:
    rows = index.get(ids)
    return rows.vectors, rows.meta


def _changed(work: Work, index: anear.Index) -> tuple[Any, dict[str, Any]]:
    return work(index), index.info()
