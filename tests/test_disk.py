"""Stages and graphs that stay on disk, and builds in bounded memory."""

import json
import os
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

import anear
from oracle import (
    assert_same,
    assert_scores_right,
    documents,
    embeddings,
    max_sim,
    passages,
    recall,
    sparse_recall,
    sparse_scores,
    true_scores,
)

ROWS, QUERIES = embeddings(6000), embeddings(100, seed=1)
GRAPH = "vamana(edges=products,links=disk)/pq(12) > disk/f16"
# On so few rows a scan is cheaper, unless a setting asks for the walk.
WALK = {"slack": 0.4}


def with_and_without_a_file(index, path):
    index.save(path)
    return index, anear.load(path), anear.load(path, mmap=True), pickle.loads(pickle.dumps(index))


def pages_in(path):
    """Where each section on disk starts, and its size, by the layout that the manual gives."""
    file = path.read_bytes()
    table = json.loads(file[int.from_bytes(file[72:80], "little") :])
    return [(entry["offset"], entry["bytes"]) for entry in table.values() if entry["checksums"] is None]


@pytest.mark.parametrize(
    ("spec", "metric", "settings"),
    [
        (GRAPH, "cosine", WALK),
        ("hnsw(ef_construction=40,links=disk)/i8 > disk/residual/i8", "l2", WALK),
        ("nsg(links=disk,order=none)/f16", "ip", WALK),
        ("ivf/residual/pq(12) > disk/f32", "l2", {}),
        ("flat/binary > disk/i8 > disk/f16", "ip", {}),
        ("none/disk/f16", "cosine", {"exact": True}),
    ],
)
def test_dense_rows(spec, metric, settings, tmp_path):
    scores, built = true_scores(ROWS, QUERIES, metric), anear.build(ROWS, metric=metric, spec=spec)
    hits = built.search(QUERIES, **settings)
    assert recall(hits, scores) >= 0.94
    assert_scores_right(hits, scores, 1e-3)
    for index in with_and_without_a_file(built, tmp_path / "index"):
        assert_same(index.search(QUERIES, **settings), hits)
        assert index.info() == built.info()
    assert_same(index.search(QUERIES[7], **settings), hits[7])
    assert recall(index.search(QUERIES, exact=True), scores) >= 0.995
    np.testing.assert_allclose(index.get([5999, 3, 3]).vectors, ROWS[[5999, 3, 3]], atol=0.01)
    assert sum(size for _, size in pages_in(tmp_path / "index")) == built.info()["disk_bytes"] > 0


@pytest.mark.parametrize(
    ("spec", "settings"),
    [
        ("postings/packed(4) > disk/f32", {}),
        ("hnsw(8,ef_construction=30,links=disk)/mass/f16 > disk/residual/f32", WALK),
    ],
)
def test_sparse_rows(spec, settings, tmp_path):
    rows, queries = documents(600, entries=15), documents(50, seed=1)
    index = with_and_without_a_file(anear.build(rows[:280], spec=spec), tmp_path / "index")[1]
    index.add(rows[280:])
    scores = sparse_scores(rows, queries, "ip")
    assert sparse_recall(index.search(queries, **settings), scores) >= 0.92
    assert_scores_right(index.search(queries, exact=True), scores, 1e-3)
    assert index.get(7).vectors == pytest.approx(dict(zip(rows[7].indices, rows[7].data, strict=True)), 1e-3)


def test_multi_vector_rows_of_several_pages(tmp_path):
    rows, queries = passages(300, tokens=40), passages(30, seed=1)
    rows[5] = rows[5][:0]
    built = anear.build(rows[:140], spec="late/residual/pq(6) > disk/f32")
    index = with_and_without_a_file(built, tmp_path / "index")[1]
    index.add(rows[140:])
    hits, scores = index.search(queries), max_sim(rows, queries, "ip")
    assert recall(hits, scores) >= 0.92
    np.testing.assert_allclose(hits.scores, np.take_along_axis(scores, hits.ids, 1), rtol=1e-4)
    for row in 4, 5, 299:
        np.testing.assert_array_equal(index.get(row).vectors, rows[row])


def test_a_field_on_disk_reranks():
    index = anear.build({"a": ROWS[:500, :8], "b": ROWS[:500]}, spec={"b": "none/disk/f32"})
    found = anear.Near("a", QUERIES[0, :8]).top(40)
    ids = index.search(found, k=40).ids
    best = ids[np.argsort(-true_scores(ROWS[ids], QUERIES[:1], "cosine")[0])]
    assert index.search(found.rerank(anear.Near("b", QUERIES[0]))).ids.tolist() == best[:10].tolist()


def test_filters_copies_and_changes(tmp_path):
    rows = np.concatenate([ROWS[:3000], np.repeat(ROWS[:1], 200, 0), ROWS[3000:]])
    index = anear.build(rows[:4000], spec=GRAPH, meta={"part": np.arange(4000) % 50})
    assert set(index.search(ROWS[0], k=201, **WALK).ids) == {0, *range(3000, 3200)}
    scores = true_scores(rows, QUERIES, "cosine")
    for most, settings in (0, {}), (24, {}), (24, WALK):
        hits = index.search(QUERIES, where={"part": {"$lte": most}}, **settings)
        assert recall(hits, np.where(np.arange(4000) % 50 <= most, scores[:, :4000], -9)) >= 0.94

    index = with_and_without_a_file(index, tmp_path / "index")[1]
    before, pages = index.get(range(100, 4000)).vectors, pages_in(tmp_path / "index")
    index.add(rows[4000:])
    index.delete(range(100))
    scores[:, :100] = -9
    index.save()
    assert pages_in(tmp_path / "index") == pages
    assert recall(index.search(QUERIES), scores) >= 0.94
    index.compact()
    index.save()
    index = anear.load(tmp_path / "index")
    assert recall(index.search(QUERIES, **WALK), scores) >= 0.94
    np.testing.assert_array_equal(index.get(range(100, 4000)).vectors, before)
    assert recall(index.rebuild("vamana/f16").search(QUERIES), scores) >= 0.94


def test_many_later_rows_go_to_the_disk_and_lose_no_precision():
    rows = np.pad(embeddings(17_000, 16), [(0, 0), (0, 496)])
    index = anear.build(rows[:8700], spec="ivf(8)/prefix(16)/i8 > disk/f16")
    index.add(rows[8700:])
    assert [segment["spec"].endswith("disk/f16") for segment in index.info()["segments"]] == [True, True]
    np.testing.assert_allclose(index.get(range(8700, 9000)).vectors, rows[8700:9000], atol=0.004)


def test_a_walk_reads_several_pages_a_round_and_nothing_to_rescore():
    index = anear.build(ROWS, spec=GRAPH)
    wide, narrow = (
        index.evaluate(QUERIES, efforts=[1], beam=beam, **WALK).measurements[0] for beam in (8, 1)
    )
    assert narrow["reads"] == narrow["rounds"] > 1.5 * wide["rounds"]
    assert wide["reads"] < 30
    assert wide["recall"] >= 0.95


def test_auto_spends_a_small_memory_on_codes_and_reads_no_page_twice():
    rows = np.random.default_rng(0).normal(size=(3020, 96)).astype(np.float32)
    index = anear.build(rows[20:], memory=rows.nbytes / 8)
    assert re.fullmatch(r"flat/pq\(m=[34]\d,bits=4\) > disk/f16", index.info()["spec"])
    [most] = index.evaluate(rows[:20], efforts=[1], candidates=2500).measurements
    assert most["reads"] < 1.1 * index.info()["disk_bytes"] / 4096


@pytest.mark.parametrize("fault", ["flipped", "swapped", "cut"])
def test_a_damaged_page_is_an_error_and_never_a_wrong_hit(fault, tmp_path):
    path = tmp_path / "index"
    anear.build(ROWS[:3000], spec=GRAPH).save(path)
    whole, [(start, size)] = pickle.loads(pickle.dumps(anear.load(path))), pages_in(path)
    index, page = anear.load(path), start + size // 8192 * 4096
    with path.open("r+b") as file:
        own, after = (os.pread(file.fileno(), 4096, at) for at in (page, page + 4096))
        if fault == "cut":
            file.truncate(start + size - 100)
        else:
            os.pwrite(
                file.fileno(),
                after if fault == "swapped" else own[:99] + bytes([own[99] ^ 1]) + own[100:],
                page,
            )
    named, refused = re.escape(str(path)), 0
    for query in ROWS[:300]:
        try:
            assert_same(index.search(query, **WALK), whole.search(query, **WALK))
        except anear.FormatError as error:
            assert re.search(named, str(error))
            refused += 1
    assert 0 < refused < 150
    index.delete(0)
    for call in (
        lambda: index.search(QUERIES, exact=True),
        lambda: index.get(range(1, 3000)),
        lambda: index.rebuild("flat/f16"),
        index.compact,
        index.verify,
        lambda: index.save(tmp_path / "copy"),
        lambda: pickle.dumps(index),
    ):
        with pytest.raises(anear.FormatError, match=named):
            call()
    assert len(index) == 2999
    assert not (tmp_path / "copy").exists()
    verified = subprocess.run(
        [sys.executable, "-m", "anear", "verify", path], capture_output=True, check=False
    )
    assert verified.returncode == 1
    assert str(path).encode() in verified.stderr


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("hnsw/disk/f16", "a first stage is searched in memory"),
        ("flat/i8 > disk/i8 > residual/i8", "residual cannot add to a stage on disk"),
        ("fused(links=disk)/i8", "links=disk is for vamana"),
        ("ivf(route=hnsw(links=disk))/i8", "a route stays in memory"),
        ("flat/i8 > disk/disk/f16", "disk is given twice"),
    ],
)
def test_what_cannot_stay_on_disk(spec, cause):
    with pytest.raises(anear.ArgumentError, match=cause):
        anear.build(ROWS[:10], spec=spec)


def test_streams_and_files_give_the_index_of_the_array(tmp_path):
    rows, options = embeddings(9000, 32), {"spec": "ivf/pq(8) > disk/f16", "working_memory": "1MB"}
    expected, paths = pickle.dumps(anear.build(rows, **options)), [tmp_path / f"{at}.npy" for at in range(4)]
    for path, part in zip(paths, [rows, *np.split(rows, [10, 5000])], strict=True):
        np.save(path, part.astype(np.float64))
    for source in (
        iter(np.split(rows, [0, 7, 5000, 5001])),
        paths[0],
        paths[1:],
        iter(paths[1:]),
        map(anear.read, paths[1:]),
    ):
        assert pickle.dumps(anear.build(source, **options)) == expected
    assert (
        recall(pickle.loads(expected).search(QUERIES[:, :32]), true_scores(rows, QUERIES[:, :32], "cosine"))
        >= 0.93
    )

    assert anear.build(iter([rows[:0]])).info()["dimension"] == 32
    whole = np.random.default_rng(0).integers(256, size=(40_000, 16), dtype=np.uint8)
    mixed = anear.build(
        iter([whole[:35_000], whole[35_000:36_000], whole[36_000:] + 0.5]),
        spec="flat/f32",
        metric="l2",
        working_memory="1MB",
    )
    np.testing.assert_array_equal(
        mixed.get([0, 35_999, 39_999]).vectors, whole[[0, 35_999, 39_999]] + [[0], [0], [0.5]]
    )
    for batch, cause in (
        (rows[:5, :9], "batch 1: its dimension is 9"),
        (["text"], "batch 1 is not dense"),
        ((rows, range(9000)), "batch 1 is not dense"),
    ):
        with pytest.raises(anear.ArgumentError, match=cause):
            anear.build(iter([rows, batch]), **options)


@pytest.mark.parametrize(("spec", "metric"), [(GRAPH, "l2"), ("fused/i8", "ip")])
def test_a_graph_that_is_linked_in_parts(spec, metric):
    rows = np.concatenate([embeddings(10_000), np.repeat(ROWS[:20], 30, 0)])
    index = anear.build(rows, spec=spec, metric=metric, working_memory="1MB")
    assert index.info()["health"]["reachable"] == 1
    assert index.info()["health"]["duplicates"] >= 0.05
    assert recall(index.search(QUERIES, **WALK), true_scores(rows, QUERIES, metric)) >= 0.96


LIMITED = """
import resource, signal
from concurrent.futures import ThreadPoolExecutor
import numpy as np, psutil, anear

def batch(seed):
    return np.pad(np.random.default_rng(seed).random((1000, 4), np.float32), [(0, 0), (0, 252)])

def build():
    return anear.build(map(batch, range(60)), spec="ivf(8)/prefix(4)/f16 > disk/f32", threads=1, working_memory="8MB")

process = psutil.Process()
resource.setrlimit(resource.RLIMIT_DATA, (process.memory_info().data + 40_000_000, -1))  # the rows take 61 MB
index, queries = build(), batch(99)[:20]
expected = index.search(queries).ids

# With no descriptor to spare, a new thread gets no io_uring.
files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (3, files[1]))
print(len(index), np.array_equal(ThreadPoolExecutor().submit(index.search, queries).result().ids, expected))
resource.setrlimit(resource.RLIMIT_NOFILE, files)

del index
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000_000, -1))
try:
    build()
except anear.FileError as error:
    print(error, process.open_files(), sep="\\n")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limits on a process")
def test_limits_on_memory_descriptors_and_disk(tmp_path):
    command, environment = [sys.executable, "-c", LIMITED], os.environ | {"TMPDIR": str(tmp_path)}
    bounded, full, files = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert bounded == "60000 True"
    assert f"a temporary file in {tmp_path}" in full
    assert files == "[]"
    assert not list(tmp_path.iterdir())
