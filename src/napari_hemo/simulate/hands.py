"""Simulated hyperspectral images of the back of a hand, with ground-truth vein masks."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_hemo.core.cube import Cube
from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array
from napari_hemo.imaging.filters import blur_gaussian, compute_distance_transform, smooth_noise
from napari_hemo.optics import skin

# The volume fraction of the epidermis that is melanosomes, by Fitzpatrick type.
_MELANIN = {1: 0.02, 2: 0.045, 3: 0.08, 4: 0.13, 5: 0.21, 6: 0.33}
_EPIDERMAL_PATH_CM = 0.016
_DEPTHS_MM = (0.9, 1.4, 2.0)
# Set so that the published method scores 70-76% on crops, as it does on its own data.
_CONTRAST, _RIPPLE, _NOISE = 0.6, 0.01, 0.06
_FIELD_MM, _CROP_MM = 150, 16
# Each is (x, y) at both ends and a width, in mm: forearm, palm, four fingers and thumb.
_LIMB = (
    (80, 190, 80, 125, 58),
    (80, 100, 80, 85, 84),
    (50, 65, 38, 5, 18),
    (70, 60, 66, -5, 19),
    (91, 60, 95, -5, 18),
    (110, 70, 122, 20, 16),
    (55, 115, 15, 75, 22),
)


@dataclass(frozen=True, eq=False)
class SimulatedHand:
    cube: Cube
    veins: Array
    limb: Array
    skin_type: int
    mm_per_px: float


@dataclass(frozen=True)
class _Vein:
    path_mm: Array
    width_mm: float
    depth: int


@dataclass(frozen=True)
class _View:
    """A pixel grid over the hand, whose first pixel is at `corner_mm` (x, y)."""

    shape: tuple[int, int]
    mm_per_px: float
    corner_mm: Array

    def rasterise_path(self, path_mm: Array, width_mm: float) -> Array:
        canvas = np.zeros(self.shape, np.uint8)
        points = np.round(16 * (path_mm - self.corner_mm) / self.mm_per_px).astype(np.int32)
        cv2.polylines(
            canvas, [points], False, 1, max(1, round(width_mm / self.mm_per_px) - 1), shift=4
        )
        return canvas > 0

    def rasterise_veins(self, veins: list[_Vein]) -> Array:
        return np.any([self.rasterise_path(vein.path_mm, vein.width_mm) for vein in veins], axis=0)


def hand(
    shape: tuple[int, int] = (320, 320),
    wavelengths_nm: Array | None = None,
    *,
    skin_type: int = 3,
    seed: int = 0,
) -> SimulatedHand:
    """Simulate a whole hand on a dark table. `seed` sets the subject and the illumination.

    >>> hand((60, 60)).cube.shape
    (60, 60, 61)
    """
    rng = np.random.default_rng([seed, skin_type])
    view = _View(shape, _FIELD_MM / max(shape), rng.uniform(-5, 5, 2))
    parts = [view.rasterise_path(np.reshape(ends, (2, 2)), width) for *ends, width in _LIMB]
    limb = blur_gaussian(np.any(parts, axis=0).astype(np.float32), 2 / view.mm_per_px) > 0.5
    return _render(
        rng, view, _generate_veins(rng), limb, wavelengths_nm, skin_type, f"simulated hand {seed}"
    )


def hand_crop(
    size: int = 128, wavelengths_nm: Array | None = None, *, skin_type: int = 3, seed: int = 0
) -> SimulatedHand:
    """Simulate a crop in which about 40% of the pixels are vein, as in the published study."""
    rng = np.random.default_rng([seed, skin_type])
    while True:
        veins = _generate_veins(rng)
        for corner_mm in rng.uniform((55, 65), (90, 110), (8, 2)):
            view = _View((size, size), _CROP_MM / size, corner_mm)
            if 0.3 < view.rasterise_veins(veins).mean() < 0.55:
                limb, name = np.ones(view.shape, bool), f"simulated crop {seed}"
                return _render(rng, view, veins, limb, wavelengths_nm, skin_type, name)


def _generate_veins(rng: np.random.Generator) -> list[_Vein]:
    """Generate veins from the wrist to the knuckles, and thinner links between them."""

    def generate_path(start: Array, end: Array, amplitude_mm: float) -> Array:
        along = np.linspace(0, 1, 40)[:, None]
        waves = sum(
            rng.normal(0, amplitude_mm / n, 2) * np.sin(np.pi * n * along) for n in (1, 2, 3, 5)
        )
        return start + along * (end - start) + waves

    ends = zip((63, 75, 86, 97), (52, 70, 90, 108), strict=True)
    paths = [
        generate_path(rng.normal((wrist, 160), 2), rng.normal((knuckle, 60), 3), 3)
        for wrist, knuckle in ends
    ]
    veins = [_Vein(path, rng.uniform(2.2, 4.5), int(rng.integers(3))) for path in paths]
    for left in rng.integers(3, size=5):
        index = int(rng.integers(8, 30))
        link = generate_path(paths[left][index], paths[left + 1][index + rng.integers(-8, 9)], 1.2)
        veins.append(_Vein(link, rng.uniform(1.0, 2.5), int(rng.integers(2))))
    return veins


def _render(
    rng: np.random.Generator,
    view: _View,
    veins: list[_Vein],
    limb: Array,
    wavelengths_nm: Array | None,
    skin_type: int,
    name: str,
) -> SimulatedHand:
    if skin_type not in _MELANIN:
        raise HemoError(f"skin_type is a Fitzpatrick type from 1 to 6, not {skin_type!r}.")
    nm = np.arange(400.0, 1001, 10) if wavelengths_nm is None else np.asarray(wavelengths_nm, float)

    def sample_texture(size_mm: float) -> Array:
        return smooth_noise(rng, view.shape, size_mm / view.mm_per_px)

    # Log reflectance is a sum of terms, each a map times a spectrum.
    blood = rng.uniform(0.006, 0.02) * skin.compute_whole_blood_absorption(
        nm, rng.uniform(0.55, 0.9)
    )
    bloodless = (
        0.1
        + rng.uniform(0.5, 0.7) * skin.compute_water_absorption(nm)
        + rng.uniform(0.1, 0.3) * skin.compute_fat_absorption(nm)
    )
    scattering = skin.compute_dermal_scattering(nm, rng.uniform(30, 50), rng.uniform(1.1, 1.5))
    dermis, flushed, thicker = (
        skin.compute_log_diffuse_reflectance(
            bloodless + blood_factor * blood, scattering_factor * scattering
        )
        for blood_factor, scattering_factor in ((1, 1), (1.2, 1), (1, 1.1))
    )
    pigment = (
        _MELANIN[skin_type]
        * rng.uniform(0.8, 1.2)
        * _EPIDERMAL_PATH_CM
        * skin.compute_melanin_absorption(nm)
    )
    terms = [
        (np.ones(view.shape), dermis),
        (0.7 * sample_texture(4) + 0.5 * sample_texture(0.8), flushed - dermis),
        (0.6 * sample_texture(6), thicker - dermis),
        (1 + 0.05 * sample_texture(5) + 0.04 * sample_texture(0.5), -pigment),
        (_simulate_hair(rng, view), -0.004 * skin.compute_melanin_absorption(nm)),
    ]
    venous = skin.compute_whole_blood_absorption(nm, rng.uniform(0.5, 0.75))
    attenuation = skin.compute_attenuation(bloodless + blood, scattering)
    for depth, depth_mm in enumerate(_DEPTHS_MM):
        if layer := [vein for vein in veins if vein.depth == depth]:
            coverage = (view.rasterise_veins(layer) & limb).astype(np.float32)
            darkening = _CONTRAST * np.exp(-0.2 * attenuation * depth_mm) * np.expm1(-0.2 * venous)
            terms.append((blur_gaussian(coverage, 0.6 * depth_mm / view.mm_per_px), darkening))
    maps, spectra = (np.array(components, np.float32) for components in zip(*terms, strict=True))
    values = np.exp(np.moveaxis(maps, 0, -1) @ spectra)
    values += (0.03 * np.exp(0.3 * sample_texture(0.3)))[..., None].astype(np.float32)
    values[~limb] = 0.03

    rim_mm = np.minimum(compute_distance_transform(limb) * view.mm_per_px, 100)
    light = np.exp(0.12 * sample_texture(20) + 0.02 * sample_texture(2)) * (
        1 - 0.5 * limb * np.exp(-rim_mm / 4)
    )
    values *= (rng.uniform(0.8, 1.1) * light)[..., None].astype(np.float32)
    # Add residual white-reference error, and noise that grows where sensitivity is low.
    ripple = sum(
        rng.normal(0, _RIPPLE) * np.cos(n * np.pi * (nm - 400) / 600) for n in range(1, 16)
    )
    values *= np.exp(ripple).astype(np.float32)
    noise_gain = 1 + 3 * np.exp((400 - nm) / 40) + 4 * np.exp((nm - 1000) / 60)
    noise = rng.standard_normal(values.shape, np.float32)
    noise *= (_NOISE * noise_gain * np.sqrt(len(nm) / 462)).astype(np.float32)
    values += noise * np.sqrt(values + np.float32(0.1))
    truth = view.rasterise_veins(veins) & limb
    return SimulatedHand(Cube(values, nm, name=name), truth, limb, skin_type, view.mm_per_px)


def _simulate_hair(rng: np.random.Generator, view: _View) -> Array:
    """Return the fraction of each pixel that hair covers."""
    canvas = np.zeros(view.shape, np.uint8)
    count = rng.poisson(rng.uniform(0, 0.06) * canvas.size * view.mm_per_px**2)
    angles = rng.normal(0, 0.5, (count, 1)) + rng.normal(0, 0.1, (count, 1)) * np.arange(8)
    steps = np.stack([np.cos(angles), np.sin(angles)], axis=2) * 0.8 / view.mm_per_px
    paths = rng.uniform(0, view.shape[::-1], (count, 1, 2)) + steps.cumsum(axis=1)
    cv2.polylines(
        canvas, list(np.round(16 * paths).astype(np.int32)), False, 255, 1, cv2.LINE_AA, 4
    )
    return canvas / 255 * min(1, 0.08 / view.mm_per_px)
