"""anear and its peers behind one interface. Peers run at their default build settings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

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


def faiss_nsg(rows: Floats, metric: str, k: int) -> Built:
    import faiss

    index = faiss.IndexNSGFlat(
        rows.shape[1], 32, faiss.METRIC_INNER_PRODUCT if metric == "ip" else faiss.METRIC_L2
    )
    index.add(rows)
    return tunable(index, index.nsg, "search_L", beams(k), k, faiss.write_index)


def faiss_lsh(bits: int, rows: Floats, _: str, k: int) -> Built:
    """A scan of random signs, rescored by Euclidean distance."""
    import faiss

    index = faiss.IndexRefineFlat(faiss.IndexLSH(rows.shape[1], bits, True, True))
    index.train(rows)
    index.add(rows)
    return tunable(index, index, "k_factor", beams(2), k, faiss.write_index)


def faiss_binary(factory: str, rows: Floats, _: str, k: int) -> Built:
    import faiss

    index = faiss.index_binary_factory(8 * rows.shape[1], factory)
    index.add(rows)
    if "HNSW" in factory:
        return tunable(index, index.hnsw, "efSearch", beams(k), k, faiss.write_index_binary)
    return tunable(index, index, "use_heap", [True], k, faiss.write_index_binary)


def tunable(
    index: Any, owner: Any, name: str, values: list[Any], k: int, write: Callable[..., object]
) -> Built:
    """A FAISS index whose dial is an attribute of `owner`."""

    def searcher(value: Any) -> Search:
        setattr(owner, name, value)
        return lambda queries: index.search(queries, k)[1]

    return Built(values, searcher, partial(write, index))


def annoy(trees: int, rows: Floats, metric: str, k: int) -> Built:
    from annoy import AnnoyIndex

    index = AnnoyIndex(rows.shape[1], {"cosine": "angular", "ip": "dot", "l2": "euclidean"}[metric])
    for number, row in enumerate(rows):
        index.add_item(number, row.tolist())
    index.build(trees)

    def searcher(nodes: int) -> Search:
        return lambda queries: [index.get_nns_by_vector(query, k, nodes) for query in queries.tolist()]

    return Built([100 * beam for beam in beams(k)], searcher, index.save)


def hnswlib(rows: Floats, metric: str, k: int) -> Built:
    from hnswlib import Index

    index = Index("l2" if metric == "l2" else "ip", rows.shape[1])
    index.init_index(len(rows), M=16, ef_construction=200)
    index.add_items(rows)

    def searcher(beam: int) -> Search:
        index.set_ef(beam)
        return lambda queries: index.knn_query(queries, k, 1)[0]

    return Built(beams(k), searcher, index.save_index)


def usearch(exact: bool, rows: Floats, _: str, k: int) -> Built:
    """Its scan or its graph of packed bits."""
    from usearch.index import Index, MetricKind, search

    if exact:
        scan = partial(search, rows, count=k, metric=MetricKind.Hamming, exact=True, threads=1)
        return Built([None], lambda _: lambda queries: scan(queries).keys, rows.tofile)
    index = Index(ndim=8 * rows.shape[1], metric="hamming", dtype="b1")
    index.add(np.arange(len(rows)), rows)

    def searcher(beam: int) -> Search:
        index.expansion_search = beam
        return lambda queries: index.search(queries, k, threads=1).keys

    return Built(beams(k), searcher, index.save)


Builder = Callable[[Floats, str, int], Built]

PEERS: dict[str, Builder] = {
    "symphonyqg": partial(symphonyqg, 32, 32),
    "symphonyqg-8bit": partial(symphonyqg, 8, 32),
    "symphonyqg-64": partial(symphonyqg, 32, 64),
    "faiss-hnsw": partial(faiss_index, "HNSW16"),
    "faiss-flat": partial(faiss_index, "Flat"),
    "faiss-nsg": faiss_nsg,
    "hnswlib": hnswlib,
    "faiss-lsh": partial(faiss_lsh, 256),
    "faiss-lsh-512": partial(faiss_lsh, 512),
    "annoy": partial(annoy, 64),
    "faiss-binary-flat": partial(faiss_binary, "BFlat"),
    "faiss-binary-hnsw": partial(faiss_binary, "BHNSW16"),
    "usearch-exact": partial(usearch, True),
    "usearch": partial(usearch, False),
}


def named(name: str) -> Builder:
    """A peer by its name; anything else is one of anear's specs."""
    return PEERS.get(name) or partial(ours, name)
