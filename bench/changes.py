"""What changing an index costs.

    python bench/changes.py rows.npy insert replace save

insert   adds all rows to an empty index, merges included, in batches and one at a time, beside hnswlib
replace  builds on half of the rows, replaces each three times, and compares with a fresh build along the last turn
save     adds a batch to a saved index, and counts the bytes that saving it writes
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import anear
from collection import Collection, Floats, load, parser_for
from compare import speed_at

BATCH = 1000
CHECKS = 10


def builder(data: Collection) -> Callable[..., anear.Index]:
    return partial(anear.build, metric=data.metric, progress=False)  # type: ignore[arg-type]


def hnswlib_index(data: Collection) -> Any:
    import hnswlib

    index = hnswlib.Index("l2" if data.metric == "l2" else "ip", data.rows.shape[1])
    index.init_index(len(data.rows), M=16, ef_construction=200)
    return index


def insert(data: Collection, with_peer: bool) -> None:
    print("| System | Rows a call | Rows/s | Longest call, s | Recall |\n|---|--:|--:|--:|--:|")
    for step in (BATCH, 1):
        for name in ("anear", "hnswlib")[: 1 + with_peer]:
            index: Any = builder(data)([]) if name == "anear" else hnswlib_index(data)
            add = partial(index.add, progress=False) if name == "anear" else index.add_items
            clock = [time.perf_counter()]
            for start in range(0, len(data.rows), step):
                add(data.rows[start : start + step])
                clock.append(time.perf_counter())
            recall = f"{data.recall(index.search(data.queries, data.k).ids):.3f}" if name == "anear" else ""
            rate = len(data.rows) / (clock[-1] - clock[0])
            print(f"| {name} | {step} | {rate:,.0f} | {np.diff(clock).max():.2f} | {recall} |", flush=True)


def speed(index: anear.Index, data: Collection) -> tuple[float, float]:
    """The default search's recall, and queries per second at 95%."""
    points = []
    for effort in (1, 0.6, 0.8, 1.3, 1.7) * 3:
        start = time.perf_counter()
        found = [index.search(query, data.k, effort=effort, threads=1).ids for query in data.queries]
        seconds = time.perf_counter() - start
        points.append((data.recall(np.array(found)), len(found) / seconds))
    return points[0][0], float(speed_at(points, 0.95).replace(",", "").replace("-", "nan"))


def replace(data: Collection) -> None:
    count = len(data.rows) // 2
    halves: list[Floats] = [data.rows[:count], data.rows[count : 2 * count]]
    index, rows, random = builder(data)(halves[0]), halves[0].copy(), np.random.default_rng(0)
    print(
        "| Turns | Segments | Recall | Fresh | Speed, of fresh | Size, of fresh |\n|--:|--:|--:|--:|--:|--:|"
    )
    for turn in (1, 2, 3):
        batches = np.array_split(random.permutation(count), max(count // BATCH, 1))
        for done, ids in enumerate(batches, 1):
            rows[ids] = halves[turn % 2][ids]
            index.upsert(rows[ids], ids=ids, progress=False)
            if turn == 3 and (done == len(batches) or done % (len(batches) // CHECKS + 1) == 0):
                now, fresh = Collection(rows, data.queries, data.metric, data.k), builder(data)(rows)
                (recall, ours), (fresh_recall, theirs), info = (
                    speed(index, now),
                    speed(fresh, now),
                    index.info(),
                )
                cells = f"{len(info['segments'])} | {recall:.3f} | {fresh_recall:.3f} | {ours / theirs:.2f}"
                size = info["bytes"] / fresh.info()["bytes"]
                print(f"| {2 + done / len(batches):.2f} | {cells} | {size:.2f} |", flush=True)


def save(data: Collection) -> None:
    with tempfile.TemporaryDirectory() as folder:
        index, path = builder(data)(data.rows), Path(folder, "index")
        index.save(path)
        before = path.stat()
        index.add(data.queries[:BATCH])
        start = time.perf_counter()
        index.save()
        seconds, after = time.perf_counter() - start, path.stat()
        written = after.st_size - (before.st_size if after.st_ino == before.st_ino else 0)
        print(
            f"Saving wrote {written:,} bytes, {written / after.st_size:.2%} of the file, in {seconds:.3f} s"
        )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("measures", nargs="+", choices=["insert", "replace", "save"])
    parser.add_argument("--alone", action="store_true", help="leave hnswlib out")
    arguments = parser.parse_intermixed_args()
    data = load(arguments)
    measures = {"insert": partial(insert, with_peer=not arguments.alone), "replace": replace, "save": save}
    for name in arguments.measures:
        measures[name](data)  # type: ignore[operator]


if __name__ == "__main__":
    main()
