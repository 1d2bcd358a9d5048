"""Exclusive access to an output, across threads, processes and machines."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_hemo.core.errors import HemoError, wrap_os_error
from napari_hemo.io.atomic import get_hidden_stem, is_temporary_path

# The lock timeout of a small update.
UPDATE_TIMEOUT_S = 30.0
_THREAD_STATE = threading.local()


@contextmanager
def lock_path(path: Path, timeout_s: float = 0) -> Iterator[bool]:
    """Hold a reentrant lock on `path`, and yield whether this call acquired it.

    The operating system releases the lock if the process dies.

    Raises
    ------
    HemoError
        If another writer still holds the lock after `timeout_s`.
    """
    held_paths = vars(_THREAD_STATE).setdefault("held_paths", set())
    if path in held_paths or is_temporary_path(path):
        yield False
        return
    import filelock

    lock_file = path.with_name(f"{get_hidden_stem(path)}.lock")
    lock = filelock.FileLock(lock_file)
    with wrap_os_error(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=timeout_s)
        except filelock.Timeout:
            raise HemoError(
                f"{path} is being written by another command or window; wait for it, or choose "
                "another name."
            ) from None
    held_paths.add(path)
    try:
        yield True
    finally:
        held_paths.remove(path)
        # A waiting process retries if the file that it locked has been unlinked.
        with suppress(OSError):
            lock_file.unlink()
        lock.release()
