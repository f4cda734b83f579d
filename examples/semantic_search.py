"""Embed sentences with all-MiniLM-L6-v2, index them, and answer questions.

By default the sentences are the docstrings of Python's standard library.
"""

import random
import time

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation
from tqdm import tqdm

import anear
from passages import from_arguments

MODEL = "Xenova/all-MiniLM-L6-v2"  # an 8-bit ONNX export, which needs no PyTorch
BATCH = 64


class Embedder:
    def __init__(self) -> None:
        tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=256)
        self.tokenizer = tokenizer.compile()
        self.model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model_quantized.onnx"))

    def __call__(self, texts: list[str]) -> NDArray[np.float32]:
        vectors = np.empty((len(texts), 384), np.float32)
        tokens = [encoded.ids for encoded in self.tokenizer.encode_batch(texts, add_special_tokens=True)]
        by_length = np.argsort([len(ids) for ids in tokens])  # less padding
        for start in tqdm(range(0, len(texts), BATCH), "Embedding", delay=1, leave=False, disable=None):
            rows = by_length[start : start + BATCH]
            ids = np.zeros((len(rows), len(tokens[rows[-1]])), np.int64)
            for padded, row in zip(ids, rows, strict=True):
                padded[: len(tokens[row])] = tokens[row]
            mask = (ids != 0).astype(np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            vectors[rows] = (self.model.run(None, inputs)[0] * mask[:, :, None]).sum(axis=1)
        return vectors


def report_speed(index: anear.Index, queries: NDArray[np.float32]) -> None:
    found = {}
    for name, exact in (("exact", True), ("default", False)):
        start = time.perf_counter()
        found[name] = [index.search(query, k=10, exact=exact, threads=1).ids for query in queries]
        speed = len(queries) / (time.perf_counter() - start)
        recall = np.mean([np.isin(*pair).mean() for pair in zip(found["exact"], found[name], strict=True)])
        print(f"{name:>8} search: {speed:9,.0f} queries/s on one thread, recall@10 {recall:.3f}")


def main() -> None:
    passages, questions = from_arguments(__doc__)
    embed = Embedder()
    print(f"Embedding {len(passages):,} passages...", flush=True)
    vectors = embed(passages)

    start = time.perf_counter()
    index = anear.build(vectors, metric="cosine")
    print(f"Built {index.info()['spec']} in {time.perf_counter() - start:.1f} s")
    # The second half of a passage makes a query that is like the rows but is none of them.
    halves = [text[len(text) // 2 :] for text in random.Random(0).sample(passages, min(500, len(passages)))]
    report_speed(index, embed(halves))

    for question in questions:
        hits = index.search(embed([question])[0], k=5)
        print(f"\n{question}")
        for row, score in zip(hits.ids, hits.scores, strict=True):
            print(f"  {score:.2f}  {passages[row]}")


if __name__ == "__main__":
    main()
