"""Users' rows and queries in the few forms that the native code reads."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from anear import _dense, _multi, _sparse
from anear._errors import ArgumentError
from anear._native import Stage


def convert(name: str, value: Any, allow_single: bool, allow_pair: bool, is_multi: bool) -> Any:
    """An array of floats or bytes, compressed rows, tokens with offsets, a dict, or a list of dicts or strings."""
    if isinstance(value, _multi.MultiVectors):
        return _multi.parts(value)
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
    if isinstance(value, list | tuple) and value and isinstance(value[0], Stage):
        raise ArgumentError(f"{name} is a list of stages; for a batch, give each Near all its queries")
    if not isinstance(value, list | tuple):
        value = _dense.unwrapped(name, _without_table(name, value))
    is_column = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype == object
    if (is_column or isinstance(value, list | tuple)) and _multi.are_rows(value, is_multi):
        return _multi.parts(_multi.of_rows(name, value))
    array = _dense.as_array(name, value)
    if array.ndim == 3:
        return _multi.parts(_multi.of_padded(array))
    if array.ndim == 1 and array.size and isinstance(array[0], str | Mapping):
        return _objects(array.tolist())
    as_bytes = None if is_multi else _dense.as_bytes(array, allow_single)
    return _dense.floats(name, array, allow_single) if as_bytes is None else as_bytes


def _without_table(name: str, value: Any) -> Any:
    """A table's only column if that holds no single numbers, and else the table, each of whose columns is a dimension."""
    columns = list(getattr(value, "column_names", getattr(value, "columns", ())))
    if len(columns) == 1:
        first = _dense.unwrapped(name, value[columns[0]][:1])
        if first.ndim > 1 or first.dtype == object:
            return value[columns[0]]
    if "id" in map(str.lower, map(str, columns)):
        raise ArgumentError(
            f"{name} has a column of ids; give that as ids, and only the vectors' columns here"
        )
    # Those of pandas and Polars, or else Arrow's.
    types = getattr(value, "dtypes", getattr(getattr(value, "schema", None), "types", ())) if columns else ()
    kinds = [str(kind).lower() for kind in types]
    whole = [
        column
        for column, kind in zip(columns, kinds, strict=False)
        if "int" in kind and not str(column)[-1:].isdigit()
    ]
    if whole and any("float" in kind or "double" in kind for kind in kinds):
        raise ArgumentError(
            f"{name} has whole numbers in the column {whole[0]!r}, beside floats; "
            "give only the vectors' columns, or make them all floats"
        )
    return value


def _objects(rows: Any) -> list[Any]:
    return [dict(row) if isinstance(row, Mapping) and not isinstance(row, dict) else row for row in rows]
