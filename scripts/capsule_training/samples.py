"""The training frames, and a seeded pool of augmented samples of them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from capsule_training import augmentation
from napari_hemo.capsule.corruption import find_corrupt_frames
from napari_hemo.capsule.dataset import LabelledFrames, SmallFrames
from napari_hemo.capsule.dataset_sources import as_labelled_frames
from napari_hemo.capsule.features import average_cells

# In each chunk of samples, the rows after the real bleeding frames derive from normal frames.
_CHUNK_SIZE = 40
_REAL_ROWS, _SYNTHETIC_ROWS, _CONFOUNDED_ROWS = slice(0, 9), slice(9, 20), slice(16, 28)
# The fraction of the normal frames that is drawn from the Kvasir studies.
_KVASIR_FRACTION = 0.55
# A frame is drawn in proportion to the size of its group to this power.
_GROUP_SIZE_EXPONENT = -0.35


@dataclass(frozen=True, eq=False)
class SamplePool:
    """Augmented frames with their labels, and the index of the frame that each derives from."""

    pixels: np.ndarray
    inside: np.ndarray
    cell_masks: np.ndarray
    bleeding: np.ndarray
    source_indices: np.ndarray


def read_training_frames(data_directory: Path) -> LabelledFrames:
    """Return WCEBleedGen and the readable Kvasir frames. Each Kvasir study is its own fold."""
    dataset = as_labelled_frames(data_directory / "capsule")
    files = sorted(data_directory.glob("capsule_kvasir/*/*.jpg"))
    kvasir = LabelledFrames(files, [None] * len(files), np.zeros(len(files), bool))
    is_corrupt = find_corrupt_frames([kvasir.read_frame(index)[0] for index in range(len(files))])
    files = [file for file, corrupt in zip(files, is_corrupt, strict=True) if not corrupt]
    studies = [f"kvasir_{file.parent.name}" for file in files]
    return LabelledFrames(
        dataset.frames + files,
        dataset.masks + [None] * len(files),
        np.r_[dataset.bleeding, np.zeros(len(files), bool)],
        np.r_[dataset.groups, studies],
        np.r_[dataset.folds, studies],
    )


def create_sample_pool(dataset: LabelledFrames, frames: SmallFrames, count: int) -> SamplePool:
    """Return about `count` samples, of which half have real or synthetic blood."""
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    rng, chunks = np.random.default_rng(0), []
    images = np.concatenate([frames.pixels, frames.masks[..., None] * np.uint8(255)], axis=3)
    images = np.array(list(map(_reflect_into_border, images, frames.inside)))
    bleeding_probabilities, normal_probabilities = _compute_sampling_probabilities(dataset)
    bleeding = np.arange(_CHUNK_SIZE) < _SYNTHETIC_ROWS.stop
    for _ in range(count // _CHUNK_SIZE):
        indices = np.r_[
            rng.choice(len(images), _REAL_ROWS.stop, p=bleeding_probabilities),
            rng.choice(len(images), _CHUNK_SIZE - _REAL_ROWS.stop, p=normal_probabilities),
        ]
        # The outline of the field reveals the source, so it is taken from a random frame.
        inside = frames.inside[rng.integers(len(images), size=_CHUNK_SIZE)]
        pixels, masks = _augment_chunk(images[indices])
        areas, source_areas = (
            ((item > 127) & inside).sum((1, 2)) for item in (masks, images[indices, ..., 3])
        )
        # A label no longer holds if most of the blood has left the field.
        is_valid = ~bleeding | (areas >= np.maximum(3, 0.4 * source_areas))
        columns = pixels, inside, average_cells(masks).reshape(_CHUNK_SIZE, -1), bleeding, indices
        chunks.append([column[is_valid] for column in columns])
    return SamplePool(*map(np.concatenate, zip(*chunks, strict=True)))


def _compute_sampling_probabilities(dataset: LabelledFrames) -> tuple[np.ndarray, np.ndarray]:
    _, group_ids, sizes = np.unique(dataset.groups, return_inverse=True, return_counts=True)
    weights = sizes[group_ids] ** _GROUP_SIZE_EXPONENT
    is_kvasir = np.char.startswith(dataset.folds, "kvasir")
    bleeding, normal, kvasir = (
        weights * stratum / weights[stratum].sum()
        for stratum in (dataset.bleeding, ~dataset.bleeding & ~is_kvasir, is_kvasir)
    )
    return bleeding, (1 - _KVASIR_FRACTION) * normal + _KVASIR_FRACTION * kvasir


def _reflect_into_border(image: np.ndarray, inside: np.ndarray) -> np.ndarray:
    nearest = ndimage.distance_transform_edt(~inside, return_distances=False, return_indices=True)
    reflected = np.clip(2 * nearest - np.indices(inside.shape), 0, len(inside) - 1)
    return image[*np.where(inside[*reflected], reflected, nearest)]


def _augment_chunk(images: np.ndarray) -> list[np.ndarray]:
    """Return the 8-bit pixels and masks from `images`, whose fourth channel is the mask."""
    warped = augmentation.warp_images(torch.from_numpy(images).permute(0, 3, 1, 2) / 255)
    pixels, masks = warped[:, :3].contiguous(), warped[:, 3:]
    pixels[_CONFOUNDED_ROWS] = augmentation.add_confounders(pixels[_CONFOUNDED_ROWS])
    pixels[_SYNTHETIC_ROWS], masks[_SYNTHETIC_ROWS] = augmentation.add_blood(
        pixels[_SYNTHETIC_ROWS]
    )
    pixels = augmentation.randomise_camera(pixels).permute(0, 2, 3, 1)
    return [(255 * item).round().byte().numpy() for item in (pixels, masks[:, 0])]
