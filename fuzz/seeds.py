"""Writes what fuzzing starts from into the working folder: small indexes, and a first corpus for each parser."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import safetensors.numpy
import scipy.sparse as sp

import anear
from anear._native import run_command

RANDOM = np.random.default_rng(0)
DENSE = RANDOM.normal(size=(300, 6))
SPARSE = sp.random(300, 40, 0.2, "csr", random_state=0)
TOKENS = [RANDOM.normal(size=(1 + row % 3, 6)) for row in range(300)]
TEXTS = [" ".join(RANDOM.choice(["red", "fig", "lime", "tart", "ripe"], 3)) for _ in range(300)]
SPECS: list[tuple[Any, str]] = [
    (DENSE, "flat/f32"),
    (DENSE, "fused(32)/i8 > residual/f16"),
    (DENSE, "fused(32,links=packed,order=bisect)/rabitq(2) > residual/pq(3) > i4"),
    (DENSE, "hnsw(4,links=fixed)/pq(3,bits=4) > fixed(16)"),
    (DENSE, "vamana(alpha=1.2,degree=8,links=packed)/centroid(4)/residual/bf16"),
    (DENSE, "ivf(9,route=hnsw)/residual/pq(3,bits=4) > residual/i8"),
    (DENSE, "ivf(9,spill=1)/opq/pq(5,loss=anisotropic)"),
    (DENSE, "forest(2,levels=3)/bytes"),
    (DENSE, "lsh(2)/binary > pca(3)/i8"),
    (DENSE, "nsg(4,build=f16)/prefix(3)/binary"),
    (SPARSE, "postings/packed(8) > residual/blocked"),
    (SPARSE, "postings(1,neighbours=2)/mass/i4 > f32"),
    (DENSE, "nsg(4,links=disk)/i8 > disk/residual/i8"),
    (SPARSE, "hnsw(4)/blocked"),
    (SPARSE, "ivf(9)/packed"),
    (TEXTS, "postings/bm25"),
    (TOKENS, "late/residual/pq(3) > disk/i8"),
    (TOKENS, "hnsw(4)/centroid/residual/pq(3,norms=true)"),
    ({"vector": DENSE, "text": TEXTS}, "auto"),
]
FILTERS = [
    {"n": {"$gte": 3, "$lt": 9.5}, "name": {"$in": ["fig", None]}},
    {"$or": [{"tags": {"$contains": "a"}}, {"day": {"$lte": "2024-02-01T12:00:00Z"}}]},
    {
        "$and": [
            {"flag": {"$ne": True}},
            {"$not": {"name": {"$exists": False, "$nin": [], "$gt": "", "$eq": "x"}}},
        ]
    },
]


def seed(parser: str, name: object, contents: bytes) -> None:
    Path(parser).mkdir(exist_ok=True)
    Path(parser, str(name)).write_bytes(contents)


def indexes() -> None:
    Path("indexes").mkdir(exist_ok=True)
    days = np.datetime64("2024-01-01") + np.arange(300)
    meta = {
        "n": np.arange(300) % 50,
        "name": ["fig", "lime", None] * 100,
        "tags": [["a"], ["b", "c"], []] * 100,
    }
    for number, (rows, spec) in enumerate(SPECS):
        ids = [f"row {row}" for row in range(300)] if number % 2 else None
        metric: Any = None if isinstance(rows, dict) or rows is TEXTS else ["cosine", "ip", "l2"][number % 3]
        index = anear.build(rows, spec=spec, metric=metric, ids=ids, meta=meta | {"day": days, "flag": True})
        index.delete(index.ids()[10:20])
        first = index.get(index.ids()[:5])
        index.upsert(first.vectors, ids=first.ids)
        index.save(f"indexes/{number:02}.anear")
        seed("index", number, bytes([number, number]))
        seed("spec", number, bytes([number]) + index.info().get("spec", spec).encode())


def files() -> None:
    Path("files").mkdir(exist_ok=True)
    rows, names = DENSE[:3, :2], ["a", "b", "c"]
    frame = pd.DataFrame({"id": names, "v": rows.tolist(), "tags": [["x"], [], None], "n": [1, 2, 3]})
    np.save("files/a.npy", np.asfortranarray(rows))
    np.save("files/b.npy", rows.astype("f2")[None])
    np.savez("files/a.npz", v=rows, id=names)
    for form in "csr", "csc", "coo":
        sp.save_npz(f"files/{form}.npz", SPARSE[:2].asformat(form), compressed=form == "coo")
    safetensors.numpy.save_file({"v": rows.copy(), "id": np.arange(3)}, "files/a.safetensors")
    frame.to_csv("files/a.csv")
    pd.DataFrame(rows).to_csv("files/b.csv", sep=";", decimal=",", header=False)
    frame.to_json("files/a.jsonl", orient="records", lines=True)
    frame.to_parquet("files/a.parquet", compression=None, store_schema=False)
    with h5py.File("files/a.hdf5", "w") as file:
        file["id"] = names
        file.create_dataset("train", data=rows, compression="lzf")
    Path("files/a.vec").write_text("2 2\nfig 0.5 1\nlime 1 2.5\n")
    Path("files/a.txt").write_text("fig 0.5 1\nlime 1 2.5\n")
    Path("files/a.bin").write_bytes(b"1 1\nfig \0\0\0\0\n")
    for source, made in ("a.npy", "a.fvecs"), ("a.npy", "a.fbin"), ("csr.npz", "a.csr"), ("csr.npz", "b.bin"):
        run_command(["anear", "convert", f"files/{source}", "-o", f"files/{made}"])
    for path in Path("files").iterdir():
        kind = {
            ".parquet": "library",
            ".hdf5": "library",
            ".csv": "text",
            ".jsonl": "text",
            ".vec": "text",
            ".txt": "text",
        }
        seed(kind.get(path.suffix, "binary"), path.name, path.suffix[1:].encode() + b"\n" + path.read_bytes())


if __name__ == "__main__":
    indexes()
    files()
    for number, condition in enumerate(FILTERS):
        seed("filter", number, json.dumps(condition).encode())
