"""One collection as shards on a Dask cluster. It needs the extra `distributed`."""

from anear.distributed._build import build
from anear.distributed._index import Rows, ShardedIndex, load
from anear.distributed._router import ShardError

__all__ = ["Rows", "ShardError", "ShardedIndex", "build", "load"]
