"""One search through LangChain, beside its FAISS store. The embeddings are looked up, so they cost next to nothing."""

import time
from typing import Any

import numpy as np
from langchain_community.vectorstores import FAISS
from langchain_core.embeddings import Embeddings

from anear.langchain import AnearVectorStore
from collection import load, parser_for


class LookedUp(Embeddings):
    def __init__(self, rows: Any, queries: Any) -> None:
        self.rows, self.queries = rows, queries.tolist()

    def embed_documents(self, texts: list[str]) -> Any:
        return self.rows[: len(texts)]

    def embed_query(self, text: str) -> Any:
        return self.queries[int(text)]


def main() -> None:
    data = load(parser_for(__doc__).parse_args())
    embedding = LookedUp(data.rows, data.queries)
    texts = [f"{row} " + "word " * 100 for row in range(len(data.rows))]
    metadatas = [{"source": f"file-{row // 50}.pdf", "page": row % 50} for row in range(len(texts))]
    stores = {
        "anear": AnearVectorStore.from_texts(texts, embedding, metadatas, metric=data.metric),
        "FAISS": FAISS.from_texts(texts, embedding, metadatas),
    }
    for name, store in stores.items():
        seconds = []
        for _ in range(3):
            start = time.perf_counter()
            found = [store.similarity_search(str(query), data.k) for query in range(len(data.queries))]
            seconds.append((time.perf_counter() - start) / len(found))
        ids = np.array([[int(document.page_content.split()[0]) for document in each] for each in found])
        print(f"{name}: {1e6 * min(seconds):,.0f} µs a search, recall@{data.k} {data.recall(ids):.3f}")


if __name__ == "__main__":
    main()
