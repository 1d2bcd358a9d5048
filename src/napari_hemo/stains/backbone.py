"""A pretrained ResNet-18 as a fixed feature extractor. It is downloaded on first use.

The forward pass is written out because timm imports torchvision, which fails to load unless its
build matches that of PyTorch.
"""

from functools import cache
from threading import Lock

import torch
from torch import Tensor
from torch.nn import functional

from napari_hemo.core.errors import HemoError
from napari_hemo.core.spectrum import Array
from napari_hemo.stains.tensors import as_tensor, get_device

NAME = "timm/resnet18.a1_in1k"
# Saved classifiers depend on these exact weights.
_REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LOCK = Lock()


def embed(image: Array) -> Array:
    """Return the 512 pooled features of an 8-bit RGB image."""
    with _LOCK:
        weights = _load_weights()

    def convolve(values: Tensor, convolution: str, norm: str, stride: int = 1) -> Tensor:
        kernel = weights[f"{convolution}.weight"]
        values = functional.conv2d(values, kernel, None, stride, kernel.shape[-1] // 2)
        parts = (
            weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        )
        return functional.batch_norm(values, *parts)

    mean, std = (torch.tensor(rgb, device=get_device())[:, None, None] for rgb in (_MEAN, _STD))
    values = convolve((as_tensor(image[None]) - mean) / std, "conv1", "bn1", 2).relu()
    values = functional.max_pool2d(values, 3, 2, 1)
    for block in (f"layer{layer}.{number}" for layer in "1234" for number in "01"):
        is_downsampling = f"{block}.downsample.0.weight" in weights
        residual = convolve(values, f"{block}.conv1", f"{block}.bn1", 1 + is_downsampling).relu()
        residual = convolve(residual, f"{block}.conv2", f"{block}.bn2")
        if is_downsampling:
            values = convolve(values, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        values = (values + residual).relu()
    return values.mean((0, 2, 3)).cpu().numpy()


@cache
def _load_weights() -> dict[str, Tensor]:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    try:
        # At a pinned revision, a cached copy is used without contacting the network.
        path = hf_hub_download(NAME, "model.safetensors", revision=_REVISION)
    except Exception as error:
        raise HemoError(
            f"{NAME} could not be downloaded ({error}); connect, or use another model."
        ) from error
    return {name: tensor.to(get_device()) for name, tensor in load_file(path).items()}
