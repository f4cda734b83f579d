import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import anear
from oracle import true_scores

COMMAND = Path(sys.executable).with_name("anear")


def run(folder, line):
    return subprocess.run([COMMAND, *line.split()], cwd=folder, capture_output=True, text=True, check=False)


def lines(folder, line):
    done = run(folder, line)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def write_vecs(path, array):
    prefix = np.int32(array.shape[1]).tobytes()
    path.write_bytes(b"".join(prefix + row.tobytes() for row in array))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, rows, queries):
    folder = tmp_path_factory.mktemp("command")
    np.save(folder / "rows.npy", rows)
    np.save(folder / "queries.npy", queries)
    assert lines(folder, "build rows.npy -o index") == []
    return folder


def test_it_builds_the_same_file_as_python(folder, index):
    index.save(folder / "python")
    assert (folder / "index").read_bytes() == (folder / "python").read_bytes()


def test_rebuild(folder, index):
    assert lines(folder, "rebuild index -o rebuilt --spec ivf/residual/pq>f16") == []
    index.rebuild("ivf/residual/pq > f16").save(folder / "python")
    assert (folder / "rebuilt").read_bytes() == (folder / "python").read_bytes()


def test_search_formats(folder, index, queries):
    hits = index.search(queries, 3, effort=2)
    found = [json.loads(line) for line in lines(folder, "search index queries.npy -k 3 --effort 2")]
    assert [each["query"] for each in found] == list(range(len(queries)))
    assert [each["ids"] for each in found] == hits.ids.tolist()
    np.testing.assert_array_equal(np.float32([each["scores"] for each in found]), hits.scores)
    trec = lines(folder, "search index queries.npy -k 3 --effort 2 --format trec")
    assert trec[4].split()[:4] == ["1", "Q0", str(hits.ids[1, 1]), "2"]
    table = lines(folder, "search index queries.npy -k 3 --effort 2 --format table --mmap")
    assert table[5].split()[:3] == ["1", "2", str(hits.ids[1, 1])]


def test_info(folder, index):
    assert json.loads(lines(folder, "info index")[0]) == index.info()
    assert "20,000 × 48" in lines(folder, "info index --format table")[0]


def test_eval_agrees_with_brute_force(folder, index, rows, queries):
    truth = np.argsort(-true_scores(rows, queries, "cosine"))[:, :20]
    write_vecs(folder / "truth.ivecs", truth.astype(np.int32))
    wanted = np.mean(
        [np.isin(*pair).mean() for pair in zip(truth[:, :10], index.search(queries).ids, strict=True)]
    )
    for option in ("", "--truth truth.ivecs"):
        low, default = map(json.loads, lines(folder, f"eval index queries.npy --effort 0.5,1 {option}"))
        assert low["recall"] < default["recall"] == pytest.approx(wanted, abs=0.002)


SMALL = np.random.default_rng(0).integers(0, 100, (40, 5))
WRITERS = {
    **{
        f"{kind}.npy": lambda path, kind=kind: np.save(path, SMALL.astype(kind))
        for kind in ("<f2", ">f4", "<f8", "i1", ">u2", "<i8")
    },
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(SMALL)),
    "rows.FVECS": lambda path: write_vecs(path, SMALL.astype(np.float32)),
    "rows.ivecs": lambda path: write_vecs(path, SMALL.astype(np.int32)),
    "rows.bvecs": lambda path: write_vecs(path, SMALL.astype(np.uint8)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_files_give_the_same_index_as_arrays(tmp_path, name):
    WRITERS[name](tmp_path / name)
    lines(tmp_path, f"build {name} -o index --metric l2")
    anear.build(SMALL, metric="l2").save(tmp_path / "python")
    assert (tmp_path / "index").read_bytes() == (tmp_path / "python").read_bytes()


def cut(path, array):
    np.save(path, array)
    path.write_bytes(path.read_bytes()[:-3])


def promising(path):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (10**12, 999)}
        )


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("rows.npy", lambda path: cut(path, SMALL), "cut short"),
        ("rows.npy", promising, "cut short"),
        ("rows.npy", lambda path: np.save(path, SMALL.astype(object)), "pickled"),
        ("rows.npy", lambda path: np.save(path, SMALL + 1j), "real numbers"),
        ("rows.npy", lambda path: np.save(path, SMALL[None, None]), "shape [1, 1, 40, 5]"),
        (
            "rows.npy",
            lambda path: np.save(path, np.where(np.arange(40)[:, None] == 9, np.nan, SMALL)),
            "row 9 has NaN",
        ),
        ("rows.npy", lambda path: path.write_text("1,2,3"), "not a .npy file"),
        (
            "rows.fvecs",
            lambda path: path.write_bytes(np.int32([2, 0, 0, 3, 0, 0, 0]).tobytes()),
            "row 1 has dimension 3",
        ),
        (
            "rows.fvecs",
            lambda path: path.write_bytes(np.int32([2, 0, 0, 2, 0]).tobytes()),
            "row 1 is cut short",
        ),
        ("rows.fvecs", lambda path: path.write_bytes(np.int32([-5, 0]).tobytes()), "row 0 has dimension -5"),
        ("rows.doc", Path.touch, "expected one of: .npy"),
        ("rows.npy", lambda path: None, "No such file"),
    ],
)
def test_bad_files_are_named(tmp_path, name, write, message):
    write(tmp_path / name)
    done = run(tmp_path, f"build {name} -o index")
    assert done.returncode == 1
    assert f"error: {name}: " in done.stderr and message in done.stderr
    assert {path.name for path in tmp_path.iterdir()} <= {name}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("build rows.npy -o rows.npy", "exists and is not an index"),
        ("build rows.npy -o missing/index", "missing/index: No such file"),
        ("build rows.npy -o other --spec fused", "an encoder must follow"),
        ("build rows.npy -o other --metric dot", "expected one of: cosine"),
        ("search rows.npy queries.npy", "rows.npy: not an anear index"),
        ("search index queries.npy -k 0", "k must be at least 1"),
        ("search index queries.npy --set nprobe=3", 'unknown search option "nprobe"'),
        ("eval index queries.npy --truth queries.npy", "not an id"),
    ],
)
def test_bad_arguments_are_named(folder, line, message):
    done = run(folder, line)
    assert done.returncode != 0 and message in done.stderr


def test_a_closed_pipe_is_no_error(folder):
    arguments = [COMMAND, "search", "index", "queries.npy", "-k", "500"]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)
