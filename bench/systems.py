"""anear and its peers behind one interface. Peers run at their default build settings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import anear
from collection import Floats

Search = Callable[[Floats], Any]


@dataclass
class Built:
    """An index, the settings to try from fast to accurate, and a search from queries to ids for each."""

    settings: list[Any]
    searcher: Callable[[Any], Search]
    save: Callable[[str], object]
    takes_one_vector: bool = False  # the others need a batch of one


def beams(k: int) -> list[int]:
    return sorted({round(k * 1.3**step) for step in range(24)})


def ours(spec: str, rows: Floats, metric: Any, k: int) -> Built:
    index = anear.build(rows, metric=metric, spec=spec, progress=False)

    def searcher(effort: float) -> Search:
        return lambda queries: index.search(queries, k, effort=effort, threads=1).ids

    return Built([1.3**step for step in range(-8, 22)], searcher, index.save, takes_one_vector=True)


def symphonyqg(bits: int, degree: int, rows: Floats, metric: str, k: int) -> Built:
    import rabitqlib

    index = rabitqlib.SymqgIndex(
        rows.shape[1], nbits=bits, max_degree=degree, metric="ip" if metric == "ip" else "l2", seed=1
    )
    index.add(rows)
    return Built(beams(k), lambda beam: lambda queries: index.search(queries, k, beam)[0], index.save)


def faiss_index(factory: str, rows: Floats, metric: str, k: int) -> Built:
    import faiss

    index = faiss.index_factory(
        rows.shape[1], factory, faiss.METRIC_L2 if metric == "l2" else faiss.METRIC_INNER_PRODUCT
    )
    index.train(rows)
    index.add(rows)

    def searcher(setting: str) -> Search:
        faiss.ParameterSpace().set_index_parameters(index, setting)
        return lambda queries: index.search(queries, k)[1]

    settings = [f"efSearch={beam}" for beam in beams(k)] if factory.startswith("HNSW") else [""]
    return Built(settings, searcher, partial(faiss.write_index, index))


Builder = Callable[[Floats, str, int], Built]

PEERS: dict[str, Builder] = {
    "symphonyqg": partial(symphonyqg, 32, 32),
    "symphonyqg-8bit": partial(symphonyqg, 8, 32),
    "symphonyqg-64": partial(symphonyqg, 32, 64),
    "faiss-hnsw": partial(faiss_index, "HNSW16"),
    "faiss-flat": partial(faiss_index, "Flat"),
}


def named(name: str) -> Builder:
    """A peer by its name; anything else is one of anear's specs."""
    return PEERS.get(name) or partial(ours, name)
