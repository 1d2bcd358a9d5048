"""File paths, and file names as text."""

import re
from os import PathLike
from pathlib import Path

FilePath = str | PathLike[str]

# Files that desktop shells and storage devices create in any directory that they display.
_SYSTEM_FILE_NAMES = frozenset((".ds_store", "desktop.ini", "ehthumbs.db", "thumbs.db", "@eadir"))


def escape_undecodable(text: str) -> str:
    r"""Return `text` with each undecodable byte of a file name percent-encoded.

    Python represents such a byte as a lone surrogate, which cannot be written or drawn.

    >>> escape_undecodable("M\udcfcller")
    'M%FCller'
    """
    return re.sub("[\udc80-\udcff]", lambda match: f"%{ord(match[0]) - 0xDC00:02X}", text)


def is_system_file(name: str) -> bool:
    """Return whether `name` is a thumbnail cache, a resource fork or similar shell metadata."""
    return name.lower() in _SYSTEM_FILE_NAMES or name.startswith("._")


def get_natural_sort_key(path: Path) -> tuple[list[int | str], str]:
    """Return a key that sorts names case-insensitively and numerically, so 2 precedes 10."""
    parts = re.split(r"([0-9]+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def split_words(name: str) -> list[str]:
    """Return the lower-case words of a file name, split at digits, punctuation and camel case.

    >>> split_words("underfloor_veinMask2")
    ['underfloor', 'vein', 'mask']
    """
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
