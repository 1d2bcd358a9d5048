"""The rules that decide whether a file in a searched directory is an input of a batch."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from napari_hemo.core.errors import HemoError
from napari_hemo.core.paths import split_words
from napari_hemo.io import formats
from napari_hemo.io.captures import get_reference_role, is_named_for
from napari_hemo.io.contents import explain_non_cube, identify_content
from napari_hemo.io.envi.pairing import SIDECAR_SUFFIXES
from napari_hemo.io.formats import Format
from napari_hemo.io.inputs import InputKind, Skipped, get_input_name

REFERENCE_REASON = "it is named as a white or dark reference"
_DOCUMENT_SUFFIXES = SIDECAR_SUFFIXES - {".hdr"} | {
    *(".doc", ".docx", ".html", ".ini", ".md", ".py", ".rtf", ".toml", ".xmp", ".yaml", ".yml")
}
# Many programs use these suffixes, so such a file without a header is probably not a cube.
_GENERIC_DATA_SUFFIXES = (".bin", ".dat")


def is_relevant_format(file_format: Format, kinds: Collection[InputKind]) -> bool:
    """Return whether a file of `file_format` can hold an input of one of these `kinds`."""
    contents = {kind.replace("frame_directory", "frames") for kind in kinds}
    return not contents.isdisjoint(file_format.contents)


class FileClassifier:
    """Classifies `paths`, the files of one directory, for a job that takes these `kinds`.

    `capture_scenes` are the headers of the capture directories that enclose the directory.
    """

    def __init__(
        self, kinds: Collection[InputKind], paths: Sequence[Path], capture_scenes: Sequence[Path]
    ) -> None:
        self._kinds, self._capture_scenes = kinds, capture_scenes
        image_suffixes = formats.get_suffixes("image")
        self._image_stems = {
            path.stem.casefold() for path in paths if path.suffix.lower() in image_suffixes
        }
        self._scenes = [
            path for path in paths if path.suffix.lower() == ".hdr" and not get_reference_role(path)
        ]

    def classify_file(self, path: Path) -> Path | Skipped | None:
        """Return `path` if it is an input, a `Skipped` to report, or None if it needs no report."""
        if "scene" in self._kinds:
            return _classify_for_scene_job(path)
        if path.suffix.lower() in _DOCUMENT_SUFFIXES:
            return None
        file_format = formats.guess_format(path)
        if not path.is_file():
            return Skipped(path, "it is a broken link or not a regular file", is_failure=True)
        if file_format is None:
            return Skipped(path, "its format is not recognised")
        if file_format.contents == formats.TEXT.contents:
            return None
        if not file_format.is_supported:
            return self._skip_unsupported(path, file_format)
        if not is_relevant_format(file_format, self._kinds):
            return _skip_other_kind(path, file_format)
        return self._classify_for_cube_job(path, file_format) if "cube" in self._kinds else path

    def _classify_for_cube_job(self, path: Path, file_format: Format) -> Path | Skipped | None:
        if file_format is formats.ENVI_DATA:
            is_failure = path.suffix.lower() not in _GENERIC_DATA_SUFFIXES
            return Skipped(path, "it has no .hdr file of the same name", is_failure)
        if file_format is formats.ENVI_HEADER and get_reference_role(path):
            has_scene = any(is_named_for(path, scene) for scene in self._scenes)
            return None if has_scene else Skipped(path, REFERENCE_REASON)
        try:
            content = identify_content(path)
            if content in ("mask", "spectra", "table"):
                reason, may_hold_cube = explain_non_cube(path, content)
                return Skipped(path, reason, is_failure=may_hold_cube)
        except HemoError:
            content = "cube"  # It becomes an input, and fails with the cause.
        if content == "cube":
            return Skipped(path, REFERENCE_REASON) if get_reference_role(path) else path
        if "image" not in self._kinds:
            return _skip_other_kind(path, file_format)
        if not {"mask", "masks"}.isdisjoint(split_words(path.stem)):
            return Skipped(path, "it is named as a mask")
        if scene := self._find_previewed_scene(path):
            return Skipped(path, f"it is named as a preview of {scene.name}")
        return path

    def _find_previewed_scene(self, image: Path) -> Path | None:
        padded_stem = f"_{image.stem.casefold()}_".replace(".", "_").replace("-", "_")
        for scene in (*self._scenes, *self._capture_scenes):
            name = get_input_name(scene).casefold().replace(".", "_").replace("-", "_")
            if f"_{name}_" in padded_stem:
                return scene
        return None

    def _skip_unsupported(self, path: Path, file_format: Format) -> Skipped:
        # Cameras save a raw photograph beside its JPEG, and archives are kept beside their files.
        is_copy = file_format is formats.ARCHIVE or (
            path.stem.casefold() in self._image_stems and "image" in file_format.contents
        )
        is_failure = is_relevant_format(file_format, self._kinds) and not is_copy
        return Skipped(path, f"it is {formats.describe_unsupported(file_format)}", is_failure)


def _classify_for_scene_job(path: Path) -> Path | Skipped | None:
    """Images need no report, since they are read through the scene files that name them."""
    from napari_hemo.io.stain_tables import is_stain_table

    if path.suffix.lower() in formats.get_suffixes("table") and path.is_file():
        with suppress(HemoError):  # An unreadable table becomes an input, and fails with the cause.
            if not is_stain_table(path):
                return Skipped(path, "it has no columns of a stain table")
    return path if path.suffix.lower() in formats.get_suffixes("scene", "table") else None


def _skip_other_kind(path: Path, file_format: Format) -> Skipped:
    return Skipped(path, f"it is {file_format.description}, which this job does not analyse")
