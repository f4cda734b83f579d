"""Indexes on disk in a tenth of the rows' memory, beside DiskANN's own package. It needs Linux.

Every search is one call on one thread, past the page cache. DiskANN's index is kept in the folder for the next run.
`diskannpy` pins an old NumPy, so install it and anear in an environment of their own.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import anear
from collection import Collection, load, parser_for

AIM, TIMINGS = 0.95, 5
SPECS = ["vamana(degree=64,edges=products,links=disk)/rabitq(2) > disk/f16", "auto"]
# Prints by how many bytes a process grows that loads an index and searches it.
RESIDENT = """
import anear, numpy, sys
def resident(): return int(open("/proc/self/statm").read().split()[1]) * 4096
queries, before = numpy.load(sys.argv[2]), resident()
index = anear.load(sys.argv[1])
for query in queries: index.search(query)
print(resident() - before)
"""

Search = Callable[[Any], Any]


def pages_read() -> int:
    """By this process, from the disk itself."""
    return int(Path("/proc/self/io").read_text().split("\nread_bytes:")[1].split()[0]) // 4096


def least_that_suffices(data: Collection, dials: Any, search: Callable[[Any, Any], Any]) -> Any:
    def suffices(dial: Any) -> bool:
        return data.recall(np.array([search(dial, query) for query in data.queries])) >= AIM

    low, high = 0, len(dials) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if suffices(dials[middle]) else (middle + 1, high)
    return dials[low]


def ours(data: Collection, spec: str, folder: Path, number: int) -> dict[str, Search]:
    path, start, metric = folder / f"{number}.anear", time.perf_counter(), data.metric
    options: Any = {"metric": metric, "memory": data.rows.nbytes / 10, "working_memory": "16GB"}
    anear.build(data.rows, spec=spec, **options).save(path)
    seconds, index = time.perf_counter() - start, anear.load(path)
    np.save(folder / "queries.npy", data.queries)
    resident = int(subprocess.check_output([sys.executable, "-c", RESIDENT, path, folder / "queries.npy"]))

    def search(effort: float, query: Any) -> Any:
        return index.search(query, data.k, effort=effort).ids

    effort = least_that_suffices(data, np.geomspace(0.25, 4, 129), search)
    print(
        f"{number}: {index.info()['spec']}\n  built in {seconds:.0f} s; {resident / data.rows.nbytes:.3f} of the rows resident"
    )
    for each in index.evaluate(data.queries, k=data.k, efforts=[effort, 1]).measurements:
        print(
            f"  effort {each['effort']:.2f}: needs {each['reads']:.1f} pages in {each['rounds']:.1f} rounds"
        )
    return {f"{number}, effort {each:.2f}": partial(search, each) for each in (effort, 1)}


def theirs(data: Collection, folder: Path) -> dict[str, Search]:
    """Its codes take a twelfth of the rows' memory, and its cache of nodes the rest of a tenth."""
    import diskannpy

    if not (folder / "ann_metadata.bin").exists():
        start, metric = time.perf_counter(), "mips" if data.metric == "ip" else "l2"
        diskannpy.build_disk_index(
            data.rows, metric, str(folder), 100, 64, data.rows.nbytes / 12 / 2**30, 16, 0
        )
        print(f"DiskANN: built in {time.perf_counter() - start:.0f} s")
    # With one thread it hangs while it fills its cache. A single search still takes one.
    index = diskannpy.StaticDiskIndex(str(folder), num_threads=2, num_nodes_to_cache=len(data.rows) // 70)

    def search(beam: int, complexity: int, query: Any) -> Any:
        return index.search(query, data.k, complexity, beam).identifiers

    searches: dict[str, Search] = {}
    for beam in 2, 4, 8, 16:
        complexity = least_that_suffices(data, range(data.k, data.k + 64), partial(search, beam))
        searches[f"DiskANN, beam {beam}, list {complexity}"] = partial(search, beam, complexity)
    return searches


def race(data: Collection, searches: dict[str, Search]) -> None:
    """They take turns, so that the disk's moods touch all alike."""
    runs: dict[str, list[tuple[float, float, float]]] = {name: [] for name in searches}
    for _ in range(TIMINGS):
        for name, search in searches.items():
            start, pages = time.perf_counter(), pages_read()
            ids = [search(query) for query in data.queries]
            speed, pages = len(ids) / (time.perf_counter() - start), pages_read() - pages
            runs[name].append((speed, data.recall(np.array(ids)), pages / len(ids)))
    for name, own in runs.items():
        print(
            "{:32}{:8,.0f} queries/s  recall {:.4f}  {:.1f} pages read".format(name, *np.median(own, axis=0))
        )


def main(arguments: argparse.Namespace) -> None:
    data, folder = load(arguments), arguments.folder
    folder.mkdir(exist_ok=True)
    searches = theirs(data, folder)
    for number, spec in enumerate(arguments.spec or SPECS):
        searches |= ours(data, spec, folder, number)
    race(data, searches)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="on the disk to measure")
    parser.add_argument("--spec", action="append", help="by default a graph on disk, and auto")
    main(parser.parse_args())
