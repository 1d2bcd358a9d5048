"""Random geometry, blood, confounders and camera responses for channels-first image batches.

Values range from 0 to 1. Absorbers follow the Beer-Lambert law, with absorbances of red, green and
blue. Blood and confounders share their shapes, so that shape alone does not reveal the class.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from napari_hemo.capsule.field import SIDE
from napari_hemo.imaging.colour import LUMA


def sample_uniform(images: Tensor, low: float = 0.0, high: float = 1.0) -> Tensor:
    return low + (high - low) * torch.rand(len(images), 1, 1, 1)


def sample_log_uniform(images: Tensor, low: float, high: float) -> Tensor:
    return sample_uniform(images, math.log(low), math.log(high)).exp()


def sample_normal(images: Tensor, *deviations: float) -> Tensor:
    """Return one value for each image and each of `deviations`, along the channel axis."""
    return (torch.randn(len(images), len(deviations)) * torch.tensor(deviations))[..., None, None]


def sample_colour(images: Tensor, *ranges: tuple[float, float]) -> Tensor:
    return torch.cat([sample_uniform(images, *limits) for limits in ranges], 1)


def sample_smooth_noise(images: Tensor, grid_side: int) -> Tensor:
    grid = torch.randn(len(images), 1, grid_side, grid_side)
    return functional.interpolate(grid, SIDE, mode="bicubic")


def blur_images(images: Tensor, sigma: float | Tensor) -> Tensor:
    axis = torch.arange(SIDE)
    kernel = torch.exp(-0.5 * ((axis[:, None] - axis) / sigma) ** 2)
    kernel = kernel / kernel.sum(-1, keepdim=True)
    return kernel @ images @ kernel.mT


def warp_images(images: Tensor) -> Tensor:
    """Rotate, zoom and shift 70% of `images`. The rest retain their exact pixels."""
    is_warped = sample_uniform(images) < 0.7
    angle = sample_uniform(images, 0, 2 * math.pi) * is_warped
    scale = sample_log_uniform(images, 0.75, 1.2) ** is_warped
    cosine, sine = scale * angle.cos(), scale * angle.sin()
    x = (torch.arange(SIDE) + 0.5) * 2 / SIDE - 1
    grid = torch.cat([cosine * x - sine * x[:, None], sine * x + cosine * x[:, None]], 1)
    grid = (grid + sample_normal(images, 0.08, 0.08) * is_warped).permute(0, 2, 3, 1)
    return functional.grid_sample(images, grid, "bicubic", "reflection", False).clamp(0, 1)


def sample_depth(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the depth of a pool, streaks, creases or specks, and whether it fills the frame."""
    axis = torch.arange(SIDE) - (SIDE - 1) / 2
    offset, angle = 21 * sample_uniform(images).sqrt(), sample_uniform(images, 0, 2 * math.pi)
    x, y = axis - offset * angle.cos(), axis[:, None] - offset * angle.sin()
    angle, elongation = sample_uniform(images, 0, math.pi), sample_log_uniform(images, 1, 2)
    distance = torch.hypot(
        (x * angle.cos() + y * angle.sin()) / elongation,
        (y * angle.cos() - x * angle.sin()) * elongation,
    )
    radius = sample_log_uniform(images, 1.3, 20)
    coarse, fine = sample_smooth_noise(images, 7), sample_smooth_noise(images, 20)
    roughness = 0.25 * coarse * (radius / 8).clamp(max=1) + sample_uniform(images, 0, 0.25) * fine
    pool = (1.3 + roughness - distance / radius) * sample_log_uniform(images, 0.8, 4)
    envelope = (2 * (1.2 - distance / sample_uniform(images, 8, 26))).clamp(0, 1)
    level = (coarse * envelope).sum((2, 3), keepdim=True) / envelope.sum((2, 3), keepdim=True)
    streaks = 1.6 - (coarse + 0.15 * fine - level).abs() / sample_uniform(images, 0.12, 0.4)
    log_red = (images[:, :1] + 0.03).log()
    darkness = blur_images(log_red, 5) - blur_images(log_red, 0.7)
    darkness = darkness / darkness.std((2, 3), keepdim=True).clamp(min=0.01)
    creases = darkness * sample_uniform(images, 0.7, 2) + sample_uniform(images, -0.3, 0.5)
    specks = 2.5 * (fine - sample_uniform(images, 0.4, 1.2))
    kind = sample_uniform(images)
    texture = torch.where(kind < 0.7, streaks, torch.where(kind < 0.9, creases, specks))
    depth = torch.where(kind < 0.55, pool.clamp(0, 1), texture.clamp(0, 1) * envelope)
    depth = depth * (1 + 0.15 * fine).clamp(0.5, 1.3)
    fills_frame = sample_uniform(images) < 0.12
    full_depth = (0.9 + sample_uniform(images, 0, 0.2) * coarse).clamp(0.5, 1)
    return torch.where(fills_frame, full_depth, depth), fills_frame


def add_confounders(images: Tensor) -> Tensor:
    """Add bile, a shadow that interreflection reddens, or foam with gaps that show the mucosa."""
    (depth, fills_frame), kind = sample_depth(images), sample_uniform(images)
    bile = sample_colour(images, (0.7, 1.7), (1, 1), (1, 1))
    bile[:, :2] *= sample_uniform(images, 0.1, 0.5)
    shadow = sample_colour(images, (0.85, 1.05), (1, 1), (0.9, 1.3)) * 0.4**fills_frame
    absorbance = torch.where(kind < 0.35, bile, shadow) * sample_uniform(images, 0.25, 1.25)
    foam = blur_images(images[:, :1], 3) * sample_uniform(images, 0.7, 1.2)
    foam = foam * (1 + sample_uniform(images, 0, 0.25) * sample_smooth_noise(images, 40))
    foam = foam * sample_colour(images, (1, 1), (0.8, 1.1), (0.2, 0.8))
    opacity = torch.where(sample_uniform(images) < 0.5, 1 - depth, depth * ~fills_frame)
    with_foam = torch.lerp(images, foam, opacity.clamp(0, 1) * sample_uniform(images, 0.4, 1))
    return torch.where(kind < 0.65, images * torch.exp(-depth * absorbance), with_foam).clamp(0, 1)


def add_blood(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return `images` with fresh or dark blood, and the mask of the blood that is visible."""
    depth, fills_frame = sample_depth(images)
    is_dark = sample_uniform(images) < 0.2
    absorbance = sample_colour(images, (0, 0.4), (1, 1), (0.6, 1.4))
    absorbance[:, :1] = torch.where(is_dark, sample_uniform(images, 0.35, 0.62), absorbance[:, :1])
    # The increase in log(R/G) at a depth of 1.
    contrast = sample_log_uniform(images, 0.25, 1.2)
    contrast = torch.where(is_dark, sample_uniform(images, 0.45, 1), contrast)
    contrast = torch.where(fills_frame, sample_uniform(images, 0.6, 1.5), contrast)
    transmittance = torch.exp(-depth * absorbance * contrast / (1 - absorbance[:, :1]))
    # Blood displaces bile, and its scattering blurs what lies behind it.
    red, green, blue = images.split(1, 1)
    green = torch.minimum(green, 0.66 * red)
    blue = torch.maximum(blue, green * sample_uniform(images, 0, 0.8))
    coverage = depth.clamp(max=1)
    background = torch.lerp(images, torch.cat([red, green, blue], 1), coverage)
    turbidity = sample_uniform(images, -0.5, 1).clamp(min=0)
    background = torch.lerp(background, blur_images(background, 3), coverage * turbidity)
    is_opaque = fills_frame & (sample_uniform(images) < 0.25)
    background = torch.where(is_opaque, background.mean((2, 3), keepdim=True), background)
    images = background * transmittance + (1 - transmittance) * sample_uniform(images, 0, 0.035)
    return images, (depth > 0.4) & (images[:, :1] > 0.09)


def randomise_camera(images: Tensor) -> Tensor:
    """Change the hue, saturation, gamma, gains, black level, sharpness and noise of `images`."""
    grey = images.mean(1, keepdim=True)
    chroma = images - grey
    chroma = chroma + sample_normal(images, 0.035) * (chroma.roll(1, 1) - chroma.roll(-1, 1))
    images = (grey + chroma * sample_normal(images, 0.12).exp()).clamp(1e-3, 1)
    mean = images.mean((1, 2, 3), keepdim=True)
    images = mean * (images / mean) ** sample_normal(images, 0.12).exp()
    exposure = sample_normal(images, 0.22) + 0.05 * sample_smooth_noise(images, 3)
    images = images * (sample_normal(images, 0.04, 0.04, 0.15) + exposure).exp()
    black_level = sample_normal(images, 0.017) + sample_normal(images, 0.005, 0.005, 0.005)
    images = (black_level + images * (1 - black_level)).clamp(0, 1)
    luma = (images * torch.tensor(LUMA, dtype=torch.float32)[:, None, None]).sum(1, keepdim=True)
    # Video has a lower resolution in chroma than in luma.
    chroma = blur_images(images - luma, sample_uniform(images, -0.8, 1.3).clamp(min=0.1))
    luma = luma + (luma - blur_images(luma, 1)) * sample_uniform(images, -0.7, 0.8)
    noise = torch.randn_like(luma) * sample_uniform(images, -0.008, 0.008).clamp(min=0)
    return (luma + chroma + noise).clamp(0, 1)
