"""The user-facing exception, and context managers that convert other errors to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class HemoError(Exception):
    """An error in the input. Its message states the file, the cause and the remedy."""


@contextmanager
def wrap_os_error(path: Path) -> Iterator[None]:
    """Convert an `OSError` to a `HemoError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise HemoError(f"{path}: {error.strerror or error}.") from error


@contextmanager
def wrap_plugin_error(method: str) -> Iterator[None]:
    """Convert an exception in a built-in or third-party method to a `HemoError` naming `method`."""
    try:
        yield
    except (HemoError, MemoryError):
        raise
    except Exception as error:
        raise HemoError(f"{method} failed: {error!r}.") from error
