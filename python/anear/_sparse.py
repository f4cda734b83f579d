"""Users' sparse matrices as compressed rows."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from anear._errors import ArgumentError

Csr: TypeAlias = tuple[NDArray[np.uintp], NDArray[np.uint32], NDArray[np.float32]]


def is_matrix(value: Any) -> bool:
    return hasattr(value, "tocsr") or "sparse" in str(getattr(value, "layout", ""))


def matrix(name: str, value: Any, allow_single: bool) -> tuple[Csr, bool]:
    """Read a SciPy matrix or a torch tensor, and tell whether it is one vector."""
    if value.ndim != 2 and not (allow_single and value.ndim == 1):
        raise ArgumentError(
            f"{name} must be a 2-D matrix, one row per vector, not shape {tuple(value.shape)}"
        )
    if hasattr(value, "tocsr"):
        rows = value.tocsr()
        used = rows.indptr[-1]
        return _csr(name, rows.indptr, rows.indices[:used], rows.data[:used]), value.ndim == 1
    entries = value.detach().cpu().to_sparse_coo().coalesce()
    if entries.dense_dim():
        raise ArgumentError(f"{name} must be sparse in every dimension")
    places, values = entries.indices().numpy(), entries.values()
    offsets = [0, len(values)] if value.ndim == 1 else np.searchsorted(places[0], np.arange(len(value) + 1))
    return _csr(
        name, offsets, places[-1], (values if values.is_complex() else values.double()).numpy()
    ), value.ndim == 1


def pair(name: str, terms: Any, values: Any) -> tuple[Csr, bool] | dict[str, Any]:
    """Read one query that is given as its terms and their values."""
    terms, values = np.asarray(terms), np.asarray(values)
    if terms.ndim != 1 or terms.shape != values.shape:
        raise ArgumentError(
            f"{name} must be terms and as many values, not shapes {terms.shape} and {values.shape}"
        )
    if terms.dtype.kind not in "UOT":
        return _csr(name, [0, len(terms)], terms, values), True
    weights: dict[str, Any] = {}
    for term, weight in zip(terms.tolist(), _floats(name, values).tolist(), strict=True):
        weights[term] = weights.get(term, 0) + weight
    return weights


def _csr(name: str, offsets: Any, terms: NDArray[Any], values: NDArray[Any]) -> Csr:
    if len(terms) and (terms.dtype.kind not in "iu" or terms.min() < 0 or terms.max() >= 2**32):
        raise ArgumentError(f"the terms of {name} must be strings, or integers from 0 to 2**32 - 1")
    unsigned = terms.view(np.uint32) if terms.dtype == np.int32 else terms
    return (
        np.require(offsets, np.uintp, ["C", "A", "E"]),
        np.require(unsigned, np.uint32, ["C", "A", "E"]),
        _floats(name, values),
    )


def _floats(name: str, values: NDArray[Any]) -> NDArray[np.float32]:
    if not np.can_cast(values.dtype, np.float32, "same_kind"):
        raise ArgumentError(f"{name} must hold real numbers, not {values.dtype}")
    # What overflows becomes infinity, which is then refused with its row and term.
    with np.errstate(over="ignore", under="ignore"):
        return np.require(values, np.float32, ["C", "A", "E"])
