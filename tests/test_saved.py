"""Files of every released format open, whole. To pin a new format: `python tests/test_saved.py tests/saved/format-N.zip`."""

import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import anear
from oracle import documents, embeddings, passages

ARCHIVES = sorted((Path(__file__).parent / "saved").glob("*.zip"))
SPECS = {
    "dense": [
        ("cosine", "fused/i8 > residual/i8"),
        ("l2", "fused(32,links=packed,order=bisect)/f16"),
        ("ip", "hnsw(4,links=fixed)/rabitq(1) > rabitq(5) > bf16"),
        ("l2", "vamana(degree=8,links=disk)/pq(4,bits=4) > disk/f16"),
        ("cosine", "nsg(8,links=disk)/pca(6)/fixed(8) > disk/residual/i4"),
        ("l2", "ivf(9,route=hnsw)/residual/pq(4) > f32"),
        ("ip", "ivf(9,spill=1)/opq/pq(6,bits=4,loss=anisotropic) > centroid(4)/residual/fixed(16)"),
        ("cosine", "lsh(4)/binary > prefix(10)/f16"),
        ("l2", "forest(3)/bytes"),
        ("cosine", "flat/rabitq(3)"),
        ("cosine", "none/disk/pq(6,bits=4,norms=true)"),
    ],
    "bits": [("hamming", "hnsw(4)/binary")],
    "sparse": [
        ("ip", "postings/packed(8)"),
        ("l2", "postings(1,neighbours=2)/mass/i4 > disk/f32"),
        ("cosine", "hnsw(4)/blocked"),
        ("ip", "ivf(5)/f16 > residual/packed"),
    ],
    "multi": [("ip", "late/residual/pq(4,bits=4) > disk/i8"), ("cosine", "hnsw(4)/f16"), ("l2", "flat/i8")],
    "text": [(None, "postings/bm25(stemmer=english,stopwords=english)")],
}


def plain(value):
    return json.loads(json.dumps(value, default=np.ndarray.tolist))


def as_given(kind, rows):
    if kind == "sparse":
        return [{int(term): weight for term, weight in row.items()} for row in rows]
    if kind == "multi":
        return [np.array(row) for row in rows]
    return rows if kind == "text" else np.array(rows, np.uint8 if kind == "bits" else np.float32)


def answers(index, kind, queries):
    """What an index holds and finds. Its structure is searched by its own setting, since few rows would be scanned."""
    spec = index.info()["spec"]
    dials = {"ivf": {"nprobe": 3}, "none": {"exact": True}, "flat": {}, "postings": {}, "late": {"depth": 40}}
    dials |= {"lsh": {"postings": 100}, "forest": {"postings": 100}}
    settings = dials.get(spec.split("/")[0].split("(")[0], {"ef": 20})
    rows, hits = index.get(index.ids()), index.search(as_given(kind, queries), 5, **settings)
    passed = index.search(as_given(kind, queries), 5, exact=True, where={"tags": {"$contains": "t1"}})
    held = {"spec": spec, "ids": index.ids(), "meta": rows.meta, "passed": passed.ids}
    return plain({"held": held, "vectors": rows.vectors[::16], "ids": hits.ids, "scores": hits.scores})


def flat(rows):
    if isinstance(rows[0], dict):
        return [number for row in rows for entry in row.items() for number in map(float, entry)]
    return np.concatenate([np.ravel(row) for row in rows]).tolist()


@pytest.mark.parametrize(
    ("archive", "name"),
    [(path, name) for path in ARCHIVES for name in zipfile.Path(path).iterdir() if name.suffix == ".anear"],
    ids=lambda each: each.stem,
)
def test_a_saved_index_opens_whole_and_takes_changes(archive, name, tmp_path):
    known, path = json.loads((name.parent / f"{name.stem}.json").read_text()), tmp_path / "index"
    path.write_bytes(name.read_bytes())
    index, kind = anear.load(path), name.stem.split("-")[0]
    found = answers(index, kind, known["queries"])
    assert found["held"] == known["held"]
    assert flat(found["vectors"]) == pytest.approx(flat(known["vectors"]), abs=1e-5)
    # Another CPU may round otherwise, and so walk otherwise.
    same = np.array(found["ids"]) == known["ids"]
    assert same.mean() >= 0.9
    np.testing.assert_allclose(np.array(found["scores"])[same], np.array(known["scores"])[same], 1e-3, 1e-4)

    index.upsert(as_given(kind, known["queries"]), ids=known["held"]["ids"][: len(known["queries"])])
    index.save()
    assert sorted(anear.load(path).ids().tolist()) == sorted(known["held"]["ids"])


def make(archive):
    sparse = [
        dict(zip(row.indices.tolist(), row.data.tolist(), strict=True))
        for row in documents(180, 8, terms=200)
    ]
    rows_of = {
        "dense": embeddings(180, 12),
        "bits": np.packbits(embeddings(180, 24) > 0, axis=1),
        "sparse": sparse,
        "multi": passages(180, 2, dimension=8),
        "text": [" the ".join(f"walking{term} walks" for term in row) for row in sparse],
    }
    meta = [
        {"year": 2000 + row % 9, "share": row / 7, "tags": [f"t{row % 3}"], "new": row % 2 == 0}
        for row in range(170)
    ]
    for kind, specs in SPECS.items():
        for number, (metric, spec) in enumerate(specs):
            rows, path = rows_of[kind], Path(archive.filename).with_suffix(".anear")
            ids = [[*range(170)], [7 * (200 - row) for row in range(170)], [f"é{row}" for row in range(170)]][
                number % 3
            ]
            samples = rows[170:] if number % 2 else None
            index = anear.build(
                rows[:160], metric=metric, spec=spec, ids=ids[:160], meta=meta[:160], sample_queries=samples
            )
            index.save(path)
            index.add(rows[160:170], ids=ids[160:], meta=meta[160:])
            index.delete(ids[3:6])
            index.save()
            known = answers(index, kind, queries := plain(rows[170:])) | {"queries": queries}
            archive.writestr(f"{kind}-{number}.anear", path.read_bytes())
            archive.writestr(f"{kind}-{number}.json", json.dumps(known))
            path.unlink()


if __name__ == "__main__":
    with zipfile.ZipFile(sys.argv[1], "x", zipfile.ZIP_DEFLATED) as new:
        make(new)
