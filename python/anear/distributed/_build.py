"""Building shards: workers read blocks of rows, deal them out, and each build one ordinary index file."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import dask
import numpy as np
from distributed import Client

import anear
from anear._errors import ArgumentError
from anear._native import are_paths
from anear.distributed._batch import Batch
from anear.distributed._cluster import Serving, check_count
from anear.distributed._index import ShardedIndex
from anear.distributed._manifest import MOST_SHARDS, Manifest, file_errors, new_name
from anear.distributed._outline import check_agreement


def build(
    vectors: Any,
    folder: str | PathLike[str],
    *,
    shards: int | None = None,
    ids: Any = None,
    meta: Any = None,
    column: str | None = None,
    id_column: str | None = None,
    meta_columns: Sequence[str] | None = None,
    client: Client | None = None,
    replicas: int = 2,
    hedge: float | None = 0.05,
    **options: Any,
) -> ShardedIndex:
    """Build `shards` index files, by default one for each worker, in a `folder` that every worker can reach.

    `vectors` are a Dask array, a Dask or pandas dataframe, the paths of files, or rows in memory. The columns of a
    table or a file are chosen as for `anear.read`. `options` are those of `anear.build`, and hold for each shard.
    """
    serving, folder = Serving(client, replicas, hedge), Path(folder).absolute()
    if shards is not None:
        check_count("shards", shards, MOST_SHARDS)
    # Options that no rows would mend are refused before any are read.
    anear.build([], **{name: options[name] for name in options.keys() - {"metric", "spec", "sample_queries"}})
    with file_errors():
        folder.mkdir(parents=True, exist_ok=True)
    earlier = Manifest.read_any(folder)
    columns = {"column": column, "id_column": id_column, "meta_columns": meta_columns}
    with ExitStack() as resources:
        cluster: Any = serving.connect(resources)
        names = [new_name(shard) for shard in range(shards or max(len(cluster.nthreads()), 1))]
        blocks = cluster.compute(_blocks(cluster, vectors, ids, meta, columns))
        counts, are_named, next_ids = zip(
            *cluster.gather(cluster.map(_survey, blocks, pure=False)), strict=True
        )
        if len({is_named for count, is_named in zip(counts, are_named, strict=True) if count}) > 1:
            raise ArgumentError("some of the rows have ids, and others have none")
        firsts = np.cumsum([0, *counts]).tolist()
        split = dask.delayed(Batch.split, nout=len(names))
        dealt = [split(block, len(names), first) for block, first in zip(blocks, firsts, strict=False)]
        manifest = Manifest(names, max(next_ids) if any(are_named) else firsts[-1])
        with manifest.written(folder, earlier):
            tasks = [
                dask.delayed(partial(_build_shard, folder / name, options))([parts[shard] for parts in dealt])
                for shard, name in enumerate(names)
            ]
            built = cluster.compute(tasks)
            del blocks, dealt, tasks
            # After a failure no shard may still be on its way to the folder.
            for future in built:
                future.exception()
            check_agreement(cluster.gather(built))
        return ShardedIndex(folder, manifest, replace(serving, client=cluster), resources.pop_all())


def _blocks(client: Any, vectors: Any, ids: Any, meta: Any, columns: dict[str, Any]) -> list[Any]:
    """Delayed batches."""
    paths = [vectors] if isinstance(vectors, str | PathLike) else vectors
    is_files = are_paths(vectors, True)
    if is_files or hasattr(vectors, "columns"):
        if ids is not None or meta is not None:
            raise ArgumentError("files and dataframes have their ids and metadata in columns")
        if is_files:
            return [dask.delayed(partial(_read, Path(path).absolute(), **columns))() for path in paths]
        if not dask.is_dask_collection(vectors):
            return _scattered(client, _of_frame(vectors, **columns))
        return [dask.delayed(partial(_of_frame, **columns))(part) for part in vectors.to_delayed()]
    if any(value is not None for value in columns.values()):
        raise ArgumentError("column, id_column and meta_columns are for files and dataframes")
    if not dask.is_dask_collection(vectors):
        return _scattered(client, Batch.of(vectors, ids, meta))
    if getattr(vectors, "ndim", 0) != 2 or np.isnan(vectors.shape).any():
        raise ArgumentError("a Dask array must have two dimensions, and chunks of known sizes")
    rows = vectors.rechunk({1: -1})
    labels = Batch.of(np.empty((len(rows), 0)), ids, meta)
    ends = np.cumsum(rows.chunks[0])
    parts = [labels.at(np.arange(end - size, end)) for size, end in zip(rows.chunks[0], ends, strict=True)]
    return [
        dask.delayed(replace)(own, vectors=chunk)
        for own, chunk in zip(client.scatter(parts, hash=False), rows.to_delayed()[:, 0], strict=True)
    ]


def _scattered(client: Any, batch: Batch) -> list[Any]:
    return [dask.delayed(future) for future in client.scatter([batch], hash=False)]


def _read(path: Path, **columns: Any) -> Batch:
    return Batch.of(anear.read(path, **columns))


def _of_frame(
    frame: Any, column: str | None, id_column: str | None, meta_columns: Sequence[str] | None
) -> Batch:
    names = list(frame.columns)
    if id_column is None and "id" in names:
        id_column = "id"
    if meta_columns is None:
        meta_columns = [name for name in names if name not in (column, id_column)]
    if column is None:
        raise ArgumentError(f"say which column has the vectors, of {names}")
    for name in column, id_column or column, *meta_columns:
        if name not in names:
            raise ArgumentError(f"the dataframe has no column {name!r}, only {names}")
    ids = frame[id_column] if id_column else None
    return Batch.of(list(frame[column]), ids, {name: frame[name] for name in meta_columns})


def _survey(batch: Batch) -> tuple[int, bool, int]:
    return batch.count, batch.ids is not None, batch.next_id()


def _build_shard(path: Path, options: Mapping[str, Any], parts: Sequence[Batch]) -> dict[str, Any]:
    index = Batch.join(parts).build(options)
    index.save(path)
    return index.info()
