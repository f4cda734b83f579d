"""The settings that a search may override, each against what it means."""

import numpy as np
import pytest

import anear
from oracle import assert_same, recall, true_scores


@pytest.fixture(scope="module")
def scores(rows, queries):
    return true_scores(rows, queries, "l2")


@pytest.mark.parametrize(
    ("spec", "name", "values"),
    [
        ("hnsw(4)/f32", "ef", [10, 30, 3000]),
        ("hnsw(8)/f32", "slack", [-0.1, 0.05, 3]),
        ("fused/f32", "ef", [10, 20, 1000]),
        ("ivf/f32", "nprobe", [1, 5, 10**6]),
        ("flat/rabitq > f32", "candidates", [10, 30, 5000]),
    ],
)
def test_more_finds_more(spec, name, values, rows, queries, scores):
    index = anear.build(rows, metric="l2", spec=spec)
    least, more, most = (recall(index.search(queries, **{name: value}), scores) for value in values)
    assert least < more <= most and most >= 0.999


def test_too_few_probes_still_give_k_hits(rows, queries):
    index = anear.build(rows, metric="l2", spec="ivf(20)/f32")
    assert len(set(index.search(queries[0], k=5000, nprobe=1).ids)) == 5000


def test_a_wider_query_is_more_precise(rows, queries, scores):
    for structure in ("flat", "hnsw"):
        index = anear.build(rows, metric="l2", spec=f"{structure}/rabitq")
        recalls = [recall(index.search(queries, query_bits=bits), scores) for bits in (1, 2, 4, 8)]
        assert recalls[0] < recalls[1] < recalls[2] < recalls[3] + 0.01


def test_the_bound_loses_only_what_it_allows(rows, queries):
    index = anear.build(rows, metric="l2", spec="flat/rabitq(6)")
    exact = index.search(queries, exact=True)
    assert_same(index.search(queries, bound=100), exact)
    agreement = [
        (index.search(queries, **given).scores >= exact.scores[:, -1:]).mean() for given in ({"bound": 0}, {})
    ]
    assert agreement[0] < 0.97 and agreement[1] >= 0.995


@pytest.fixture(scope="module")
def stages(rows):
    first = anear.build(rows, metric="l2", spec="flat/i4")
    return first, anear.build(rows, metric="l2", spec="flat/i4 > f32")


def test_prune_drops_candidates_far_behind_the_kth(stages, queries, scores):
    first, both = stages
    for query, true in zip(queries[:50], scores, strict=False):
        rough = first.search(query, k=200)
        kept = rough.ids[rough.scores >= rough.scores[9] - 0.1 * abs(rough.scores[9])]
        assert set(both.search(query, candidates=200, prune=0.1).ids) == set(
            kept[np.argsort(-true[kept])[:10]]
        )


def test_patience_stops_after_a_run_of_misses(stages, queries, scores):
    first, both = stages
    for query, true in zip(queries[:50], scores, strict=False):
        best, misses = [], 0
        for row in first.search(query, k=200).ids:
            best = sorted([*best, row], key=lambda row, true=true: -true[row])[:10]
            misses = 0 if row in best else misses + 1
            if misses == 3:
                break
        assert both.search(query, candidates=200, patience=3).ids.tolist() == best


@pytest.mark.parametrize(
    ("spec", "settings", "message"),
    [
        ("hnsw/f16", {"nprobe": 3}, "are: ef, slack$"),
        ("ivf/rabitq(2) > i8", {"ef": 3}, "are: bound, candidates, nprobe, patience, prune, query_bits$"),
        ("hnsw/f16", {"ef": 0}, "ef must be a whole number from 1 up"),
        ("ivf/f16", {"nprobe": 1.5}, "nprobe must be a whole number"),
        ("flat/rabitq", {"query_bits": 3}, "query_bits must be one of 1, 2, 4, 8"),
        ("flat/i8 > f32", {"prune": -1}, "prune must be a finite number from 0 up"),
    ],
)
def test_bad_settings_are_refused(spec, settings, message, rows):
    with pytest.raises(anear.ArgumentError, match=message):
        anear.build(rows[:50], spec=spec).search(rows[0], **settings)


@pytest.mark.parametrize("spec", ["hnsw/rabitq(2) > i8", "fused/i8 > f16", "ivf/residual/pq > f16"])
def test_huge_settings_cost_no_more_than_all_rows(spec, rows):
    index = anear.build(rows[:500], spec=spec)
    names = ["nprobe"] if spec.startswith("ivf") else ["ef", "slack"]
    for name in [*names, "candidates", "patience", "prune"]:
        assert index.search(rows[7], **{name: 1e30}).ids[0] == 7
