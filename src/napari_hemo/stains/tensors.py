"""Shared PyTorch utilities."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from napari_hemo.core.spectrum import Array


def get_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def as_tensor(images: Array) -> torch.Tensor:
    """Convert 8-bit channels-last `images` to channels-first floats from 0 to 1."""
    return torch.tensor(images, device=get_device()).movedim(-1, -3) / 255


@contextmanager
def use_fixed_seed() -> Iterator[None]:
    """Seed PyTorch within the context, and restore the caller's random state afterwards."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield
