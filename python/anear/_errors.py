"""Every exception that anear raises."""


class Error(Exception):
    """The base of anear's exceptions. A call that fails changes nothing."""


class ArgumentError(Error, ValueError):
    """An argument cannot be used."""


class MissingIdError(ArgumentError, KeyError):
    """No row has an id that was asked for."""

    __str__ = Exception.__str__


class ConflictError(Error):
    """Another writer has changed the file, or is changing it. Neither writer's changes are lost."""


class FormatError(Error):
    """An index file is damaged, or is not one that this version reads."""


class FileError(Error, OSError):
    """The operating system refused a read or a write."""


class MissingFileError(FileError, FileNotFoundError):
    """A file or its folder does not exist."""


class OutOfMemoryError(Error, MemoryError):
    """The operating system refused memory."""
