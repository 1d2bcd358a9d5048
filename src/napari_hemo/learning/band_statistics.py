"""The statistics that the reducers are fitted to, accumulated in one pass over the spectra."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from napari_hemo.core.errors import HemoError
from napari_hemo.core.progress import Progress, ignore_progress
from napari_hemo.core.spectrum import Array
from napari_hemo.core.statistics import Gaussian, Sums, sum_rows
from napari_hemo.core.stream import map_parallel

# Reads one block of spectra as (pixels, bands).
Block = Callable[[], Array]

_SAMPLE_PIXELS = 20_000


@dataclass(frozen=True, eq=False)
class BandStatistics:
    """The mean and covariance of all the spectra, and a sample of them for histograms."""

    gaussian: Gaussian
    sample: Array
    _dissimilarities: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def from_pixels(cls, pixels: Array) -> "BandStatistics":
        return cls(Gaussian.from_pixels(pixels), pixels)

    @classmethod
    def from_blocks(
        cls, blocks: Sequence[Block], progress: Progress = ignore_progress
    ) -> "BandStatistics":
        """Accumulate the statistics block by block, excluding spectra with a non-finite value."""
        finite = (pixels[np.isfinite(sum_rows(pixels))] for pixels in (read() for read in blocks))
        if (first := next((pixels for pixels in finite if len(pixels)), None)) is None:
            raise HemoError("Every spectrum has a missing or saturated value; choose other bands.")
        origin = first.mean(axis=0)
        sample_size_per_block = -(-_SAMPLE_PIXELS // len(blocks))

        def accumulate_block(index: int) -> tuple[Sums, Array]:
            pixels = blocks[index]()
            is_invalid = ~np.isfinite(sum_rows(pixels))
            sample_indices = np.sort(
                np.random.default_rng(index).permutation(np.flatnonzero(~is_invalid))[
                    :sample_size_per_block
                ]
            )
            sample = pixels[sample_indices]
            pixels -= origin
            return Sums.from_offsets(pixels, is_invalid), sample

        sums, samples = Sums(0, np.zeros(1), np.zeros(1)), []
        for block_sums, sample in map_parallel(
            accumulate_block, range(len(blocks)), step="Measuring the bands", progress=progress
        ):
            sums += block_sums
            samples.append(sample)
        return cls(Gaussian.from_sums(sums, origin), np.concatenate(samples))

    def compute_dissimilarity(self, levels: int) -> Array:
        """Return (1 - sqrt(NMI)) ** 2 per band pair; NMI is normalised mutual information."""
        if levels not in self._dissimilarities:
            joint = _compute_joint_entropies(self.sample, levels)
            entropy_sums = np.add.outer(np.diag(joint), np.diag(joint))
            normalised_information = np.divide(
                2 * (entropy_sums - joint),
                entropy_sums,
                out=np.ones_like(entropy_sums),
                where=entropy_sums > 0,
            )
            self._dissimilarities[levels] = (1 - np.sqrt(normalised_information.clip(0, 1))) ** 2
        return self._dissimilarities[levels]


def _compute_joint_entropies(pixels: Array, levels: int) -> Array:
    count, bands = pixels.shape
    low, span = pixels.min(axis=0), np.ptp(pixels, axis=0)
    quantised = (pixels - low) / np.where(span > 0, span, 1) * levels
    quantised = np.minimum(quantised.T, levels - 1).astype(np.intp, order="C")
    probabilities = np.arange(1, count + 1) / count
    entropy_terms = np.append(0, -probabilities * np.log(probabilities))

    def compute_row(band: int) -> list[float]:
        first = quantised[band] * levels
        return [entropy_terms[np.bincount(first + other)].sum() for other in quantised[band:]]

    joint = np.empty((bands, bands))
    for band in range(bands):
        joint[band, band:] = joint[band:, band] = compute_row(band)
    return joint
