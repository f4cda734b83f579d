"""Compare anear with its peers on your vectors: speed at equal recall, build time and size.

    python bench/compare.py rows.npy --metric cosine
    python bench/compare.py glove-100-angular.hdf5 auto flat/f32 symphonyqg faiss-hnsw

Builds use every core. Searches use one thread, and the systems take turns so that a drift in the
machine's speed touches all alike.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import anear
from collection import Collection, load, parser_for
from systems import PEERS, Built, named

ROUNDS = 3
SLOWEST_PASS_S = 10
Points = list[tuple[float, float]]


def timed_pass(built: Built, setting: Any, data: Collection, batch: bool) -> tuple[float, float]:
    """Recall and queries per second."""
    search = built.searcher(setting)
    given = data.given(data.queries)
    calls = [given] if batch else list(given if built.takes_one_vector else given[:, None])
    start = time.perf_counter()
    found = [search(queries) for queries in calls]
    speed = len(data.queries) / (time.perf_counter() - start)
    return data.recall(np.vstack(found)), speed


def useful_settings(built: Built, data: Collection, targets: list[float]) -> list[Any]:
    """The settings on either side of each recall that is reported."""
    recalls = []
    for setting in built.settings:
        recall, speed = timed_pass(built, setting, data, batch=True)
        recalls.append(recall)
        if recall >= max(targets) or len(data.queries) / speed > SLOWEST_PASS_S:
            break
    above = {next((at for at, recall in enumerate(recalls) if recall >= target), 0) for target in targets}
    return [built.settings[at] for at in sorted(above | {max(at - 1, 0) for at in above})]


def front(points: Points) -> Points:
    return sorted(point for point in points if not any(r >= point[0] and s > point[1] for r, s in points))


def speed_at(points: Points, recall: float) -> str:
    recalls, speeds = zip(*front(points), strict=True)
    return f"{np.exp(np.interp(recall, recalls, np.log(speeds))):,.0f}" if recalls[-1] >= recall else "-"


def build(name: str, data: Collection) -> tuple[Built, list[str]]:
    rows, start = data.given(data.rows), time.perf_counter()
    built = named(name)(rows, data.metric, data.k)
    seconds = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as folder:
        built.save(f"{folder}/index")
        return built, [name, f"{seconds:.1f}", f"{Path(folder, 'index').stat().st_size / 2**20:,.1f}"]


def plot(curves: dict[str, Points], arguments: argparse.Namespace, data: Collection) -> None:
    from matplotlib import pyplot

    pyplot.rcParams |= {"svg.fonttype": "none", "text.parse_math": False}
    figure, axes = pyplot.subplots(figsize=(7, 3.6), layout="constrained")
    for name, points in curves.items():
        axes.plot(
            *zip(*front(points), strict=True),
            marker=".",
            label=f"anear {name}" if name not in PEERS else name,
        )
    title = f"{arguments.file.stem}, {len(data.rows):,} × {data.rows.shape[1]}"
    axes.set(title=title, xlabel=f"Recall@{data.k}", ylabel="Queries per second on one thread")
    axes.set(xlim=(min(arguments.recall) - 0.01, 1), ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(arguments.plot, metadata={"Date": None})


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument(
        "systems", nargs="*", default=["auto", "symphonyqg"], help=f"specs, or: {', '.join(PEERS)}"
    )
    parser.add_argument("--recall", type=float, action="append", help="[default: 0.9, 0.95 and 0.99]")
    parser.add_argument("--plot", type=Path, help="an .svg of the single calls to write")
    arguments = parser.parse_intermixed_args()
    arguments.recall = arguments.recall or [0.9, 0.95, 0.99]

    for name in set(arguments.systems) - set(PEERS):
        try:
            anear.build([], spec=name)
        except anear.Error as cause:
            parser.error(f"{name} is neither a peer ({', '.join(PEERS)}) nor a valid spec: {cause}")
    data = load(arguments)
    systems = [build(name, data) for name in arguments.systems]
    with threadpool_limits(1):
        settings = [useful_settings(built, data, arguments.recall) for built, _ in systems]
        points: dict[tuple[int, bool], Points] = {}
        for _ in range(ROUNDS):
            for at, (built, _) in enumerate(systems):
                for batch in (False, True):
                    points.setdefault((at, batch), []).extend(
                        timed_pass(built, each, data, batch) for each in settings[at]
                    )

    header = [
        "System",
        "Build, s",
        "MiB",
        *(f"{mode} {recall:.0%}" for mode in ("Single", "Batch") for recall in arguments.recall),
    ]
    print("|", " | ".join(header), "|\n|---" + "|--:" * (len(header) - 1) + "|")
    for at, (_, cells) in enumerate(systems):
        speeds = [
            speed_at(points[at, batch], recall) for batch in (False, True) for recall in arguments.recall
        ]
        print("|", " | ".join(cells + speeds), "|")
    if arguments.plot:
        plot({name: points[at, False] for at, name in enumerate(arguments.systems)}, arguments, data)


if __name__ == "__main__":
    main()
