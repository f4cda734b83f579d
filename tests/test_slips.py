"""Slips that users make, none of which may give a wrong result or lose data."""

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

import anear
from anear.langchain import AnearVectorStore
from oracle import embeddings

ROWS = embeddings(50, 8)


def refused(message):
    return pytest.raises(anear.Error, match=message)


def test_save_replaces_only_an_index(tmp_path):
    np.save(path := tmp_path / "rows.npy", ROWS)
    with refused("exists and is not an index"):
        anear.build(path).save(path)
    np.testing.assert_array_equal(np.load(path), ROWS)
    (index := anear.build(ROWS)).save(own := tmp_path / "index")
    path.replace(own)
    with refused("exists and is not an index"):
        index.save(own)


@pytest.mark.parametrize("where", [{"a": {"$nin": []}}, {"a": {"$not": {"$in": []}}}])
def test_an_empty_list_deletes_nothing(where):
    index = anear.build(ROWS, meta={"a": range(50)})
    with refused("no empty condition or list"):
        index.delete(where=where)
    assert index.delete(where={"a": {"$in": []}}) == 0 and len(index) == 50


@pytest.mark.parametrize("ids", [[1, 2, 3], ["a", "b", "c"]])
def test_metadata_in_another_order_than_its_ids_is_refused(ids):
    with refused("row 1 has the id .* in the order of the rows"):
        anear.build(ROWS[:3], ids=ids, meta={"id": [ids[0], ids[2], ids[1]]})
    for own in (ids, [7, 8, 9]):
        assert anear.build(ROWS[:3], ids=ids, meta={"id": own}).get(ids[1]).meta == {"id": own[1]}


@pytest.mark.parametrize("kind", [np.int64, np.uint8])
def test_a_mask_of_integers_is_not_read_as_ids(kind):
    index = anear.build(ROWS)
    with refused("a mask must be boolean"):
        index.search(ROWS[0], allow=(np.arange(45) > 40).astype(kind))
    assert set(index.search(ROWS[0], allow=np.array([0, 1, 1], kind)).ids) == {0, 1}


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_of_whole_numbers_is_no_dimension_beside_floats(table):
    with refused("whole numbers in the column 'year'"):
        anear.build(table({"year": [2024, 2025], "e0": [0.1, 0.2], "e1": [0.3, 0.4]}))
    assert anear.build(table({"e0": [1, 0], "e1": [0.3, 0.4]})).info()["dimension"] == 2


def test_strings_in_a_list_never_read_a_file(tmp_path):
    (path := tmp_path / "secret.jsonl").write_text('{"text": "secret"}\n')
    with refused("may be texts or the names of files"):
        anear.build([path, str(path)])
    assert anear.build([path]).get(0).vectors == "secret"
    assert anear.build(np.array([str(path)])).get(0).vectors == str(path)


def test_files_are_not_misread(tmp_path):
    np.save(path := tmp_path / "tokens.npy", np.full((2, 1, 3), 495, np.uint16))
    assert anear.build(path).get(0).vectors.tolist() == [[495] * 3]
    with h5py.File(path := tmp_path / "sets.hdf5", "w") as file:
        file["train"], file.attrs["distance"] = ROWS, "jaccard"
    with refused('distance is "jaccard"'):
        anear.build(path)
    assert anear.build(path, metric="l2").info()["metric"] == "l2"
    (path := tmp_path / "rows.csv").write_text("id,e0,e1,\na,0.1,0.2,0.3\nb,0.4,0.5,0.6\n")
    with refused("column 4 has numbers but no name"):
        anear.read(path)


@pytest.mark.parametrize(("metric", "distance", "spread"), [("l2", 30, 1e-3), ("cosine", 1, 0.01)])
def test_auto_tells_apart_the_rows_of_a_tight_cluster(metric, distance, spread):
    random = np.random.default_rng(0)
    plain, centre, near, asked = np.split(
        random.normal(size=(1251, 12)) @ random.normal(size=(12, 64)), [600, 601, 1201]
    )
    rows, queries = (np.float32(distance * centre + spread * each) for each in (near, asked))
    rows = np.vstack([rows, plain], dtype=np.float32)
    unit = rows / np.linalg.norm(np.float64(rows), axis=1, keepdims=True)
    costs = (
        np.square(np.float64(queries)[:, None] - rows).sum(axis=2) if metric == "l2" else -queries @ unit.T
    )
    found = anear.build(rows, metric=metric).search(queries, recall=0.99).ids
    assert (
        np.mean([np.isin(true[:10], ids).mean() for true, ids in zip(np.argsort(costs), found, strict=True)])
        >= 0.97
    )


def test_auto_keeps_within_the_widest_edge_codes():
    index = anear.build(embeddings(1100, 2560), memory=1100 * 7400)
    assert index.info()["bytes"] <= 1100 * 7400


def test_the_only_device_is_the_cpu():
    index = anear.build(ROWS, device="cpu")
    assert index.search(ROWS[3], device="cpu").ids[0] == 3
    for call in (lambda: anear.build(ROWS, device="cuda"), lambda: index.search(ROWS[3], device="cuda")):
        with refused('device must be "cpu"'):
            call()
    with refused("text stays in memory"):
        anear.build(["a"], spec="none/disk/bm25")


def test_a_store_hides_what_its_filters_cannot_see():
    metadatas = [{"acl": ["y"]}, {"acl": ["x", None]}, {"acl": ["x", 1]}, {"acl": None}]
    store = AnearVectorStore.from_texts(
        list("abcd"), DeterministicFakeEmbedding(size=8), metadatas, ids=list("abcd")
    )
    for filter, wanted in [
        ({"acl": {"$nin": ["x"]}}, "ad"),
        ({"$not": {"acl": "x"}}, "ad"),
        ({"acl": None}, "d"),
        ({"$or": [{"_text": "b"}, {"acl": {"$ne": "y"}}]}, "bd"),
    ]:
        assert {document.id for document in store.similarity_search("a", filter=filter)} == set(wanted)
    assert [document.metadata for document in store.get_by_ids(list("abcd"))] == metadatas
    for message, call in {
        "delete takes ids and filter, not where": lambda: store.delete(["a", "b"], where={"acl": "y"}),
        "no empty condition or list": lambda: store.delete(filter={"acl": {"$nin": []}}),
        "takes metadatas, not metadata": lambda: store.add_texts(["e"], metadata=[{}]),
        "takes filter, not where": lambda: store.similarity_search("a", where={"acl": "y"}),
    }.items():
        with refused(message):
            call()
    assert len(store.index) == 4
