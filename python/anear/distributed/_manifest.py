"""The file that names a collection's shards. Shard files never change, so replacing it is the whole of a save."""

import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import locket

from anear._errors import ConflictError, FileError, FormatError, MissingFileError

FORMAT = 1
MOST_SHARDS = 4096
_NAME = "manifest.json"
_SHARD_NAME = re.compile(r"shard-\d+-[0-9a-f]{32}\.anear")


def new_name(shard: int) -> str:
    return f"shard-{shard}-{uuid.uuid4().hex}.anear"


def remove(folder: Path, names: Iterable[str]) -> None:
    """A file that cannot be removed only takes up room."""
    for name in names:
        with suppress(OSError):
            (folder / name).unlink()


@contextmanager
def file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as cause:
        kind = MissingFileError if isinstance(cause, FileNotFoundError) else FileError
        raise kind(cause.errno, cause.strerror, cause.filename) from cause


@dataclass(frozen=True)
class Manifest:
    shards: list[str]
    next_id: int

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / _NAME
        with file_errors():
            data = path.read_bytes()
        try:
            content = json.loads(data)
        except (ValueError, RecursionError) as cause:
            raise FormatError(f"{path} is no manifest: {cause}") from cause
        match content:
            case {"format": int(version)} if version != FORMAT:
                raise FormatError(f"{path} has format {version}, and this version of anear reads {FORMAT}")
            case {"format": int(), "shards": list(names), "next_id": int(next_id)} if (
                0 < len(names) <= MOST_SHARDS
                and next_id >= 0
                and all(_is_shard(name, shard) for shard, name in enumerate(names))
            ):
                return cls(names, next_id)
        raise FormatError(
            f"{path} is no manifest: it must have format, next_id and the shards' names in order"
        )

    @classmethod
    def read_any(cls, folder: Path) -> Self | None:
        return cls.read(folder) if (folder / _NAME).exists() else None

    def replace(self, folder: Path, expected: "Manifest | None") -> None:
        """Takes the place of `expected`, whose files it removes if it does not name them."""
        new = folder / f".{_NAME}.tmp"
        with file_errors(), locket.lock_file(folder / ".lock"):
            if Manifest.read_any(folder) != expected:
                raise ConflictError(f"another writer has changed {folder}; load it again")
            with new.open("w") as file:
                json.dump({"format": FORMAT, **asdict(self)}, file, indent=1)
                file.flush()
                os.fsync(file.fileno())
            new.replace(folder / _NAME)
            _sync(folder)
        remove(folder, set(expected.shards if expected else []) - set(self.shards))

    @contextmanager
    def written(self, folder: Path, expected: "Manifest | None") -> Iterator[None]:
        """Replaces `expected` once the body has written the new files. On failure those are removed."""
        try:
            yield
            self.replace(folder, expected)
        except BaseException:
            # The failure may have come after the swap.
            kept = [name for each in (expected, Manifest.read_any(folder)) if each for name in each.shards]
            remove(folder, set(self.shards) - set(kept))
            raise


def _is_shard(name: object, shard: int) -> bool:
    return isinstance(name, str) and name.startswith(f"shard-{shard}-") and bool(_SHARD_NAME.fullmatch(name))


def _sync(folder: Path) -> None:
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
