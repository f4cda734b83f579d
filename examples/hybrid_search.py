"""Fuse BM25 with all-MiniLM-L6-v2, and rerank by a cross-encoder.

It needs `pip install '.[hybrid-example]'`. By default the text is the docstrings of Python's standard library.
"""

import time
from functools import partial
from typing import Any

from numpy.typing import NDArray
from sentence_transformers import CrossEncoder, SentenceTransformer

import anear
from anear import Fuse, Near
from passages import from_arguments

WEIGHTS_ONLY = {"use_kernels": False}  # no compiled code is fetched with the models


def main() -> None:
    passages, questions = from_arguments(__doc__)
    embedder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", model_kwargs={**WEIGHTS_ONLY})
    judge = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", model_kwargs={**WEIGHTS_ONLY})
    fields = {"words": passages, "meaning": embedder.encode(passages, show_progress_bar=True)}
    index = anear.build(fields, spec={"words": "postings/bm25(stemmer=english,stopwords=english)"})

    def judged(question: str, ids: NDArray[Any]) -> Any:
        return judge.predict([(question, text) for text in index.get(ids).vectors["words"]])

    for question in questions:
        words, meaning = Near("words", question), Near("meaning", embedder.encode(question))
        fused = Fuse(words.top(50), meaning.top(50))
        reranked = fused.top(30).rerank(partial(judged, question))
        print(f"\n{question}")
        for name, stage in {"BM25": words, "MiniLM": meaning, "Fused": fused, "Reranked": reranked}.items():
            start = time.perf_counter()
            hits = index.search(stage, k=3)
            print(f"\n  {name}, in {1000 * (time.perf_counter() - start):.1f} ms")
            for row, score in zip(hits.ids, hits.scores, strict=True):
                print(f"  {score:7.3f}  {passages[row]}")


if __name__ == "__main__":
    main()
