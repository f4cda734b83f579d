"""Saving changes: what is written, other writers, readers, and kills."""

import os
import pickle
import random
import resource
import subprocess
import sys
import time

import numpy as np
import pytest

import anear
from oracle import assert_same


@pytest.fixture
def path(index, tmp_path):
    pickle.loads(pickle.dumps(index)).save(tmp_path / "index")
    return tmp_path / "index"


@pytest.mark.parametrize("mmap", [False, True])
def test_a_save_appends_what_changed(path, rows, queries, mmap):
    before, reader, index = path.read_bytes(), anear.load(path, mmap=True), anear.load(path, mmap=mmap)
    hits = reader.search(queries)
    index.save()
    assert path.read_bytes() == before
    index.add(queries[:50], meta={"new": True})
    index.delete(hits.ids[:, 0])
    index.save()
    after = path.read_bytes()
    assert after[8192 : len(before)] == before[8192:] and len(after) < 1.01 * len(before)
    assert pickle.dumps(anear.load(path)) == pickle.dumps(index)
    assert_same(reader.search(queries), hits)


def test_little_of_a_file_is_ever_dead(rows, tmp_path):
    index = anear.build(rows[:1000], spec="flat/f32")
    index.save(tmp_path / "index")
    for row in rows[:100]:
        index.add(row)
        index.save()
        assert (tmp_path / "index").stat().st_size <= 1.25 * len(pickle.dumps(index))


@pytest.mark.parametrize(
    "row",
    [
        lambda at: np.float32([at + 0.125, 777.5, 3]),
        lambda at: {f"term{at}x": 1.0},
        lambda at: f"a word{at}x",
    ],
)
def test_compact_erases_deleted_rows(row, tmp_path):
    index = anear.build(
        [row(at) for at in range(1000)],
        metric="ip",
        spec="auto" if isinstance(row(0), str) else "flat/f32",
        ids=[f"id{at}x" for at in range(1000)],
    )
    index.upsert([row(123)], ids=["id123x"], meta=[{"secret": "meta123x"}])
    index.save(tmp_path / "index")
    traces = [b"id123x", b"meta123x", row(123).tobytes() if isinstance(row(0), np.ndarray) else b"123x"]
    assert all(trace in (tmp_path / "index").read_bytes() for trace in traces)
    index.delete(["id123x"])
    index.compact()
    index.save()
    assert not any(trace in (tmp_path / "index").read_bytes() for trace in traces)
    assert os.listdir(tmp_path) == ["index"]


@pytest.mark.parametrize("compacts", [False, True])
def test_a_second_writer_is_refused(rows, tmp_path, compacts):
    anear.build(rows[:1000]).save(path := tmp_path / "index")
    first, second = anear.load(path), anear.load(path, mmap=True)
    first.add(rows[:1])
    if compacts:
        first.compact()
    first.save()
    second.delete([0])
    (tmp_path / "link").symlink_to(path)
    for target in (None, path, tmp_path / "link"):
        with pytest.raises(anear.ConflictError, match="another writer has changed it"):
            second.save(target)
    second.save(tmp_path / "other")
    for index in (second, second.rebuild("flat/f16")):
        with pytest.raises(anear.ConflictError):
            index.save(path)
    assert (len(anear.load(path)), len(anear.load(tmp_path / "other"))) == (1001, 999)


def test_an_unrelated_index_is_replaced_only_by_name(path, rows):
    index = anear.load(path)
    anear.build(rows[:10]).save(path)
    with pytest.raises(anear.ConflictError):
        index.save()
    index.save(path)
    assert len(anear.load(path)) == len(rows)


def test_rebuilt_indexes_take_the_place_of_their_source(path):
    index = anear.load(path)
    for spec in ("flat/f16", "flat/i8"):
        index.rebuild(spec).save(path)
        assert anear.load(path).info()["spec"] == spec


def test_a_file_that_was_removed_damaged_or_linked_is_written_anew(path, rows):
    index = anear.load(path)
    for harm in (
        path.unlink,
        lambda: path.write_bytes(path.read_bytes()[:50_000]),
        lambda: os.link(path, path.with_name("backup")),
    ):
        harm()
        index.add(rows[0])
        index.save()
        assert len(anear.load(path)) == len(index)
    assert len(anear.load(path.with_name("backup"))) == len(index) - 1


def test_a_full_disk_during_an_append(path, rows):
    index, before, limits = anear.load(path), path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    index.add(rows[:500])
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 10_000, limits[1]))
    try:
        with pytest.raises(anear.FileError):
            index.save()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before
    index.save()
    assert len(anear.load(path)) == len(rows) + 500


# Each turn replaces the same 20 rows, and says so once it is saved. Most of its time goes into saving.
WRITER = """
import anear, numpy
index = anear.load("index")
print(flush=True)
while True:
    turn = index.get(0).meta["turn"] + 1
    index.upsert(numpy.full((20, 64), turn), ids=range(20), meta={"turn": turn})
    index.save()
    print(turn, flush=True)
"""


def turn_of(path, mmap=False):
    index = anear.load(path, mmap=mmap)
    rows = index.get(range(20))
    assert (
        len(index) == 2000
        and rows.meta == rows.meta[:1] * 20
        and (rows.vectors == rows.meta[0]["turn"]).all()
    )
    return rows.meta[0]["turn"]


def test_kills_and_readers_during_saves(tmp_path, request):
    anear.build(np.zeros((2000, 64)), metric="l2", spec="flat/f32", meta={"turn": 0}).save(
        path := tmp_path / "index"
    )
    moments, turn = random.Random(0), 0
    for _ in range(request.config.getoption("--kills")):
        with subprocess.Popen([sys.executable, "-c", WRITER], cwd=tmp_path, stdout=subprocess.PIPE) as writer:
            writer.stdout.readline()
            turn = turn or int(writer.stdout.readline())  # one save ends, however slow the disk
            end = time.monotonic() + moments.uniform(0, 0.1)
            try:
                while time.monotonic() < end:
                    assert turn_of(path, mmap=moments.random() < 0.5) >= turn
                assert writer.poll() is None
            finally:
                writer.kill()
            saved = int([turn, *writer.stdout.read().split()][-1])
        turn = turn_of(path)
        assert turn in (saved, saved + 1)
    assert turn > 0


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_warming_brings_in_every_page(tmp_path):
    def resident():
        with open("/proc/self/smaps") as maps:
            return 1024 * int(maps.read().split(str(path))[1].split("Rss:")[1].split()[0])

    path = tmp_path / "large"
    anear.build(np.ones((1000, 8000), np.float32), spec="flat/f32").save(path)
    index = anear.load(path, mmap=True, verify=False)
    assert resident() < path.stat().st_size / 2
    index.warm()
    assert resident() > path.stat().st_size * 0.99
