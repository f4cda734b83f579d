"""`memory=` is a bound that no build and no change may pass."""

import pickle
import re

import numpy as np
import pytest

import anear
from oracle import documents, embeddings, passages, recall, true_scores

ROWS, QUERIES = embeddings(12_000, 128), embeddings(200, 128, seed=1)
SCORES = true_scores(ROWS, QUERIES, "cosine")


def size(index):
    return len(pickle.dumps(index)) - index.info()["disk_bytes"]


def least_that_works(rows, **options):
    with pytest.raises(anear.ArgumentError, match="too small") as refusal:
        anear.build(rows, memory=1000, **options)
    return int(re.search(r"(?:is|needs) (\d+) bytes", str(refusal.value))[1])


@pytest.mark.parametrize(
    ("share", "least_recall"), [(2, 0.94), (1, 0.94), (1 / 2, 0.94), (1 / 4, 0.9), (1 / 16, 0.94)]
)
def test_auto_keeps_within_the_memory(share, least_recall):
    memory = share * ROWS.nbytes
    index = anear.build(ROWS, memory=memory)
    assert (index.info()["disk_bytes"] > 0) == (share < 1 / 4)
    assert memory / 3 < size(index) <= memory == index.info()["memory"]
    assert recall(index.search(QUERIES), SCORES) >= max(least_recall, index.info()["recall"] - 0.04)


@pytest.mark.parametrize(
    "rows",
    [ROWS[:3000], documents(3000), passages(400), {"vector": ROWS[:900], "terms": documents(900)}],
    ids=["dense", "sparse", "multi", "fields"],
)
def test_too_little_memory_is_refused_with_the_least_that_works(rows):
    least, whole = least_that_works(rows), size(anear.build(rows))
    with pytest.raises(anear.ArgumentError, match=str(least)):
        anear.build(rows, memory=least - 1)
    for memory in (least, (least + whole) // 2):
        assert size(anear.build(rows, memory=memory)) <= memory


def test_a_given_spec_is_never_changed_to_fit():
    least = least_that_works(ROWS, spec="flat/f16")
    assert ROWS.nbytes / 2 < least < 0.6 * ROWS.nbytes
    assert anear.build(ROWS, spec="flat/f16", memory=least).info()["spec"] == "flat/f16"


def test_a_given_spec_needs_no_room_for_what_is_optional():
    whole = anear.build(ROWS, spec="fused/i8").info()
    assert "screen" in whole["bytes_per_row"]
    assert size(anear.build(ROWS, spec="fused/i8", memory=whole["bytes"])) < whole["bytes"]


def test_the_bound_holds_through_changes_and_files():
    index = anear.build(ROWS[:2000], memory="2.5MB")
    for part in np.split(ROWS[2000:], 5):
        index = pickle.loads(pickle.dumps(index))
        index.add(part)
        assert size(index) <= 2_500_000
    assert recall(index.search(QUERIES), SCORES) >= 0.93
    assert size(index.rebuild("auto", memory="1 MiB")) <= 2**20


@pytest.mark.parametrize(
    ("rows", "spec"), [(ROWS[:3000, :2], "flat/f32"), (1.0 * (ROWS[:200] > 0), "flat/binary")]
)
def test_a_tiny_collection_needs_no_room_for_calibration(rows, spec):
    with pytest.raises(anear.ArgumentError, match="the spec needs") as refusal:
        anear.build(rows, metric="l2", spec=spec, memory=1)
    least = int(re.search(r"needs (\d+) bytes", str(refusal.value))[1])
    assert anear.build(rows, metric="l2", memory=least).info()["spec"] == spec
    with pytest.raises(anear.ArgumentError, match=f"the least that works is {least} "):
        anear.build(rows, metric="l2", memory=1)


@pytest.mark.parametrize("share", [0.12, 0.3])
def test_a_change_never_costs_the_other_rows_their_precision(share):
    index = anear.build(ROWS[:4000], ids=np.arange(4000)[::-1], memory=share * ROWS[:4000].nbytes + 50_000)
    before = index.get(range(1, 4000)).vectors
    for _ in range(3):
        index.upsert(ROWS[3999], ids=0)
        index.compact()
    np.testing.assert_array_equal(index.get(range(1, 4000)).vectors, before)
    # More rows go to the disk with these, unless even that needs too much.
    if share < 0.2:
        with pytest.raises(anear.ArgumentError, match="too small"):
            index.add(ROWS[4000:], ids=range(4000, 12_000))
    else:
        index.add(ROWS[4000:], ids=range(4000, 12_000))
    assert len(index) == (4000 if share < 0.2 else 12_000)
    assert index.info()["disk_bytes"] > 0
    np.testing.assert_allclose(index.get(range(1, 4000)).vectors, before, atol=0.005)


def test_rows_that_cannot_fit_are_refused_whole():
    index = anear.build(ROWS[:1000], spec="flat/f32", memory="1MB")
    before = pickle.dumps(index)
    with pytest.raises(anear.ArgumentError, match="too small for 3000 rows"):
        index.add(ROWS[1000:3000])
    assert pickle.dumps(index) == before


@pytest.mark.parametrize("memory", ["lots", "", -1, "2 GBs", float("nan"), [1], True])
def test_unfit_sizes(memory):
    with pytest.raises(anear.ArgumentError, match="memory must be a size"):
        anear.build(ROWS[:10], memory=memory)
