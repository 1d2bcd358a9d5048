"""The paper's augmentation: a class-conditional convolutional GAN."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, one_hot, softplus

from napari_hemo.core.spectrum import Array
from napari_hemo.stains.settings import TrainingSettings
from napari_hemo.stains.tensors import as_tensor, get_device

_LATENT_SIZE, _BATCH_SIZE, _STEPS_PER_EPOCH, _SIDE = 32, 32, 25, 32


def generate_images(images: Array, labels: Array, trainer: TrainingSettings) -> tuple[Array, Array]:
    """Train on `images`, and generate `trainer.gan_images` new images per class."""
    classes, side = int(labels.max()) + 1, images.shape[1]
    generator, discriminator = (
        _build_generator(classes).to(get_device()),
        _build_discriminator(classes).to(get_device()),
    )
    optimisers = [
        torch.optim.Adam(module.parameters(), 5e-4, (0.5, 0.999))
        for module in (discriminator, generator)
    ]

    def sample_images(class_ids: Tensor) -> Tensor:
        noise = torch.randn(len(class_ids), _LATENT_SIZE, device=get_device())
        return generator(torch.cat([noise, 3 * one_hot(class_ids, classes)], 1)[..., None, None])

    def compute_logits(batch: Tensor, class_ids: Tensor) -> Tensor:
        return discriminator(batch).gather(1, class_ids[:, None])

    steps, rng = _STEPS_PER_EPOCH * trainer.epochs, np.random.default_rng(0)
    for step in range(steps):
        trainer.progress("Training the GAN", step / steps)
        rows = rng.integers(len(labels), size=_BATCH_SIZE)
        real = interpolate(as_tensor(images[rows]), _SIDE, mode="area")
        class_ids = torch.as_tensor(labels[rows], device=get_device())
        fake = sample_images(class_ids)
        _step_optimiser(
            optimisers[0],
            softplus(-compute_logits(real, class_ids))
            + softplus(compute_logits(fake.detach(), class_ids)),
        )
        _step_optimiser(optimisers[1], softplus(-compute_logits(fake, class_ids)))
    generated_labels = np.tile(np.arange(classes), trainer.gan_images)
    generator.eval()
    with torch.no_grad():
        parts = (
            sample_images(label_batch)
            for label_batch in torch.as_tensor(generated_labels, device=get_device()).split(256)
        )
        generated = [
            (255 * interpolate(batch, side, mode="bilinear")).byte().cpu() for batch in parts
        ]
    return torch.cat(generated).movedim(1, -1).numpy(), generated_labels


def _step_optimiser(optimiser: torch.optim.Optimizer, losses: Tensor) -> None:
    optimiser.zero_grad()
    torch.autograd.backward(losses.mean())
    optimiser.step()


def _build_generator(classes: int) -> nn.Sequential:
    layers: list[nn.Module] = [nn.ConvTranspose2d(_LATENT_SIZE + classes, 64, 4)]
    for in_channels, out_channels in ((64, 32), (32, 16), (16, 3)):
        layers += [
            nn.BatchNorm2d(in_channels),
            nn.ReLU(),
            last := nn.ConvTranspose2d(in_channels, out_channels, 4, 2, 1),
        ]
    # Most of an image is bare surface, which is rendered black.
    assert last.bias is not None
    nn.init.constant_(last.bias, -3)
    return nn.Sequential(*layers, nn.Sigmoid())


def _build_discriminator(classes: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for in_channels, out_channels in ((3, 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(in_channels, out_channels, 4, 2, 1), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 16, classes))
