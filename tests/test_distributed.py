"""Shards against one index of the same rows, on a cluster of two worker processes."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse
from distributed import Client

import anear
from anear import Fuse, Near, distributed
from anear.distributed._cluster import local_cluster

pytestmark = pytest.mark.xdist_group("cluster")

RANDOM = np.random.default_rng(0)
ROWS, QUERIES = (RANDOM.normal(size=(count, 12)).astype(np.float32) for count in (600, 7))
YEARS = RANDOM.integers(2000, 2010, 600)
TEXTS = [" ".join(f"w{word}" for word in RANDOM.zipf(1.3, RANDOM.integers(3, 40))) for _ in ROWS]
EXACT = {"spec": "flat/f32"}


def start(workers):
    return local_cluster(n_workers=workers, threads_per_worker=1, silence_logs=50)


@pytest.fixture(scope="module")
def client():
    with start(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def build(client, tmp_path):
    made = []

    def build(rows, **options):
        client.wait_for_workers(2)
        made.append(distributed.build(rows, tmp_path / "shards", client=client, **{"shards": 4} | options))
        return made[-1]

    yield build
    for index in made:
        index.close()


def assert_same(hits, expected):
    np.testing.assert_array_equal(hits.ids, expected.ids)
    np.testing.assert_allclose(hits.scores, expected.scores, rtol=1e-5, atol=1e-6)
    assert hits.meta == expected.meta


def files(folder):
    return sorted(path.name for path in folder.glob("shard-*"))


def test_searches_match_one_index(build):
    options = {"meta": {"year": YEARS}, "metric": "l2", **EXACT}
    shards, one = build(da.from_array(ROWS, chunks=(170, 5)), **options), anear.build(ROWS, **options)
    assert len(shards) == 600
    assert all(120 < shard["rows"] < 180 for shard in shards.info()["shards"])
    for asked in (
        {},
        {"k": 700},
        {"where": {"year": {"$gt": 2007}}},
        {"allow": [3, 4, 5]},
        {"allow": YEARS == 2001},
        {"k": None, "min_score": -9},
    ):
        for queries in QUERIES, QUERIES[0], QUERIES[:0]:
            assert_same(shards.search(queries, **asked), one.search(queries, **asked))
    np.testing.assert_allclose(shards.search(QUERIES).distances, one.search(QUERIES).distances, rtol=1e-5)
    with pytest.raises(anear.ArgumentError, match="yeer"):
        shards.search(QUERIES, where={"yeer": 1})


def test_rows_go_where_the_format_says(build):
    def home(number):
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            number = (number ^ number >> shift) * factor % 2**64
        return (number ^ number >> 31) % 4

    ids = np.arange(600) * 4
    for number, shard in enumerate(build(ROWS, ids=ids).info()["shards"]):
        assert anear.load(shard["path"]).ids().tolist() == [id for id in ids.tolist() if home(id) == number]


@pytest.mark.parametrize("kind", ["sparse", "multi"])
def test_other_kinds_of_rows(build, kind):
    rows = scipy.sparse.csr_array(np.maximum(ROWS, 0)) if kind == "sparse" else list(ROWS.reshape(200, 3, 12))
    assert_same(build(rows, **EXACT).search(rows[:5]), anear.build(rows, **EXACT).search(rows[:5]))


def test_texts_and_fusions_rank_over_the_whole_collection(build):
    rows, options = {"text": TEXTS, "vector": ROWS}, {"meta": {"year": YEARS}, "spec": {"vector": "flat/f32"}}
    shards, one = build(rows, **options), anear.build(rows, **options)
    assert shards.delete(where={"year": 2003}) == one.delete(where={"year": 2003}) > 0
    words, dense = Near("text", ["w1 w7 w30", "w2 w2 w11 nothing"]), Near("vector", QUERIES[:2])
    for query in (
        words,
        {"text": "w3 w9", "vector": QUERIES[0]},
        Fuse(words.top(30), dense.top(5), method="minmax", weights=[1, 0.5]),
        Fuse(Fuse(words, dense).top(8), dense, method="sum").top(6),
        words.rerank(dense),
        Fuse(dense.top(40).rerank(words, patience=5).top(10), dense.top(3)),
        dense.top(20).rerank(lambda ids: ids % 7),
        Near("text", ["w2 w5", "w7"]).top(600).rerank(Near("vector", QUERIES[:2])),
    ):
        assert_same(shards.search(query), one.search(query))
    assert_same(*(index.search(Fuse(words, dense), min_score=0.017) for index in (shards, one)))
    with pytest.raises(anear.ArgumentError, match="equally many queries"):
        shards.search(words.rerank(Near("vector", QUERIES)))


def test_an_iterator_gives_batches_as_it_does_to_one_index(build):
    shards, one = (make(iter(np.split(ROWS, 3)), **EXACT) for make in (build, anear.build))
    assert_same(shards.search(QUERIES), one.search(QUERIES))


def test_empty_shards_keep_the_kind_of_ids(build):
    index = build(ROWS[:1], ids=["only"], **EXACT)
    for number in range(8):
        with pytest.raises(anear.ArgumentError, match="string"):
            index.delete(number)
    assert index.delete("only") == 1
    assert index.search(QUERIES, k=1).ids.tolist() == [[None]] * len(QUERIES)


def test_files_and_dataframes(build, tmp_path):
    frame = pd.DataFrame({"id": [f"doc {row}" for row in range(600)], "vector": list(ROWS), "year": YEARS})
    paths = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    frame[:250].to_parquet(paths[0])
    frame[250:].to_parquet(paths[1], index=False)
    expected = anear.build(ROWS, ids=frame["id"], meta={"year": YEARS}, **EXACT).search(QUERIES)
    for rows in paths, frame, dd.read_parquet(paths):
        assert_same(build(rows, column="vector", **EXACT).search(QUERIES), expected)
    assert len(files(tmp_path / "shards")) == 4


def test_changes_match_one_index_and_last_once_saved(build, client, tmp_path):
    shards, one = build(ROWS[:2], **EXACT), anear.build(ROWS[:2], **EXACT)
    for index in shards, one:
        assert index.add(ROWS[2:300]).tolist() == list(range(2, 300))
        index.upsert(ROWS[300:400], ids=np.arange(250, 350), meta={"year": YEARS[:100]})
        index.upsert(QUERIES[0], ids=1000, meta={"rare": "yes"})
        assert index.delete([0, 1, 2, 5000]) == 3
        index.compact()
        assert index.add(ROWS[400:401]).tolist() == [1001]
        assert (1000 in index, 0 in index, "a" in index) == (True, False, False)
    for where in None, {"rare": "yes"}:
        assert_same(shards.search(QUERIES, where=where), one.search(QUERIES, where=where))
    for ids in [1000, 7, 260, 7], 260:
        np.testing.assert_allclose(shards.get(ids).vectors, one.get(ids).vectors, rtol=1e-6)
        assert shards.get(ids).meta == one.get(ids).meta
    with pytest.raises(anear.MissingIdError):
        shards.get([3, 0])

    with distributed.load(tmp_path / "shards", client=client) as earlier:
        assert len(earlier) == 2
        earlier.delete([0])
        shards.save()
        with pytest.raises(anear.ConflictError):
            earlier.save()
    assert len(files(tmp_path / "shards")) == 4
    with distributed.load(tmp_path / "shards", client=client) as later:
        assert_same(later.search(QUERIES), one.search(QUERIES))
        assert later.add(ROWS[:1]).tolist() == [1002]


def test_a_change_that_one_shard_refuses_changes_none(build):
    index = build(ROWS, meta=[{"year": 2000}] + [{}] * 599, **EXACT)
    index.upsert(QUERIES[1], ids=900)
    before, spoilt = index.search(QUERIES), np.vstack([QUERIES, [np.nan] * 12])
    for change in (
        lambda: index.add(QUERIES, ids=[700, 701, 702, 703, 704, 705, 3]),
        lambda: index.add(spoilt),
        lambda: index.add(QUERIES, ids=[1]),
        lambda: index.add(QUERIES, ids=list("abcdefg")),
        *(lambda id=id: index.upsert(QUERIES[0], ids=id, meta={"year": "late"}) for id in range(1, 5)),
    ):
        with pytest.raises(anear.ArgumentError):
            change()
        assert_same(index.search(QUERIES), before)
    assert len(index) == 601


def test_the_first_rows_settle_the_fields_of_every_shard(build):
    index = build([])
    index.add({"text": ["red fox"], "vector": ROWS[:1]}, ids=[1], meta=[{"year": 2000}])
    index.add({"text": "fox", "vector": ROWS[1]}, ids=2)
    with pytest.raises(anear.ArgumentError, match="field"):
        index.add({"other": ROWS[:1]}, ids=[0])
    assert index.search({"text": "fox"}).meta == [{}, {"year": 2000}]
    assert index.search({"text": "fox"}, where={"year": 2000}, allow=iter([1, 2])).ids.tolist() == [1]


def test_texts_are_not_taken_for_files(build):
    assert build(["red fox", "fox.parquet"]).get([1]).vectors == ["fox.parquet"]


def test_searches_go_on_during_saves(build, tmp_path):
    index, names = build(ROWS, replicas=1, **EXACT), files(tmp_path / "shards")
    assert index.delete(range(1000, 1020)) == 0
    index.save()
    assert files(tmp_path / "shards") == names
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda row: index.search(ROWS[row]).ids[0], range(120))
        for _ in range(8):
            index.add(QUERIES)
            index.save()
        assert list(found) == list(range(120))


def test_a_failed_build_leaves_the_earlier_one(build, client, tmp_path):
    before, names = build(ROWS, **EXACT).search(QUERIES), files(tmp_path / "shards")
    with pytest.raises(anear.ArgumentError, match="id 600 has NaN"):
        build(np.vstack([ROWS, [np.nan] * 12]))
    assert files(tmp_path / "shards") == names
    with distributed.load(tmp_path / "shards", client=client) as index:
        assert_same(index.search(QUERIES), before)


def test_damage_is_an_error_that_names_the_file(build, client, tmp_path):
    build(ROWS).close()
    folder = tmp_path / "shards"
    shard, manifest = folder / files(folder)[2], folder / "manifest.json"
    content = shard.read_bytes()
    shard.unlink()
    with pytest.raises(FileNotFoundError, match=shard.name):
        distributed.load(folder, client=client)
    shard.write_bytes(content[:-3000] + bytes(3000))
    with pytest.raises(anear.FormatError, match=shard.name):
        distributed.load(folder, client=client)
    good = json.loads(manifest.read_text())
    for bad in good | {"format": 2}, good | {"shards": good["shards"][::-1]}, good | {"shards": ["../a"]}, []:
        manifest.write_text(json.dumps(bad))
        with pytest.raises(anear.FormatError, match="manifest"):
            distributed.load(folder, client=client)


@pytest.mark.skipif(sys.platform == "win32", reason="it stops processes by signals")
def test_a_stalled_worker_and_a_killed_one_lose_no_answer(build, client):
    index, rows = build(ROWS, **EXACT), QUERIES.copy()
    index.add(rows)
    rows[:] = 1
    expected = anear.build(np.vstack([ROWS, QUERIES]), **EXACT).search(QUERIES)
    first, second = client.run(os.getpid).values()
    os.kill(first, signal.SIGSTOP)
    try:
        for _ in range(3):
            assert_same(index.search(QUERIES), expected)
    finally:
        os.kill(first, signal.SIGCONT)
    for victim in second, first:
        os.kill(victim, signal.SIGKILL)
        for _ in range(3):
            assert_same(index.search(QUERIES), expected)


def test_its_own_cluster_stays_on_this_machine_and_without_workers_is_an_error(tmp_path, monkeypatch):
    def listening():
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return {
            own.laddr.ip for each in processes for own in each.net_connections() if own.status == "LISTEN"
        }

    monkeypatch.setattr("anear.distributed._router._GRACE", 0.2)
    with distributed.build(ROWS, tmp_path) as index:
        assert index.search(ROWS[5]).ids[0] == 5
        assert listening() == {"127.0.0.1"}
        cluster = index._router._client.cluster
        cluster.scale(0)
        while cluster.workers:
            time.sleep(0.05)
        with pytest.raises(distributed.ShardError, match="no worker can serve shard"):
            index.search(QUERIES)
    with pytest.raises(anear.ArgumentError, match="closed"):
        index.search(QUERIES)


def test_the_manuals_example_runs(tmp_path):
    page = (Path(__file__).parent.parent / "docs/shards.md").read_text()
    (tmp_path / "example.py").write_text(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1])
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)
