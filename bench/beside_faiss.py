"""Compare anear with FAISS at the same settings: the same lists, codes, probes and candidates.

    python bench/beside_faiss.py rows.npy --metric l2 ivf flat

Builds use every core, and anear's include calibration. Searches use one thread.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

import anear
from collection import Collection, Floats, load, parser_for

ROUNDS = 3
SCAN_QUERIES = 50


@dataclass
class Pair:
    spec: str
    factory: str
    probes: list[int] = field(default_factory=list)
    candidates_per_hit: int = 0


def pairs(family: str, rows: int, dimension: int) -> Iterator[Pair]:
    lists, half, quarter = int(2 * rows**0.5), dimension // 2, dimension // 4
    if family == "ivf":
        ivf, probes = f"ivf({lists})/residual", [16, 64]
        yield Pair(f"{ivf}/pq({quarter})", f"IVF{lists},PQ{quarter}np", probes)
        yield Pair(f"{ivf}/pq({half},bits=4) > i8", f"IVF{lists},PQ{half}x4fsr,Refine(SQ8)", probes, 10)
    else:
        yield from (Pair(f"flat/pq({m})", f"PQ{m}np") for m in (dimension // 8, quarter))
        yield Pair(f"flat/pq({half},bits=4)", f"PQ{half}x4fs")
        yield from (Pair(f"flat/rabitq({bits})", f"RR,RaBitQfs{bits}") for bits in (1, 2, 4, 8))


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def faiss_index(factory: str, data: Collection) -> Any:
    metric = faiss.METRIC_L2 if data.metric == "l2" else faiss.METRIC_INNER_PRODUCT
    index = faiss.index_factory(data.rows.shape[1], factory, metric)
    index.train(data.rows)
    index.add(data.rows)
    return index


def speeds(search: Callable[[Floats], Any], queries: Floats) -> tuple[float, float]:
    """Queries per second, with one call each and with one for all."""
    single, batch = (timed(lambda: list(map(search, calls)))[1] for calls in (queries[:, None], [queries]))  # noqa: B023
    return len(queries) / single, len(queries) / batch


def compare(pair: Pair, data: Collection) -> Iterator[list[str]]:
    metric: Any = data.metric
    ours, our_seconds = timed(partial(anear.build, data.rows, metric=metric, spec=pair.spec, progress=False))
    theirs, their_seconds = timed(partial(faiss_index, pair.factory, data))
    for probes in pair.probes or [0]:
        given = {"nprobe": probes, "candidates": pair.candidates_per_hit * data.k}
        settings = {name: value for name, value in given.items() if value}
        for name, value in {"nprobe": probes, "k_factor_rf": pair.candidates_per_hit}.items():
            if value:
                faiss.ParameterSpace().set_index_parameter(theirs, name, value)
        our_search = partial(ours.search, k=data.k, **settings)
        recalls = (
            data.recall(our_search(data.queries).ids),
            data.recall(theirs.search(data.queries, data.k)[1]),
        )
        searches = partial(our_search, threads=1), partial(theirs.search, k=data.k)
        queries = data.queries if probes else data.queries[:SCAN_QUERIES]
        with threadpool_limits(1):
            best = np.max([[speeds(search, queries) for search in searches] for _ in range(ROUNDS)], axis=0)
        yield [
            f"`{pair.spec}`" + (f", {probes} probes" if probes else ""),
            f"`{pair.factory}`",
            "{:.1%} / {:.1%}".format(*recalls),
            *("{:,.0f} / {:,.0f}".format(*mode) for mode in best.T),
            f"{our_seconds:.1f} / {their_seconds:.1f}",
        ]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("families", nargs="+", choices=["ivf", "flat"])
    arguments = parser.parse_intermixed_args()
    data = load(arguments)
    if data.rows.shape[1] % 8:
        parser.error("FAISS needs a dimension that is a multiple of 8 for these codes")
    print(
        "| anear | FAISS | Recall | Single, queries/s | Batch, queries/s | Build, s |\n|---|---|--:|--:|--:|--:|"
    )
    for family in arguments.families:
        for pair in pairs(family, *data.rows.shape):
            for cells in compare(pair, data):
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
