"""`evaluate`, `anear eval`, `anear tune` and `anear truth`, against figures worked out here."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import anear
from oracle import embeddings, recall, true_scores

ROWS, QUERIES = embeddings(4000), embeddings(100, seed=1)
SCORES = true_scores(ROWS, QUERIES, "cosine")
TRUTH = np.argsort(-SCORES)[:, :20]
LINE = anear.build([[0], [1], [2], [3]], metric="l2", ids=["a", "b", "c", "d"])


def command(*arguments, fails=False):
    run = subprocess.run(
        [sys.executable, "-m", "anear", *map(str, arguments)], capture_output=True, text=True, check=False
    )
    assert run.returncode == int(fails), run.stderr
    return run.stderr if fails else [json.loads(line) for line in run.stdout.splitlines()]


@pytest.mark.parametrize("truth", [None, TRUTH])
def test_measurements(truth):
    index = anear.build(ROWS, spec="ivf(40)/rabitq(1) > rabitq(4) > f32")
    report = index.evaluate(QUERIES, efforts=[0.3, 1], truth=truth)
    for each in report.measurements:
        assert each["recall"] == pytest.approx(recall(index.search(QUERIES, effort=each["effort"]), SCORES))
        first, second, last = each["stage_recalls"]
        assert first >= second >= last == each["recall"]
        assert 0 < each["p50_ms"] <= each["p99_ms"]
    assert report.recall == report.measurements[1]["recall"] > report.measurements[0]["recall"]


def test_distances_are_counted():
    index = anear.build(ROWS, spec="flat/f32")
    assert index.evaluate(QUERIES, efforts=[1]).measurements[0]["distances"] == 4000
    [all_lists] = (
        index.rebuild("ivf(7,route=flat/f32)/f32").evaluate(QUERIES, efforts=[1], nprobe=7).measurements
    )
    assert all_lists["distances"] == 4000 + 7


def test_ties_count_and_the_codes_own_truth_is_flagged():
    assert (
        anear.build(np.tile(ROWS[:50], (40, 1)), spec="ivf/f32").evaluate(ROWS[:50], efforts=[1]).recall == 1
    )
    with pytest.warns(UserWarning, match="against the stored codes"):
        report = anear.build(ROWS, spec="flat/i4").evaluate(QUERIES, efforts=[1])
    assert "against the stored codes" in repr(report) and report.truth_recall < 0.95 < report.recall


def test_several_indexes_share_a_plot():
    index, name = anear.build(ROWS, spec="flat/f32"), "<b> & \x07co"
    report = index.evaluate(QUERIES, efforts=[1], beside={name: index.rebuild("flat/rabitq(1)")})
    assert [each["index"] for each in report.measurements] == ["flat/f32", name]
    assert report.measurements[1]["recall"] < 0.8 and "\x07" not in repr(report)
    texts = [text.strip() for text in ElementTree.fromstring(report._repr_svg_()).itertext()]
    assert {"flat/f32", "<b> & \ufffdco", "recall@10"} <= set(texts)


def test_relevance(tmp_path):
    """The hits are a, b, c and d, c, b. The third query has no relevant row, so it does not count."""
    queries, qrels = [[0], [3], [1]], [{"b": 2, "d": 1}, {"d": 1}, {"a": 0}]
    (tmp_path / "trec").write_text("0 0 b 2\n0 0 d 1\n1 0 d 1\n2 0 a 0\n")
    (tmp_path / "beir").write_bytes(
        b"\xef\xbb\xbfquery-id\tcorpus-id\tscore\r\n0\tb\t2\r\n0\td\t1\r\n1\td\t1\r\n\r\n"
    )
    for given in (qrels, tmp_path / "trec", tmp_path / "beir"):
        [each] = LINE.evaluate(queries, 3, efforts=[1], qrels=given).measurements
        assert each["mrr"] == (1 / 2 + 1) / 2
        assert each["ndcg"] == pytest.approx((2 / np.log2(3) / (2 + 1 / np.log2(3)) + 1) / 2)


def test_a_line_of_qrels_with_another_number_of_cells_is_refused(tmp_path):
    (tmp_path / "qrels").write_text("Query-ID\tcorpus-id\tscore\n0\tb\tabout 2\n")
    with pytest.raises(anear.ArgumentError, match="line 2"):
        LINE.evaluate([[0]], qrels=tmp_path / "qrels")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"efforts": []}, "at least one effort"),
        ({"efforts": [0]}, "above 0"),
        ({"truth": [["a"], ["b"]]}, "2 rows, but there are 1"),
        ({"truth": [["a"]]}, "but k is 2"),
        ({"truth": [["a", "z"]]}, "not in the index"),
        ({"qrels": [{"a": 0}]}, "no relevant row"),
        ({"beside": anear.build([[0]] * 4)}, "beside one of 4 rows under cosine"),
        ({"beside": "fussed/i8"}, "not a structure"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(anear.ArgumentError, match=cause):
        LINE.evaluate([[0]], 2, **options)


@pytest.mark.parametrize("kind", ["ivecs", "npy", "jsonl"])
def test_commands(kind, tmp_path):
    rows, queries, index, truth, plot = (
        tmp_path / name for name in ("rows.npy", "queries.npy", "i.anear", f"truth.{kind}", "plot.svg")
    )
    np.save(rows, ROWS)
    np.save(queries, QUERIES)
    command("truth", rows, queries, "-k", 20, "-o", truth)
    read = {
        "ivecs": lambda: np.fromfile(truth, np.int32).reshape(-1, 21)[:, 1:],
        "npy": lambda: np.load(truth),
        "jsonl": lambda: [json.loads(line)["ids"] for line in truth.read_text().splitlines()],
    }
    np.testing.assert_array_equal(read[kind](), TRUTH)
    assert "one of the inputs" in command("truth", rows, queries, "-o", rows, fails=True)

    command("build", rows, "-o", index, "--memory", "1MB")
    assert index.stat().st_size <= 10**6
    command("tune", index, queries)
    assert anear.load(index).info()["calibration_queries"] == 100
    options = ["--truth", truth, "--effort", 1, "--spec", "flat/i4", "--plot", plot]
    own, other = command("eval", index, queries, *options)
    assert own["recall"] == pytest.approx(recall(anear.load(index).search(QUERIES), SCORES))
    assert other["index"] == "flat/i4" and "flat/i4" in plot.read_text()
