"""Nearest-neighbour search over embeddings.

>>> index = anear.build(vectors, metric="cosine")
>>> hits = index.search(query, k=10)
>>> hits.ids, hits.scores
"""

from typing import TYPE_CHECKING

from anear._errors import (
    ArgumentError,
    ConflictError,
    Error,
    FileError,
    FormatError,
    MissingIdError,
    OutOfMemoryError,
)
from anear._native import (
    VERSION,
    Fuse,
    Hits,
    Index,
    Near,
    Records,
    Report,
    Rows,
    Stage,
    build,
    kmeans,
    load,
    read,
)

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
    "Records",
    "Report",
    "Rows",
    "Stage",
    "build",
    "kmeans",
    "load",
    "read",
]
__version__: str = VERSION

if TYPE_CHECKING:
    from anear._multi import MultiVectors
else:

    def __getattr__(name: str) -> object:
        """Imports NumPy only when it is needed, since that takes longer than most commands do."""
        if name != "MultiVectors":
            raise AttributeError(f"module 'anear' has no attribute {name!r}")
        from anear._multi import MultiVectors

        return MultiVectors
