"""The analysed and the skipped inputs of a batch."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from napari_hemo.core.paths import escape_undecodable
from napari_hemo.io import formats

# "frames" is a video or a paged file. A "frame_directory" is one study of its single frames.
# A "scene" is a TOML scene file or a stain table.
InputKind = Literal["cube", "image", "frames", "frame_directory", "scene"]


@dataclass(frozen=True)
class Input:
    """A path to analyse, and the preferred name of its result."""

    path: Path
    name: str


@dataclass(frozen=True)
class Skipped:
    """A path that is not analysed. `is_failure` is set if it may hold an input of this job."""

    path: Path
    reason: str
    is_failure: bool = False

    def describe(self, root: Path) -> str:
        """Return a sentence for a result's notes, with no path above `root`."""
        message = f"Skipped {self.path}: {self.reason}."
        return escape_undecodable(message.replace(f"{root}{os.sep}", "") if root.parts else message)


def get_input_name(path: Path) -> str:
    """Return the name of an input, without the suffixes of its format.

    >>> get_input_name(Path("day 1/shirt.bil.hdr")), get_input_name(Path("v1.2"))
    ('shirt', 'v1.2')
    """
    if path.is_dir():
        return Path(os.path.abspath(path)).name  # noqa: PTH100 (normalises "..", and keeps a link's name)
    if path.suffix.lower() == ".hdr":
        path = Path(path.stem)
    return path.stem if formats.get_format_by_suffix(path) else path.name
