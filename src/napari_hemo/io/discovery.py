"""Finding the inputs of a batch. Every candidate file is an input or is reported as skipped."""

import glob
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from napari_hemo.core.errors import HemoError
from napari_hemo.core.paths import (
    get_natural_sort_key,
    is_system_file,
)
from napari_hemo.io import formats
from napari_hemo.io.band_images import BandGroup, find_band_groups
from napari_hemo.io.captures import (
    Capture,
    find_capture,
    get_reference_role,
    list_reference_headers,
)
from napari_hemo.io.companions import list_data_files, list_result_files
from napari_hemo.io.contents import identify_content
from napari_hemo.io.duplicates import InputRegistry
from napari_hemo.io.envi.pairing import DATA_SUFFIXES
from napari_hemo.io.file_classification import REFERENCE_REASON, FileClassifier, is_relevant_format
from napari_hemo.io.inputs import Input, InputKind, Skipped, get_input_name

_IMAGE_SUFFIXES = formats.get_suffixes("image")


@dataclass
class Discovery:
    """A search for inputs of some `kinds`, and its outcome.

    `is_result` recognises saved results, which are not searched. Those in `output_directory` are
    the batch's own. With `has_wavelengths`, numbered grey images are the bands of a cube.
    """

    kinds: frozenset[InputKind]
    is_result: Callable[[Path], bool]
    output_directory: Path | None = None
    has_wavelengths: bool = False
    inputs: list[Input] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    results: list[Path] = field(default_factory=list)
    _visited: dict[Path, Path] = field(default_factory=dict)
    _registry: InputRegistry = field(default_factory=InputRegistry)
    # Files that are read as part of an input, such as its data file or its frames.
    _claimed: set[Path] = field(default_factory=set)
    # The scenes of the capture directories that enclose the one being searched.
    _capture_scenes: list[Path] = field(default_factory=list)

    def add_arguments(self, arguments: Iterable[Path]) -> "Discovery":
        """Add files, directories and patterns. One that matches nothing fails as an input."""
        for argument in arguments:
            if argument.exists() or not glob.has_magic(str(argument)):
                self._add_argument(argument)
            else:
                self._add_pattern(argument)
        self._remove_data_files()
        analysed = {entry.path for entry in self.inputs}
        self.skipped = [entry for entry in self.skipped if entry.path not in analysed]
        return self

    def _add_pattern(self, pattern: Path) -> None:
        matches = sorted(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207
        results = filter(self.is_result, {path.parent for path in matches})
        # A pattern such as **/*.tif matches the results of an earlier run.
        written = {file for result in results for file in list_result_files(result)}
        matches = [path for path in matches if path not in written]
        if not matches:
            self._add_argument(pattern)
        images = {path for path in matches if path.suffix.lower() in _IMAGE_SUFFIXES}
        bands: set[Path] = set()
        for directory in sorted({path.parent for path in images}) if "cube" in self.kinds else ():
            for group in find_band_groups(directory):
                if images.issuperset(group.files) and self._is_cube(group, is_explicit=True):
                    bands.update(group.files)
                    self._add_input(group.pattern, group.name)
        for path in (path for path in matches if path not in bands):
            if path.suffix.lower() in DATA_SUFFIXES | {".hdr"} and get_reference_role(path):
                self._skip(path, REFERENCE_REASON)
            else:
                self._add_argument(path)

    def _add_argument(self, path: Path) -> None:
        if not path.is_dir() or self.is_result(path):
            self._add_input(path)
        elif path.resolve() not in self._visited:
            input_count, skipped_count = len(self.inputs), len(self.skipped)
            self.search_directory(path)
            if len(self.inputs) == input_count:
                groups = find_band_groups(path) if "cube" in self.kinds else []
                bands = {file for group in groups[:1] for file in group.files}
                self.skipped[skipped_count:] = [
                    entry for entry in self.skipped[skipped_count:] if entry.path not in bands
                ]
                self.inputs.append(Input(path, get_input_name(path)))

    def search_directory(self, directory: Path) -> None:
        """Account for everything under `directory`, following symbolic links."""
        if (first_path := self._visited.setdefault(directory.resolve(), directory)) != directory:
            self._skip(directory, f"it is the same directory as {first_path}")
            return
        if self.is_result(directory):
            self.results.append(directory)
            if not self._is_in_output_directory(directory):
                self._skip(directory, "it is a saved result")
                self._skip_added_files(directory)
            return
        try:
            with os.scandir(directory) as entries:
                listed = [(directory / entry.name, entry.is_dir()) for entry in entries]
            capture = find_capture(directory) if "cube" in self.kinds else None
        except (OSError, HemoError) as error:
            cause = getattr(error, "strerror", None) or str(error).rstrip(".")
            self._skip(directory, f"it cannot be listed ({cause})", is_failure=True)
            return
        listed.sort(key=lambda entry: get_natural_sort_key(entry[0]))
        listed = [entry for entry in listed if not self._skip_hidden(entry[0])]
        capture = self._claim_capture(capture)
        first_index = len(self.inputs)
        self._add_files(directory, [path for path, is_directory in listed if not is_directory])
        subdirectories = [path for path, is_directory in listed if is_directory]
        # Links come last, so that a directory is found under its own name if possible.
        for subdirectory in sorted(subdirectories, key=Path.is_symlink):
            self.search_directory(subdirectory)
        if capture is not None:
            self._add_capture(directory, capture, first_index)

    def _add_files(self, directory: Path, paths: Sequence[Path]) -> None:
        headers = [path for path in paths if path.suffix.lower() == ".hdr"]
        self._claimed.update(list_data_files(headers, paths))
        if "cube" in self.kinds:
            self._add_band_images(directory, has_other_cubes=bool(headers))
        if "frame_directory" in self.kinds:
            self._add_frame_directory(directory)
        classifier = FileClassifier(self.kinds, paths, self._capture_scenes)
        for path in (path for path in paths if path not in self._claimed):
            entry = classifier.classify_file(path)
            if isinstance(entry, Skipped):
                self.skipped.append(entry)
            elif entry is not None:
                self._add_input(entry)

    def _add_frame_directory(self, directory: Path) -> None:
        from napari_hemo.io.frame_listing import list_frame_files

        if frames := list_frame_files(directory).frames:
            self._claimed.update(frames)
            self.inputs.append(Input(directory, get_input_name(directory)))

    def _claim_capture(self, capture: Capture | None) -> Capture | None:
        if capture is None or capture.scene in self._claimed:
            return None
        with suppress(HemoError):
            if identify_content(capture.scene) != "cube":
                return None
        self._claimed.update(capture.headers)
        self._capture_scenes += capture.headers
        return capture

    def _add_capture(self, directory: Path, capture: Capture, index: int) -> None:
        """Add a directory's only recording, under the directory's name if it holds nothing else."""
        del self._capture_scenes[-len(capture.headers) :]
        if capture.raw is not None:
            reason = f"it and {capture.scene.name} are one recording, which is analysed once"
            self._skip(capture.raw, reason)
        has_references = any(list_reference_headers(capture.scene).values())
        is_alone = len(self.inputs) == index
        is_plain = capture.scene.parent == directory and not (has_references or capture.raw)
        path = directory if is_alone and not is_plain else capture.scene
        if self._register_input(capture.scene):
            self.inputs.insert(index, Input(path, get_input_name(directory if is_alone else path)))

    def _add_band_images(self, directory: Path, *, has_other_cubes: bool) -> None:
        all_groups = find_band_groups(directory)
        groups = [group for group in all_groups if self._is_cube(group)]
        for group in groups:
            self._claimed.update(group.files)
            is_alone = not (groups[1:] or has_other_cubes)
            self._add_input(group.pattern, get_input_name(directory) if is_alone else group.name)
        for group in () if "image" in self.kinds or has_other_cubes else all_groups:
            if group.files[0] not in self._claimed and group.is_grey and not group.holds_labels:
                self._claimed.update(group.files)
                reason = "it may be a band of a cube, but its name states no wavelength"
                self.skipped += [Skipped(file, reason, is_failure=True) for file in group.files]

    def _is_cube(self, group: BandGroup, *, is_explicit: bool = False) -> bool:
        """Return whether `group` is one cube. A job that takes photographs needs more evidence."""
        is_likely = "image" not in self.kinds and (is_explicit or group.wavelengths_nm is not None)
        return (self.has_wavelengths or group.is_named_as_bands or is_likely) and group.is_grey

    def _add_input(self, path: Path, name: str | None = None) -> None:
        if self._register_input(path):
            self.inputs.append(Input(path, name or get_input_name(path)))

    def _register_input(self, path: Path) -> bool:
        """Return whether `path` is a new input. A duplicate under another path is skipped."""
        first_path = self._registry.register_path(path)
        if first_path is not None and first_path.absolute() != path.absolute():
            self._skip(path, f"it is the same file as {first_path}")
        return first_path is None

    def _remove_data_files(self) -> None:
        """Count both files of an ENVI pair as one input."""

        def get_key(entry: Input) -> tuple[Path, str]:
            return entry.path.absolute().parent, get_input_name(entry.path)

        headers = {get_key(entry) for entry in self.inputs if entry.path.suffix.lower() == ".hdr"}
        self.inputs = [
            entry
            for entry in self.inputs
            if entry.path.suffix.lower() not in DATA_SUFFIXES or get_key(entry) not in headers
        ]

    def _is_in_output_directory(self, path: Path) -> bool:
        output = self.output_directory
        return output is not None and path.resolve().parent == output.resolve()

    def _skip_hidden(self, path: Path) -> bool:
        if is_system_file(path.name):
            return True
        is_hidden = path.name.startswith(".")
        is_candidate = is_hidden and (path.is_dir() or formats.get_format_by_suffix(path))
        if is_candidate and not self._is_in_output_directory(path):
            self._skip(path, "it is hidden")
        return is_hidden

    def _skip_added_files(self, result: Path) -> None:
        """Report the possible inputs in a saved result that the result did not write."""
        written = list_result_files(result)
        for path in formats.list_files(result):
            file_format = formats.get_format_by_suffix(path)
            if path not in written and file_format and is_relevant_format(file_format, self.kinds):
                reason = (
                    "it was added to a saved result, which is not searched; name it as an input"
                )
                self._skip(path, reason, is_failure=True)

    def _skip(self, path: Path, reason: str, *, is_failure: bool = False) -> None:
        self.skipped.append(Skipped(path, reason, is_failure))
