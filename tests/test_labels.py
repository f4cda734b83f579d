"""Ids and metadata."""

import datetime as dt
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import anear

ROWS = np.eye(3, 4, dtype=np.float32)
RECORDS = [
    {
        "name": "007",
        "count": 2**53 + 1,
        "share": 0.5,
        "flag": True,
        "day": dt.date(1969, 7, 20),
        "tags": ["a", "b"],
    },
    {"name": "=1+1\n", "count": -3, "share": None, "flag": False, "day": dt.date(2024, 2, 29), "tags": []},
    {"name": None, "count": 0, "share": 2.0, "flag": True, "day": None, "tags": None},
]
COLUMNS = {name: [record[name] for record in RECORDS] for name in RECORDS[0]}


@pytest.mark.parametrize(
    "meta",
    [
        RECORDS,
        COLUMNS,
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pl.DataFrame(COLUMNS),
        pa.table(COLUMNS),
        pa.table(COLUMNS).to_pandas(),
    ],
    ids=type,
)
def test_forms_of_metadata(meta):
    index = anear.build(ROWS, meta=meta)
    assert index.get([0, 1, 2]).meta == RECORDS
    assert index.search(ROWS[1], 1).meta == [RECORDS[1]]
    assert index.search(ROWS[0], where={"count": {"$gt": float(2**53)}}).ids.tolist() == [0]
    assert index.search(ROWS[0], where={"day": {"$gte": "2024-02-29"}}).ids.tolist() == [1]
    assert index.info()["meta"] == {
        "name": "text",
        "count": "number",
        "share": "number",
        "flag": "boolean",
        "day": "date",
        "tags": "text",
    }


def test_times():
    noon = dt.datetime(2024, 5, 31, 12, 0, 0, 123456)
    for times in (
        [noon, None, noon],
        np.array([noon, "NaT", noon], "datetime64[ns]"),
        pd.Series([noon, None, noon]),
    ):
        assert anear.build(ROWS, meta={"at": times}).get([0, 1]).meta == [{"at": noon}, {"at": None}]
    zoned = [
        noon.replace(tzinfo=zone)
        for zone in (dt.timezone(dt.timedelta(hours=9)), dt.UTC, dt.timezone(-dt.timedelta(hours=4)))
    ]
    index = anear.build(ROWS, meta={"at": zoned})
    assert [record["at"] for record in index.get([0, 1, 2]).meta] == zoned
    for limit, ids in (
        ("2024-05-31T12:00:00Z", [0]),
        ("2024-05-31 13:00:01+01:00", [0, 1]),
        (np.datetime64("2024-06-01"), [0, 1, 2]),
    ):
        assert sorted(index.search(ROWS[0], where={"at": {"$lt": limit}}).ids) == ids


def test_one_value_for_all_rows_and_one_row_alone():
    index = anear.build(ROWS, ids=["a", "b", "c"], meta={"tenant": "acme", "size": np.float32(2)})
    assert index.add(ROWS[0], ids="d", meta={"tags": ["x"]}).tolist() == ["d"]
    assert index.get(["d", "b"]).meta == [{"tags": ["x"]}, {"tenant": "acme", "size": 2.0}]
    one = index.get("d")
    assert (one.ids, one.vectors.tolist(), one.meta) == ("d", ROWS[0].tolist(), {"tags": ["x"]})


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", ""],
        [2**63 - 1, 2**53 + 1, 0],
        np.uint64([5, 3, 4]),
        range(7, 10),
        pd.Series(["é", "\0", "e"]),
        pa.array([9, 8, 7]),
    ],
)
def test_ids_come_back_as_they_were(ids):
    index, ids = (
        pickle.loads(pickle.dumps(anear.build(ROWS, ids=ids, meta=RECORDS))),
        np.array(ids, object).tolist(),
    )
    hits = index.search(ROWS, 4)
    for hits in (hits, pickle.loads(pickle.dumps(hits))):  # noqa: B020
        assert (
            hits.ids[:, 0].tolist() == ids
            and hits.ids[:, 3].tolist() == [None if isinstance(ids[0], str) else -1] * 3
        )
        assert hits[2].meta[0] == hits.meta[2][0] == RECORDS[2]
    np.testing.assert_array_equal(index.get(ids[::-1]).vectors, ROWS[::-1])
    assert all(id in index for id in ids) and not any(id in index for id in (1, "1", -1, None, 1.5, True))


def test_counted_ids_are_never_used_again():
    index = anear.build(ROWS)
    index.upsert(ROWS[:1], ids=[10])
    assert index.delete([0, 1, 2, 10, 11]) == 4
    index.compact()
    assert pickle.loads(pickle.dumps(index)).add(ROWS).tolist() == [11, 12, 13]


@pytest.mark.parametrize("scale", [1, 1e-30, 1e38, 1e-42])
def test_get_gives_a_row_its_own_length(rows, scale):
    given = (rows[:400] / np.abs(rows[:400]).max() * scale).astype(np.float32)
    for spec, error in (("auto", 1e-4), ("flat/f32", 2e-7)):
        got = anear.build(given, spec=spec).get(range(400)).vectors
        np.testing.assert_allclose(got, given, rtol=0, atol=error * scale + 2e-45)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index.add(ROWS, ids=[5, 6, 5]), "the id 5 is repeated, in rows 0 and 2"),
        (lambda index: index.upsert(ROWS, ids=[1, 6, 1]), "the id 1 is repeated"),
        (lambda index: index.add(ROWS, ids=[5, 6, 2]), "the id 2 is in the index already"),
        (lambda index: index.add(ROWS, ids=[5, 6]), "2 ids, but 3 vectors"),
        (lambda index: index.add(ROWS, ids=[5, "6", 7]), 'the id "6" is a string'),
        (lambda index: index.add(ROWS, ids=[5, -6, 7]), "item 1 of ids is -6"),
        (lambda index: index.add(ROWS, ids=[5, 2**63, 7]), "item 1 of ids"),
        (lambda index: index.add(ROWS, ids=np.ones(3)), "item 0 of ids is 1.0"),
        (lambda index: index.add(ROWS, ids={5, 6, 7}), "a set"),
        (lambda index: index.upsert(ROWS), "upsert needs ids"),
        (lambda index: index.add(ROWS, meta=RECORDS[:2]), "meta has 2 rows, but there are 3 vectors"),
        (lambda index: index.add(ROWS, meta={"a": [1, 2, 3], "b": [1]}), '"b" has 1 values'),
        (
            lambda index: index.add(ROWS, meta={"a": [1, 2, 3], "count": [1, "2", 3]}),
            'row 1 of the field "count": "2" is text',
        ),
        (lambda index: index.add(ROWS, meta={"a": [1, {"b": 2}, 3]}), 'row 1 of the field "a": an object'),
        (lambda index: index.add(ROWS, meta={"a": [1, [[2]], 3]}), "lists cannot be nested"),
        (lambda index: index.add(ROWS, meta={"a": [1, 2**64, 3]}), "does not fit 64 bits"),
        (lambda index: index.add(ROWS, meta={"a": [b"x"] * 3}), "is not a string, a number"),
        (lambda index: index.add(ROWS, meta={"day": ["soon"] * 3}), "write one as 2024-05-31"),
        (lambda index: index.add(ROWS, meta={"$a": [1, 2, 3]}), "starts with $"),
        (lambda index: index.add(ROWS, meta=["a", "b", "c"]), "row 0 of meta must be a dict"),
        (
            lambda index: index.upsert([ROWS[0], ROWS[1] * np.nan], ids=[0, 1], meta={"a": [1, 2]}),
            "row 1 has NaN",
        ),
        (lambda index: index.add(np.ones((2, 5))), "dimension 5, but the index has 4"),
        (lambda index: index.add(["text"]), "a row is text, but the index is dense"),
        (lambda index: index.add(ROWS, id=[7, 8, 9]), "unknown add option 'id'"),
        (lambda index: index.delete(), "delete needs ids"),
        (lambda index: index.delete(where={}), "no empty condition"),
        (lambda index: index.delete(where={"$or": [{"count": 0}, {}]}), "no empty condition"),
        (lambda index: index.add(ROWS, meta={"day": "0001-01-01T00:00:00+01:00"}), "years 1 to 9999"),
        (lambda index: index.add(ROWS, meta=pl.LazyFrame(COLUMNS)), "collect it first"),
        (lambda index: index.delete("0"), 'the id "0" is a string'),
        (lambda index: index.delete(where={"nmae": "007"}), 'unknown field "nmae"'),
        (lambda index: index.get([0, 9]), "the id 9 is not in the index"),
        (lambda index: index.save(), "no file yet"),
    ],
)
def test_a_call_that_fails_changes_nothing(change, message):
    index = anear.build(ROWS, meta=RECORDS)
    before = pickle.dumps(index)
    with pytest.raises(anear.ArgumentError, match=re.escape(message)):
        change(index)
    assert pickle.dumps(index) == before
