"""Filtered search beside FAISS's selectors, kANNolo's filter and a NumPy scan of the matches, at 95% recall.

    python bench/filters.py rows.npy --queries queries.npy

Each filter allows a share of the rows: at random, or those farthest from a group of like queries. Peers get their
bitmaps, and NumPy its matching rows, ready made. With --tenants the rows are split among that many tenants, whose
sizes follow Zipf's law, and one index with a filter is compared with an index for each. One thread, a call per query.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import anear
from collection import Collection, Floats, load, parser_for
from compare import speed_at
from systems import Search, beams

SHARES = (0.001, 0.01, 0.1, 0.5, 0.9)
QUERIES = 100
ROUNDS = 3
Mask = NDArray[np.bool_]
# A system's searches under a mask, from the fastest to the most accurate.
Ladder = Callable[[Mask], Iterator[Search]]


def numpy_scan(data: Collection, mask: Mask) -> Iterator[Search]:
    ids, rows = np.flatnonzero(mask), data.rows[mask]
    bias = 0.5 * (rows**2).sum(axis=1)
    if data.metric == "l2":
        yield lambda query: ids[np.argpartition(rows @ query - bias, -data.k)[-data.k :]]
    else:
        yield lambda query: ids[np.argpartition(rows @ query, -data.k)[-data.k :]]


def faiss_selector(data: Collection, factory: str) -> Ladder:
    import faiss

    metric = faiss.METRIC_L2 if data.metric == "l2" else faiss.METRIC_INNER_PRODUCT
    index = faiss.index_factory(data.rows.shape[1], factory, metric)
    index.train(data.rows[:: 1 + len(data.rows) // 65_536])
    index.add(data.rows)

    def search(parameters: Any, query: Floats) -> Any:
        return index.search(query[None], data.k, params=parameters)[1][0]

    def ladder(mask: Mask) -> Iterator[Search]:
        bits = np.packbits(mask, bitorder="little")
        selector = faiss.IDSelectorBitmap(bits)
        for reach in beams(data.k)[::2]:
            if factory.startswith("HNSW"):
                yield partial(search, faiss.SearchParametersHNSW(sel=selector, efSearch=reach))
            else:
                probes = faiss.SearchParametersIVF(sel=selector, nprobe=max(1, reach // 3))
                yield partial(search, faiss.IndexRefineSearchParameters(k_factor=5, base_index_params=probes))

    return ladder


def kannolo_filter(data: Collection) -> Ladder:
    import kannolo

    metric = "euclidean" if data.metric == "l2" else "dotproduct"
    index = kannolo.DensePlainHNSW.build_from_array(data.rows.ravel(), data.rows.shape[1], 16, 200, metric)

    def search(passes: Callable[[int], bool], beam: int, query: Floats) -> Any:
        return index.search_filtered(query, data.k, passes, beam)[1]

    return lambda mask: (partial(search, mask.tolist().__getitem__, beam) for beam in beams(data.k)[::2])


def timed(search: Callable[[int], Any], truths: list[set[int]]) -> tuple[float, float]:
    """Recall, and the best queries per second of a few passes. `search` takes a query's number."""
    seconds: list[float] = []
    while len(seconds) < ROUNDS and sum(seconds) < 1:
        start = time.perf_counter()
        found = [search(query) for query in range(len(truths))]
        seconds.append(time.perf_counter() - start)
    right = sum(len(truth.intersection(ids.tolist())) for truth, ids in zip(truths, found, strict=True))
    return right / sum(map(len, truths)), len(truths) / min(seconds)


def climb(searches: Iterator[Search], queries: Floats, truths: list[set[int]], least_speed: float) -> str:
    points = []
    for search in searches:
        points.append(timed(lambda query, search=search: search(queries[query]), truths))  # type: ignore[misc]
        if points[-1][0] >= 0.95 or points[-1][1] < least_speed:
            break
    return speed_at(points, 0.95)


def true_ids(data: Collection, queries: Floats, mask: Mask) -> list[set[int]]:
    search = next(numpy_scan(data, mask))
    return [set(search(query).tolist()) for query in queries]


def by_selectivity(data: Collection, peers: list[str]) -> None:
    count, dimension = data.rows.shape
    alike = data.queries[np.argsort(((data.queries - data.queries[0]) ** 2).sum(axis=1))[:QUERIES]]
    nearness = -((data.rows - alike.mean(axis=0)) ** 2).sum(axis=1)
    ranks = {"random": np.random.default_rng(0).permutation(count), "far": np.argsort(np.argsort(nearness))}
    index = anear.build(data.rows, metric=data.metric, meta=ranks, progress=False)  # type: ignore[arg-type]
    makers: dict[str, Callable[[], Ladder]] = {
        "numpy": lambda: partial(numpy_scan, data),
        "faiss-hnsw": lambda: faiss_selector(data, "HNSW16"),
        "faiss-ivf": lambda: faiss_selector(data, f"IVF{int(2 * count**0.5)},PQ{dimension // 2}x4fs,RFlat"),
        "kannolo": lambda: kannolo_filter(data),
    }
    ladders = [makers[name]() for name in peers]

    def ours(where: Any, effort: float, query: Floats) -> Any:
        return index.search(query, data.k, where=where, effort=effort, threads=1).ids

    print(
        "| Filter | Default recall | anear |", " | ".join(peers), "|\n|---" + "|--:" * (2 + len(peers)) + "|"
    )
    with threadpool_limits(1):
        for field, queries in (("random", data.queries[:QUERIES]), ("far", alike)):
            for share in SHARES:
                where, mask = {field: {"$lt": int(share * count)}}, ranks[field] < int(share * count)
                truths = true_ids(data, queries, mask)
                recall = timed(lambda query, w=where, q=queries: ours(w, 1, q[query]), truths)[0]  # type: ignore[misc]
                own = (partial(ours, where, 1.3**step) for step in range(-4, 12))
                speeds = [
                    climb(searches, queries, truths, 30)
                    for searches in (own, *(each(mask) for each in ladders))
                ]
                print(f"| {share:.1%}, {field} | {recall:.3f} |", " | ".join(speeds), "|", flush=True)


def by_tenant(data: Collection, tenants: int) -> None:
    random, weights = np.random.default_rng(0), 1 / np.arange(1, tenants + 1)
    owners = random.choice(tenants, len(data.rows), p=weights / weights.sum())
    build = partial(anear.build, metric=data.metric, progress=False)  # type: ignore[arg-type]
    names = [f"tenant {number}" for number in range(tenants)]
    shared = build(data.rows, meta={"tenant": np.array(names)[owners]})
    own = [build(data.rows[owners == at], ids=np.flatnonzero(owners == at)) for at in range(tenants)]
    print("| Tenants are asked | One index | Recall | An index each | Recall |\n|---|--:|--:|--:|--:|")
    for how, asked in (
        ("equally often", random.integers(tenants, size=len(data.queries))),
        ("by size", owners),
    ):
        pairs = list(zip(data.queries, asked.tolist(), strict=False))
        truths = [true_ids(data, query[None], owners == tenant)[0] for query, tenant in pairs]
        searches = (
            lambda query, tenant: (
                shared.search(query, data.k, where={"tenant": names[tenant]}, threads=1).ids
            ),
            lambda query, tenant: own[tenant].search(query, data.k, threads=1).ids,
        )
        points = [timed(lambda at, s=search, p=pairs: s(*p[at]), truths) for search in searches]  # type: ignore[misc]
        print(f"| {how} |", *(f"{speed:,.0f} | {recall:.3f} |" for recall, speed in points))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--peers", nargs="*", default=["numpy", "faiss-hnsw", "faiss-ivf", "kannolo"])
    parser.add_argument("--tenants", type=int)
    arguments = parser.parse_args()
    data = load(arguments)
    if arguments.tenants:
        by_tenant(data, arguments.tenants)
    else:
        by_selectivity(data, arguments.peers)


if __name__ == "__main__":
    main()
