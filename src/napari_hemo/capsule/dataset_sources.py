"""Reading labelled frames from a table, from directories, from reviewed results or from lists."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from napari_hemo.capsule.dataset import LabelledFrames
from napari_hemo.capsule.review_labels import read_reviewed_results
from napari_hemo.capsule.scored_study import JOB as SCAN_JOB
from napari_hemo.core.errors import HemoError
from napari_hemo.io.formats import get_suffixes, list_files
from napari_hemo.io.listings import get_column, read_listing
from napari_hemo.io.masks import read_mask
from napari_hemo.results.record import RECORD_NAME, is_result, read_record

_COLUMNS = {
    "file": ("frame", "image", "path", "filename"),
    "label": ("class", "bleeding"),
    "mask": (),
    "group": ("video", "study"),
    "fold": (),
}
_LABEL_VALUES = dict.fromkeys(("bleeding", "blood", "1", "true", "yes"), True)
_LABEL_VALUES |= dict.fromkeys(("normal", "nonbleeding", "0", "false", "no"), False)


def as_labelled_frames(
    frames: Any, masks: Any = None, labels: Any = None, groups: Any = None
) -> LabelledFrames:
    if isinstance(frames, str | PathLike):
        if not (masks is None and labels is None and groups is None):
            raise HemoError(f"{frames} defines its own `masks`, `labels` and `groups`; omit them.")
        dataset = _read_path(Path(frames))
    else:
        dataset = _convert_lists(list(frames), masks, labels, groups)
    if dataset.bleeding.all() or not dataset.bleeding.any():
        absent = "normal" if dataset.bleeding.any() else "bleeding"
        raise HemoError(
            f"{dataset.source or 'The list'} has no {absent} frames; both classes are required."
        )
    return dataset


def _read_path(path: Path) -> LabelledFrames:
    if path.name in ("frames.csv", RECORD_NAME) and is_result(path.parent):
        path = path.parent
    if not path.is_dir():
        return _read_table(path)
    if is_result(path):
        return read_reviewed_results([path], path)
    return (
        _read_table(path / "frames.csv")
        if (path / "frames.csv").is_file()
        else _read_directory(path)
    )


def _convert_lists(frames: list[Any], masks: Any, labels: Any, groups: Any) -> LabelledFrames:
    if masks is None and labels is None:
        raise HemoError("`masks` or `labels` is required with a list of frames.")
    mask_sources = [None] * len(frames) if masks is None else list(masks)
    if {len(values) for values in (mask_sources, labels, groups) if values is not None} != {
        len(frames)
    }:
        raise HemoError(f"`masks`, `labels` and `groups` must each have {len(frames)} items.")
    frames, mask_sources = (
        [Path(item) if isinstance(item, str | PathLike) else item for item in items]
        for items in (frames, mask_sources)
    )
    if labels is None:
        labels = [
            np.any(read_mask(mask) if isinstance(mask, Path) else mask) for mask in mask_sources
        ]
    bleeding = np.array(
        [_parse_label(bool(label) if label is None else label, "A label") for label in labels]
    )
    return LabelledFrames(
        frames, mask_sources, bleeding, None if groups is None else np.asarray(groups)
    )


def _read_directory(directory: Path) -> LabelledFrames:
    classes = {
        subdirectory: _LABEL_VALUES.get(_normalise_label(subdirectory.name))
        for subdirectory in sorted(directory.iterdir())
        if subdirectory.is_dir()
    }
    files = {
        file: label
        for subdirectory, label in classes.items()
        if label is not None
        for file in list_files(subdirectory, get_suffixes("image"))
    }
    if not files:
        if screenings := list(filter(_is_screening, classes)):
            return read_reviewed_results(screenings, directory)
        raise HemoError(
            f"{directory} has no frames.csv, no subdirectories named bleeding and normal, and no "
            "reviewed results."
        )
    mask_paths = _find_masks(directory)
    masks = [mask_paths.get(file.stem) for file in files]
    return LabelledFrames(list(files), masks, np.array(list(files.values())), source=directory)


def _is_screening(directory: Path) -> bool:
    return is_result(directory) and read_record(directory, with_recipe=False).job == SCAN_JOB


def _read_table(table: Path) -> LabelledFrames:
    entries = read_listing(table, _COLUMNS, ("file", "label"))
    files, mask_paths = (
        [entry.get_existing_file("file") for entry in entries],
        _find_masks(table.parent),
    )
    masks = [
        entry.get_existing_file("mask") if entry.cells.get("mask") else mask_paths.get(file.stem)
        for entry, file in zip(entries, files, strict=True)
    ]
    bleeding = np.array([_parse_label(entry.cells["label"], entry.location) for entry in entries])
    groups, folds = (
        None if (column := get_column(entries, name)) is None else np.array(column)
        for name in ("group", "fold")
    )
    if groups is not None and folds is not None:
        fold_by_group: dict[str, str] = {}
        for entry, group, fold in zip(entries, groups, folds, strict=True):
            if fold_by_group.setdefault(group, fold) != fold:
                raise HemoError(
                    f'{entry.location}: group "{group}" is in two folds; keep it in one.'
                )
    return LabelledFrames(files, masks, bleeding, groups, folds, table)


def _find_masks(directory: Path) -> dict[str, Path]:
    masks = directory / "masks"
    return (
        {path.stem: path for path in list_files(masks, get_suffixes("image"))}
        if masks.is_dir()
        else {}
    )


def _parse_label(label: Any, location: str) -> bool:
    text = _normalise_label(str(label).removesuffix(".0").removesuffix(",0"))
    if text not in _LABEL_VALUES:
        raise HemoError(f'{location}: "{label}" is neither bleeding nor normal.')
    return _LABEL_VALUES[text]


def _normalise_label(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold())) if not text.startswith("-") else text
