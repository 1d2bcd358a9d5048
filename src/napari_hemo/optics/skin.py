"""Absorption and scattering in skin, from 400 to 1000 nm. Coefficients are per cm."""

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.optics.haemoglobin import compute_extinction, sum_gaussian_bands

# Centre (nm), standard deviation (nm) and height, from scripts/fit_absorption_bands.py. Both are
# within 10% rms: of Hale and Querry's water, and of van Veen's fat.
_WATER = np.array(
    [
        (400.0, 71.53, 0.000438),
        (676.3, 61.49, 0.003786),
        (757.6, 27.53, 0.02465),
        (879.2, 44.76, 0.05266),
        (975.1, 29.35, 0.4713),
    ]
)
_FAT = np.array(
    [
        (400.0, 52.40, 0.08763),
        (400.0, 258.03, 0.006856),
        (756.2, 13.20, 0.009123),
        (839.0, 26.11, 0.006039),
        (922.8, 20.70, 0.1021),
        (1015.6, 25.67, 0.0288),
    ]
)
# The haem concentration of whole blood, in mmol/L.
_HAEM_MILLIMOLAR = 9.3


def compute_melanin_absorption(nm: Array) -> Array:
    """Return the absorption coefficient inside a melanosome."""
    return 6.6e11 * nm**-3.33


def compute_water_absorption(nm: Array) -> Array:
    return sum_gaussian_bands(nm, _WATER)


def compute_fat_absorption(nm: Array) -> Array:
    return sum_gaussian_bands(nm, _FAT)


def compute_whole_blood_absorption(nm: Array, saturation: float) -> Array:
    oxy, deoxy, _ = compute_extinction(nm)
    return np.log(10) * _HAEM_MILLIMOLAR * (saturation * oxy + (1 - saturation) * deoxy)


def compute_dermal_scattering(nm: Array, at_500_nm: float, power: float) -> Array:
    """Return the reduced scattering coefficient of the dermis."""
    return at_500_nm * (nm / 500) ** -power


def compute_log_diffuse_reflectance(absorption: Array, scattering: Array) -> Array:
    """Return the log reflectance of a semi-infinite medium (path length 7.8 penetration depths)."""
    return -7.8 * absorption / compute_attenuation(absorption, scattering)


def compute_attenuation(absorption: Array, scattering: Array) -> Array:
    """Return the effective attenuation coefficient (1 / penetration depth) by diffusion theory."""
    return np.sqrt(3 * absorption * (absorption + scattering))
