"""Simulated capsule endoscopy: folds, lumen, bile, highlights, a printed name, and bleeding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.core.study import Study, create_frame_names
from napari_hemo.imaging.filters import smooth_noise

_MUCOSA_REFLECTANCE = np.array([0.80, 0.53, 0.37], np.float32)
# Absorbance of red, green and blue.
_BLOOD_ABSORBANCE = np.array([0.2, 1.25, 1.05], np.float32)
_BILE_ABSORBANCE = np.array([0.25, 0.12, 0.9], np.float32)


@dataclass(frozen=True, eq=False)
class SimulatedFrameSource:
    """A frame source that renders on demand. `bleeds` holds ranges of frame indices."""

    names: Sequence[str]
    side: int
    bleeds: Sequence[range]
    seed: int

    @property
    def entry_points(self) -> range:
        return range(len(self.names))

    def read(self, start: int, stop: int) -> Iterator[Array]:
        return map(self._render_frame, range(start, stop))

    def blood(self, index: int) -> Array:
        """Return the blood depth map of frame `index`, from 0 to 1."""
        bleed = next((span for span in self.bleeds if index in span), None)
        if bleed is None:
            return np.zeros((self.side,) * 2, np.float32)
        rng = np.random.default_rng([self.seed, bleed.start])
        centre = complex(*rng.uniform(-0.4, 0.4, 2)) + 0.01 * min(index - bleed.start, 20)
        relative_radius = np.abs(self._coordinates - centre) / rng.uniform(0.2, 0.4)
        return np.clip(3 * (1 + 0.2 * self._crop_texture(3, index) - relative_radius), 0, 1).astype(
            np.float32
        )

    @cached_property
    def _coordinates(self) -> Array:
        axis = np.linspace(-1, 1, self.side, dtype=np.float32)
        return axis + 1j * axis[:, None]

    @cached_property
    def _textures(self) -> list[Array]:
        rng = np.random.default_rng(self.seed)
        shape = (3 * self.side,) * 2
        return [smooth_noise(rng, shape, self.side / frequency) for frequency in (9, 150, 6, 25)]

    def _crop_texture(self, texture_index: int, index: int) -> Array:
        top, left = (int(self.side * (1 + np.sin(index / period))) for period in (37, 59))
        return self._textures[texture_index][top : top + self.side, left : left + self.side]

    def _render_frame(self, index: int) -> Array:
        folds, villi, bile = (self._crop_texture(texture, index) for texture in range(3))
        lumen = np.abs(self._coordinates - np.complex64(0.45 * np.exp(1j * index / 45)))
        illumination = (1 - 0.8 * np.exp(-((lumen / 0.3) ** 2))) * (
            0.55 + 0.4 * np.tanh(2 * np.abs(folds))
        )
        illumination *= 1 + 0.03 * villi - 0.2 * np.abs(self._coordinates) ** 2
        absorbance = (
            self.blood(index)[..., None] * _BLOOD_ABSORBANCE
            + np.clip(bile - 0.8, 0, 1)[..., None] * _BILE_ABSORBANCE
        )
        colour = 255 * illumination[..., None] * _MUCOSA_REFLECTANCE * np.exp(-absorbance)
        colour[(villi > 2.6) & (folds > 1)] = 250
        colour[np.abs(self._coordinates) > 0.99] = 0
        frame = colour.clip(0, 255).astype(np.uint8)
        for text, row in (("DOE J", 0.05), (f"{index // 120:02}:{index // 2 % 60:02}", 0.98)):
            text_origin = 2, int(row * self.side)
            cv2.putText(
                frame, text, text_origin, cv2.FONT_HERSHEY_PLAIN, self.side / 380, (255, 255, 255)
            )
        return frame


def capsule_study(
    n_frames: int = 600, *, side: int = 256, bleeds: Sequence[range] | None = None, seed: int = 0
) -> Study:
    """Simulate a capsule study, by default with three bleeds, one of a single frame.

    >>> len(capsule_study(20))
    20
    """
    if bleeds is None:
        spans = ((0.25, 25), (0.55, 1), (0.8, 8))
        bleeds = [
            range(start := int(fraction * n_frames), start + length) for fraction, length in spans
        ]
    frame_source = SimulatedFrameSource(create_frame_names(n_frames), side, bleeds, seed)
    return Study(frame_source, name="simulated study", simulated=True)
