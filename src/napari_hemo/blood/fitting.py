"""Batched least-squares fitting of the physical model of a stain."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from napari_hemo.blood.evidence import BINS_NM, compute_brightness, create_binning_matrix
from napari_hemo.core.spectrum import Array
from napari_hemo.optics.haemoglobin import (
    DERIVATIVES,
    compute_breakdown_extinction,
    compute_extinction,
)
from napari_hemo.optics.stain import compute_stain_reflectance, compute_transmittance

# The parameters are the logarithms of gloss, bare, film and body, and of the amounts of oxy, deoxy,
# met and breakdown products. Each has a weak Gaussian prior at a typical stain's value.
_PRIOR_MEAN = np.array([-1.5, -2, -1, -1, -0.5, -2.5, -2.5, -2.5], np.float32)
_PRIOR_STD = 2.5
_EVENNESS = 1.5
# Relative errors: noise in each bin, and a smooth one in calibration and in the model itself.
_NOISE, _SMOOTH_ERROR, _SMOOTH_NM = 0.01, 0.05, 100


@dataclass(frozen=True, eq=False)
class Fit:
    """Fitted parameters, modelled spectra and coefficients of determination, one per spectrum."""

    parameters: Array
    modelled: Array
    r_squared: Array

    @property
    def fractions(self) -> dict[str, Array]:
        """Each derivative's fraction of oxy + deoxy + met, excluding breakdown products."""
        amounts = np.exp(self.parameters[:, 4:7])
        return dict(zip(DERIVATIVES, (amounts / amounts.sum(axis=1, keepdims=True)).T, strict=True))


@cache
def _compute_model_constants(n_bins: int) -> tuple[Array, Array]:
    """Return the four binned extinction spectra and the whitening matrix of relative errors."""
    nm = np.arange(480.0, 921, 2)
    spectral_response = np.exp(-0.5 * ((nm[:, None] - nm) / 3) ** 2)
    absorbers = np.vstack([compute_extinction(nm), compute_breakdown_extinction(nm)]) @ (
        spectral_response / spectral_response.sum(0)
    )
    scaled_distances = np.abs(BINS_NM[:n_bins, None] - BINS_NM[:n_bins]) / _SMOOTH_NM
    error_covariance = _SMOOTH_ERROR**2 * (1 + scaled_distances) * np.exp(
        -scaled_distances
    ) + _NOISE**2 * np.eye(n_bins)
    whitener = np.linalg.inv(np.linalg.cholesky(error_covariance)).T
    return (absorbers @ create_binning_matrix(nm, n_bins)).astype(np.float32), whitener.astype(
        np.float32
    )


def _evaluate_model(parameters: Array, substrate: Array) -> tuple[Array, Array]:
    """Return the reflectance and its Jacobian, shaped (spectra, parameters, bins)."""
    absorbers = _compute_model_constants(substrate.shape[1])[0]
    values = np.exp(parameters)
    gloss, bare, film, body = values[:, :4].T[..., None]
    absorbance = values[:, 4:] @ absorbers
    transmitted = compute_transmittance(absorbance, _EVENNESS)
    jacobian = np.empty((*parameters.shape, substrate.shape[1]), np.float32)
    jacobian[:, 0], jacobian[:, 1] = gloss, bare * substrate
    jacobian[:, 2], jacobian[:, 3] = film * substrate * transmitted, body * transmitted
    by_absorbance = -(jacobian[:, 2] + jacobian[:, 3]) / (1 + absorbance / _EVENNESS)
    jacobian[:, 4:] = by_absorbance[:, None] * values[:, 4:, None] * absorbers
    coefficients = {"gloss": gloss, "bare": bare, "film": film, "body": body}
    return compute_stain_reflectance(transmitted, substrate, **coefficients), jacobian


def fit_stains(
    spectra: Array, substrates: Array, start: Array | None = None, steps: int = 14
) -> Fit:
    """Fit each row of binned `spectra` over its row of `substrates` by Levenberg-Marquardt."""
    level = compute_brightness(spectra)[:, None]
    measured = (spectra / level).astype(np.float32)
    substrate = (substrates / compute_brightness(substrates)[:, None]).astype(np.float32)
    whitener = _compute_model_constants(measured.shape[1])[1]
    # The stray-light error is a fraction of the pixel's brightness, so it dominates dark bins.
    weights = 1 / (np.maximum(measured, 0) + 0.3)

    def evaluate_cost(parameters: Array) -> tuple[Array, Array, Array]:
        modelled, jacobian = _evaluate_model(parameters, substrate)
        residuals = ((modelled - measured) * weights) @ whitener
        cost = _sum_squares(residuals) + _sum_squares((parameters - _PRIOR_MEAN) / _PRIOR_STD)
        jacobian *= weights[:, None]
        return (
            cost,
            residuals,
            (jacobian.reshape(-1, len(whitener)) @ whitener).reshape(jacobian.shape),
        )

    parameters = np.array(
        np.broadcast_to(_PRIOR_MEAN if start is None else start, (len(measured), 8))
    )
    cost, residuals, jacobian = evaluate_cost(parameters)
    damping = np.full(len(measured), 3, np.float32)
    for _ in range(steps):
        hessian = jacobian @ jacobian.transpose(0, 2, 1)
        hessian += (damping + _PRIOR_STD**-2)[:, None, None] * np.eye(8, dtype=np.float32)
        prior_gradient = (parameters - _PRIOR_MEAN)[..., None] / _PRIOR_STD**2
        step = np.linalg.solve(hessian, -(jacobian @ residuals[..., None] + prior_gradient))[..., 0]
        trial = parameters + step / np.maximum(1, np.abs(step).max(axis=1, keepdims=True))
        outcome = evaluate_cost(trial)
        is_improved = outcome[0] < cost
        for current, candidate in zip(
            (parameters, cost, residuals, jacobian), (trial, *outcome), strict=True
        ):
            current[is_improved] = candidate[is_improved]
        damping *= np.where(is_improved, 0.3, 8)
    modelled = _evaluate_model(parameters, substrate)[0]
    modelled /= compute_brightness(modelled)[:, None]
    r_squared = 1 - _sum_squares(measured - modelled) / (_sum_squares(measured - 1) + 1e-12)
    return Fit(parameters, modelled * level, np.maximum(r_squared, 0))


def _sum_squares(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)
