"""What each kind of vector is measured beside. The first of each kind is exact, and has every ability."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from sweeps.data import Array, max_sim
from systems import beams


class Peer:
    """An index that was built of `rows`. It may have `add`, `delete` and `get` too."""

    module = "numpy"
    index: Any
    started: float
    """When its build began, if it had to convert the rows first."""

    def __init__(self, rows: Any, folder: Path) -> None:
        raise NotImplementedError

    def settings(self, k: int) -> list[Any]:
        """From fast to accurate."""
        return [None]

    def prepared(self, queries: Any) -> list[Any]:
        """Each query as `one` takes it."""
        return [query[None] for query in queries]

    def one(self, query: Any, k: int, setting: Any) -> Any:
        raise NotImplementedError

    def many(self, queries: Any, k: int, setting: Any) -> Any:
        return [self.one(query, k, setting) for query in self.prepared(queries)]

    def save(self, path: Path) -> None:
        raise NotImplementedError

    def load(self, path: Path) -> None:
        raise NotImplementedError


def top(scores: Array, k: int) -> Array:
    best = np.argpartition(scores, -k)[-k:]
    return best[np.argsort(-scores[best])]


class Faiss(Peer):
    module = "faiss"

    def __init__(self, factory: str, rows: Array, folder: Path) -> None:
        import faiss

        self.faiss, self.are_bits = faiss, rows.dtype == np.uint8
        make = faiss.index_binary_factory if self.are_bits else faiss.index_factory
        self.index = make(
            rows.shape[1] * (8 if self.are_bits else 1), ("B" if self.are_bits else "") + factory
        )
        self.graph = getattr(self.index, "hnsw", None)
        self.index.add(rows)

    def settings(self, k: int) -> list[Any]:
        return list(beams(max(k, 4))) if self.graph else [None]

    def one(self, query: Array, k: int, setting: Any) -> Any:
        if self.graph:
            self.graph.efSearch = setting
        return self.index.search(query, k)[1]

    def many(self, queries: Array, k: int, setting: Any) -> Any:
        return self.one(queries, k, setting)

    def save(self, path: Path) -> None:
        (self.faiss.write_index_binary if self.are_bits else self.faiss.write_index)(self.index, str(path))

    def load(self, path: Path) -> None:
        (self.faiss.read_index_binary if self.are_bits else self.faiss.read_index)(str(path))

    def add(self, rows: Array) -> None:
        self.index.add(rows)


class FaissFlat(Faiss):
    def delete(self, ids: Array) -> None:
        self.index.remove_ids(ids)

    def get(self, ids: Array) -> Any:
        return (
            [self.index.reconstruct(int(at)) for at in ids]
            if self.are_bits
            else self.index.reconstruct_batch(ids)
        )


class Symphony(Peer):
    module, least_dimension = "rabitqlib", 64

    def __init__(self, rows: Array, folder: Path) -> None:
        import rabitqlib

        self.index = rabitqlib.SymqgIndex(rows.shape[1], nbits=32, max_degree=32, metric="l2", seed=1)
        self.index.add(rows)

    def settings(self, k: int) -> list[Any]:
        return list(beams(max(k, 4)))

    def one(self, query: Array, k: int, setting: Any) -> Any:
        return self.index.search(query, k, setting)[0]

    def many(self, queries: Array, k: int, setting: Any) -> Any:
        return self.one(queries, k, setting)

    def save(self, path: Path) -> None:
        self.index.save(str(path))

    def load(self, path: Path) -> None:
        type(self.index).load(str(path))


class Scipy(Peer):
    """The rows, and a product with their transpose."""

    module = "scipy.sparse"

    def __init__(self, rows: Any, folder: Path) -> None:
        self.rows, self.index = rows, rows.T.tocsr()

    def prepared(self, queries: Any) -> list[Any]:
        return [(query.indices, query.data) for query in queries]

    def one(self, query: Any, k: int, setting: Any) -> Any:
        return top(self.index[query[0]].T @ query[1], k)

    def many(self, queries: Any, k: int, setting: Any) -> Any:
        return [top(scores, k) for scores in (queries @ self.index).toarray()]

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            sp.save_npz(file, self.index, compressed=False)

    def load(self, path: Path) -> None:
        sp.load_npz(path)

    def add(self, rows: Any) -> None:
        self.rows = sp.vstack([self.rows, rows])

    def delete(self, ids: Array) -> None:
        self.rows = self.rows[np.delete(np.arange(self.rows.shape[0]), ids)]

    def get(self, ids: Array) -> Any:
        return self.rows[ids]


class Seismic(Scipy):
    module = "seismic"
    add = delete = get = None  # type: ignore[assignment]

    def __init__(self, rows: Any, folder: Path) -> None:
        import seismic

        from anear._native import run_command

        sp.save_npz(folder / "seismic.npz", rows, compressed=False)
        run_command(["anear", "convert", str(folder / "seismic.npz"), "-o", str(folder / "seismic.bin")])
        postings = max(100, int(0.3 * rows.nnz / rows.shape[1]))
        self.started = time.perf_counter()
        self.index = seismic.SeismicIndexRaw.build(
            str(folder / "seismic.bin"), postings, 0.1, 2, 0.5, 6.0, nknn=0
        )

    def settings(self, k: int) -> list[Any]:
        return [(2, 1.0), (3, 0.9), (4, 0.9), (6, 0.9), (8, 0.8), (12, 0.8), (16, 0.7), (24, 0.6), (24, 0.3)]

    def many(self, queries: Any, k: int, setting: Any) -> Any:
        """Its own batch call reads a file."""
        spans = map(slice, queries.indptr, queries.indptr[1:])
        return [self.one((queries.indices[span], queries.data[span]), k, setting) for span in spans]

    def one(self, query: Any, k: int, setting: Any) -> Any:
        return [row for _, row in self.index.search(*query, k, *setting, 0, True)]

    def save(self, path: Path) -> None:
        self.index.save(str(path))

    def load(self, path: Path) -> None:
        type(self.index).load(str(path))


class Tantivy(Peer):
    """In memory, with its texts stored."""

    module = "tantivy"

    def __init__(self, rows: list[str], folder: Path) -> None:
        import tantivy

        self.tantivy, builder = tantivy, tantivy.SchemaBuilder()
        builder.add_text_field("body", stored=True, index_option="freq")
        builder.add_integer_field("id", indexed=True)
        self.index, self.count = tantivy.Index(builder.build()), 0
        self.writer = self.index.writer(
            1 << 30, 1
        )  # one segment searches fastest, and Python feeds only one thread
        self.add(rows)

    def prepared(self, queries: Any) -> list[Any]:
        return [self.index.parse_query(query, ["body"]) for query in queries]

    def one(self, query: Any, k: int, setting: Any) -> Any:
        return self.searcher.search(query, k, count=False).hits

    def commit(self) -> None:
        self.writer.commit()
        self.index.reload()
        self.searcher = self.index.searcher()

    def add(self, rows: list[str]) -> None:
        for text in rows:
            self.writer.add_document(self.tantivy.Document(body=text, id=self.count))
            self.count += 1
        self.commit()

    def delete(self, ids: Array) -> None:
        for at in ids.tolist():
            self.writer.delete_documents_by_term("id", at)
        self.commit()

    def get(self, ids: Array) -> Any:
        return [self.searcher.doc(self.tantivy.DocAddress(0, at)) for at in ids.tolist()]


class Numpy(Peer):
    """Exact MaxSim by one product."""

    def __init__(self, rows: Array, folder: Path) -> None:
        self.index = rows.copy()

    def prepared(self, queries: Any) -> list[Any]:
        return list(queries)

    def one(self, query: Array, k: int, setting: Any) -> Any:
        return top(max_sim(query, self.index), k)

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            np.save(file, self.index)

    def load(self, path: Path) -> None:
        np.load(path)

    def add(self, rows: Array) -> None:
        self.index = np.concatenate([self.index, rows])

    def delete(self, ids: Array) -> None:
        self.index = np.delete(self.index, ids, axis=0)

    def get(self, ids: Array) -> Any:
        return self.index[ids]


FAISS: dict[str, Any] = {"faiss-flat": partial(FaissFlat, "Flat"), "faiss-hnsw": partial(Faiss, "HNSW16")}
PEERS: dict[str, dict[str, Any]] = {
    "dense": FAISS | {"symphonyqg": Symphony},
    "bits": FAISS,
    "sparse": {"scipy": Scipy, "seismic": Seismic},
    "text": {"tantivy": Tantivy},
    "multi": {"numpy": Numpy},
}
