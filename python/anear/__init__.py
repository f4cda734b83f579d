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
from anear._multi import MultiVectors
from anear._native import VERSION, Fuse, Hits, Index, Near, Report, Rows, Stage, build, kmeans, load

__all__ = [
    "ArgumentError",
    "ConflictError",
    "Error",
    "FileError",
    "FormatError",
    "Fuse",
    "Hits",
    "Index",
    "MissingIdError",
    "MultiVectors",
    "Near",
    "OutOfMemoryError",
    "Report",
    "Rows",
    "Stage",
    "build",
    "kmeans",
    "load",
]
__version__: str = VERSION
