"""The commands for ids, metadata and changes."""

import datetime
import json
import shlex
import subprocess

import numpy as np
import pytest

import anear
from test_command import COMMAND

CSV = (
    "tenant,year,code,day,live,tags\n"
    + 'acme,2023,007,2024-01-31,true,"[""a""]"\n"Zé, Ltd",,7,2024-02-01,FALSE,[]\nacme,2025,8,,true,\n'
)
RECORDS = [
    {
        "tenant": "acme",
        "year": 2023,
        "code": "007",
        "day": datetime.date(2024, 1, 31),
        "live": True,
        "tags": ["a"],
    },
    {
        "tenant": "Zé, Ltd",
        "year": None,
        "code": "7",
        "day": datetime.date(2024, 2, 1),
        "live": False,
        "tags": [],
    },
    {"tenant": "acme", "year": 2025, "code": "8", "day": None, "live": True, "tags": None},
]


@pytest.fixture
def run(tmp_path):
    def run(line, fails=False):
        done = subprocess.run(
            [COMMAND, *shlex.split(line)], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert done.returncode == fails, done.stderr
        return done.stderr if fails else [json.loads(line) for line in done.stdout.splitlines()]

    np.save(tmp_path / "rows.npy", np.eye(3))
    (tmp_path / "ids.txt").write_text("007\n7\n8\n")
    (tmp_path / "meta.csv").write_text(CSV)
    return run


def test_the_life_of_an_index(run, tmp_path):
    run("build rows.npy -o index --ids ids.txt --meta meta.csv")
    found = run("""search index rows.npy --where '{"year": {"$gt": 2000}, "day": {"$lt": "2024-06-01"}}'""")[
        0
    ]
    assert (found["ids"], found["meta"][0]["day"]) == (["007"], "2024-01-31")
    assert run("search index rows.npy -k all --min-score 0.5")[2]["ids"] == ["8"]

    # What `get` prints, `upsert` reads. Later files go by the types that the index has.
    rows = run("get index 8 007")
    (tmp_path / "rows.jsonl").write_text(
        json.dumps(rows[1] | {"id": "8"}) + "\n" + json.dumps(rows[0] | {"id": "9"})
    )
    assert run("upsert index rows.jsonl") == [{"added": 1, "replaced": 1, "rows": 4}]
    (tmp_path / "more.txt").write_text("10\n11\n12")
    (tmp_path / "more.tsv").write_text("code\n1\n2\n3\n")
    assert run("add index rows.npy --ids more.txt --meta more.tsv") == [{"added": 3, "rows": 7}]
    assert anear.load(tmp_path / "index").get(["8", "9", "12"]).meta == [
        RECORDS[0],
        RECORDS[2],
        {"code": "3"},
    ]
    assert run("search index rows.npy --allow more.txt -k 1")[1]["ids"] == ["11"]

    assert run("""delete index --where '{"tenant": "acme"}'""") == [{"deleted": 3, "rows": 4}]
    assert run("delete index 7 007") == [{"deleted": 1, "rows": 3}]
    assert run("compact index") == [{"rows": 3}]
    assert run("verify index") == [{"whole": True, "rows": 3}]
    (tmp_path / "index").write_bytes((tmp_path / "index").read_bytes().replace(b"101112", b"101113"))
    assert "is damaged" in run("verify index", fails=True)


def test_integer_ids(run, tmp_path):
    np.save(tmp_path / "ids.npy", np.int64([2**53 + 1, 5, 6]))
    run("build rows.npy -o index --ids ids.npy")
    assert run("add index rows.npy") == [{"added": 3, "first_id": 2**53 + 2, "rows": 6}]
    assert run(f"get index {2**53 + 1}") == [{"id": 2**53 + 1, "vector": [1, 0, 0], "meta": {}}]
    assert 'the id "007" is a string' in run("add index rows.npy --ids ids.txt", fails=True)


def test_integer_terms_pass_through_json(run, tmp_path):
    anear.build([{7: 1.5}, {2**32 - 1: 2.0}]).save(tmp_path / "index")
    (tmp_path / "row.jsonl").write_text(json.dumps(run("get index 1")[0] | {"id": 0}))
    run("upsert index row.jsonl")
    assert sorted(run("search index row.jsonl")[0]["ids"]) == [0, 1]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: (text + "\n\n").encode("utf-16"),
        lambda text: text.strip().replace("\n", " \r").replace('" \r', '"\r').encode(),
    ],
)
def test_files_as_people_save_them(run, tmp_path, saved):
    (tmp_path / "ids.txt").write_bytes(saved("007\n7\n8\n"))
    (tmp_path / "meta.csv").write_bytes(saved(CSV))
    run("build rows.npy -o index --ids ids.txt --meta meta.csv")
    assert anear.load(tmp_path / "index").get(["007", "7", "8"]).meta == RECORDS


@pytest.mark.parametrize(
    ("line", "content", "message"),
    [
        ("add index rows.npy --ids bad.txt", "a\n\nb", "bad.txt: line 2 is blank"),
        ("add index rows.npy --ids bad.txt", "id\n3\n4\n5", "bad.txt: it has 4 ids, but rows.npy has 3"),
        ("upsert index rows.npy", "", "upsert needs ids"),
        ("add index rows.npy --meta bad.csv", "a,b\n1,2\n3\n5,6", "row 1: it has 1 cells"),
        ("add index rows.npy --meta bad.csv", "a,a\n1,2\n3,4\n5,6", '"a" is given twice'),
        ("add index rows.npy --meta bad.csv", "year\n1\nsoon\n3", 'row 1 of the field "year"'),
        (
            "add index bad.jsonl",
            '{"id": 7, "vector": [1, 2, 3]}\n{"vector": [1, 2, 3]}',
            'line 2: it has no "id"',
        ),
        ("delete index", "", "delete needs ids"),
        ("delete index --where {tenant:1}", "", "not valid JSON"),
        ("get index 9", "", "the id 9 is not in the index"),
        ("search index rows.npy -k all", "", "needs --min-score"),
    ],
)
def test_bad_input_leaves_the_file_as_it_was(run, tmp_path, line, content, message):
    anear.build(np.eye(3), meta=RECORDS).save(tmp_path / "index")
    before = (tmp_path / "index").read_bytes()
    for name in ("bad.txt", "bad.csv", "bad.jsonl"):
        (tmp_path / name).write_text(content)
    assert message in run(line, fails=True)
    assert (tmp_path / "index").read_bytes() == before
