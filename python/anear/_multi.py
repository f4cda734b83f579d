"""Rows of tokens."""

from collections.abc import Iterator
from typing import Any, final, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from anear import _dense
from anear._errors import ArgumentError


@final
class MultiVectors:
    """Rows of any number of tokens, which lie back to back in one array.

    `tokens` is `[all tokens, dimension]`, or padded as `[rows, longest, dimension]`. `lengths` says how many
    each row has. `token_ids`, shaped like `tokens` without the last axis, are their ids in the model's
    vocabulary, and guide the clustering.
    """

    def __init__(self, tokens: ArrayLike, lengths: ArrayLike, token_ids: ArrayLike | None = None) -> None:
        array, self.lengths = _dense.as_array("tokens", tokens), _counts("lengths", lengths)
        ids = None if token_ids is None else _dense.as_array("token_ids", token_ids)
        if self.lengths.ndim != 1:
            raise ArgumentError(f"lengths must be 1-D, not shape {self.lengths.shape}")
        if ids is not None and ids.shape != array.shape[:-1]:
            raise ArgumentError(f"token_ids must have shape {array.shape[:-1]}, not {ids.shape}")
        if array.ndim == 3:
            if len(self.lengths) != len(array) or self.lengths.max(initial=0) > array.shape[1]:
                raise ArgumentError(f"lengths must be {len(array)} numbers of at most {array.shape[1]}")
            is_token = np.arange(array.shape[1]) < self.lengths[:, None]
            array, ids = array[is_token], None if ids is None else ids[is_token]
        self.tokens = _dense.floats("tokens", array, allow_single=False)
        self.token_ids = None if ids is None else _counts("token_ids", ids)
        self._offsets = np.concatenate([np.zeros(1, np.uintp), np.cumsum(self.lengths, dtype=np.uintp)])
        if self._offsets[-1] != len(self.tokens):
            raise ArgumentError(
                f"the lengths come to {self._offsets[-1]} tokens, but there are {len(self.tokens)}"
            )

    def __len__(self) -> int:
        return len(self.lengths)

    @overload
    def __getitem__(self, rows: int) -> NDArray[np.float32]: ...
    @overload
    def __getitem__(self, rows: slice) -> list[NDArray[np.float32]]: ...
    def __getitem__(self, rows: int | slice) -> NDArray[np.float32] | list[NDArray[np.float32]]:
        chosen = range(len(self))[rows]
        if isinstance(chosen, range):
            return [self[row] for row in chosen]
        return self.tokens[self._offsets[chosen] : self._offsets[chosen + 1]]

    def __iter__(self) -> Iterator[NDArray[np.float32]]:
        return iter(self[:])

    def __repr__(self) -> str:
        return f"MultiVectors(rows={len(self)}, tokens={len(self.tokens)}, dimension={self.tokens.shape[1]})"


def _counts(name: str, value: ArrayLike) -> NDArray[np.uint32]:
    array = np.asarray(value)
    if array.size and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= 2**32):
        raise ArgumentError(f"{name} must be integers from 0 to 2**32 - 1")
    return np.require(array, np.uint32, ["C", "A", "E"])


def parts(rows: MultiVectors) -> tuple[Any, ...]:
    """What the native code reads."""
    return rows.tokens, rows._offsets, rows.token_ids


def are_rows(rows: Any, are_expected: bool) -> bool:
    """Whether a sequence holds 2-D arrays. If they are expected, so do rows that are all empty."""
    for row in rows:
        if getattr(row, "ndim", 1) != 1 or not hasattr(row, "__len__"):
            return getattr(row, "ndim", 0) == 2
        if len(row):
            return np.ndim(next(iter(row))) == 1
    return are_expected and len(rows) > 0


def of_rows(name: str, rows: Any) -> MultiVectors:
    arrays = [_dense.as_array(f"row {at} of {name}", row) for at, row in enumerate(rows)]
    shaped = {at: array for at, array in enumerate(arrays) if array.shape not in ((0,), (0, 0))}
    first = next(iter(shaped.values()), np.zeros((0, 0)))
    for at, array in shaped.items():
        if array.ndim != 2 or array.shape[1:] != first.shape[1:] or array.dtype.kind not in "biufV":
            raise ArgumentError(
                f"row {at} of {name} must be real numbers of shape [tokens, {first.shape[-1] if first.ndim else 'dimension'}], not {array.dtype} of shape {array.shape}"
            )
    return MultiVectors(np.concatenate([first[:0], *shaped.values()]), [len(array) for array in arrays])


def of_padded(array: NDArray[Any]) -> MultiVectors:
    """Tokens of all zeros are padding, on whichever side they are."""
    is_token = (array != 0).any(axis=2)
    return MultiVectors(array[is_token], is_token.sum(axis=1))
