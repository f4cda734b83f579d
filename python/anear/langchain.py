"""A LangChain `VectorStore`. It needs the extra `langchain`."""

import datetime
import json
import math
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Self

import numpy as np
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore
from langchain_core.vectorstores.utils import maximal_marginal_relevance

import anear
from anear._labels import plain
from anear._native import MAX_DEPTH

# The metadata fields that hold a document's text, as JSON whatever no field of the index can, and the names of those.
_TEXT, _REST, _UNFILTERED = "_text", "_rest", "_unfiltered"
_TYPES = {
    str: "text",
    bool: "boolean",
    int: "number",
    float: "number",
    datetime.date: "date",
    datetime.datetime: "date",
}


class AnearVectorStore(VectorStore):
    """Documents in one `anear.Index`, which is `index`. `options` are those of `anear.build`, such as `metric`."""

    def __init__(self, embedding: Embeddings, index: anear.Index | None = None, **options: Any) -> None:
        if index is not None and options:
            raise anear.ArgumentError(f"an index that exists takes no {', '.join(options)}")
        self._embedding = embedding
        self.index = anear.build([], **options) if index is None else index

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **options: Any,
    ) -> Self:
        store = cls(embedding, **options)
        store.add_texts(texts, metadatas, ids=ids)
        return store

    @classmethod
    def load(cls, path: str | PathLike[str], embedding: Embeddings, *, mmap: bool = False) -> Self:
        """Open what `save` wrote. Nothing in the file is unpickled."""
        return cls(embedding, anear.load(path, mmap=mmap))

    def save(self, path: str | PathLike[str] | None = None) -> None:
        """Write vectors, texts and metadata to one file, or with no `path` only what changed."""
        self.index.save(path)

    @property
    def embeddings(self) -> Embeddings:
        return self._embedding

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: Sequence[str | None] | None = None,
        **options: Any,
    ) -> list[str]:
        """Add texts. One that has the id of another replaces it."""
        # LangChain's own helpers pass options that are meant for other stores.
        if misnamed := sorted(options.keys() & {"meta", "metadata"}):
            raise anear.ArgumentError(f"add_texts takes metadatas, not {misnamed[0]}")
        texts = list(texts)
        for name, given in ("metadatas", metadatas), ("ids", ids):
            if given is not None and len(given) != len(texts):
                raise anear.ArgumentError(f"there are {len(given)} {name} for {len(texts)} texts")
        names = [
            str(uuid.uuid4()) if name is None else name
            for name in ([None] * len(texts) if ids is None else ids)
        ]
        last, types = {name: at for at, name in enumerate(names)}, self.index.info()["meta"]
        if last:
            meta = [_stored(texts[at], metadatas[at] if metadatas else {}, types) for at in last.values()]
            vectors = self._embedding.embed_documents([texts[at] for at in last.values()])
            self.index.upsert(np.asarray(vectors, np.float32), ids=list(last), meta=meta, progress=False)
        return names

    def delete(
        self, ids: list[str] | None = None, *, filter: Mapping[str, Any] | None = None, **unknown: Any
    ) -> bool:
        """Delete the documents that have one of the `ids` and pass the `filter`. Give at least one of the two."""
        if unknown:
            raise anear.ArgumentError(f"delete takes ids and filter, not {', '.join(unknown)}")
        self.index.delete(ids, where=self._strict(filter), progress=False)
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        found = [name for name in dict.fromkeys(ids) if name in self.index]
        return list(map(_document, found, self.index.get(found).meta))

    def similarity_search(self, query: str, k: int = 4, **options: Any) -> list[Document]:
        """`filter` is anear's `where`. Other `options`, such as `recall`, are those of `Index.search`."""
        return self.similarity_search_by_vector(self._embedding.embed_query(query), k, **options)

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, **options: Any
    ) -> list[Document]:
        return _documents(self._search(embedding, k, **options))

    def similarity_search_with_score(
        self, query: str, k: int = 4, **options: Any
    ) -> list[tuple[Document, float]]:
        """A larger score is better, under every metric."""
        hits = self._search(self._embedding.embed_query(query), k, **options)
        return list(zip(_documents(hits), hits.scores.tolist(), strict=True))

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Any
    ) -> list[Document]:
        embedding = self._embedding.embed_query(query)
        return self.max_marginal_relevance_search_by_vector(embedding, k, fetch_k, lambda_mult, **options)

    def max_marginal_relevance_search_by_vector(
        self, embedding: list[float], k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Any
    ) -> list[Document]:
        rows = self.index.get(self._search(embedding, max(k, fetch_k), **options).ids)
        chosen = maximal_marginal_relevance(np.asarray(embedding), rows.vectors.tolist(), lambda_mult, k)
        return [_document(rows.ids[at], rows.meta[at]) for at in chosen]

    def _search(self, embedding: list[float], k: int, filter: Any = None, **options: Any) -> anear.Hits:
        if "where" in options:
            raise anear.ArgumentError("a store takes filter, not where")
        return self.index.search(
            np.fromiter(embedding, np.float32, len(embedding)),
            k,
            where=self._strict(filter) if filter and len(self.index) else None,
            **options,
        )

    def _strict(self, filter: Any) -> Any:
        return _guarded(filter, False, 0) if filter and _UNFILTERED in self.index.info()["meta"] else filter

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        if self.index.info()["metric"] == "l2":
            return lambda score: 1 / (1 + math.sqrt(-score))
        return lambda score: min(max(score, 0.0), 1.0)


def _guarded(filter: Any, is_negated: bool, depth: int) -> Any:
    """A value that filters cannot see must not pass a negation as if it were missing. Any fault is left for the index to name."""
    if not isinstance(filter, Mapping) or depth > MAX_DEPTH:
        return filter
    parts: list[Any] = []
    for key, value in filter.items():
        unseen = {_UNFILTERED: {"$contains": key}}
        if key in ("$and", "$or") and isinstance(value, list | tuple):
            parts.append({key: [_guarded(each, is_negated, depth + 1) for each in value]})
        elif key == "$not":
            parts.append({key: _guarded(value, not is_negated, depth + 1)})
        elif _is_empty(value, depth):
            parts.append({key: value})
        else:
            parts.append({"$or": [{key: value}, unseen]} if is_negated else {key: value, "$not": unseen})
    return parts[0] if len(parts) == 1 else {"$and": parts}


def _is_empty(test: Any, depth: int) -> bool:
    """Whether it has only empty lists, so that its outcome depends on no value."""
    if isinstance(test, Mapping) and depth <= MAX_DEPTH:
        return all(_is_empty(value, depth + 1) for value in test.values())
    return isinstance(test, list | tuple) and not test


def _jsonable(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"JSON has no {type(value).__name__}")


def _kind(value: object) -> str | None:
    return None if isinstance(value, float) and math.isnan(value) else _TYPES.get(type(value))


def _is_missing(value: object) -> bool:
    return value is None or value == [] or (isinstance(value, float) and math.isnan(value))


def _stored(text: str, metadata: Mapping[str, Any], types: dict[str, str | None]) -> dict[str, Any]:
    """What filters can test goes to fields of its own, whose `types` it may settle."""
    record: dict[str, Any] = {_TEXT: text}
    rest = {}
    for name, given in metadata.items():
        if not isinstance(name, str):
            raise anear.ArgumentError(f"the keys of metadata must be strings, not {name!r}")
        value = given if type(given) in (str, int, float) else plain(given)
        kinds = set(map(_kind, value if type(value) is list else [value]))
        kind = kinds.pop() if len(kinds) == 1 else None
        if (
            kind
            and name not in (_TEXT, _REST, _UNFILTERED)
            and not name.startswith("$")
            and types.get(name) in (None, kind)
        ):
            record[name], types[name] = value, kind
        else:
            rest[name] = value
    if unfiltered := [name for name, value in rest.items() if not _is_missing(value)]:
        record[_UNFILTERED] = unfiltered
    try:
        return record | {_REST: json.dumps(rest, default=_jsonable)} if rest else record
    except TypeError as cause:
        raise anear.ArgumentError(f"the metadata {', '.join(rest)} cannot be stored: {cause}") from cause


def _documents(hits: anear.Hits) -> list[Document]:
    return list(map(_document, hits.ids.tolist(), hits.meta))


def _document(name: str, record: dict[str, Any]) -> Document:
    text, rest = record.pop(_TEXT, ""), record.pop(_REST, None)
    record.pop(_UNFILTERED, None)
    return Document(text, id=name, metadata=record | json.loads(rest) if rest else record)
