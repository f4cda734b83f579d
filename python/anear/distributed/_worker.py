"""What runs on a worker: it holds shards, and brings each to the state that a request names."""

import asyncio
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anear

Work = Callable[[anear.Index], Any]


@dataclass(frozen=True)
class Change:
    """An unsaved change. Its `token` is unique, so it also stands for all changes before it."""

    token: str
    work: Work


@dataclass(frozen=True)
class Request:
    """Asks for `work` on the file at `path`, after the change `since` and then `changes`.

    With no `work`, the answer is that of the last change.
    """

    path: Path
    since: str | None
    changes: Sequence[Change]
    work: Work | None


@dataclass(frozen=True)
class Behind:
    """The answer of a worker that needs the changes after the one with this `token`."""

    token: str | None


@dataclass
class _Held:
    lock: threading.Lock = field(default_factory=threading.Lock)
    index: anear.Index | None = None
    path: Path | None = None
    token: str | None = None

    def answer(self, request: Request) -> Any:
        if self.index is None or (self.path, self.token) != (request.path, request.since):
            if request.since is not None:
                return Behind(self.token if self.path == request.path else None)
            self.index, self.path, self.token = anear.load(request.path, mmap=True), request.path, None
        result = None
        for change in request.changes:
            result, self.token = change.work(self.index), change.token
        return result if request.work is None else request.work(self.index)


# By owner, which is one `ShardedIndex`, and by shard.
_held: dict[str, dict[int, _Held]] = {}


async def serve(owner: str, requests: Mapping[int, Request]) -> dict[int, Any]:
    """Each shard's answer or exception. A thread does the work, so that the worker goes on answering Dask."""
    shards = {shard: _held.setdefault(owner, {}).setdefault(shard, _Held()) for shard in requests}

    def answer(shard: int) -> Any:
        with shards[shard].lock:
            try:
                return shards[shard].answer(requests[shard])
            except Exception as error:  # noqa: BLE001
                return error

    return await asyncio.to_thread(lambda: {shard: answer(shard) for shard in requests})


def release(owner: str) -> None:
    _held.pop(owner, None)
