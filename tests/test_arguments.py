import numpy as np
import pytest

import anear
from oracle import assert_same

ROWS = np.random.default_rng(0).integers(0, 100, (50, 6)).astype(np.float32)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def as_column_of_lists(array):
    column = np.empty(len(array), object)
    column[:] = list(array)
    return column


FORMS = {
    "float64": lambda array: array.astype(np.float64),
    "float16": lambda array: array.astype(np.float16),
    "int64": lambda array: array.astype(np.int64),
    "uint8": lambda array: array.astype(np.uint8),
    "byte-swapped": lambda array: array.astype(">f4"),
    "Fortran order": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed strides": lambda array: array[::-1].copy()[::-1],
    "unaligned": lambda array: np.frombuffer(b"x" + array.tobytes(), np.float32, offset=1).reshape(
        array.shape
    ),
    "read-only": read_only,
    "lists": np.ndarray.tolist,
    "objects": as_column_of_lists,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_arrays_are_read_by_value(form):
    plain, index = anear.build(ROWS), anear.build(form(ROWS))
    assert_same(index.search(form(ROWS)), plain.search(ROWS))
    assert_same(index.search(form(ROWS[3])), plain.search(ROWS[3]))


def test_the_index_keeps_no_reference_to_its_input():
    rows = ROWS.copy()
    index = anear.build(rows, spec="flat/f32")
    rows[:] = 0
    assert index.search(ROWS[7]).ids[0] == 7


def with_value(value, dtype=np.float32):
    rows = ROWS.astype(dtype)
    rows[17, 2] = rows[40, 0] = value
    return rows


@pytest.mark.parametrize(
    ("vectors", "options", "message"),
    [
        (with_value(np.nan), {}, "row 17 has NaN in column 2"),
        (with_value(-np.inf), {}, "row 17 has infinity"),
        (with_value(1e300, np.float64), {}, "row 17 has infinity, or a value beyond"),
        (with_value(1e20), {"metric": "l2"}, "row 17 has 1e20 in column 2; under l2 the limit"),
        (ROWS * 1e-25, {"metric": "ip"}, "every score would be 0"),
        (ROWS.astype(float) * 1e-60, {}, "row 0 of vectors is too small"),
        (ROWS[0], {}, r"2-D array, one row per vector, not shape \(6,\)"),
        (None, {}, "not NoneType"),
        ([[1, 2], [3]], {}, "row 1 has 1 values, but row 0 has 2"),
        ([["a", "b"]], {}, "real numbers"),
        ([[1, None]], {}, "real numbers"),
        (ROWS + 1j, {}, "real numbers"),
        (np.ma.masked_less(ROWS, 5), {}, "masked"),
        (np.empty((3, 0), np.float32), {}, "at least one dimension"),
        (np.broadcast_to(1.0, (10**6, 65_537)), {}, "limit of 65536"),
        (np.broadcast_to(1.0, (5 * 10**9, 64)), {}, "limit of 4000000000"),
        (ROWS, {"metric": "dot"}, "expected one of: cosine, ip, l2"),
        (ROWS, {"metric": 2}, "metric must be a string"),
        (ROWS, {"spec": "fused/i9"}, "at character 7: i9 is not an encoder"),
        (ROWS, {"threads": 0}, "threads must be at least 1"),
        (ROWS, {"seed": -1}, "seed must be"),
        (ROWS, {"progress": "yes"}, "progress must be"),
        (ROWS, {"M": 16}, "unknown build option 'M'; expected one of: metric"),
        (ROWS, {"sample_queries": ROWS[:, :3]}, "a sample query has dimension 3, but the index has 6"),
        (ROWS, {"sample_queries": with_value(np.nan)}, "sample query 17 has NaN"),
    ],
)
def test_build_refuses(vectors, options, message):
    with pytest.raises(anear.ArgumentError, match=message):
        anear.build(vectors, **options)


@pytest.mark.parametrize(
    ("queries", "options", "message"),
    [
        (with_value(np.nan), {}, "query 17 has NaN in column 2"),
        (with_value(np.inf)[17], {}, "the query has infinity"),
        (ROWS[0, :5], {}, "dimension 5, but the index has 6"),
        (ROWS[:, :5], {}, "dimension 5, but the index has 6"),
        (ROWS[None], {}, "a query is multi-vector, but the index is dense"),
        ("a question", {}, "a query is text, but the index is dense"),
        (ROWS, {"k": 0}, "k must be at least 1"),
        (ROWS, {"k": -1}, "k must be a positive integer, not -1"),
        (ROWS, {"k": 2.5}, "k must be a positive integer"),
        (ROWS, {"k": None}, "k must be a positive integer"),
        (ROWS, {"effort": 0}, "effort must be above 0"),
        (ROWS, {"effort": np.nan}, "effort must be above 0"),
        (ROWS, {"recall": 95}, "at most 1, not 95"),
        (ROWS, {"recall": 0.9, "effort": 2}, "at most one of"),
        (ROWS, {"exact": "no"}, "exact must be True or False"),
        (ROWS, {"exact": True, "slack": 1}, "takes no slack"),
        (
            ROWS,
            {"nprobe": 3},
            'unknown search option "nprobe"; .* are: candidates, ef, patience, prune, slack',
        ),
        (ROWS, {"slack": "much"}, "slack must be a finite number"),
        (ROWS, {"candidates": 3}, "candidates must be a whole number from k up"),
    ],
)
def test_search_refuses(queries, options, message):
    with pytest.raises(anear.ArgumentError, match=message):
        anear.build(ROWS, spec="fused/i8 > f32").search(queries, **options)


def test_errors_have_the_usual_bases():
    assert issubclass(anear.ArgumentError, anear.Error) and issubclass(anear.ArgumentError, ValueError)
    assert issubclass(anear.FormatError, anear.Error)


def test_a_huge_k_costs_nothing_until_it_is_padded():
    hits = anear.build(ROWS).search(ROWS, k=2**62)
    assert len(hits[0].ids) == 50
    with pytest.raises(MemoryError):
        _ = hits.ids
