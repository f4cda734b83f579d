"""The cluster that serves an index, and how it does so."""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from distributed import Client, LocalCluster

from anear._errors import ArgumentError


@dataclass(frozen=True)
class Serving:
    client: Client | None
    replicas: int
    hedge: float | None

    def __post_init__(self) -> None:
        check_count("replicas", self.replicas, math.inf)
        if self.hedge is not None and not (type(self.hedge) in (int, float) and 0 < self.hedge < math.inf):
            raise ArgumentError(f"hedge must be a positive number of seconds, or None, not {self.hedge!r}")
        if self.client is not None and (not isinstance(self.client, Client) or self.client.asynchronous):
            raise ArgumentError(f"client must be a synchronous distributed.Client, not {self.client!r}")

    def connect(self, resources: ExitStack) -> Client:
        """The given client, or that of a local cluster which ends with `resources`."""
        if self.client is not None:
            return self.client
        cluster = resources.enter_context(local_cluster())
        return resources.enter_context(Client(cluster, set_as_default=False))


def local_cluster(**options: Any) -> LocalCluster:
    """One that listens only on this machine."""
    return LocalCluster(
        host="127.0.0.1",
        dashboard_address=None,
        # With no dashboard the scheduler still serves HTTP, by default on every interface.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        # Dask would restart a worker whose mapped shards look like memory in use.
        memory_limit=0,
        **options,
    )


def check_count(name: str, count: object, most: float) -> None:
    if type(count) is not int or not 1 <= count <= most:
        limit = "" if most == math.inf else f" up to {most}"
        raise ArgumentError(f"{name} must be a positive integer{limit}, not {count!r}")
