"""Compare BM25 search with tantivy and bm25s, from Python and on one thread.

    python bench/text.py passages.txt queries.txt

Both files have one text on each line. No system stems or drops stop words, and each query's time includes
cutting it into words.
"""

import argparse
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bm25s
import tantivy

import anear

K, ROUNDS = 10, 3
Search = Callable[[list[str]], Any]


def ours(texts: list[str]) -> tuple[Search, Search]:
    index = anear.build(texts, progress=False)
    return (
        lambda queries: [index.search(query, K).ids for query in queries],
        lambda queries: index.search(queries, K, threads=1).ids,
    )


def with_tantivy(texts: list[str]) -> tuple[Search, Search]:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("body", index_option="freq")
    index = tantivy.Index(builder.build())
    writer = index.writer(1 << 30, 1)  # one segment, which searches fastest
    for text in texts:
        writer.add_document(tantivy.Document(body=text))
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    searcher = index.searcher()

    def search(queries: list[str]) -> Any:
        parsed = (
            index.parse_query(" ".join(re.findall(r"[^\W_]+", query.lower())), ["body"]) for query in queries
        )
        return [searcher.search(query, K, count=False).hits for query in parsed]

    return search, search


def with_bm25s(texts: list[str]) -> tuple[Search, Search]:
    def words(texts: list[str], **options: bool) -> Any:
        return bm25s.tokenize(texts, stopwords=None, token_pattern=r"\w+", show_progress=False, **options)

    index = bm25s.BM25(k1=1.2, b=0.75, backend="numba")
    index.index(words(texts), show_progress=False)

    def search(queries: list[str]) -> Any:
        known = [query or [""] for query in words(queries, return_ids=False)]  # it refuses an empty query
        return index.retrieve(known, k=K, n_threads=1, show_progress=False)

    return lambda queries: [search([query]) for query in queries], search


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("texts", type=Path)
    parser.add_argument("queries", type=Path)
    arguments = parser.parse_args()
    texts, queries = (
        path.read_text("utf-8-sig").split("\n")[:-1] for path in (arguments.texts, arguments.queries)
    )
    print("| System | Build, s | Single, queries/s | Batch, queries/s |\n|---|--:|--:|--:|")
    for name, build in [("anear", ours), ("tantivy", with_tantivy), ("bm25s", with_bm25s)]:
        start = time.perf_counter()
        searches = build(texts)
        cells = [name, f"{time.perf_counter() - start:.1f}"]
        for search in searches:
            speeds = []
            for _ in range(ROUNDS):
                start = time.perf_counter()
                search(queries)
                speeds.append(len(queries) / (time.perf_counter() - start))
            cells.append(f"{max(speeds):,.0f}")
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
