"""Atomic writes, which overwrite an existing file only on request."""

import os
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_hemo.core.errors import HemoError, wrap_os_error
from napari_hemo.core.options import check_flag

# A temporary name must stay within the file system's limit of 255 bytes, even when nested.
_MAX_STEM_BYTES = 100
_TEMPORARY_SUFFIX = r"\.[0-9a-f]{8}\.(partial|old)"


def check_free(path: Path, overwrite: bool) -> None:
    check_flag("overwrite", overwrite)
    if path.exists() and not overwrite:
        raise HemoError(f"{path} already exists; choose another name, or ask to overwrite it.")


@contextmanager
def write_atomically(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path, whose file becomes `path` if the block succeeds."""
    check_free(path, overwrite)
    with stage_output(path) as staging:
        yield staging
        staging.replace(path)


@contextmanager
def stage_output(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and delete whatever is left there afterwards."""
    staging = path.with_name(f"{get_hidden_stem(path)}.{os.urandom(4).hex()}.partial")
    with wrap_os_error(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield staging
        except HemoError as error:
            raise type(error)(str(error).replace(staging.name, path.name)) from error
        except OSError as error:
            # NumPy reports a short write with no error number.
            raise error if error.errno else OSError(f"the disk seems full ({error})") from None
        finally:
            if staging.is_dir():
                shutil.rmtree(staging)
            staging.unlink(missing_ok=True)


def get_hidden_stem(path: Path) -> str:
    """Return the prefix of the temporary and lock files of `path`, and of no other path."""
    if len(name := os.fsencode(path.name)) <= _MAX_STEM_BYTES:
        return f".{path.name}"
    return f".{path.name[: _MAX_STEM_BYTES // 4]}~{zlib.crc32(name):08x}"


def is_temporary_path(path: Path) -> bool:
    return re.fullmatch(rf"\..*{_TEMPORARY_SUFFIX}", path.name, re.DOTALL) is not None


def find_stale_temporary_paths(path: Path) -> list[Path]:
    """Return what interrupted writes of `path` left beside it. The caller must hold its lock."""
    stem = get_hidden_stem(path)
    # A result that is saved into a temporary directory has a second dot and a second suffix.
    pattern = re.compile(rf"\.?{re.escape(stem)}({_TEMPORARY_SUFFIX}){{1,2}}")
    names = (name for name in os.listdir(path.parent) if name[0] == ".")  # noqa: PTH208 (faster)
    return [path.with_name(name) for name in names if pattern.fullmatch(name)]
