"""Build every family of index on your vectors, and compare their speed, size and build time.

python bench/families.py rows.npy --queries queries.npy --plot families.svg
"""

import time
from pathlib import Path

import numpy as np

import anear
from collection import load, parser_for
from compare import speed_at

SPECS = [
    "fused/i8 > residual/i8",
    "hnsw/f16",
    "vamana/f16",
    "nsg/f16",
    "ivf(spill=1)/pq(bits=4,loss=anisotropic) > i8",
    "ivf/residual/pq(bits=4) > i8",
    "forest/f16",
    "lsh/f16",
    "flat/binary > i8",
]
EFFORTS = [0.3, 0.45, 0.7, 1, 1.5, 2.3, 3.5]
RECALLS = (0.9, 0.95, 0.99)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("specs", nargs="*", default=SPECS)
    parser.add_argument("--plot", type=Path, help="an .svg to write")
    arguments = parser.parse_intermixed_args()
    data = load(arguments)
    rows, queries = data.given(data.rows), data.given(data.queries)

    indexes, seconds = {}, {}
    for spec in arguments.specs:
        start = time.perf_counter()
        indexes[spec] = anear.build(rows, metric=data.metric, spec=spec, progress=False)  # type: ignore[arg-type]
        seconds[spec] = time.perf_counter() - start
    exact = anear.build(rows, metric=data.metric, spec="flat/f32", progress=False)  # type: ignore[arg-type]
    truth = np.asarray(exact.search(queries, data.k).ids)
    first, *others = indexes
    beside = {spec: indexes[spec] for spec in others}
    report = indexes[first].evaluate(
        queries, data.k, efforts=EFFORTS, beside=beside, truth=truth, progress=False
    )
    if arguments.plot:
        arguments.plot.write_text(
            report.svg().replace(
                indexes[first].info()["spec"].replace(">", "&gt;"), first.replace(">", "&gt;")
            )
        )

    print("| Spec | Build, s | Bytes a row |", " | ".join(f"At {recall:.0%}" for recall in RECALLS), "|")
    print("|---" + "|--:" * (2 + len(RECALLS)) + "|")
    for at, (spec, index) in enumerate(indexes.items()):
        own = report.measurements[at * len(EFFORTS) : (at + 1) * len(EFFORTS)]
        speeds = (
            speed_at([(each["recall"], each["queries_per_second"]) for each in own], recall)
            for recall in RECALLS
        )
        print(
            f"| `{spec}` | {seconds[spec]:.0f} | {index.info()['bytes'] / len(index):,.0f} |",
            " | ".join(speeds),
            "|",
        )


if __name__ == "__main__":
    main()
