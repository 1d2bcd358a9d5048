"""The capsule detector interface and registry."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from napari_hemo.capsule.field import Field, downsample_image
from napari_hemo.core.errors import HemoError, wrap_plugin_error
from napari_hemo.core.registry import Registry
from napari_hemo.core.spectrum import Array

# The classes in a mask. 0 is outside the field of view, or not marked.
BLEEDING, SUSPICIOUS, NORMAL = 1, 2, 3


@dataclass(frozen=True, eq=False)
class Frame:
    """`pixels` is the box around the field of view, and `inside` is 1 within that field."""

    whole: Array
    field: Field

    @property
    def pixels(self) -> Array:
        return self.whole[self.field.box]

    @property
    def inside(self) -> Array:
        return self.field.mask

    @cached_property
    def small(self) -> Array:
        return downsample_image(self.pixels)


@dataclass
class Detector:
    function: Callable[..., Any]
    threshold: float
    mask_function: Callable[..., Any] | None = None

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.function(*args, **options)

    def masks(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Register a function from one `Frame` and the same options to a mask of its `pixels`."""
        self.mask_function = function
        return function


def detector(*, threshold: float = 0.0) -> Callable[[Callable[..., Any]], Detector]:
    """Mark a function from a list of `Frame` to a score for each as a capsule detector.

    Frames that score above `threshold` are flagged. List it under the entry-point group
    `napari_hemo.capsule_detectors`.
    """
    return lambda function: Detector(function, threshold)


DETECTORS = Registry(
    "capsule_detector", Detector, ("method", "threshold", "capture_rate", "review")
)


@dataclass(frozen=True)
class Method:
    """A named detector and its options. Errors that it raises are attributed to it by name."""

    name: str
    options: Mapping[str, Any]

    @cached_property
    def detector(self) -> Detector:
        return DETECTORS.load(self.name)

    def score_frames(self, frames: Sequence[Frame]) -> Array:
        with wrap_plugin_error(f'The method "{self.name}"'):
            scores = np.asarray(self.detector(frames, **self.options), np.float32)
        return self._validate_shape(scores, (len(frames),), "scores")

    def mask(self, frame: Frame) -> Array:
        """Return the class of each pixel of the whole frame."""
        if self.detector.mask_function is None:
            return np.zeros(frame.field.shape, np.uint8)
        with wrap_plugin_error(f'The method "{self.name}"'):
            mask = np.asarray(self.detector.mask_function(frame, **self.options), np.uint8)
        return frame.field.embed_in_frame(self._validate_shape(mask, frame.inside.shape, "a mask"))

    def _validate_shape(self, output: Array, shape: tuple[int, ...], description: str) -> Array:
        if output.shape != shape:
            raise HemoError(
                f'The method "{self.name}" returned {description} of shape {output.shape}, '
                f"expected {shape}; report this to its author."
            )
        return output
