"""Users' rows and queries in the few forms that the native code reads."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anear import _sparse
from anear._errors import ArgumentError
from anear._native import check_shape


def convert(name: str, value: Any, allow_single: bool, allow_pair: bool) -> Any:
    """An array of floats, compressed rows, a dict, or a list of dicts or strings."""
    if _sparse.is_matrix(value):
        return _sparse.matrix(name, value, allow_single)
    if isinstance(value, Mapping) and allow_single:
        return dict(value)
    if isinstance(value, str | Mapping):
        raise ArgumentError(f"{name} must be a list of rows, not one {type(value).__name__}")
    if isinstance(value, list | tuple) and value and isinstance(value[0], str | Mapping):
        return _objects(value)
    if isinstance(value, list | tuple) and value and _sparse.is_matrix(value[0]):
        raise ArgumentError(f"{name} is a list of sparse rows; stack them into one matrix")
    if allow_pair and isinstance(value, list) and value and isinstance(value[0], tuple):
        raise ArgumentError(f"a batch of sparse {name} is a matrix or a list of dicts, not a list of pairs")
    if allow_pair and isinstance(value, tuple) and len(value) == 2:
        return _sparse.pair(name, *value)
    array = _as_array(name, value)
    if array.ndim == 1 and array.size and isinstance(array[0], str | Mapping):
        return _objects(array.tolist())
    return _dense(name, value, array, allow_single)


def _objects(rows: Any) -> list[Any]:
    return [dict(row) if isinstance(row, Mapping) and not isinstance(row, dict) else row for row in rows]


def _dense(name: str, value: Any, array: NDArray[Any], allow_single: bool) -> NDArray[np.float32]:
    """Read `value` by value, as rows or, if allowed, as one vector."""
    if array.shape == (0,):
        array = array.reshape(0, 0)
    if array.ndim != 2 and not (allow_single and array.ndim == 1):
        expected = "one vector or a 2-D array of them" if allow_single else "a 2-D array, one row per vector"
        found = f"shape {array.shape}" if array.ndim else type(value).__name__
        raise ArgumentError(f"{name} must be {expected}, not {found}")
    if not np.can_cast(array.dtype, np.float32, "same_kind"):
        raise ArgumentError(f"{name} must hold real numbers, not {array.dtype}")
    check_shape(*np.atleast_2d(array).shape)
    # What overflows becomes infinity, which is then refused with its row and column.
    with np.errstate(over="ignore", under="ignore"):
        floats: NDArray[np.float32] = np.require(array, np.float32, ["C", "A", "E"])
    if array.dtype.itemsize > 4 and array.dtype.kind == "f":
        zeros = np.flatnonzero(~np.atleast_2d(floats).any(axis=1))
        if len(lost := zeros[np.atleast_2d(array)[zeros].any(axis=1)]):
            raise ArgumentError(f"row {lost[0]} of {name} is too small for 32-bit floats; scale it up")
    return floats


def _as_array(name: str, value: Any) -> NDArray[Any]:
    if np.ma.is_masked(value):
        raise ArgumentError(f"{name} has masked values; fill them or drop their rows")
    try:
        if hasattr(value, "detach"):  # a torch tensor, which NumPy cannot read with gradients or as bfloat16
            value = value.detach().cpu().float()
        array = np.asarray(value)
        # A column of lists, from Arrow or pandas, arrives as an array of objects.
        is_nested = (
            array.dtype == object
            and array.ndim
            and not (array.size and isinstance(array.flat[0], str | Mapping))
        )
        return np.array(array.tolist()) if is_nested else array
    except (TypeError, ValueError) as cause:
        raise ArgumentError(f"{name} cannot be read as an array: {_uneven_row(value) or cause}") from cause


def _uneven_row(rows: Any) -> str | None:
    try:
        lengths = [len(row) for row in rows]
    except TypeError:
        return None
    uneven = (row for row, length in enumerate(lengths) if length != lengths[0])
    return next((f"row {row} has {lengths[row]} values, but row 0 has {lengths[0]}" for row in uneven), None)
