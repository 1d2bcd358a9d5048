"""The colour-similarity rule of Pan et al. (2011)."""

from collections.abc import Sequence
from functools import lru_cache
from threading import Lock
from typing import Annotated, Any

import cv2
import numpy as np

from napari_hemo.capsule.detectors import BLEEDING, NORMAL, SUSPICIOUS, Frame, detector
from napari_hemo.core.errors import HemoError
from napari_hemo.core.options import Option
from napari_hemo.core.spectrum import Array

_TABLE_LOCK = Lock()


@detector(threshold=0.0)
def paper(
    frames: Sequence[Frame],
    *,
    red: Annotated[int, Option("Channel value of the reference colour.", "", 0, 255)] = 109,
    green: Annotated[int, Option("Channel value of the reference colour.", "", 0, 255)] = 37,
    blue: Annotated[int, Option("Channel value of the reference colour.", "", 0, 255)] = 13,
    intensity: Annotated[float, Option("Minimum intensity similarity.", maximum=1)] = 0.754,
    chroma: Annotated[float, Option("Minimum cosine with the reference colour.", "", 0, 1)] = 0.96,
    dark: Annotated[
        int, Option("Pixels with every channel below this are excluded.", "", 0, 255)
    ] = 20,
    smallest_px: Annotated[
        int, Option("Smaller bleeding regions are classed as suspicious.", "Smallest region", 1)
    ] = 50,
) -> Array:
    """The published colour rule. A frame's score is its largest bleeding region, in pixels."""
    table = get_colour_classes((red, green, blue), intensity, chroma, dark)
    largest = np.array(
        [_measure_regions(_classify_pixels(frame, table))[1].max() for frame in frames]
    )
    return np.where(largest >= smallest_px, largest, 0)


@paper.masks
def _compute_rule_mask(
    frame: Frame, *, red: int, green: int, blue: int, smallest_px: int, **thresholds: Any
) -> Array:
    classes = _classify_pixels(frame, get_colour_classes((red, green, blue), **thresholds))
    regions, sizes = _measure_regions(classes)
    classes[(regions > 0) & (sizes < smallest_px)[regions]] = SUSPICIOUS
    return classes


def compute_similarities(colours: Array, reference_rgb: Sequence[int]) -> tuple[Array, Array]:
    """Return the intensity and chroma similarity of RGB `colours` to `reference_rgb`."""
    colours, reference = colours.astype(float), np.asarray(reference_rgb, float)
    return _compute_similarities_from_norms(
        np.sqrt((colours**2).sum(axis=-1)), colours @ reference, reference
    )


def get_colour_classes(
    reference_rgb: tuple[int, int, int], intensity: float, chroma: float, dark: int
) -> Array:
    """Return the lookup table of classes, indexed by red + 256 * green + 65536 * blue."""
    if not any(reference_rgb):
        raise HemoError("`red`, `green` and `blue` must not all be 0.")
    with _TABLE_LOCK:
        return _build_class_table(reference_rgb, intensity, chroma, dark)


def calibrate_rule(pixels: Any) -> dict[str, Any]:
    """Estimate the rule's options from bleeding `pixels`, shaped (n, 3), as the paper does.

    The reference colour is the mode, and each threshold is the minimum similarity to it.

    >>> calibrate_rule([(120, 30, 20), (120, 30, 20), (60, 15, 10)])["intensity"]
    0.5
    """
    pixels = np.asarray(pixels).reshape(-1, 3)
    if not len(pixels := pixels[pixels.any(axis=1)]):
        raise HemoError("No bleeding pixels are marked; paint over some first.")
    colours, counts = np.unique(pixels, axis=0, return_counts=True)
    # Of several modes, the one nearest the median is used.
    modes = colours[counts == counts.max()]
    reference_rgb = modes[np.abs(modes - np.median(pixels, axis=0)).sum(axis=1).argmin()]
    intensity, chroma = compute_similarities(colours, reference_rgb)
    thresholds = {"intensity": float(intensity.min()), "chroma": min(1.0, float(chroma.min()))}
    return dict(zip(("red", "green", "blue"), reference_rgb.tolist(), strict=True)) | thresholds


def _compute_similarities_from_norms(
    norm: Array, product: Array, reference: Array
) -> tuple[Array, Array]:
    reference_norm = np.sqrt(reference @ reference)
    with np.errstate(invalid="ignore"):
        return 1 - np.abs(norm - reference_norm) / reference_norm, product / (norm * reference_norm)


@lru_cache(2)
def _build_class_table(
    reference_rgb: tuple[int, int, int], intensity: float, chroma: float, dark: int
) -> Array:
    levels, reference = np.arange(256.0), np.array(reference_rgb, float)
    squares = levels**2 + levels[:, None] ** 2
    products = levels * reference[0] + levels[:, None] * reference[1]
    table = np.full((256, 256, 256), NORMAL, np.uint8)
    for blue, plane in enumerate(table):
        similarities = _compute_similarities_from_norms(
            np.sqrt(squares + blue**2), products + blue * reference[2], reference
        )
        plane -= similarities[0] >= intensity
        plane -= similarities[1] >= chroma
    table[:dark, :dark, :dark] = 0
    return table.ravel()


def _classify_pixels(frame: Frame, table: Array) -> Array:
    packed = cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2RGBA).view("<u4")[..., 0]
    packed &= 0xFFFFFF
    classes = table.take(packed, mode="wrap")
    classes *= frame.inside
    return classes


def _measure_regions(classes: Array) -> tuple[Array, Array]:
    """Label the 8-connected bleeding regions and return their sizes. Label 0 has size 0."""
    is_bleeding = (classes == BLEEDING).view(np.uint8)
    count, regions = cv2.connectedComponents(is_bleeding)
    # Counting runs is faster than counting pixels. Each row starts a new run.
    starts = np.ones(regions.shape, bool)
    np.not_equal(is_bleeding.ravel()[1:], is_bleeding.ravel()[:-1], out=starts.ravel()[1:])
    starts[:, 0] = True
    run_starts = np.flatnonzero(starts)
    sizes = np.bincount(
        regions.ravel()[run_starts], np.diff(run_starts, append=regions.size), count
    )
    sizes[0] = 0
    return regions, sizes
