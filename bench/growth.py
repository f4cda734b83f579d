"""How each feature's time and memory grow with ten times the rows. It needs Linux.

    python bench/growth.py --rows 100000 --kinds dense sparse

Memory is the most that a call adds to the process, the index included where it makes one. The rows are those of the sweep.
"""

import argparse
import ctypes
import multiprocessing
import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import anear
from sweeps import data
from sweeps.table import once, shown

DENSE_DIMENSION = 128

Cost = tuple[float, float]
"""Seconds and MiB."""


def resident(line: str) -> float:
    return int(re.findall(rf"{line}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def cost(work: Callable[[], object]) -> Cost:
    # Freed memory that the allocator has kept would hide what the call takes.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts anew
    before = resident("VmRSS")
    return once(work), resident("VmHWM") - before


def costs(kind: str, count: int) -> dict[str, Cost]:
    own, built = data.make(kind, count, data.DIMENSIONS.get(kind, DENSE_DIMENSION)), []
    metric: Any = data.METRICS[kind]
    meta, ids = {"rare": np.arange(count) % 100 == 0}, np.arange(100)
    found = {
        "build": cost(lambda: built.append(anear.build(own.rows, metric=metric, meta=meta, progress=False)))
    }
    index = built[0]
    search = partial(index.search, own.queries, threads=1)
    least = float(np.median(search(100).scores[:, -1]))
    with tempfile.TemporaryDirectory() as folder:
        works: dict[str, Callable[[], object]] = {
            "search": search,
            "exact search": partial(search, exact=True),
            "filter, 1%": partial(search, where={"rare": True}),
            "radius, up to 1,000": partial(search, 1000, min_score=least),
            "save": partial(index.save, Path(folder, "index")),
            "load": partial(anear.load, Path(folder, "index")),
            "get 100": partial(index.get, ids),
            "add 1,000": partial(index.add, own.spare[:1000], progress=False),
            "delete 100": partial(index.delete, ids, progress=False),
            "compact": partial(index.compact, progress=False),
        }
        return found | {feature: cost(work) for feature, work in works.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--kinds", nargs="+", choices=data.KINDS, default=data.KINDS)
    parser.add_argument("--rows", type=int, default=100_000, help="the smaller number")
    arguments = parser.parse_args()
    print("| Kind | Feature | Time | With ten times the rows | Growth | MiB | With ten times the rows |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for kind in arguments.kinds:
            few, many = (pool.apply(costs, (kind, times * arguments.rows)) for times in (1, 10))
            for feature, (seconds, memory) in few.items():
                later, more = many[feature]
                times = f"{shown(seconds)} | {shown(later)} | {later / seconds:.1f}"
                print(f"| {kind} | {feature} | {times} | {memory:.0f} | {more:.0f} |", flush=True)


if __name__ == "__main__":
    main()
