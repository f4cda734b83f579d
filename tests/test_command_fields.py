"""Multi-vector rows and named fields on the command line."""

import json

import numpy as np
import pytest

import anear
from anear import Fuse, Near
from oracle import embeddings, passages
from test_command import lines, run

ROWS, VECTORS = [row.astype(np.float16) for row in passages(60)], embeddings(60)
TEXTS, ASKED = (
    [f"w{at % 7} w{at % 11}" for at in range(60)],
    np.stack([np.concatenate(ROWS[at:])[:5] for at in range(4)]),
)


@pytest.fixture
def folder(tmp_path):
    arrays = {
        "documents": np.concatenate(ROWS),
        "doclens": [len(row) for row in ROWS],
        "vectors": VECTORS,
        "asked": np.asfortranarray(ASKED),
        "near": VECTORS[:4],
    }
    for name, array in (arrays | {"bits": arrays["documents"].view(np.uint16)}).items():
        np.save(tmp_path / f"{name}.npy", array)
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    (tmp_path / "words.txt").write_text("\n".join(TEXTS[:4]))
    return tmp_path


def ids(folder, line):
    return [json.loads(line)["ids"] for line in lines(folder, line)]


def test_tokens(folder):
    index = anear.build(ROWS)
    index.save(folder / "python")
    for files in ("documents.npy", "bits.npy --doclens doclens.npy"):
        lines(folder, f"build {files} -o index")
        assert (folder / "index").read_bytes() == (folder / "python").read_bytes()
    assert ids(folder, "search index asked.npy") == index.search(ASKED).ids.tolist()
    assert json.loads(lines(folder, "eval index asked.npy --effort 1")[0])["recall"] == 1
    np.save(folder / "doclens.npy", [3, 4])
    assert "documents.npy: the lengths come to 7 tokens" in run(folder, "build documents.npy -o index").stderr


def test_fields(folder):
    lines(
        folder,
        "build --field v=vectors.npy --field t=texts.txt --field m=documents.npy --metric v=l2 --spec m=none/pq(m=8) -o index",
    )
    index, asked = anear.load(folder / "index"), "--field v=near.npy --field t=words.txt"
    dense, words = Near("v", VECTORS[:4]), Near("t", TEXTS[:4])
    assert index.info()["fields"]["v"]["metric"] == "l2" and index.info()["fields"]["m"]["spec"].startswith(
        "none/pq(m=8"
    )
    for options, tree in {
        asked: Fuse(dense, words),
        f"{asked} --top 12 --fusion minmax --weight t=3": Fuse(
            dense.top(12), words.top(12), method="minmax", weights=[1, 3]
        ),
        "--field v=near.npy --top 20 --rerank m=asked.npy": dense.top(20).rerank(Near("m", ASKED)),
    }.items():
        assert ids(folder, f"search index {options}") == index.search(tree).ids.tolist()
    assert sum(line.startswith("field") for line in lines(folder, "info index --format table")) == 3

    (folder / "row.jsonl").write_text(lines(folder, "get index 5")[0].replace('"id":5', '"id":77'))
    lines(folder, "add index row.jsonl")
    old, new = (anear.load(folder / "index").get(id).vectors for id in (5, 77))
    assert all(np.array_equal(old[name], new[name]) for name in "vtm")
    for line, message in {
        "search index near.npy": "a field must be named",
        "search index --field v=words.txt": 'field "v": a query is text',
        f"search index {asked} --weight m=2": '"m" has a weight, but no queries',
        "build --field v=vectors.npy --field t=words.txt -o index": '"t" has 4 rows, but "v" has 60',
    }.items():
        assert message in run(folder, line).stderr
