"""Simulated photographs of single stains, and videos of stains being wiped."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array
from napari_hemo.core.study import InMemory, Study, create_frame_names
from napari_hemo.imaging.filters import blur_gaussian, compute_distance_transform, smooth_noise

Surface = Literal["paper", "cloth", "wood"]
# The tool and the drying time in seconds of each of the paper's seven classes.
WIPES = {
    "fingers": ("fingers", 0),
    "finger": ("finger", 0),
    "finger after 30 s": ("finger", 30),
    "finger after 90 s": ("finger", 90),
    "finger after 240 s": ("finger", 240),
    "towel": ("towel", 0),
    "towel after 90 s": ("towel", 90),
}
# Absorbance of red, green and blue, in linear light.
_BLOOD = np.array([0.45, 2.6, 2.4], np.float32)
_GAMMA = 2.2


@dataclass(frozen=True, eq=False)
class SimulatedStain:
    picture: Array
    mask: Array


def stain_photograph(
    surface: Surface = "cloth",
    shape: tuple[int, int] = (480, 640),
    *,
    with_stain: bool = True,
    seed: int = 0,
) -> SimulatedStain:
    """Simulate a wet stain with a smear and satellites, under uneven light and a shadow.

    >>> stain_photograph("wood", (60, 80)).picture.shape
    (60, 80, 3)
    """
    rng = np.random.default_rng(seed)
    plane, size = _create_coordinate_grid(shape), min(shape)
    centre, heading = complex(*rng.uniform(-0.2, 0.2, 2)), np.exp(1j * rng.uniform(0, 7))
    local = ((plane - centre) / heading).astype(np.complex64)
    radius_factor = 1 + 0.08 * smooth_noise(rng, shape, size / 40)
    body = np.abs(local) < rng.uniform(0.25, 0.4) * radius_factor
    for _ in range(8):
        satellite_centre = rng.uniform(0.5, 0.9) * np.exp(1j * rng.uniform(0, 7))
        body |= np.abs(local - np.complex64(satellite_centre)) < rng.uniform(0.012, 0.035)
    smear = np.hypot((local.real - 0.35) / 0.5, local.imag / 0.2) < radius_factor
    thickness = np.where(body, rng.uniform(1.2, 3), smear * rng.uniform(0.25, 0.5)).astype(
        np.float32
    )
    thickness *= with_stain * np.exp(0.15 * smooth_noise(rng, shape, size / 60))
    light = _compute_reflectance(_simulate_surface(rng, surface, shape), thickness)
    glints = (smooth_noise(rng, shape, size / 200) > 2.1) & (
        compute_distance_transform(body) > size / 60
    )
    light[glints & with_stain] = 3
    slope = (plane * np.complex64(np.exp(1j * rng.uniform(0, 7)))).real
    edge = (plane * np.complex64(np.exp(1j * rng.uniform(0, 7)))).real - rng.uniform(0.2, 0.7)
    shade = np.exp(0.45 * slope - 0.25 * np.abs(plane) ** 2) * (0.7 - 0.3 * np.tanh(edge * 25))
    return SimulatedStain(_simulate_exposure(rng, light * (0.8 * shade)[..., None]), thickness > 0)


def wipe_video(
    kind: str = "finger", n_frames: int = 12, side: int = 128, *, seed: int = 0
) -> Study:
    """Simulate a drop being wiped outwards on a pale sheet. `kind` is a key of `WIPES`."""
    if kind not in WIPES:
        raise HemoError(f'There is no wipe "{kind}"; use {", ".join(WIPES)}.')
    (tool, seconds), shape = WIPES[kind], (side, side)
    rng = np.random.default_rng([seed, list(WIPES).index(kind)])
    local = (_create_coordinate_grid(shape) + 0.35 - complex(*rng.uniform(-0.1, 0.1, 2))) * np.exp(
        1j * rng.normal(0, 0.2)
    )
    radius = rng.uniform(0.3, 0.4)
    relative_radius = np.abs(local) / (radius * (1 + 0.03 * smooth_noise(rng, shape, side / 20)))
    # A drop dries from its edge inwards, and the dried part is not wiped away.
    dried = (relative_radius < 1) & (
        relative_radius > 1 - np.sqrt(seconds / 900) * rng.uniform(0.85, 1.15)
    )
    drop = (relative_radius < 1) * rng.uniform(1.5, 2.5)
    lanes = {"finger": [0.0], "fingers": [-0.24, 0, 0.24], "towel": [0.0]}[tool]
    width = {"finger": 0.15, "fingers": 0.09, "towel": 0.5}[tool]
    track = np.any([np.abs(local.imag - lane) < width for lane in lanes], axis=0)
    streak_frequency = 25 if tool == "towel" else 8
    streaks = np.interp(
        local.imag,
        np.linspace(-1, 1, 2 * streak_frequency),
        rng.uniform(0.3, 1, 2 * streak_frequency),
    )
    residue = (
        streaks
        * np.exp(-np.maximum(local.real, 0) / 0.7 - seconds / 200)
        * (np.abs(local.imag) < radius)
    )
    film = residue * (0.25 if tool == "towel" else 0.7) * ((local.real > 0) | (relative_radius < 1))
    sheet = np.float32(rng.uniform(0.65, 0.85) * rng.uniform(0.95, 1, 3)) * np.ones(
        (*shape, 1), np.float32
    )
    frames = []
    for front in np.linspace(0.3, 1.1, n_frames):
        wiped = track & (local.real < front) & ~dried
        frames.append(
            _simulate_exposure(
                rng, _compute_reflectance(sheet, np.where(wiped, film, drop).astype(np.float32))
            )
        )
    return Study(
        InMemory(frames, create_frame_names(n_frames)),
        name=f"simulated {kind} {seed}",
        simulated=True,
    )


def _create_coordinate_grid(shape: tuple[int, int]) -> Array:
    y, x = ((np.arange(length, dtype=np.float32) - length / 2) * 2 / min(shape) for length in shape)
    return x + np.complex64(1j) * y[:, None]


def _simulate_surface(rng: np.random.Generator, surface: Surface, shape: tuple[int, int]) -> Array:
    y, x = np.indices(shape, np.float32)
    colour: Any
    tint: tuple[float, ...]
    if surface == "paper":
        colour, shades, tint = (0.8, 0.79, 0.75), 0.03 * smooth_noise(rng, shape, 1), (1, 1, 1)
    elif surface == "cloth":
        pitch = np.float32(rng.uniform(0.7, 1.3))
        weave = np.sin(pitch * y + 0.5 * smooth_noise(rng, shape, 12)) * (
            1 + 0.6 * np.sin(pitch * x)
        )
        colour, tint = rng.uniform((0.4, 0.4, 0.3), (0.55, 0.5, 0.55)), (1, 1.03, 1.1)
        shades = 0.3 * weave + 0.08 * smooth_noise(rng, shape, 1)
    elif surface == "wood":
        rings = np.sin(
            y * np.float32(60 / min(shape)) + 2 * smooth_noise(rng, shape, min(shape) / 5)
        )
        colour, tint = (0.55, 0.33, 0.15), (0.8, 1, 1.25)
        shades = -0.55 * np.maximum(rings, 0) ** 3 + 0.06 * smooth_noise(rng, shape, 1.5)
    else:
        raise HemoError(f'The surface is paper, cloth or wood, not "{surface}".')
    return np.array(colour, np.float32) * np.exp(shades[..., None] * np.array(tint, np.float32))


def _compute_reflectance(surface: Array, thickness: Array) -> Array:
    return surface * np.exp(-thickness[..., None] * _BLOOD) + np.float32(0.004)


def _simulate_exposure(rng: np.random.Generator, light: Array) -> Array:
    encoded = 255 * blur_gaussian(light.astype(np.float32), 0.7) ** np.float32(1 / _GAMMA)
    return (
        (encoded + 2 * rng.standard_normal(light.shape, np.float32)).clip(0, 255).astype(np.uint8)
    )
