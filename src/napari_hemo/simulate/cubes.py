"""A simulated hyperspectral scene of blood among red confusers."""

from dataclasses import dataclass

import numpy as np

from napari_hemo.core.cube import Cube
from napari_hemo.core.spectrum import Array
from napari_hemo.optics.stain import (
    compute_blood_absorbance,
    compute_stain_reflectance,
    compute_transmittance,
)

CLASSES = ("background", "blood", "red paint", "red dye", "sauce")


@dataclass(frozen=True, eq=False)
class SimulatedScene:
    """A cube, and its truth as an index into `CLASSES` for each pixel."""

    cube: Cube
    truth: Array

    @property
    def blood(self) -> Array:
        return self.truth == 1


def blood_scene(
    shape: tuple[int, int] = (240, 320),
    wavelengths_nm: Array | None = None,
    *,
    with_blood: bool = True,
    stain_size: float = 1.0,
    noise: float = 0.004,
    seed: int = 0,
) -> SimulatedScene:
    """Simulate columns of blood and three confusers on cotton, wood, denim and green cloth.

    >>> blood_scene((40, 60)).cube.shape
    (40, 60, 121)
    """
    nm = np.arange(400.0, 1001, 5) if wavelengths_nm is None else np.asarray(wavelengths_nm, float)
    rng = np.random.default_rng(seed)
    y, x = np.meshgrid(*(np.linspace(0, 1, n, endpoint=False) for n in shape), indexing="ij")
    weave = 1 + 0.03 * np.sin(2.1 * x * shape[1]) * np.sin(1.9 * y * shape[0])
    substrates = _create_substrate_spectra(nm).astype(np.float32)
    values = substrates[(y * len(substrates)).astype(int)] * weave[..., None].astype(np.float32)
    truth = np.zeros(shape, np.uint8)
    for label, (absorbance, opacity) in enumerate(_create_stain_spectra(nm), start=1):
        depth = _simulate_drop_depth(rng, y, x, 0.2 * label, len(substrates), stain_size)
        if label == 1 and not with_blood:
            continue
        inside = depth > 0
        truth[inside] = label
        transmitted = compute_transmittance(depth[inside, None] * absorbance)
        values[inside] = compute_stain_reflectance(
            transmitted, values[inside], gloss=0.02, bare=0.02, film=1 - opacity, body=0.6 * opacity
        )
    values *= (1 - 0.9 * ((x - 0.45) ** 2 + (y - 0.4) ** 2))[..., None].astype(np.float32)
    values += noise * rng.standard_normal(values.shape, dtype=np.float32)
    return SimulatedScene(Cube(values, nm, name="simulated scene"), truth)


def _simulate_drop_depth(
    rng: np.random.Generator, y: Array, x: Array, column: float, rows: int, size: float
) -> Array:
    """Return the relative depth of one irregular stain and two satellites per substrate."""
    depth = np.zeros(y.shape)
    for row in range(rows):
        for radius, scatter in ((0.055 * size, 0.01), (0.012, 0.07), (0.008, 0.08)):
            dy = y - (row + 0.5) / rows - rng.uniform(-scatter, scatter)
            dx = (x - column - rng.uniform(-scatter, scatter)) * 1.3
            angle = np.arctan2(dy, dx)
            lobes = sum(0.07 * np.sin(n * angle + rng.uniform(0, 7)) for n in (2, 3, 5))
            relative_radius = np.hypot(dy, dx) / (radius * (1 + lobes))
            dome = np.where(relative_radius < 1, 1 - 0.5 * relative_radius**2, 0) * rng.uniform(
                0.5, 1.2
            )
            depth = np.maximum(depth, dome)
    return depth


def _compute_gaussian(nm: Array, centre: float, width: float) -> Array:
    return np.exp(-0.5 * ((nm - centre) / width) ** 2)


def _compute_sigmoid(nm: Array, centre: float, width: float) -> Array:
    return 0.5 + 0.5 * np.tanh((nm - centre) / (2 * width))


def _create_substrate_spectra(nm: Array) -> Array:
    return np.array(
        [
            0.7 + 0.12 * _compute_sigmoid(nm, 430, 20),
            0.12 + 0.55 * _compute_sigmoid(nm, 560, 70),
            0.09 + 0.16 * _compute_gaussian(nm, 450, 45) + 0.5 * _compute_sigmoid(nm, 730, 18),
            0.14 + 0.2 * _compute_gaussian(nm, 535, 45) + 0.42 * _compute_sigmoid(nm, 740, 28),
        ]
    )


def _create_stain_spectra(nm: Array) -> list[tuple[Array, float]]:
    """Return each stain's absorbance and opacity, in the order of `CLASSES`."""
    dye = (
        30 * _compute_gaussian(nm, 515, 36)
        + 8 * _compute_gaussian(nm, 420, 50)
        + 0.5 * _compute_gaussian(nm, 630, 25)
    )
    sauce = (
        18 * (1 - _compute_sigmoid(nm, 565, 16))
        + 0.8 * np.exp((600 - nm) / 90)
        + 0.4 * _compute_gaussian(nm, 975, 35)
    )
    paint = 25 * (1 - _compute_sigmoid(nm, 570, 9))
    return [(compute_blood_absorbance(nm, 1.5), 0.3), (paint, 0.9), (dye, 0.1), (sauce, 0.6)]
