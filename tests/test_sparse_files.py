"""Sparse rows and text on the command line, from files that SciPy and plain Python wrote."""

import json

import numpy as np
import pytest
import scipy.sparse as sp

import anear
from oracle import documents
from test_command import lines, run

ROWS, QUERIES = documents(700), documents(9, entries=8, seed=1)


def write_csr(path, rows):
    header = np.int64([*rows.shape, rows.nnz])
    path.write_bytes(
        b"".join(part.tobytes() for part in (header, np.int64(rows.indptr), rows.indices, rows.data))
    )


def write_bin(path, rows):
    each = (np.uint32(row.nnz).tobytes() + row.indices.tobytes() + row.data.tobytes() for row in rows)
    path.write_bytes(np.uint32(rows.shape[0]).tobytes() + b"".join(each))


def write_jsonl(path, rows, end="\n", encoding="utf-8"):
    vectors = (
        {f"t{term:05}": float(value) for term, value in zip(row.indices, row.data, strict=True)}
        for row in rows
    )
    records = ({"id": row, "vector": vector, "text": "more"} for row, vector in enumerate(vectors))
    text = "".join(json.dumps(record) + end for record in records)
    path.write_bytes(text.encode(encoding))


WRITERS = {
    "csr.npz": sp.save_npz,
    "csc.npz": lambda path, rows: sp.save_npz(path, rows.tocsc().astype(np.float64), compressed=False),
    "coo.npz": lambda path, rows: sp.save_npz(path, sp.coo_array(rows)),
    "csr": write_csr,
    "bin": write_bin,
    "jsonl": write_jsonl,
    "windows.JSONL": lambda path, rows: write_jsonl(path, rows, "\r\n\r\n", "utf-8-sig"),
    "old.jsonl": lambda path, rows: write_jsonl(path, rows, "\r"),
    "wide.jsonl": lambda path, rows: write_jsonl(path, rows, encoding="utf-16"),
}


@pytest.mark.parametrize("extension", WRITERS)
def test_every_format_gives_what_python_does(extension, tmp_path):
    for name, rows in [("rows", ROWS), ("queries", QUERIES)]:
        WRITERS[extension](tmp_path / f"{name}.{extension}", rows)
    lines(tmp_path, f"build rows.{extension} -o index")
    found = [json.loads(line)["ids"] for line in lines(tmp_path, f"search index queries.{extension}")]
    assert found == [hits.ids.tolist() for hits in anear.build(ROWS).search(QUERIES)]
    assert json.loads(lines(tmp_path, f"eval index queries.{extension} --effort 1")[0])["recall"] > 0.9


@pytest.mark.parametrize("extension", ["csr.npz", "csr", "bin"])
def test_a_cut_or_padded_file_is_refused(extension, tmp_path):
    WRITERS[extension](tmp_path / f"whole.{extension}", ROWS)
    whole = (tmp_path / f"whole.{extension}").read_bytes()
    for damaged in [b"", whole[:5], whole[: len(whole) // 2], b"\xff" * 64] + [whole + b"more"] * (
        "npz" not in extension
    ):
        (tmp_path / f"rows.{extension}").write_bytes(damaged)
        done = run(tmp_path, f"build rows.{extension} -o index")
        assert done.returncode == 1 and f"rows.{extension}: " in done.stderr


TEXTS = ["Crème brûlée", "", "plain bread", "bread, and more bread"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.txt", "\n".join(TEXTS).encode()),
        ("rows.txt", ("\r\n".join(TEXTS) + "\r\n").encode("utf-8-sig")),
        ("rows.txt", "\r".join(TEXTS).encode("utf-16")),
        ("rows.jsonl", "\n".join(json.dumps({"text": text}) for text in TEXTS).encode()),
    ],
)
def test_text(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    (tmp_path / "queries.txt").write_text("crème\nbread\nnothing\n")
    lines(tmp_path, f"build {name} -o index")
    assert [json.loads(line)["ids"] for line in lines(tmp_path, "search index queries.txt")] == [
        [0],
        [3, 2],
        [],
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "fine\nCrème".encode("cp1252"), "line 2 is not UTF-8"),
        ("a.txt", "no mark".encode("utf-16-le"), "line 1 is not UTF-8"),
        ("a.jsonl", b'{"vector": {"a": 1}}\n{"vector": {"a": "b"}}', 'line 2: its "vector" holds "b"'),
        ("a.jsonl", b'{"vector": {"a": 1}}\n\n{"text": "b"}', 'line 3: it has no "vector"'),
        ("a.jsonl", b'{"body": "b"}', 'line 1: it has neither a "vector" nor a "text"'),
        ("a.jsonl", b'{"vector": [1, 2]}\n{"vector": [1]}', 'line 2: its "vector" has 1 values'),
    ],
)
def test_bad_text_is_named(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert message in run(tmp_path, f"build {name} -o index").stderr


def test_other_archives_are_named(tmp_path):
    sp.save_npz(tmp_path / "diagonal.npz", sp.eye(3, format="dia"))
    assert "save it as csr, csc or coo" in run(tmp_path, "build diagonal.npz -o index").stderr
