"""Users' arrays as 32-bit floats, or as bytes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anear._errors import ArgumentError
from anear._native import check_shape


def scores(value: Any) -> NDArray[np.float64]:
    """What a function that reranks has returned: a number for each id, perhaps as a column."""
    name = "what the function that reranks gives"
    array = as_array(name, value)
    if not (array.ndim == 1 or array.shape[1:] == (1,)) or array.dtype.kind not in "biuf":
        raise ArgumentError(f"{name} must be a number for each id, not {array.dtype} of shape {array.shape}")
    return np.ascontiguousarray(array.ravel(), np.float64)


def floats(name: str, array: NDArray[Any], allow_single: bool) -> NDArray[np.float32]:
    """Read `array` by value, as rows or, if allowed, as one vector."""
    if array.shape == (0,):
        array = array.reshape(0, 0)
    if array.ndim != 2 and not (allow_single and array.ndim == 1):
        expected = "one vector or a 2-D array of them" if allow_single else "a 2-D array, one row per vector"
        found = f"shape {array.shape}" if array.ndim else type(array.item()).__name__
        raise ArgumentError(f"{name} must be {expected}, not {found}")
    if not np.can_cast(array.dtype, np.float32, "same_kind"):
        raise ArgumentError(f"{name} must hold real numbers, not {array.dtype}")
    check_shape(*np.atleast_2d(array).shape)
    # What overflows becomes infinity, which is then refused with its row and column.
    with np.errstate(over="ignore", under="ignore"):
        rows: NDArray[np.float32] = np.require(array, np.float32, ["C", "A", "E"])
    if array.dtype.itemsize > 4 and array.dtype.kind == "f":
        zeros = np.flatnonzero(~np.atleast_2d(rows).any(axis=1))
        if len(lost := zeros[np.atleast_2d(array)[zeros].any(axis=1)]):
            raise ArgumentError(f"row {lost[0]} of {name} is too small for 32-bit floats; scale it up")
    return rows


def as_bytes(array: NDArray[Any], allow_single: bool) -> NDArray[Any] | None:
    """Rows of integers as `uint8` or `int8`, if they fit one of those."""
    if array.dtype.kind not in "biu" or array.ndim not in (2, 2 - allow_single) or not array.shape[-1]:
        return None
    check_shape(*np.atleast_2d(array).shape)
    if array.dtype in (np.uint8, np.int8):
        return np.ascontiguousarray(array)
    least, most = array.min(initial=0), array.max(initial=0)
    fitting = (
        kind for kind in (np.uint8, np.int8) if np.iinfo(kind).min <= least and most <= np.iinfo(kind).max
    )
    return next((np.ascontiguousarray(array, kind) for kind in fitting), None)


def as_array(name: str, value: Any) -> NDArray[Any]:
    array = unwrapped(name, value)
    # A column of lists, from Arrow or pandas, arrives as an array of objects.
    is_nested = (
        array.dtype == object and array.ndim and not (array.size and isinstance(array.flat[0], str | Mapping))
    )
    return unwrapped(name, array.tolist()) if is_nested else array


def unwrapped(name: str, value: Any) -> NDArray[Any]:
    """Another library's array or column as NumPy's."""
    if np.ma.is_masked(value):
        raise ArgumentError(f"{name} has masked values; fill them or drop their rows")
    try:
        if hasattr(value, "detach"):  # a torch tensor, which NumPy cannot read with gradients or as bfloat16
            value = value.detach().cpu().float()
        if hasattr(getattr(value, "type", None), "permutation"):  # Arrow's tensors, which NumPy would flatten
            value = (value.combine_chunks() if hasattr(value, "chunks") else value).to_numpy_ndarray()
        return np.asarray(value)
    except (TypeError, ValueError) as cause:
        raise ArgumentError(f"{name} cannot be read as an array: {_uneven_row(value) or cause}") from cause


def _uneven_row(rows: Any) -> str | None:
    try:
        lengths = [len(row) for row in rows]
    except TypeError:
        return None
    uneven = (row for row, length in enumerate(lengths) if length != lengths[0])
    return next((f"row {row} has {lengths[row]} values, but row 0 has {lengths[0]}" for row in uneven), None)
