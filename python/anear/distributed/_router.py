"""Which worker is asked for a shard, and which next if that one is lost, fails or is late."""

import asyncio
import time
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import Client

from anear._errors import ArgumentError, Error
from anear.distributed._worker import Behind, Change, Request, Work, release, serve

# How often the scheduler is asked who is left, and how long a shard may be without a worker, in seconds.
_ROLL_CALL, _GRACE = 1.0, 10.0
# With no other worker's answer to compare with, a request is late after this many times `hedge`.
_BLIND_WAIT = 20


class ShardError(Error):
    """No worker can serve a shard."""


@dataclass(frozen=True)
class Order:
    """`work` on the file at `path` with all `changes`. Without any, the last of those is new and gives the answer."""

    path: Path
    changes: Sequence[Change]
    work: Work | None

    def after(self, token: str | None) -> Request:
        """For a worker that has the changes up to `token`. One that has any other starts again from the file."""
        old = range(len(self.changes) - (self.work is None))
        known = next((at + 1 for at in reversed(old) if self.changes[at].token == token), 0)
        return Request(self.path, token if known else None, self.changes[known:], self.work)

    def usual(self) -> Request:
        old = len(self.changes) - (self.work is None)
        return self.after(self.changes[old - 1].token if old else None)


_Call = asyncio.Task[dict[int, Any]]


class Router:
    """Its state is touched only on the client's event loop."""

    def __init__(self, client: Client, shards: int, replicas: int, hedge: float | None) -> None:
        self._client: Any = client
        self._owner, self._replicas, self._hedge = uuid.uuid4().hex, replicas, hedge
        self.holders: list[list[str]] = [[] for _ in range(shards)]
        self._workers: list[str] = []
        # Calls that nobody waits for any more. Their workers are asked last.
        self._overdue: dict[_Call, str] = {}

    def run(self, orders: Mapping[int, Order], *, may_hedge: bool = False) -> dict[int, Any]:
        """An answer for every shard of `orders`, or an exception."""
        if self._client.status != "running":
            raise ShardError(f"the Dask client is {self._client.status}")
        answers: dict[int, Any] = self._client.sync(self._gather, orders, self._hedge if may_hedge else None)
        return answers

    def warm(self, orders: Mapping[int, Order]) -> None:
        """Has the other replicas run `orders` too, and does not wait for them."""
        self._client.sync(self._warm, orders)

    def close(self) -> None:
        if self._client.status == "running":
            self._client.sync(self._close)

    async def _warm(self, orders: Mapping[int, Order]) -> None:
        for worker in set(self._workers) - set(self._overdue.values()):
            if own := {shard: order for shard, order in orders.items() if worker in self.holders[shard][1:]}:
                self._abandon(asyncio.create_task(self._ask(worker, own)), "")

    async def _close(self) -> None:
        calls = [
            *self._overdue,
            asyncio.ensure_future(self._client.run(release, self._owner, on_error="ignore")),
        ]
        await asyncio.wait(calls[-1:], timeout=_ROLL_CALL)
        for call in calls:
            call.cancel()
        await asyncio.gather(*calls, return_exceptions=True)

    async def _gather(self, orders: Mapping[int, Order], hedge: float | None) -> dict[int, Any]:
        answers: dict[int, Any] = {}
        calls: dict[_Call, tuple[str, list[int]]] = {}
        asked: dict[int, dict[str, BaseException | None]] = {shard: {} for shard in orders}
        start = time.monotonic()
        late = None if hedge is None else start + _BLIND_WAIT * hedge

        def send(shards: list[int]) -> None:
            groups: dict[str, list[int]] = {}
            for shard in shards:
                if worker := self._choose(shard, asked[shard]):
                    asked[shard][worker] = None
                    groups.setdefault(worker, []).append(shard)
            for worker, own in groups.items():
                calls[asyncio.create_task(self._ask(worker, {at: orders[at] for at in own}))] = worker, own

        def unserved() -> list[int]:
            served = {shard for _, own in calls.values() for shard in own}
            return [shard for shard in orders if shard not in answers and shard not in served]

        try:
            send(list(orders))
            while len(answers) < len(orders):
                # The scheduler may learn of a loss after we do, and Dask may yet start another worker.
                end = time.monotonic() + _GRACE
                while unserved():
                    await self._call_roll()
                    send(unserved())
                    for shard in unserved()[:1]:
                        if time.monotonic() > end or not all(map(_is_loss, asked[shard].values())):
                            raise _failure(shard, orders[shard].path, asked[shard])
                        await asyncio.sleep(_ROLL_CALL / 10)
                wait = _ROLL_CALL if late is None else min(_ROLL_CALL, late - time.monotonic())
                done, _ = await asyncio.wait(calls, timeout=max(wait, 0), return_when=asyncio.FIRST_COMPLETED)
                for call in done:
                    worker, _ = calls.pop(call)
                    for shard, answer in call.result().items():
                        if isinstance(answer, ArgumentError):
                            raise answer
                        if isinstance(answer, BaseException):
                            asked[shard][worker] = answer
                        else:
                            answers.setdefault(shard, answer)
                now = time.monotonic()
                if done and late is not None and hedge is not None:
                    late = start + max(hedge, 2 * (now - start))
                elif late is not None and now >= late:
                    late = None
                    send([shard for shard in orders if shard not in answers])
                elif not done:
                    await self._call_roll()
                    for call in [call for call, (worker, _) in calls.items() if worker not in self._workers]:
                        del calls[call]
                        call.cancel()
            return answers
        finally:
            for call, (worker, _) in calls.items():
                self._abandon(call, worker)

    def _choose(self, shard: int, asked: Mapping[str, object]) -> str | None:
        left = [worker for worker in self.holders[shard] if worker not in asked]
        return min(left, key=lambda worker: worker in self._overdue.values(), default=None)

    def _abandon(self, call: _Call, worker: str) -> None:
        self._overdue[call] = worker
        call.add_done_callback(self._overdue.pop)

    async def _ask(self, worker: str, orders: Mapping[int, Order]) -> dict[int, Any]:
        requests = {shard: order.usual() for shard, order in orders.items()}
        answers: dict[int, Any] = {}
        while requests:
            try:
                reply = await self._client.run(
                    serve, self._owner, requests, workers=[worker], on_error="return"
                )
            except Exception as error:  # noqa: BLE001
                reply = {worker: error}
            own = reply.get(worker, ConnectionError("it has left the cluster"))
            answers |= own if isinstance(own, dict) else dict.fromkeys(requests, own)
            requests = {
                shard: orders[shard].after(answer.token)
                for shard, answer in answers.items()
                if isinstance(answer, Behind)
            }
        return answers

    async def _call_roll(self) -> None:
        """Gives each shard its replicas among the workers that are left. Those that it has stay."""
        self._workers = workers = sorted(await self._client.nthreads())
        self.holders = [[worker for worker in own if worker in workers] for own in self.holders]
        for rank in range(min(self._replicas, len(workers))):
            load = Counter(own[rank] for own in self.holders if len(own) > rank)
            for own in self.holders:
                if len(own) == rank:
                    own.append(min((worker for worker in workers if worker not in own), key=load.__getitem__))
                    load[own[rank]] += 1
        for call, worker in list(self._overdue.items()):
            if worker and worker not in workers:
                call.cancel()


def _is_loss(cause: BaseException | None) -> bool:
    return isinstance(cause, OSError | None) and not isinstance(cause, Error)


def _failure(shard: int, path: Path, asked: Mapping[str, BaseException | None]) -> Error:
    for cause in asked.values():
        if isinstance(cause, Error):
            return cause
    causes = "; ".join(f"{worker}: {cause or 'it was lost'}" for worker, cause in asked.items())
    return ShardError(f"no worker can serve shard {shard}, {path}: {causes or 'the cluster has none'}")
