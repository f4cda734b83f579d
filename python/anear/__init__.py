"""Nearest-neighbour search over embeddings.

>>> index = anear.build(vectors, metric="cosine")
>>> hits = index.search(query, k=10)
>>> hits.ids, hits.scores
"""

from anear._errors import (
    ArgumentError,
    ConflictError,
    Error,
    FileError,
    FormatError,
    MissingIdError,
    OutOfMemoryError,
)
from anear._native import VERSION, Hits, Index, Rows, build, kmeans, load

__all__ = [
    "ArgumentError",
    "ConflictError",
    "Error",
    "FileError",
    "FormatError",
    "Hits",
    "Index",
    "MissingIdError",
    "OutOfMemoryError",
    "Rows",
    "build",
    "kmeans",
    "load",
]
__version__: str = VERSION
