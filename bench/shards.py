"""Four shards on two worker processes: beside one index, beside the same shards in one process, and with faults."""

import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from distributed import Client

import anear
from anear import distributed
from anear.distributed._cluster import local_cluster
from collection import load, parser_for

STALL_SECONDS, STREAM = 0.5, 300


def fastest(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def stall(process: int) -> None:
    os.kill(process, signal.SIGSTOP)
    threading.Timer(STALL_SECONDS, os.kill, (process, signal.SIGCONT)).start()


def stream(index: distributed.ShardedIndex, queries: Any, fault: str, process: int) -> str:
    expected, seconds, wrong = index.search(queries[:STREAM]).ids, [], 0
    for number, (query, ids) in enumerate(zip(queries, expected, strict=False)):
        if fault == "stalls" and number % 60 == 0:
            stall(process)
        if fault == "kill" and number == 100:
            os.kill(process, signal.SIGKILL)
        start = time.perf_counter()
        wrong += not np.array_equal(index.search(query).ids, ids)
        seconds.append(time.perf_counter() - start)
    p50, p99, most = 1000 * np.percentile(seconds, [50, 99, 100])
    return f"{wrong} wrong of {len(seconds)}; p50 {p50:.1f} ms, p99 {p99:.1f} ms, longest {most:.1f} ms"


def main() -> None:
    data = load(parser_for(__doc__).parse_args())
    metric: Any = data.metric
    batch = np.resize(data.queries, (20_000, data.queries.shape[1]))
    one = anear.build(data.rows, metric=metric)
    print(f"one index: recall {data.recall(one.search(data.queries, data.k).ids):.4f}")
    with (
        tempfile.TemporaryDirectory() as folder,
        local_cluster(n_workers=2, silence_logs=50) as cluster,
        Client(cluster) as client,
    ):
        with distributed.build(data.rows, folder, shards=4, metric=data.metric, client=client) as index:
            print(f"shards: recall {data.recall(index.search(data.queries, data.k).ids):.4f}")
            own = [anear.load(shard["path"], mmap=True) for shard in index.info()["shards"]]
            there = fastest(lambda: index.search(batch, data.k, threads=1).ids)
            here = fastest(
                lambda: anear.Hits._merge([each.search(batch, data.k, threads=2) for each in own], data.k).ids
            )
            print(f"queries/s: {len(batch) / there:,.0f} on workers, {len(batch) / here:,.0f} in one process")
        for hedge in None, 0.05:
            client.wait_for_workers(2)
            process = min(client.run(os.getpid).values())
            with distributed.load(folder, client=client, hedge=hedge) as index:
                for fault in "none", "stalls", "kill":
                    print(f"hedge={hedge}, fault={fault}: {stream(index, data.queries, fault, process)}")
                    time.sleep(2 * STALL_SECONDS)


if __name__ == "__main__":
    main()
