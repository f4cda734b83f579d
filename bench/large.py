"""Building and searching more rows than the process has memory for. It needs Linux.

`make` grows a file of rows to any number, and finds the exact answers. Run `search` under a cap that counts the page cache too:
    systemd-run --user --scope -p MemoryMax=1920M -p MemorySwapMax=0 python bench/large.py search FOLDER
"""

import argparse
import time
from pathlib import Path

import numpy as np

import anear

K, BATCH, QUERIES = 10, 50_000, 500


def make(arguments: argparse.Namespace) -> None:
    """Each row is a given one plus half the difference of two others, at length 1."""
    given, queries, random = (
        np.load(arguments.file),
        np.load(arguments.queries)[:QUERIES],
        np.random.default_rng(0),
    )
    arguments.folder.mkdir(exist_ok=True)
    shape = (arguments.rows, given.shape[1])
    rows = np.lib.format.open_memmap(arguments.folder / "rows.npy", "w+", np.float32, shape)
    ids, scores = np.zeros((len(queries), K), np.int64), np.full((len(queries), K), -np.inf)
    for start in range(0, len(rows), BATCH):
        own, plus, minus = given[random.integers(len(given), size=(3, min(BATCH, len(rows) - start)))]
        batch = own + (plus - minus) / 2
        rows[start : start + BATCH] = batch = batch / np.linalg.norm(batch, axis=1, keepdims=True)
        products = queries @ batch.T
        best = np.argpartition(products, -K)[:, -K:]
        ids, scores = (
            np.hstack([ids, start + best]),
            np.hstack([scores, np.take_along_axis(products, best, 1)]),
        )
    truth = np.take_along_axis(ids, np.argsort(-scores)[:, :K], 1)
    np.savez(arguments.folder / "answers.npz", queries=queries, truth=truth)


def search(arguments: argparse.Namespace) -> None:
    rows, path = arguments.folder / "rows.npy", arguments.folder / "index.anear"
    steps: dict[str, float] = {}
    last = start = time.perf_counter()

    def note(step: str, _: float) -> None:
        nonlocal last
        steps[step], last = steps.get(step, 0) + time.perf_counter() - last, time.perf_counter()

    anear.build(
        rows, spec=arguments.spec, memory=arguments.memory or rows.stat().st_size / 10, progress=note
    ).save(path)
    print(
        f"built and saved in {time.perf_counter() - start:.0f} s:",
        {step: round(seconds) for step, seconds in steps.items()},
    )
    for options in {"mmap": True, "verify": False}, {}:
        start = time.perf_counter()
        index = anear.load(path, **options)
        print(f"load({options}): {1000 * (time.perf_counter() - start):.1f} ms")
    info, answers = index.info(), np.load(arguments.folder / "answers.npz")
    print(
        f"{info['bytes'] / len(index):.0f} bytes a row in memory and {info['disk_bytes'] / len(index):.0f} on disk"
    )
    print(index.evaluate(answers["queries"], truth=answers["truth"], efforts=[0.5, 1, 2]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["make", "search"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--file", type=Path, help="to make from: rows of length 1, as .npy")
    parser.add_argument("--queries", type=Path, help="to make from, as .npy")
    parser.add_argument("--rows", type=int, default=5_000_000, help="how many to make")
    parser.add_argument("--spec", default="auto")
    parser.add_argument("--memory", help="by default a tenth of the rows")
    parsed = parser.parse_args()
    (make if parsed.action == "make" else search)(parsed)
