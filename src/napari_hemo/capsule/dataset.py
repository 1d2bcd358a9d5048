"""Labelled frames for training and evaluation."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_hemo.capsule.detectors import Frame
from napari_hemo.capsule.field import SIDE, downsample_image, find_field
from napari_hemo.capsule.views import create_views, find_shared_fields
from napari_hemo.core.errors import HemoError
from napari_hemo.core.progress import Progress
from napari_hemo.core.spectrum import Array
from napari_hemo.core.stream import map_parallel
from napari_hemo.core.study import Study
from napari_hemo.io.frames import as_study
from napari_hemo.io.masks import as_mask, read_mask
from napari_hemo.results.provenance import describe_file, describe_files


@dataclass(frozen=True, eq=False)
class SmallFrames:
    """Downsampled training frames. `has_mask` is false for a bleeding frame without a mask."""

    pixels: Array
    inside: Array
    masks: Array
    has_mask: Array
    bleeding: Array

    def __getitem__(self, indices: Array) -> "SmallFrames":
        return SmallFrames(*(values[indices] for values in vars(self).values()))


@dataclass(frozen=True)
class StudyView:
    """One camera view of one frame of a study."""

    study: Study
    frame_index: int
    view_index: int

    @property
    def name(self) -> str:
        return f"{self.study.name}, frame {self.frame_index}"

    def read_frame(self) -> Frame:
        if (pixels := self.study.frame(self.frame_index)) is None:
            raise HemoError(f"{self.name} cannot be read; restore the study or scan it again.")
        return create_views(pixels, find_shared_fields(self.study))[self.view_index]


@dataclass(frozen=True, eq=False)
class LabelledFrames:
    """`frames` holds paths, arrays or `StudyView`s, and `masks` holds paths, arrays or None."""

    frames: list[Any]
    masks: list[Any]
    bleeding: Array
    groups: Array | None = None
    folds: Array | None = None
    source: Path | None = None
    caveats: tuple[str, ...] = ()
    verdict_tables: tuple[Path, ...] = ()

    @property
    def names(self) -> list[str]:
        return [
            frame.name if isinstance(frame, Path | StudyView) else f"frame {index}"
            for index, frame in enumerate(self.frames)
        ]

    def can_split_by(self, groups: Array) -> bool:
        """Return whether each class occurs in two or more of `groups`."""
        return all(len(set(groups[self.bleeding == label])) > 1 for label in (False, True))

    def describe(self) -> dict[str, Any]:
        study_paths = [view.study.path for view in self.frames if isinstance(view, StudyView)]
        items = (*self.frames, *self.masks, *self.verdict_tables, *dict.fromkeys(study_paths))
        paths = [item for item in items if isinstance(item, Path)]
        is_table = self.source is not None and self.source.is_file()
        return {
            "source": self.source and str(self.source.absolute()),
            "table": describe_file(self.source) if self.source and is_table else None,
            "frames": describe_files(paths),
        }

    def read_frame(self, index: int) -> tuple[Frame, Array | None]:
        """Return a frame and its mask, or None if it has none. A normal frame's mask is empty."""
        source, mask_source = self.frames[index], self.masks[index]
        if isinstance(source, StudyView):
            frame = source.read_frame()
        else:
            (pixels,) = as_study(source).sample(1)
            frame = Frame(pixels, find_field([pixels]))
        mask = None if self.bleeding[index] else np.zeros(frame.field.shape, bool)
        if mask_source is not None and mask is None:
            mask = (
                read_mask(mask_source)
                if isinstance(mask_source, Path)
                else as_mask(mask_source, f"Mask {index}")
            )
            if mask.shape != frame.field.shape:
                name = source if isinstance(source, Path) else f"frame {index}"
                raise HemoError(
                    f"The mask of {name} has shape {mask.shape}, expected {frame.field.shape}."
                )
        return frame, mask

    def downsample_frames(self, progress: Progress) -> SmallFrames:
        def downsample_frame(index: int) -> tuple[Array, Array, Array, bool]:
            frame, mask = self.read_frame(index)
            small_mask = np.zeros((SIDE, SIDE), bool)
            if mask is not None:
                small_mask = downsample_image(mask[frame.field.box] * np.uint8(255)) > 127
            return frame.small, frame.field.small_mask, small_mask, mask is not None

        rows: Iterator[Any] = map_parallel(
            downsample_frame, range(len(self.frames)), step="Reading frames", progress=progress
        )
        pixels, inside, masks, has_mask = map(np.array, zip(*rows, strict=True))
        return SmallFrames(pixels, inside, masks, has_mask, self.bleeding)
