"""Tables as people save them, and which of their columns serve for what."""

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import anear
from test_command import lines
from test_formats import CLEAN, FRAME, NAMES, ROWS

TABLE = [[0.5, -1.25, 2], [3, 0.125, -4], [1.5, 6, 7.75]]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        CLEAN + "Total,5,4.875,5.75,6.5\n",
        "id,x10,price,x2,x9\na,2,1.5,0.5,-1.25\nb,-4,2,3,0.125\nc,7.75,3,1.5,6\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Embeddings of fruit, 2024\n\n" + CLEAN.replace("\n", "\n\n"),
        "Embeddings,,,,\n,,,,\n" + CLEAN + ",,,,\n",
        CLEAN.replace(",", " , ").replace("id", "ID").replace("-", "\u2212"),
        CLEAN.replace("\n", ",,\r").replace(",", "\t"),
        'id,price,v\na,1.5,"[0.5, -1.25, 2]"\nb,2,"[ 3.    0.125\n -4.   ]"\nc,3,"tensor([1.5, 6, 7.75])"',
        "id,v,price\na,[0.5, -1.25, 2],1.5\nb,[3,0.125,-4],2\nc,[1.5, 6, 7.75],3",
        'id;v;price\na;"[0,5; -1,25; 2]";1,5\nb;[3, 0.125, -4];2\nc;1,5 6 7,75;3',
    ],
)
def test_a_table_as_people_save_it(text, tmp_path):
    (tmp_path / "a.csv").write_bytes(text.encode())
    found = anear.read(tmp_path / "a.csv")
    assert (found.vectors.tolist(), found.ids.tolist()) == (TABLE, ["a", "b", "c"])
    assert found.meta == [{"price": 1.5}, {"price": 2}, {"price": 3}]


@pytest.mark.parametrize(
    ("text", "options", "vectors", "ids"),
    [
        ("7,0.5,1.5\n3,2.5,3.5\n9,4.5,5.5", {}, [[0.5, 1.5], [2.5, 3.5], [4.5, 5.5]], [7, 3, 9]),
        (
            "7,0.5,1.5\n3,2.5,3.5\n9,4.5,5.5",
            {"id_column": ""},
            [[7, 0.5, 1.5], [3, 2.5, 3.5], [9, 4.5, 5.5]],
            None,
        ),
        ("id,v\n1.0,[0.5]\n5.0,[1.5]", {}, [[0.5], [1.5]], [1, 5]),
        ("id,v\n", {}, [], None),
        ("7,1\n3,2\n9,4", {}, [[7, 1], [3, 2], [9, 4]], None),
        ("0,1,2\n5,3,4", {"header": False}, [[0, 1, 2], [5, 3, 4]], None),
        ("Title\n0.5,1\n1.5,2", {}, [[0.5, 1], [1.5, 2]], None),
        ('"[0.5, 1]"\n"[2, 3]"', {}, [[0.5, 1], [2, 3]], None),
        (
            "x,y,n\n0.5,1.5,1\n2.5,3.5,2",
            {"column": "x,y", "id_column": "n"},
            [[0.5, 1.5], [2.5, 3.5]],
            [1, 2],
        ),
    ],
)
def test_layouts_without_the_usual_names(text, options, vectors, ids, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    found = anear.read(tmp_path / "a.csv", **options)
    assert (found.vectors.tolist(), found.ids if ids is None else found.ids.tolist()) == (vectors, ids)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_ids_and_metadata_come_from_tables_of_their_own(name, tmp_path):
    np.save(tmp_path / "rows.npy", ROWS[:3])
    ids, meta = (
        pd.DataFrame({"id": NAMES[:3]}),
        pd.DataFrame({"price": [1.5, None, 2.5], "kind": ["fig", None, "a;b"]}),
    )
    for prefix, frame in ("ids-", ids), ("meta-", meta):
        path = tmp_path / (prefix + name)
        frame.to_csv(path, sep=";", decimal=",", index=False) if name == "a.csv" else frame.to_parquet(path)
    lines(tmp_path, f"build rows.npy --ids ids-{name} --meta meta-{name} -o index")
    records = [{"price": 1.5, "kind": "fig"}, {}, {"price": 2.5, "kind": "a;b"}]
    found = anear.load(tmp_path / "index").get(NAMES[:3]).meta
    assert [
        {name: value for name, value in record.items() if value is not None} for record in found
    ] == records


@pytest.mark.parametrize(
    ("name", "text", "texts"),
    [
        ("a.tsv", 'id\ttext\n1\t"Hi" he said\n2\t"Open\n3\tthird', ['"Hi" he said', '"Open', "third"]),
        (
            "a.csv",
            "text,phone\nUp (2009),555 123 4567\nCars (2006),555 123 4568",
            ["Up (2009)", "Cars (2006)"],
        ),
        ("a.csv", 'text\nfig\n""\nred; ripe\nlime', ["fig", "", "red; ripe", "lime"]),
    ],
)
def test_texts_stay_texts(name, text, texts, tmp_path):
    (tmp_path / name).write_text(text)
    assert anear.read(tmp_path / name).vectors == texts


def test_the_labels_of_pandas_are_ids_unless_they_count_the_rows(tmp_path):
    frame = FRAME[["embedding"]]
    frame[100:200:2].to_parquet(tmp_path / "a.parquet")
    assert anear.read(tmp_path / "a.parquet").ids.tolist() == list(range(100, 200, 2))
    frame[:100].to_csv(tmp_path / "b.csv")
    frame[100:].to_parquet(tmp_path / "c.parquet")
    assert anear.read([tmp_path / "b.csv", tmp_path / "c.parquet"]).ids is None


def test_what_would_be_misread_beside_the_vectors_is_not(tmp_path):
    (tmp_path / "a.csv").write_text("x;y;price\n0,5;0,25;1.234")
    (tmp_path / "b.csv").write_text("y;x\n0,25;0,5")
    assert anear.read(tmp_path / "a.csv", column="x,y").meta == [{"price": "1.234"}]
    (tmp_path / "a.csv").write_text("x;y\n0,5;0,25")
    with pytest.raises(anear.ArgumentError, match="another order"):
        anear.read([tmp_path / "a.csv", tmp_path / "b.csv"])
    h5py.File(tmp_path / "a.h5", "w").update({"v": ROWS[:2], "ok": [True, False]})
    assert [record["ok"] is True for record in anear.read(tmp_path / "a.h5").meta] == [True, False]
    np.savez(tmp_path / "a.npz", v=ROWS, ids=[1, 2])
    with pytest.raises(anear.ArgumentError, match='no list "ids" as long'):
        anear.read(tmp_path / "a.npz")


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_and_columns_go_straight_in(library):
    lists, wide = (
        library({"v": ROWS.tolist()}),
        library({str(at): column for at, column in enumerate(ROWS.T)}),
    )
    for rows in lists, lists["v"], wide:
        np.testing.assert_array_equal(
            anear.build(rows, metric="l2", spec="flat/f32").get(range(300)).vectors, ROWS
        )
    with pytest.raises(anear.ArgumentError, match="has a column of ids"):
        anear.build(library({"id": [1, 2], "x": [0.5, 1.5]}))
