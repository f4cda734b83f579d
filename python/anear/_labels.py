"""Users' ids, metadata and filters in the few forms that the native code reads."""

import datetime
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from anear._errors import ArgumentError


def plain(value: Any) -> Any:
    """A value of NumPy, pandas or another library as Python's own. Times with a zone are brought to UTC."""
    if type(value).__name__ in ("NAType", "NaTType") or value is np.ma.masked:
        return None
    if isinstance(value, datetime.datetime):
        if value.utcoffset() is None:
            return datetime.datetime.combine(value.date(), value.time(), None)
        moment = value.astimezone(datetime.UTC)
        return datetime.datetime.combine(moment.date(), moment.time(), datetime.UTC)
    if isinstance(value, np.generic):
        return _values(np.asarray(value))
    if isinstance(value, Mapping):
        return dict(value)
    return listed(value) if _is_sequence(value) else value


def listed(values: Any) -> list[Any]:
    """Several values, or one, as a list."""
    if not _is_sequence(values):
        return [values]
    if isinstance(values, np.ndarray):
        return list(_values(np.atleast_1d(values)))
    for method in ("to_pylist", "to_list", "tolist"):  # Arrow, Polars and pandas, torch
        if hasattr(values, method):
            return list(getattr(values, method)())
    return list(values)


def ordered(ids: Any) -> Any:
    if isinstance(ids, set | frozenset):
        raise ArgumentError("ids must be in the order of the rows, which a set does not keep")
    return ids


def allowed(value: Any) -> Any:
    """A boolean mask as an array of bytes, and ids as a list."""
    is_mask = isinstance(value, np.ndarray) and value.dtype == bool
    items = value if is_mask else listed(value)
    if not is_mask and any(isinstance(item, bool | np.bool_) for item in items):
        # A comparison with a missing value gives a missing flag, and does not hold.
        flags = [False if plain(item) is None else item for item in items]
        is_mask, items = (True, flags) if np.asarray(flags).dtype == bool else (False, items)
    if is_mask:
        mask = np.ascontiguousarray(items)
        if mask.ndim != 1:
            raise ArgumentError(f"a mask for allow must have one dimension, not shape {mask.shape}")
        return mask.view(np.uint8)
    return items


def meta(value: Any, rows: int, is_single: bool) -> dict[Any, list[Any]] | list[dict[Any, Any]]:
    """Columns as a dict of lists, or rows as a list of dicts."""
    if isinstance(value, Mapping):
        if is_single:
            return [dict(value)]
        return {
            name: listed(cells) if _is_sequence(cells) else [cells] * rows for name, cells in value.items()
        }
    if hasattr(type(value), "collect"):
        raise ArgumentError("meta is a lazy table; collect it first")
    # Arrow, then pandas and Polars, then NumPy's records.
    for names in (
        getattr(value, "column_names", None),
        getattr(value, "columns", None),
        _record_names(value),
    ):
        if names is not None:
            if len(set(names)) < len(names):
                raise ArgumentError(f"meta has two columns of one name, among {list(names)}")
            return {name: listed(value[name]) for name in names}
    if not _is_sequence(value):
        raise ArgumentError(f"meta must be a dict of columns, a list of dicts or a table, not {value!r}")
    records = listed(value)
    for row, record in enumerate(records):
        if not isinstance(record, Mapping | None):
            raise ArgumentError(f"row {row} of meta must be a dict, not {record!r}")
    if rows and not records:
        raise ArgumentError(f"meta has 0 rows, but there are {rows} vectors")
    return [record if isinstance(record, dict) else dict(record or {}) for record in records]


def _record_names(value: Any) -> tuple[str, ...] | None:
    return value.dtype.names if isinstance(value, np.ndarray) else None


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _values(array: np.ndarray[Any, Any]) -> Any:
    """`tolist`, except that NumPy would give durations and the finest times as integers."""
    if array.dtype.kind == "M" and np.datetime_data(array.dtype)[0] in ("ns", "ps", "fs", "as"):
        array = array.astype("datetime64[us]")
    return (array.astype("timedelta64[us]") if array.dtype.kind == "m" else array).tolist()
