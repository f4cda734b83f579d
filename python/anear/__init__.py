"""Nearest-neighbour search over embeddings.

>>> index = anear.build(vectors, metric="cosine")
>>> hits = index.search(query, k=10)
>>> hits.ids, hits.scores
"""

from anear._errors import ArgumentError, Error, FileError, FormatError, OutOfMemoryError
from anear._native import VERSION, Hits, Index, build, kmeans, load

__all__ = [
    "ArgumentError",
    "Error",
    "FileError",
    "FormatError",
    "Hits",
    "Index",
    "OutOfMemoryError",
    "build",
    "kmeans",
    "load",
]
__version__: str = VERSION
