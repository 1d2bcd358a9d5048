"""Recognising an input that has already been found under another path."""

from dataclasses import dataclass, field
from pathlib import Path

from napari_hemo.core.errors import HemoError
from napari_hemo.io.dependencies import list_dependencies


@dataclass
class InputRegistry:
    """The inputs found so far, by the file that each path resolves to."""

    _paths: dict[Path, list[Path]] = field(default_factory=dict)

    def register_path(self, path: Path) -> Path | None:
        """Return an earlier path that opens the same files as `path`, or else register `path`.

        Links to one header are separate inputs if their data files or references differ.
        """
        earlier_paths = self._paths.setdefault(path.resolve(), [])
        files = _resolve_dependencies(path) if earlier_paths else set()
        for earlier_path in earlier_paths:
            if _resolve_dependencies(earlier_path) == files:
                return earlier_path
        earlier_paths.append(path)
        return None


def _resolve_dependencies(path: Path) -> set[Path]:
    try:
        return {file.resolve() for file in list_dependencies(path)}
    except HemoError:
        return {path.absolute()}
