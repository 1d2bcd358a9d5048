"""The provenance of a run: descriptions and digests of its inputs, and library versions."""

import hashlib
import os
import platform
import re
import zlib
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import combinations
from pathlib import Path
from typing import Any

from napari_hemo.core.errors import wrap_os_error
from napari_hemo.core.paths import is_system_file
from napari_hemo.core.registry import list_entry_points
from napari_hemo.io.formats import guess_format, list_files

FileDescription = dict[str, Any]

_MAX_LISTED_FILES = 500
# The number of subsets that are compared with a description is 2 to this power.
_MAX_OPTIONAL_MEMBERS = 6
# Enough for every frame of a long study, which is digested for its record and for its review.
_DIGEST_CACHE_SIZE = 2**17
_LIBRARIES = ("av", "numpy", "opencv-python-headless", "pyvips", "scikit-learn", "scipy")


def describe_file(path: Path) -> FileDescription:
    """Describe an input for a record. Its digest is added when the result is saved.

    A directory stands for the images, videos and cubes directly in it.
    """
    return _describe_members(path, _list_members(path))


def describe_files(paths: Sequence[Path]) -> list[FileDescription]:
    """Describe many inputs. If they are too many to list, their directories stand for them."""
    listed = paths if len(paths) <= _MAX_LISTED_FILES else [path.parent for path in paths]
    return [describe_file(path) for path in dict.fromkeys(listed)]


def is_directory_description(file: FileDescription) -> bool:
    return "names_crc" in file


def is_unchanged(file: FileDescription, *, trust_times: bool = True) -> bool:
    """Return whether a described file still has the same content, even if it was touched.

    With `trust_times`, a file whose size and times are the same is not read.
    """
    path = Path(file["path"])
    if not path.exists():
        return False
    for members in list_possible_members(file, path):
        current = _describe_members(path, members)
        if current["bytes"] != file["bytes"]:
            continue
        is_untouched = all(
            file.get(key, current[key]) == current[key] for key in current.keys() - {"path"}
        )
        if trust_times and is_untouched:
            return True
        if file.get("sha256") and _compute_members_digest(path, members) == file["sha256"]:
            return True
    return False


def has_digest_of(file: FileDescription, path: Path) -> bool:
    """Return whether `path`, which may be a moved copy, has the content that was described."""
    return is_unchanged(file | {"path": str(path)}, trust_times=False)


def list_possible_members(file: FileDescription, path: Path) -> Iterable[list[Path]]:
    """Yield the files that a description of `path` may have covered."""
    yield (members := _list_members(path))
    if not path.is_dir() or "file_count" in file:
        return
    # Before format version 3, a directory stood for all of its visible files. Any of those that
    # hold no image may have been added since, which is most likely for a system file.
    visible = sorted((entry for entry in path.glob("[!.]*") if entry.is_file()), key=_get_name)
    optional = sorted(
        set(visible) - set(members), key=lambda entry: (not is_system_file(entry.name), entry.name)
    )[:_MAX_OPTIONAL_MEMBERS]
    for count in range(len(optional) + 1):
        for added in combinations(optional, count):
            subset = [entry for entry in visible if entry not in added]
            if not added or _compute_names_crc(subset) == file.get("names_crc"):
                yield subset


def has_names_of(file: FileDescription, path: Path) -> bool:
    """Return whether the directory `path` has the file names that were described."""
    return path.is_dir() and any(
        _compute_names_crc(members) == file.get("names_crc")
        for members in list_possible_members(file, path)
    )


def _compute_names_crc(members: list[Path]) -> int:
    return zlib.crc32(os.fsencode("/".join(map(_get_name, members))))


def list_described_files(inputs: Any) -> list[FileDescription]:
    """Return every described file, at any depth of a record's inputs."""
    if isinstance(inputs, dict) and {"path", "bytes"} <= inputs.keys():
        return [inputs]
    parts = (
        inputs.values() if isinstance(inputs, dict) else inputs if isinstance(inputs, list) else ()
    )
    return [file for part in parts for file in list_described_files(part)]


def add_digests(inputs: dict[str, Any]) -> dict[str, Any]:
    """Add each file's SHA-256, or None if it is no longer the file that was analysed."""
    for file in list_described_files(inputs):
        if "sha256" not in file:
            is_current = "modified_ns" in file and is_unchanged(file)
            file["sha256"] = compute_digest(Path(file["path"])) if is_current else None
    return inputs


def compute_digest(path: Path) -> str:
    """Return a file's SHA-256, or for a directory that of a line of digest and name per file."""
    return _compute_members_digest(path, _list_members(path))


def compute_sequence_digest(paths: Iterable[Path]) -> str:
    """Return a SHA-256 of the content and order of files, whatever their names."""
    return hashlib.sha256("".join(map(_compute_file_digest, paths)).encode()).hexdigest()


def _describe_members(path: Path, members: list[Path]) -> FileDescription:
    with wrap_os_error(path):
        statuses = [member.stat() for member in members]
    description = {
        "path": str(path.absolute()),
        "bytes": sum(status.st_size for status in statuses),
        "modified_ns": max((status.st_mtime_ns for status in statuses), default=0),
        # Unlike the modification time, this cannot be restored after the content is replaced.
        "changed_ns": max((status.st_ctime_ns for status in statuses), default=0),
    }
    if members != [path]:
        # Renaming a frame moves it in a study, and changes neither sizes nor times.
        description |= {"file_count": len(members), "names_crc": _compute_names_crc(members)}
    return description


def _compute_members_digest(path: Path, members: list[Path]) -> str:
    if members == [path]:
        return _compute_file_digest(path)
    lines = (f"{_compute_file_digest(member)}  {member.name}\n" for member in members)
    return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()


def _compute_file_digest(path: Path) -> str:
    with wrap_os_error(path):
        status = path.stat()
        file_version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return _read_digest(str(path.absolute()), file_version)


@lru_cache(_DIGEST_CACHE_SIZE)
def _read_digest(path: str, file_version: tuple[int, ...]) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _list_members(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    members = (
        member
        for member in list_files(path)
        if (file_format := guess_format(member))
        and not {"cube", "image", "frames"}.isdisjoint(file_format.contents)
        and file_format.is_supported
        and member.exists()
    )
    return sorted(members, key=_get_name)


def _get_name(path: Path) -> str:
    return path.name


@cache
def get_library_versions() -> dict[str, str]:
    return (
        {"python": platform.python_version()}
        | {name: _read_version(name) for name in _LIBRARIES}
        | get_plugin_versions()
    )


def _read_version(distribution_name: str) -> str:
    """Return an installed version. `metadata.version` parses the whole file, which is slower."""
    from importlib.metadata import distribution

    metadata = distribution(distribution_name).read_text("METADATA") or ""
    match = re.search(r"^Version: (\S+)", metadata, re.MULTILINE)
    return match[1] if match else distribution(distribution_name).version


@cache
def get_plugin_versions() -> dict[str, str]:
    """Return the versions of the third-party packages that register entry points."""
    packages = (
        item.dist for item in list_entry_points() if not item.module.startswith("napari_hemo.")
    )
    return dict(sorted((item.name, item.version) for item in packages if item))
