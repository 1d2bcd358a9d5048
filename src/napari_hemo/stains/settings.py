"""The settings of one model's training."""

from dataclasses import dataclass

from napari_hemo.core.progress import Progress


@dataclass(frozen=True)
class TrainingSettings:
    name: str
    epochs: int
    gan_images: int
    progress: Progress
